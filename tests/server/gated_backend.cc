#include "tests/server/gated_backend.h"
#include "tests/support/forwarding_worker.h"

#include <algorithm>
#include <utility>

namespace warpfold::test {

class GatedBackend::GatedWorker final : public ForwardingWorker {
 public:
  GatedWorker(GatedBackend& gate, std::unique_ptr<core::Worker> inner)
      : ForwardingWorker(std::move(inner)), gate_(gate) {}

  absl::StatusOr<core::BatchStats> ReduceBatch(std::span<const core::BatchItem> tasks) override {
    return gate_.Pass(inner(), tasks);
  }

 private:
  GatedBackend& gate_;
};

void GatedBackend::Close(std::optional<int64_t> origin) {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  only_origin_ = origin;
}

void GatedBackend::Open() {
  const std::lock_guard lock(mutex_);
  closed_ = false;
  changed_.notify_all();
}

void GatedBackend::AwaitHeld(int runs) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return held_ >= runs; });
}

void GatedBackend::FailWith(absl::Status status) {
  const std::lock_guard lock(mutex_);
  failure_ = std::move(status);
}

void GatedBackend::RunOutOfMemory(bool out) { out_of_memory_ = out; }

void GatedBackend::LoseDevice() {
  lost_ = true;
  FailWith(absl::InternalError("the device fell off the bus"));
}

absl::StatusOr<int64_t> GatedBackend::Probe() {
  if (lost_) return absl::InternalError("the device fell off the bus");
  return inner_.Probe();
}

absl::StatusOr<std::unique_ptr<core::Buffer>> GatedBackend::Allocate(int64_t bytes) {
  ++allocations_;
  if (out_of_memory_) return absl::ResourceExhaustedError("no memory for a buffer");
  return inner_.Allocate(bytes);
}

std::vector<GatedBackend::Record> GatedBackend::records() const {
  const std::lock_guard lock(mutex_);
  return records_;
}

int64_t GatedBackend::peak_tasks() const {
  const std::lock_guard lock(mutex_);
  return peak_tasks_;
}

absl::StatusOr<std::unique_ptr<core::Worker>> GatedBackend::NewWorker() {
  if (out_of_memory_) return absl::ResourceExhaustedError("no memory for a worker");
  absl::StatusOr<std::unique_ptr<core::Worker>> worker = inner_.NewWorker();
  if (!worker.ok()) return worker;
  return std::make_unique<GatedWorker>(*this, *std::move(worker));
}

absl::StatusOr<core::BatchStats> GatedBackend::Pass(core::Worker& worker,
                                                    std::span<const core::BatchItem> tasks) {
  const auto barred = [&] {
    return closed_ && (!only_origin_ || only_origin_ == tasks.front().origin);
  };
  std::unique_lock lock(mutex_);
  tasks_ += std::ssize(tasks);
  peak_tasks_ = std::max(peak_tasks_, tasks_);
  ++held_;
  changed_.notify_all();
  changed_.wait(lock, [&] { return !barred(); });
  --held_;
  const absl::Status failure = failure_;

  lock.unlock();
  absl::StatusOr<core::BatchStats> stats = failure.ok() ? worker.ReduceBatch(tasks) : failure;
  lock.lock();
  tasks_ -= std::ssize(tasks);
  if (stats.ok()) records_.push_back({.tasks = std::ssize(tasks), .stats = *stats});
  return stats;
}

}  // namespace warpfold::test
