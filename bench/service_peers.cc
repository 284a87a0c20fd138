#include "bench/service_peers.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <array>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

#include "absl/strings/numbers.h"
#include "bench/measure.h"

#ifdef WARPFOLD_HAS_CUDA
#include <cuda_runtime_api.h>
#endif

namespace warpfold::bench {
namespace {

// The shell's status for an unknown command, which the script also gives if it lacks PyTorch.
constexpr int kMissing = 127;

// It goes to the shell in single quotes.
constexpr std::string_view kTorchScript = R"(
import os, statistics, sys, time
try:
    import torch
except ImportError:
    sys.exit(127)
length, repeats = map(int, sys.argv[1:])
torch.set_num_threads(len(os.sched_getaffinity(0)))
period = torch.randn(min(length, 1 << 20))
copies = length // len(period)
values = period.repeat(copies)
expected = copies * period.double().sum().item()
times = []
for _ in range(repeats + 1):
    start = time.perf_counter()
    total = values.sum().item()
    times.append(time.perf_counter() - start)
    assert abs(total - expected) <= 1e-6 * length, (total, expected)
print(1000 * statistics.median(times[1:]) * length / len(values))
)";

}  // namespace

#ifdef WARPFOLD_HAS_CUDA

absl::StatusOr<std::function<void()>> MakePinnedCopy(size_t bytes) {
  if (int count = 0; cudaGetDeviceCount(&count) != cudaSuccess || count == 0) {
    return absl::UnavailableError("there is no usable GPU");
  }
  const auto check = [](cudaError_t error) {
    if (error != cudaSuccess) Die(cudaGetErrorString(error));
  };
  void* memory = nullptr;
  check(cudaMallocHost(&memory, bytes));
  const std::shared_ptr<void> host(memory, cudaFreeHost);
  check(cudaMalloc(&memory, bytes));
  const std::shared_ptr<void> device(memory, cudaFree);
  return [=] { check(cudaMemcpy(device.get(), host.get(), bytes, cudaMemcpyHostToDevice)); };
}

#else

absl::StatusOr<std::function<void()>> MakePinnedCopy(size_t /*bytes*/) {
  return absl::UnavailableError("this build has no CUDA");
}

#endif

absl::StatusOr<double> TimeTorchSum(size_t length, int repeats) {
  const std::string command = fmt::format("python3 -c '{}' {} {}", kTorchScript, length, repeats);
  FILE* output = popen(command.c_str(), "r");  // NOLINT(cert-env33-c,bugprone-command-processor)
  if (output == nullptr) Die("cannot run a shell");
  std::array<char, 64> line{};
  const bool answered = std::fgets(line.data(), line.size(), output) != nullptr;
  const int status = pclose(output);
  if (WIFEXITED(status) && WEXITSTATUS(status) == kMissing) {
    return absl::UnavailableError("there is no python3 that can import torch");
  }
  double ms = 0;
  if (status != 0 || !answered || !absl::SimpleAtod(line.data(), &ms)) Die("PyTorch's sum failed");
  return ms;
}

}  // namespace warpfold::bench
