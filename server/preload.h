// Fills the store from files, before the server takes calls.

#ifndef WARPFOLD_SERVER_PRELOAD_H_
#define WARPFOLD_SERVER_PRELOAD_H_

#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "server/engine/engine.h"

namespace warpfold::server {

struct Preload {
  std::string name;
  std::string input;  // FILE or FILE:MEMBER, as the command line reads them.
};

// A file of rows (Parquet, Arrow or text) becomes a table, unless one column is named. Any other
// becomes an array. It returns a few words on what was loaded, or CANCELLED once `stop` says so.
absl::StatusOr<std::string> Load(engine::Engine& engine, const Preload& preload,
                                 const std::function<bool()>& stop);

}  // namespace warpfold::server

#endif  // WARPFOLD_SERVER_PRELOAD_H_
