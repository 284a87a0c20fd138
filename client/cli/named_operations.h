// The operations as the command names them. On the wire an operation gives one array, so the
// command's topk and histogram each stand for several.

#ifndef WARPFOLD_CLIENT_CLI_NAMED_OPERATIONS_H_
#define WARPFOLD_CLIENT_CLI_NAMED_OPERATIONS_H_

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/output/json.h"
#include "client/cli/output/terminal.h"
#include "warpfold/result.h"

namespace warpfold::cli {

// Every operation that the command names.
std::vector<Op> NamedOps();

// Names joined by commas. One that is named twice counts once, since it is a key of the JSON.
absl::StatusOr<std::vector<Op>> ParseOps(const std::string& text);

// What to ask the server for.
std::vector<Op> WithParts(std::span<const Op> named);

// The object that holds the result of each named operation, with its parts joined. No result has
// more than one axis.
Json JsonResults(std::span<const Op> named, const Reply& reply);

// Prints the same for results of any shape, value by value, so that their size takes no memory.
void PrintJsonResults(std::span<const Op> named, const Reply& reply, Printer& printer);

// Fails if a result has no values, and yet too many empty lists to print.
absl::Status CheckPrintsAsJson(const Reply& reply);

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_NAMED_OPERATIONS_H_
