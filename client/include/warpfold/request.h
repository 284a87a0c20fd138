// What to compute, and on which arrays. docs/numerics.md defines each operation.

#ifndef WARPFOLD_REQUEST_H_
#define WARPFOLD_REQUEST_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "warpfold/array.h"

namespace warpfold {

// The numbers are those of the wire API.
enum class Op : uint8_t {
  // On one array. In a request with two, they read `a`.
  kCount = 1,
  kNanCount,
  kInfCount,
  kCountNonzero,
  kAny,
  kAll,
  kAnyZero,
  kSum,
  kMean,
  kVar,
  kStd,
  kSumsq,
  kL1,
  kL2,
  kAbsmax,
  kMin,
  kMax,
  kArgmin,
  kArgmax,

  // On two arrays of one shape and any two element types.
  kDot = 64,
  kSse,
  kMse,
  kRmse,
  kMae,
  kMaxAbsDiff,
  kArgmaxAbsDiff,
  kCosine,
  kCov,
  kCorr,
  kMismatches,
};

// Every operation that this library knows.
std::span<const Op> AllOps();

// Whether `op` reads two arrays.
bool NeedsTwoArrays(Op op);

// "sum", "max_abs_diff" and so on. ParseOp is the inverse; its error suggests a close name.
std::string_view Name(Op op);
absl::StatusOr<Op> ParseOp(std::string_view name);

// What a NaN in the input does.
enum class NanPolicy : uint8_t {
  kPropagate = 1,  // Float results become NaN, and positions point at the first NaN.
  kSkip,           // The element, or the pair, takes no part.
  kError,          // The request fails and names the first NaN's position.
};

// Settings that the operations of one request share.
struct Options {
  NanPolicy nan = NanPolicy::kPropagate;
  // var, std and cov divide by n - ddof.
  int64_t ddof = 0;
  // Makes the sum of integers a double, which cannot overflow.
  bool as_float = false;
  // mismatches counts the pairs for which |a - b| <= atol + rtol * |b| does not hold.
  double rtol = 0;
  double atol = 0;
  // Makes two NaNs match in mismatches.
  bool equal_nan = false;
};

// One array of a request. It converts from a span, a vector, an ArrayView or a Source, and refers
// to their data, which must stay alive and unchanged until the call ends.
class Input {
 public:
  // NOLINTBEGIN(*-explicit-constructor,*-forwarding-reference-overload)
  template <ElementRange R>
  Input(R&& elements) : data_(ArrayView(elements)) {}
  Input(ArrayView view) : data_(std::move(view)) {}
  Input(Source& source) : data_(&source) {}
  // NOLINTEND(*-explicit-constructor,*-forwarding-reference-overload)

  // Each is null if the input is of another kind.
  const ArrayView* view() const { return std::get_if<ArrayView>(&data_); }
  Source* source() const {
    Source* const* source = std::get_if<Source*>(&data_);
    return source != nullptr ? *source : nullptr;
  }

 private:
  std::variant<ArrayView, Source*> data_;
};

// Reduces these axes. Negative ones count from the end. A result has the other axes, and positions
// count in C order over the reduced ones.
struct ByAxes {
  std::vector<int64_t> axes;
};

// Runs of `size` elements in C order; the last may be short. A result has one axis, and positions
// count in C order over the input.
struct ByBlock {
  int64_t size = 0;
};

// Segment i is the rows from offsets[i] up to offsets[i + 1] of axis 0. A result's shape is
// (segments, the input's other axes), and positions are rows of the input.
struct ByOffsets {
  // Integers of any type that never decrease. They need not cover every row.
  Input offsets;
};

// Each key names the group of one row of the input. A result's shape is (groups, the input's axes
// after the keys'), and positions count in C order over the keys.
struct ByKeys {
  // Integers of any type in [0, groups), shaped like the input's leading axes.
  Input keys;
  // If absent, the largest key plus one. To find it the call reads the keys twice, so a Source must
  // be able to Rewind.
  std::optional<int64_t> groups = std::nullopt;
};

// Which elements go together. By default the whole array is one group.
using Grouping = std::variant<std::monostate, ByAxes, ByBlock, ByOffsets, ByKeys>;

// Build it with designated initializers, since later versions add fields:
//
//   Request{.ops = {Op::kMean, Op::kStd}, .a = values, .options = {.ddof = 1}}
//   Request{.ops = {Op::kMax}, .a = ArrayView(values, {100, 8}), .grouping = ByAxes{{-1}}}
struct Request {
  // At least one. They share the work, so ask for them together.
  std::vector<Op> ops;
  Input a;
  // For the two-array operations. It has the shape of `a`.
  std::optional<Input> b;
  Grouping grouping;
  Options options;
};

// Finds the faults that show without a server and without reading any data. Every call does this.
absl::Status Validate(const Request& request);

}  // namespace warpfold

#endif  // WARPFOLD_REQUEST_H_
