// warpfold-server with a "GPU" that is really the CPU, and that fails as the variable FAULT says:
//   workers  no worker can be made
//   lose   the device is lost during the first run
//   hang   the same, and that run never ends
//   ipv6   the host has no IPv6

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <memory>
#include <string>
#include <thread>

#include "kernels/cpu/cpu_backend.h"
#include "server/program.h"
#include "tests/server/gated_backend.h"

namespace {

std::string Fault() {
  const char* const variable = std::getenv("FAULT");
  return variable != nullptr ? variable : "";
}

}  // namespace

// It takes the place of the C library's, for every library in the process.
// NOLINTNEXTLINE(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" int socket(int family, int type, int protocol) noexcept {
  if (family != AF_INET6 || Fault() != "ipv6") {
    return static_cast<int>(syscall(SYS_socket, family, type, protocol));
  }
  errno = EAFNOSUPPORT;
  return -1;
}

int main(int argc, char** argv) {
  using warpfold::server::Flags;
  const std::string fault = Fault();
  const auto cpu = [](const Flags& /*flags*/) { return warpfold::cpu::NewBackend({.threads = 1}); };

  std::unique_ptr<warpfold::core::Backend> inner;
  const auto gpu = [&](const Flags& flags) {
    inner = cpu(flags);
    auto gate = std::make_unique<warpfold::test::GatedBackend>(*inner);
    gate->RunOutOfMemory(fault == "workers");
    if (fault == "lose" || fault == "hang") {
      gate->Close();
      std::thread([device = gate.get(), hang = fault == "hang"] {
        device->AwaitHeld(1);
        device->LoseDevice();
        if (!hang) device->Open();
      }).detach();
    }
    return gate;
  };
  return warpfold::server::Main(argc, argv, {.gpu = gpu, .cpu = cpu});
}
