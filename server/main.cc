// warpfold-server. This is the only file of the server that names a back end.

#include <cstdint>
#include <cstdlib>

#include "kernels/cpu/cpu_backend.h"
#include "kernels/cuda/runtime/cuda_backend.h"
#include "server/program.h"

int main(int argc, char** argv) {
  // Streams share the GPU's queues, 8 by default. In a shared queue, an urgent stream would wait
  // for the others in spite of its priority. CUDA reads this when it starts.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", /*overwrite=*/0);

  using warpfold::server::Flags;
  const auto gpu = [](const Flags& flags) {
    return warpfold::cuda::NewBackend(
        {.device = flags.device, .staging_bytes = int64_t{flags.staging_mib} << 20});
  };
  const auto cpu = [](const Flags& flags) {
    return warpfold::cpu::NewBackend({.threads = flags.cpu_threads});
  };
  return warpfold::server::Main(argc, argv, {.gpu = gpu, .cpu = cpu});
}
