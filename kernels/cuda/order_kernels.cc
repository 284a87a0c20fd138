#include "kernels/cuda/order_kernels.h"

#include <algorithm>
#include <variant>

#include "kernels/cuda/order_functions.h"

namespace warpfold::cuda {

absl::Status CudaOrderKernels::Sweep(const core::Members& members,
                                     const core::SweepVisitor& visitor, core::Counters counters) {
  if (members.run.count == 0) return absl::OkStatus();
  const bool fast = counters.count <= core::Counters::kFast;
  // Each block clears and publishes its counters, so there are no more than run at once.
  const Grid grid{
      .blocks = std::min<int64_t>(core::CeilDiv<int64_t>(members.run.count, 16 * kSweepBlockSize),
                                  int64_t{kSweepBlocksPerMultiprocessor} * device_.multiprocessors),
      .threads = kSweepBlockSize,
      .shared_bytes = fast ? static_cast<int>(counters.count * sizeof(uint32_t)) : 0};
  return std::visit(
      [&]<class Visitor>(const Visitor& one) {
        return staging_.Launch(SweepKernel<Visitor>(fast && members.plain()), grid, members, one,
                               counters);
      },
      visitor);
}

absl::Status CudaOrderKernels::Map(const core::MapStep& step, int64_t count) {
  if (count == 0) return absl::OkStatus();
  return std::visit(
      [&]<class Step>(const Step& one) {
        return staging_.Launch(MapKernel<Step>(), Grid::ForEach(count, device_.multiprocessors),
                               one, count);
      },
      step);
}

absl::Status CudaOrderKernels::Sort(core::SortWork& work, int bits) {
  if (work.list.count == 0) return absl::OkStatus();
  return Check(SortList(work, bits, staging_.stream()), "sort on the GPU");
}

}  // namespace warpfold::cuda
