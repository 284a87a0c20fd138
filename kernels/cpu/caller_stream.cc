#include "kernels/cpu/caller_stream.h"

#include <pthread.h>
#include <map>
#include <mutex>

#include "kernels/cpu/cpu_backend.h"

namespace warpfold::cpu {
namespace {

struct Backends {
  std::mutex mutex;
  std::map<int, std::unique_ptr<core::Backend>> by_threads;
  const Backends* before_fork = nullptr;  // Plans may still hold its memory.
};

core::Backend& SharedBackend(int threads) {
  // Never destroyed, since other threads may still be reducing as the process ends.
  static Backends* backends = [] {
    // A child of fork() has none of its parent's threads, and any of their locks may be held.
    pthread_atfork(nullptr, nullptr, [] { backends = new Backends{.before_fork = backends}; });
    return new Backends;
  }();
  const std::scoped_lock lock(backends->mutex);
  std::unique_ptr<core::Backend>& backend = backends->by_threads[threads];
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
