#include "server/engine/engine.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>
#include <utility>

#include "kernels/types/status_macros.h"
#include "server/engine/memory.h"

namespace warpfold::engine {
namespace {

// Waking a thread takes longer than the GPU needs for a small call. This outlasts the gap between
// the calls of a nearby caller that waits for each.
constexpr std::chrono::microseconds kGpuPoll(1000);

// Enough to keep every worker reading, and never so much that it crowds out requests.
int64_t PrefetchBytes(int64_t memory_bytes) {
  return std::min<int64_t>(memory_bytes / 8, 512 << 20);
}

// What large requests leave for small ones.
int64_t ReserveBytes(int64_t memory_bytes) {
  return std::min<int64_t>(memory_bytes / 8, 256 << 20);
}

std::string NewInstanceName() {
  std::random_device entropy;
  return fmt::format("{:016x}", std::uniform_int_distribution<uint64_t>()(entropy));
}

// Fills in the sizes that depend on the device.
Options Settle(Options options, const core::BackendInfo& backend) {
  const MemoryShares shares =
      DivideMemory(backend, {.requests = options.memory_bytes, .store = options.store.bytes});
  options.memory_bytes = shares.requests;
  options.store.bytes = shares.store;
  if (options.slices.resident_bytes == 0) {
    options.slices.resident_bytes = backend.memory_bytes > 0 ? int64_t{4} << 30 : 64 << 20;
  }
  options.slices.on_cpu = backend.memory_bytes == 0;
  if (!options.poll && backend.memory_bytes > 0) options.poll = kGpuPoll;
  return options;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Engine>> Engine::Start(core::Backend& backend,
                                                      const Options& options) {
  if (options.workers < 1) {
    return absl::InvalidArgumentError(
        fmt::format("the engine needs at least 1 worker, not {}", options.workers));
  }
  WARPFOLD_ASSIGN_OR_RETURN(DataRoots roots, DataRoots::Create(options.data_roots));
  auto shared = std::make_unique<Shared>(backend, Settle(options, backend.info()));
  std::unique_ptr<Engine> engine(new Engine(*shared, roots, {}));
  engine->owned_ = std::move(shared);
  WARPFOLD_RETURN_IF_ERROR(engine->scheduler().Start(options.workers));
  return engine;
}

std::unique_ptr<Engine> Engine::Restricted(const Rights& rights) {
  return std::unique_ptr<Engine>(new Engine(shared_, data_roots_, rights));
}

Engine::Engine(Shared& shared, const DataRoots& data_roots, const Rights& rights)
    : shared_(shared),
      data_roots_(data_roots.Within(rights.prefix)),
      store_(shared.contents, rights) {}

Engine::Shared::Shared(core::Backend& device, const Options& options)
    : backend(device),
      slices(options.slices),
      budget(options.memory_bytes, "--memory-mib", ReserveBytes(options.memory_bytes)),
      prefetch_budget(PrefetchBytes(options.memory_bytes)),
      contents(device, options.store, NewInstanceName()),
      whole_store(contents, {}),
      uploads(device, whole_store),
      scheduler(device, options.limits, options.poll.value_or(std::chrono::microseconds(0))) {}

}  // namespace warpfold::engine
