// What to compute, and on which arrays. docs/numerics.md defines each operation.

#ifndef WARPFOLD_REQUEST_H_
#define WARPFOLD_REQUEST_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "warpfold/array.h"
#include "warpfold/operations.h"
#include "warpfold/resident.h"

namespace warpfold {

// One array of a request, which may mix inputs of all kinds. The data of a span, a vector, an
// ArrayView or a Source must stay alive and unchanged until the call ends.
class Input {
 public:
  // NOLINTBEGIN(*-explicit-constructor,*-forwarding-reference-overload)
  template <ElementRange R>
  Input(R&& elements) : data_(ArrayView(elements)) {}
  Input(ArrayView view) : data_(std::move(view)) {}
  Input(Source& source) : data_(&source) {}
  Input(Resident resident) : data_(std::move(resident)) {}
  Input(ServerFile file) : data_(std::move(file)) {}
  // NOLINTEND(*-explicit-constructor,*-forwarding-reference-overload)

  // Each is null if the input is of another kind.
  const ArrayView* view() const { return std::get_if<ArrayView>(&data_); }
  Source* source() const {
    Source* const* source = std::get_if<Source*>(&data_);
    return source != nullptr ? *source : nullptr;
  }
  const Resident* resident() const { return std::get_if<Resident>(&data_); }
  const ServerFile* file() const { return std::get_if<ServerFile>(&data_); }

 private:
  std::variant<ArrayView, Source*, Resident, ServerFile> data_;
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
  // If absent, the largest key plus one. To find it the call reads a Source twice, so that must be
  // able to Rewind.
  std::optional<int64_t> groups = std::nullopt;
};

// Which elements go together. By default the whole array is one group.
using Grouping = std::variant<std::monostate, ByAxes, ByBlock, ByOffsets, ByKeys>;

// Rows of axis 0. As in Python, a negative number counts from the end, and a range is cut to fit.
// A Source of unknown length takes no negative number.
struct Rows {
  int64_t start = 0;
  // The first row that is left out. If absent, the end.
  std::optional<int64_t> stop = std::nullopt;
};

// Says which elements take part. With no bound, a place is kept where `values` is non-zero, as NaN
// is; with one, where min <= value <= max. It only masks: groups, positions and the default number
// of groups come from the unfiltered input. The key of a row of which nothing is kept is not
// checked.
struct Where {
  // Of any type, and shaped like the input's leading axes.
  Input values;
  Bound min;
  Bound max;
};

// Keeps the results as resident arrays, in place of sending them. All appear at once, or none. An
// integer min, max or topk that has a null is refused, since its array could not show that.
struct Store {
  // One for each operation, in order.
  std::vector<std::string> names;
  TimeToLive ttl{};
};

// What becomes of the results. By default they are sent back.
using Output = std::variant<std::monostate, Partial, Store>;

// Makes a merge give one more state. Its states then need not cover the whole array.
struct KeepPartial {};
using MergeOutput = std::variant<std::monostate, KeepPartial, Store>;

// Build it with designated initializers:
//
//   Request{.ops = {Op::kMean, Op::kStd}, .a = values, .options = {.ddof = 1}}
//   Request{.ops = {Op::kMax}, .a = ArrayView(values, {100, 8}), .grouping = ByAxes{{-1}}}
//   Request{.ops = {Op::kSum}, .a = Resident{"price"}, .where = Where{Resident{"year"}, 2020}}
struct Request {
  // At least one. They share the work, so ask for them together.
  std::vector<Op> ops;
  Input a;
  // For the two-array operations. It has as many axes as `a`. Each extent is that of `a`, or 1 to
  // repeat `b` along that axis. A Source that is repeated must know its length.
  std::optional<Input> b;
  Grouping grouping;
  Options options;
  // Slices `a`, `b`, the keys and the filter before anything else. Positions and offsets then count
  // from its start. A `b` of one row serves every row.
  std::optional<Rows> rows;
  std::optional<Where> where;
  Output output;
};

// Finds the faults that show without a server and without reading any data. Every call does this.
absl::Status Validate(const Request& request);

}  // namespace warpfold

#endif  // WARPFOLD_REQUEST_H_
