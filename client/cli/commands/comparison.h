// What `compare` finds.

#ifndef WARPFOLD_CLIENT_CLI_COMMANDS_COMPARISON_H_
#define WARPFOLD_CLIENT_CLI_COMMANDS_COMPARISON_H_

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/commands/array_report.h"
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

  bool differs() const {
    return !only_in_a.empty() || !only_in_b.empty() || !unlike.empty() || !different_text.empty() ||
           (!rows.empty() && rows.front().Count(Op::kMismatches) > 0);
  }

  // Worst first.
  std::vector<Row> rows;
  std::vector<Unlike> unlike;
  std::vector<std::string> only_in_a, only_in_b;
  std::vector<std::string> same_text;
  std::vector<TextDifference> different_text;
  // The names of what could not be read or compared.
  std::vector<std::string> skipped;
};

// It says why it skips an array.
absl::StatusOr<Comparison> Compare(const Flags& flags);

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_COMMANDS_COMPARISON_H_
