// The starts of names that wrappers add to a model's tensors, such as "module.".

#ifndef WARPFOLD_CLIENT_CLI_COMMANDS_PREFIXES_H_
#define WARPFOLD_CLIENT_CLI_COMMANDS_PREFIXES_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace warpfold::cli {

// Takes off the longest of the prefixes that `name` has, for as long as it has one.
std::string StripPrefixes(std::string_view name, std::span<const std::string> prefixes);

struct PrefixDifference {
  // One of them may be empty.
  std::string in_a;
  std::string in_b;
  // How many on each side.
  int64_t names = 0;
};

// Finds the prefixes that keep the most names of `a` from those of `b`, and removes those names.
std::optional<PrefixDifference> TakePrefixDifference(std::vector<std::string>& a,
                                                     std::vector<std::string>& b);

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_COMMANDS_PREFIXES_H_
