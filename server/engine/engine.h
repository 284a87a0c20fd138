// Runs work on a fixed pool of workers, one thread each.
//
// A worker owns its stream and its pinned buffer, and stages data only while it runs. So the
// workers are both pools, and a caller that waits on the network holds a part of neither.

#ifndef WARPFOLD_SERVER_ENGINE_ENGINE_H_
#define WARPFOLD_SERVER_ENGINE_ENGINE_H_

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/backend/backend.h"
#include "kernels/backend/memory_budget.h"
#include "server/engine/array_store.h"
#include "server/engine/batcher.h"
#include "server/engine/files.h"
#include "server/engine/slices.h"
#include "server/engine/uploads.h"

namespace warpfold::engine {

// How some work was served.
struct Execution {
  int64_t batch_size = 0;  // The most requests that shared a run with it, itself included.
  std::chrono::duration<double> queued{};
  std::chrono::duration<double> computing{};

  void Add(const Execution& other) {
    batch_size = std::max(batch_size, other.batch_size);
    queued += other.queued;
    computing += other.computing;
  }
};

// Tasks that end together. Unless they are large or read files, they run together too, on one
// worker.
class Work {
 public:
  virtual ~Work() = default;

  // No other work in the engine may share their states. With none, Done() still runs on a worker.
  virtual std::span<const core::BatchItem> tasks() const = 0;

  // Asked just before each run. True drops the work, which then ends as CANCELLED.
  virtual bool Abandoned() const = 0;

  // Called once for each submission, on a worker's thread, when the device is done with the tasks.
  // It may destroy the work, or submit it again. A fault of the device is UNAVAILABLE, or
  // RESOURCE_EXHAUSTED if this work alone ran it out of memory.
  virtual void Done(const absl::Status& status, const Execution& execution) = 0;
};

// A part of a call that is no task, such as a grouped reduction or a copy. It has a worker to
// itself while it runs.
using Step = std::function<absl::Status(core::Worker&)>;

// Whether a step's error concerns only its request, and is no fault of the device.
bool IsRefusal(const absl::Status& status);

// Whether work ended with this status because the device failed under it.
bool IsDeviceFault(const absl::Status& status);

struct Options {
  int workers = 12;  // Each reads a file at one core's speed. With more, the bus is the limit.
  BatchLimits limits;
  // How long an idle worker polls for work before it sleeps. By default, only a GPU's does.
  std::optional<std::chrono::microseconds> poll;
  Slices slices;
  int64_t memory_bytes = 0;  // For all requests together; 0 is as in DivideMemory().
  StoreOptions store;
  std::vector<std::string> data_roots;
};

// Thread-safe.
class Engine {
 public:
  // The back end must outlive the engine.
  static absl::StatusOr<std::unique_ptr<Engine>> Start(core::Backend& backend,
                                                       const Options& options);

  // Waits for all the work that was submitted.
  ~Engine();

  // Never blocks, and never calls Done() itself.
  void Submit(Work& work);

  // The same, but runs the step in place of the work's tasks. Done() gets a refusal as it is. With
  // two workers or more, one runs no steps, so they cannot hold up other work however long they
  // take.
  void Submit(Work& work, Step step);

  // Runs the work's tasks as they are, alone, on a worker that runs steps.
  void SubmitSlice(Work& work) { Submit(work, nullptr); }

  // Names this engine among all others, past and present.
  const std::string& instance() const { return store_.instance(); }

  ArrayStore& store() { return store_; }
  const ArrayStore& store() const { return store_; }
  Uploads& uploads() { return uploads_; }
  const Uploads& uploads() const { return uploads_; }
  const DataRoots& data_roots() const { return data_roots_; }
  const Slices& slices() const { return slices_; }

  const core::BackendInfo& backend() const { return backend_.info(); }
  core::Backend& device() { return backend_; }
  core::MemoryBudget& budget() { return budget_; }
  const core::MemoryBudget& budget() const { return budget_; }
  int workers() const { return static_cast<int>(threads_.size()); }

  // How many submissions wait for a worker.
  int64_t queued() const { return batcher_.size(); }

  // How many workers are running work.
  int busy() const { return busy_; }

  // Asks whether the device is lost for good. The engine does so itself after each fault.
  void Probe();

  // As of the last probe.
  int64_t device_bytes_in_use() const { return device_bytes_in_use_; }

  // OK until a probe fails. From then on it is UNAVAILABLE, and all work ends with it.
  absl::Status health() const { return lost_ ? loss_ : absl::OkStatus(); }

  // Has `notify` called once, with health(), by the thread whose probe fails. Set it before any
  // work or probe.
  void OnLoss(std::function<void(const absl::Status&)> notify) { on_loss_ = std::move(notify); }

 private:
  using Clock = std::chrono::steady_clock;

  struct Queued {
    Work* work;
    Clock::time_point since;
    Step step;
  };

  Engine(core::Backend& backend, const Options& options, DataRoots data_roots);

  void Serve(core::Worker& worker, bool runs_steps);
  absl::Status Run(core::Worker& worker, std::span<const core::BatchItem> tasks, int64_t requests);
  absl::Status Run(core::Worker& worker, const Step& step);
  absl::Status DeviceFault(const absl::Status& status, int64_t requests);

  core::Backend& backend_;
  const Slices slices_;
  const DataRoots data_roots_;
  core::MemoryBudget budget_;
  ArrayStore store_;
  Uploads uploads_;
  Batcher<Queued> batcher_;
  std::atomic<int> busy_ = 0;
  std::atomic<int64_t> device_bytes_in_use_ = 0;
  std::function<void(const absl::Status&)> on_loss_;
  std::once_flag losing_;
  absl::Status loss_;  // Written once, before `lost_`.
  std::atomic<bool> lost_ = false;
  std::vector<std::jthread> threads_;  // Last, so that they end first.
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_ENGINE_H_
