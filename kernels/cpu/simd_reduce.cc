// The input is widened to doubles a block at a time, and each reducer then makes a pass over the
// block while it is in the L1 cache. Highway compiles this file once for each instruction set. The
// passes are plain loops over the shared reducers, which the compiler vectorizes; the exact sum of
// a column of doubles is explicit SIMD. The loops are kept short and free of branches, since GCC
// gives up on one that both selects and reduces. Sums first try the shorter ways of quick_sum.h.

#include "kernels/cpu/simd_reduce.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <type_traits>
#include <utility>

#include "kernels/cpu/quick_sum.h"
#include "kernels/exact/element.h"
#include "kernels/exact/long_sum.h"
#include "kernels/reducers/accumulator.h"
#include "kernels/reducers/reducers.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd_reduce.cc"
#include <hwy/foreach_target.h>
// Must follow foreach_target.h.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace warpfold::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using core::DeviceChunk;
using core::Kind;
using core::Layout;
using core::LongSum;
using core::Word;
using Double = core::Real<double>;

constexpr hn::CappedTag<double, 8> kTag;
using Vector = hn::Vec<decltype(kTag)>;

struct Column {
  alignas(64) double x[kBlock];
};

// One array's part of a block, padded. An element is x + rest, as in core::Value.
struct Widened {
  Column x;
  Column rest;  // Only if `rounded`.
  bool rounded;
  std::optional<core::BitRange> range;  // Only if all are finite, and of at most four bytes.
};

// A block's elements, as stored and as doubles.
struct Block {
  const Layout& layout;
  DeviceChunk chunk;
  const Widened& wide_a;
  const Widened& wide_b;
  const double* a = wide_a.x.x;
  const double* b = wide_b.x.x;

  int size() const { return static_cast<int>(chunk.count); }
};

int Padded(int size) { return core::CeilDiv(size, kPadding) * kPadding; }

void Pad(Column& column, int size) {
  std::memset(column.x + size, 0, (Padded(size) - size) * sizeof(double));
}

template <class E>
HWY_NOINLINE void Widen(const std::byte* HWY_RESTRICT data, int size, Widened& out) {
  const auto stored = [data](int i) { return core::LoadStored<typename E::Stored>(data, i); };
  FloatRange found;
  for (int i = 0; i < size; ++i) {
    const auto x = E::Widen(stored(i));
    if constexpr (core::kHolds<float, E>) found.Add(x);
    out.x.x[i] = x;
  }
  out.range = core::kHolds<float, E> ? found.Get() : std::nullopt;
  Pad(out.x, size);
  out.rounded = false;
  if constexpr (core::kIsWideInteger<E>) {
    int64_t large = 0;
    for (int i = 0; i < size; ++i) large += std::fabs(out.x.x[i]) >= 0x1p53 ? 1 : 0;
    if (large == 0) return;
    for (int i = 0; i < size; ++i) out.rest.x[i] = core::Decode<E>(stored(i)).rest;
    out.rounded = true;
  }
}

void Widen(DType dtype, const std::byte* data, int size, Widened& out) {
  core::VisitElement(dtype, [&]<class E>(E) { Widen<E>(data, size, out); });
  if (!core::IsFloat(dtype) && core::Info(dtype).bytes <= 4) out.range = core::Info(dtype).range;
}

// The passes over a block read no memory, so the processor's own prefetching stops during them.
void Prefetch(DType dtype, const std::byte* data, int64_t count) {
  constexpr int kCacheLine = 64;
  for (int64_t i = 0; i < count * core::Info(dtype).bytes; i += kCacheLine) hwy::Prefetch(data + i);
}

double GreatestLane(Vector first, Vector second) {
  return hn::GetLane(hn::MaxOfLanes(kTag, hn::Max(first, second)));
}

// A bound on the magnitudes in a padded column, with the exponent of the greatest: so it is not
// finite if one of them is not. It is zero if all are. The halves of the doubles are compared
// apart, as integers, since a maximum of doubles may drop a NaN.
HWY_NOINLINE double Top(const double* column, int padded) {
  // The scalar target cannot split its one lane.
  using Half = std::conditional_t<HWY_TARGET == HWY_SCALAR, uint64_t, uint32_t>;
  constexpr hn::Repartition<Half, decltype(kTag)> kHalves;
  constexpr hn::RebindToSigned<decltype(kTag)> kWholes;
  const int lanes = static_cast<int>(hn::Lanes(kTag));
  hn::Vec<decltype(kHalves)> tops[2] = {hn::Zero(kHalves), hn::Zero(kHalves)};
  for (int i = 0; i < padded; i += 2 * lanes) {
    for (int j = 0; j < 2; ++j) {
      const Vector size = hn::Abs(hn::Load(kTag, &column[i + j * lanes]));
      tops[j] = hn::Max(tops[j], hn::BitCast(kHalves, size));
    }
  }
  const auto top = hn::BitCast(kWholes, hn::Max(tops[0], tops[1]));
  return core::FromBits(hn::GetLane(hn::MaxOfLanes(kWholes, top)));
}

// Adds a padded column of finite values to `sum`, at one speed however far apart they are. Each
// goes to two limbs of a local sum, with no branch. It adds less than 2^52 to either, so a block
// fits.
HWY_NOINLINE void AddSpreadColumn(const double* column, int padded, LongSum<> sum) {
  constexpr int kLeastExponent = -1074;
  constexpr int kLimbs = 2048 / core::kDigitBits + 1;
  int64_t limbs[kLimbs] = {};
  for (int i = 0; i < padded; ++i) {
    const core::Parts parts = core::Decompose(column[i]);
    const auto place = static_cast<uint32_t>(parts.exponent - kLeastExponent);
    const uint32_t shift = place % core::kDigitBits;
    const int64_t sign = 1 - 2 * int64_t{parts.negative};
    int64_t* const pair = &limbs[place / core::kDigitBits];
    pair[0] += sign * static_cast<int64_t>(parts.mantissa << shift & core::kDigitMask);
    pair[1] += sign * static_cast<int64_t>(parts.mantissa >> (core::kDigitBits - shift));
  }
  for (int i = 0; i < kLimbs; ++i) {
    sum.Add(core::Parts{limbs[i] < 0, static_cast<uint64_t>(std::abs(limbs[i])),
                        kLeastExponent + i * core::kDigitBits});
  }
}

// Adds a padded column to `sum`. `top` is its Top(), and below core::kSummableBound.
//
// A round rounds every value to a grid so coarse that the block's sum on that grid is exact in a
// double, and leaves the remainders, which are exact too, for the next round. That takes 43 bits
// from the top, so ordinary data needs one to three rounds.
HWY_NOINLINE void AddColumn(const double* column, int padded, double top, LongSum<> sum) {
  constexpr int kMaxRounds = 8;  // Enough for any f32. Data that needs more may need many more.
  const int lanes = static_cast<int>(hn::Lanes(kTag));
  Column remainders;
  for (int round = 0; round < kMaxRounds; ++round) {
    if (top == 0) return;
    // top < 2^high, so adding a value to the anchor keeps it in the anchor's binade.
    const core::Parts parts = core::Decompose(top);
    const int high = parts.exponent + core::BitWidth(parts.mantissa);
    const Vector anchor = hn::Set(kTag, 1.5 * core::PowerOfTwo(std::max(high + kBlockBits, -1022)));
    Vector totals[2] = {hn::Zero(kTag), hn::Zero(kTag)};
    Vector tops[2] = {hn::Zero(kTag), hn::Zero(kTag)};
    for (int i = 0; i < padded; i += 2 * lanes) {
      for (int j = 0; j < 2; ++j) {
        const Vector x = hn::Load(kTag, &column[i + j * lanes]);
        const Vector on_grid = hn::Sub(hn::Add(x, anchor), anchor);
        const Vector remainder = hn::Sub(x, on_grid);
        totals[j] = hn::Add(totals[j], on_grid);
        tops[j] = hn::Max(tops[j], hn::Abs(remainder));
        hn::Store(remainder, kTag, &remainders.x[i + j * lanes]);
      }
    }
    sum.Add(hn::GetLane(hn::SumOfLanes(kTag, hn::Add(totals[0], totals[1]))));
    top = GreatestLane(tops[0], tops[1]);
    column = remainders.x;
  }
  if (top != 0) AddSpreadColumn(column, padded, sum);
}

// A sink that writes each piece of one element's term to a column of its own.
struct TermWriter {
  static constexpr int kMaxPieces = 8;

  Column* columns;
  int row;
  int pieces = 0;

  void Add(double x) { columns[pieces++].x[row] = x; }

  template <int kScale>
  void AddProduct(double x, double y) {
    const core::Split product = core::TwoProduct(kScale * x, y);
    Add(product.rounded);
    Add(product.error);
  }
};

// As core::Value, for the terms of one array. It always has two parts, so loops need no branch.
struct TwoPart {
  double x;
  double rest;

  TwoPart NegatedIf(bool negate) const { return {negate ? -x : x, negate ? -rest : rest}; }

  void AddTo(TermWriter& writer) const {
    writer.Add(x);
    writer.Add(rest);
  }

  template <int kScale>
  void AddProductTo(TwoPart other, TermWriter& writer) const {
    writer.AddProduct<kScale>(x, other.x);
    writer.AddProduct<kScale>(x, other.rest);
    writer.AddProduct<kScale>(rest, other.x);
    writer.AddProduct<kScale>(rest, other.rest);
  }
};

// All ones if `keep`, and otherwise zero.
HWY_INLINE Word MaskOf(bool keep) { return keep ? ~Word{0} : 0; }

HWY_INLINE double Masked(double x, Word mask) { return core::FromBits(core::ToBits(x) & mask); }

// Whether x is finite, and its terms neither overflow nor lose bits in doubles.
template <class Term>
HWY_INLINE Word TameMask(double x) {
  const double size = std::fabs(x);
  if constexpr (!Term::kMultiplies) return MaskOf(size < core::kSummableBound);
  return MaskOf(size < 0x1p479) & (MaskOf(size >= 0x1p-480) | MaskOf(size == 0));
}

// Takes the elements [begin, end) of a block one at a time, in the form that holds any of them.
template <class R>
HWY_NOINLINE void AddValues(const Block& block, int begin, int end, Word* state) {
  const Layout& layout = block.layout;
  const core::Slot slot = layout.slot(R::kId);
  core::Accumulator<R, LongSum<>> total{.sink = {{state}, slot}};
  for (int i = begin; i < end; ++i) {
    const core::Value a = core::Load(layout.a, block.chunk.a, i);
    const core::Value b = core::NeedsB<R>(layout) ? core::Load(layout.b, block.chunk.b, i) : a;
    total.Add(a, b, block.chunk.origin + i, layout.options);
  }
  if constexpr (R::kKind == Kind::kCounter) state[slot.offset] += total.count;
  if constexpr (R::kKind == Kind::kExtreme) total.extreme.MergeInto({state + slot.offset});
  if constexpr (R::kKind == Kind::kSum) total.sink.AddSpecials(total.specials);
}

// The NaN policy is a template argument below so that the loops have no branch on it.
template <bool kSkip>
constexpr core::ReducerOptions kPolicy{.nan = kSkip ? NanPolicy::kSkip : NanPolicy::kPropagate};

template <class R, bool kSkip>
HWY_INLINE Word PartMask(double a, double b) {
  return MaskOf(core::TakesPart<R>(Double{a}, Double{0}, kPolicy<kSkip>)) &
         MaskOf(core::TakesPart<R>(Double{b}, Double{0}, kPolicy<kSkip>));
}

template <class R, bool kSkip>
HWY_NOINLINE void CountBlock(const Block& block, Word* state) {
  const core::ReducerOptions options = block.layout.options;
  Word count = 0;
  for (int i = 0; i < block.size(); ++i) {
    const Word passes = MaskOf(R::Test(Double{block.a[i]}, Double{block.b[i]}, options));
    count -= passes & PartMask<R, kSkip>(block.a[i], block.b[i]);
  }
  state[block.layout.slot(R::kId).offset] += count;
}

// The indices from the first of the greatest key, to just after it or, with `ties`, after its last.
HWY_NOINLINE std::pair<int, int> FindGreatest(const int64_t* keys, int size, bool ties) {
  int64_t best = INT64_MIN;
  for (int i = 0; i < size; ++i) best = std::max(best, keys[i]);
  int64_t first = kBlock;
  for (int64_t i = 0; i < size; ++i) first = std::min(first, i + (keys[i] == best ? 0 : kBlock));
  int64_t last = first;
  if (ties) {
    for (int64_t i = 0; i < size; ++i) last = std::max(last, i - (keys[i] == best ? 0 : kBlock));
  }
  return {static_cast<int>(first), static_cast<int>(last) + 1};
}

template <class R, bool kSkip>
HWY_NOINLINE void SearchBlock(const Block& block, Word* state) {
  // Signed, because AVX2 has no unsigned comparison. Under `skip`, an element that takes part has a
  // key above the least.
  alignas(64) int64_t keys[kBlock];
  const int size = block.size();
  for (int i = 0; i < size; ++i) {
    const Word key = R::Key(Double{block.a[i]}, Double{block.b[i]});
    keys[i] =
        static_cast<int64_t>((key & PartMask<R, kSkip>(block.a[i], block.b[i])) ^ core::kSignBit);
  }
  // The keys of 64-bit integers are not those of their doubles, so the winner is loaded again.
  // Rounding keeps their order, but can give unequal ones the same key.
  const auto [begin, end] = FindGreatest(keys, size, block.wide_a.rounded);
  AddValues<R>(block, begin, end, state);
}

// Adds the terms that write(row, writer) gives for the rows of padded columns.
template <class Write>
HWY_NOINLINE void AddTerms(int padded, Write write, LongSum<> sum) {
  Column columns[TermWriter::kMaxPieces];
  int pieces = 0;
  for (int row = 0; row < padded; ++row) {
    TermWriter writer{columns, row};
    write(row, writer);
    pieces = writer.pieces;
  }
  for (int i = 0; i < pieces; ++i) AddColumn(columns[i].x, padded, Top(columns[i].x, padded), sum);
}

// Adds the terms of a block that take part but are not tame.
template <class R, bool kSkip>
HWY_NOINLINE void AddWildTerms(const Block& block, LongSum<> sum) {
  using Term = typename R::Term;
  const double* const xs = R::X(block.a, block.b);
  const double* const ys = R::Y(block.a, block.b);
  const auto wanted = [&](int i) { return PartMask<R, kSkip>(block.a[i], block.b[i]); };
  const auto finite = [&](int i) {
    return MaskOf(Double{xs[i]}.IsFinite()) & MaskOf(Double{ys[i]}.IsFinite());
  };
  const auto outlying = [&](int i) {
    return wanted(i) & finite(i) & ~(TameMask<Term>(xs[i]) & TameMask<Term>(ys[i]));
  };
  Word specials = 0;
  Word outliers = 0;
  for (int i = 0; i < block.size(); ++i) {
    specials |= wanted(i) & ~finite(i) & core::SpecialsOf(Term::Ieee(xs[i], ys[i]));
    outliers |= outlying(i);
  }
  sum.AddSpecials(static_cast<uint32_t>(specials));
  for (int i = 0; outliers != 0 && i < block.size(); ++i) {
    if (outlying(i) != 0) Term::AddTo(Double{xs[i]}, Double{ys[i]}, sum);
  }
}

template <class R, bool kSkip>
HWY_NOINLINE void SumBlock(const Block& block, Word* state) {
  using Term = typename R::Term;
  constexpr bool kTwoOperands = R::kReads == core::Reads::kBoth;
  const LongSum<> sum({state}, block.layout.slot(R::kId));
  const int size = block.size();
  const int padded = Padded(size);
  const double* const xs = R::X(block.a, block.b);
  const double* const ys = R::Y(block.a, block.b);

  const std::optional<core::BitRange>& a = block.wide_a.range;
  const std::optional<core::BitRange>& b = block.wide_b.range;
  if (a && b) {
    const core::BitRange range = Term::Range(R::X(*a, *b), R::Y(*a, *b));
    if (const auto total = QuickSumOfTerms(R::kId, xs, ys, padded, range)) {
      sum.Add(total->rounded);
      return sum.Add(total->error);
    }
  }

  // Where the elements are the terms, and all are tame and take part, they need no copy.
  if (std::is_same_v<Term, core::term::Plain> && !(kSkip && block.layout.paired)) {
    const double top = Top(xs, padded);
    if (top < core::kSummableBound) return AddColumn(xs, padded, top, sum);
  }

  // The operands, with zeros for those that are skipped or wild.
  Column x;
  Column y;
  Word wild = 0;
  for (int i = 0; i < size; ++i) {
    const Word wanted = PartMask<R, kSkip>(block.a[i], block.b[i]);
    const Word keep = wanted & TameMask<Term>(xs[i]) & TameMask<Term>(ys[i]);
    wild |= wanted ^ keep;
    x.x[i] = Masked(xs[i], keep);
    if (kTwoOperands) y.x[i] = Masked(ys[i], keep);
  }
  Pad(x, size);
  Pad(y, size);
  const auto write = [&](int row, TermWriter& writer) {
    Term::AddTo(Double{x.x[row]}, Double{(kTwoOperands ? y : x).x[row]}, writer);
  };
  AddTerms(padded, write, sum);
  if (wild != 0) AddWildTerms<R, kSkip>(block, sum);
}

// The same for a term of one array of 64-bit integers, which are all tame.
template <class R, bool kSkip>
HWY_NOINLINE void SumRoundedBlock(const Block& block, const Widened& array, Word* state) {
  const int size = block.size();
  Column x;
  Column rest;
  for (int i = 0; i < size; ++i) {
    const Word wanted = PartMask<R, kSkip>(block.a[i], block.b[i]);
    x.x[i] = Masked(array.x.x[i], wanted);
    rest.x[i] = Masked(array.rest.x[i], wanted);
  }
  Pad(x, size);
  Pad(rest, size);
  const auto write = [&](int row, TermWriter& writer) {
    const TwoPart element{x.x[row], rest.x[row]};
    R::Term::AddTo(element, element, writer);
  };
  AddTerms(Padded(size), write, LongSum<>({state}, block.layout.slot(R::kId)));
}

template <class R, bool kSkip>
void ReduceBlock(const Block& block, Word* state) {
  constexpr bool kOneArray = R::kReads != core::Reads::kBoth;
  const Widened& first = R::kReads == core::Reads::kB ? block.wide_b : block.wide_a;
  const bool rounded = first.rounded || (!kOneArray && block.wide_b.rounded);
  if constexpr (R::kKind == Kind::kCounter) {
    // Rounding keeps an integer's sign, which is all that a test of one array asks about.
    if (kOneArray || !rounded) return CountBlock<R, kSkip>(block, state);
  } else if constexpr (R::kKind == Kind::kExtreme) {
    if (kOneArray || !rounded) return SearchBlock<R, kSkip>(block, state);
  } else if constexpr (R::kIgnoresZero) {
    if (!rounded) return SumBlock<R, kSkip>(block, state);
    if constexpr (kOneArray) return SumRoundedBlock<R, kSkip>(block, first, state);
  }
  AddValues<R>(block, 0, block.size(), state);
}

}  // namespace

void ReduceBlocks(const Layout& layout, const DeviceChunk& chunk, Word* state) {
  // For a few elements, the set-up of a block costs more than it saves.
  constexpr int kMinSimdSize = 8;
  Widened a;
  Widened b;
  for (int64_t start = 0; start < chunk.count; start += kBlock) {
    const Block block{layout, Slice(layout, chunk, start, kBlock), a, layout.paired ? b : a};
    if (TryQuickSum(layout, block.chunk, state)) continue;
    if (start + kBlock < chunk.count) {
      const DeviceChunk next = Slice(layout, chunk, start + kBlock, kBlock);
      Prefetch(layout.a, next.a, next.count);
      if (layout.paired) Prefetch(layout.b, next.b, next.count);
    }
    const bool simd = block.size() >= kMinSimdSize;
    if (simd) Widen(layout.a, block.chunk.a, block.size(), a);
    if (simd && layout.paired) Widen(layout.b, block.chunk.b, block.size(), b);
    core::AllReducers::ForEach(layout.reducers, [&]<class R>(R) {
      if (!simd) {
        AddValues<R>(block, 0, block.size(), state);
      } else if (layout.options.nan == NanPolicy::kSkip) {
        ReduceBlock<R, true>(block, state);
      } else {
        ReduceBlock<R, false>(block, state);
      }
    });
  }
}

const char* TargetName() { return hwy::TargetName(HWY_TARGET); }

}  // namespace warpfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace warpfold::cpu {

HWY_EXPORT(ReduceBlocks);
HWY_EXPORT(TargetName);

void SimdReduce(const core::Layout& layout, const core::DeviceChunk& chunk, core::Word* state) {
  HWY_DYNAMIC_DISPATCH(ReduceBlocks)(layout, chunk, state);
}

std::string_view InstructionSet() { return HWY_DYNAMIC_DISPATCH(TargetName)(); }

}  // namespace warpfold::cpu
#endif
