// Grouped requests against the limits: of a message, and of the server's memory.

#include <string>
#include <thread>
#include <vector>

#include "server/engine/calls/driver.h"
#include "tests/server/rpc/service_fixture.h"

namespace warpfold::test {
namespace {

constexpr grpc::StatusCode kExhausted = grpc::StatusCode::RESOURCE_EXHAUSTED;
constexpr int64_t kPieceValues = engine::kPieceBytes / sizeof(double);

using GroupedLimitsTest = ServiceTest;
WARPFOLD_ON_EACH_BACKEND(GroupedLimitsTest);

TEST_P(GroupedLimitsTest, LargeResultsComeInPieces) {
  constexpr int64_t kGroups = 600'000;
  std::vector<uint32_t> values(kGroups);
  for (uint32_t i = 0; i < kGroups; ++i) values[i] = i * 3;
  grpc::ClientContext context;
  const auto stream = caller().stub().ReduceStream(&context);
  stream->Write(Header(Request(R"(operations: [OPERATION_SUM, OPERATION_ANY, OPERATION_MEAN]
      a { dtype: DATA_TYPE_U32 streamed {} shape { dims: [-1, 1000] } } grouping { axes {} })")));
  stream->Write(Chunk(Pack(values)));
  stream->WritesDone();

  std::vector<v1::Result> joined;
  bool ended = false;
  for (v1::ReduceStreamResponse response; stream->Read(&response);) {
    EXPECT_FALSE(ended);
    ended = response.has_execution();
    EXPECT_LT(response.ByteSizeLong(), engine::kPieceBytes + 1000);
    for (const v1::Result& piece : response.results()) {
      if (piece.first() == 0) joined.emplace_back();
      v1::Result& whole = joined.back();
      EXPECT_EQ(piece.first(),
                whole.uint_values_size() + whole.bool_values_size() + whole.float_values_size());
      EXPECT_EQ(std::vector(piece.shape().begin(), piece.shape().end()),
                (std::vector<int64_t>{600, 1000}));
      whole.MergeFrom(piece);
    }
  }
  ASSERT_TRUE(stream->Finish().ok());
  EXPECT_TRUE(ended);
  ASSERT_EQ(joined.size(), 3);
  ASSERT_EQ(joined[0].uint_values_size(), kGroups);
  ASSERT_EQ(joined[1].bool_values_size(), kGroups);
  ASSERT_EQ(joined[2].float_values_size(), kGroups);
  for (int i = 0; i < kGroups; ++i) {
    ASSERT_EQ(joined[0].uint_values(i), values[i]);
    ASSERT_EQ(joined[1].bool_values(i), i > 0);
    ASSERT_EQ(joined[2].float_values(i), values[i]);
  }
}

TEST_P(GroupedLimitsTest, OnlyPiecesWithANullHaveAMask) {
  // Each row is a segment, and after them comes an empty one.
  std::vector<int32_t> offsets(kPieceValues + 3, kPieceValues + 1);
  for (int i = 0; i <= kPieceValues; ++i) offsets[i] = i;
  v1::ReduceStreamRequest header = StreamedBytes("offsets { dtype: DATA_TYPE_I32 streamed {} }");
  header.mutable_header()->set_operations(0, v1::OPERATION_MEAN);
  const Reply reply = caller().Stream(
      {header, OffsetsChunk(Pack(offsets)), Chunk(std::string(kPieceValues + 1, 5))});
  ASSERT_EQ(reply.results.size(), 2) << reply.status.error_message();
  EXPECT_EQ(reply.results[0].valid_size(), 0);
  EXPECT_EQ(reply.results[1].first(), kPieceValues);
  EXPECT_EQ(reply.results[1].float_values(0), 5);
  EXPECT_EQ(std::vector(reply.results[1].valid().begin(), reply.results[1].valid().end()),
            (std::vector{true, false}));
}

TEST_P(GroupedLimitsTest, ResultsBeyondOneMessageAskForAStream) {
  EXPECT_EQ(caller().Reduce(Sparse(524'000)).results.at(0).int_values_size(), 524'000);
  EXPECT_TRUE(Failed(caller().Reduce(Sparse(524'289)).status, kExhausted, "use ReduceStream"));
  // These values fit, but not with their mask.
  EXPECT_TRUE(Failed(caller().Reduce(Sparse(500'000, "OPERATION_MIN")).status, kExhausted,
                     "use ReduceStream"));
  // Computing would have found the bad key.
  v1::ReduceRequest bad = Sparse(600'000);
  bad.mutable_grouping()->mutable_keys()->mutable_keys()->mutable_ints()->set_values(0, -1);
  EXPECT_TRUE(Failed(caller().Reduce(bad).status, kExhausted, "need 4800000 bytes"));

  const std::vector<Reply> batch =
      caller().Batch({Sparse(600'000), Sparse(300'000), SumOf({1}), Sparse(300'000), Sparse(2)});
  ASSERT_EQ(batch.size(), 5);
  EXPECT_TRUE(Failed(batch[0].status, kExhausted, "use ReduceStream"));
  EXPECT_EQ(batch[1].results.at(0).int_values_size(), 300'000);
  EXPECT_EQ(batch[2].value(), 1);
  EXPECT_TRUE(Failed(batch[3].status, kExhausted, "use ReduceStream"));
  EXPECT_EQ(batch[4].results.at(0).int_values_size(), 2);
}

TEST_P(GroupedLimitsTest, FullBatchHasRoomForEveryRefusal) {
  const std::vector<Reply> batch = caller().Batch(std::vector(1000, Sparse(1000)));
  ASSERT_EQ(batch.size(), 1000);
  EXPECT_TRUE(batch[0].status.ok());
  EXPECT_TRUE(Failed(batch[900].status, kExhausted, "use ReduceStream"));
}

TEST_P(GroupedLimitsTest, StateThatCannotFitIsRefusedAtTheHeader) {
  Start(2, 1 << 20);
  const std::string offsets = "offsets { dtype: DATA_TYPE_U8 streamed {} shape { dims: 200000 } }";
  for (const v1::ReduceStreamRequest& header :
       {StreamedBytes("keys { groups: 1000000 keys { dtype: DATA_TYPE_I32 streamed {} } }"),
        StreamedBytes("keys { keys { ints { values: 9223372036854775806 } } }"),
        StreamedBytes(offsets)}) {
    grpc::ClientContext context;
    const auto stream = caller().stub().ReduceStream(&context);
    stream->Write(header);
    const grpc::Status status = stream->Finish();  // With no data sent, and no half-close.
    EXPECT_TRUE(Failed(status, kExhausted, "the request needs "));
    EXPECT_TRUE(Failed(status, kExhausted, "the limit is 1048576 bytes (--memory-mib)"));
  }
  EXPECT_TRUE(
      Failed(caller().Stream({StreamedBytes(offsets)}).status, kExhausted, "needs 1600000 bytes"));

  const std::vector<Reply> batch = caller().Batch({Sparse(200'000), SumOf({1})});
  EXPECT_TRUE(Failed(batch.at(0).status, kExhausted, "the limit is 1048576 bytes"));
  EXPECT_EQ(batch.at(1).value(), 1);
}

TEST_P(GroupedLimitsTest, InputThatCannotBeHeldIsRefusedAtTheHeader) {
  Start(2, 64 << 20);
  const auto median = [](const std::string& dims) {
    return Header(Request("operations: OPERATION_MEDIAN a { dtype: DATA_TYPE_U8 streamed {} " +
                          ("shape { dims: " + dims + " } }")));
  };
  EXPECT_TRUE(Failed(OpenStream(caller().stub(), {median("67108865")}).Finish(), kExhausted,
                     "the limit is 67108864 bytes (--memory-mib)"));
  EXPECT_EQ(caller().Stream({median("3"), Chunk("\1\7"), Chunk("\2")}).value(), 2);
}

TEST_P(GroupedLimitsTest, MaxGroupsBoundsTheValuesOfEachOperation) {
  StartWith({.limits = {.request = {.max_groups = 6}}});
  const auto top = [&](const std::string& rest) {
    return caller()
        .Reduce(Request("operations: OPERATION_TOPK a { ints { values: [1, 2] } }" + rest))
        .status;
  };
  EXPECT_TRUE(top("options { k: 3 } grouping { block: 1 }").ok());
  EXPECT_TRUE(Failed(top("options { k: 4 } grouping { block: 1 }"), kExhausted,
                     "topk has 8 values; the limit is 6 (--max-groups)"));
  EXPECT_TRUE(Failed(top("options { k: 7 }"), kExhausted, "topk has 7 values"));
}

TEST_P(GroupedLimitsTest, WhatGrowsWithTheStreamCountsAgainstTheBudget) {
  Start(2, 1 << 20);
  const std::string zeros(100'000, 0);
  const Parts offsets = {StreamedBytes("offsets { dtype: DATA_TYPE_U8 streamed {} }"),
                         OffsetsChunk(zeros), OffsetsChunk(zeros)};
  EXPECT_TRUE(Failed(caller().Stream(offsets).status, kExhausted, "needs 1600000 bytes"));
  const Parts results = {StreamedBytes("block: 1"), Chunk(zeros), Chunk(zeros)};
  EXPECT_TRUE(Failed(caller().Stream(results).status, kExhausted, "the limit is 1048576 bytes"));
}

TEST_P(GroupedLimitsTest, MemoryThatTheRequestItselfHoldsIsNotWorthARetry) {
  Start(2, 1 << 20);
  // The offsets take 400 kB, and their copy on the device and the results 850 kB.
  const Parts parts = {StreamedBytes("offsets { dtype: DATA_TYPE_U8 streamed {} }"),
                       OffsetsChunk(std::string(50'000, 0))};
  EXPECT_TRUE(Failed(caller().Stream(parts).status, kExhausted, "the limit is 1048576 bytes"));
}

TEST_P(GroupedLimitsTest, MemoryThatOthersHoldIsWorthARetry) {
  constexpr grpc::StatusCode kBusy = grpc::StatusCode::UNAVAILABLE;
  StartWith({.engine = {.workers = 2, .memory_bytes = 64 << 20}, .limits = {.idle = {}}});
  grpc::ClientContext context;
  const auto holder = caller().stub().ReduceStream(&context);
  // At 8 bytes each, these leave less than 1 MiB.
  holder->Write(
      StreamedBytes("offsets { dtype: DATA_TYPE_U8 streamed {} shape { dims: 8300000 } }"));
  holder->Write(OffsetsChunk("a"));
  // The header holds the memory for a moment too. The server reads ahead once it has the chunk.
  while (server().server().usage().bytes < int64_t{2} * rpc::kMaxMessageBytes ||
         budget().used() == 0)
    std::this_thread::yield();

  const v1::ReduceRequest request = Sparse(200'000);
  EXPECT_TRUE(Failed(caller().Stream({Header(request)}).status, kBusy, "in use (--memory-mib)"));
  const std::vector<Reply> batch = caller().Batch({request, SumOf({1})});
  EXPECT_TRUE(Failed(batch.at(0).status, kBusy, "in use (--memory-mib)"));
  EXPECT_EQ(batch.at(1).value(), 1);

  context.TryCancel();
  EXPECT_EQ(holder->Finish().error_code(), grpc::StatusCode::CANCELLED);
  server().AwaitIdle();
  EXPECT_TRUE(caller().Reduce(request).status.ok());
}

TEST_P(GroupedLimitsTest, CancelledUploadReturnsItsMemory) {
  Start(1);
  for (int chunks = 0; chunks <= engine::Driver::kWindow + 1; ++chunks) {
    grpc::ClientContext context;
    const auto stream = caller().stub().ReduceStream(&context);
    stream->Write(StreamedBytes("keys { groups: 1000 keys { dtype: DATA_TYPE_U8 streamed {} } }"));
    const std::string ones(100'000, 1);
    for (int i = 0; i < chunks; ++i) stream->Write(KeysChunk(ones, ones));
    while (chunks > 0 && budget().used() == 0) std::this_thread::yield();
    EXPECT_EQ(caller().Reduce(SumOf({1})).value(), 1);  // It holds no worker while it waits.
    context.TryCancel();
    EXPECT_EQ(stream->Finish().error_code(), grpc::StatusCode::CANCELLED);
    server().AwaitIdle();
  }
}

TEST_P(GroupedLimitsTest, StalledDownloadHoldsNoWorkerAndReturnsItsMemory) {
  for (const bool cancel : {true, false}) {
    Start(1);
    grpc::ClientContext context;
    const auto stream = caller().stub().ReduceStream(&context);
    stream->Write(HugeResults());
    stream->WritesDone();
    v1::ReduceStreamResponse response;
    ASSERT_TRUE(stream->Read(&response));
    EXPECT_EQ(Caller(server().address()).Reduce(Sparse(2)).results.at(0).int_values(0), 1);
    EXPECT_GT(budget().used(), 0);
    if (cancel) {
      context.TryCancel();
      server().AwaitIdle();
    } else {
      server().Shutdown();
    }
    while (stream->Read(&response)) EXPECT_FALSE(response.has_execution());
    EXPECT_FALSE(stream->Finish().ok());
  }
  Start(1);
}

}  // namespace
}  // namespace warpfold::test
