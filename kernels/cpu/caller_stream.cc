#include "kernels/cpu/caller_stream.h"

#include <map>
#include <mutex>

#include "kernels/cpu/cpu_backend.h"

namespace warpfold::cpu {
namespace {

core::Backend& SharedBackend(int threads) {
  static std::mutex mutex;
  // Never destroyed, since other threads may still be reducing as the process ends.
  static auto& backends = *new std::map<int, std::unique_ptr<core::Backend>>;
  const std::scoped_lock lock(mutex);
  std::unique_ptr<core::Backend>& backend = backends[threads];
  if (backend == nullptr) backend = NewBackend({.threads = threads});
  return *backend;
}

class CpuStream final : public core::CallerStream {
 public:
  explicit CpuStream(core::Backend& backend) : backend_(backend), worker_(*backend.NewWorker()) {}

  const core::BackendInfo& info() const override { return backend_.info(); }
  absl::StatusOr<std::unique_ptr<core::Buffer>> Allocate(int64_t bytes) override {
    return backend_.Allocate(bytes);
  }
  core::Worker& worker() override { return *worker_; }
  core::Heap& lasting() override { return backend_; }

 private:
  core::Backend& backend_;
  std::unique_ptr<core::Worker> worker_;
};

}  // namespace

std::unique_ptr<core::CallerStream> OpenStream(int threads) {
  return std::make_unique<CpuStream>(SharedBackend(threads));
}

}  // namespace warpfold::cpu
