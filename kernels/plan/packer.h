// Gives a reduction packed copies of the arrays that have other strides, a step at a time.

#ifndef WARPFOLD_KERNELS_PLAN_PACKER_H_
#define WARPFOLD_KERNELS_PLAN_PACKER_H_

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "kernels/backend/backend.h"
#include "kernels/backend/chunk.h"
#include "kernels/backend/memory_budget.h"
#include "kernels/backend/passes/input_maps.h"
#include "kernels/backend/view.h"
#include "kernels/plan/reduction.h"

namespace warpfold::core {

// The arrays to pack. All are in the device's memory.
struct Views {
  std::optional<View> a;
  std::optional<View> b;
  std::optional<View> keys;
  // Together they become the filter, of type bool, which keeps what all of them keep.
  std::vector<Mask> masks;
};

// Not thread-safe.
class Packer {
 public:
  // Of the views it notes only which there are.
  Packer(Heap& heap, MemoryBudget& budget, const GroupedPlan& plan, const Views& views);

  // Leases its buffers, which do not grow with the input.
  absl::Status Reserve();

  // As reduction.Add(worker, chunk), with the views in place of the chunk's arrays. The chunk's
  // first element is the input's `origin`, and the views' `first`.
  absl::Status Add(Worker& worker, Reduction& reduction, const Chunk& chunk, int64_t origin,
                   const Views& views, int64_t first);

 private:
  int64_t Bytes(int array) const;
  absl::Status Fill(Worker& worker, int array, const Views& views, int64_t first, int64_t count);

  Heap& heap_;
  const Arrays arrays_;
  const std::array<bool, Arrays::kCount> packs_;
  const int64_t step_;
  MemoryBudget::Lease lease_;  // Before the buffers, so that it outlasts them.
  std::array<std::unique_ptr<Buffer>, Arrays::kCount> buffers_;
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_PLAN_PACKER_H_
