// The engine alone, where a test decides exactly when each worker may run.

#include "server/engine/engine.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <latch>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "kernels/cpu/cpu_backend.h"
#include "server/engine/batcher.h"
#include "server/engine/memory.h"
#include "server/engine/stream_job.h"
#include "tests/server/engine_fixture.h"
#include "tests/server/gated_backend.h"

namespace warpfold::engine {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::SizeIs;

constexpr BatchLimits kLimits = {.small = {.bytes = 10, .tasks = 2},
                                 .batch = {.bytes = 25, .tasks = 4}};
constexpr Load kTiny = {.bytes = 1, .tasks = 1};
constexpr Load kLarge = {.bytes = 11, .tasks = 1};

// Queues items 0, 1, ... of these loads, and returns the batches that they make.
std::vector<std::vector<int>> Batches(const std::vector<Load>& loads) {
  Batcher<int> batcher(kLimits);
  int item = 0;
  for (const Load load : loads) batcher.Push(item++, load);
  batcher.Close();
  std::vector<std::vector<int>> batches;
  for (std::vector<int> batch; batcher.Take(batch);) batches.push_back(batch);
  return batches;
}

TEST(BatcherTest, TakesWhatIsQueuedUpToTheTaskLimit) {
  EXPECT_THAT(Batches(std::vector(5, kTiny)), ElementsAre(ElementsAre(0, 1, 2, 3), ElementsAre(4)));
}

TEST(BatcherTest, TakesWhatIsQueuedUpToTheByteLimit) {
  EXPECT_THAT(Batches({{10, 1}, {10, 1}, {5, 1}, kTiny}),
              ElementsAre(ElementsAre(0, 1, 2), ElementsAre(3)));
}

TEST(BatcherTest, LargeItemsGoOneAtATimeWhateverTheirSize) {
  EXPECT_THAT(Batches({kLarge, kLarge, {1000, 1}, {1, 1000}}),
              ElementsAre(ElementsAre(0), ElementsAre(1), ElementsAre(2), ElementsAre(3)));
}

TEST(BatcherTest, SmallAndLargeItemsTakeTurns) {
  EXPECT_THAT(Batches({kLarge, kLarge, kTiny, kTiny, kTiny, kTiny, kTiny}),
              ElementsAre(ElementsAre(2, 3, 4, 5), ElementsAre(0), ElementsAre(6), ElementsAre(1)));
}

TEST(BatcherTest, SlowItemsGoAloneAndMayBeDeclined) {
  Batcher<int> batcher(kLimits);
  batcher.PushSlow(0);
  batcher.PushSlow(1);
  std::vector<int> batch;
  for (const int item : {2, 3}) {
    batcher.Push(item, kTiny);
    batcher.Take(batch, /*slow_too=*/false);
    EXPECT_THAT(batch, ElementsAre(item));
  }
  batcher.Push(4, kTiny);
  for (const int item : {0, 4, 1}) {
    batcher.Take(batch);
    EXPECT_THAT(batch, ElementsAre(item));
  }
}

// Each taker keeps its item, so one that was left asleep would hang the test.
TEST(BatcherTest, EveryItemReachesAnIdleTakerThatWantsIt) {
  for (int round = 0; round < 300; ++round) {
    Batcher<int> batcher(kLimits, std::chrono::microseconds(round % 3 * 100));
    std::latch taken(4);
    std::atomic<int> total = 0;
    const auto take = [&](bool slow_too) {
      std::vector<int> batch;
      ASSERT_TRUE(batcher.Take(batch, slow_too));
      total += batch.at(0);
      taken.count_down();
    };
    std::vector<std::jthread> takers;
    takers.reserve(4);
    for (int i = 0; i < 4; ++i) takers.emplace_back(take, i != round % 4);
    if (round % 2 == 0) std::this_thread::sleep_for(std::chrono::microseconds(round));
    for (const int item : {1, 2, 4}) batcher.PushSlow(item);
    while (total < 7) std::this_thread::yield();
    batcher.Push(8, round % 5 < 2 ? kTiny : kLarge);
    taken.wait();
    EXPECT_EQ(total, 15);
  }
}

TEST(MemoryTest, HostMemoryRespectsTheTightestCgroup) {
  namespace fs = std::filesystem;
  const fs::path root = ::testing::TempDir() + "warpfold-cgroups-" + std::to_string(getpid());
  const auto write = [&](const char* path, const char* text) {
    fs::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text;
  };
  const int64_t physical = HostMemoryBytes(root);
  write("proc/self/cgroup", "0::/pod/server\n");
  write("sys/fs/cgroup/pod/server/memory.max", "max\n");
  EXPECT_EQ(HostMemoryBytes(root), physical);
  write("sys/fs/cgroup/pod/memory.max", "5000\n");
  EXPECT_EQ(HostMemoryBytes(root), 5000);
  write("sys/fs/cgroup/pod/server/memory.max", "4000\n");
  EXPECT_EQ(HostMemoryBytes(root), 4000);

  write("proc/self/cgroup", "5:cpu:/other\n4:memory:/outside/the/container\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(HostMemoryBytes(root), physical);
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "3000\n");
  EXPECT_EQ(HostMemoryBytes(root), 3000);
  fs::remove_all(root);
}

TEST(MemoryTest, RequestsAndTheStoreShareMostOfAGpuOrHalfOfTheHost) {
  const core::BackendInfo gpu = {.memory_bytes = 1000};
  EXPECT_EQ(DivideMemory(gpu, {}), (MemoryShares{400, 400}));
  EXPECT_EQ(DivideMemory(gpu, {.requests = 100}), (MemoryShares{100, 700}));
  EXPECT_EQ(DivideMemory(gpu, {.store = 900}), (MemoryShares{80, 900}));
  EXPECT_EQ(DivideMemory(gpu, {1, 2}), (MemoryShares{1, 2}));
  EXPECT_EQ(DivideMemory({}, {}).store, HostMemoryBytes() / 4);
}

class UnarySum {
 public:
  UnarySum(Engine& engine, std::vector<double> values)
      : values_(std::move(values)), call_(engine, SumOf({.data = View(values_)})) {}

  UnaryCall* operator->() { return &call_; }
  Outcome Await() { return call_.Await(); }

 private:
  const std::vector<double> values_;
  UnaryCall call_;
};

// Like the real caller it has one buffer for each slot, so a slot reused too soon spoils the sum.
class StreamedSum final : public Call, private StreamJob::Caller {
 public:
  explicit StreamedSum(Engine& engine, NanPolicy nan = NanPolicy::kPropagate,
                       const Grouping& grouping = {})
      : job_(engine, *this) {
    job_.Start(Request{.ops = {Op::kSum},
                       .a = {.source = Source::kStreamed},
                       .options = {.nan = nan},
                       .grouping = grouping});
  }

  void Send(const std::vector<double>& values) {
    std::vector<double>& buffer = buffers_[AwaitRead()];
    buffer = values;
    job_.Push({.a = View(buffer)});
  }

  void End() {
    AwaitRead();
    job_.End();
  }

  bool reading() {
    const std::lock_guard lock(mutex_);
    return slot_ >= 0;
  }

  // Returns once this many pieces have been prepared, with the number that were sent.
  int AwaitPrepared(int pieces) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return prepared_ >= pieces; });
    return writes_;
  }

  int prepared() {
    const std::lock_guard lock(mutex_);
    return prepared_;
  }

  void Written(const absl::Status& status) { job_.Written(status); }
  void Abort(const absl::Status& status) { job_.Abort(status); }

 private:
  int AwaitRead() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return slot_ >= 0; });
    return std::exchange(slot_, -1);
  }

  bool Cancelled() const override { return cancelled_; }
  void Read(int slot) override {
    const std::lock_guard lock(mutex_);
    EXPECT_EQ(slot_, -1) << "two reads at once";
    slot_ = slot;
    changed_.notify_all();
  }
  absl::Status Prepare(Reply /*piece*/) override {
    const std::lock_guard lock(mutex_);
    ++prepared_;
    changed_.notify_all();
    return absl::OkStatus();
  }
  void Write() override {
    const std::lock_guard lock(mutex_);
    ++writes_;
  }
  void Complete(Outcome outcome, const Execution& /*execution*/) override {
    Record(std::move(outcome));
  }

  std::array<std::vector<double>, StreamJob::kWindow> buffers_;
  int slot_ = -1;
  int prepared_ = 0;
  int writes_ = 0;
  StreamJob job_;
};

class OneStep final : public Call, private Work {
 public:
  OneStep(Engine& engine, Step step) { engine.Submit(*this, std::move(step)); }

 private:
  std::span<const core::BatchItem> tasks() const override { return {}; }
  bool Abandoned() const override { return false; }
  void Done(const absl::Status& status, const Execution& /*execution*/) override {
    Record(status.ok() ? Outcome(Reply()) : Outcome(status));
  }
};

class EngineTest : public ::testing::Test {
 protected:
  // Two doubles make a large item.
  Engine& Start(int workers) {
    engine_ = Engine::Start(gate_, {.workers = workers, .limits = kLimits}).value();
    return *engine_;
  }

  std::unique_ptr<core::Backend> cpu_ = cpu::NewBackend({.threads = 1});
  test::GatedBackend gate_{*cpu_};
  std::unique_ptr<Engine> engine_;
};

TEST_F(EngineTest, RefusesToStartWithNoWorker) {
  EXPECT_EQ(Engine::Start(gate_, {.workers = 0}).status().code(),
            absl::StatusCode::kInvalidArgument);
}

TEST_F(EngineTest, DropsCancelledWorkAndRunsTheRestOfItsBatch) {
  Engine& engine = Start(1);
  gate_.Close();
  UnarySum first(engine, {1});
  gate_.AwaitHeld(1);
  UnarySum dropped(engine, {2});
  UnarySum kept(engine, {3});
  dropped->Cancel();
  gate_.Open();

  EXPECT_EQ(SumIn(first.Await()), 1);
  EXPECT_EQ(dropped.Await().status().code(), absl::StatusCode::kCancelled);
  EXPECT_EQ(SumIn(kept.Await()), 3);
  ASSERT_THAT(gate_.records(), SizeIs(2));
  EXPECT_EQ(gate_.records()[1].tasks, 1);
}

TEST_F(EngineTest, FinishesQueuedWorkBeforeItStops) {
  Engine& engine = Start(1);
  gate_.Close();
  UnarySum first(engine, {1, 2});
  UnarySum second(engine, {3, 4});
  gate_.Open();
  engine_.reset();
  EXPECT_EQ(SumIn(first.Await()), 3);
  EXPECT_EQ(SumIn(second.Await()), 7);
}

TEST_F(EngineTest, StreamReadsAheadUntilItsWindowIsFull) {
  gate_.Close();
  StreamedSum stream(Start(8));
  for (int i = 1; i <= StreamJob::kWindow; ++i) {
    EXPECT_TRUE(stream.reading());
    stream.Send({1, 2});
    gate_.AwaitHeld(i);  // Each chunk has a worker of its own.
  }
  EXPECT_FALSE(stream.reading());

  gate_.Open();
  for (int i = 0; i < 1000; ++i) stream.Send({1.0 * i, 1});
  stream.End();
  EXPECT_EQ(SumIn(stream.Await()), 3 * StreamJob::kWindow + 500'500);
  EXPECT_EQ(gate_.peak_tasks(), StreamJob::kWindow);
}

TEST_F(EngineTest, StalledStreamHoldsNoWorkerAndFinalizesOnOne) {
  Engine& engine = Start(1);
  StreamedSum stream(engine);
  stream.Send({1, 2});
  UnarySum other(engine, {5, 5});
  EXPECT_EQ(SumIn(other.Await()), 10);
  stream.End();
  EXPECT_EQ(SumIn(stream.Await()), 3);
  EXPECT_EQ(stream.completed_on(), other->completed_on());
}

TEST_F(EngineTest, StreamNamesTheFirstNanThoughALaterOneIsFoundFirst) {
  Engine& engine = Start(2);
  gate_.Close(0);
  StreamedSum stream(engine, NanPolicy::kError);
  stream.Send({1, NAN});
  gate_.AwaitHeld(1);
  stream.Send({NAN, 1});
  while (gate_.records().empty()) std::this_thread::yield();
  gate_.Open();

  // It fails without waiting for the end, and ignores what was on its way.
  EXPECT_THAT(std::string(stream.Await().status().message()), HasSubstr("position 1,"));
  stream.Send({1, 2});
  EXPECT_FALSE(stream.reading());
  EXPECT_FALSE(stream.Await().ok());
}

TEST_F(EngineTest, CancelledStreamDropsItsQueuedChunks) {
  gate_.Close();
  StreamedSum stream(Start(1));
  for (int i = 0; i < StreamJob::kWindow; ++i) stream.Send({1, 2});
  gate_.AwaitHeld(1);
  stream.Cancel();
  gate_.Open();
  EXPECT_EQ(stream.Await().status().code(), absl::StatusCode::kCancelled);
  EXPECT_THAT(gate_.records(), SizeIs(1));
}

TEST_F(EngineTest, AbortEndsAStreamOnceItsWorkersAreDone) {
  Engine& engine = Start(2);
  StreamedSum stream(engine);
  gate_.Close();
  stream.Send({1, 2});
  gate_.AwaitHeld(1);
  stream.Abort(absl::AbortedError("first"));
  gate_.Open();
  EXPECT_EQ(stream.Await().status(), absl::AbortedError("first"));
  stream.Abort(absl::AbortedError("second"));
  EXPECT_EQ(stream.Await().status(), absl::AbortedError("first"));
}

TEST_F(EngineTest, LostDeviceIsReportedOnceAndRunsNoMore) {
  Engine& engine = Start(2);
  std::atomic<int> reports = 0;
  engine.OnLoss([&](const absl::Status& /*loss*/) { ++reports; });
  gate_.Close();
  UnarySum first(engine, {1, 2});
  UnarySum second(engine, {1, 2});
  gate_.AwaitHeld(2);
  UnarySum queued(engine, {1, 2});
  gate_.LoseDevice();
  gate_.Open();
  for (UnarySum* call : {&first, &second, &queued}) {
    EXPECT_THAT(call->Await().status().ToString(),
                HasSubstr("UNAVAILABLE: the cpu back end has lost"));
  }
  engine_.reset();
  EXPECT_EQ(reports, 1);
}

TEST_F(EngineTest, StepsLeaveALaneForOtherWork) {
  Engine& engine = Start(2);
  std::latch release(1);
  const Step endless = [&](core::Worker& /*worker*/) {
    release.wait();
    return absl::OkStatus();
  };
  OneStep first(engine, endless);
  OneStep second(engine, endless);
  for (int i = 0; i < 10; ++i) EXPECT_EQ(SumIn(UnarySum(engine, {1}).Await()), 1);
  release.count_down();
  EXPECT_TRUE(first.Await().ok());
  EXPECT_TRUE(second.Await().ok());
}

TEST_F(EngineTest, StepsTellRefusalsFromFaultsOfTheDevice) {
  Engine& engine = Start(1);
  const auto after = [&](const absl::Status& status) {
    return OneStep(engine, [&](core::Worker& /*worker*/) { return status; }).Await().status();
  };
  EXPECT_EQ(after(absl::InvalidArgumentError("bad key")), absl::InvalidArgumentError("bad key"));
  const absl::Status fault = after(absl::InternalError("smoke"));
  EXPECT_TRUE(Failed(fault, absl::StatusCode::kUnavailable, "the cpu back end failed: smoke"));
  EXPECT_TRUE(IsDeviceFault(fault));
}

TEST_F(EngineTest, GroupedStreamReadsAheadAndKeepsItsOrder) {
  Engine& engine = Start(1);
  gate_.Close();
  UnarySum holder(engine, {1});
  gate_.AwaitHeld(1);
  StreamedSum stream(engine, NanPolicy::kPropagate, ByBlock{1});
  for (int i = 0; i < StreamJob::kWindow; ++i) stream.Send({1.0 * i});
  EXPECT_FALSE(stream.reading());

  gate_.Open();
  for (int i = StreamJob::kWindow; i < 100; ++i) stream.Send({1.0 * i});
  stream.End();
  const Result sums = stream.Await().value().results.at(0);
  ASSERT_THAT(sums.values, SizeIs(100));
  for (int i = 0; i < 100; ++i) EXPECT_EQ(std::bit_cast<double>(sums.values[i]), i);
}

TEST_F(EngineTest, GroupedStreamPreparesOnePieceAheadAndHoldsNoWorker) {
  Engine& engine = Start(1);
  StreamedSum stream(engine, NanPolicy::kPropagate, ByBlock{1});
  stream.Send(std::vector<double>(5 * StreamJob::kPieceBytes / sizeof(double)));
  stream.End();
  for (int writes = 1; writes <= 2; ++writes) {
    EXPECT_EQ(stream.AwaitPrepared(writes + 1), writes);
    // Any step that was queued has had its turn after these.
    for (int i = 0; i < 2; ++i) EXPECT_EQ(SumIn(UnarySum(engine, {1}).Await()), 1);
    EXPECT_EQ(stream.prepared(), writes + 1);
    EXPECT_GT(engine.budget().used(), 0);
    stream.Written(writes == 1 ? absl::OkStatus() : absl::CancelledError());
  }
  EXPECT_EQ(stream.Await().status().code(), absl::StatusCode::kCancelled);
  EXPECT_EQ(engine.budget().used(), 0);
}

}  // namespace
}  // namespace warpfold::engine
