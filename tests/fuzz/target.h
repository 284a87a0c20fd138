// What a fuzz target defines, and how it reports a finding.

#ifndef WARPFOLD_TESTS_FUZZ_TARGET_H_
#define WARPFOLD_TESTS_FUZZ_TARGET_H_

#include <string>
#include <string_view>
#include <vector>

namespace warpfold::fuzz {

// Tries any bytes at all. Returns whether the product accepted them.
bool Try(std::string_view input);

// Inputs to start from. The product must accept each, so that they cannot go stale.
std::vector<std::string> Seeds();

// Aborts, which is a finding, unless the claim holds.
void Require(bool holds, std::string_view claim);

}  // namespace warpfold::fuzz

#endif  // WARPFOLD_TESTS_FUZZ_TARGET_H_
