// The passes over every element that takes part.
//
// Each thread gets its own copy of a visitor. It calls visitor(element, stored, index, group) for
// its share of the elements, and then Finish(). A call gives the counter to add one to, or -1.

#ifndef WARPFOLD_KERNELS_CORE_ORDER_SWEEPS_H_
#define WARPFOLD_KERNELS_CORE_ORDER_SWEEPS_H_

#include <cmath>
#include <cstdint>
#include <type_traits>
#include <variant>

#include "kernels/core/atomic.h"
#include "kernels/core/elementary.h"
#include "kernels/core/order/depth.h"
#include "kernels/core/order/members.h"
#include "kernels/core/order/peaks.h"
#include "kernels/core/order/ruler.h"
#include "kernels/core/plan.h"

namespace warpfold::core {

struct Stateless {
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
    const auto& ruler = RulerFor<typename E::Float>();
    const auto guess = ruler.Place(E::Widen(stored));
    const auto guessed = static_cast<int64_t>(guess.bin);
    if (ruler.IsRight(guess)) return group * bins_ + guessed;
    const Value value = Decode<E>(stored);
    // Zeros and whole numbers often lie on an edge.
    if (ruler.IsClose(guess)) {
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
  WARPFOLD_INLINE const Ruler<F>& RulerFor() const {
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
  Ruler<float> floats_;
  Ruler<double> doubles_;
};

// Finds the depths of the least and the greatest finite element.
struct FindRange {
  struct Found {
    Word any = 0;
    Word deepest = 0;
    Word shallowest_complement = 0;
  };

  Found* all = nullptr;
  Found mine;

  template <class E>
  WARPFOLD_INLINE int64_t operator()(E element, typename E::Stored stored, int64_t, int64_t) {
    if (!Real<typename E::Float>{E::Widen(stored)}.IsFinite()) return -1;
    const Word depth = DepthOf(element, stored);
    mine = {1, Greatest(mine.deepest, depth), Greatest(mine.shallowest_complement, ~depth)};
    return -1;
  }

  WARPFOLD_INLINE void Finish() const {
    RaiseTo(&all->any, mine.any);
    RaiseTo(&all->deepest, mine.deepest);
    RaiseTo(&all->shallowest_complement, mine.shallowest_complement);
  }
};

// A step of a radix selection: for each of some prefixes of the depth, counts the next digit.
struct CountDigits : Stateless {
  const uint64_t* prefixes = nullptr;  // Ascending.
  int count = 0;
  uint64_t first = 0;  // Of the prefixes.
  uint64_t last = 0;
  int bits = 0;   // In the digit.
  int shift = 0;  // The bits after it.

  template <class E>
  WARPFOLD_INLINE int64_t operator()(E element, typename E::Stored stored, int64_t, int64_t) const {
    const Depth<E> upper = DepthOf(element, stored) >> shift;
    const Depth<E> prefix = upper >> bits;
    if (prefix - static_cast<Depth<E>>(first) > static_cast<Depth<E>>(last - first)) return -1;
    const int digit = static_cast<int>(upper) & ((1 << bits) - 1);
    if (prefix == static_cast<Depth<E>>(first)) return digit;
    const auto which = static_cast<int>(LowerBound(prefixes, count, uint64_t{prefix}));
    return prefixes[which] == prefix ? which << bits | digit : -1;
  }
};

// Counts the elements of one depth in each block of 2^shift indices.
struct CountTies : Stateless {
  uint64_t depth = 0;
  int shift = 0;

  template <class E>
  WARPFOLD_INLINE int64_t operator()(E element, typename E::Stored stored, int64_t index,
                                     int64_t) const {
    return DepthOf(element, stored) == static_cast<Depth<E>>(depth) ? index >> shift : -1;
  }
};

// Lists, in any order, the indices of the elements that lie above a depth, and of those at it that
// come before `end`.
struct Collect : Stateless {
  uint64_t depth = 0;
  int64_t end = 0;
  uint64_t* indices = nullptr;
  Word* count = nullptr;

  template <class E>
  WARPFOLD_INLINE int64_t operator()(E element, typename E::Stored stored, int64_t index,
                                     int64_t) const {
    const Depth<E> own = DepthOf(element, stored);
    const auto limit = static_cast<Depth<E>>(depth);
    if (own <= limit && (own < limit || index < end)) indices[FetchAdd(count, 1)] = index;
    return -1;
  }
};

// logsumexp's e^(x - max), for x - max. A peak has none: the two visitors below count those.
WARPFOLD_INLINE double TermAt(double distance) {
  // Even 2^63 terms beyond this bound come to less than the least double. NaN fails too.
  return distance < 0 && distance > -800 ? ScaledExp(distance, Peaks::kScale) : 0;
}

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

// For a whole array: lists numbers whose exact sum is that of the terms. A thread adds its terms
// without error, so it lists few, and never more than it took. Those beyond the capacity are only
// counted.
struct CondenseTerms {
  Value peak = {};
  double* terms = nullptr;
  Word capacity = 0;
  Word* count = nullptr;
  double levels[3] = {};  // Each holds the rounding errors of the one before.

  template <class E>
  WARPFOLD_INLINE int64_t operator()(E, typename E::Stored stored, int64_t, int64_t) {
    const double distance = Decode<E>(stored).Minus(peak);
    const double rest = Absorb(levels[1], Absorb(levels[0], TermAt(distance)));
    if (rest != 0) List(Absorb(levels[2], rest));
    return distance == 0 ? 0 : -1;
  }

  WARPFOLD_INLINE void Finish() const {
    for (const double level : levels) List(level);
  }

 private:
  WARPFOLD_INLINE static double Absorb(double& level, double x) {
    const Split sum = TwoSum(level, x);
    level = sum.rounded;
    return sum.error;
  }

  WARPFOLD_INLINE void List(double x) const {
    if (x == 0) return;
    if (const Word place = FetchAdd(count, 1); place < capacity) terms[place] = x;
  }
};

using SweepVisitor =
    std::variant<CountBins, FindRange, CountDigits, CountTies, Collect, WriteTerms, CondenseTerms>;

struct Counters {
  // Up to this many fit where threads can count them quickly.
  static constexpr int kFastBits = 13;
  static constexpr int64_t kFast = 1 << kFastBits;

  Word* words = nullptr;
  int64_t count = 0;
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_CORE_ORDER_SWEEPS_H_
