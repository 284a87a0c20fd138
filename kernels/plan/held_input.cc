#include "kernels/plan/held_input.h"

#include <algorithm>

#include "kernels/backend/growth.h"
#include "kernels/backend/transfer.h"
#include "kernels/types/status_macros.h"

namespace warpfold::core {

// Wherever in a row the elements begin. 0 for an array that is not copied.
int64_t HeldInput::Bytes(const ArrayLayout& array, int64_t elements) const {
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

absl::Status HeldInput::Grow(Worker& worker, int64_t elements) {
  // Old and new exist together for a moment.
  const auto lease = [&](int64_t more) {
    return lease_.Resize(SaturatingSum(Bytes(capacity_), Bytes(more)));
  };
  const int64_t wanted = std::max(reserved_, SaturatingProduct(capacity_, 2));
  WARPFOLD_ASSIGN_OR_RETURN(const int64_t capacity, LeaseCapacity(elements, wanted, lease));
  for (int i = 0; i < Arrays::kCount; ++i) {
    const int64_t bytes = Bytes(arrays_[i], capacity);
    if (bytes == 0) continue;
    WARPFOLD_ASSIGN_OR_RETURN(std::unique_ptr<Buffer> larger, heap_.Allocate(bytes));
    if (count_ > 0) {
      WARPFOLD_RETURN_IF_ERROR(CopyToDevice(heap_, worker, larger->data(),
                                            Data::OnDevice(buffers_[i]->data()),
                                            arrays_[i].Size(origin_, count_)));
    }
    buffers_[i] = std::move(larger);
  }
  capacity_ = capacity;
  return lease_.Resize(Bytes(capacity));
}

absl::Status HeldInput::Append(Worker& worker, const Chunk& chunk, bool waits) {
  if (count_ + chunk.count > capacity_)
    WARPFOLD_RETURN_IF_ERROR(Grow(worker, count_ + chunk.count));
  const int64_t position = origin_ + count_;
  for (int i = 0; i < Arrays::kCount; ++i) {
    if (buffers_[i] == nullptr) continue;
    const ArrayLayout& array = arrays_[i];
    std::byte* const end = buffers_[i]->data() + (array.Offset(position) - array.Offset(origin_));
    const Data from = chunk.*array.data;
    const int64_t bytes = array.Size(position, chunk.count);
    WARPFOLD_RETURN_IF_ERROR(waits ? CopyToDevice(heap_, worker, end, from, bytes)
                                   : worker.Copy(end, from.address(), bytes));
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
    const ArrayLayout& array = arrays_[i];
    if (buffers_[i] != nullptr) {
      chunk.*array.data = Data::OnDevice(buffers_[i]->data());
    } else if (array.bytes > 0) {
      chunk.*array.data = resident_.*array.data + array.Offset(origin_);
    }
  }
  return chunk;
}

}  // namespace warpfold::core
