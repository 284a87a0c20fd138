// The command line and environment of warpfold-server.

#ifndef WARPFOLD_SERVER_FLAGS_H_
#define WARPFOLD_SERVER_FLAGS_H_

#include <string>
#include <variant>
#include <vector>

#include "server/log.h"

namespace warpfold::server {

struct Flags {
  std::vector<std::string> listen;
  std::string backend = "auto";
  int device = 0;
  int streams = 8;
  int staging_mib = 8;
  int memory_mib = 0;
  int cpu_threads = 0;
  log::Level log_level = log::Level::kInfo;
  int ready_fd = -1;
  int parent_fd = -1;
};

// The checked flags, or the status to exit with once the help, version or complaint is printed.
std::variant<Flags, int> ParseFlags(int argc, char** argv);

}  // namespace warpfold::server

#endif  // WARPFOLD_SERVER_FLAGS_H_
