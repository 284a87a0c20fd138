// Batching, overlap, cancellation, faults and shutdown, as callers see them.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <future>
#include <vector>

#include "server/engine/calls/driver.h"
#include "tests/server/rpc/service_fixture.h"

namespace warpfold::test {
namespace {

using grpc::StatusCode;

constexpr int kWindow = engine::Driver::kWindow;
constexpr int kChunkElements = 32'768;  // Large enough to run alone.

v1::ReduceStreamRequest ChunkOf(double value) {
  return Chunk(Pack(std::vector(kChunkElements, value)));
}

using SchedulingTest = ServiceTest;
WARPFOLD_ON_EACH_BACKEND(SchedulingTest);

TEST_P(SchedulingTest, SmallRequestsShareOneLaunchAndBadOnesFailAlone) {
  constexpr int kGood = 12;
  std::future<Reply> first = OccupyTheOnlyWorker();
  // These two are found out only by running, so they are in the batch.
  v1::ReduceRequest with_nan = SumOf({1, 2, NAN});
  with_nan.mutable_options()->set_nan_policy(v1::NAN_POLICY_ERROR);
  std::future<Reply> nan = Send(with_nan);
  std::future<Reply> overflow =
      Send(Request("operations: OPERATION_SUM a { ints { values: [9223372036854775807, 1] } }"));
  std::vector<std::future<Reply>> good;
  good.reserve(kGood);
  for (int i = 0; i < kGood; ++i) good.push_back(Send(SumOf(std::vector(100 + i, 0.5))));
  server().AwaitQueued(kGood + 2);
  gate().Open();

  EXPECT_EQ(first.get().value(), 1);
  for (int i = 0; i < kGood; ++i) {
    const Reply reply = good[i].get();
    EXPECT_EQ(reply.value(), (100 + i) * 0.5);
    EXPECT_EQ(reply.execution.batch_size(), kGood + 2);
  }
  EXPECT_TRUE(Failed(nan.get().status, StatusCode::INVALID_ARGUMENT, "NaN at position 2"));
  EXPECT_TRUE(Failed(overflow.get().status, StatusCode::OUT_OF_RANGE, "sum"));
  const std::vector<GatedBackend::Record> runs = gate().records();
  ASSERT_EQ(runs.size(), 2);
  EXPECT_EQ(runs[1].items, kGood + 2);
  EXPECT_EQ(runs[1].stats.launches, GetParam() == "cuda" ? 1 : 0);
}

TEST_P(SchedulingTest, ReceivingOverlapsComputingWithinTheWindow) {
  Parts parts = {SumHeader()};
  for (int i = 1; i <= 100; ++i) parts.push_back(ChunkOf(i));
  gate().Close();
  std::future<Reply> reply = std::async(std::launch::async, [&] { return caller().Stream(parts); });
  gate().AwaitHeld(kWindow);  // Later chunks have arrived, though the first has not been reduced.
  gate().Open();
  EXPECT_EQ(reply.get().value(), 5050.0 * kChunkElements);
  EXPECT_EQ(gate().peak_items(), kWindow);
}

TEST_P(SchedulingTest, SmallCallPassesABacklogOfChunks) {
  std::future<Reply> first = OccupyTheOnlyWorker();
  Parts parts = {SumHeader()};
  parts.resize(1 + kWindow, ChunkOf(1));
  std::future<Reply> stream =
      std::async(std::launch::async, [&] { return caller().Stream(parts); });
  server().AwaitQueued(kWindow);
  std::future<Reply> small = Send(SumOf({1}));
  std::future<Reply> other = Send(SumOf({2}));
  server().AwaitQueued(kWindow + 2);
  gate().Open();

  EXPECT_EQ(first.get().value(), 1);
  EXPECT_EQ(small.get().value() + other.get().value(), 3);
  EXPECT_EQ(stream.get().value(), kWindow * kChunkElements);
  EXPECT_EQ(gate().records().at(2).items, 2);  // After the first call and just one chunk.
}

TEST_P(SchedulingTest, StreamIsCancelledAtAnyPoint) {
  for (int chunks = 0; chunks <= kWindow + 1; ++chunks) {
    Start(kWindow);  // The server before stops only once its cancelled call has finished.
    gate().Close();
    grpc::ClientContext context;
    const auto stream = caller().stub().ReduceStream(&context);
    stream->Write(SumHeader());
    for (int i = 0; i < std::min(chunks, kWindow); ++i) stream->Write(ChunkOf(1));
    gate().AwaitHeld(std::min(chunks, kWindow));
    if (chunks > kWindow) stream->WritesDone();
    context.TryCancel();
    EXPECT_EQ(stream->Finish().error_code(), StatusCode::CANCELLED);
    gate().Open();
    EXPECT_EQ(caller().Stream({SumHeader(), ChunkOf(1)}).value(), kChunkElements);
  }
}

TEST_P(SchedulingTest, DeadlinePassesInTheQueue) {
  std::future<Reply> first = OccupyTheOnlyWorker();
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + std::chrono::milliseconds(100));
  v1::ReduceResponse response;
  EXPECT_EQ(caller().stub().Reduce(&context, SumOf({1}), &response).error_code(),
            StatusCode::DEADLINE_EXCEEDED);
  gate().Open();
  EXPECT_EQ(first.get().value(), 1);
}

TEST_P(SchedulingTest, BackendFaultBecomesAStatus) {
  gate().FailWith(absl::InternalError("a wire melted"));
  for (const Reply& reply : {caller().Reduce(SumOf({1})), caller().Batch({SumOf({1})}).at(0),
                             caller().Stream({SumHeader(), ChunkOf(1), ChunkOf(2)})}) {
    EXPECT_TRUE(Failed(reply.status, StatusCode::UNAVAILABLE, "back end failed: a wire melted"));
  }
  gate().FailWith(absl::ResourceExhaustedError("no room"));
  EXPECT_TRUE(
      Failed(caller().Reduce(SumOf({1})).status, StatusCode::RESOURCE_EXHAUSTED, "no room"));
  gate().FailWith(absl::OkStatus());
}

TEST_P(SchedulingTest, ShutdownCancelsAStalledStream) {
  gate().Close();
  grpc::ClientContext context;
  const auto stream = caller().stub().ReduceStream(&context);
  stream->Write(SumHeader());
  stream->Write(ChunkOf(1));
  gate().AwaitHeld(1);
  gate().Open();
  server().Shutdown();
  // Never OK: the length was open, and a sum of the first chunk would be a wrong answer.
  EXPECT_FALSE(stream->Finish().ok());
  Start(1);
}

}  // namespace
}  // namespace warpfold::test
