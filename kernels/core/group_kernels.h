// What a back end does for a grouped reduction. All the bookkeeping is shared, and lies above this.

#ifndef WARPFOLD_KERNELS_CORE_GROUP_KERNELS_H_
#define WARPFOLD_KERNELS_CORE_GROUP_KERNELS_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/core/data.h"
#include "kernels/core/group_work.h"

namespace warpfold::core {

class OrderKernels;

// The calls queue work on a lane, in order. Memory given to them must last until Wait() returns.
class GroupKernels {
 public:
  virtual ~GroupKernels() = default;

  // Gives data an address that kernels can read until the next Wait(). Between two waits it takes
  // up to GroupTuning::staging_bytes from outside the device, in up to four calls.
  virtual absl::StatusOr<const std::byte*> Stage(Data data, int64_t bytes) = 0;

  virtual absl::Status Zero(void* on_device, int64_t bytes) = 0;
  // Either side may be on the host or on the device.
  virtual absl::Status Copy(void* to, const void* from, int64_t bytes) = 0;

  virtual absl::Status Reduce(const StripWork& work) = 0;
  virtual absl::Status Scatter(const ScatterWork& work) = 0;
  // Settles the carries of every entry.
  virtual absl::Status Carry(const Layout& layout, const Table& table) = 0;
  // Merges the other replicas into the first, and finalizes that.
  virtual absl::Status Finalize(const TableWork& work) = 0;

  // The same queue.
  virtual OrderKernels& order() = 0;

  // Returns when the device is idle, also if it fails.
  virtual absl::Status Wait() = 0;

  // Waits even after a failure, since the device may still be using the request's memory.
  absl::Status Then(absl::Status status) {
    status.Update(Wait());
    return status;
  }

  // These two copy and wait.
  absl::Status Fetch(void* to, const void* from, int64_t bytes) {
    return Then(Copy(to, from, bytes));
  }
  absl::Status CopyResults(Plane from, int64_t first, std::span<uint64_t> values,
                           std::span<Verdict> verdicts) {
    if (values.empty()) return absl::OkStatus();
    absl::Status status = Copy(verdicts.data(), from.verdicts + first, std::ssize(verdicts));
    status.Update(
        Fetch(values.data(), from.values + first, static_cast<int64_t>(values.size_bytes())));
    return status;
  }
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_CORE_GROUP_KERNELS_H_
