// What a caller asks for, before any check.

#ifndef WARPFOLD_SERVER_ENGINE_REQUEST_H_
#define WARPFOLD_SERVER_ENGINE_REQUEST_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "kernels/partial/part.h"
#include "kernels/plan/grouping.h"
#include "kernels/reducers/plan.h"
#include "kernels/types/shapes.h"
#include "server/engine/payload.h"

namespace warpfold::engine {

enum class Source : uint8_t {
  kInline,    // In `Input::data`.
  kStreamed,  // In the chunks that follow.
  kResident,  // In the array that has `Input::name`.
  kFile,      // In the file whose path is `Input::name`.
};

// A view of the caller's memory, which must outlive the job.
struct Input {
  std::optional<DType> dtype = DType::kF64;  // Only a resident array may lack it.
  // The first axis may be -1, for as many rows as the data holds. If absent, it is a resident
  // array's own, and otherwise [-1].
  std::optional<std::span<const int64_t>> shape;
  Source source = Source::kInline;
  bool ahead = false;  // Whether a streamed b comes before the other arrays.
  Bytes data;
  std::string_view name;
  int64_t offset = 0;             // In a file.
  std::optional<int64_t> length;  // If absent, what the shape needs, or the rest of the file.
  std::optional<int64_t> change_time_ns;  // That the file must have.
};

struct ByOffsets {
  Input offsets;
};

struct ByKeys {
  Input keys;
  std::optional<int64_t> groups;  // If absent, the largest key plus one.
};

using Grouping = std::variant<core::Whole, ByAxes, ByBlock, ByOffsets, ByKeys>;

// As a slice in Python.
struct RowRange {
  int64_t start = 0;
  std::optional<int64_t> stop;
};

struct Filter {
  Input values;
  std::optional<core::Where::Bound> min;
  std::optional<core::Where::Bound> max;
};

// Keeps the results as resident arrays.
struct StoreAs {
  std::vector<std::string> names;  // One for each operation.
  double ttl_seconds = 0;          // 0 is no limit.
};

struct RequestLimits {
  int max_rank = core::kMaxRank;
  int64_t max_groups = int64_t{1} << 32;
};

struct Request {
  std::vector<Op> ops;
  Input a;
  std::optional<Input> b;
  core::ReducerOptions options;
  core::OrderOptions order;
  Grouping grouping;
  std::optional<RowRange> rows;
  std::optional<Filter> where;
  // At most one of these two.
  std::optional<Partial> partial;
  std::optional<StoreAs> store;
  RequestLimits limits;
};

// What a stream sends after its header: the next elements of the streamed inputs.
struct ChunkMessage {
  Payload a;  // Or the next bytes of an array that is put, or of states that merge.
  Payload b;
  Payload keys;     // One for each row that the elements touch.
  Payload offsets;  // Before all the rest, in chunks of their own.
  Payload filter;   // As the keys. Or the next bytes of the validity of an array that is put.
};

struct MergeRequest {
  // At most one of these two.
  bool keep_state = false;
  std::optional<StoreAs> store;
  RequestLimits limits;
};

// One call of an upload that is spread over several.
struct Stripe {
  enum class Kind : uint8_t { kData, kCommit, kAbort };

  std::string upload;
  Kind kind = Kind::kData;
  int64_t offset = 0;  // Of the data in the array, in bytes.
};

struct PutRequest {
  std::string name;
  Input array;
  double ttl_seconds = 0;
  std::optional<Stripe> stripe;
  RequestLimits limits;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_REQUEST_H_
