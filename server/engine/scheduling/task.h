// What a worker does in one turn.

#ifndef WARPFOLD_SERVER_ENGINE_SCHEDULING_TASK_H_
#define WARPFOLD_SERVER_ENGINE_SCHEDULING_TASK_H_

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <span>

#include "absl/status/status.h"
#include "kernels/backend/worker.h"
#include "server/engine/scheduling/pace.h"

namespace warpfold::engine {

// Code that has a worker to itself while it runs, such as a slice of a grouped reduction or a copy.
// The device must be done with its work by the time it returns.
using Action = std::function<absl::Status(core::Worker&)>;

// Either items or an action. A task with neither still ends on a worker's thread.
struct Task {
  // Elements to take into states, which no other task may be using. If they are quick, they may
  // share a launch with the items of other calls.
  std::span<const core::BatchItem> items;
  int64_t bytes = 0;  // Of their arrays, if they are quick.
  Action action;
  Pace pace = Pace::kSlow;
  int id = 0;  // For its maker, to tell its tasks apart.
};

// How some tasks were served.
struct Execution {
  int64_t batch_size = 0;  // The most requests that shared a launch with one, its own included.
  std::chrono::duration<double> queued{};
  std::chrono::duration<double> computing{};

  void Add(const Execution& other) {
    batch_size = std::max(batch_size, other.batch_size);
    queued += other.queued;
    computing += other.computing;
  }
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_SCHEDULING_TASK_H_
