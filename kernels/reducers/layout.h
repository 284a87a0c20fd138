// The plain data that tells a kernel what to accumulate, and where each part of a state lies.

#ifndef WARPFOLD_KERNELS_REDUCERS_LAYOUT_H_
#define WARPFOLD_KERNELS_REDUCERS_LAYOUT_H_

#include <bit>
#include <cstdint>
#include <initializer_list>

#include "kernels/exact/portable.h"
#include "kernels/exact/words.h"
#include "kernels/reducers/filter.h"
#include "kernels/types/dtypes.h"
#include "warpfold/operations.h"

namespace warpfold::core {

// The part of a caller's Options that reducers and finalizers read.
struct ReducerOptions {
  NanPolicy nan = NanPolicy::kPropagate;
  int64_t ddof = 0;
  bool as_float = false;
  double rtol = 0;
  double atol = 0;
  bool equal_nan = false;
  DType result_dtype = DType::kF64;
};

// The quantities that operations are computed from. reducers.h defines each.
enum class Reducer : uint8_t {
  kCount,
  kNans,
  kInfinities,
  kNonzeros,
  kNegatives,
  kMismatches,
  kFirstNan,
  kMin,
  kMax,
  kMaxAbsDiff,
  kMaxOddDiff,
  kSum,
  kSumAbs,
  kSumSquares,
  kSumLogs,
  kSumB,
  kSumSquaresB,
  kDot,
  kSumSquaredDiff,
  kSumAbsDiff,
};
inline constexpr int kReducerCount = static_cast<int>(Reducer::kSumAbsDiff) + 1;

class ReducerSet {
 public:
  constexpr ReducerSet() = default;
  constexpr ReducerSet(std::initializer_list<Reducer> reducers) {
    for (const Reducer reducer : reducers) bits_ |= 1U << static_cast<int>(reducer);
  }

  WARPFOLD_INLINE constexpr bool Has(Reducer reducer) const {
    return (bits_ >> static_cast<int>(reducer) & 1U) != 0;
  }
  constexpr bool empty() const { return bits_ == 0; }
  constexpr int size() const { return std::popcount(bits_); }
  constexpr ReducerSet operator|(ReducerSet other) const { return Of(bits_ | other.bits_); }
  constexpr ReducerSet operator&(ReducerSet other) const { return Of(bits_ & other.bits_); }
  constexpr ReducerSet operator-(ReducerSet other) const { return Of(bits_ & ~other.bits_); }
  constexpr bool operator==(const ReducerSet&) const = default;

 private:
  static constexpr ReducerSet Of(uint32_t bits) {
    ReducerSet set;
    set.bits_ = bits;
    return set;
  }

  uint32_t bits_ = 0;
};

struct Layout {
  DType a = DType::kF64;
  DType b = DType::kF64;  // The same as `a` unless `paired`.
  bool paired = false;
  ReducerOptions options;
  Filter filter;
  ReducerSet reducers;
  int words = 0;  // The size of a state.
  // The extremes come first, and take this many words. Where threads race for a state, as many
  // arbiter words follow it, for their use.
  int arbiter_words = 0;
  Slot slots[kReducerCount];

  WARPFOLD_INLINE constexpr Slot slot(Reducer reducer) const {
    return slots[static_cast<int>(reducer)];
  }
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_REDUCERS_LAYOUT_H_
