// The first frame of a state: the request for the whole, and how much of the whole it covers.

#ifndef WARPFOLD_KERNELS_PARTIAL_HEADER_H_
#define WARPFOLD_KERNELS_PARTIAL_HEADER_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/plan/grouping.h"
#include "kernels/reducers/plan.h"

namespace warpfold::partial {

// Fails with INVALID_ARGUMENT unless a state can describe an array of this shape.
absl::Status CheckWholeShape(std::span<const int64_t> shape);

struct Header {
  enum class Kind : uint8_t { kNone, kAxes, kBlock, kOffsets, kKeys };

  // For the plan of the whole, with nothing covered. Fails with INVALID_ARGUMENT if an operation
  // has no state.
  static absl::StatusOr<Header> Of(const core::GroupedPlan& whole);

  // Accepts only what Encode() can give for a valid request. Fails with INVALID_ARGUMENT.
  static absl::StatusOr<Header> Decode(std::string_view bytes);

  std::string Encode() const;

  // A plan whose states and results are like the whole's. Fails with INVALID_ARGUMENT if there is
  // none, or if the results' shape is open.
  absl::StatusOr<core::GroupedPlan> MakePlan() const;

  // Adds the cover of another state. Fails with INVALID_ARGUMENT if that is of another request,
  // naming the difference, or if the two hold too many elements.
  absl::Status Merge(const Header& other);

  // Fails with INVALID_ARGUMENT unless each element is covered once, or the whole's length is open.
  absl::Status CheckCover() const;

  // For each axis, whether positions count over it.
  std::vector<bool> PositionAxes() const;

  // How many positions there are, or INT64_MAX.
  int64_t Positions() const;

  core::Query query;  // With no filter.
  std::vector<int64_t> shape;
  Kind kind = Kind::kNone;
  // The axes in order; the block size; the segments and a hash of the offsets; or the keys' rank
  // and the groups.
  std::vector<int64_t> parameters;

  int64_t covered = 0;     // Elements, filtered out or not.
  uint64_t signature = 0;  // Of their boxes.
};

}  // namespace warpfold::partial

#endif  // WARPFOLD_KERNELS_PARTIAL_HEADER_H_
