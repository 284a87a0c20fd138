// Each limit: what is just within it passes, and what is past it is refused by name.

#include <chrono>
#include <deque>
#include <future>
#include <string>
#include <thread>
#include <vector>

#include "tests/server/rpc/relay.h"
#include "tests/server/rpc/service_fixture.h"

namespace warpfold::test {
namespace {

constexpr grpc::StatusCode kExhausted = grpc::StatusCode::RESOURCE_EXHAUSTED;
constexpr grpc::StatusCode kInvalid = grpc::StatusCode::INVALID_ARGUMENT;
constexpr grpc::StatusCode kUnavailable = grpc::StatusCode::UNAVAILABLE;
constexpr grpc::StatusCode kTooSlow = grpc::StatusCode::DEADLINE_EXCEEDED;
constexpr int64_t kMessage = rpc::kMaxMessageBytes;
constexpr std::chrono::milliseconds kIdle(500);

class LimitsTest : public ServiceTest {
 protected:
  rpc::Usage usage() { return server().server().usage(); }

  void AwaitBytesOver(int64_t bytes) {
    while (usage().bytes <= bytes) std::this_thread::yield();
  }

  // Every kind of call but GetServerInfo is refused so.
  void ExpectRefused(grpc::StatusCode code, const std::string& cause) {
    EXPECT_TRUE(Failed(caller().Reduce(SumOf({1})).status, code, cause));
    EXPECT_TRUE(Failed(caller().Batch({SumOf({1})}).at(0).status, code, cause));
    EXPECT_TRUE(Failed(OpenStream(caller().stub(), {}).Finish(), code, cause));
    EXPECT_TRUE(Failed(caller().Merge("", {}).status, code, cause));
    EXPECT_TRUE(Failed(caller().Put({}).status, code, cause));
    EXPECT_TRUE(Failed(caller().Get("x").status, code, cause));
    EXPECT_TRUE(Failed(caller().Delete("x"), code, cause));
    v1::ListArraysResponse page;
    EXPECT_TRUE(Failed(caller().List("", page), code, cause));
  }
};
WARPFOLD_ON_EACH_BACKEND(LimitsTest);

v1::ReduceRequest Ones(int64_t bytes) { return SumOf(std::vector(bytes / sizeof(double), 1.0)); }

TEST_P(LimitsTest, OpenCalls) {
  StartWith({.limits = {.max_calls = 1}});
  for (int i = 0; i < 100; ++i) {  // A call that has been answered no longer counts.
    ASSERT_EQ(caller().Reduce(SumOf({1})).value() + caller().Stream({Header(SumOf({2}))}).value(),
              3);
  }
  {
    const OpenStream stalled(caller().stub(), {SumHeader()});
    AwaitBytesOver(0);
    ExpectRefused(kUnavailable, "limit of 1 open calls (--max-calls)");
    v1::GetServerInfoResponse info;
    EXPECT_TRUE(caller().Info(info).ok());
    EXPECT_TRUE(caller().Healthy());
  }
  server().AwaitIdle();
}

TEST_P(LimitsTest, QueuedRequests) {
  std::future<Reply> first = OccupyTheOnlyWorker({.limits = {.max_queued_requests = 2}});
  std::future<Reply> second = Send(SumOf({2}));
  std::future<Reply> third = Send(SumOf({4}));
  server().AwaitQueued(2);
  ExpectRefused(kUnavailable, "limit of 2 queued requests (--max-queued-requests)");
  gate().Open();
  EXPECT_EQ(first.get().value() + second.get().value() + third.get().value(), 7);
}

TEST_P(LimitsTest, BytesInFlight) {
  std::future<Reply> first = OccupyTheOnlyWorker({.limits = {.max_bytes_in_flight = 100'000}});
  std::future<Reply> second = Send(Ones(64'000));
  server().AwaitQueued(1);
  EXPECT_TRUE(Failed(caller().Reduce(Ones(64'000)).status, kUnavailable,
                     "the limit is 100000 (--max-in-flight-mib)"));
  // No retry could help this one.
  EXPECT_TRUE(Failed(caller().Reduce(Ones(128'000)).status, kExhausted, "--max-in-flight-mib"));
  gate().Open();
  EXPECT_EQ(first.get().value() + second.get().value(), 8001);
  EXPECT_EQ(caller().Reduce(Ones(64'000)).value(), 8000);
}

TEST_P(LimitsTest, StreamReadsLessFarAheadWhenMemoryIsShort) {
  StartWith({.limits = {.max_bytes_in_flight = 5 * kMessage}});  // Half of it holds two messages.
  Parts parts = {SumHeader()};
  parts.resize(51, Chunk(Pack(std::vector(32'768, 1.0))));
  gate().Close();
  std::future<Reply> reply = std::async(std::launch::async, [&] { return caller().Stream(parts); });
  gate().AwaitHeld(2);
  EXPECT_EQ(usage().bytes / kMessage, 2);
  gate().Open();
  EXPECT_EQ(reply.get().value(), 50 * 32'768);
  EXPECT_EQ(gate().peak_items(), 2);
}

TEST_P(LimitsTest, StalledUploadsLeaveRoomForOtherCalls) {
  StartWith({.engine = {.workers = 1}, .limits = {.max_bytes_in_flight = 8 * kMessage}});
  std::deque<OpenStream> stalled;
  for (int i = 0; i < 5; ++i) stalled.emplace_back(caller().stub(), Parts{SumHeader()});
  AwaitBytesOver(5 * kMessage);
  for (const OpenStream& stream : stalled) stream.call->Write(Chunk(Pack<double>({1})));
  EXPECT_TRUE(Failed(caller().Stream({SumHeader()}).status, kUnavailable,
                     "for streams (--max-in-flight-mib)"));
  EXPECT_EQ(caller().Reduce(Ones(4'000'000)).value(), 500'000);
  stalled.clear();
  server().AwaitIdle();
}

TEST_P(LimitsTest, DefaultsLet64BusyClientsThrough) {
  StartWith({});
  Parts parts = {SumHeader()};
  parts.resize(9, Chunk(Pack<double>({1})));
  gate().Close();
  std::vector<std::future<Reply>> replies;
  for (int i = 0; i < 64; ++i) {
    replies.push_back(std::async(std::launch::async, [&] { return caller().Stream(parts); }));
    replies.push_back(Send(SumOf({8})));
  }
  while (usage().calls < 128) std::this_thread::yield();
  gate().Open();
  for (std::future<Reply>& reply : replies) EXPECT_EQ(reply.get().value(), 8);
}

TEST_P(LimitsTest, CallsOnOneConnectionWaitTheirTurn) {
  StartWith({.limits = {.max_calls_per_connection = 1}});
  EXPECT_TRUE(caller().Healthy());  // The client now knows the limit.
  const OpenStream stalled(caller().stub(), {SumHeader()});
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + std::chrono::milliseconds(200));
  v1::ReduceResponse response;
  EXPECT_FALSE(caller().stub().Reduce(&context, SumOf({1}), &response).ok());
  EXPECT_EQ(Send(SumOf({1})).get().value(), 1);
  stalled.call->WritesDone();
  EXPECT_TRUE(stalled.Finish().ok());
}

TEST_P(LimitsTest, BatchSizeAndRank) {
  StartWith({.limits = {.max_batch_requests = 3, .request = {.max_rank = 2}}});
  EXPECT_EQ(caller().Batch(std::vector(3, SumOf({1}))).size(), 3);
  EXPECT_TRUE(Failed(caller().Batch(std::vector(4, SumOf({1}))).at(0).status, kExhausted,
                     "4 requests; the limit is 3 (--max-batch-requests)"));

  v1::ReduceRequest request = SumOf({7});
  for (int i = 0; i < 2; ++i) request.mutable_a()->mutable_shape()->add_dims(1);
  EXPECT_EQ(caller().Reduce(request).value(), 7);
  request.mutable_a()->mutable_shape()->add_dims(1);
  for (const Reply& reply : {caller().Reduce(request), caller().Batch({request}).at(0),
                             caller().Stream({Header(request)})}) {
    EXPECT_TRUE(Failed(reply.status, kInvalid, "3 axes; the limit is 2 (--max-rank)"));
  }
}

TEST_P(LimitsTest, Groups) {
  StartWith({.limits = {.request = {.max_groups = 10}}});
  const std::string cause = "11 groups; the limit is 10 (--max-groups)";
  EXPECT_TRUE(caller().Reduce(Sparse(10)).status.ok());
  EXPECT_TRUE(Failed(caller().Reduce(Sparse(11)).status, kExhausted, cause));
  EXPECT_TRUE(
      Failed(OpenStream(caller().stub(), {Header(Sparse(11))}).Finish(), kExhausted, cause));
  // Here the number grows with the stream.
  Parts parts = {StreamedBytes("block: 2"), Chunk(std::string(20, 1))};
  EXPECT_TRUE(caller().Stream(parts).status.ok());
  parts.push_back(Chunk("\1"));
  EXPECT_TRUE(Failed(OpenStream(caller().stub(), parts).Finish(), kExhausted, cause));
}

TEST_P(LimitsTest, HugeShapesDoNotWrapRound) {
  const auto refusal = [&](const std::string& dims, const std::string& grouping) {
    return caller()
        .Stream({Header(Request(
            "operations: OPERATION_SUM a { dtype: DATA_TYPE_U8 streamed {} shape { dims: [" + dims +
            "] } } grouping {" + grouping + "}"))})
        .status;
  };
  const std::string keys = "keys { keys { dtype: DATA_TYPE_U8 streamed {} } groups: ";
  // 2^32 groups of 2^32 columns are 0 values, modulo 2^64.
  EXPECT_TRUE(Failed(refusal("-1, 4294967296", keys + "4294967296 }"), kExhausted, "at least"));
  EXPECT_TRUE(Failed(refusal("-1, 2", keys + "9223372036854775807 }"), kExhausted, "at least"));
  EXPECT_TRUE(Failed(refusal("9223372036854775807", "block: 1"), kExhausted, "at least"));
  EXPECT_TRUE(
      Failed(refusal("0, 4611686018427387904", "axes { axes: 0 }"), kExhausted, "at least"));
  EXPECT_TRUE(Failed(refusal("9223372036854775807", "block: 9223372036854775807"), kInvalid,
                     "ended early"));
  EXPECT_TRUE(Failed(refusal("-1, 4294967296, 4294967296", "axes {}"), kInvalid, "overflows"));
}

TEST_P(LimitsTest, KeysOfEmptyRowsAreChecked) {
  const auto request = [](const std::string& keys) {
    return Request(
        "operations: OPERATION_SUM a { floats {} shape { dims: [2, 0] } } grouping { keys {" +
        keys + "} }");
  };
  EXPECT_TRUE(caller().Reduce(request("groups: 3 keys { ints { values: [0, 2] } }")).status.ok());
  const std::string cause = "the key at position 1 is 3, which is outside [0, 3)";
  const v1::ReduceRequest bad = request("groups: 3 keys { ints { values: [0, 3] } }");
  EXPECT_TRUE(Failed(caller().Reduce(bad).status, kInvalid, cause));
  EXPECT_TRUE(Failed(caller().Stream({Header(bad)}).status, kInvalid, cause));
  EXPECT_TRUE(Failed(caller().Reduce(request("keys { ints { values: [-1, 2] } }")).status, kInvalid,
                     "the key at position 0 is -1"));
  const auto streamed = Header(request("groups: 3 keys { dtype: DATA_TYPE_U8 streamed {} }"));
  EXPECT_TRUE(caller().Stream({streamed, KeysChunk("\1"), KeysChunk("\2")}).status.ok());
  EXPECT_TRUE(Failed(caller().Stream({streamed, KeysChunk("\1"), KeysChunk("\3")}).status, kInvalid,
                     cause));
}

TEST_P(LimitsTest, StalledUploadIsEnded) {
  StartWith({.limits = {.idle = kIdle}});
  const OpenStream silent(caller().stub(), {});
  const OpenStream plain(caller().stub(), {SumHeader(), Chunk(Pack<double>({1}))});
  const OpenStream grouped(caller().stub(), {StreamedBytes("block: 1"), Chunk("abc")});
  for (const OpenStream* stream : {&silent, &plain, &grouped}) {
    EXPECT_TRUE(Failed(stream->Finish(), kTooSlow, "limit of 0.5 s (--idle-seconds)"));
  }
  server().AwaitIdle();
}

TEST_P(LimitsTest, CallThatWaitsForTheServerIsNotIdle) {
  StartWith({.limits = {.idle = kIdle}});
  gate().Close();
  std::future<Reply> unary = Send(SumOf({1}));
  std::future<Reply> stream =
      std::async(std::launch::async, [&] { return caller().Stream({Header(SumOf({2}))}); });
  while (usage().calls < 2) std::this_thread::yield();
  EXPECT_TRUE(Failed(OpenStream(caller().stub(), {}).Finish(), kTooSlow, "--idle-seconds"));
  gate().Open();
  EXPECT_EQ(unary.get().value() + stream.get().value(), 3);
}

TEST_P(LimitsTest, StalledDownloadIsEnded) {
  StartWith({.limits = {.idle = kIdle}});
  const OpenStream stream(caller().stub(), {HugeResults()});
  stream.call->WritesDone();
  v1::ReduceStreamResponse response;
  ASSERT_TRUE(stream.call->Read(&response));
  while (budget().used() > 0) std::this_thread::yield();
  EXPECT_TRUE(Failed(stream.Finish(), kTooSlow, "--idle-seconds"));
}

TEST_P(LimitsTest, FrozenClientCannotKeepItsMemory) {
  const SocketFolder folder;
  StartWith({.listen = {folder.address()}, .limits = {.idle = kIdle}});
  {
    Relay relay(folder.socket());
    const Caller frozen(relay.address());
    const OpenStream stream(frozen.stub(), {HugeResults()});
    stream.call->WritesDone();
    v1::ReduceStreamResponse response;
    ASSERT_TRUE(stream.call->Read(&response));
    relay.Freeze();
    while (budget().used() > 0) std::this_thread::yield();
  }
  Start(1);
}

TEST_P(LimitsTest, IdleConnectionIsClosed) {
  StartWith({.limits = {.idle = kIdle}});
  EXPECT_EQ(caller().Reduce(SumOf({1})).value(), 1);
  EXPECT_TRUE(caller().channel()->WaitForStateChange(
      GRPC_CHANNEL_READY, std::chrono::system_clock::now() + std::chrono::minutes(1)));
}

}  // namespace
}  // namespace warpfold::test
