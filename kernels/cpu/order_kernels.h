// Sweeps, maps and sorts on the CPU. Each call is done when it returns.

#ifndef WARPFOLD_KERNELS_CPU_ORDER_KERNELS_H_
#define WARPFOLD_KERNELS_CPU_ORDER_KERNELS_H_

#include <cstdint>

#include "kernels/core/order/kernels.h"
#include "kernels/cpu/thread_pool.h"

namespace warpfold::cpu {

class CpuOrderKernels final : public core::OrderKernels {
 public:
  explicit CpuOrderKernels(ThreadPool& pool) : pool_(pool) {}

  absl::Status Sweep(const core::Members& members, const core::SweepVisitor& visitor,
                     core::Counters counters) override;
  absl::Status Map(const core::MapStep& step, int64_t count) override;
  absl::Status Sort(core::SortWork& work, int bits) override;

 private:
  ThreadPool& pool_;
};

}  // namespace warpfold::cpu

#endif  // WARPFOLD_KERNELS_CPU_ORDER_KERNELS_H_
