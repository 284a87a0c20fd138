// The command line and environment of warpfold-server.

#ifndef WARPFOLD_SERVER_FLAGS_H_
#define WARPFOLD_SERVER_FLAGS_H_

#include <chrono>
#include <string>
#include <variant>
#include <vector>

#include "server/log.h"
#include "server/preload.h"
#include "server/rpc/server.h"
#include "server/security_files.h"

namespace warpfold::server {

struct Flags {
  rpc::ServerOptions server;  // With the contents of the token and TLS files.
  SecurityFiles security_files;
  std::vector<Preload> preloads;
  std::string backend = "auto";
  int device = 0;
  int staging_mib = 8;
  int cpu_threads = 0;
  std::chrono::milliseconds drain = std::chrono::seconds(10);
  log::Level log_level = log::Level::kInfo;
  log::Format log_format = log::Format::kText;
  int ready_fd = -1;
  int parent_fd = -1;
};

// The checked flags, or the status to exit with once the help, version or complaint is printed.
std::variant<Flags, int> ParseFlags(int argc, char** argv);

}  // namespace warpfold::server

#endif  // WARPFOLD_SERVER_FLAGS_H_
