#include "server/engine/engine.h"

#include <fmt/core.h>

#include <random>
#include <utility>

#include "kernels/types/float_mode.h"
#include "kernels/types/status_macros.h"
#include "server/engine/memory.h"
#include "server/engine/sweep.h"

namespace warpfold::engine {
namespace {

// Waking a thread takes longer than the GPU needs for a small call. This outlasts the gap between
// the calls of a nearby caller that waits for each.
constexpr std::chrono::microseconds kGpuPoll(1000);

Load LoadOf(std::span<const core::BatchItem> tasks) {
  Load load = {.tasks = std::ssize(tasks)};
  for (const core::BatchItem& task : tasks) {
    const core::Arrays arrays(task.layout());
    for (int i = 0; i < core::Arrays::kCount; ++i) {
      load.bytes = core::SaturatingSum(load.bytes, arrays[i].Size(task.origin, task.count));
    }
  }
  return load;
}

bool ReadsFiles(const core::BatchItem& task) {
  return task.a.may_wait() || task.b.may_wait() || task.filter.may_wait();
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
  if (!options.poll && backend.memory_bytes > 0) options.poll = kGpuPoll;
  return options;
}

// The tasks of one work are of different requests. A chunk of a stream is a work by itself, and
// shares its plan with the other chunks.
class RequestCounter {
 public:
  void Add(std::span<const core::BatchItem> tasks) {
    if (tasks.size() == 1) return lone_.push_back(&tasks[0].state->plan());
    others_ += std::ssize(tasks);
  }

  // Starts afresh.
  int64_t Take() {
    std::ranges::sort(lone_);
    const int64_t count = std::ranges::unique(lone_).begin() - lone_.begin();
    lone_.clear();
    return count + std::exchange(others_, 0);
  }

 private:
  std::vector<const core::Plan*> lone_;
  int64_t others_ = 0;
};

constexpr const char* kDeviceFault = "warpfold/device-fault";

absl::Status AsDeviceFault(absl::Status status) {
  status.SetPayload(kDeviceFault, {});
  return status;
}

}  // namespace

bool IsDeviceFault(const absl::Status& status) {
  return status.GetPayload(kDeviceFault).has_value();
}

bool IsRefusal(const absl::Status& status) {
  return absl::IsInvalidArgument(status) || absl::IsOutOfRange(status) ||
         absl::IsResourceExhausted(status) || absl::IsUnavailable(status) ||
         absl::IsNotFound(status) || absl::IsPermissionDenied(status) ||
         absl::IsFailedPrecondition(status) || absl::IsAborted(status);
}

absl::StatusOr<std::unique_ptr<Engine>> Engine::Start(core::Backend& backend,
                                                      const Options& options) {
  if (options.workers < 1) {
    return absl::InvalidArgumentError(
        fmt::format("the engine needs at least 1 worker, not {}", options.workers));
  }
  WARPFOLD_ASSIGN_OR_RETURN(DataRoots roots, DataRoots::Create(options.data_roots));
  std::unique_ptr<Engine> engine(
      new Engine(backend, Settle(options, backend.info()), std::move(roots)));
  for (int i = 0; i < options.workers; ++i) {
    absl::StatusOr<std::unique_ptr<core::Worker>> made = backend.NewWorker();
    if (!made.ok()) return made.status();
    const bool runs_steps = i > 0 || options.workers == 1;
    engine->threads_.emplace_back([self = engine.get(), worker = *std::move(made), runs_steps] {
      self->Serve(*worker, runs_steps);
    });
  }
  return engine;
}

Engine::Engine(core::Backend& backend, const Options& options, DataRoots data_roots)
    : backend_(backend),
      slices_(options.slices),
      data_roots_(std::move(data_roots)),
      budget_(options.memory_bytes, "--memory-mib"),
      store_(backend, options.store, NewInstanceName()),
      uploads_(backend, store_),
      batcher_(options.limits, options.poll.value_or(std::chrono::microseconds(0))) {}

Engine::~Engine() { batcher_.Close(); }

void Engine::Submit(Work& work) {
  const Load load = LoadOf(work.tasks());
  if (load.bytes > slices_.outside_bytes || std::ranges::any_of(work.tasks(), ReadsFiles)) {
    return Sweep(*this, work);
  }
  batcher_.Push({.work = &work, .since = Clock::now()}, load);
}

void Engine::Submit(Work& work, Step step) {
  batcher_.PushSlow({.work = &work, .since = Clock::now(), .step = std::move(step)});
}

void Engine::Serve(core::Worker& worker, bool runs_steps) {
  const core::StandardFloatMode mode;
  std::vector<Queued> batch;
  std::vector<Queued> wanted;
  std::vector<core::BatchItem> tasks;
  RequestCounter counter;
  while (batcher_.Take(batch, runs_steps)) {
    wanted.clear();
    tasks.clear();
    for (const Queued& queued : batch) {
      if (queued.work->Abandoned()) {
        queued.work->Done(absl::CancelledError("the call was cancelled"), {});
        continue;
      }
      const std::span<const core::BatchItem> more = queued.work->tasks();
      tasks.insert(tasks.end(), more.begin(), more.end());
      counter.Add(more);
      wanted.push_back(queued);
    }

    if (wanted.empty()) continue;
    const Step& step = wanted.front().step;  // One that has a step is alone.
    const int64_t requests = std::max<int64_t>(counter.Take(), step ? 1 : 0);
    const Clock::time_point start = Clock::now();
    ++busy_;
    const absl::Status status = step ? Run(worker, step) : Run(worker, tasks, requests);
    --busy_;
    const Clock::duration computing = Clock::now() - start;
    for (const Queued& queued : wanted) {
      queued.work->Done(
          status, {.batch_size = requests, .queued = start - queued.since, .computing = computing});
    }
  }
}

absl::Status Engine::Run(core::Worker& worker, std::span<const core::BatchItem> tasks,
                         int64_t requests) {
  if (lost_ || tasks.empty()) return health();
  const absl::Status status = worker.ReduceBatch(tasks).status();
  return status.ok() ? health() : DeviceFault(status, requests);
}

// A step runs even on a lost device, because it may be the one that frees its request's memory.
absl::Status Engine::Run(core::Worker& worker, const Step& step) {
  const absl::Status status = step(worker);
  if (lost_) return loss_;
  return status.ok() || IsRefusal(status) ? status : DeviceFault(status, 1);
}

absl::Status Engine::DeviceFault(const absl::Status& status, int64_t requests) {
  Probe();
  if (lost_) return loss_;
  // The callers did nothing wrong, so another try, or another server, may succeed. That holds too
  // for requests that ran out of memory together.
  const bool too_large = absl::IsResourceExhausted(status) && requests == 1;
  return AsDeviceFault(
      {too_large ? status.code() : absl::StatusCode::kUnavailable,
       fmt::format("the {} back end failed: {}", backend().name, std::string(status.message()))});
}

void Engine::Probe() {
  if (lost_) return;
  const absl::StatusOr<int64_t> in_use = backend_.Probe();
  if (in_use.ok()) {
    device_bytes_in_use_ = *in_use;
    return;
  }
  std::call_once(losing_, [&] {
    loss_ =
        absl::UnavailableError(fmt::format("the {} back end has lost its device: {}",
                                           backend().name, std::string(in_use.status().message())));
    lost_ = true;
    if (on_loss_) on_loss_(loss_);
  });
}

}  // namespace warpfold::engine
