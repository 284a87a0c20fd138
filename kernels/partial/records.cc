#include "kernels/partial/records.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <optional>
#include <utility>

#include "kernels/exact/long_sum.h"
#include "kernels/reducers/errors.h"
#include "kernels/reducers/reducers.h"
#include "kernels/reducers/totals.h"

namespace warpfold::partial {
namespace {

using core::Invalid;
using core::Reducer;
using core::Word;

constexpr int kDigitBytes = core::kDigitBits / 8;

// A sum begins with one of these. From kFinite on, the tag also holds a sign and a length.
enum SumTag : uint8_t { kZero, kPlusInfinity, kMinusInfinity, kNan, kFinite };

bool IsNatural(DType dtype) { return core::IsUnsigned(dtype) || dtype == DType::kBool; }

void PutSum(std::span<const Word> words, int low, std::string& out) {
  // The finite terms no longer count, and back ends need not agree on them.
  if (words[0] != 0) {
    if (words[0] == core::kPlusInfinity) return PutVarint(kPlusInfinity, out);
    return PutVarint(words[0] == core::kMinusInfinity ? kMinusInfinity : kNan, out);
  }
  const std::span<const Word> limbs = words.subspan(1);
  std::array<uint32_t, core::kMaxSlotWords> digits;  // NOLINT(*-member-init): set before use.
  size_t first = 0;
  while (first < limbs.size() && limbs[first] == 0) ++first;
  Word carry = 0;
  for (size_t i = first; i < limbs.size(); ++i) {
    carry += limbs[i];
    digits[i] = static_cast<uint32_t>(carry);
    carry = core::CarryOf(carry);
  }
  const bool negative = carry != 0;
  carry = 1;
  for (size_t i = first; negative && i < limbs.size(); ++i) {
    carry += ~digits[i];
    digits[i] = static_cast<uint32_t>(carry);
    carry >>= core::kDigitBits;
  }
  size_t last = limbs.size();
  while (last > first && digits[last - 1] == 0) --last;
  if (last == first) return PutVarint(kZero, out);

  const auto byte = [&digits](size_t i) {
    return static_cast<char>(digits[i / kDigitBytes] >> (8 * (i % kDigitBytes)));
  };
  size_t begin = first * kDigitBytes;
  size_t end = last * kDigitBytes;
  while (byte(begin) == 0) ++begin;
  while (byte(end - 1) == 0) --end;
  PutVarint(kFinite + 2 * (end - begin - 1) + (negative ? 1 : 0), out);
  PutSigned(low / 8 + static_cast<int64_t>(begin), out);
  for (size_t i = begin; i < end; ++i) out.push_back(byte(i));
}

// Adds a finite sum of `length` bytes. A term fits the slot without its last 64 bits, so a sum of n
// terms has less than n there. That stays so when sums merge, and no slot can overflow.
const char* AddFinite(ByteReader& reader, uint64_t length, bool negative, int64_t terms,
                      std::span<Word> limbs, int low) {
  const int64_t exponent = reader.Signed();
  const std::string_view bytes = reader.Bytes(length);
  if (bytes.empty() || bytes.front() == 0 || bytes.back() == 0) return "is malformed";
  const int64_t room = std::ssize(limbs) * kDigitBytes;
  if (exponent < low / 8) return "is finer than its element type";
  if (exponent > low / 8 + room - std::ssize(bytes)) return "is too large for its elements";
  uint64_t top = 0;
  int64_t place = exponent - low / 8;
  for (const char byte : bytes) {
    const Word value = static_cast<uint8_t>(byte);
    const Word amount = value << (8 * (place % kDigitBytes));
    limbs[place / kDigitBytes] += negative ? 0 - amount : amount;
    if (place >= room - 8) top |= value << (8 * (place - (room - 8)));
    ++place;
  }
  return std::cmp_less(top, terms) ? nullptr : "is too large for its elements";
}

// `order` is as Value::order, and that of a NaN is any NaN's.
void PutElement(DType dtype, Word order, std::string& out) {
  const double x = core::FromOrder(order);
  if (core::IsFloat(dtype))
    return PutFixed(std::isnan(x) ? core::kNanBits : core::ToBits(x), 8, out);
  if (dtype == DType::kU64) return PutVarint(order, out);
  if (IsNatural(dtype)) return PutVarint(static_cast<uint64_t>(x), out);
  PutSigned(
      dtype == DType::kI64 ? static_cast<int64_t>(order ^ core::kSignBit) : static_cast<int64_t>(x),
      out);
}

// The key of an extreme, or none for a value that is beyond the type.
std::optional<Word> ReadKey(DType dtype, bool least, ByteReader& reader) {
  const auto key = [least](Word order) { return least ? ~order : order; };
  const double limit = std::ldexp(1.0, core::Info(dtype).range.high);
  if (core::IsFloat(dtype)) {
    const uint64_t bits = reader.Fixed(8);
    if (bits == core::kNanBits) return core::kNanKey;
    const double x = core::FromBits(bits);
    if (std::fabs(x) < limit || (std::isinf(x) && dtype != DType::kF8E4M3)) {
      return key(core::OrderOf(x));
    }
  } else if (dtype == DType::kU64) {
    return key(reader.Varint());
  } else if (dtype == DType::kI64) {
    return key(static_cast<Word>(reader.Signed()) ^ core::kSignBit);
  } else if (IsNatural(dtype)) {
    if (const auto x = static_cast<double>(reader.Varint()); x < limit)
      return key(core::OrderOf(x));
  } else if (const auto x = static_cast<double>(reader.Signed());
             -limit <= 2 * x && 2 * x < limit) {
    return key(core::OrderOf(x));
  }
  return std::nullopt;
}

// Whether n Σx² < (Σx)², which no data gives. Sums that pass still do when they merge.
bool HasNegativeVariance(const core::StateView& view, Reducer sum, Reducer squares) {
  const core::ReducerSet needed{Reducer::kCount, sum, squares};
  if ((view.layout.reducers & needed) != needed) return false;
  if (view.Specials(sum) != 0 || view.Specials(squares) != 0) return false;
  const auto spread = [&](const auto& totals) {
    const auto total = totals.Sum(sum);
    return totals.Whole(view.Count(Reducer::kCount)) * totals.Sum(squares) - total * total;
  };
  const core::Bounded number = spread(core::QuickTotals{view});
  if (number.IsZero() || number.high + number.low > 4 * number.radius) return false;
  core::Arena arena{};
  core::Digits digits = arena.Reset();
  return spread(core::ExactTotals{view, digits}).Round().bits >= core::kSignBit;
}

}  // namespace

RecordCodec::RecordCodec(const core::Layout& layout) : layout_(layout) {
  const bool a = core::IsFloat(layout.a);
  const bool b = core::IsFloat(layout.b);
  // This order is part of the encoding, so a new field goes last.
  const auto all = std::to_array<Field>({
      {Reducer::kCount, Form::kCounter, "count"},
      {Reducer::kNans, Form::kCounter, "count of NaNs"},
      {Reducer::kInfinities, Form::kCounter, "count of infinities"},
      {Reducer::kNonzeros, Form::kCounter, "count of non-zeros"},
      {Reducer::kNegatives, Form::kCounter, "count of negatives"},
      {Reducer::kMismatches, Form::kCounter, "count of mismatches"},
      {Reducer::kMin, Form::kElement, "minimum"},
      {Reducer::kMax, Form::kElement, "maximum"},
      {Reducer::kMaxAbsDiff, Form::kDistance, "largest difference"},
      {Reducer::kSum, Form::kSum, "sum", !IsNatural(layout.a), a},
      {Reducer::kSumAbs, Form::kSum, "sum of magnitudes", false, a},
      {Reducer::kSumSquares, Form::kSum, "sum of squares", false, a},
      {Reducer::kSumLogs, Form::kSum, "sum of logarithms", true, true},
      {Reducer::kSumB, Form::kSum, "sum of b", !IsNatural(layout.b), b},
      {Reducer::kSumSquaresB, Form::kSum, "sum of squares of b", false, b},
      {Reducer::kDot, Form::kSum, "sum of products", true, a || b},
      {Reducer::kSumSquaredDiff, Form::kSum, "sum of squared differences", false, a || b},
      {Reducer::kSumAbsDiff, Form::kSum, "sum of differences", false, a || b},
      {Reducer::kMaxOddDiff, Form::kDistance, "largest difference"},
  });
  static_assert(all.size() == core::kReducerCount - 1, "every reducer but FirstNan needs a field");
  for (const Field& field : all) {
    if (layout.reducers.Has(field.reducer)) fields_.push_back(field);
  }
}

std::string_view RecordCodec::Encode(std::span<const Word> state, const Box& positions) {
  record_.clear();
  for (const Field& field : fields_) {
    const core::Slot slot = layout_.slot(field.reducer);
    const std::span<const Word> words = state.subspan(slot.offset, slot.words);
    if (field.form == Form::kCounter) {
      PutVarint(words[0], record_);
    } else if (field.form == Form::kSum) {
      PutSum(words, slot.low, record_);
    } else if (const auto best = core::Extreme::Read({words.data()}); best.empty()) {
      PutVarint(0, record_);
    } else {
      PutVarint(positions.InWhole(best.position()) + 1, record_);
      PutElement(field.form == Form::kElement ? layout_.a : DType::kF64,
                 field.reducer == Reducer::kMin ? ~best.key : best.key, record_);
    }
  }
  if (record_.find_first_not_of('\0') == std::string::npos) record_.clear();
  return record_;
}

const char* RecordCodec::ReadField(const Field& field, ByteReader& reader, Bounds bounds,
                                   std::span<Word> state) const {
  const core::Slot slot = layout_.slot(field.reducer);
  const std::span<Word> words = state.subspan(slot.offset, slot.words);
  const int64_t first = reader.Size();
  if (first == 0) return nullptr;
  if (field.form == Form::kCounter) {
    words[0] += first;
    return first <= bounds.elements ? nullptr : "is more than the state's elements";
  }
  if (field.form == Form::kSum) {
    const bool negative = first == kMinusInfinity || (first >= kFinite && first % 2 == 1);
    if (negative && !field.may_be_negative) return "is negative";
    if (first >= kFinite) {
      return AddFinite(reader, (first - kFinite) / 2 + 1, negative, bounds.elements,
                       words.subspan(1), slot.low);
    }
    words[0] |= (first != kMinusInfinity ? core::kPlusInfinity : 0) |
                (first != kPlusInfinity ? core::kMinusInfinity : 0);
    return field.may_be_special ? nullptr : "is not finite, but its elements are integers";
  }
  if (first > bounds.positions) return "has a position outside the whole";
  const bool distance = field.form == Form::kDistance;
  const std::optional<Word> key =
      ReadKey(distance ? DType::kF64 : layout_.a, field.reducer == Reducer::kMin, reader);
  if (!key) return "is not a value of its type";
  if (distance && *key < core::OrderOf(0.0)) return "is negative";
  core::Extreme::At(first - 1, *key).MergeInto({words.data()});
  return nullptr;
}

absl::StatusOr<std::string_view> RecordCodec::Read(ByteReader& reader, Bounds bounds,
                                                   std::span<Word> state) const {
  std::ranges::fill(state, 0);
  const std::string_view start = reader.rest();
  for (const Field& field : fields_) {
    const char* fault = ReadField(field, reader, bounds, state);
    if (!reader.ok()) fault = "is malformed";
    if (fault != nullptr) return Invalid("the %s %s", field.name, fault);
  }
  const std::string_view record = start.substr(0, start.size() - reader.rest().size());
  if (record.find_first_not_of('\0') == std::string_view::npos)
    return Invalid("the record is empty");
  const core::StateView view{layout_, {state.data()}};
  if (HasNegativeVariance(view, Reducer::kSum, Reducer::kSumSquares) ||
      HasNegativeVariance(view, Reducer::kSumB, Reducer::kSumSquaresB)) {
    return Invalid("the sums give a negative variance");
  }
  return record;
}

void RecordCodec::MergeInto(std::string_view record, std::span<Word> state) const {
  ByteReader reader(record);
  for (const Field& field : fields_) ReadField(field, reader, {}, state);
}

}  // namespace warpfold::partial
