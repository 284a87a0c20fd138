#include "server/engine/inputs/offsets.h"

#include <fmt/core.h>

#include <algorithm>

#include "kernels/backend/transfer.h"
#include "kernels/exact/element.h"
#include "kernels/exact/portable.h"
#include "kernels/types/status_macros.h"

namespace warpfold::engine {

absl::Status Offsets::Reserve() { return Reserve(input_.shape.open() ? 0 : input_.shape.size()); }

absl::Status Offsets::Reserve(int64_t count) {
  return lease_.Resize(std::max(lease_.bytes(), core::SaturatingProduct(count, sizeof(int64_t))));
}

absl::Status Offsets::Add(Bytes data) {
  const int64_t more = std::ssize(data) / input_.width();
  const int64_t count = std::ssize(offsets_) + more;
  if (!input_.shape.Holds(count)) {
    return absl::InvalidArgumentError(
        fmt::format("the stream runs long: it has reached {} offsets, but their {}", count,
                    input_.shape.Needs()));
  }
  WARPFOLD_RETURN_IF_ERROR(Reserve(count));
  for (int64_t i = 0; i < more; ++i) {
    const int64_t offset = core::LoadInteger(input_.dtype, data.data(), i);
    if (offset < 0 && core::IsUnsigned(input_.dtype)) return Refuse(static_cast<uint64_t>(offset));
    offsets_.push_back(offset);
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> Offsets::Fetch(core::Worker& worker, int64_t bytes) {
  const int64_t left = input_.shape.size() - std::ssize(offsets_);
  const int64_t count = std::min(left, core::CeilDiv(bytes, input_.width()));
  std::vector<std::byte> data(count * input_.width());
  WARPFOLD_RETURN_IF_ERROR(
      core::CopyToHost(worker, data, input_.data + std::ssize(offsets_) * input_.width()));
  WARPFOLD_RETURN_IF_ERROR(Add(data));
  return count < left;
}

// For a next offset that an int64_t cannot hold. An earlier one may be bad too, and comes first.
absl::Status Offsets::Refuse(uint64_t offset) {
  const size_t position = offsets_.size();
  if (position > 0) WARPFOLD_RETURN_IF_ERROR(check_({std::move(offsets_)}));
  return absl::InvalidArgumentError(fmt::format(
      "the offset at position {} is {}, which is more rows than any input has", position, offset));
}

absl::StatusOr<core::ByOffsets> Offsets::End() {
  if (input_.shape.FilledBy(std::ssize(offsets_))) return core::ByOffsets{std::move(offsets_)};
  return absl::InvalidArgumentError(
      fmt::format("the offsets ended early: there were {}, but their {}", offsets_.size(),
                  input_.shape.Needs()));
}

}  // namespace warpfold::engine
