// Runs work on a fixed pool of lanes, one thread each.
//
// A lane owns its stream and its pinned buffer, and stages data only while it runs. So the lanes
// are both pools, and a caller that waits on the network holds a part of neither.

#ifndef WARPFOLD_SERVER_ENGINE_ENGINE_H_
#define WARPFOLD_SERVER_ENGINE_ENGINE_H_

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/core/backend.h"
#include "server/engine/batcher.h"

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

// Tasks that run together, on one lane.
class Work {
 public:
  virtual ~Work() = default;

  // No other work in the engine may share their states. With none, Done() still runs on a lane.
  virtual std::span<const core::Task> tasks() const = 0;

  // Asked just before the run. True drops the work, which then ends as CANCELLED.
  virtual bool Abandoned() const = 0;

  // Called once for each submission, on a lane's thread, when the device is done with the tasks.
  // It may destroy the work, or submit it again. A fault of the device is UNAVAILABLE, or
  // RESOURCE_EXHAUSTED if it ran out of memory.
  virtual void Done(const absl::Status& status, const Execution& execution) = 0;
};

struct Options {
  int lanes = 8;
  BatchLimits limits;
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

  const core::BackendInfo& backend() const { return backend_; }
  int lanes() const { return static_cast<int>(threads_.size()); }

  // How many submissions wait for a lane.
  int64_t queued() const { return batcher_.size(); }

 private:
  using Clock = std::chrono::steady_clock;

  struct Queued {
    Work* work;
    Clock::time_point since;
  };

  Engine(core::BackendInfo backend, const BatchLimits& limits);

  void Serve(core::Lane& lane);
  absl::Status Run(core::Lane& lane, std::span<const core::Task> tasks) const;

  const core::BackendInfo backend_;
  Batcher<Queued> batcher_;
  std::vector<std::jthread> threads_;  // Last, so that they end first.
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_ENGINE_H_
