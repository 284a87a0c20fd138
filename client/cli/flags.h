// The arguments of every command as they were typed, and what they mean.

#ifndef WARPFOLD_CLIENT_CLI_FLAGS_H_
#define WARPFOLD_CLIENT_CLI_FLAGS_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/credentials.h"
#include "client/formats/array_file.h"
#include "warpfold/request.h"

namespace warpfold::cli {

// Each command sets and reads only those that commands.cc gives it.
struct Flags {
  using Text = std::optional<std::string>;

  // The arguments that are not flags.
  Text ops, name, a, b;
  std::vector<std::string> list;

  Text server, timeout, backend, connections;
  bool server_reads = false;
  CredentialFlags credentials;

  Text dtype, shape;
  std::vector<std::string> match, exclude, strip_prefix;
  bool dequantize = false;

  Text delimiter, skip_rows, decimal, thousands, encoding;
  std::vector<std::string> na;
  bool header = false;
  bool no_header = false;
  bool quotes = false;
  bool no_quotes = false;
  bool comments = false;
  bool no_comments = false;
  bool with_totals = false;

  Text axis, block, offsets, keys, groups, by;
  Text rows, where, where_min, where_max;

  std::vector<std::string> conditions;
  bool table = false;
  bool append = false;

  Text nan, result_dtype, ddof, rtol, atol, q, bins, range, k;
  bool as_float = false;
  bool equal_nan = false;

  Text ulps, min_cosine, max_mismatch_fraction;
  bool allow_missing = false;
  bool check_finite = false;

  Text output, ttl;
  bool only_bad = false;
  bool json = false;
  bool plot = false;
};

// What --result-dtype takes.
inline constexpr std::array kResultTypes = {DType::kF64, DType::kF32, DType::kBF16, DType::kF16};

// Each error names `flag`. CLI11 would read 010 as octal, and round a double twice.
absl::StatusOr<int64_t> ParseInteger(std::string_view flag, std::string_view text);
absl::StatusOr<std::vector<int64_t>> ParseIntegers(std::string_view flag, const std::string& text);
absl::StatusOr<double> ParseFloat(std::string_view flag, std::string_view text);
// Above 0, and finite.
absl::StatusOr<double> ParseSeconds(std::string_view flag, std::string_view text);
// An integer stays exact.
absl::StatusOr<Bound> ParseBound(std::string_view flag, const Flags::Text& text);

// The items between commas.
std::vector<std::string> SplitList(const std::string& text);

// `nan` is the policy where no flag gives one.
absl::StatusOr<Options> ParseOptions(const Flags& flags, NanPolicy nan);
absl::StatusOr<formats::ReadOptions> ParseReadOptions(const Flags& flags);
absl::StatusOr<std::optional<Rows>> ParseRows(const Flags& flags);
absl::StatusOr<TimeToLive> ParseTimeToLive(const Flags& flags);

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_FLAGS_H_
