#include "tests/support/backends.h"

#include <cstdlib>
#include <memory>
#include <string_view>

#include "kernels/cpu/cpu_backend.h"
#include "kernels/cuda/runtime/cuda_backend.h"

namespace warpfold::test {
namespace {

using MaybeBackend = absl::StatusOr<std::unique_ptr<core::Backend>>;

const MaybeBackend& Shared(std::string_view name) {
  if (name == "cuda") {
    static const auto* const gpu = new MaybeBackend(cuda::NewBackend({}));
    return *gpu;
  }
  // More than one thread on any machine, so that the tests cross the cuts between threads.
  static const auto* const host = new MaybeBackend(cpu::NewBackend({.threads = 4}));
  return *host;
}

bool GpuRequired() {
  const char* value = std::getenv("WARPFOLD_REQUIRE_GPU");
  return value != nullptr && std::string_view(value) == "1";
}

}  // namespace

void BackendTest::SetUp() {
  const MaybeBackend& shared = Shared(GetParam());
  if (!shared.ok()) {
    ASSERT_FALSE(GpuRequired()) << "WARPFOLD_REQUIRE_GPU is set: " << shared.status();
    GTEST_SKIP() << shared.status().message();
  }
  backend_ = shared->get();
}

}  // namespace warpfold::test
