#include "kernels/plan/sorted_keys.h"

#include <utility>

#include "kernels/order/workspace.h"
#include "kernels/types/status_macros.h"

namespace warpfold::core {

int64_t SortedKeys::Bytes(int64_t rows, int64_t groups) {
  return SaturatingSum(SaturatingProduct(SaturatingSum(groups, 1), sizeof(int64_t)),
                       SaturatingProduct(rows, sizeof(uint32_t)));
}

absl::StatusOr<std::unique_ptr<SortedKeys>> SortedKeys::Make(Heap& heap, MemoryBudget& budget,
                                                             Worker& worker, const ByKeys& by,
                                                             const std::byte* keys, int64_t rows) {
  if (rows == 0 || rows >= int64_t{1} << 32 || by.groups <= 0) return nullptr;
  MemoryBudget::Lease lease(budget);
  WARPFOLD_RETURN_IF_ERROR(lease.Resize(Workspace::SortBytes(rows)));
  WARPFOLD_ASSIGN_OR_RETURN(std::unique_ptr<Buffer> buffer, heap.Allocate(Bytes(rows, by.groups)));
  auto* const offsets = reinterpret_cast<int64_t*>(buffer->data());

  Workspace workspace(heap, worker);
  WARPFOLD_ASSIGN_OR_RETURN(SortWork work, workspace.NewSort(rows));
  const Members members{.keys = keys, .key_type = by.dtype, .key_limit = by.groups};
  WARPFOLD_RETURN_IF_ERROR(workspace.Sort(
      work, {.members = members, .by = Label::By::kGroup, .renumber = true, .groups = by.groups},
      by.groups));
  // A gather takes each group as one strip, for any number of columns.
  KeepOrder keep{.list = work.list,
                 .order = reinterpret_cast<uint32_t*>(offsets + by.groups + 1),
                 .groups = static_cast<uint64_t>(by.groups),
                 .longest = heap.info().groups.wide_window};
  WARPFOLD_ASSIGN_OR_RETURN(keep.fault, workspace.NewZeroed<Earliest>());
  WARPFOLD_RETURN_IF_ERROR(workspace.Map(keep, rows));
  WARPFOLD_RETURN_IF_ERROR(workspace.Map(FindStarts{work.list, offsets}, by.groups + 1));
  WARPFOLD_ASSIGN_OR_RETURN(const Earliest fault, workspace.Get(keep.fault));
  if (fault.found()) return nullptr;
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
