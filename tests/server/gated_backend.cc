#include "tests/server/gated_backend.h"

#include <algorithm>
#include <utility>

namespace warpfold::test {

class GatedBackend::GatedLane final : public core::Lane {
 public:
  GatedLane(GatedBackend& gate, std::unique_ptr<core::Lane> inner)
      : gate_(gate), inner_(std::move(inner)) {}

  absl::StatusOr<core::RunStats> Run(std::span<const core::Task> tasks) override {
    return gate_.Pass(*inner_, tasks);
  }
  core::GroupKernels& groups() override { return inner_->groups(); }

 private:
  GatedBackend& gate_;
  std::unique_ptr<core::Lane> inner_;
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

absl::StatusOr<std::unique_ptr<core::Lane>> GatedBackend::NewLane() {
  if (out_of_memory_) return absl::ResourceExhaustedError("no memory for a lane");
  absl::StatusOr<std::unique_ptr<core::Lane>> lane = inner_.NewLane();
  if (!lane.ok()) return lane;
  return std::make_unique<GatedLane>(*this, *std::move(lane));
}

absl::StatusOr<core::RunStats> GatedBackend::Pass(core::Lane& lane,
                                                  std::span<const core::Task> tasks) {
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
  absl::StatusOr<core::RunStats> stats = failure.ok() ? lane.Run(tasks) : failure;
  lock.lock();
  tasks_ -= std::ssize(tasks);
  if (stats.ok()) records_.push_back({.tasks = std::ssize(tasks), .stats = *stats});
  return stats;
}

}  // namespace warpfold::test
