#include "tests/server/gated_backend.h"
#include "tests/support/forwarding_worker.h"

#include <algorithm>
#include <utility>

namespace warpfold::test {

class GatedBackend::GatedWorker final : public ForwardingWorker {
 public:
  GatedWorker(GatedBackend& gate, std::unique_ptr<core::Worker> inner)
      : ForwardingWorker(std::move(inner)), gate_(gate) {}

  absl::StatusOr<core::BatchStats> ReduceBatch(std::span<const core::BatchItem> items) override {
    return gate_.Admit(inner(), urgent_, items);
  }

  void SetUrgent(bool urgent) override {
    urgent_ = urgent;
    inner().SetUrgent(urgent);
  }

  absl::StatusOr<const std::byte*> Stage(core::Data data, int64_t bytes) override {
    if (data.may_wait()) gate_.hook_(Pass::kFileRead);
    return inner().Stage(data, bytes);
  }

  absl::Status Sweep(const core::Members& members, const core::SweepVisitor& visitor,
                     const core::Counters& counters) override {
    gate_.hook_(Pass::kOrder);
    return inner().Sweep(members, visitor, counters);
  }

  absl::Status Map(const core::MapFunction& function, int64_t count) override {
    gate_.hook_(Pass::kOrder);
    return inner().Map(function, count);
  }

  absl::Status Sort(core::SortWork& work, int bits) override {
    gate_.hook_(Pass::kOrder);
    return inner().Sort(work, bits);
  }

 private:
  GatedBackend& gate_;
  bool urgent_ = false;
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

int64_t GatedBackend::peak_items() const {
  const std::lock_guard lock(mutex_);
  return peak_items_;
}

absl::StatusOr<std::unique_ptr<core::Worker>> GatedBackend::NewWorker() {
  if (out_of_memory_) return absl::ResourceExhaustedError("no memory for a worker");
  absl::StatusOr<std::unique_ptr<core::Worker>> worker = inner_.NewWorker();
  if (!worker.ok()) return worker;
  return std::make_unique<GatedWorker>(*this, *std::move(worker));
}

absl::StatusOr<core::BatchStats> GatedBackend::Admit(core::Worker& worker, bool urgent,
                                                     std::span<const core::BatchItem> items) {
  const auto barred = [&] {
    return closed_ && (!only_origin_ || only_origin_ == items.front().origin);
  };
  std::unique_lock lock(mutex_);
  items_ += std::ssize(items);
  peak_items_ = std::max(peak_items_, items_);
  ++held_;
  changed_.notify_all();
  changed_.wait(lock, [&] { return !barred(); });
  --held_;
  const absl::Status failure = failure_;

  lock.unlock();
  absl::StatusOr<core::BatchStats> stats = failure.ok() ? worker.ReduceBatch(items) : failure;
  lock.lock();
  items_ -= std::ssize(items);
  if (stats.ok())
    records_.push_back({.items = std::ssize(items), .stats = *stats, .urgent = urgent});
  if (absl::IsCancelled(stats.status())) records_.push_back({.items = std::ssize(items)});
  return stats;
}

}  // namespace warpfold::test
