// The calls of a soak, and their right answers.

#ifndef WARPFOLD_TESTS_SOAK_WORKLOAD_H_
#define WARPFOLD_TESTS_SOAK_WORKLOAD_H_

#include <array>
#include <cstdint>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace warpfold::soak {

enum Kind : uint8_t { kUnary, kBatch, kStream, kGrouped };
inline constexpr std::array<std::string_view, 4> kKindNames = {"unary", "batch", "stream",
                                                               "grouped"};

struct Tally {
  std::array<int64_t, kKindNames.size()> answered{};  // Calls, by Kind.
  int64_t cancelled = 0;
  int64_t timed_out = 0;
  int64_t values_checked = 0;
  int64_t bytes = 0;  // Of the arrays of the answered requests.
  // Wrong answers, and failures that the client did not cause. A client stops at its first.
  std::vector<std::string> faults;

  void Add(const Tally& other);
};

// One client, which makes random calls, one at a time, until it is stopped. It cuts a tenth of them
// short, and now and then starts a new connection.
Tally RunClient(const std::string& address, uint64_t seed, const std::stop_token& stop);

// Sums this much generated data in one call, and checks the answer.
absl::Status StreamGiB(const std::string& address, int64_t gib);

}  // namespace warpfold::soak

#endif  // WARPFOLD_TESTS_SOAK_WORKLOAD_H_
