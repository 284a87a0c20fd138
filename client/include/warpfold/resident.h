// Arrays that stay on a server. They are in the memory of one server process: a restart loses them,
// and another server behind the same address does not have them.

#ifndef WARPFOLD_RESIDENT_H_
#define WARPFOLD_RESIDENT_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "warpfold/array.h"

namespace warpfold {

// How long a resident array lives; zero means that there is no limit. Any duration converts to it.
using TimeToLive = std::chrono::duration<double>;

struct PutOptions {
  // Counts from when the array appears.
  TimeToLive ttl{};
  // For an array with nulls: a byte for each element, which is 0 for null. The array's length must
  // then be known, and it travels over one connection.
  std::span<const uint8_t> valid = {};
};

// Describes a resident array.
struct ArrayInfo {
  std::string name;
  DType dtype{};  // NOLINT(*-invalid-enum-default-initialization): no type is a safe guess.
  Shape shape;
  // The size of its elements.
  int64_t bytes = 0;
  // The size of the sorted form that it keeps once it has served as keys. The quota counts it.
  int64_t sorted_bytes = 0;
  // What is left of its life.
  TimeToLive ttl{};
  // Names the server process that holds it.
  std::string instance;
  // How many of its elements are null. They take no part in any request.
  int64_t nulls = 0;
};

// Describes a table. table.h has the rest of what concerns those.
struct TableInfo {
  struct Column {
    std::string name;
    // Such as "i64", "string", "date", "timestamp[us, UTC]" or "decimal[2]".
    std::string type;
    int64_t nulls = 0;
  };

  std::string name;
  int64_t rows = 0;
  int64_t column_count = 0;
  // Empty in an ArrayList.
  std::vector<Column> columns;
  // What the quota counts for it, room for appends included.
  int64_t bytes = 0;
  // These two are as in ArrayInfo.
  TimeToLive ttl{};
  std::string instance;
};

struct ArrayList {
  // In order of name, as the tables are.
  std::vector<ArrayInfo> arrays;
  std::string instance;
  // How much of the server's quota is in use, by arrays of any name and by uploads under way.
  int64_t used_bytes = 0;
  std::vector<TableInfo> tables;
};

// A copy of a resident array.
struct Array {
  // It is valid while `bytes` is.
  ArrayView view() const { return {info.dtype, info.shape, bytes}; }

  ArrayInfo info;
  // Little-endian and in C order, aligned for any element type.
  std::vector<std::byte> bytes;
  // As in PutOptions; empty if there is no null. In `bytes`, a null is NaN if it is a float, -1 if
  // it was stored as a position, and otherwise 0.
  std::vector<uint8_t> valid;
};

// Takes a resident array piece by piece, so it need not fit in memory. An error from any
// function becomes the call's status.
class Sink {
 public:
  Sink() = default;
  virtual ~Sink() = default;
  Sink(const Sink&) = delete;
  Sink& operator=(const Sink&) = delete;

  // Called once, before any data. From then on the call is not retried.
  virtual absl::Status Begin(const ArrayInfo& info) = 0;
  // The next bytes, little-endian and in C order. They may end inside an element.
  virtual absl::Status Write(std::span<const std::byte> bytes) = 0;
  // If the array has nulls, the next bytes of Array::valid. They follow all its elements.
  virtual absl::Status WriteValidity(std::span<const std::byte> /*bytes*/) {
    return absl::OkStatus();
  }
};

}  // namespace warpfold

#endif  // WARPFOLD_RESIDENT_H_
