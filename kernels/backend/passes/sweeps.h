// The passes over every element that takes part.
//
// Each thread gets its own copy of a visitor. It calls Start(), then visitor(element, stored,
// index, group) for its share of the elements, and then Finish(). A call gives the counter to add
// one to, or -1.

#ifndef WARPFOLD_KERNELS_BACKEND_PASSES_SWEEPS_H_
#define WARPFOLD_KERNELS_BACKEND_PASSES_SWEEPS_H_

#include <cmath>
#include <cstdint>
#include <type_traits>
#include <variant>

#include "kernels/backend/passes/bin_estimator.h"
#include "kernels/backend/passes/members.h"
#include "kernels/backend/passes/peaks.h"
#include "kernels/backend/passes/radix_key.h"
#include "kernels/backend/work.h"
#include "kernels/exact/atomic.h"
#include "kernels/reducers/plan.h"

namespace warpfold::core {

struct Stateless {
  WARPFOLD_INLINE void Start() const {}
  WARPFOLD_INLINE void Finish() const {}
};

// A histogram. The counters are every group's bins, then every group's `below`, then its `above`.
class CountBins : public Stateless {
 public:
  CountBins(Range range, int64_t bins, const double* edges, int64_t groups)
      : edges_(edges),
        bins_(bins),
        groups_(groups),
        range_(range),
        floats_(range, bins),
        doubles_(range, bins) {}

  template <class E>
  WARPFOLD_INLINE int64_t operator()(E, typename E::Stored stored, int64_t, int64_t group) const {
    const auto& estimator = EstimatorFor<typename E::Float>();
    const auto guess = estimator.Place(E::Widen(stored));
    const auto guessed = static_cast<int64_t>(guess.bin);
    if (estimator.IsRight(guess)) return group * bins_ + guessed;
    const Value value = Decode<E>(stored);
    // Zeros and whole numbers often lie on an edge.
    if (estimator.IsClose(guess)) {
      const auto edge = guess.bin + (guess.offset > 0 ? 1 : 0);
      const auto bin = edge - (Value{edges_[edge]}.AtMost(value) ? 0 : 1);
      if (bin < static_cast<uint64_t>(bins_)) return group * bins_ + static_cast<int64_t>(bin);
    }
    if (value.IsNan()) return -1;
    if (!Value{range_.low}.AtMost(value)) return groups_ * bins_ + group;
    if (!value.AtMost({range_.high})) return groups_ * (bins_ + 1) + group;
    return group * bins_ + Search(edges_, bins_, value.Exact(), guessed);
  }

 private:
  template <class F>
  WARPFOLD_INLINE const BinEstimator<F>& EstimatorFor() const {
    if constexpr (std::is_same_v<F, float>) {
      return floats_;
    } else {
      return doubles_;
    }
  }

  // The last bin whose lower edge is at most the value. Any guess will do.
  WARPFOLD_NOINLINE static int64_t Search(const double* edges, int64_t bins, Split value,
                                          int64_t guess) {
    const auto reaches = [&](int64_t edge) {
      return Value{edges[edge]}.AtMost({value.rounded, value.error});
    };
    int64_t first = 0;
    int64_t last = bins;
    guess = Least(Greatest<int64_t>(guess, 0), bins - 1);
    if (guess > 0 && reaches(guess - 1)) first = guess - 1;
    if (guess + 2 < bins && !reaches(guess + 2)) last = guess + 2;
    while (last - first > 1) {
      const int64_t middle = first + (last - first) / 2;
      (reaches(middle) ? first : last) = middle;
    }
    return first;
  }

  const double* edges_;
  int64_t bins_;
  int64_t groups_;
  Range range_;
  BinEstimator<float> floats_;
  BinEstimator<double> doubles_;
};

// Finds the radix keys of the least and the greatest finite element.
struct FindRange {
  struct Found {
    Word any = 0;
    Word last = 0;
    Word first_complement = 0;
  };

  Found* all = nullptr;
  Found mine;

  WARPFOLD_INLINE void Start() const {}

  template <class E>
  WARPFOLD_INLINE int64_t operator()(E element, typename E::Stored stored, int64_t, int64_t) {
    if (!Real<typename E::Float>{E::Widen(stored)}.IsFinite()) return -1;
    const Word radix_key = RadixKeyOf(element, stored);
    mine = {1, Greatest(mine.last, radix_key), Greatest(mine.first_complement, ~radix_key)};
    return -1;
  }

  WARPFOLD_INLINE void Finish() const {
    RaiseTo(&all->any, mine.any);
    RaiseTo(&all->last, mine.last);
    RaiseTo(&all->first_complement, mine.first_complement);
  }
};

// A step of a radix selection: for each of some prefixes of the radix key, counts the next digit.
struct CountDigits : Stateless {
  const uint64_t* prefixes = nullptr;  // Ascending.
  int count = 0;
  uint64_t first = 0;  // Of the prefixes.
  uint64_t last = 0;
  int bits = 0;   // In the digit.
  int shift = 0;  // The bits after it.

  template <class E>
  WARPFOLD_INLINE int64_t operator()(E element, typename E::Stored stored, int64_t, int64_t) const {
    const RadixKey<E> upper = RadixKeyOf(element, stored) >> shift;
    const RadixKey<E> prefix = upper >> bits;
    if (prefix - static_cast<RadixKey<E>>(first) > static_cast<RadixKey<E>>(last - first))
      return -1;
    const int digit = static_cast<int>(upper) & ((1 << bits) - 1);
    if (prefix == static_cast<RadixKey<E>>(first)) return digit;
    const auto which = static_cast<int>(LowerBound(prefixes, count, uint64_t{prefix}));
    return prefixes[which] == prefix ? which << bits | digit : -1;
  }
};

// Counts the elements of one radix key in each block of 2^shift indices.
struct CountTies : Stateless {
  uint64_t radix_key = 0;
  int shift = 0;

  template <class E>
  WARPFOLD_INLINE int64_t operator()(E element, typename E::Stored stored, int64_t index,
                                     int64_t) const {
    return RadixKeyOf(element, stored) == static_cast<RadixKey<E>>(radix_key) ? index >> shift : -1;
  }
};

// Lists, in any order, the indices of the elements that lie above a radix key, and of those at it
// that come before `end`.
struct Collect : Stateless {
  uint64_t radix_key = 0;
  int64_t end = 0;
  uint64_t* indices = nullptr;
  Word* count = nullptr;

  template <class E>
  WARPFOLD_INLINE int64_t operator()(E element, typename E::Stored stored, int64_t index,
                                     int64_t) const {
    const RadixKey<E> own = RadixKeyOf(element, stored);
    const auto limit = static_cast<RadixKey<E>>(radix_key);
    if (own <= limit && (own < limit || index < end)) indices[FetchAdd(count, 1)] = index;
    return -1;
  }
};

// For groups: writes each element's term.
struct WriteTerms : Stateless {
  Peaks peaks;
  double* terms = nullptr;

  template <class E>
  WARPFOLD_INLINE int64_t operator()(E, typename E::Stored stored, int64_t index,
                                     int64_t group) const {
    const double distance = Decode<E>(stored).Minus(peaks[group]);
    terms[index] = TermAt(distance);
    return distance == 0 ? group : -1;
  }
};

// For a whole array: adds the terms to a table of sums, whose replicas are all of the one group. A
// thread first gathers its terms without error, so it adds few, and never more than it took.
struct SumTerms {
  Peaks peaks;
  Table sums;
  Slot slot;
  Value peak = {};
  double levels[3] = {};  // Each holds the rounding errors of the one before.

  WARPFOLD_INLINE void Start() { peak = peaks[0]; }

  template <class E>
  WARPFOLD_INLINE int64_t operator()(E, typename E::Stored stored, int64_t, int64_t) {
    const double distance = Decode<E>(stored).Minus(peak);
    const double rest = Absorb(levels[1], Absorb(levels[0], TermAt(distance)));
    if (rest != 0) Publish(Absorb(levels[2], rest));
    return distance == 0 ? 0 : -1;
  }

  WARPFOLD_INLINE void Finish() const {
    for (const double level : levels) Publish(level);
  }

 private:
  WARPFOLD_INLINE static double Absorb(double& level, double x) {
    const Split sum = TwoSum(level, x);
    level = sum.rounded;
    return sum.error;
  }

  WARPFOLD_INLINE void Publish(double x) const {
    if (x != 0) LongSum<Shared>(sums[sums.EntryOf(0, ThreadNumber())], slot).Add(x);
  }
};

// A struct, so that it can be declared without all of this.
struct SweepVisitor
    : std::variant<CountBins, FindRange, CountDigits, CountTies, Collect, WriteTerms, SumTerms> {
  using variant::variant;
};

struct Counters {
  // Up to this many fit where threads can count them quickly.
  static constexpr int kFastBits = 13;
  static constexpr int64_t kFast = 1 << kFastBits;

  Word* words = nullptr;
  int64_t count = 0;
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_BACKEND_PASSES_SWEEPS_H_
