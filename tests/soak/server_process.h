// The server under a soak, and what can be seen of it from outside. Every failure throws.

#ifndef WARPFOLD_TESTS_SOAK_SERVER_PROCESS_H_
#define WARPFOLD_TESTS_SOAK_SERVER_PROCESS_H_

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace warpfold::soak {

// The warpfold-server beside this program, on free loopback ports. It ends with this process,
// however that ends.
class ServerProcess {
 public:
  // Returns once it is serving. It follows `flags`, and none of the WARPFOLD_* variables.
  explicit ServerProcess(const std::vector<std::string>& flags);
  ~ServerProcess();
  ServerProcess(const ServerProcess&) = delete;
  ServerProcess& operator=(const ServerProcess&) = delete;

  const std::string& address() const { return address_; }

  double ResidentMiB() const { return StatusMiB("VmRSS:"); }
  double PeakResidentMiB() const { return StatusMiB("VmHWM:"); }

  // The samples on /metrics, by name. Those that differ only in their labels are added up.
  std::map<std::string, double> Metrics() const;

  // Sends SIGTERM, and returns whether the server then exited with 0.
  bool Stop();

 private:
  double StatusMiB(const std::string& field) const;

  pid_t pid_ = -1;
  int channel_ = -1;  // The server announces itself here, and exits when it is closed.
  std::string address_;
  uint16_t metrics_port_ = 0;
};

}  // namespace warpfold::soak

#endif  // WARPFOLD_TESTS_SOAK_SERVER_PROCESS_H_
