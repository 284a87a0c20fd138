// The sort of keys on the CPU. It is a counting sort, in which each thread takes a run of the rows.

#include "kernels/cpu/cpu_worker.h"

#include <algorithm>
#include <type_traits>
#include <utility>

#include "kernels/backend/cells.h"
#include "kernels/exact/element.h"
#include "kernels/types/status_macros.h"

namespace warpfold::cpu {
namespace {

// Calls visit(row, key) for the rows from `begin` up to `end`, unless the call is stopped.
template <class Visitor>
void ForEachKey(const core::KeySort& work, int64_t begin, int64_t end, Loops& loops,
                Visitor visit) {
  core::VisitElement(work.dtype, [&, keys = work.keys]<class E>(E) {
    using Stored = typename E::Stored;
    if constexpr (std::is_integral_v<Stored>) {
      loops.Walk(begin, end, [&](int64_t row) {
        visit(row, static_cast<int64_t>(core::LoadStored<Stored>(keys, row)));
      });
    }
  });
}

}  // namespace

// Each part has a counter for each group: first of its rows in the group, and then of the place
// where its next such row goes. The last part's counters are the offsets after the first, so they
// finish at the ends of the groups. The other parts' fit the scratch.
absl::Status CpuWorker::SortKeys(const core::KeySort& work) {
  const int64_t parts = std::clamp<int64_t>(
      std::min(work.rows / ThreadPool::kShareCost, work.rows / work.groups), 1, loops_.threads());
  const auto counters = [&](int64_t part) {
    return part + 1 == parts ? work.offsets + 1
                             : reinterpret_cast<int64_t*>(work.scratch) + part * work.groups;
  };
  const auto start = [&](int64_t part) { return work.rows * part / parts; };

  const auto count = [&](int64_t part) {
    int64_t* const sizes = counters(part);
    std::fill_n(sizes, work.groups, 0);
    ForEachKey(work, start(part), start(part + 1), loops_, [work, sizes](int64_t row, int64_t key) {
      const uint32_t group = work.GroupOf(key, row);
      if (std::cmp_not_equal(group, key) && work.bad != nullptr) work.bad->Note(row);
      ++sizes[group];
    });
  };
  WARPFOLD_RETURN_IF_ERROR(loops_.ForEach(parts, count));
  work.offsets[0] = 0;
  int64_t next = 0;
  for (int64_t group = 0; group < work.groups; ++group) {
    for (int64_t part = 0; part < parts; ++part) next += std::exchange(counters(part)[group], next);
  }
  return loops_.ForEach(parts, [&](int64_t part) {
    int64_t* const places = counters(part);
    ForEachKey(work, start(part), start(part + 1), loops_,
               [work, places](int64_t row, int64_t key) {
                 work.order[places[work.GroupOf(key, row)]++] = static_cast<uint32_t>(row);
               });
  });
}

}  // namespace warpfold::cpu
