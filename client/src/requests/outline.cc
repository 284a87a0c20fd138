#include "client/src/requests/outline.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <span>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "client/src/requests/inputs.h"
#include "client/src/requests/row_range.h"
#include "client/src/status.h"

namespace warpfold::internal {
namespace {

constexpr int64_t kScanBytes = 256 << 10;

// `groups`, then the axes of `shape` from `rank` on.
Shape WithTrailingAxes(int64_t groups, const Shape& shape, size_t rank) {
  Shape result = {groups};
  for (const int64_t extent : std::span(shape).subspan(rank)) result.push_back(extent);
  return result;
}

absl::Status CheckIntegers(std::string_view what, const Input& input) {
  if (input.resident() != nullptr) return absl::OkStatus();
  const DType dtype = TypeOf(input);
  if (dtype >= DType::kI8 && dtype <= DType::kU64) return absl::OkStatus();
  return Invalid("{} must be integers, not {}", what, Name(dtype));
}

// The shape that is left when the axes are reduced.
absl::StatusOr<Shape> KeptAxes(const ByAxes& by, const Shape& shape) {
  const int64_t rank = std::ssize(shape);
  std::vector<bool> reduced(rank);
  for (const int64_t axis : by.axes) {
    if (axis < -rank || axis >= rank) {
      return Invalid("axis {} is out of range for shape {}", axis, ToString(shape));
    }
    const int64_t index = axis < 0 ? axis + rank : axis;
    if (reduced[index]) return Invalid("axis {} is named twice", index);
    reduced[index] = true;
  }
  Shape kept;
  for (int64_t i = 0; i < rank; ++i) {
    if (!reduced[i]) kept.push_back(shape[i]);
  }
  return kept;
}

absl::Status Check(std::monostate /*whole*/, const Input& /*a*/) { return absl::OkStatus(); }

absl::Status Check(const ByAxes& by, const Input& a) {
  return ShapeOf(a) != nullptr ? KeptAxes(by, *ShapeOf(a)).status() : absl::OkStatus();
}

absl::Status Check(const ByBlock& by, const Input& /*a*/) {
  if (by.size > 0) return absl::OkStatus();
  return Invalid("a block must have 1 element or more, not {}", by.size);
}

absl::Status Check(const ByOffsets& by, const Input& a) {
  WARPFOLD_TRY(CheckIntegers("offsets", by.offsets));
  const Shape* shape = ShapeOf(by.offsets);
  if (shape != nullptr && (shape->size() != 1 || shape->front() == 0)) {
    return Invalid("offsets must have one axis and at least one element, not shape {}",
                   ToString(*shape));
  }
  if (ShapeOf(a) != nullptr && ShapeOf(a)->empty()) {
    return Invalid("offsets cut axis 0, but the array has no axes");
  }
  return absl::OkStatus();
}

absl::Status Check(const ByKeys& by, const Input& a) {
  WARPFOLD_TRY(CheckIntegers("keys", by.keys));
  if (by.groups && *by.groups < 0) return Invalid("groups must be 0 or more, not {}", *by.groups);
  return CheckLeadingAxes("keys'", by.keys, a);
}

// Finds the largest key plus one, from the keys' bytes piece by piece. A key that no number of
// groups could hold is an error, unless a filter may drop its row: the server then decides.
class GroupCounter {
 public:
  GroupCounter(DType dtype, bool filtered) : dtype_(dtype), filtered_(filtered) {}

  int64_t groups() const { return groups_; }

  // Only the last piece may end inside a key.
  absl::Status Add(std::span<const std::byte> bytes) {
    switch (dtype_) {
      case DType::kI8:
        return Scan<int8_t>(bytes);
      case DType::kI16:
        return Scan<int16_t>(bytes);
      case DType::kI32:
        return Scan<int32_t>(bytes);
      case DType::kI64:
        return Scan<int64_t>(bytes);
      case DType::kU8:
        return Scan<uint8_t>(bytes);
      case DType::kU16:
        return Scan<uint16_t>(bytes);
      case DType::kU32:
        return Scan<uint32_t>(bytes);
      default:
        return Scan<uint64_t>(bytes);
    }
  }

 private:
  template <typename Key>
  absl::Status Scan(std::span<const std::byte> bytes) {
    const size_t count = bytes.size() / sizeof(Key);
    int64_t largest = -1;
    for (size_t i = 0; i < count; ++i) {
      Key key;
      std::memcpy(&key, &bytes[i * sizeof key], sizeof key);
      if (std::cmp_less(key, 0) ||
          std::cmp_greater_equal(key, std::numeric_limits<int64_t>::max())) {
        if (filtered_) continue;
        return Invalid("key {} at position {} is {}", key, position_ + i,
                       key > 0 ? "too large" : "negative");
      }
      largest = std::max(largest, static_cast<int64_t>(key));
    }
    groups_ = std::max(groups_, largest + 1);
    position_ += count;
    return absl::OkStatus();
  }

  DType dtype_;
  bool filtered_;
  size_t position_ = 0;
  int64_t groups_ = 0;
};

absl::Status RewindKeys(Source& keys) {
  if (keys.Rewind()) return absl::OkStatus();
  return Invalid("keys from a Source that cannot Rewind need the number of groups");
}

// The bytes of local keys that a row range leaves.
Interval BytesToScan(const Input& keys, const std::optional<Rows>& range) {
  constexpr int64_t kEnd = std::numeric_limits<int64_t>::max();
  const Shape& shape = *ShapeOf(keys);
  if (!range) return {0, kEnd};
  const Interval rows = Resolve(*range, shape[0]);
  const int64_t row = ElementsAfter(1, shape) * static_cast<int64_t>(SizeOf(TypeOf(keys)));
  const auto bytes = [row](int64_t count) {
    int64_t product = 0;
    return __builtin_mul_overflow(count, row, &product) ? kEnd : product;
  };
  return {bytes(rows.start), bytes(rows.stop)};
}

absl::StatusOr<int64_t> CountGroups(const Input& keys, const Request& request,
                                    const std::function<absl::Status()>& interruption) {
  const Interval bytes = BytesToScan(keys, request.rows);
  GroupCounter counter(TypeOf(keys), request.where.has_value());
  Source* source = keys.source();
  std::vector<std::byte> buffer;
  if (source != nullptr) {
    WARPFOLD_TRY(RewindKeys(*source));  // Finds out before any key is lost.
    buffer.resize(kScanBytes);
  }
  for (int64_t offset = 0; offset < bytes.stop; offset += kScanBytes) {
    WARPFOLD_TRY(interruption());
    std::span<const std::byte> piece;
    if (source != nullptr) {
      WARPFOLD_TRY_ASSIGN(const size_t filled, FillFrom(*source, offset, buffer));
      piece = std::span(buffer).first(filled);
    } else {
      piece = PieceOf(*keys.view(), offset, kScanBytes);
    }
    const auto within = [&](int64_t place) {
      return std::clamp<int64_t>(place - offset, 0, std::ssize(piece));
    };
    WARPFOLD_TRY(counter.Add(piece.first(within(bytes.stop)).subspan(within(bytes.start))));
    if (std::ssize(piece) < kScanBytes) break;
  }
  if (source != nullptr) WARPFOLD_TRY(RewindKeys(*source));
  return counter.groups();
}

// The shape of a grouped result, where `shape` is that of the rows that take part.
absl::StatusOr<std::optional<Shape>> GroupedShape(const Request& request, const Shape& shape,
                                                  std::optional<int64_t> groups) {
  if (const auto* by = std::get_if<ByAxes>(&request.grouping)) return KeptAxes(*by, shape);
  if (const auto* by = std::get_if<ByBlock>(&request.grouping)) {
    if (IsOpen(shape)) return Shape{kUnknownLength};
    const int64_t elements = ElementsAfter(0, shape);
    return Shape{elements / by->size + (elements % by->size != 0 ? 1 : 0)};
  }
  if (const Input* offsets = OffsetsOf(request)) {
    const Shape* count = ShapeOf(*offsets);
    const bool known = count != nullptr && !IsOpen(*count);
    return WithTrailingAxes(known ? count->front() - 1 : kUnknownLength, shape, 1);
  }
  const Shape* keys = ShapeOf(*KeysOf(request));
  if (keys == nullptr) return std::nullopt;
  return WithTrailingAxes(groups.value_or(kUnknownLength), shape, keys->size());
}

}  // namespace

absl::Status CheckLeadingAxes(std::string_view whose, const Input& input, const Input& a) {
  if (ShapeOf(input) == nullptr || ShapeOf(a) == nullptr) return absl::OkStatus();
  const Shape& leading = *ShapeOf(input);
  const Shape& shape = *ShapeOf(a);
  const int unknown = IsOpen(leading) || IsOpen(shape) ? 1 : 0;
  if (leading.size() > shape.size() || std::ssize(leading) < unknown ||
      !std::equal(leading.begin() + unknown, leading.end(), shape.begin() + unknown)) {
    return Invalid("the {} shape {} is not that of the leading axes of {}", whose,
                   ToString(leading), ToString(shape));
  }
  return absl::OkStatus();
}

absl::Status ValidateGrouping(const Request& request) {
  return std::visit([&](const auto& by) { return Check(by, request.a); }, request.grouping);
}

const Input* KeysToScan(const Request& request) {
  const auto* by = std::get_if<ByKeys>(&request.grouping);
  return by != nullptr && !by->groups && IsLocal(by->keys) ? &by->keys : nullptr;
}

absl::StatusOr<Outline> MakeOutline(const Request& request,
                                    const std::function<absl::Status()>& interruption) {
  if (std::holds_alternative<std::monostate>(request.grouping)) return Outline{.shape = Shape{}};
  Outline outline;
  if (const Input* keys = KeysToScan(request)) {
    WARPFOLD_TRY_ASSIGN(outline.groups, CountGroups(*keys, request, interruption));
  } else if (const auto* by = std::get_if<ByKeys>(&request.grouping)) {
    outline.groups = by->groups;
  }
  if (ShapeOf(request.a) == nullptr) return outline;
  Shape shape = *ShapeOf(request.a);
  if (request.rows && !IsOpen(shape)) shape[0] = Resolve(*request.rows, shape[0]).size();
  WARPFOLD_TRY_ASSIGN(outline.shape, GroupedShape(request, shape, outline.groups));
  return outline;
}

Shape ResultShape(Op op, const Options& options, Shape groups) {
  if (op == Op::kHistogramEdges) return {options.bins + 1};
  if (op == Op::kHistogram) groups.push_back(options.bins);
  if (op == Op::kQuantile) groups.push_back(std::ssize(options.q));
  if (op == Op::kTopk || op == Op::kArgtopk) groups.push_back(options.k);
  return groups;
}

}  // namespace warpfold::internal
