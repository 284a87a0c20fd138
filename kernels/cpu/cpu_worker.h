// Work on the CPU. Each call is done when it returns.

#ifndef WARPFOLD_KERNELS_CPU_CPU_WORKER_H_
#define WARPFOLD_KERNELS_CPU_CPU_WORKER_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "kernels/backend/backend.h"
#include "kernels/backend/work.h"
#include "kernels/cpu/loops.h"
#include "kernels/cpu/staging.h"
#include "kernels/cpu/thread_pool.h"

namespace warpfold::cpu {

// whole.cc, grouped.cc, cells.cc, key_sort.cc and passes.cc each define a part of it.
class CpuWorker final : public core::Worker {
 public:
  // As GroupTuning::cell_scratch.
  static std::optional<int64_t> CellScratch(const core::CellWork& work);

  // A column of a wide window touches one cache line in each row, and its neighbours reuse them.
  static constexpr core::GroupTuning kTuning{.staging_bytes = 16 << 20,
                                             .window = 1 << 16,
                                             .wide_window = 1024,
                                             .cell_scratch = CellScratch};

  explicit CpuWorker(ThreadPool& pool) : loops_(pool) {}

  void Watch(const std::function<bool()>* cancelled) override { loops_.Watch(cancelled); }

  absl::StatusOr<const std::byte*> Stage(core::Data data, int64_t bytes) override {
    return staging_.Place(data, bytes);
  }
  absl::Status Zero(void* on_device, int64_t bytes) override;
  absl::Status Copy(void* to, const void* from, int64_t bytes) override;
  absl::Status ReduceWhole(const core::WholeWork& work) override;
  absl::Status ReducePieces(const core::PieceWork& work) override;
  absl::Status ReduceStrips(const core::StripWork& work) override;
  absl::Status Scatter(const core::ScatterWork& work) override;
  absl::Status ReduceCells(const core::CellWork& work) override;
  absl::Status SortKeys(const core::KeySort& work) override;
  absl::StatusOr<core::BatchStats> ReduceBatch(std::span<const core::BatchItem> items) override;
  absl::Status Carry(const core::Layout& layout, const core::Table& table) override;
  absl::Status Finalize(const core::TableWork& work) override;
  absl::Status Sweep(const core::Members& members, const core::SweepVisitor& visitor,
                     const core::Counters& counters) override;
  absl::Status Map(const core::MapFunction& function, int64_t count) override;
  absl::Status Sort(core::SortWork& work, int bits) override;
  absl::Status Wait() override {
    staging_.Clear();
    return absl::OkStatus();
  }

 private:
  void ReduceShare(std::span<const core::BatchItem> items, int64_t begin, int64_t end);
  void ReduceStrip(const core::StripWork& work, const core::Strip& strip,
                   std::vector<core::Word>& words);

  Loops loops_;
  Staging staging_;
  std::vector<int64_t> ends_;         // Of a batch's items, laid end to end.
  std::array<std::mutex, 64> locks_;  // For the states of the groups, by number.
};

}  // namespace warpfold::cpu

#endif  // WARPFOLD_KERNELS_CPU_CPU_WORKER_H_
