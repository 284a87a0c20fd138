// The device memory of a query on a table, and its passes.

#ifndef WARPFOLD_KERNELS_TABLE_SCRATCH_H_
#define WARPFOLD_KERNELS_TABLE_SCRATCH_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/backend/backend.h"
#include "kernels/backend/memory_budget.h"
#include "kernels/backend/transfer.h"
#include "kernels/types/sizes.h"
#include "kernels/types/status_macros.h"

namespace warpfold::table {

// What the steps of one query share. Each step waits for the device, so it may use any worker.
struct Context {
  core::Heap& heap;
  core::MemoryBudget& budget;
  std::function<bool()> cancelled;  // Asked between any two passes.
  int64_t slice_rows;               // The most that a reduction takes between two of those times.

  absl::Status Proceed() const {
    return cancelled() ? absl::CancelledError("the call was cancelled") : absl::OkStatus();
  }

  absl::Status Map(core::Worker& worker, const core::MapFunction& function, int64_t count) const {
    WARPFOLD_RETURN_IF_ERROR(Proceed());
    return worker.Then(worker.Map(function, count));
  }
};

// Arrays that are leased from the budget, and freed together. Not thread-safe.
class Scratch {
 public:
  explicit Scratch(const Context& context) : heap_(context.heap), lease_(context.budget) {}

  // With unspecified elements, and room for a few more, as RowRun::Store() needs.
  template <class T>
  absl::StatusOr<T*> New(int64_t count) {
    WARPFOLD_ASSIGN_OR_RETURN(std::byte* const bytes,
                              NewBytes(core::SaturatingProduct(count, sizeof(T))));
    return reinterpret_cast<T*>(bytes);
  }

  template <class T>
  absl::StatusOr<const T*> NewCopy(core::Worker& worker, const std::vector<T>& values) {
    const std::span<const std::byte> from = std::as_bytes(std::span(values));
    WARPFOLD_ASSIGN_OR_RETURN(std::byte* const to, NewBytes(std::ssize(from)));
    WARPFOLD_RETURN_IF_ERROR(core::CopyToDevice(heap_, worker, to, from.data(), std::ssize(from)));
    return reinterpret_cast<const T*>(to);
  }

  // The device must be done with them.
  void Clear() {
    buffers_.clear();
    spare_ = {};
    lease_.Resize(0).IgnoreError();  // Shrinking cannot fail.
  }

 private:
  static constexpr int64_t kAlignment = 256;
  // Small arrays share a block, since each allocation waits for the device.
  static constexpr int64_t kBlockBytes = 64 << 10;

  absl::StatusOr<std::byte*> NewBytes(int64_t bytes) {
    bytes = core::SaturatingSum(bytes, kAlignment) / kAlignment * kAlignment;
    if (bytes > kBlockBytes) return NewBuffer(bytes);
    if (bytes > std::ssize(spare_)) {
      WARPFOLD_ASSIGN_OR_RETURN(std::byte* const block, NewBuffer(kBlockBytes));
      spare_ = {block, kBlockBytes};
    }
    std::byte* const start = spare_.data();
    spare_ = spare_.subspan(bytes);
    return start;
  }

  absl::StatusOr<std::byte*> NewBuffer(int64_t bytes) {
    WARPFOLD_RETURN_IF_ERROR(lease_.Resize(core::SaturatingSum(lease_.bytes(), bytes)));
    WARPFOLD_ASSIGN_OR_RETURN(std::unique_ptr<core::Buffer> buffer, heap_.Allocate(bytes));
    return buffers_.emplace_back(std::move(buffer))->data();
  }

  core::Heap& heap_;
  core::MemoryBudget::Lease lease_;  // Before the buffers, so that it outlasts them.
  std::vector<std::unique_ptr<core::Buffer>> buffers_;
  std::span<std::byte> spare_;
};

}  // namespace warpfold::table

#endif  // WARPFOLD_KERNELS_TABLE_SCRATCH_H_
