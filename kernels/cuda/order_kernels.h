// Sweeps, maps and sorts on one CUDA stream.

#ifndef WARPFOLD_KERNELS_CUDA_ORDER_KERNELS_H_
#define WARPFOLD_KERNELS_CUDA_ORDER_KERNELS_H_

#include <cstdint>

#include "kernels/core/order/kernels.h"
#include "kernels/cuda/device.h"
#include "kernels/cuda/staging.h"

namespace warpfold::cuda {

class CudaOrderKernels final : public core::OrderKernels {
 public:
  CudaOrderKernels(const Device& device, Staging& staging) : device_(device), staging_(staging) {}

  absl::Status Sweep(const core::Members& members, const core::SweepVisitor& visitor,
                     core::Counters counters) override;
  absl::Status Map(const core::MapStep& step, int64_t count) override;
  absl::Status Sort(core::SortWork& work, int bits) override;

 private:
  const Device& device_;
  Staging& staging_;
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_ORDER_KERNELS_H_
