// What a plan knows, and the checks on the memory that a run is given.

#ifndef WARPFOLD_KERNELS_COMPUTE_CHECKED_H_
#define WARPFOLD_KERNELS_COMPUTE_CHECKED_H_

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "kernels/backend/caller_stream.h"
#include "kernels/backend/work.h"
#include "kernels/compute/operands.h"
#include "kernels/plan/cell_layout.h"
#include "kernels/plan/grouping.h"
#include "kernels/plan/sorted_keys.h"
#include "warpfold/compute.h"

namespace warpfold::compute {

struct Plan::Checked {
  // Everything but the last three fields.
  static absl::StatusOr<Checked> Make(const Request& request, Stream stream);

  absl::StatusOr<std::unique_ptr<core::CallerStream>> Open(Stream stream) const;

  bool CanFault(Plan::Use use) const;
  bool Waits() const;
  // Fails unless its states have summable words.
  absl::Status CheckSummable() const;

  // These fail unless the device can use the memory. `what` is as in "the scratch".
  absl::Status CheckAddress(const core::CallerStream& stream, const void* address, DType dtype,
                            const char* what) const;
  absl::Status CheckInput(const core::CallerStream& stream, size_t operand,
                          const Input& input) const;
  absl::Status CheckOutputs(const core::CallerStream& stream, absl::Span<const Output> outputs,
                            const void* initial = nullptr) const;
  // For all the operands.
  absl::StatusOr<Placed> Place(const core::CallerStream& stream,
                               absl::Span<const Input> inputs) const;
  // Those that have elements.
  absl::StatusOr<std::vector<core::Piece>> PlacePieces(const core::CallerStream& stream,
                                                       absl::Span<const Piece> pieces) const;

  Operands operands;
  core::GroupedPlan plan;
  Device device;
  bool device_was_named = false;
  bool counted_groups = false;  // Whether the keys gave the number of groups.
  std::shared_ptr<const core::SortedKeys> sorted_keys;
  bool permuted =
      false;  // Whether Plan::Run() may take `a` in the order of its memory, as if packed.
  std::optional<core::CellJob> cells;  // If Plan::Run() reads cells, and so `a` where it lies.
  std::array<size_t, 3> scratch_bytes = {};  // By Use.
};

// The device that an address belongs to.
Device DeviceOf(const void* address);

}  // namespace warpfold::compute

#endif  // WARPFOLD_KERNELS_COMPUTE_CHECKED_H_
