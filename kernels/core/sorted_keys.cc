#include "kernels/core/sorted_keys.h"

#include <utility>

#include "kernels/core/status_macros.h"

namespace warpfold::core {

int64_t SortedKeys::Bytes(int64_t rows, int64_t groups) {
  return SaturatingSum(SaturatingProduct(SaturatingSum(groups, 1), sizeof(int64_t)),
                       SaturatingProduct(rows, sizeof(uint32_t)));
}

absl::StatusOr<std::unique_ptr<SortedKeys>> SortedKeys::Make(Backend&, MemoryBudget&, Lane&,
                                                             const ByKeys&, const std::byte*,
                                                             int64_t) {
  return nullptr;
}

absl::StatusOr<int64_t> GroupsFor(Lane& lane, DType dtype, Data keys, int64_t count) {
  const Where usable{.dtype = dtype, .min = int64_t{0}, .max = int64_t{INT64_MAX - 1}};
  WARPFOLD_ASSIGN_OR_RETURN(const Plan plan,
                            MakePlan({.ops = {Op::kMax}, .a = dtype, .where = usable}));
  State state(plan);
  const Task task{.state = &state, .a = keys, .count = count, .filter = keys};
  WARPFOLD_RETURN_IF_ERROR(lane.Run({&task, 1}).status());
  WARPFOLD_ASSIGN_OR_RETURN(const std::vector<Result> results, state.Finalize());
  return results[0].valid ? static_cast<int64_t>(results[0].bits) + 1 : 0;
}

}  // namespace warpfold::core
