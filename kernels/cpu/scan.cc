// The input is widened to doubles a block at a time, and each reducer then makes a pass over the
// block while it is in the L1 cache. Highway compiles this file once for each instruction set. The
// passes are plain loops over the shared reducers, which the compiler vectorizes; the exact sum of
// a column of doubles is explicit SIMD. The loops are kept short and free of branches, since GCC
// gives up on one that both selects and reduces.

#include "kernels/cpu/scan.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/core/accumulator.h"
#include "kernels/core/element.h"
#include "kernels/core/long_sum.h"
#include "kernels/core/reducers.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/scan.cc"
#include <hwy/foreach_target.h>
// Must follow foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace warpfold::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using core::Kind;
using core::Layout;
using core::LongSum;
using core::Run;
using core::Word;
using Double = core::Real<double>;

constexpr int kBlockBits = 9;
constexpr int kBlock = 1 << kBlockBits;
constexpr hn::CappedTag<double, 8> kTag;
using Vector = hn::Vec<decltype(kTag)>;
// Columns are padded with zeros to a multiple of this, which two vectors divide.
constexpr int kPadding = 16;

struct Column {
  alignas(64) double x[kBlock];
};

// A block's elements, as stored and as doubles.
struct Block {
  const Layout& layout;
  Run run;
  const double* a;
  const double* b;

  int size() const { return static_cast<int>(run.count); }
};

// Returns whether every element is exactly its double.
template <class E>
HWY_NOINLINE bool Widen(const std::byte* data, int size, double* HWY_RESTRICT out) {
  for (int i = 0; i < size; ++i) out[i] = E::Widen(core::LoadStored<typename E::Stored>(data, i));
  if constexpr (!core::kIsWideInteger<E>) return true;
  int64_t large = 0;
  for (int i = 0; i < size; ++i) large += std::fabs(out[i]) >= 0x1p53 ? 1 : 0;
  return large == 0;
}

bool Widen(core::DType dtype, const std::byte* data, int size, Column& out) {
  return core::VisitElement(dtype, [&]<class E>(E) { return Widen<E>(data, size, out.x); });
}

double GreatestLane(Vector first, Vector second) {
  return hn::GetLane(hn::MaxOfLanes(kTag, hn::Max(first, second)));
}

// Adds a padded column to `sum`, and destroys it. Its values are below core::kSummableBound.
//
// A round rounds every value to a grid so coarse that the block's sum on that grid is exact in a
// double, and leaves the remainders, which are exact too, for the next round. That takes 43 bits
// from the top, so ordinary data needs one to three rounds.
HWY_NOINLINE void AddColumn(double* HWY_RESTRICT column, int padded, LongSum<> sum) {
  constexpr int kMaxRounds = 8;  // Beyond that, adding the values one by one costs less.
  const int lanes = static_cast<int>(hn::Lanes(kTag));
  Vector tops[2] = {hn::Zero(kTag), hn::Zero(kTag)};
  for (int i = 0; i < padded; i += 2 * lanes) {
    for (int j = 0; j < 2; ++j) {
      tops[j] = hn::Max(tops[j], hn::Abs(hn::Load(kTag, &column[i + j * lanes])));
    }
  }
  for (int round = 0; round < kMaxRounds; ++round) {
    const double top = GreatestLane(tops[0], tops[1]);
    if (top == 0) return;
    // top < 2^high, so adding a value to the anchor keeps it in the anchor's binade.
    const core::Parts parts = core::Decompose(top);
    const int high = parts.exponent + core::BitWidth(parts.mantissa);
    const Vector anchor = hn::Set(kTag, 1.5 * core::PowerOfTwo(std::max(high + kBlockBits, -1022)));
    Vector totals[2] = {hn::Zero(kTag), hn::Zero(kTag)};
    tops[0] = tops[1] = hn::Zero(kTag);
    for (int i = 0; i < padded; i += 2 * lanes) {
      for (int j = 0; j < 2; ++j) {
        const Vector x = hn::Load(kTag, &column[i + j * lanes]);
        const Vector on_grid = hn::Sub(hn::Add(x, anchor), anchor);
        const Vector remainder = hn::Sub(x, on_grid);
        totals[j] = hn::Add(totals[j], on_grid);
        tops[j] = hn::Max(tops[j], hn::Abs(remainder));
        hn::Store(remainder, kTag, &column[i + j * lanes]);
      }
    }
    sum.Add(hn::GetLane(hn::SumOfLanes(kTag, hn::Add(totals[0], totals[1]))));
  }
  for (int i = 0; i < padded; ++i) sum.Add(column[i]);
}

// A sink that writes each piece of one element's term to a column of its own.
struct TermWriter {
  static constexpr int kMaxPieces = 6;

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

// All ones if `keep`, and otherwise zero.
HWY_INLINE Word MaskOf(bool keep) { return keep ? ~Word{0} : 0; }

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
    const core::Value a = core::Load(layout.a, block.run.a, i);
    const core::Value b = core::NeedsB<R>(layout) ? core::Load(layout.b, block.run.b, i) : a;
    total.Add(a, b, block.run.origin + i, layout.options);
  }
  if constexpr (R::kKind == Kind::kCounter) state[slot.offset] += total.count;
  if constexpr (R::kKind == Kind::kExtreme) total.extreme.MergeInto({state + slot.offset});
  if constexpr (R::kKind == Kind::kSum) total.sink.AddSpecials(total.specials);
}

// The NaN policy is a template argument below so that the loops have no branch on it.
template <bool kSkip>
constexpr core::Options kPolicy{.nan =
                                    kSkip ? core::NanPolicy::kSkip : core::NanPolicy::kPropagate};

template <class R, bool kSkip>
HWY_INLINE Word PartMask(double a, double b) {
  return MaskOf(core::TakesPart<R>(Double{a}, Double{0}, kPolicy<kSkip>)) &
         MaskOf(core::TakesPart<R>(Double{b}, Double{0}, kPolicy<kSkip>));
}

template <class R, bool kSkip>
HWY_NOINLINE void CountBlock(const Block& block, Word* state) {
  const core::Options options = block.layout.options;
  Word count = 0;
  for (int i = 0; i < block.size(); ++i) {
    const Word passes = MaskOf(R::Test(Double{block.a[i]}, Double{block.b[i]}, options));
    count -= passes & PartMask<R, kSkip>(block.a[i], block.b[i]);
  }
  state[block.layout.slot(R::kId).offset] += count;
}

// The first index of the greatest key.
HWY_NOINLINE int FindGreatest(const int64_t* keys, int size) {
  int64_t best = INT64_MIN;
  for (int i = 0; i < size; ++i) best = std::max(best, keys[i]);
  int64_t first = kBlock;
  for (int64_t i = 0; i < size; ++i) first = std::min(first, i + (keys[i] == best ? 0 : kBlock));
  return static_cast<int>(first);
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
  const int winner = FindGreatest(keys, size);
  AddValues<R>(block, winner, winner + 1, state);
}

// Writes the pieces of each row's term, and returns how many columns they take.
template <class Term>
HWY_NOINLINE int WriteTerms(const double* HWY_RESTRICT xs, const double* HWY_RESTRICT ys, int rows,
                            Column* HWY_RESTRICT columns) {
  int pieces = 0;
  for (int row = 0; row < rows; ++row) {
    TermWriter writer{columns, row};
    Term::AddTo(Double{xs[row]}, Double{ys[row]}, writer);
    pieces = writer.pieces;
  }
  return pieces;
}

template <class R, bool kSkip>
HWY_NOINLINE void SumBlock(const Block& block, Word* state) {
  using Term = typename R::Term;
  constexpr bool kTwoOperands = R::kReads == core::Reads::kBoth;
  const LongSum<> sum({state}, block.layout.slot(R::kId));
  const int size = block.size();
  const double* const xs = R::X(block.a, block.b);
  const double* const ys = R::Y(block.a, block.b);
  const auto tame = [&](int i) { return TameMask<Term>(xs[i]) & TameMask<Term>(ys[i]); };
  const auto wanted = [&](int i) { return PartMask<R, kSkip>(block.a[i], block.b[i]); };

  // The operands, with zeros for those that are skipped or wild.
  Column x;
  Column y;
  Word wild = 0;
  for (int i = 0; i < size; ++i) {
    const Word keep = wanted(i) & tame(i);
    wild |= wanted(i) ^ keep;
    x.x[i] = core::FromBits(core::ToBits(xs[i]) & keep);
    if (kTwoOperands) y.x[i] = core::FromBits(core::ToBits(ys[i]) & keep);
  }
  const int padded = core::CeilDiv(size, kPadding) * kPadding;
  std::memset(x.x + size, 0, (padded - size) * sizeof(double));
  std::memset(y.x + size, 0, (padded - size) * sizeof(double));

  Column columns[TermWriter::kMaxPieces];
  const int pieces = WriteTerms<Term>(x.x, kTwoOperands ? y.x : x.x, padded, columns);
  for (int piece = 0; piece < pieces; ++piece) AddColumn(columns[piece].x, padded, sum);

  uint32_t specials = 0;
  for (int i = 0; wild != 0 && i < size; ++i) {
    if ((wanted(i) & ~tame(i)) != 0) R::Add(Double{block.a[i]}, Double{block.b[i]}, sum, specials);
  }
  sum.AddSpecials(specials);
}

template <class R, bool kSkip>
void ReduceBlock(const Block& block, Word* state) {
  if constexpr (R::kKind == Kind::kCounter) CountBlock<R, kSkip>(block, state);
  if constexpr (R::kKind == Kind::kExtreme) SearchBlock<R, kSkip>(block, state);
  if constexpr (R::kKind == Kind::kSum) {
    if constexpr (R::kIgnoresZero) {
      SumBlock<R, kSkip>(block, state);
    } else {
      AddValues<R>(block, 0, block.size(), state);
    }
  }
}

}  // namespace

void ScanRun(const Layout& layout, const Run& run, Word* state) {
  // For a few elements, the set-up of a block costs more than it saves.
  constexpr int kMinSimdSize = 8;
  Column a;
  Column b;
  for (int64_t start = 0; start < run.count; start += kBlock) {
    const Block block{layout, Slice(layout, run, start, kBlock), a.x, layout.paired ? b.x : a.x};
    const bool simd = block.size() >= kMinSimdSize &&
                      Widen(layout.a, block.run.a, block.size(), a) &&
                      (!layout.paired || Widen(layout.b, block.run.b, block.size(), b));
    core::AllReducers::ForEach(layout.reducers, [&]<class R>(R) {
      if (!simd) {
        AddValues<R>(block, 0, block.size(), state);
      } else if (layout.options.nan == core::NanPolicy::kSkip) {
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

HWY_EXPORT(ScanRun);
HWY_EXPORT(TargetName);

void Scan(const core::Layout& layout, const core::Run& run, core::Word* state) {
  HWY_DYNAMIC_DISPATCH(ScanRun)(layout, run, state);
}

std::string_view InstructionSet() { return HWY_DYNAMIC_DISPATCH(TargetName)(); }

}  // namespace warpfold::cpu
#endif
