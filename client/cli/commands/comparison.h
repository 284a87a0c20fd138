// What `compare` finds.

#ifndef WARPFOLD_CLIENT_CLI_COMMANDS_COMPARISON_H_
#define WARPFOLD_CLIENT_CLI_COMMANDS_COMPARISON_H_

#include <array>
#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/commands/array_report.h"
#include "client/cli/commands/tolerance.h"
#include "client/cli/flags.h"

namespace warpfold::cli {

inline constexpr std::array kComparisonOps = {Op::kCount, Op::kMaxAbsDiff, Op::kArgmaxAbsDiff,
                                              Op::kRmse,  Op::kCosine,     Op::kMismatches};

struct Comparison {
  struct Unlike {
    std::string name;
    Shape a;
    Shape b;
  };

  struct TextDifference {
    std::string name;
    // The first that differs, from 0, if both sides are tables.
    std::optional<int64_t> row;
  };

  // With no pair at all, even --allow-missing does not make them alike.
  bool lacks_names() const {
    return (!only_in_a.empty() || !only_in_b.empty()) &&
           (!allows_missing || (rows.empty() && same_text.empty()));
  }

  bool differs() const {
    return lacks_names() || !unlike.empty() || !different_text.empty() ||
           (!rows.empty() && rows.front().is_bad);
  }

  Tolerance tolerance;
  bool allows_missing = false;

  // Worst first.
  std::vector<Row> rows;
  std::vector<Unlike> unlike;
  std::vector<std::string> only_in_a, only_in_b;
  std::vector<std::string> same_text;
  std::vector<TextDifference> different_text;
  // The names of what could not be read or compared.
  std::vector<std::string> skipped;
  // What checkpoints hold besides arrays.
  std::set<std::string> others;
  std::vector<std::string> remarks;
};

// It says why it skips an array.
absl::StatusOr<Comparison> Compare(const Flags& flags);

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_COMMANDS_COMPARISON_H_
