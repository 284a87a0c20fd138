// A back end whose runs a test can hold, watch and break.

#ifndef WARPFOLD_TESTS_SERVER_GATED_BACKEND_H_
#define WARPFOLD_TESTS_SERVER_GATED_BACKEND_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "kernels/backend/backend.h"

namespace warpfold::test {

// Passes everything on to a real back end. Thread-safe. Open the gate before the engine stops.
class GatedBackend final : public core::Backend {
 public:
  struct Record {
    int64_t items = 0;
    core::BatchStats stats;
    bool urgent = false;
  };

  // What a worker does besides batches.
  enum class Pass : uint8_t { kFileRead, kOrder };

  explicit GatedBackend(core::Backend& inner) : inner_(inner) {}

  // Makes runs wait before they start: all of them, or those whose first item is at `origin`.
  void Close(std::optional<int64_t> origin = std::nullopt);
  void Open();

  // Returns once this many runs wait at the gate.
  void AwaitHeld(int runs);

  // Has a worker call `hook` before it stages a part of a file, and before each Sweep(), Map() or
  // Sort(). Set it only while no task is queued or running.
  void BeforeEachPass(std::function<void(Pass)> hook) { hook_ = std::move(hook); }

  // Makes every run fail, until it is called with OK.
  void FailWith(absl::Status status);

  // The same for new workers and buffers, which fail with RESOURCE_EXHAUSTED.
  void RunOutOfMemory(bool out = true);

  // Makes every run and probe fail for good.
  void LoseDevice();

  // The runs that succeeded or were cancelled, in the order that they ended.
  std::vector<Record> records() const;

  // The most items that were ever inside ReduceBatch() together.
  int64_t peak_items() const;

  // How many buffers have been asked for.
  int64_t allocations() const { return allocations_; }

  const core::BackendInfo& info() const override { return inner_.info(); }
  absl::StatusOr<std::unique_ptr<core::Worker>> NewWorker() override;
  absl::StatusOr<std::unique_ptr<core::Buffer>> Upload(std::span<const std::byte> data) override {
    return inner_.Upload(data);
  }
  absl::StatusOr<int64_t> Probe() override;
  absl::StatusOr<std::unique_ptr<core::Buffer>> Allocate(int64_t bytes) override;

 private:
  class GatedWorker;

  absl::StatusOr<core::BatchStats> Admit(core::Worker& worker, bool urgent,
                                         std::span<const core::BatchItem> items);

  core::Backend& inner_;
  std::function<void(Pass)> hook_ = [](Pass /*pass*/) {};
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  bool closed_ = false;
  std::optional<int64_t> only_origin_;
  int held_ = 0;
  int64_t items_ = 0;
  int64_t peak_items_ = 0;
  absl::Status failure_;
  std::atomic<bool> out_of_memory_ = false;
  std::atomic<int64_t> allocations_ = 0;
  std::atomic<bool> lost_ = false;
  std::vector<Record> records_;
};

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_SERVER_GATED_BACKEND_H_
