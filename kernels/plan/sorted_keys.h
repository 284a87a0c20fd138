// What is worth knowing about keys that will be used again.

#ifndef WARPFOLD_KERNELS_PLAN_SORTED_KEYS_H_
#define WARPFOLD_KERNELS_PLAN_SORTED_KEYS_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "kernels/backend/backend.h"
#include "kernels/backend/memory_budget.h"
#include "kernels/plan/grouping.h"

namespace warpfold::core {

// The rows of each group, in device memory. It never changes, so any number of reductions may
// share it.
class SortedKeys {
 public:
  // The device memory that it keeps.
  static int64_t Bytes(int64_t rows, int64_t groups);

  // False where few groups of narrow rows take a scatter sooner than a gather.
  static bool Helps(const GroupTuning& tuning, int64_t rows, int64_t groups, int64_t columns) {
    return groups > 0 && (columns > tuning.scatter_columns || rows / groups <= tuning.wide_window);
  }

  // Sorts `rows` keys that are on the device. The budget covers only the scratch memory, which
  // returns. Gives null if a key is out of range, or if there are no rows or more than a KeySort
  // takes.
  static absl::StatusOr<std::unique_ptr<SortedKeys>> Make(Heap& heap, MemoryBudget& budget,
                                                          Worker& worker, const ByKeys& by,
                                                          const std::byte* keys, int64_t rows);

  int64_t rows() const { return rows_; }
  int64_t groups() const { return groups_; }
  int64_t longest() const { return longest_; }  // The most rows in a group.

  // Group i is the rows order()[offsets()[i]] up to order()[offsets()[i + 1]], which ascend.
  const int64_t* offsets() const { return reinterpret_cast<const int64_t*>(buffer_->data()); }
  const uint32_t* order() const {
    return reinterpret_cast<const uint32_t*>(offsets() + groups_ + 1);
  }

 private:
  SortedKeys(std::unique_ptr<Buffer> buffer, int64_t rows, int64_t groups, int64_t longest)
      : buffer_(std::move(buffer)), rows_(rows), groups_(groups), longest_(longest) {}

  std::unique_ptr<Buffer> buffer_;
  int64_t rows_;
  int64_t groups_;
  int64_t longest_;
};

// The largest of `count` integer keys plus one, or 0 if there is none. A key that no number of
// groups could hold (negative, or 2^63 - 1 and up) does not count, so a reduction finds it out of
// range.
absl::StatusOr<int64_t> GroupsFor(Worker& worker, DType dtype, Data keys, int64_t count);

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_PLAN_SORTED_KEYS_H_
