#include "kernels/cuda/runtime/cuda_worker.h"

#include "kernels/cuda/cells/planner.h"
#include "kernels/types/status_macros.h"

namespace warpfold::cuda {
namespace {

// The driver makes one copy to pageable memory at a time, so a long one would hold up every other
// worker's. From this size on, a worker uses its own pinned buffer.
constexpr int64_t kLongCopyBytes = 128 << 10;

bool LiesIn(cudaMemoryType type, const void* address) {
  cudaPointerAttributes attributes{};
  return Check(cudaPointerGetAttributes(&attributes, address), "query an address").ok() &&
         attributes.type == type;
}

}  // namespace

core::GroupTuning CudaWorker::Tuning(int64_t staging_bytes) {
  return {.staging_bytes = staging_bytes - 5 * Staging::kAlignment,
          .window = 4096,
          .wide_window = 1024,
          .spread = 1 << 17,
          .planar = true,
          .cancel_elements = 1 << 30,
          .scatter_columns = 3,
          .cell_scratch = &CellScratch,
          .ranks_cells = true};
}

void CudaWorker::SetUrgent(bool urgent) {
  if (!staging_) return;
  staging_->set_urgent(urgent);
  launch_.stream = staging_->stream();
}

absl::Status CudaWorker::Begin() {
  if (!staging_) return absl::OkStatus();
  WARPFOLD_RETURN_IF_ERROR(device_.Select());
  return staging_->Send();
}

absl::StatusOr<const std::byte*> CudaWorker::Stage(core::Data data, int64_t bytes) {
  if (data.on_device()) return data.address();
  if (!staging_) return absl::InternalError("a worker with no staging buffer takes no host data");
  WARPFOLD_RETURN_IF_ERROR(device_.Select());
  return staging_->Place(data, bytes);
}

absl::Status CudaWorker::Zero(void* on_device, int64_t bytes) {
  if (bytes == 0) return absl::OkStatus();
  WARPFOLD_RETURN_IF_ERROR(Begin());
  return Check(cudaMemsetAsync(on_device, 0, bytes, launch_.stream), "clear GPU memory");
}

absl::Status CudaWorker::Copy(void* to, const void* from, int64_t bytes) {
  WARPFOLD_RETURN_IF_ERROR(Begin());
  if (staging_ && bytes >= kLongCopyBytes && LiesIn(cudaMemoryTypeUnregistered, to) &&
      LiesIn(cudaMemoryTypeDevice, from)) {
    return staging_->Download(static_cast<std::byte*>(to), static_cast<const std::byte*>(from),
                              bytes);
  }
  return Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, launch_.stream),
               "copy to or from the GPU");
}

absl::Status CudaWorker::Wait() {
  WARPFOLD_RETURN_IF_ERROR(device_.Select());
  if (staging_) return staging_->Finish();
  return Check(cudaStreamSynchronize(launch_.stream), "finish the GPU's work");
}

}  // namespace warpfold::cuda
