#include "kernels/plan/sorted_keys.h"

#include <utility>

#include "kernels/backend/cells.h"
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
  if (rows == 0 || rows > KeySort::kMostRows || by.groups <= 0 || by.groups > Cells::kMostCells ||
      rows / by.groups > heap.info().groups.wide_window) {
    return nullptr;
  }
  constexpr int64_t kHeadBytes = 256;  // For the fault. It keeps the rest aligned.
  MemoryBudget::Lease lease(budget);
  WARPFOLD_RETURN_IF_ERROR(lease.Resize(kHeadBytes + KeySort::ScratchBytes(rows)));
  WARPFOLD_ASSIGN_OR_RETURN(std::unique_ptr<Buffer> buffer, heap.Allocate(Bytes(rows, by.groups)));
  WARPFOLD_ASSIGN_OR_RETURN(const std::unique_ptr<Buffer> scratch, heap.Allocate(lease.bytes()));
  auto* const offsets = reinterpret_cast<int64_t*>(buffer->data());
  const KeySort sort{.keys = keys,
                     .dtype = by.dtype,
                     .rows = rows,
                     .groups = by.groups,
                     .scratch = scratch->data() + kHeadBytes,
                     .offsets = offsets,
                     .order = reinterpret_cast<uint32_t*>(offsets + by.groups + 1),
                     .bad = reinterpret_cast<Earliest*>(scratch->data())};
  Earliest bad;
  absl::Status status = worker.Zero(sort.bad, sizeof bad);
  if (status.ok()) status = worker.SortKeys(sort);
  if (status.ok()) status = worker.Copy(&bad, sort.bad, sizeof bad);
  WARPFOLD_RETURN_IF_ERROR(worker.Then(status));
  if (bad.found()) return nullptr;
  return std::unique_ptr<SortedKeys>(new SortedKeys(std::move(buffer), rows, by.groups));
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
