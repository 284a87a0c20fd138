// Holds all of b on the device, and repeats it to fill the shape of a.

#ifndef WARPFOLD_SERVER_ENGINE_INPUTS_BROADCAST_H_
#define WARPFOLD_SERVER_ENGINE_INPUTS_BROADCAST_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/backend/backend.h"
#include "kernels/backend/memory_budget.h"
#include "kernels/plan/packer.h"
#include "server/engine/inputs/inputs.h"
#include "server/engine/payload.h"

namespace warpfold::engine {

// Reserve(), bring in all of b, Plan(), then Add() each chunk. Not thread-safe.
class Broadcast {
 public:
  // The inputs must outlive it.
  Broadcast(core::Heap& heap, core::MemoryBudget& budget, const OpenInput& b, const Shape& filled)
      : heap_(heap), budget_(budget), b_(b), filled_(filled), lease_(budget) {}

  // Leases the memory for b, unless that is resident.
  absl::Status Reserve();

  // Leases the buffer that holds a part of the repeated b at a time.
  absl::Status Plan(const core::GroupedPlan& plan);

  // How many bytes of b are yet to come.
  int64_t missing() const { return lease_.bytes() - placed_; }

  // Where on the device the next bytes of b go. The caller must copy them there before Add().
  absl::StatusOr<std::byte*> Place(int64_t bytes);

  // Takes the next bytes of a streamed b.
  absl::Status Receive(core::Worker& worker, Payload bytes);

  // INVALID_ARGUMENT if a part of a streamed b is missing.
  absl::Status CheckReceived() const;

  // As reduction.Add(), with b in its place. The chunk's first element is `origin` in the
  // reduction's input, and `first` in all of a.
  absl::Status Add(core::Worker& worker, core::Reduction& reduction, const core::Chunk& chunk,
                   int64_t origin, int64_t first);

 private:
  core::Views Views() const;

  core::Heap& heap_;
  core::MemoryBudget& budget_;
  const OpenInput& b_;
  const Shape& filled_;
  core::MemoryBudget::Lease lease_;  // Before the buffer, so that it outlasts that.
  std::unique_ptr<core::Buffer> buffer_;
  int64_t placed_ = 0;
  std::unique_ptr<core::Packer> packer_;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_INPUTS_BROADCAST_H_
