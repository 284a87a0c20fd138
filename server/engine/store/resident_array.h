// An array in the device's memory, and what is known of it as keys.

#ifndef WARPFOLD_SERVER_ENGINE_STORE_RESIDENT_ARRAY_H_
#define WARPFOLD_SERVER_ENGINE_STORE_RESIDENT_ARRAY_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/backend/backend.h"
#include "kernels/backend/data.h"
#include "kernels/backend/memory_budget.h"
#include "kernels/plan/grouping.h"
#include "kernels/plan/sorted_keys.h"

namespace warpfold::engine {

// The size of an array's elements, or INT64_MAX.
int64_t BytesOf(DType dtype, std::span<const int64_t> shape);

// Its maker fills it, and it never changes once it has a name. Its memory and its share of the
// quota return when its last user lets go. Thread-safe.
class ResidentArray {
 public:
  // `lease` is from `quota`, and covers the buffer.
  ResidentArray(DType dtype, std::span<const int64_t> shape, core::MemoryBudget& quota,
                core::MemoryBudget::Lease lease, std::unique_ptr<core::Buffer> buffer)
      : dtype_(dtype),
        shape_(shape.begin(), shape.end()),
        lease_(std::move(lease)),
        buffer_(std::move(buffer)),
        sorted_lease_(quota) {}

  DType dtype() const { return dtype_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  int64_t bytes() const { return lease_.bytes(); }
  int64_t sorted_bytes() const { return sorted_bytes_; }

  core::Data data() const { return core::Data::OnDevice(buffer_->data()); }
  std::byte* address() { return buffer_->data(); }

  // The default number of groups of all its elements as keys, once a request has found it.
  std::optional<int64_t> groups() const;
  void set_groups(int64_t groups) { groups_ = groups; }

  // The sorted form of all its elements as keys. The first to ask makes it, with scratch memory
  // from `budget`, and it is kept for that number of groups. Null means "scatter": there is no
  // room, sorting would not pay, it has other groups, or it is still being made. An error is the
  // device's.
  absl::StatusOr<std::shared_ptr<const core::SortedKeys>> Sorted(core::Backend& backend,
                                                                 core::MemoryBudget& budget,
                                                                 core::Worker& worker,
                                                                 const core::ByKeys& by);

 private:
  static constexpr int64_t kUnknown = -1;

  const DType dtype_;
  const std::vector<int64_t> shape_;
  core::MemoryBudget::Lease lease_;  // Each lease outlives its memory.
  std::unique_ptr<core::Buffer> buffer_;
  std::atomic<int64_t> groups_ = kUnknown;

  std::mutex mutex_;
  bool sorting_ = false;
  int64_t unsortable_groups_ = kUnknown;  // The last number for which sorting did not pay.
  core::MemoryBudget::Lease sorted_lease_;
  std::shared_ptr<const core::SortedKeys> sorted_;
  std::atomic<int64_t> sorted_bytes_ = 0;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_STORE_RESIDENT_ARRAY_H_
