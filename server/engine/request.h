// What a caller asks for, before any check, and what it gets back.

#ifndef WARPFOLD_SERVER_ENGINE_REQUEST_H_
#define WARPFOLD_SERVER_ENGINE_REQUEST_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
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

struct Request {
  std::vector<core::Op> ops;
  Input a;
  std::optional<Input> b;
  core::Options options;
};

// The next elements of the streamed inputs.
struct Chunk {
  Bytes a;
  Bytes b;
};

// One result for each operation, or why there are none.
using Outcome = absl::StatusOr<std::vector<core::Result>>;

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_REQUEST_H_
