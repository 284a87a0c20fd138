// What the engine needs from a device. kernels/cpu and kernels/cuda implement it.

#ifndef WARPFOLD_KERNELS_BACKEND_BACKEND_H_
#define WARPFOLD_KERNELS_BACKEND_BACKEND_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "kernels/backend/worker.h"

namespace warpfold::core {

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
  // How many elements strips take in a small part of a second, and so between two chances to
  // cancel.
  int64_t cancel_elements = 1 << 22;
  // Rows of up to this many elements reach a small table sooner than their keys can be sorted.
  int64_t scatter_columns = 0;
  // The bytes of scratch that Worker::ReduceCells() needs for some work, wherever its arrays lie.
  // None if the back end does that work better another way. Null if that holds for all work.
  std::optional<int64_t> (*cell_scratch)(const CellWork&) = nullptr;
  bool ranks_cells = false;  // Whether it has Worker::RankCells().
};

struct BackendInfo {
  std::string name;    // "cuda" or "cpu".
  std::string device;  // For people to read.
  int64_t memory_bytes = 0;
  int64_t pinned_bytes_per_worker = 0;
  GroupTuning groups;
};

// Where a reduction gets its memory. It must outlive its buffers.
class Heap {
 public:
  virtual ~Heap() = default;

  virtual const BackendInfo& info() const = 0;

  // The contents are unspecified. Fails with RESOURCE_EXHAUSTED if the memory cannot be had.
  // Destroy a buffer only when no other worker is using it.
  virtual absl::StatusOr<std::unique_ptr<Buffer>> Allocate(int64_t bytes) = 0;
};

// Thread-safe. It must outlive its workers. Its buffers may be destroyed only once the work that
// uses them has ended.
class Backend : public Heap {
 public:
  // The bytes of the device's memory that are in use, by any process; 0 on the CPU. Fails only if
  // the device is lost to this process for good, as after a sticky CUDA error.
  virtual absl::StatusOr<int64_t> Probe() = 0;

  // These fail with RESOURCE_EXHAUSTED if the memory cannot be had.
  virtual absl::StatusOr<std::unique_ptr<Worker>> NewWorker() = 0;
  virtual absl::StatusOr<std::unique_ptr<Buffer>> Upload(std::span<const std::byte> data) = 0;
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_BACKEND_BACKEND_H_
