// Callers that take all they can get, and what a small call then waits.

#ifndef WARPFOLD_TESTS_SOAK_CROWDS_H_
#define WARPFOLD_TESTS_SOAK_CROWDS_H_

#include <functional>
#include <string>
#include <vector>

namespace warpfold::soak {

// Prints a claim as passed or failed, and returns whether it holds.
using Judge = std::function<bool(bool holds, const std::string& claim)>;

// Starts a server with these flags. It times small calls on the idle server, and then beside each
// crowd in turn, each for this long. Only a failed or wrong small call fails it, never a time.
bool FaceCrowds(const std::vector<std::string>& server_flags, int seconds, int mebibytes,
                const Judge& judge);

}  // namespace warpfold::soak

#endif  // WARPFOLD_TESTS_SOAK_CROWDS_H_
