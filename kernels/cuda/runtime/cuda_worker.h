// Work on one CUDA stream.

#ifndef WARPFOLD_KERNELS_CUDA_RUNTIME_CUDA_WORKER_H_
#define WARPFOLD_KERNELS_CUDA_RUNTIME_CUDA_WORKER_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "kernels/backend/backend.h"
#include "kernels/cuda/runtime/device.h"
#include "kernels/cuda/runtime/launcher.h"
#include "kernels/cuda/runtime/staging.h"
#include "kernels/cuda/whole/schedule.h"

namespace warpfold::cuda {

// Each family of kernels has a launches.cc, which defines its part of this.
class CudaWorker final : public core::Worker {
 public:
  static core::GroupTuning Tuning(int64_t staging_bytes);

  // On the staging buffer's stream.
  CudaWorker(const Device& device, Staging staging)
      : device_(device),
        launch_{device, staging.stream()},
        staging_(std::move(staging)),
        schedule_(device) {}

  // On a caller's stream, who selects the device. With no staging buffer, it takes only data on the
  // device, and no batches.
  CudaWorker(const Device& device, cudaStream_t stream)
      : device_(device), launch_{device, stream}, schedule_(device) {}

  void SetUrgent(bool urgent) override;
  absl::StatusOr<const std::byte*> Stage(core::Data data, int64_t bytes) override;
  absl::Status Zero(void* on_device, int64_t bytes) override;
  absl::Status Copy(void* to, const void* from, int64_t bytes) override;
  absl::Status ReduceWhole(const core::WholeWork& work) override;
  absl::Status ReducePieces(const core::PieceWork& work) override;
  absl::Status ReduceStrips(const core::StripWork& work) override;
  absl::Status Scatter(const core::ScatterWork& work) override;
  absl::Status ReduceCells(const core::CellWork& work) override;
  absl::Status RankCells(const core::CellRanks& work) override;
  absl::Status SortKeys(const core::KeySort& work) override;
  absl::StatusOr<core::BatchStats> ReduceBatch(std::span<const core::BatchItem> items) override;
  absl::Status Carry(const core::Layout& layout, const core::Table& table) override;
  absl::Status Finalize(const core::TableWork& work) override;
  absl::Status Sweep(const core::Members& members, const core::SweepVisitor& visitor,
                     const core::Counters& counters) override;
  absl::Status Map(const core::MapFunction& function, int64_t count) override;
  absl::Status Sort(core::SortWork& work, int bits) override;
  absl::Status Wait() override;

 private:
  // An item of a batch, or the part of one, that is in the staging buffer.
  struct Staged {
    core::State* state;
    core::DeviceChunk chunk;
    const core::Word* words = nullptr;
  };

  // With a staging buffer, selects the device and sends what has been staged. Every call that
  // queues work starts so.
  absl::Status Begin();

  absl::Status ReduceRounds(Staging& staging, std::span<const core::BatchItem> items);
  absl::StatusOr<int64_t> StageItem(Staging& staging, const core::BatchItem& item, int64_t start);
  absl::Status FinishRound(Staging& staging);
  absl::Status LaunchSchedule(const LaunchWork* generic_on_device);

  const Device& device_;
  Launcher launch_;
  std::optional<Staging> staging_;
  Schedule schedule_;

  // Of a batch.
  std::vector<Staged> staged_;
  int64_t promised_ = 0;  // The room that the states and descriptions of `staged_` will take.
  core::BatchStats stats_;
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_RUNTIME_CUDA_WORKER_H_
