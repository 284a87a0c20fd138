// Everything that a back end does with data. All the bookkeeping is shared, and lies above this.

#ifndef WARPFOLD_KERNELS_BACKEND_WORKER_H_
#define WARPFOLD_KERNELS_BACKEND_WORKER_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/backend/chunk.h"
#include "kernels/backend/data.h"
#include "kernels/reducers/state.h"

namespace warpfold::core {

// work.h has these.
struct PieceWork;
struct ScatterWork;
struct StripWork;
struct Table;
struct TableWork;
struct WholeWork;

// cells.h has these.
struct CellRanks;
struct CellWork;
struct KeySort;

// passes/ has these.
struct Counters;
struct MapFunction;
struct Members;
struct SortWork;
struct SweepVisitor;

// Elements to take into a state.
struct BatchItem {
  State* state = nullptr;  // Its plan gives the types, and says which arrays there are.
  Data a;
  Data b;
  int64_t count = 0;   // Elements of each array; may be 0.
  int64_t origin = 0;  // The position of the first element in the whole input.
  Data filter;         // From the value of that element's row on.

  const Layout& layout() const { return state->plan().layout; }
  Chunk chunk() const { return {.a = a, .b = b, .filter = filter, .count = count}; }
};

struct BatchStats {
  int64_t launches = 0;      // Kernels launched; 0 on the CPU.
  int64_t staged_bytes = 0;  // Array data copied to the device; 0 on the CPU.
};

// One queue of work on a device. On a GPU it has a stream, and if it is the server's, a pinned
// staging buffer with a mirror in device memory. Different workers run at the same time; one worker
// serves one thread at a time.
//
// Unless a comment says otherwise, a call only queues its work, and memory given to it must last
// until Wait() returns. Any error but CANCELLED is the device's fault, never the data's.
class Worker {
 public:
  virtual ~Worker() = default;

  // Until the next Watch(), a call that takes long asks `cancelled` now and then, from one thread
  // at a time. If that returns true, the call and all later ones may end with CANCELLED and leave
  // their output unspecified. Null watches nothing. A GPU does not ask: a pass over all of its
  // memory takes some milliseconds.
  virtual void Watch(const std::function<bool()>* /*cancelled*/) {}

  // A GPU takes the work of an urgent worker before what other workers have queued. Call it only
  // while the worker is idle.
  virtual void SetUrgent(bool /*urgent*/) {}

  // Gives data an address that kernels can read until the next Wait(). Between two waits it takes
  // up to GroupTuning::staging_bytes from outside the device, in up to four calls.
  virtual absl::StatusOr<const std::byte*> Stage(Data data, int64_t bytes) = 0;
  virtual absl::Status Zero(void* on_device, int64_t bytes) = 0;
  // Either side may be on the host or on the device.
  virtual absl::Status Copy(void* to, const void* from, int64_t bytes) = 0;

  // These four take elements into states or results.
  virtual absl::Status ReduceWhole(const WholeWork& work) = 0;
  virtual absl::Status ReducePieces(const PieceWork& work) = 0;
  virtual absl::Status ReduceStrips(const StripWork& work) = 0;
  virtual absl::Status Scatter(const ScatterWork& work) = 0;

  virtual absl::Status SortKeys(const KeySort& work) = 0;
  // For work that GroupTuning::cell_scratch accepts.
  virtual absl::Status ReduceCells(const CellWork& work) = 0;
  // Only if GroupTuning::ranks_cells.
  virtual absl::Status RankCells(const CellRanks& /*work*/) {
    return absl::UnimplementedError("this back end ranks groups by sorting them");
  }

  // As ReduceWhole() for each item, but from and to the host, and it waits. Items may have any size
  // and different plans, and may share a state. Small ones share their copies and a kernel launch.
  // An error leaves the states unspecified.
  virtual absl::StatusOr<BatchStats> ReduceBatch(std::span<const BatchItem> items) = 0;

  // Settles the carries of every entry.
  virtual absl::Status Carry(const Layout& layout, const Table& table) = 0;
  // Merges the other replicas into the first, and finalizes that.
  virtual absl::Status Finalize(const TableWork& work) = 0;

  // Takes the visitor over every element that takes part, and adds to the counters.
  virtual absl::Status Sweep(const Members& members, const SweepVisitor& visitor,
                             const Counters& counters) = 0;
  // Calls the function for each number in [0, count).
  virtual absl::Status Map(const MapFunction& function, int64_t count) = 0;
  // A stable sort, by keys that are below 2^bits. It may exchange the two lists.
  virtual absl::Status Sort(SortWork& work, int bits) = 0;

  // Returns when the device is idle, also if it fails.
  virtual absl::Status Wait() = 0;

  // Waits even after a failure, since the device may still be using the request's memory.
  absl::Status Then(absl::Status status) {
    status.Update(Wait());
    return status;
  }

  // Copies and waits.
  absl::Status Fetch(void* to, const void* from, int64_t bytes) {
    return Then(Copy(to, from, bytes));
  }
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_BACKEND_WORKER_H_
