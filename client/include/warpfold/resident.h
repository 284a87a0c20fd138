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
};

struct ArrayList {
  // In order of name.
  std::vector<ArrayInfo> arrays;
  std::string instance;
  // How much of the server's quota is in use, by arrays of any name and by uploads under way.
  int64_t used_bytes = 0;
};

// A copy of a resident array.
struct Array {
  // It is valid while `bytes` is.
  ArrayView view() const { return {info.dtype, info.shape, bytes}; }

  ArrayInfo info;
  // Little-endian and in C order, aligned for any element type.
  std::vector<std::byte> bytes;
};

// Takes a resident array piece by piece, so it need not fit in memory. An error from either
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
};

}  // namespace warpfold

#endif  // WARPFOLD_RESIDENT_H_
