// What a caller asks for, before any check, and what it gets back.

#ifndef WARPFOLD_SERVER_ENGINE_REQUEST_H_
#define WARPFOLD_SERVER_ENGINE_REQUEST_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "kernels/core/grouping.h"
#include "kernels/core/outcome.h"
#include "kernels/core/state.h"

namespace warpfold::engine {

using Bytes = std::span<const std::byte>;

enum class Source : uint8_t {
  kInline,    // In `Input::data`.
  kStreamed,  // In the chunks that follow.
};

// A view of the caller's memory. Its data must outlive the reduction.
struct Input {
  core::DType dtype = core::DType::kF64;
  // The first axis may be -1, for as many rows as the data holds. If absent, it is [-1].
  std::optional<std::span<const int64_t>> shape;
  Source source = Source::kInline;
  Bytes data;
};

struct ByOffsets {
  Input offsets;
};

struct ByKeys {
  Input keys;
  std::optional<int64_t> groups;  // If absent, the largest key plus one.
};

using Grouping = std::variant<core::ByAxes, core::ByBlock, ByOffsets, ByKeys>;

// The most axes that the kernels can take.
inline constexpr int kMaxRank = 32;

struct RequestLimits {
  int max_rank = kMaxRank;
  int64_t max_groups = int64_t{1} << 32;
};

struct Request {
  std::vector<core::Op> ops;
  Input a;
  std::optional<Input> b;
  core::Options options;
  std::optional<Grouping> grouping;
  RequestLimits limits;
};

// The next elements of the streamed inputs.
struct Chunk {
  Bytes a;
  Bytes b;
  Bytes keys;     // One for each row that the elements touch.
  Bytes offsets;  // Before all the rest, in chunks of their own.
};

// A run of one operation's values, in C order. A single value needs no allocation.
struct Result {
  core::Op op;
  core::DType dtype;
  std::vector<int64_t> shape;  // Of all the operation's values.
  int64_t first = 0;
  absl::InlinedVector<uint64_t, 1> values;  // As core::Result::bits.
  absl::InlinedVector<core::Verdict, 1> verdicts;

  bool HasNull() const {
    return std::ranges::find(verdicts, core::Verdict::kNull) != verdicts.end();
  }
};

// Results in the order of their operations, or why there are none.
using Outcome = absl::StatusOr<std::vector<Result>>;

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_REQUEST_H_
