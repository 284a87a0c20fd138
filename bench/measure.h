// Timing and reporting, for every benchmark program.

#ifndef WARPFOLD_BENCH_MEASURE_H_
#define WARPFOLD_BENCH_MEASURE_H_

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace warpfold::bench {

struct Timing {
  double ms;
  std::optional<double> baseline_ms;
  std::map<std::string, double> peers;  // Milliseconds for the same work, by the peer's name.
};

double Median(std::vector<double> values);

// The median wall time of each function. They take turns, after one call each to warm up, so both
// meet the same machine.
Timing Measure(const std::function<void()>& ours, const std::function<void()>& baseline,
               int repeats);

// The same for one function, whose baseline is not in this program.
Timing MeasureAlone(const std::function<void()>& ours, int repeats);

// Prints a row as a line of JSON. run-benchmarks gives a row without a baseline that of a peer.
void Report(std::string_view id, const Timing& timing);

// The same, or if the row failed, says why and lets the program go on to its other rows.
void Report(std::string_view id, const absl::StatusOr<Timing>& timing);

// For main() to return: 1 if a row has failed.
int ExitStatus();

// The rows named on a command line, by the beginnings of their ids. No name selects every row.
class Selection {
 public:
  Selection(int argc, char** argv) : prefixes_(argv + 1, argv + argc) {}

  bool Has(std::string_view id) const;

 private:
  std::vector<std::string> prefixes_;
};

// These end the program, for a failure that leaves no later figure to trust.
[[noreturn]] void Die(std::string_view reason);
void OrDie(const absl::Status& status);

template <class T>
T OrDie(absl::StatusOr<T> value) {
  OrDie(value.status());
  return *std::move(value);
}

}  // namespace warpfold::bench

#endif  // WARPFOLD_BENCH_MEASURE_H_
