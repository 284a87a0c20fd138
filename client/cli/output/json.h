// What --json prints.

#ifndef WARPFOLD_CLIENT_CLI_OUTPUT_JSON_H_
#define WARPFOLD_CLIENT_CLI_OUTPUT_JSON_H_

#include <string>

#include "client/cli/output/formatting.h"
#include "nlohmann/json.hpp"

namespace warpfold::cli {

using Json = nlohmann::ordered_json;

// A float that is not finite becomes a string.
Json ToJson(const Cell& value);

// On one line, and safe to show on a terminal.
std::string Dump(const Json& json);

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_OUTPUT_JSON_H_
