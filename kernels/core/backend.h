// What the engine needs from a device. kernels/cpu and kernels/cuda implement it.

#ifndef WARPFOLD_KERNELS_CORE_BACKEND_H_
#define WARPFOLD_KERNELS_CORE_BACKEND_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "kernels/core/chunk.h"
#include "kernels/core/data.h"
#include "kernels/core/state.h"

namespace warpfold::core {

class GroupKernels;

// A run of elements to take into a state.
struct Task {
  State* state = nullptr;  // Its plan gives the types, and says which arrays there are.
  Data a;
  Data b;
  int64_t count = 0;   // Elements of each array; may be 0.
  int64_t origin = 0;  // The position of the first element in the whole input.
  Data filter;         // From the value of that element's row on.

  const Layout& layout() const { return state->plan().layout; }
  Chunk chunk() const { return {.a = a, .b = b, .filter = filter, .count = count}; }
};

struct RunStats {
  int64_t launches = 0;      // Kernels launched; 0 on the CPU.
  int64_t staged_bytes = 0;  // Array data copied to the device; 0 on the CPU.
};

// One queue of work on the device. On a GPU it owns a stream, a pinned staging buffer and its
// mirror in device memory, all of a fixed size. Different lanes run at the same time; one lane
// serves one thread at a time.
class Lane {
 public:
  virtual ~Lane() = default;

  // Merges the elements of each task into its state, and returns once the device is done with
  // them. Tasks may have any size and different plans, and may share a state. Small ones share a
  // kernel launch. An error is the device's fault, never a task's, and leaves the states
  // unspecified.
  virtual absl::StatusOr<RunStats> Run(std::span<const Task> tasks) = 0;

  // The same queue, for GroupedReduction.
  virtual GroupKernels& groups() = 0;
};

// Bytes in the device's own memory.
class Buffer {
 public:
  virtual ~Buffer() = default;

  // An address for Data::OnDevice(). The host must not read through it.
  virtual std::byte* data() const = 0;
};

// How a back end wants grouped work laid out.
struct GroupTuning {
  int64_t staging_bytes = 0;  // The most host data in one step.
  int64_t window = 0;         // In rows, where a row is one element.
  int64_t wide_window = 0;    // In rows, where a row is more.
  int64_t spread = 1;         // Tables with fewer entries are replicated up to this many.
  bool planar = false;        // As in Table.
};

struct BackendInfo {
  std::string name;    // "cuda" or "cpu".
  std::string device;  // For people to read.
  int64_t memory_bytes = 0;
  int64_t pinned_bytes_per_lane = 0;
  GroupTuning groups;
};

// Thread-safe. It must outlive its lanes and buffers.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual const BackendInfo& info() const = 0;

  // The bytes of the device's memory that are in use, by any process; 0 on the CPU. Fails only if
  // the device is lost to this process for good, as after a sticky CUDA error.
  virtual absl::StatusOr<int64_t> Probe() = 0;

  // These fail with RESOURCE_EXHAUSTED if the memory cannot be had.
  virtual absl::StatusOr<std::unique_ptr<Lane>> NewLane() = 0;
  virtual absl::StatusOr<std::unique_ptr<Buffer>> Upload(std::span<const std::byte> data) = 0;
  // The contents are unspecified. Destroy a buffer only when no lane is using it.
  virtual absl::StatusOr<std::unique_ptr<Buffer>> Allocate(int64_t bytes) = 0;
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_CORE_BACKEND_H_
