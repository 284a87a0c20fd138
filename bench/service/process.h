// Servers in processes of their own, so that none shares threads or a heap with its client.

#ifndef WARPFOLD_BENCH_SERVICE_PROCESS_H_
#define WARPFOLD_BENCH_SERVICE_PROCESS_H_

#include <sys/types.h>

#include <string>
#include <vector>

namespace warpfold::bench {

// The child writes its address and a newline to kReadyFd, and closes it. It exits at end-of-file on
// kParentFd, so it ends with this process, however that ends.
inline constexpr int kParentFd = 0;
inline constexpr int kReadyFd = 3;

class ServerProcess {
 public:
  // Returns once the server is ready. `command` begins with the program's path.
  explicit ServerProcess(std::vector<std::string> command);
  ~ServerProcess();
  ServerProcess(const ServerProcess&) = delete;
  ServerProcess& operator=(const ServerProcess&) = delete;

  const std::string& address() const { return address_; }

 private:
  pid_t pid_ = -1;
  int lifeline_ = -1;
  std::string address_;
};

}  // namespace warpfold::bench

#endif  // WARPFOLD_BENCH_SERVICE_PROCESS_H_
