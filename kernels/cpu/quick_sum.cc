// Highway compiles this file once for each instruction set.

#include "kernels/cpu/quick_sum.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <optional>
#include <type_traits>

#include "kernels/exact/element.h"
#include "kernels/exact/long_sum.h"
#include "kernels/reducers/reducers.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/quick_sum.cc"
#include <hwy/foreach_target.h>
// Must follow foreach_target.h.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace warpfold::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int kCacheLine = 64;
constexpr hn::CappedTag<double, 8> kTag;
using Vector = hn::Vec<decltype(kTag)>;

double SumOf(Vector x) { return hn::GetLane(hn::SumOfLanes(kTag, x)); }

// The address may lie beyond the array, which does a prefetch no harm.
void Prefetch(const std::byte* data, int offset) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  hwy::Prefetch(reinterpret_cast<const std::byte*>(reinterpret_cast<uintptr_t>(data) + offset));
}

// For elements that floats hold. Plain additions give their sum if the exponents are so close that
// every partial sum fits a double's 53 bits.
template <class E>
HWY_NOINLINE std::optional<core::Split> PlainSum(const std::byte* data) {
  alignas(64) double values[kBlock];
  constexpr int kBytes = kBlock * sizeof(typename E::Stored);
  for (int i = 0; i < kBytes; i += kCacheLine) Prefetch(data, kBytes + i);
  FloatRange found;
  for (int i = 0; i < kBlock; ++i) {
    const float x = E::Widen(core::LoadStored<typename E::Stored>(data, i));
    found.Add(x);
    values[i] = x;
  }
  const std::optional<core::BitRange> range = found.Get();
  if (!range || range->high + kBlockBits - range->low > 53) return std::nullopt;

  const int lanes = static_cast<int>(hn::Lanes(kTag));
  Vector totals[4] = {hn::Zero(kTag), hn::Zero(kTag), hn::Zero(kTag), hn::Zero(kTag)};
  for (int i = 0; i < kBlock; i += 4 * lanes) {
    for (int j = 0; j < 4; ++j) {
      totals[j] = hn::Add(totals[j], hn::Load(kTag, &values[i + j * lanes]));
    }
  }
  const Vector total = hn::Add(hn::Add(totals[0], totals[1]), hn::Add(totals[2], totals[3]));
  return core::Split{SumOf(total), 0};
}

// For doubles. Each is rounded to a grid so coarse that the block's sum on it is exact, and its
// remainder to a second such grid. That gives the sum, in two parts, if nothing then remains.
HWY_NOINLINE std::optional<core::Split> TwoGridSum(const std::byte* data) {
  constexpr int kBytes = kBlock * sizeof(double);
  constexpr int kGridBits = 52 - kBlockBits;
  alignas(64) double values[kBlock];
  uint32_t greatest = 0;  // Of the 32 bits that follow the sign.
  for (int i = 0; i < kBlock; ++i) {
    const auto bits = core::LoadStored<uint64_t>(data, i);
    greatest = std::max(greatest, static_cast<uint32_t>(bits >> 31));
    values[i] = core::FromBits(bits);
  }
  // Every value is below 2^high, so adding it to an anchor keeps that in its binade.
  const int high = static_cast<int>(greatest >> 21) - 1022;
  if (std::abs(high) > 900) return std::nullopt;
  const Vector upper = hn::Set(kTag, 1.5 * core::PowerOfTwo(high + kBlockBits));
  const Vector lower = hn::Set(kTag, 1.5 * core::PowerOfTwo(high + kBlockBits - kGridBits));

  const int lanes = static_cast<int>(hn::Lanes(kTag));
  Vector uppers = hn::Zero(kTag);
  Vector lowers = hn::Zero(kTag);
  Vector left = hn::Zero(kTag);
  for (int i = 0; i < kBlock; i += lanes) {
    // A line at a time, so that the memory works while this loop does.
    Prefetch(data, kBytes + i * static_cast<int>(sizeof(double)));
    const Vector x = hn::Load(kTag, &values[i]);
    const Vector on_upper = hn::Sub(hn::Add(x, upper), upper);
    const Vector remainder = hn::Sub(x, on_upper);
    const Vector on_lower = hn::Sub(hn::Add(remainder, lower), lower);
    uppers = hn::Add(uppers, on_upper);
    lowers = hn::Add(lowers, on_lower);
    left = hn::Or(left, hn::Abs(hn::Sub(remainder, on_lower)));
  }
  if (!hn::AllTrue(kTag, hn::Eq(left, hn::Zero(kTag)))) return std::nullopt;
  return core::Split{SumOf(uppers), SumOf(lowers)};
}

// Turns a term's operands into two factors whose exact product is the term.
template <class Term>
HWY_INLINE void Factor(Vector& x, Vector& y) {
  constexpr bool kSquare = std::is_same_v<Term, core::term::SquaredDiff>;
  constexpr bool kDistance = std::is_same_v<Term, core::term::AbsDiff>;
  if constexpr (kSquare || kDistance) x = hn::Sub(x, y);
  if constexpr (kDistance || std::is_same_v<Term, core::term::Magnitude>) x = hn::Abs(x);
  if constexpr (!std::is_same_v<Term, core::term::Product>) y = kSquare ? x : hn::Set(kTag, 1);
}

// Each term goes by one fused step into a total that starts at an anchor, and stays in the anchor's
// binade. So the total moves on a grid of 2^(high - 42), and what it moved by is exact. What it
// dropped is at most half of that grid and a multiple of 2^low, so a second fused step finds it,
// and a block's sum of those is exact if 2^(high - 43 + kBlockBits) is within 53 bits of 2^low.
template <class Term>
HWY_NOINLINE std::optional<core::Split> AnchoredSum(const double* xs, const double* ys, int padded,
                                                    core::BitRange range) {
  constexpr int kHeadroom = kBlockBits + 1;
  // A difference must fit one double. That of a square has half of the square's bits.
  constexpr int kMostBits =
      std::is_same_v<Term, core::term::AbsDiff> ? 53 : 2 * 53 - kHeadroom - kBlockBits;
  if (Term::kMultiplies && HWY_NATIVE_FMA == 0) return std::nullopt;
  if (range.high - range.low > kMostBits) return std::nullopt;

  const int lanes = static_cast<int>(hn::Lanes(kTag));
  const Vector anchor = hn::Set(kTag, 1.5 * core::PowerOfTwo(range.high + kHeadroom));
  Vector totals[2] = {anchor, anchor};
  Vector dropped[2] = {hn::Zero(kTag), hn::Zero(kTag)};
  for (int i = 0; i < padded; i += 2 * lanes) {
    for (int j = 0; j < 2; ++j) {
      Vector x = hn::Load(kTag, &xs[i + j * lanes]);
      Vector y = hn::Load(kTag, &ys[i + j * lanes]);
      Factor<Term>(x, y);
      const Vector total = hn::MulAdd(x, y, totals[j]);
      dropped[j] = hn::Add(dropped[j], hn::MulAdd(x, y, hn::Sub(totals[j], total)));
      totals[j] = total;
    }
  }
  return core::Split{SumOf(hn::Add(hn::Sub(totals[0], anchor), hn::Sub(totals[1], anchor))),
                     SumOf(hn::Add(dropped[0], dropped[1]))};
}

}  // namespace

std::optional<core::Split> SumOfTerms(core::Reducer reducer, const double* xs, const double* ys,
                                      int padded, core::BitRange range) {
  std::optional<core::Split> total;
  core::AllReducers::ForEach({reducer}, [&]<class R>(R) {
    if constexpr (R::kKind == core::Kind::kSum) {
      if constexpr (R::kIgnoresZero) total = AnchoredSum<typename R::Term>(xs, ys, padded, range);
    }
  });
  return total;
}

std::optional<core::Split> SumOfBlock(DType dtype, const std::byte* data) {
  if (dtype == DType::kF64) return TwoGridSum(data);
  return core::VisitElement(dtype, [&]<class E>(E) -> std::optional<core::Split> {
    if constexpr (core::kHolds<float, E>) return PlainSum<E>(data);
    return std::nullopt;
  });
}

}  // namespace warpfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace warpfold::cpu {

HWY_EXPORT(SumOfBlock);
HWY_EXPORT(SumOfTerms);

std::optional<core::Split> QuickSumOfTerms(core::Reducer reducer, const double* xs,
                                           const double* ys, int padded, core::BitRange range) {
  return HWY_DYNAMIC_DISPATCH(SumOfTerms)(reducer, xs, ys, padded, range);
}

bool TryQuickSum(const core::Layout& layout, const core::DeviceChunk& block, core::Word* state) {
  using core::Reducer;
  const bool counts = layout.reducers == core::ReducerSet{Reducer::kCount, Reducer::kSum};
  if (!counts && layout.reducers != core::ReducerSet{Reducer::kSum}) return false;
  if (layout.paired || block.count != kBlock) return false;
  const std::optional<core::Split> total = HWY_DYNAMIC_DISPATCH(SumOfBlock)(layout.a, block.a);
  if (!total) return false;
  const core::LongSum<> sum({state}, layout.slot(Reducer::kSum));
  sum.Add(total->rounded);
  sum.Add(total->error);
  if (counts) state[layout.slot(Reducer::kCount).offset] += kBlock;
  return true;
}

}  // namespace warpfold::cpu
#endif
