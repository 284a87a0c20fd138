#include "kernels/cpu/cpu_backend.h"

#include <algorithm>
#include <new>
#include <thread>

#include "absl/strings/str_format.h"
#include "kernels/cpu/cpu_worker.h"
#include "kernels/cpu/simd_reduce.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/types/status_macros.h"

namespace warpfold::cpu {
namespace {

class CpuBuffer final : public core::Buffer {
 public:
  explicit CpuBuffer(std::byte* bytes) : bytes_(bytes) {}

  std::byte* data() const override { return bytes_.get(); }

 private:
  std::unique_ptr<std::byte[]> bytes_;
};

class CpuBackend final : public core::Backend {
 public:
  explicit CpuBackend(int threads)
      : info_{.name = "cpu",
              .device = absl::StrFormat("%s, %d thread%s", std::string(InstructionSet()), threads,
                                        threads == 1 ? "" : "s"),
              .groups = CpuWorker::kTuning},
        pool_(threads - 1) {}

  const core::BackendInfo& info() const override { return info_; }

  absl::StatusOr<int64_t> Probe() override { return 0; }

  absl::StatusOr<std::unique_ptr<core::Worker>> NewWorker() override {
    return std::make_unique<CpuWorker>(pool_);
  }

  absl::StatusOr<std::unique_ptr<core::Buffer>> Upload(std::span<const std::byte> data) override {
    WARPFOLD_ASSIGN_OR_RETURN(std::unique_ptr<core::Buffer> buffer, Allocate(std::ssize(data)));
    std::ranges::copy(data, buffer->data());
    return buffer;
  }

  absl::StatusOr<std::unique_ptr<core::Buffer>> Allocate(int64_t bytes) override {
    auto* const memory = new (std::nothrow) std::byte[bytes];
    if (memory == nullptr) {
      return absl::ResourceExhaustedError(absl::StrFormat("cannot allocate %d bytes", bytes));
    }
    return std::make_unique<CpuBuffer>(memory);
  }

 private:
  core::BackendInfo info_;
  ThreadPool pool_;
};

}  // namespace

std::unique_ptr<core::Backend> NewBackend(const BackendOptions& options) {
  const int cores = std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
  return std::make_unique<CpuBackend>(options.threads > 0 ? options.threads : cores);
}

}  // namespace warpfold::cpu
