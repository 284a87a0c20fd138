#include "kernels/backend/transfer.h"

#include <algorithm>

#include "kernels/backend/worker.h"
#include "kernels/types/status_macros.h"

namespace warpfold::core {

absl::Status CopyToDevice(const Heap& heap, Worker& worker, std::byte* to, Data from,
                          int64_t bytes) {
  const int64_t limit = from.on_device() ? bytes : heap.info().groups.staging_bytes;
  for (int64_t done = 0; done < bytes; done += limit) {
    const int64_t size = std::min(limit, bytes - done);
    const absl::StatusOr<const std::byte*> staged = worker.Stage(from + done, size);
    WARPFOLD_RETURN_IF_ERROR(
        worker.Then(staged.ok() ? worker.Copy(to + done, *staged, size) : staged.status()));
  }
  return absl::OkStatus();
}

absl::Status CopyToHost(Worker& worker, std::span<std::byte> to, Data from) {
  if (from.on_device() && !to.empty()) {
    return worker.Fetch(to.data(), from.address(), std::ssize(to));
  }
  from.CopyTo(to);
  return absl::OkStatus();
}

absl::Status CopyResults(Worker& worker, Plane from, int64_t first, std::span<uint64_t> values,
                         std::span<Verdict> verdicts) {
  if (values.empty()) return absl::OkStatus();
  absl::Status status = worker.Copy(verdicts.data(), from.verdicts + first, std::ssize(verdicts));
  status.Update(
      worker.Fetch(values.data(), from.words() + first, static_cast<int64_t>(values.size_bytes())));
  return status;
}

}  // namespace warpfold::core
