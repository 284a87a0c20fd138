#include "server/engine/store/resident_array.h"

#include <numeric>

#include "kernels/exact/portable.h"

namespace warpfold::engine {

int64_t BytesOf(DType dtype, std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{core::Info(dtype).bytes},
                         core::SaturatingProduct);
}

std::optional<int64_t> ResidentArray::groups() const {
  const int64_t groups = groups_;
  return groups == kUnknown ? std::nullopt : std::optional(groups);
}

absl::StatusOr<std::shared_ptr<const core::SortedKeys>> ResidentArray::Sorted(
    core::Backend& backend, core::MemoryBudget& budget, core::Worker& worker,
    const core::ByKeys& by) {
  const int64_t rows = bytes() / core::Info(dtype_).bytes;
  std::unique_lock lock(mutex_);
  if (sorted_ != nullptr) return sorted_->groups() == by.groups ? sorted_ : nullptr;
  // A lack of room is found before any work, so it need not be remembered, and may pass.
  if (sorting_ || by.groups == unsortable_groups_ ||
      !sorted_lease_.Resize(core::SortedKeys::Bytes(rows, by.groups)).ok()) {
    return nullptr;
  }

  sorting_ = true;
  lock.unlock();
  auto made = core::SortedKeys::Make(backend, budget, worker, by, buffer_->data(), rows);
  lock.lock();
  sorting_ = false;
  if (made.ok() && *made != nullptr) {
    sorted_ = *std::move(made);
    sorted_bytes_ = sorted_lease_.bytes();
    return sorted_;
  }

  sorted_lease_.Resize(0).IgnoreError();                   // Shrinking cannot fail.
  if (absl::IsUnavailable(made.status())) return nullptr;  // Others hold the scratch memory.
  if (!made.ok() && !absl::IsResourceExhausted(made.status())) return made.status();
  unsortable_groups_ = by.groups;
  return nullptr;
}

}  // namespace warpfold::engine
