// A stretch of a request's input in the device's memory.

#ifndef WARPFOLD_KERNELS_PLAN_HELD_INPUT_H_
#define WARPFOLD_KERNELS_PLAN_HELD_INPUT_H_

#include <array>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "kernels/backend/backend.h"
#include "kernels/backend/chunk.h"
#include "kernels/backend/memory_budget.h"

namespace warpfold::core {

// It copies the arrays that are not resident, and borrows the others.
class HeldInput {
 public:
  // `resident` is as in ReductionOptions.
  HeldInput(Heap& heap, MemoryBudget& budget, Arrays arrays, const Chunk& resident)
      : heap_(heap), arrays_(arrays), resident_(resident), lease_(budget) {}

  // Leases the memory for this many elements. More may follow, if the budget allows.
  absl::Status Reserve(int64_t elements);

  // Takes the next elements of the input. `waits` is as in ReductionOptions.
  absl::Status Append(Worker& worker, const Chunk& chunk, bool waits);

  // Makes room for the next elements by forgetting those that it holds.
  void Forget() { origin_ += std::exchange(count_, 0); }

  // Returns the memory.
  void Release();

  // Where in the input the elements that it holds begin.
  int64_t origin() const { return origin_; }
  Chunk chunk() const;

 private:
  int64_t Bytes(const ArrayLayout& array, int64_t elements) const;
  int64_t Bytes(int64_t elements) const;
  absl::Status Grow(Worker& worker, int64_t elements);

  Heap& heap_;
  const Arrays arrays_;
  const Chunk resident_;
  int64_t origin_ = 0;
  int64_t count_ = 0;
  int64_t reserved_ = 0;
  int64_t capacity_ = 0;
  MemoryBudget::Lease lease_;  // Before the buffers, so that it outlasts them.
  std::array<std::unique_ptr<Buffer>, Arrays::kCount> buffers_;
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_PLAN_HELD_INPUT_H_
