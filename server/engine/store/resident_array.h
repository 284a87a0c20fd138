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

// What a null of this type holds: NaN, or 0.
uint64_t NullBits(DType dtype);

// Some of the device's memory, and its share of the store's quota.
struct Allocation {
  std::byte* data() const { return buffer->data(); }
  int64_t bytes() const { return lease.bytes(); }

  // For a validity array: marks the elements from one place up to another, and waits.
  absl::Status MarkValid(core::Worker& worker, int64_t from, int64_t to) const;

  core::MemoryBudget::Lease lease;  // It outlives the memory.
  std::unique_ptr<core::Buffer> buffer;
};

// Its maker fills it, and it never changes once it has a name. Its memory and its share of the
// quota return when its last user lets go. Thread-safe.
class ResidentArray {
 public:
  // Its elements lie at the start of `values`. `quota` will count its sorted form.
  ResidentArray(DType dtype, std::span<const int64_t> shape, core::MemoryBudget& quota,
                std::shared_ptr<Allocation> values)
      : dtype_(dtype),
        shape_(shape.begin(), shape.end()),
        values_(std::move(values)),
        sorted_lease_(quota) {}

  DType dtype() const { return dtype_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  int64_t elements() const { return core::Product(shape_); }
  int64_t bytes() const { return BytesOf(dtype_, shape_); }
  int64_t allocated_bytes() const {
    return values_->bytes() + (validity_ ? validity_->bytes() : 0);
  }
  int64_t sorted_bytes() const { return sorted_bytes_; }

  core::Data data() const { return core::Data::OnDevice(values_->data()); }
  std::byte* address() { return values_->data(); }
  const std::shared_ptr<Allocation>& values() const { return values_; }

  // If it has nulls, it has a byte for each element, which is 0 for null.
  int64_t nulls() const { return nulls_; }
  core::Data valid() const {
    return validity_ ? core::Data::OnDevice(validity_->data()) : core::Data();
  }
  const std::shared_ptr<Allocation>& validity() const { return validity_; }

  // These two are for its maker. The second sets each null to NullBits(), and waits.
  void SetValidity(std::shared_ptr<Allocation> validity, int64_t nulls);
  absl::Status BlankNulls(core::Worker& worker);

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
  const std::shared_ptr<Allocation> values_;
  std::shared_ptr<Allocation> validity_;
  int64_t nulls_ = 0;
  std::atomic<int64_t> groups_ = kUnknown;

  std::mutex mutex_;
  bool sorting_ = false;
  int64_t unsortable_groups_ = kUnknown;    // The last number for which sorting did not pay.
  core::MemoryBudget::Lease sorted_lease_;  // It outlives the memory.
  std::shared_ptr<const core::SortedKeys> sorted_;
  std::atomic<int64_t> sorted_bytes_ = 0;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_STORE_RESIDENT_ARRAY_H_
