// Grouped work on one CUDA stream: sizes the grids and launches the kernels.

#ifndef WARPFOLD_KERNELS_CUDA_GROUP_KERNELS_H_
#define WARPFOLD_KERNELS_CUDA_GROUP_KERNELS_H_

#include <cstdint>

#include "kernels/core/backend.h"
#include "kernels/core/group_kernels.h"
#include "kernels/cuda/device.h"
#include "kernels/cuda/order_kernels.h"
#include "kernels/cuda/staging.h"

namespace warpfold::cuda {

class CudaGroupKernels final : public core::GroupKernels {
 public:
  static core::GroupTuning Tuning(int64_t staging_bytes);

  CudaGroupKernels(const Device& device, Staging& staging)
      : device_(device), staging_(staging), order_(device, staging) {}

  absl::StatusOr<const std::byte*> Stage(core::Data data, int64_t bytes) override;
  absl::Status Zero(void* on_device, int64_t bytes) override;
  absl::Status Copy(void* to, const void* from, int64_t bytes) override;
  absl::Status Reduce(const core::StripWork& work) override;
  absl::Status Scatter(const core::ScatterWork& work) override;
  absl::Status Carry(const core::Layout& layout, const core::Table& table) override;
  absl::Status Finalize(const core::TableWork& work) override;
  core::OrderKernels& order() override { return order_; }
  absl::Status Wait() override { return staging_.Finish(); }

 private:
  Grid ThreadGrid(int64_t count) const { return Grid::ForEach(count, device_.multiprocessors); }
  Grid RedoGrid(int64_t count) const;
  int Batch(int64_t strips, int64_t elements, int64_t columns) const;

  const Device& device_;
  Staging& staging_;
  CudaOrderKernels order_;
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_GROUP_KERNELS_H_
