// What a back end does for a grouped reduction. All the bookkeeping is shared, and lies above this.

#ifndef WARPFOLD_KERNELS_CORE_GROUP_KERNELS_H_
#define WARPFOLD_KERNELS_CORE_GROUP_KERNELS_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/core/group_work.h"

namespace warpfold::core {

// The calls queue work on a lane, in order. Memory given to them must last until Wait() returns.
class GroupKernels {
 public:
  virtual ~GroupKernels() = default;

  // Gives host data an address that kernels can read until the next Wait(). Between two waits it
  // takes up to GroupTuning::staging_bytes, in up to three calls.
  virtual absl::StatusOr<const std::byte*> Stage(const std::byte* data, int64_t bytes) = 0;

  virtual absl::Status Zero(void* on_device, int64_t bytes) = 0;
  // Either side may be on the host or on the device.
  virtual absl::Status Copy(void* to, const void* from, int64_t bytes) = 0;

  virtual absl::Status Reduce(const StripWork& work) = 0;
  virtual absl::Status Scatter(const ScatterWork& work) = 0;
  // Settles the carries of every entry.
  virtual absl::Status Carry(const Layout& layout, const Table& table) = 0;
  // Merges the other replicas into the first, and finalizes that.
  virtual absl::Status Finalize(const TableWork& work) = 0;

  // Returns when the device is idle, also if it fails.
  virtual absl::Status Wait() = 0;
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_CORE_GROUP_KERNELS_H_
