// Plays the network for one engine: each function makes a call, and waits for its end.

#ifndef WARPFOLD_TESTS_FUZZ_CALLS_H_
#define WARPFOLD_TESTS_FUZZ_CALLS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/engine/calls/job.h"
#include "server/engine/engine.h"
#include "warpfold/v1/reduction.pb.h"

namespace warpfold::fuzz {

// Small, so that no input takes long.
inline constexpr engine::RequestLimits kLimits = {.max_groups = 4096};

// It is on the CPU, and its data root has one file, "f". It lives until the process ends.
engine::Engine& Engine();

// Replaces a file under that root.
void WriteFile(const std::string& name, const std::string& bytes);

// The values or the state of a call, however they were cut into pieces.
struct Answer {
  void Add(const engine::Reply& piece);
  bool operator==(const Answer&) const = default;

  std::vector<uint64_t> bits;
  std::string bytes;
};

// A chunk that is absent stands for a message that is none.
using Chunks = std::vector<std::optional<engine::ChunkMessage>>;

std::vector<absl::StatusOr<engine::Reply>> CallInline(const v1::ReduceBatchRequest& batch);
absl::StatusOr<Answer> CallStream(absl::StatusOr<std::unique_ptr<engine::Job>> job,
                                  const Chunks& chunks = {});

}  // namespace warpfold::fuzz

#endif  // WARPFOLD_TESTS_FUZZ_CALLS_H_
