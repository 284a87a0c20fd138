#include "server/engine/store/resident_array.h"

#include <numeric>

#include "kernels/backend/passes/map_function.h"
#include "kernels/exact/portable.h"

namespace warpfold::engine {

int64_t BytesOf(DType dtype, std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{core::Info(dtype).bytes},
                         core::SaturatingProduct);
}

uint64_t NullBits(DType dtype) {
  switch (dtype) {  // clang-format off
    case DType::kF8E4M3: return 0x7f;
    case DType::kF8E5M2: return 0x7e;
    case DType::kF16: return 0x7e00;
    case DType::kBF16: return 0x7fc0;
    case DType::kF32: return 0x7fc00000;
    case DType::kF64: return core::kNanBits;
    default: return 0;
  }  // clang-format on
}

absl::Status Allocation::MarkValid(core::Worker& worker, int64_t from, int64_t to) const {
  return worker.Then(worker.Map(core::FillValues{.values = data() + from, .bits = 1}, to - from));
}

void ResidentArray::SetValidity(std::shared_ptr<Allocation> validity, int64_t nulls) {
  validity_ = nulls > 0 ? std::move(validity) : nullptr;
  nulls_ = nulls;
}

absl::Status ResidentArray::BlankNulls(core::Worker& worker) {
  if (nulls_ == 0) return absl::OkStatus();
  const core::FillValues fill{address(), core::Info(dtype_).bytes, NullBits(dtype_),
                              reinterpret_cast<const uint8_t*>(validity_->data())};
  return worker.Then(worker.Map(fill, elements()));
}

std::optional<int64_t> ResidentArray::groups() const {
  const int64_t groups = groups_;
  return groups == kUnknown ? std::nullopt : std::optional(groups);
}

absl::StatusOr<std::shared_ptr<const core::SortedKeys>> ResidentArray::Sorted(
    core::Backend& backend, core::MemoryBudget& budget, core::Worker& worker,
    const core::ByKeys& by) {
  const int64_t rows = elements();
  std::unique_lock lock(mutex_);
  if (sorted_ != nullptr) return sorted_->groups() == by.groups ? sorted_ : nullptr;
  // A lack of room is found before any work, so it need not be remembered, and may pass.
  if (sorting_ || by.groups == unsortable_groups_ ||
      !sorted_lease_.Resize(core::SortedKeys::Bytes(rows, by.groups)).ok()) {
    return nullptr;
  }

  sorting_ = true;
  lock.unlock();
  auto made = core::SortedKeys::Make(backend, budget, worker, by, values_->data(), rows);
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
