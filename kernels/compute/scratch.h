// A heap inside the scratch memory of one run.

#ifndef WARPFOLD_KERNELS_COMPUTE_SCRATCH_H_
#define WARPFOLD_KERNELS_COMPUTE_SCRATCH_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/backend/backend.h"

namespace warpfold::compute {

// All of a run's work is on one stream, so memory can be used again as soon as its buffer ends. It
// must outlive its buffers. Not thread-safe.
class Scratch final : public core::Heap {
 public:
  // What a run's buffers, which are a few dozen at most, lose to their alignment and to gaps.
  static constexpr int64_t kSlackBytes = 16 << 10;

  explicit Scratch(const core::BackendInfo& info) : info_(info) {}

  // Before any buffer is allocated.
  void Assign(void* start, size_t bytes);

  const core::BackendInfo& info() const override { return info_; }
  absl::StatusOr<std::unique_ptr<core::Buffer>> Allocate(int64_t bytes) override;

 private:
  class Block;

  const core::BackendInfo& info_;
  std::byte* start_ = nullptr;
  int64_t bytes_ = 0;
  std::vector<const Block*> blocks_;  // In order of address.
};

}  // namespace warpfold::compute

#endif  // WARPFOLD_KERNELS_COMPUTE_SCRATCH_H_
