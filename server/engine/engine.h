// What the calls of one server share: the workers, the memory, the resident arrays and the files.

#ifndef WARPFOLD_SERVER_ENGINE_ENGINE_H_
#define WARPFOLD_SERVER_ENGINE_ENGINE_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/backend/backend.h"
#include "kernels/backend/memory_budget.h"
#include "server/engine/inputs/files.h"
#include "server/engine/scheduling/scheduler.h"
#include "server/engine/scheduling/slice_sizes.h"
#include "server/engine/store/array_store.h"
#include "server/engine/store/uploads.h"

namespace warpfold::engine {

struct Options {
  int workers = 12;  // Each reads a file at one core's speed. With more, the bus is the limit.
  BatchLimits limits;
  // How long an idle worker polls for work before it sleeps. By default, only a GPU's does.
  std::optional<std::chrono::microseconds> poll;
  SliceSizes slices;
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

  // Names this engine among all others, past and present.
  const std::string& instance() const { return store_.instance(); }

  Scheduler& scheduler() { return scheduler_; }
  const Scheduler& scheduler() const { return scheduler_; }
  ArrayStore& store() { return store_; }
  const ArrayStore& store() const { return store_; }
  Uploads& uploads() { return uploads_; }
  const Uploads& uploads() const { return uploads_; }
  const DataRoots& data_roots() const { return data_roots_; }
  const SliceSizes& slices() const { return slices_; }

  const core::BackendInfo& backend() const { return backend_.info(); }
  core::Backend& device() { return backend_; }
  core::MemoryBudget& budget() { return budget_; }
  const core::MemoryBudget& budget() const { return budget_; }

  // How much of budget() all calls together may spend on reading files ahead. They lease from both.
  core::MemoryBudget& prefetch_budget() { return prefetch_budget_; }

 private:
  Engine(core::Backend& backend, const Options& options, DataRoots data_roots);

  core::Backend& backend_;
  const SliceSizes slices_;
  const DataRoots data_roots_;
  core::MemoryBudget budget_;
  core::MemoryBudget prefetch_budget_;
  ArrayStore store_;
  Uploads uploads_;
  Scheduler scheduler_;  // Last, so that every task has ended before the rest goes.
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_ENGINE_H_
