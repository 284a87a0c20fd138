// The map functions of sorting, ranking and logsumexp. map_function.h says what those are.

#ifndef WARPFOLD_KERNELS_BACKEND_PASSES_ORDER_MAPS_H_
#define WARPFOLD_KERNELS_BACKEND_PASSES_ORDER_MAPS_H_

#include <cstdint>

#include "kernels/backend/passes/list.h"
#include "kernels/backend/passes/members.h"
#include "kernels/backend/passes/peaks.h"
#include "kernels/backend/passes/quantile.h"
#include "kernels/backend/passes/radix_key.h"
#include "kernels/exact/elementary.h"
#include "kernels/reducers/finalize.h"
#include "kernels/reducers/output.h"

namespace warpfold::core {

// For each entry of a list: gives it its key.
struct Label {
  enum class By : uint8_t { kIndex, kRadixKey, kGroup };

  Members members;
  List list;
  By by = By::kIndex;
  bool renumber = false;  // Whether entry i first becomes element i.
  int64_t groups = 0;     // The key of an element that has no group.

  WARPFOLD_INLINE void operator()(int64_t i) const {
    if (renumber) list.indices[i] = i;
    const auto index = static_cast<int64_t>(list.indices[i]);
    if (by == By::kIndex) {
      list.keys[i] = index;
    } else if (by == By::kGroup) {
      const int64_t group = members.Find(index).group;
      list.keys[i] = group < 0 ? groups : group;
    } else {
      list.keys[i] = VisitElement(members.layout.a, [&]<class E>(E element) -> uint64_t {
        return RadixKeyOf(element, LoadStored<typename E::Stored>(members.chunk.a, index));
      });
    }
  }
};

// For each element of two bytes or more: lists its group as the key, and its bits as the index.
struct ListByGroup {
  Members members;
  List list;
  int64_t groups = 0;  // The key of an element that has no group.

  WARPFOLD_INLINE void operator()(int64_t i) const {
    const std::byte* const data = members.chunk.a;
    const auto bytes = ElementBytes(members.layout.a);
    list.indices[i] = bytes == 8   ? LoadStored<uint64_t>(data, i)
                      : bytes == 4 ? LoadStored<uint32_t>(data, i)
                                   : LoadStored<uint16_t>(data, i);
    const int64_t group = members.Find(i).group;
    list.keys[i] = group < 0 ? groups : group;
  }
};

// For each group and one more: finds where it starts in a list that is sorted by group.
struct FindStarts {
  List list;
  int64_t* starts = nullptr;

  WARPFOLD_INLINE void operator()(int64_t group) const {
    starts[group] = LowerBound(list.keys, list.count, static_cast<uint64_t>(group));
  }
};

// Each group's elements by radix key, and then by position.
struct Ranking {
  Members members;
  const uint64_t* indices = nullptr;
  const int64_t* starts = nullptr;

  WARPFOLD_INLINE int64_t Size(int64_t group) const { return starts[group + 1] - starts[group]; }
  WARPFOLD_INLINE int64_t Index(int64_t group, int64_t rank) const {
    return static_cast<int64_t>(indices[starts[group] + rank]);
  }
};

// For each of the k ranks of each group. A plane that is not wanted is null.
struct PickTop {
  Ranking ranking;
  int64_t k = 0;
  Plane values;
  Plane positions;

  WARPFOLD_INLINE void operator()(int64_t i) const {
    const Members& members = ranking.members;
    Extreme best;
    if (i % k < ranking.Size(i / k)) {
      const int64_t index = ranking.Index(i / k, i % k);
      const Value value = members[index];
      best = Extreme::At(members.Locate(index).position, reducer::Max::Key(value, value));
    }
    if (values.values != nullptr)
      values.Write(i, ElementOf(best, members.layout.a, members.layout.options.result_dtype));
    if (positions.values != nullptr) positions.Write(i, PositionOf(best));
  }
};

// For each q of each group. It may leave some undecided, and notes that.
struct PickQuantiles {
  Ranking ranking;
  const double* q = nullptr;
  int64_t count = 0;  // Of q.
  Plane results;
  Earliest* undecided = nullptr;

  WARPFOLD_INLINE Outcome Pick(int64_t i, uint32_t* digits) const {
    const int64_t group = i / count;
    const auto at = [&](int64_t rank) { return ranking.members[ranking.Index(group, rank)]; };
    if (ranking.Size(group) == 0) return Outcome::Null();
    if (at(0).IsNan()) return {kNanBits};
    const QuantilePlace place = QuantilePlace::Of(q[i % count], ranking.Size(group));
    return Interpolate(at(place.lower), at(place.upper), place.fraction,
                       ranking.members.layout.options.result_dtype, digits);
  }

  WARPFOLD_INLINE void operator()(int64_t i) const {
    const Outcome outcome = Pick(i, nullptr);
    results.Write(i, outcome);
    if (outcome.verdict == Verdict::kUndecided) undecided->Note(0);
  }
};

// For each of a few threads, which have digits of their own: decides its share of what is left.
struct DecideQuantiles {
  static constexpr int64_t kThreads = 1024;

  PickQuantiles quick;
  int64_t total = 0;
  uint32_t* digits = nullptr;

  WARPFOLD_INLINE void operator()(int64_t thread) const {
    for (int64_t i = thread; i < total; i += kThreads) {
      if (quick.results.verdicts[i] != Verdict::kUndecided) continue;
      quick.results.Write(i, quick.Pick(i, digits + thread * kInterpolationDigits));
    }
  }
};

// For each group: turns the sum of its terms, and the count of its peaks, into its logsumexp. One
// peak's term of 1 is left to Log1p(), since adding it would round small terms away.
struct EndLogsumexp {
  Peaks peaks;
  const Word* counts = nullptr;
  const uint64_t* sums = nullptr;
  DType to = DType::kF64;
  Plane results;

  WARPFOLD_INLINE void operator()(int64_t group) const {
    const Value peak = peaks[group];
    const double others = FromBits(sums[group]) * PowerOfTwo(-Peaks::kScale) +
                          static_cast<double>(Greatest<Word>(counts[group], 1) - 1);
    const bool empty = peaks.plane.verdicts[group] == Verdict::kNull;
    const double result = empty ? -double{INFINITY} : peak.x + (peak.rest + Log1p(others));
    results.Write(group, Outcome::Float({result, 0}, to));
  }
};

// For each result: moves it to a plane that may store it in another form.
struct MoveResults {
  const uint64_t* values = nullptr;
  const Verdict* verdicts = nullptr;  // If null, all are valid.
  Plane to;

  WARPFOLD_INLINE void operator()(int64_t i) const {
    to.Write(i, {values[i], verdicts != nullptr ? verdicts[i] : Verdict::kValid});
  }
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_BACKEND_PASSES_ORDER_MAPS_H_
