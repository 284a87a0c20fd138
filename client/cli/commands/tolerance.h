// What `compare` lets pass.

#ifndef WARPFOLD_CLIENT_CLI_COMMANDS_TOLERANCE_H_
#define WARPFOLD_CLIENT_CLI_COMMANDS_TOLERANCE_H_

#include <array>
#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "client/cli/commands/array_report.h"
#include "client/cli/flags.h"
#include "client/cli/sieve.h"

namespace warpfold::cli {

struct Tolerance {
  bool Fails(const Row& row) const;

  // Whether the server's answer for a pair may be spoiled by infinities or NaNs that match, may
  // count too many mismatches, or may point at an element that matches.
  bool NeedsCloserLook(const Reply& reply) const;

  Options options;
  std::optional<double> ulps;
  std::optional<double> min_cosine;
  // Absent if the cosine alone decides.
  std::optional<double> max_mismatch_fraction;
};

absl::StatusOr<Tolerance> ParseTolerance(const Flags& flags);

struct Findings {
  int64_t mismatches = 0;
  // The position of the first mismatch with the largest distance.
  std::optional<int64_t> worst;
  // Infinities and NaNs that match. The sieve keeps them from the server.
  int64_t set_aside = 0;
};

// Judges each element of a pair in the command itself.
class CloserLook {
 public:
  struct Operand {
    const Entry* entry;
    Source* values;
  };

  // `filter` is as for a Sieve.
  CloserLook(const Tolerance& tolerance, const std::array<Operand, 2>& pair, Source* filter);

  Sieve& sieve() { return *sieve_; }
  // They are complete once the sieve has read to the end.
  const Findings& findings() const { return findings_; }

 private:
  Findings findings_;
  std::array<std::unique_ptr<Source>, 2> scales_;
  std::optional<Sieve> sieve_;
};

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_COMMANDS_TOLERANCE_H_
