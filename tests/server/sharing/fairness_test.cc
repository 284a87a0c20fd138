// Small calls get through while large ones hold the workers, the queue and the memory.

#include <atomic>
#include <fstream>
#include <future>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "tests/server/arrow_rows.h"
#include "tests/server/rpc/service_fixture.h"

namespace warpfold::test {
namespace {

constexpr grpc::StatusCode kUnavailable = grpc::StatusCode::UNAVAILABLE;
constexpr int kWorkers = 4;  // One takes only quick tasks, and two take long ones.
constexpr int kElements = 1 << 18;

v1::ReduceRequest ByAxis(const std::string& operation) {
  return Request("operations: " + operation +
                 " a { floats { values: [1, 2] } } grouping { axes { axes: 0 } }");
}

class FairnessTest : public ServiceTest {
 protected:
  // The array "x" and the file "x" hold kElements ones. The file has many slices.
  void StartShared(rpc::ServerOptions options) {
    const std::string ones = Pack(std::vector(kElements, 1.0));
    std::ofstream(root_.path() / "x") << ones;
    options.engine.workers = kWorkers;
    options.engine.slices = {.outside_bytes = 1 << 16, .resident_bytes = 16 << 20};
    options.engine.data_roots = {root_.path()};
    StartWith(options);
    ASSERT_TRUE(caller().PutTable("name: 't'", ArrowRows().Strings("k", {"a", "b"}).Stream()).ok());
    ASSERT_TRUE(
        caller()
            .Put({PutHeader("name: 'x' array { dtype: DATA_TYPE_F64 streamed {} }"), PutData(ones)})
            .status.ok());
  }

  std::future<Reply> SumTheFile() {
    return Send(Request("operations: OPERATION_SUM a { dtype: DATA_TYPE_F64 file { path: 'x' } }"));
  }

  void AwaitCalls(int calls) {
    while (server().server().usage().calls < calls) std::this_thread::yield();
  }

  // None of them is a batch of the back end, which the gate would hold.
  void ExpectSmallCallsPass() {
    EXPECT_EQ(caller().Reduce(ByAxis("OPERATION_SUM")).value(), 3);
    EXPECT_EQ(caller().Stream({Header(ByAxis("OPERATION_MEDIAN"))}).value(), 1.5);
    EXPECT_EQ(caller().Batch(std::vector(20, ByAxis("OPERATION_MAX"))).at(19).value(), 2);
    v1::ReduceRequest part = ByAxis("OPERATION_SUM");
    part.mutable_partial();
    EXPECT_EQ(caller().Merge("", {caller().Reduce(part).state}).value(), 3);
    EXPECT_TRUE(caller().Put({PutHeader("name: 'y' array { ints { values: 7 } }")}).status.ok());
    EXPECT_EQ(caller().Get("y").data, Pack<int64_t>({7}));
    EXPECT_TRUE(caller().Delete("y").ok());
    EXPECT_TRUE(
        caller().Query("table: 't' aggregates { operation: OPERATION_COUNT } by: 'k'").ok());
    EXPECT_TRUE(caller().GetTable("name: 't'").ok());
  }

 private:
  SocketFolder root_;
};
WARPFOLD_ON_EACH_BACKEND(FairnessTest);

TEST_P(FairnessTest, LongCallsLeaveWorkersForSlicesAndForSmallCalls) {
  StartShared({});
  std::promise<void> release;
  const auto passes = std::make_shared<std::atomic<int>>(0);
  gate().BeforeEachPass([passes, released = release.get_future().share()](GatedBackend::Pass) {
    if (++*passes <= 2) released.wait();
  });
  std::vector<std::future<Reply>> medians(11);
  const v1::ReduceRequest median_of_x = Request("operations: OPERATION_MEDIAN a { resident: 'x' }");
  for (std::future<Reply>& median : medians) median = Send(median_of_x);
  while (*passes < 2) std::this_thread::yield();
  AwaitCalls(11);
  EXPECT_EQ(SumTheFile().get().value(), kElements);
  EXPECT_EQ(*passes, 2) << "no other worker has begun a median";

  // One that is abandoned in the queue gives its memory back, with no worker free to run it.
  const int64_t held = budget().used();
  {
    const OpenStream abandoned(caller().stub(), {Header(median_of_x)});
    abandoned.call->WritesDone();
    while (budget().used() == held || server().server().engine().scheduler().queued() < 10)
      std::this_thread::yield();
  }
  while (budget().used() > held) std::this_thread::yield();

  gate().Close();
  std::future<Reply> file = SumTheFile();
  gate().AwaitHeld(1);
  ExpectSmallCallsPass();
  gate().Open();
  release.set_value();
  EXPECT_EQ(file.get().value(), kElements);
  for (std::future<Reply>& median : medians) EXPECT_EQ(median.get().value(), 1);
}

TEST_P(FairnessTest, SumsOfAFileNeitherFillTheQueueNorTurnSmallCallsAway) {
  constexpr int kQueue = 20;
  constexpr int kSums = kQueue + kWorkers - 1;
  StartShared({.limits = {.max_queued_requests = kQueue}});
  gate().Close();
  std::vector<std::future<Reply>> sums(kSums);
  sums[0] = SumTheFile();
  gate().AwaitHeld(kWorkers - 1);
  for (int i = 1; i < kSums; ++i) {
    sums[i] = SumTheFile();
    server().AwaitQueued(i);
  }
  ExpectSmallCallsPass();
  EXPECT_TRUE(Failed(SumTheFile().get().status, kUnavailable, "20 queued large requests"));
  EXPECT_EQ(server().server().engine().scheduler().width(), 1);
  gate().Open();
  for (std::future<Reply>& sum : sums) EXPECT_EQ(sum.get().value(), kElements);
}

TEST_P(FairnessTest, BatchesCountTheirMemoryBeforeTheyArePlanned) {
  StartShared({.engine = {.memory_bytes = 64 << 20}});
  std::vector<v1::ReduceRequest> requests;
  for (int i = 0; i < 4096; ++i) {
    requests.push_back(Request(
        "operations: [OPERATION_DOT, OPERATION_CORR] a { resident: 'x' } b { resident: 'x' }"));
    requests.back().mutable_rows()->set_stop(i);
  }
  gate().Close();
  std::vector<std::future<Reply>> sums(kWorkers - 1);
  for (std::future<Reply>& sum : sums) sum = SumTheFile();
  gate().AwaitHeld(kWorkers - 1);

  const auto send = [&] { return Caller(server().address()).Batch(requests); };
  std::future<std::vector<Reply>> first = std::async(std::launch::async, send);
  while (budget().used() == 0) std::this_thread::yield();
  const int64_t each = budget().used();
  EXPECT_GT(each, 8 << 20);
  std::vector<std::future<std::vector<Reply>>> others;
  for (int64_t used = each; used + each <= budget().limit() / 8 * 7; used += each) {
    others.push_back(std::async(std::launch::async, send));
    while (budget().used() == used) std::this_thread::yield();
  }
  EXPECT_TRUE(Failed(send().at(0).status, kUnavailable, "--memory-mib"));
  ExpectSmallCallsPass();
  gate().Open();

  others.push_back(std::move(first));
  int answered = 0;
  for (std::future<std::vector<Reply>>& batch : others) {
    const std::vector<Reply> replies = batch.get();
    // Once it is planned, it also needs room for its states.
    if (Failed(replies.at(0).status, kUnavailable, "--memory-mib")) continue;
    ++answered;
    for (int i = 0; i < 4096; ++i) ASSERT_EQ(replies.at(i).value(), i);
  }
  EXPECT_GT(answered, 0);
}

TEST(PaceTest, CostlyOperationsMakeAChunkSlowOnTheCpu) {
  const auto pace = [](std::vector<Op> ops, bool on_cpu) {
    const core::Plan plan = core::MakePlan({.ops = std::move(ops), .b = DType::kF64}).value();
    core::State state(plan);
    const core::BatchItem item = {.state = &state, .count = 1 << 16};
    return engine::SliceSizes{.on_cpu = on_cpu}.Weigh({&item, 1}).pace;
  };
  EXPECT_EQ(pace({Op::kDot}, true), engine::Pace::kQuick);
  EXPECT_EQ(pace({Op::kDot, Op::kCorr}, true), engine::Pace::kSlow);
  EXPECT_EQ(pace({Op::kDot, Op::kCorr}, false), engine::Pace::kQuick);
}

TEST_P(FairnessTest, BatchRunsUnderAnyLimitOfMemory) {
  Start(kWorkers, 1 << 20);
  std::vector<v1::ReduceRequest> requests(4096);
  for (int i = 0; i < 4096; ++i) requests[i] = SumOf(std::vector(i % 3 + 1, 1.0 * i));
  const std::vector<Reply> replies = caller().Batch(requests);
  for (int i = 0; i < 4096; ++i) ASSERT_EQ(replies.at(i).value(), (i % 3 + 1) * i);
}

}  // namespace
}  // namespace warpfold::test
