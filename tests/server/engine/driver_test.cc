// The driver and the scheduler alone, where a test decides exactly when each worker may run.

#include "server/engine/calls/driver.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <latch>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "kernels/cpu/cpu_backend.h"
#include "server/engine/calls/reduce_job.h"
#include "server/engine/engine.h"
#include "tests/server/engine/engine_fixture.h"
#include "tests/server/gated_backend.h"

namespace warpfold::engine {
namespace {

using ::testing::HasSubstr;
using ::testing::SizeIs;

constexpr BatchLimits kLimits = {.small = {.bytes = 10, .items = 2},
                                 .batch = {.bytes = 25, .items = 4}};

class UnarySum {
 public:
  UnarySum(Engine& engine, std::vector<double> values)
      : values_(std::move(values)), call_(engine, SumOf({.data = View(values_)})) {}

  UnaryCall* operator->() { return &call_; }
  absl::StatusOr<Reply> Await() { return call_.Await(); }

 private:
  const std::vector<double> values_;
  UnaryCall call_;
};

// Like the real caller it has one buffer for each slot, so a slot reused too soon spoils the sum.
class StreamedSum final : public Call, private Driver::Caller {
 public:
  explicit StreamedSum(Engine& engine, NanPolicy nan = NanPolicy::kPropagate,
                       const Grouping& grouping = {})
      : driver_(engine.scheduler(), *this) {
    driver_.Start(NewReduceJob(engine, {.ops = {Op::kSum},
                                        .a = {.source = Source::kStreamed},
                                        .options = {.nan = nan},
                                        .grouping = grouping}));
  }

  void Send(const std::vector<double>& values) {
    std::vector<double>& buffer = buffers_[AwaitRead()];
    buffer = values;
    driver_.Push({.a = View(buffer)});
  }

  void End() {
    AwaitRead();
    driver_.End();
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

  void Written(const absl::Status& status) { driver_.Written(status); }
  void Fail(const absl::Status& status) { driver_.Fail(status); }

 private:
  int AwaitRead() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return slot_ >= 0; });
    return std::exchange(slot_, -1);
  }

  bool Cancelled() const override { return cancelled_; }
  bool SendsChunks() const override { return true; }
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
  void Complete(absl::StatusOr<Reply> outcome, const Execution& /*execution*/) override {
    Record(std::move(outcome));
  }

  std::array<std::vector<double>, Driver::kWindow> buffers_;
  int slot_ = -1;
  int prepared_ = 0;
  int writes_ = 0;
  Driver driver_;
};

class OneAction final : public Call, private Submission {
 public:
  OneAction(Engine& engine, Action action) : task_{.action = std::move(action)} {
    engine.scheduler().Submit(*this);
  }

 private:
  const Task& task() const override { return task_; }
  bool Abandoned() const override { return false; }
  void Done(const absl::Status& status, const Execution& /*execution*/) override {
    Record(status.ok() ? absl::StatusOr<Reply>(Reply()) : absl::StatusOr<Reply>(status));
  }

  const Task task_;
};

class DriverTest : public ::testing::Test {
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

TEST_F(DriverTest, RefusesToStartWithNoWorker) {
  EXPECT_EQ(Engine::Start(gate_, {.workers = 0}).status().code(),
            absl::StatusCode::kInvalidArgument);
}

TEST_F(DriverTest, DropsCancelledWorkAndRunsTheRestOfItsBatch) {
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
  EXPECT_EQ(gate_.records()[1].items, 1);
}

TEST_F(DriverTest, FinishesQueuedWorkBeforeItStops) {
  Engine& engine = Start(1);
  gate_.Close();
  UnarySum first(engine, {1, 2});
  UnarySum second(engine, {3, 4});
  gate_.Open();
  engine_.reset();
  EXPECT_EQ(SumIn(first.Await()), 3);
  EXPECT_EQ(SumIn(second.Await()), 7);
}

TEST_F(DriverTest, StreamReadsAheadUntilItsWindowIsFull) {
  gate_.Close();
  StreamedSum stream(Start(8));
  for (int i = 1; i <= Driver::kWindow; ++i) {
    EXPECT_TRUE(stream.reading());
    stream.Send({1, 2});
    gate_.AwaitHeld(i);  // Each chunk has a worker of its own.
  }
  EXPECT_FALSE(stream.reading());

  gate_.Open();
  for (int i = 0; i < 1000; ++i) stream.Send({1.0 * i, 1});
  stream.End();
  EXPECT_EQ(SumIn(stream.Await()), 3 * Driver::kWindow + 500'500);
  EXPECT_EQ(gate_.peak_items(), Driver::kWindow);
}

TEST_F(DriverTest, StalledStreamHoldsNoWorkerAndFinalizesOnOne) {
  Engine& engine = Start(1);
  StreamedSum stream(engine);
  stream.Send({1, 2});
  UnarySum other(engine, {5, 5});
  EXPECT_EQ(SumIn(other.Await()), 10);
  stream.End();
  EXPECT_EQ(SumIn(stream.Await()), 3);
  EXPECT_EQ(stream.completed_on(), other->completed_on());
}

TEST_F(DriverTest, StreamNamesTheFirstNanThoughALaterOneIsFoundFirst) {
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

TEST_F(DriverTest, CancelledStreamDropsItsQueuedChunks) {
  gate_.Close();
  StreamedSum stream(Start(1));
  for (int i = 0; i < Driver::kWindow; ++i) stream.Send({1, 2});
  gate_.AwaitHeld(1);
  stream.Cancel();
  gate_.Open();
  EXPECT_EQ(stream.Await().status().code(), absl::StatusCode::kCancelled);
  EXPECT_THAT(gate_.records(), SizeIs(1));
}

TEST_F(DriverTest, FailureEndsAStreamOnceItsWorkersAreDone) {
  Engine& engine = Start(2);
  StreamedSum stream(engine);
  gate_.Close();
  stream.Send({1, 2});
  gate_.AwaitHeld(1);
  stream.Fail(absl::AbortedError("first"));
  gate_.Open();
  EXPECT_EQ(stream.Await().status(), absl::AbortedError("first"));
  stream.Fail(absl::AbortedError("second"));
  EXPECT_EQ(stream.Await().status(), absl::AbortedError("first"));
}

TEST_F(DriverTest, LostDeviceIsReportedOnceAndRunsNoMore) {
  Engine& engine = Start(2);
  std::atomic<int> reports = 0;
  engine.scheduler().OnLoss([&](const absl::Status& /*loss*/) { ++reports; });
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

TEST_F(DriverTest, ActionsLeaveAWorkerForOtherWork) {
  Engine& engine = Start(2);
  std::latch release(1);
  const Action endless = [&](core::Worker& /*worker*/) {
    release.wait();
    return absl::OkStatus();
  };
  OneAction first(engine, endless);
  OneAction second(engine, endless);
  for (int i = 0; i < 10; ++i) EXPECT_EQ(SumIn(UnarySum(engine, {1}).Await()), 1);
  release.count_down();
  EXPECT_TRUE(first.Await().ok());
  EXPECT_TRUE(second.Await().ok());
}

TEST_F(DriverTest, ActionsTellRefusalsFromFaultsOfTheDevice) {
  Engine& engine = Start(1);
  const auto after = [&](const absl::Status& status) {
    return OneAction(engine, [&](core::Worker& /*worker*/) { return status; }).Await().status();
  };
  EXPECT_EQ(after(absl::InvalidArgumentError("bad key")), absl::InvalidArgumentError("bad key"));
  EXPECT_EQ(after(absl::CancelledError("enough")), absl::CancelledError("enough"));
  const absl::Status fault = after(absl::InternalError("smoke"));
  EXPECT_TRUE(Failed(fault, absl::StatusCode::kUnavailable, "the cpu back end failed: smoke"));
  EXPECT_TRUE(IsDeviceFault(fault));
}

TEST_F(DriverTest, GroupedStreamReadsAheadAndKeepsItsOrder) {
  Engine& engine = Start(1);
  gate_.Close();
  UnarySum holder(engine, {1});
  gate_.AwaitHeld(1);
  StreamedSum stream(engine, NanPolicy::kPropagate, ByBlock{1});
  for (int i = 0; i < Driver::kWindow; ++i) stream.Send({1.0 * i});
  EXPECT_FALSE(stream.reading());

  gate_.Open();
  for (int i = Driver::kWindow; i < 100; ++i) stream.Send({1.0 * i});
  stream.End();
  const Result sums = stream.Await().value().results.at(0);
  ASSERT_THAT(sums.values, SizeIs(100));
  for (int i = 0; i < 100; ++i) EXPECT_EQ(std::bit_cast<double>(sums.values[i]), i);
}

TEST_F(DriverTest, GroupedStreamPreparesOnePieceAheadAndHoldsNoWorker) {
  Engine& engine = Start(1);
  StreamedSum stream(engine, NanPolicy::kPropagate, ByBlock{1});
  stream.Send(std::vector<double>(5 * kPieceBytes / sizeof(double)));
  stream.End();
  for (int writes = 1; writes <= 2; ++writes) {
    EXPECT_EQ(stream.AwaitPrepared(writes + 1), writes);
    // Any task that was queued has had its turn after these.
    for (int i = 0; i < 2; ++i) EXPECT_EQ(SumIn(UnarySum(engine, {1}).Await()), 1);
    EXPECT_EQ(stream.prepared(), writes + 1);
    EXPECT_GT(engine.budget().used(), 0);
    stream.Written(writes == 1 ? absl::OkStatus() : absl::CancelledError());
  }
  EXPECT_EQ(stream.Await().status().code(), absl::StatusCode::kCancelled);
  EXPECT_EQ(engine.budget().used(), 0);
}

TEST_F(DriverTest, QueuedRequestsHoldNoMemory) {
  Engine& engine = Start(1);
  gate_.Close();
  UnarySum holder(engine, {1});
  gate_.AwaitHeld(1);
  const std::vector<double> values = {1, 2, 4};
  UnaryCall grouped(engine,
                    {.ops = {Op::kSum}, .a = {.data = View(values)}, .grouping = ByBlock{2}});
  EXPECT_EQ(engine.budget().used(), 0);
  gate_.Open();
  EXPECT_EQ(SumIn(grouped.Await(), 1), 4);
  EXPECT_EQ(SumIn(holder.Await()), 1);
}

}  // namespace
}  // namespace warpfold::engine
