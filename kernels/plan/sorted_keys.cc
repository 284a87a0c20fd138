#include "kernels/plan/sorted_keys.h"

#include <utility>

#include "kernels/backend/cells.h"
#include "kernels/backend/passes/map_function.h"
#include "kernels/reducers/state.h"
#include "kernels/types/status_macros.h"

namespace warpfold::core {

int64_t SortedKeys::Bytes(int64_t rows, int64_t groups) {
  return SaturatingSum(SaturatingProduct(SaturatingSum(groups, 1), sizeof(int64_t)),
                       SaturatingProduct(rows, sizeof(uint32_t)));
}

absl::StatusOr<std::unique_ptr<SortedKeys>> SortedKeys::Make(Heap& heap, MemoryBudget& budget,
                                                             Worker& worker, const ByKeys& by,
                                                             const std::byte* keys, int64_t rows) {
  if (rows == 0 || rows > KeySort::kMostRows || by.groups <= 0 || by.groups > Cells::kMostCells) {
    return nullptr;
  }
  struct Head {
    Earliest bad;
    Word longest = 0;
  } head;
  constexpr int64_t kHeadBytes = 256;  // It keeps the rest aligned.
  MemoryBudget::Lease lease(budget);
  WARPFOLD_RETURN_IF_ERROR(lease.Resize(kHeadBytes + KeySort::ScratchBytes(rows)));
  WARPFOLD_ASSIGN_OR_RETURN(std::unique_ptr<Buffer> buffer, heap.Allocate(Bytes(rows, by.groups)));
  WARPFOLD_ASSIGN_OR_RETURN(const std::unique_ptr<Buffer> scratch, heap.Allocate(lease.bytes()));
  auto* const offsets = reinterpret_cast<int64_t*>(buffer->data());
  auto* const found = reinterpret_cast<Head*>(scratch->data());
  const KeySort sort{.keys = keys,
                     .dtype = by.dtype,
                     .rows = rows,
                     .groups = by.groups,
                     .scratch = scratch->data() + kHeadBytes,
                     .offsets = offsets,
                     .order = reinterpret_cast<uint32_t*>(offsets + by.groups + 1),
                     .bad = &found->bad};
  absl::Status status = worker.Zero(found, sizeof head);
  if (status.ok()) status = worker.SortKeys(sort);
  if (status.ok()) status = worker.Map(FindLongest{offsets, &found->longest}, by.groups);
  if (status.ok()) status = worker.Copy(&head, found, sizeof head);
  WARPFOLD_RETURN_IF_ERROR(worker.Then(status));
  if (head.bad.found()) return nullptr;
  return std::unique_ptr<SortedKeys>(
      new SortedKeys(std::move(buffer), rows, by.groups, static_cast<int64_t>(head.longest)));
}

absl::StatusOr<int64_t> GroupsFor(Worker& worker, DType dtype, Data keys, int64_t count) {
  const Where usable{.dtype = dtype, .min = int64_t{0}, .max = int64_t{INT64_MAX - 1}};
  WARPFOLD_ASSIGN_OR_RETURN(const Plan plan,
                            MakePlan({.ops = {Op::kMax}, .a = dtype, .where = usable}));
  State state(plan);
  const BatchItem task{.state = &state, .a = keys, .count = count, .filter = keys};
  WARPFOLD_RETURN_IF_ERROR(worker.ReduceBatch({&task, 1}).status());
  WARPFOLD_ASSIGN_OR_RETURN(const std::vector<Result> results, state.Finalize());
  return results[0].valid ? static_cast<int64_t>(results[0].bits) + 1 : 0;
}

}  // namespace warpfold::core
