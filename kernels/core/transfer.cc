#include "kernels/core/transfer.h"

#include <algorithm>

#include "kernels/core/group_kernels.h"
#include "kernels/core/status_macros.h"

namespace warpfold::core {

absl::Status CopyToDevice(const Backend& backend, Lane& lane, std::byte* to, Data from,
                          int64_t bytes) {
  GroupKernels& kernels = lane.groups();
  const int64_t limit = from.on_device() ? bytes : backend.info().groups.staging_bytes;
  for (int64_t done = 0; done < bytes; done += limit) {
    const int64_t size = std::min(limit, bytes - done);
    const absl::StatusOr<const std::byte*> staged = kernels.Stage(from + done, size);
    WARPFOLD_RETURN_IF_ERROR(
        kernels.Then(staged.ok() ? kernels.Copy(to + done, *staged, size) : staged.status()));
  }
  return absl::OkStatus();
}

absl::Status CopyToHost(Lane& lane, std::span<std::byte> to, Data from) {
  if (from.on_device() && !to.empty()) {
    return lane.groups().Fetch(to.data(), from.address(), std::ssize(to));
  }
  from.CopyTo(to);
  return absl::OkStatus();
}

}  // namespace warpfold::core
