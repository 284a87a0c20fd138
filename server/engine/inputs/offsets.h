// Gathers the offsets of a request on the host, as 64-bit integers.

#ifndef WARPFOLD_SERVER_ENGINE_INPUTS_OFFSETS_H_
#define WARPFOLD_SERVER_ENGINE_INPUTS_OFFSETS_H_

#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/backend/backend.h"
#include "kernels/backend/memory_budget.h"
#include "kernels/plan/grouping.h"
#include "server/engine/inputs/inputs.h"
#include "server/engine/request.h"

namespace warpfold::engine {

// Reserve(), Add() or Fetch() the offsets, then End(). Not thread-safe.
class Offsets {
 public:
  // Says what is wrong with the first few offsets, if anything is.
  using Check = std::function<absl::Status(core::ByOffsets)>;

  // The input must outlive this, and this whatever holds the offsets, whose memory it leases.
  Offsets(const OpenInput& input, core::MemoryBudget& budget, Check check)
      : input_(input), lease_(budget), check_(std::move(check)) {}

  // Leases the memory for all of them, if their number is known.
  absl::Status Reserve();

  absl::Status Add(Bytes data);

  // Adds up to `bytes` more of an input that is not streamed, and returns whether any are left.
  absl::StatusOr<bool> Fetch(core::Worker& worker, int64_t bytes);

  absl::StatusOr<core::ByOffsets> End();

 private:
  absl::Status Reserve(int64_t count);
  absl::Status Refuse(uint64_t offset);

  const OpenInput& input_;
  core::MemoryBudget::Lease lease_;
  Check check_;
  std::vector<int64_t> offsets_;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_INPUTS_OFFSETS_H_
