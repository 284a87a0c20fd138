// A part of a job that several workers do at once.

#ifndef WARPFOLD_SERVER_ENGINE_CALLS_FANOUT_H_
#define WARPFOLD_SERVER_ENGINE_CALLS_FANOUT_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "absl/status/status.h"
#include "server/engine/scheduling/scheduler.h"
#include "server/engine/scheduling/task.h"

namespace warpfold::engine {

// It is finished when it has no task to give and none is running. It is called as a Job is.
class Fanout {
 public:
  virtual ~Fanout() = default;

  // The next task that may start now.
  virtual std::optional<Task> Next() = 0;

  // The task with this id has succeeded. No id is negative.
  virtual void Done(int id) = 0;
};

// Does something with `count` things from `first` on. Several workers call it at once.
using SliceAction = std::function<absl::Status(core::Worker&, int64_t first, int64_t count)>;

// Covers `total` things in slices of `length`, as many at once as the scheduler's width allows.
std::unique_ptr<Fanout> EachSlice(const Scheduler& scheduler, int64_t total, int64_t length,
                                  SliceAction action);

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_CALLS_FANOUT_H_
