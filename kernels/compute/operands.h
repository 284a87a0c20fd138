// Checks a request's operands against each other, and says how the kernels will read each.

#ifndef WARPFOLD_KERNELS_COMPUTE_OPERANDS_H_
#define WARPFOLD_KERNELS_COMPUTE_OPERANDS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "kernels/plan/grouping.h"
#include "kernels/plan/packer.h"
#include "warpfold/compute.h"

namespace warpfold::compute {

// The arrays of one run, or of one chunk.
struct Placed {
  core::Chunk packed;  // Those that kernels read where they lie.
  core::Views views;   // Those that must be packed first.
  std::optional<core::View> offsets;
  const std::byte* initial = nullptr;
};

// The operands' own data.
std::vector<Input> InputsOf(const Request& request);

class Operands {
 public:
  static absl::StatusOr<Operands> Check(const Request& request);

  const core::Query& query() const { return query_; }
  const Shape& shape() const { return shape_; }
  // Those of `a`, or none if it is packed.
  const Shape& strides() const { return strides_; }
  // With keys, the number of groups is 0 if the request lacks it.
  const core::Grouping& grouping() const { return grouping_; }

  // What an error calls an operand, as in "operand 1 (keys)".
  std::string NameOf(size_t operand) const;
  size_t size() const { return operands_.size(); }
  // Whether an operand has no elements, so that its address does not matter.
  bool empty(size_t operand) const { return operands_[operand].empty; }
  // Where the first operand with a role is.
  std::optional<size_t> Find(Role role) const;

  // Fails unless there is an input of the right type for each operand.
  absl::StatusOr<Placed> Place(absl::Span<const Input> inputs) const;
  // The same with every address null, to learn what a run will need.
  Placed Unplaced() const { return *Place(NullInputs()); }
  std::vector<Input> NullInputs() const;

 private:
  struct Checked {
    Role role;
    bool empty = false;
    bool in_place = false;  // Whether kernels read it where it lies.
    core::Mask mask;        // All but a filter or a validity array use only its view.
  };

  absl::Status CheckEach(const Request& request);
  absl::Status CheckB(const Operand& b, Checked& checked);
  absl::Status CheckMasks(const Request& request);
  absl::Status CheckGrouping(const Request& request);
  absl::Status CheckInitial(const Request& request) const;

  core::Query query_;
  Shape shape_;
  Shape strides_;
  core::Grouping grouping_;
  std::vector<Checked> operands_;
};

}  // namespace warpfold::compute

#endif  // WARPFOLD_KERNELS_COMPUTE_OPERANDS_H_
