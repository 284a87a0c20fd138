#include "server/engine/inputs/broadcast.h"

#include <fmt/core.h>

#include <utility>

#include "kernels/backend/transfer.h"
#include "kernels/types/status_macros.h"

namespace warpfold::engine {

absl::Status Broadcast::Reserve() {
  return lease_.Resize(b_.array != nullptr ? 0 : b_.shape.size() * b_.width());
}

absl::Status Broadcast::Plan(const core::GroupedPlan& plan) {
  packer_ = std::make_unique<core::Packer>(heap_, budget_, plan, Views());
  return packer_->Reserve();
}

absl::StatusOr<std::byte*> Broadcast::Place(int64_t bytes) {
  if (buffer_ == nullptr) {
    WARPFOLD_ASSIGN_OR_RETURN(buffer_, heap_.Allocate(lease_.bytes()));
  }
  return buffer_->data() + std::exchange(placed_, placed_ + bytes);
}

absl::Status Broadcast::Receive(core::Worker& worker, Payload bytes) {
  WARPFOLD_RETURN_IF_ERROR(CountElements("a chunk of input b", b_.dtype, bytes.size()).status());
  if (bytes.size() > missing()) {
    return absl::InvalidArgumentError(
        fmt::format("the stream runs long: it has reached {} elements of b, but its {}",
                    (placed_ + bytes.size()) / b_.width(), b_.shape.Needs()));
  }
  WARPFOLD_ASSIGN_OR_RETURN(std::byte* const to, Place(bytes.size()));
  return core::CopyToDevice(heap_, worker, to, bytes.data(), bytes.size());
}

absl::Status Broadcast::CheckReceived() const {
  if (!b_.streamed || missing() == 0) return absl::OkStatus();
  return absl::InvalidArgumentError(
      fmt::format("input b ended early: {} elements came ahead of the other arrays, but its {}",
                  placed_ / b_.width(), b_.shape.Needs()));
}

absl::Status Broadcast::Add(core::Worker& worker, core::Reduction& reduction,
                            const core::Chunk& chunk, int64_t origin, int64_t first) {
  // A reduction that refuses a chunk may not have waited for its packing.
  return worker.Then(packer_->Add(worker, reduction, chunk, origin, Views(), first));
}

core::Views Broadcast::Views() const {
  const std::byte* const data = buffer_ != nullptr ? buffer_->data() : b_.data.address();
  const core::Extents shape = b_.shape.dims();
  return {
      .b = core::View::Of(data, b_.dtype, filled_.dims(), shape, core::View::PackedStrides(shape))};
}

}  // namespace warpfold::engine
