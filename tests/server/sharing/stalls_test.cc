// A caller that stops sending or reading keeps nothing that another call needs.

#include <chrono>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "tests/server/arrow_rows.h"
#include "tests/server/rpc/service_fixture.h"

namespace warpfold::test {
namespace {

constexpr grpc::StatusCode kUnavailable = grpc::StatusCode::UNAVAILABLE;
constexpr grpc::StatusCode kExhausted = grpc::StatusCode::RESOURCE_EXHAUSTED;
constexpr int64_t kRoom = 8 << 20;
constexpr engine::Patience kImpatient = {.silence = {}, .bytes_per_second = 1e18};
constexpr engine::Patience kPatient = {.silence = std::chrono::hours(1)};

v1::PutArrayRequest BytesHeader(const std::string& name, int64_t bytes,
                                const std::string& more = "") {
  return PutHeader("name: '" + name + "' array { dtype: DATA_TYPE_U8 streamed {} shape { dims: " +
                   std::to_string(bytes) + " } } " + more);
}

// It holds all its input, which takes over half of kRoom.
v1::ReduceStreamRequest MedianHeader() {
  return Header(
      Request("operations: OPERATION_MEDIAN a { dtype: DATA_TYPE_U8 streamed {} shape { dims: "
              "5000000 } }"));
}

struct OpenPut {
  OpenPut(const Caller& caller, const Puts& parts)
      : call(caller.stub().PutArray(&context, &response)) {
    for (const v1::PutArrayRequest& part : parts) call->Write(part);
  }
  ~OpenPut() { context.TryCancel(); }

  grpc::Status Finish() const {
    call->WritesDone();
    return call->Finish();
  }

  grpc::ClientContext context;
  v1::PutArrayResponse response;
  std::unique_ptr<grpc::ClientWriter<v1::PutArrayRequest>> call;
};

class StallsTest : public ServiceTest {
 protected:
  // A test cancels its open calls as it ends, and the server hears of that a little later.
  void TearDown() override {
    if (!IsSkipped() && !HasFatalFailure()) server().AwaitIdle();
    ServiceTest::TearDown();
  }

  void StartWith(engine::Patience patience) {
    ServiceTest::StartWith({.engine = {.memory_bytes = kRoom, .store = {.bytes = kRoom}},
                            .limits = {.patience = patience}});
  }

  static void Await(const std::function<bool()>& condition) {
    while (!condition()) std::this_thread::yield();
  }

  // Returns once the server has read this many headers, and has done what they ask.
  void AwaitHeaders(int count) {
    const int64_t messages = int64_t{count} * rpc::kMaxMessageBytes;
    Await([&] { return server().server().usage().bytes > messages; });
    Await([&] { return server().server().engine().scheduler().queued() == 0; });
  }

  // As a client's retries would. Every refusal before must be one of these.
  static void Retry(const std::function<grpc::Status()>& call, bool maybe_exhausted = false) {
    for (grpc::Status status; !(status = call()).ok();) {
      ASSERT_TRUE(status.error_code() == kUnavailable ||
                  (maybe_exhausted && status.error_code() == kExhausted))
          << status.error_message();
    }
  }

  grpc::Status Median() {
    const v1::ReduceStreamRequest half = Chunk(std::string(2'500'000, 3));
    const Reply reply = caller().Stream({MedianHeader(), half, half});
    if (reply.status.ok()) {
      EXPECT_EQ(reply.value(), 3);
    }
    return reply.status;
  }

  grpc::Status PutSmall() { return caller().Put({BytesHeader("small", 2), PutData("ab")}).status; }
};
WARPFOLD_ON_EACH_BACKEND(StallsTest);

TEST_P(StallsTest, HeadersAloneHoldNothing) {
  StartWith(kPatient);
  const OpenStream median(caller().stub(), {MedianHeader()});
  const OpenPut put(caller(), {BytesHeader("all", kRoom)});
  const OpenPut stripe(caller(), {BytesHeader("all", kRoom, "stripe { upload: 'u' offset: 0 }")});
  AwaitHeaders(3);
  Await([&] { return server().server().engine().uploads().size() == 1; });
  Retry([&] { return Median(); });  // The first may meet the check of the other header.
  EXPECT_TRUE(PutSmall().ok());
  EXPECT_EQ(store().used_bytes(), 2);

  put.call->Write(PutData("x"));
  EXPECT_TRUE(Failed(put.Finish(), kExhausted, "--store-mib"));
}

TEST_P(StallsTest, HeaderThatCannotFitIsStillRefusedBeforeItsData) {
  StartWith(kPatient);
  v1::ReduceStreamRequest header = MedianHeader();
  header.mutable_header()->mutable_a()->mutable_shape()->set_dims(0, kRoom);
  EXPECT_TRUE(Failed(OpenStream(caller().stub(), {header}).Finish(), kExhausted, "--memory-mib"));
  EXPECT_TRUE(
      Failed(OpenPut(caller(), {BytesHeader("x", kRoom + 1)}).Finish(), kExhausted, "--store-mib"));
}

TEST_P(StallsTest, StalledStreamLosesItsMemoryOnlyToACallThatNeedsIt) {
  StartWith(kImpatient);
  const OpenStream stalled(caller().stub(), {MedianHeader(), Chunk("x")});
  Await([&] { return gate().allocations() > 0; });
  EXPECT_EQ(caller().Reduce(Sparse(100)).status.error_code(), grpc::StatusCode::OK);
  EXPECT_TRUE(Failed(caller().Reduce(Sparse(kRoom)).status, kExhausted, "--memory-mib"));
  EXPECT_GT(budget().used(), kRoom / 2);

  Retry([&] { return Median(); });
  EXPECT_TRUE(Failed(stalled.Finish(), kUnavailable, "the caller stalled"));
}

TEST_P(StallsTest, CallerThatKeepsPaceKeepsWhatItHolds) {
  StartWith({.silence = {}, .bytes_per_second = 1e-3});
  const OpenStream median(caller().stub(), {MedianHeader(), Chunk("x")});
  Await([&] { return gate().allocations() > 0; });
  const OpenPut put(caller(), {BytesHeader("all", kRoom), PutData("x")});
  Await([&] { return store().used_bytes() == kRoom; });
  for (int i = 0; i < 3; ++i) {
    EXPECT_TRUE(Failed(Median(), kUnavailable, "--memory-mib"));
    EXPECT_TRUE(Failed(PutSmall(), kExhausted, "--store-mib"));
  }
}

TEST_P(StallsTest, StalledPutLosesItsRoomInTheStore) {
  StartWith(kImpatient);
  const OpenPut stalled(caller(), {BytesHeader("all", kRoom), PutData("x")});
  Await([&] { return store().used_bytes() == kRoom; });
  Retry([&] { return PutSmall(); }, /*maybe_exhausted=*/true);
  EXPECT_TRUE(Failed(stalled.Finish(), kUnavailable, "the caller stalled"));
  EXPECT_EQ(store().used_bytes(), 2);
}

TEST_P(StallsTest, StalledTableLosesItsRoomInTheStore) {
  ServiceTest::StartWith(
      {.engine = {.store = {.bytes = 8000}}, .limits = {.patience = kImpatient}});
  grpc::ClientContext context;
  v1::PutTableResponse response;
  const auto stalled = caller().stub().PutTable(&context, &response);
  auto part = Parse<v1::PutTableRequest>("header { name: 't' }");
  stalled->Write(part);
  part.set_arrow(ArrowRows().Integers("c", std::vector<int64_t>(1000)).Stream());
  stalled->Write(part);
  Await([&] { return store().used_bytes() == 8000; });
  Retry([&] { return PutSmall(); }, /*maybe_exhausted=*/true);
  EXPECT_TRUE(Failed(stalled->Finish(), kUnavailable, "the caller stalled"));
}

TEST_P(StallsTest, FullQuotaEndsOnlyItsOwnStalledUploads) {
  TestServer shared(
      gate(), {.limits = {.patience = kImpatient},
               .security = {.tokens = rpc::ParseTokens("a quota-mib=1\nb quota-mib=2").value()}});
  const Caller a(shared.address(), {"Bearer a"});
  const Caller b(shared.address(), {"Bearer b"});
  const auto stripe = [](const std::string& id, int64_t bytes) {
    return Puts{BytesHeader(id, bytes, "stripe { upload: '" + id + "' offset: 0 }"), PutData("x")};
  };
  ASSERT_TRUE(a.Put(stripe("a", 1 << 20)).status.ok());
  ASSERT_TRUE(b.Put(stripe("b", 2 << 20)).status.ok());
  EXPECT_TRUE(Failed(a.Put(stripe("next", 1)).status, kUnavailable, "try again"));
  EXPECT_TRUE(a.Put(stripe("next", 1)).status.ok());
  EXPECT_TRUE(b.Put(stripe("b", 2 << 20)).status.ok());
}

TEST(PatienceTest, NeitherASlowCallerNorOneThatHasSentMuchIsStalled) {
  using Seconds = engine::Patience::Seconds;
  const engine::Patience patience;
  EXPECT_TRUE(patience.Exhausted(Seconds(4), Seconds(4), 1 << 20));
  EXPECT_FALSE(patience.Exhausted(Seconds(2), Seconds(1000), 1 << 20));
  EXPECT_FALSE(patience.Exhausted(Seconds(50), Seconds(50), 1 << 30));
}

TEST_P(StallsTest, OnlyAsManyUploadsEndAsMakeRoom) {
  StartWith(kImpatient);
  const auto stripe = [&](const std::string& id, int64_t bytes) {
    return caller()
        .Put({BytesHeader(id, bytes, "stripe { upload: '" + id + "' offset: 0 }"), PutData("x")})
        .status;
  };
  ASSERT_TRUE(stripe("less", kRoom / 4).ok());
  ASSERT_TRUE(stripe("more", kRoom / 4 * 3).ok());
  EXPECT_TRUE(Failed(PutSmall(), kUnavailable, "try again"));
  EXPECT_TRUE(PutSmall().ok());
  EXPECT_TRUE(Failed(stripe("more", kRoom / 4 * 3), grpc::StatusCode::NOT_FOUND, "stalled"));
  // Not even the last upload's room would be enough for this one.
  EXPECT_TRUE(Failed(caller().Put({BytesHeader("all", kRoom)}).status, kExhausted, "--store-mib"));
  EXPECT_TRUE(stripe("less", kRoom / 4).ok());
}

TEST_P(StallsTest, CallerThatReadsNoResultsLosesTheirMemory) {
  ServiceTest::StartWith(
      {.engine = {.memory_bytes = 64 << 20}, .limits = {.patience = kImpatient}});
  const OpenStream stalled(caller().stub(), {Header(Sparse(3'000'000, "OPERATION_MEAN"))});
  stalled.call->WritesDone();
  Await([&] { return budget().used() > 16 << 20; });
  v1::ReduceRequest large = Sparse(3'000'000);
  large.mutable_store()->add_names("counts");
  Retry([&] { return caller().Batch({large}).at(0).status; });
  EXPECT_FALSE(stalled.Finish().ok());
}

TEST_P(StallsTest, StalledHeadersGiveWayToOtherStreams) {
  ServiceTest::StartWith({.limits = {.max_bytes_in_flight = int64_t{8} * rpc::kMaxMessageBytes,
                                     .patience = kImpatient}});
  std::deque<OpenStream> stalled;
  for (int i = 0; i < 5; ++i) stalled.emplace_back(caller().stub(), Parts{SumHeader()});
  AwaitHeaders(5);
  Retry([&] { return PutSmall(); });
  EXPECT_EQ(store().used_bytes(), 2);
}

}  // namespace
}  // namespace warpfold::test
