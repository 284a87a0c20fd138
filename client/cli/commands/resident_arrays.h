// What put, get, ls and rm share with other commands.

#ifndef WARPFOLD_CLIENT_CLI_COMMANDS_RESIDENT_ARRAYS_H_
#define WARPFOLD_CLIENT_CLI_COMMANDS_RESIDENT_ARRAYS_H_

#include "client/cli/output/json.h"
#include "warpfold/resident.h"

namespace warpfold::cli {

Json JsonOf(const ArrayInfo& array);

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_COMMANDS_RESIDENT_ARRAYS_H_
