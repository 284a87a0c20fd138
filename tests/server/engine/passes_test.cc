// Requests that take their input in order: how several workers read their files, and how they stop.

#include <algorithm>
#include <atomic>
#include <cmath>
#include <condition_variable>
#include <filesystem>
#include <future>
#include <memory>
#include <mutex>
#include <numeric>
#include <vector>

#include "server/engine/calls/array_jobs.h"
#include "server/engine/calls/reduce_job.h"
#include "tests/server/engine/engine_fixture.h"

namespace warpfold::engine {
namespace {

using absl::StatusCode;
using Doubles = std::vector<double>;
using Pass = test::GatedBackend::Pass;

constexpr int kWorkers = 4;
constexpr int kReaders = kWorkers - 1;
constexpr SliceSizes kSlices = {.outside_bytes = 1000, .resident_bytes = 1000};
constexpr int64_t kRows = 1000;
constexpr int64_t kColumns = 7;  // So slices end within rows.
constexpr int64_t kShape[] = {kRows, kColumns};
constexpr int64_t kColumnShape[] = {kRows, 1};

Input Shaped(Input input, std::span<const int64_t> shape) {
  input.shape = shape;
  return input;
}

// Holds the reads of files until it is opened.
class Barrier {
 public:
  void Arrive() {
    std::unique_lock lock(mutex_);
    ++arrived_;
    changed_.notify_all();
    changed_.wait(lock, [this] { return open_; });
  }

  void AwaitArrivals(int count) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return arrived_ >= count; });
  }

  void Open() {
    const std::lock_guard lock(mutex_);
    open_ = true;
    changed_.notify_all();
  }

  int arrived() {
    const std::lock_guard lock(mutex_);
    return arrived_;
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  int arrived_ = 0;
  bool open_ = false;
};

class PassesTest : public EngineFixture {
 protected:
  // The file "a" has 0, 1, 2 and so on. "rows" has a small integer for each row.
  void SetUp() override {
    EngineFixture::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    Start({.workers = kWorkers, .slices = kSlices});
    std::iota(a_.begin(), a_.end(), 0);
    for (int64_t row = 0; row < kRows; ++row) rows_[row] = static_cast<int32_t>(row * row % 5);
    WriteFile("a", View(a_));
    WriteFile("rows", View(rows_));
  }

  Input A(bool in_file) const {
    return Shaped(in_file ? InFile("a") : Input{.data = View(a_)}, kShape);
  }

  Input Rows(bool in_file) const {
    return in_file ? InFile("rows", DType::kI32) : Input{.dtype = DType::kI32, .data = View(rows_)};
  }

  // One of each kind that goes in order.
  std::vector<Request> Requests(bool in_files) const {
    const Input a = A(in_files);
    const Input rows = Rows(in_files);
    return {{.ops = {Op::kSum, Op::kArgmax}, .a = a, .grouping = ByAxes{{1}}},
            {.ops = {Op::kSum},
             .a = a,
             .grouping = ByKeys{rows, 5},
             .rows = RowRange{3, -2},
             .where = Filter{rows}},
            {.ops = {Op::kMedian}, .a = a},
            {.ops = {Op::kDot}, .a = A(false), .b = Shaped(rows, kColumnShape)}};
  }

  std::shared_ptr<Barrier> HoldReads() {
    auto barrier = std::make_shared<Barrier>();
    gate().BeforeEachPass([barrier](Pass pass) {
      if (pass == Pass::kFileRead) barrier->Arrive();
    });
    return barrier;
  }

  const Doubles& a() const { return a_; }

 private:
  Doubles a_ = Doubles(kRows * kColumns);
  std::vector<int32_t> rows_ = std::vector<int32_t>(kRows);
};
WARPFOLD_ON_EACH_BACKEND(PassesTest);

TEST_P(PassesTest, SeveralWorkersReadTheFilesOfAnyRequest) {
  const std::vector<Request> in_files = Requests(true);
  const std::vector<Request> in_memory = Requests(false);
  for (size_t i = 0; i < in_files.size(); ++i) {
    SCOPED_TRACE(i);
    const std::shared_ptr<Barrier> reads = HoldReads();
    UnaryCall call(engine(), in_files[i]);
    reads->AwaitArrivals(kReaders);
    const Doubles one = {1};
    EXPECT_EQ(SumIn(Reduce(SumOf({.data = View(one)}))), 1) << "a worker is left for small calls";
    reads->Open();
    const std::vector<Result> results = call.Await().value().results;
    const std::vector<Result> wanted = Reduce(in_memory[i]).value().results;
    for (size_t op = 0; op < wanted.size(); ++op)
      EXPECT_EQ(results.at(op).values, wanted[op].values);
  }
  EXPECT_EQ(SumIn(Reduce(in_files[0]), 2), 14 + 15 + 16 + 17 + 18 + 19 + 20);
  EXPECT_EQ(SumIn(Reduce(in_files[2])), 3499.5);
  EXPECT_EQ(engine().prefetch_budget().used(), 0);
}

// Otherwise a GPU would make a small call wait for all that large ones have queued.
TEST_P(PassesTest, OnlyQuickTasksAreUrgent) {
  Start({.workers = 1});
  const std::vector<double> values = {1, 2};
  WriteFile("x", View(values));
  const Input small = {.data = View(values)};
  for (const Input& input : {small, InFile("x"), small}) EXPECT_EQ(SumIn(Reduce(SumOf(input))), 3);
  std::vector<bool> urgent;
  for (const test::GatedBackend::Record& record : gate().records()) urgent.push_back(record.urgent);
  EXPECT_EQ(urgent, (std::vector{true, false, true}));
}

TEST_P(PassesTest, SeveralWorkersReadTheFileOfAPut) {
  const std::shared_ptr<Barrier> reads = HoldReads();
  auto put = std::async(std::launch::async, [&] { return Put("x", A(true)); });
  reads->AwaitArrivals(kReaders);
  reads->Open();
  ASSERT_TRUE(put.get().ok());
  const std::string bytes = Drive(engine(), NewGetJob(engine(), "x", false)).value().bytes;
  EXPECT_TRUE(std::ranges::equal(std::as_bytes(std::span(bytes)), View(a())));
}

TEST_P(PassesTest, RequestThatFillsTheBudgetReadsOneSliceAtATime) {
  for (const Request& request : Requests(true)) {
    // A single worker reads nothing ahead, so this is the least that serves the request.
    int64_t too_little = 0;
    int64_t enough = int64_t{1} << 30;
    while (enough - too_little > 1) {
      const int64_t bytes = std::midpoint(too_little, enough);
      Start({.workers = 1, .slices = kSlices, .memory_bytes = bytes});
      (Reduce(request).ok() ? enough : too_little) = bytes;
    }
    Start({.workers = 1, .slices = kSlices});
    const Result wanted = Reduce(request).value().results.at(0);
    for (const int64_t spare : {0, 1500, 3000}) {
      Start({.workers = kWorkers, .slices = kSlices, .memory_bytes = enough + spare});
      const absl::StatusOr<Reply> reply = Reduce(request);
      ASSERT_TRUE(reply.ok()) << reply.status();
      EXPECT_EQ(reply->results.at(0).values, wanted.values);
    }
  }
}

TEST_P(PassesTest, FirstNanIsNamedThoughLaterSlicesAreReadAhead) {
  Doubles values = a();
  values[200] = values[300] = NAN;
  WriteFile("a", View(values));
  Request request = Requests(true)[0];
  request.options.nan = NanPolicy::kError;
  EXPECT_TRUE(Failed(Reduce(request).status(), StatusCode::kInvalidArgument, "position 200,"));
}

TEST_P(PassesTest, FileThatShrinksWhileItIsReadAheadStoresNothing) {
  Request request = Requests(true)[2];
  request.store = StoreAs{{"x"}};
  const std::shared_ptr<Barrier> reads = HoldReads();
  auto stream = std::async(std::launch::async,
                           [&] { return Drive(engine(), NewReduceJob(engine(), request)); });
  reads->AwaitArrivals(kReaders);
  std::filesystem::resize_file(root() / "a", 12);
  reads->Open();
  EXPECT_TRUE(Failed(stream.get().status(), StatusCode::kAborted, "'a' shrank"));
  EXPECT_EQ(store().size(), 0);
}

TEST_P(PassesTest, CancelledCallReadsNoMoreSlices) {
  const std::shared_ptr<Barrier> reads = HoldReads();
  UnaryCall call(engine(), Requests(true)[0]);
  reads->AwaitArrivals(kReaders);
  call.Cancel();
  reads->Open();
  EXPECT_EQ(call.Await().status().code(), StatusCode::kCancelled);
  EXPECT_EQ(reads->arrived(), kReaders);
}

TEST_P(PassesTest, CpuStopsWithinAPassOfAnAbandonedTask) {
  if (GetParam() != "cpu") return;  // A GPU's passes are short.
  struct Abandoning final : Submission {
    const Task& task() const override { return load; }
    bool Abandoned() const override { return begun; }
    void Done(const absl::Status& status, const Execution& /*execution*/) override {
      end.set_value(status);
    }

    std::atomic<bool> begun = false;
    uint64_t word = 7;
    Task load = {.action = [this](core::Worker& worker) {
      begun = true;
      return worker.Zero(&word, sizeof word);
    }};
    std::promise<absl::Status> end;
  } submission;
  engine().scheduler().Submit(submission);
  EXPECT_EQ(submission.end.get_future().get().code(), StatusCode::kCancelled);
  Start({.workers = 1});  // Its worker has left Done().
  EXPECT_EQ(submission.word, 7);
}

TEST_P(PassesTest, OrderStatisticsStopBetweenAnyTwoPasses) {
  Start({.workers = 1});
  const Request whole = {.ops = {Op::kQuantile, Op::kTopk, Op::kHistogram},
                         .a = A(false),
                         .order = {.q = {0.1, 0.9}, .k = 3}};
  Request by_rows = whole;
  by_rows.grouping = ByBlock{100};
  for (const Request& request : {whole, by_rows}) {
    int all = 0;
    gate().BeforeEachPass([&](Pass /*pass*/) { ++all; });
    ASSERT_TRUE(Reduce(request).ok());
    ASSERT_GT(all, 1);

    for (int last = 1; last < all; ++last) {
      int passes = 0;
      std::promise<UnaryCall*> started;
      std::future<UnaryCall*> victim = started.get_future();
      gate().BeforeEachPass([&](Pass /*pass*/) {
        if (++passes == last) victim.get()->Cancel();
      });
      UnaryCall call(engine(), request);
      started.set_value(&call);
      const absl::Status status = call.Await().status();
      EXPECT_EQ(status.code(), StatusCode::kCancelled) << last << " of " << all;
      EXPECT_FALSE(IsDeviceFault(status));
      EXPECT_EQ(passes, last);
      EXPECT_EQ(engine().budget().used(), 0);
    }
  }
}

}  // namespace
}  // namespace warpfold::engine
