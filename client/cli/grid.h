// Lays out the results of a grouped reduction for people to read.

#ifndef WARPFOLD_CLIENT_CLI_GRID_H_
#define WARPFOLD_CLIENT_CLI_GRID_H_

#include <cstddef>
#include <optional>
#include <span>

#include "client/cli/output.h"
#include "warpfold/result.h"

namespace warpfold::cli {

// Prints results that share a shape of one axis or more. With one axis they make one table, with a
// column each. With more, each has a table whose columns are its last axis. Given a terminal's
// width, it leaves out the middle of a long or wide table, and then returns true.
bool PrintGrids(std::span<const Result> results, std::optional<size_t> terminal_width,
                Printer& printer);

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_GRID_H_
