// Runs tasks on one CUDA stream.

#ifndef WARPFOLD_KERNELS_CUDA_CUDA_LANE_H_
#define WARPFOLD_KERNELS_CUDA_CUDA_LANE_H_

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "kernels/core/backend.h"
#include "kernels/cuda/device.h"
#include "kernels/cuda/group_kernels.h"
#include "kernels/cuda/schedule.h"
#include "kernels/cuda/staging.h"

namespace warpfold::cuda {

// Works in rounds. A round fills the staging buffer with data, then zeroed states, then the jobs
// that describe them. So a batch of small tasks costs one copy in, one launch and one copy out.
class CudaLane final : public core::Lane {
 public:
  CudaLane(const Device& device, Staging staging)
      : device_(device),
        staging_(std::move(staging)),
        schedule_(device),
        groups_(device, staging_) {}

  absl::StatusOr<core::RunStats> Run(std::span<const core::Task> tasks) override;
  core::GroupKernels& groups() override;

 private:
  // A task, or the part of one, that is in this round.
  struct Piece {
    core::State* state;
    core::Run run;  // On the device.
    const core::Word* words = nullptr;
  };

  absl::Status RunRounds(std::span<const core::Task> tasks);
  absl::StatusOr<int64_t> Stage(const core::Task& task, int64_t start);
  absl::Status FinishRound();
  absl::Status Launch(const Job* generic_jobs);

  const Device& device_;
  Staging staging_;
  Schedule schedule_;
  CudaGroupKernels groups_;
  std::vector<Piece> pieces_;
  int64_t promised_ = 0;  // The room that the pieces' states and jobs will take.
  core::RunStats stats_;
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_CUDA_LANE_H_
