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
#include "server/engine/rights.h"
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

  // The same engine for callers that have only these rights: its store and its data roots refuse
  // the rest, so no job can reach further. It may outlast this one, but not be used then.
  std::unique_ptr<Engine> Restricted(const Rights& rights);

  // Names this engine among all others, past and present.
  const std::string& instance() const { return store_.instance(); }

  Scheduler& scheduler() { return shared_.scheduler; }
  const Scheduler& scheduler() const { return shared_.scheduler; }
  ArrayStore& store() { return store_; }
  const ArrayStore& store() const { return store_; }
  Uploads& uploads() { return shared_.uploads; }
  const Uploads& uploads() const { return shared_.uploads; }
  const DataRoots& data_roots() const { return data_roots_; }
  const SliceSizes& slices() const { return shared_.slices; }

  const core::BackendInfo& backend() const { return shared_.backend.info(); }
  core::Backend& device() { return shared_.backend; }
  core::MemoryBudget& budget() { return shared_.budget; }
  const core::MemoryBudget& budget() const { return shared_.budget; }

  // How much of budget() all calls together may spend on reading files ahead. They lease from both.
  core::MemoryBudget& prefetch_budget() { return shared_.prefetch_budget; }

 private:
  struct Shared {
    Shared(core::Backend& device, const Options& options);

    core::Backend& backend;
    const SliceSizes slices;
    core::MemoryBudget budget;
    core::MemoryBudget prefetch_budget;
    ArrayStore::Contents contents;
    const ArrayStore whole_store;
    Uploads uploads;
    Scheduler scheduler;  // Last, so that every task has ended before the rest goes.
  };

  Engine(Shared& shared, const DataRoots& data_roots, const Rights& rights);

  Shared& shared_;
  const DataRoots data_roots_;
  ArrayStore store_;
  std::unique_ptr<Shared> owned_;  // Null if it is restricted. Last, since tasks use the rest.
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_ENGINE_H_
