// Which arrays of two inputs `compare` holds against each other.

#ifndef WARPFOLD_CLIENT_CLI_COMMANDS_PAIRING_H_
#define WARPFOLD_CLIENT_CLI_COMMANDS_PAIRING_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/commands/array_report.h"
#include "client/cli/flags.h"
#include "client/cli/input_array.h"

namespace warpfold::cli {

struct Pair {
  std::string name;
  Entry a;
  Entry b;
};

struct Pairing {
  // In A's order. Both sides are numbers that can be read.
  std::vector<Pair> pairs;
  // Both sides are text.
  std::vector<Pair> texts;
  // An array of numbers is also alone if the other of its name is text.
  std::vector<std::string> only_in_a;
  std::vector<std::string> only_in_b;
  // What may hold numbers that cannot be read.
  std::vector<Entry> unread;
};

// Pairs by name, under --match and --exclude. Two single arrays pair whatever their names, and a
// single one finds its namesake in a file of several.
absl::StatusOr<Pairing> PairUp(const Selection& a, const Selection& b, const Flags& flags);

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_COMMANDS_PAIRING_H_
