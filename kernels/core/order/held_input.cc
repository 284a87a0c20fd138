#include "kernels/core/order/held_input.h"

#include <algorithm>

#include "kernels/core/growth.h"
#include "kernels/core/status_macros.h"
#include "kernels/core/transfer.h"

namespace warpfold::core {

// Wherever in a row the elements begin. 0 for an array that is not copied.
int64_t HeldInput::Bytes(const Operand& array, int64_t elements) const {
  if (elements == 0 || (resident_.*array.data).on_device()) return 0;
  return SaturatingProduct(CeilDiv(elements - 1, array.columns) + 1, array.bytes);
}

int64_t HeldInput::Bytes(int64_t elements) const {
  int64_t bytes = 0;
  for (int i = 0; i < Arrays::kCount; ++i)
    bytes = SaturatingSum(bytes, Bytes(arrays_[i], elements));
  return bytes;
}

absl::Status HeldInput::Reserve(int64_t elements) {
  reserved_ = elements;
  return lease_.Resize(Bytes(elements));
}

absl::Status HeldInput::Grow(Lane& lane, int64_t elements) {
  // Old and new exist together for a moment.
  const auto lease = [&](int64_t more) {
    return lease_.Resize(SaturatingSum(Bytes(capacity_), Bytes(more)));
  };
  const int64_t wanted = std::max(reserved_, SaturatingProduct(capacity_, 2));
  WARPFOLD_ASSIGN_OR_RETURN(const int64_t capacity, LeaseCapacity(elements, wanted, lease));
  for (int i = 0; i < Arrays::kCount; ++i) {
    const int64_t bytes = Bytes(arrays_[i], capacity);
    if (bytes == 0) continue;
    WARPFOLD_ASSIGN_OR_RETURN(std::unique_ptr<Buffer> larger, backend_.Allocate(bytes));
    if (count_ > 0) {
      WARPFOLD_RETURN_IF_ERROR(CopyToDevice(backend_, lane, larger->data(),
                                            Data::OnDevice(buffers_[i]->data()),
                                            arrays_[i].Size(origin_, count_)));
    }
    buffers_[i] = std::move(larger);
  }
  capacity_ = capacity;
  return lease_.Resize(Bytes(capacity));
}

absl::Status HeldInput::Append(Lane& lane, const Chunk& chunk) {
  if (count_ + chunk.count > capacity_) WARPFOLD_RETURN_IF_ERROR(Grow(lane, count_ + chunk.count));
  const int64_t position = origin_ + count_;
  for (int i = 0; i < Arrays::kCount; ++i) {
    if (buffers_[i] == nullptr) continue;
    const Operand& array = arrays_[i];
    std::byte* const end = buffers_[i]->data() + (array.Offset(position) - array.Offset(origin_));
    WARPFOLD_RETURN_IF_ERROR(
        CopyToDevice(backend_, lane, end, chunk.*array.data, array.Size(position, chunk.count)));
  }
  count_ += chunk.count;
  return absl::OkStatus();
}

void HeldInput::Release() {
  buffers_ = {};
  lease_.Resize(0).IgnoreError();  // Shrinking cannot fail.
}

Chunk HeldInput::chunk() const {
  Chunk chunk{.count = count_};
  for (int i = 0; i < Arrays::kCount; ++i) {
    const Operand& array = arrays_[i];
    if (buffers_[i] != nullptr) {
      chunk.*array.data = Data::OnDevice(buffers_[i]->data());
    } else if (array.bytes > 0) {
      chunk.*array.data = resident_.*array.data + array.Offset(origin_);
    }
  }
  return chunk;
}

}  // namespace warpfold::core
