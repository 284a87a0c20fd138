// Small requests that between them use every part of the encoding.

#ifndef WARPFOLD_TESTS_KERNELS_PARTIAL_SPECIMENS_H_
#define WARPFOLD_TESTS_KERNELS_PARTIAL_SPECIMENS_H_

#include <map>
#include <string>

#include "tests/kernels/partial/parts.h"

namespace warpfold::test {

// By name. Each has the shape [4, 3]. version1.txt holds their states, so none may change.
std::map<std::string, Request> Specimens();

// Row 0, and the other rows.
inline Request Head(const Request& specimen) { return CutOut(specimen, {0, 0}, {1, 3}); }
inline Request Tail(const Request& specimen) { return CutOut(specimen, {1, 0}, {3, 3}); }

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_KERNELS_PARTIAL_SPECIMENS_H_
