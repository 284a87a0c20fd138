// Launches sweeps, maps and sorts.

#include "kernels/cuda/runtime/cuda_worker.h"

#include <algorithm>
#include <variant>

#include "kernels/backend/passes/map_function.h"
#include "kernels/backend/passes/sweeps.h"
#include "kernels/cuda/order/kernels.h"
#include "kernels/types/status_macros.h"

namespace warpfold::cuda {

absl::Status CudaWorker::Sweep(const core::Members& members, const core::SweepVisitor& visitor,
                               const core::Counters& counters) {
  if (members.chunk.count == 0) return absl::OkStatus();
  WARPFOLD_RETURN_IF_ERROR(Begin());
  const bool fast = counters.count <= core::Counters::kFast;
  // Each block clears and publishes its counters, so there are no more than run at once.
  const Grid grid{
      .blocks = std::min<int64_t>(core::CeilDiv<int64_t>(members.chunk.count, 16 * kSweepBlockSize),
                                  int64_t{kSweepBlocksPerMultiprocessor} * device_.multiprocessors),
      .threads = kSweepBlockSize,
      .shared_bytes = fast ? static_cast<int>(counters.count * sizeof(uint32_t)) : 0};
  return std::visit(
      [&]<class Visitor>(const Visitor& one) {
        return launch_(SweepKernel<Visitor>(fast && members.plain()), grid, members, one, counters);
      },
      visitor);
}

absl::Status CudaWorker::Map(const core::MapFunction& function, int64_t count) {
  if (count == 0) return absl::OkStatus();
  WARPFOLD_RETURN_IF_ERROR(Begin());
  return std::visit(
      [&]<class Function>(const Function& one) {
        return launch_(MapKernel<Function>(), launch_.ForEach(count), one, count);
      },
      function);
}

absl::Status CudaWorker::Sort(core::SortWork& work, int bits) {
  if (work.list.count == 0) return absl::OkStatus();
  WARPFOLD_RETURN_IF_ERROR(Begin());
  return Check(SortList(work, bits, launch_.stream), "sort on the GPU");
}

}  // namespace warpfold::cuda
