// Grouped work on the CPU. Each call is done when it returns.

#ifndef WARPFOLD_KERNELS_CPU_GROUP_KERNELS_H_
#define WARPFOLD_KERNELS_CPU_GROUP_KERNELS_H_

#include <array>
#include <cstdint>
#include <mutex>
#include <vector>

#include "kernels/core/backend.h"
#include "kernels/core/group_kernels.h"
#include "kernels/cpu/order_kernels.h"
#include "kernels/cpu/scratch.h"
#include "kernels/cpu/thread_pool.h"

namespace warpfold::cpu {

class CpuGroupKernels final : public core::GroupKernels {
 public:
  // A column of a wide window touches one cache line in each row, and its neighbours reuse them.
  static constexpr core::GroupTuning kTuning{
      .staging_bytes = 16 << 20, .window = 1 << 16, .wide_window = 1024};

  explicit CpuGroupKernels(ThreadPool& pool) : pool_(pool), order_(pool) {}

  absl::StatusOr<const std::byte*> Stage(core::Data data, int64_t bytes) override {
    return scratch_.Place(data, bytes);
  }
  absl::Status Zero(void* on_device, int64_t bytes) override;
  absl::Status Copy(void* to, const void* from, int64_t bytes) override;
  absl::Status Reduce(const core::StripWork& work) override;
  absl::Status Scatter(const core::ScatterWork& work) override;
  absl::Status Carry(const core::Layout& layout, const core::Table& table) override;
  absl::Status Finalize(const core::TableWork& work) override;
  core::OrderKernels& order() override { return order_; }
  absl::Status Wait() override {
    scratch_.Clear();
    return absl::OkStatus();
  }

 private:
  void ReduceStrip(const core::StripWork& work, const core::Strip& strip,
                   std::vector<core::Word>& words);

  ThreadPool& pool_;
  CpuOrderKernels order_;
  Scratch scratch_;
  std::array<std::mutex, 64> locks_;  // For the states of the groups, by number.
};

}  // namespace warpfold::cpu

#endif  // WARPFOLD_KERNELS_CPU_GROUP_KERNELS_H_
