// The library against a fake server: what it sends, and what it does when things go wrong.

#include <gtest/gtest.h>

#include <cerrno>
#include <cstdlib>
#include <latch>
#include <set>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "client/src/address.h"
#include "client/src/runtime/retry.h"
#include "client/src/wire/encoding.h"
#include "tests/client/fake_server.h"
#include "tests/client/support.h"
#include "tests/server/test_server.h"
#include "warpfold/client.h"

namespace warpfold::test {
namespace {

using absl::StatusCode;
using std::chrono::hours;
using std::chrono::milliseconds;

constexpr int64_t kMiB = 1 << 20;
constexpr RetryPolicy kQuickRetries = {.max_attempts = 3, .initial_backoff = milliseconds(1)};

Client ClientOf(const FakeServer& server, const RetryPolicy& retry = kQuickRetries) {
  return Client::Connect(server.address(), {.retry = retry}).value();
}

// The fake's answer to `count` of these is `count`.
std::span<const uint8_t> Ones(int64_t count) {
  static const std::vector<uint8_t> kOnes(40 * kMiB, 1);
  return std::span(kOnes).first(count);
}

std::function<absl::Status(int)> FailFirst(int count, StatusCode code = StatusCode::kUnavailable) {
  return [=](int n) { return n < count ? absl::Status(code, "injected") : absl::OkStatus(); };
}

TEST(TransportTest, StreamsOnlyWhatExceedsOneChunk) {
  FakeServer server({});
  const Client client = ClientOf(server);
  for (const int64_t size : {kMiB, kMiB + 1, 9 * kMiB}) {
    EXPECT_EQ(client.Sum(Ones(size)).value(), size);
  }
  const auto calls = server.Calls();
  ASSERT_EQ(calls.size(), 3U);
  EXPECT_EQ(calls[0].method, "Reduce");
  EXPECT_EQ(calls[1].method, "ReduceStream");
  EXPECT_EQ(calls[1].messages, 1 + 2);
  EXPECT_EQ(calls[2].messages, 1 + 9);
  EXPECT_LT(calls[2].largest_message, kMiB + 100);
}

TEST(TransportTest, SplitsABatchByCountAndBySize) {
  const auto requests_in_each_call = [](int count, int64_t size) {
    FakeServer server({});
    const std::vector<Request> requests(count, {.ops = {Op::kSum}, .a = Ones(size)});
    for (const auto& reply : ClientOf(server).ReduceBatch(requests)) {
      EXPECT_EQ(reply.value().Get<double>(Op::kSum).value(), size);
    }
    std::vector<int64_t> counts;
    for (const FakeServer::Call& call : server.Calls()) {
      EXPECT_EQ(call.method, size > kMiB ? "ReduceStream" : "ReduceBatch");
      EXPECT_LT(call.largest_message, 4 * kMiB);
      counts.push_back(call.requests);
    }
    std::ranges::sort(counts, std::greater());
    return counts;
  };
  EXPECT_EQ(requests_in_each_call(8193, 3), (std::vector<int64_t>{4096, 4096, 1}));
  EXPECT_EQ(requests_in_each_call(1000, 4096), (std::vector<int64_t>{254, 254, 254, 238}));
  EXPECT_EQ(requests_in_each_call(3, kMiB), (std::vector<int64_t>{1, 1, 1}));
  EXPECT_EQ(requests_in_each_call(2, kMiB + 1), (std::vector<int64_t>{1, 1}));
}

TEST(TransportTest, MessagesPointAtTheCallersMemory) {
  internal::Lender lender;
  internal::MessageBuilder builder(lender);
  internal::EncodedRequest({.ops = {Op::kSum}, .a = Ones(kMiB)}, {},
                           internal::EncodedRequest::Data::kInline)
      .AppendTo(builder);
  grpc::ByteBuffer message = std::move(builder).Finish();
  std::vector<grpc::Slice> slices;
  ASSERT_TRUE(message.Dump(&slices).ok());
  EXPECT_EQ(slices.back().begin(), Ones(kMiB).data());
  message.Clear();
  EXPECT_FALSE(lender.all_returned());
  slices.clear();
  EXPECT_TRUE(lender.all_returned());
}

TEST(TransportTest, EachClientHasItsOwnConnection) {
  FakeServer server({});
  const Client first = ClientOf(server);
  const Client second = ClientOf(server);
  for (const Client* client : {&first, &first, &second}) ASSERT_TRUE(client->Sum(Ones(1)).ok());
  const auto calls = server.Calls();
  EXPECT_EQ(calls[0].peer, calls[1].peer);
  EXPECT_NE(calls[0].peer, calls[2].peer);
}

TEST(TransportTest, KnowsWhichAddressesNeedNoProxy) {
  for (const char* local :
       {"127.0.0.1:1", "127.8.9.1:1", "LocalHost:1", "[::1]:1", "0.0.0.0:1", "unix:/a",
        "unix-abstract:a", "dns:///localhost:1", "ipv6:[::1]:1", "ipv4:127.0.0.1:1,127.0.0.2:1"}) {
    EXPECT_TRUE(internal::IsLocalAddress(local)) << local;
  }
  for (const char* remote : {"192.0.2.1:1", "127.example:1", "localhost.example", "[2001:db8::1]",
                             "ipv4:127.0.0.1:1,192.0.2.1:1", "dns://192.0.2.1/a.localhost"}) {
    EXPECT_FALSE(internal::IsLocalAddress(remote)) << remote;
  }
}

TEST(TransportTest, RefusesAReplyThatLacksItsResults) {
  FakeServer server({.omit_results = true});
  for (const int64_t size : {int64_t{1}, 2 * kMiB}) {
    EXPECT_TRUE(Fails(ClientOf(server).Sum(Ones(size)).status(), StatusCode::kInternal, "results"));
  }
}

TEST(TransportTest, ReportsAServerThatIsNotServing) {
  FakeServer server({.serving = false});
  EXPECT_TRUE(Fails(ClientOf(server).CheckHealth(), StatusCode::kUnavailable, "not serving"));
}

TEST(ProgressTest, CountsEachChunkOnTheCallersThread) {
  FakeServer server({});
  std::vector<int64_t> sent;
  std::optional<int64_t> total;
  const CallOptions options = {.progress = [&, caller = std::this_thread::get_id()](Progress now) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    sent.push_back(now.done_bytes);
    total = now.total_bytes;
  }};
  ASSERT_TRUE(ClientOf(server).Sum(Ones(2 * kMiB + 5), options).ok());
  EXPECT_EQ(sent, (std::vector<int64_t>{kMiB, 2 * kMiB, 2 * kMiB + 5}));
  EXPECT_EQ(total, 2 * kMiB + 5);

  PieceSource source(DType::kU8, {kUnknownLength}, BytesOf(Ones(9)), {});
  ASSERT_TRUE(ClientOf(server).Sum(source, options).ok());
  EXPECT_EQ(sent.back(), 9);
  EXPECT_EQ(total, std::nullopt);

  const std::vector<Request> batch = {{{Op::kSum}, Ones(7)}, {{Op::kSum}, Ones(3 * kMiB)}};
  ClientOf(server).ReduceBatch(batch, options);
  EXPECT_EQ(sent.back(), 3 * kMiB + 7);
  EXPECT_EQ(total, 3 * kMiB + 7);
}

internal::Coroutine<absl::Status> Ready(absl::Status status) { co_return status; }

TEST(RetryTest, WaitsLongerEachTimeWithJitter) {
  std::vector<std::chrono::nanoseconds> waits;
  internal::Coroutine<absl::Status> coroutine = internal::Retry(
      {.max_attempts = 8, .initial_backoff = milliseconds(100), .max_backoff = milliseconds(500)},
      [] { return Ready(absl::UnavailableError("down")); }, [] { return true; },
      [&](std::chrono::nanoseconds wait) {
        waits.push_back(wait);
        return Ready(absl::OkStatus());
      });
  coroutine.Start();
  ASSERT_TRUE(coroutine.done());
  EXPECT_TRUE(Fails(coroutine.Take(), StatusCode::kUnavailable, "down"));
  ASSERT_EQ(waits.size(), 7U);
  for (size_t i = 0; i < waits.size(); ++i) {
    const milliseconds full(std::min(100 << i, 500));
    EXPECT_TRUE(waits[i] >= full / 2 && waits[i] <= full) << i;
  }
  EXPECT_GT(std::set(waits.begin() + 3, waits.end()).size(), 1U);
}

// The parameter is the size of the data: a unary call, or a stream too long for any buffer.
class FaultTest : public testing::TestWithParam<int64_t> {};
INSTANTIATE_TEST_SUITE_P(, FaultTest, testing::Values(5000, 40 * kMiB));

TEST_P(FaultTest, RetriesWhenUnavailable) {
  FakeServer server({.on_call = FailFirst(2)});
  int64_t sent = 0;
  const CallOptions options = {.progress = [&](Progress now) { sent = now.done_bytes; }};
  EXPECT_EQ(ClientOf(server).Sum(Ones(GetParam()), options).value(), GetParam());
  EXPECT_EQ(server.Calls().size(), 3U);
  EXPECT_EQ(sent, GetParam());
}

TEST_P(FaultTest, ACancellationByTheServerIsUnavailable) {
  FakeServer server({.on_call = FailFirst(4, StatusCode::kCancelled)});
  EXPECT_TRUE(Fails(ClientOf(server).Sum(Ones(GetParam())).status(), StatusCode::kUnavailable,
                    "the server dropped the call"));
  EXPECT_EQ(ClientOf(server).Sum(Ones(GetParam())).value(), GetParam());
  EXPECT_EQ(server.Calls().size(), 5U);
}

TEST_P(FaultTest, GivesUpAfterTheLastAttempt) {
  FakeServer server({.on_call = FailFirst(3)});
  auto future = ClientOf(server).ReduceAsync({.ops = {Op::kSum}, .a = Ones(GetParam())});
  EXPECT_TRUE(Fails(future.get().status(), StatusCode::kUnavailable, "injected"));
  EXPECT_EQ(server.Calls().size(), 3U);
}

TEST_P(FaultTest, RetriesNoOtherError) {
  for (const StatusCode code :
       {StatusCode::kInternal, StatusCode::kResourceExhausted, StatusCode::kPermissionDenied}) {
    FakeServer server({.on_call = FailFirst(3, code)});
    const Client client = ClientOf(server);
    EXPECT_TRUE(Fails(client.Sum(Ones(GetParam())).status(), code, "injected"));
    EXPECT_TRUE(Fails(client.PutArray("x", Ones(GetParam())).status(), code, "injected"));
    EXPECT_TRUE(Fails(client.PutTable("t", Ones(GetParam())).status(), code, "injected"));
    EXPECT_EQ(server.Calls().size(), 3U);
  }
}

TEST_P(FaultTest, RetriesAStoreOnlyIfItLeavesItsInputsAlone) {
  for (const std::string name : {"input", "other"}) {
    FakeServer server({.on_call = FailFirst(9)});
    const Request request = {
        .ops = {Op::kDot}, .a = Ones(GetParam()), .b = Resident{"input"}, .output = Store{{name}}};
    const Client client = ClientOf(server);
    EXPECT_TRUE(Fails(client.Reduce(request).status(), StatusCode::kUnavailable));
    EXPECT_TRUE(Fails(client.ReduceBatch({&request, 1})[0].status(), StatusCode::kUnavailable));
    EXPECT_EQ(server.Calls().size(), name == "input" ? 2U : 6U);
  }
}

TEST_P(FaultTest, RetriesAPutFromItsStart) {
  FakeServer server({.on_call = FailFirst(2)});
  PieceSource source(DType::kU8, {kUnknownLength}, BytesOf(Ones(GetParam())), {.rewindable = true});
  EXPECT_EQ(ClientOf(server).PutArray("x", source).value().bytes, GetParam());
  EXPECT_EQ(server.Calls().size(), 3U);
}

TEST_P(FaultTest, RetriesATableOnlyIfItCanRewind) {
  for (const bool rewindable : {true, false}) {
    FakeServer server({.on_call = FailFirst(1)});
    PieceSource source(DType::kU8, {kUnknownLength}, BytesOf(Ones(GetParam())), {rewindable});
    const absl::StatusOr<TableInfo> table = ClientOf(server).PutTable("t", source);
    EXPECT_EQ(table.ok() ? table->bytes : -1, rewindable ? GetParam() : -1);
    EXPECT_EQ(server.Calls().size(), rewindable ? 2U : 1U);
  }
}

TEST(RetryTest, ADeleteIsNotRetried) {
  FakeServer server({.on_call = FailFirst(1)});
  EXPECT_TRUE(Fails(ClientOf(server).DeleteArray("x"), StatusCode::kUnavailable, "injected"));
}

TEST_P(FaultTest, RetriesASourceOnlyIfItCanRewind) {
  for (const bool rewindable : {true, false}) {
    FakeServer server({.on_call = FailFirst(1)});
    PieceSource source(DType::kU8, {kUnknownLength}, BytesOf(Ones(GetParam())), {rewindable});
    EXPECT_EQ(ClientOf(server).Sum(source).value_or(-1), rewindable ? GetParam() : -1);
    EXPECT_EQ(server.Calls().size(), rewindable ? 2U : 1U);
  }
}

TEST_P(FaultTest, ASourcesErrorEndsTheCall) {
  FakeServer server({});
  PieceSource source(DType::kU8, {kUnknownLength}, BytesOf(Ones(GetParam())),
                     {.rewindable = true, .error = absl::UnavailableError("disk gone")});
  EXPECT_TRUE(Fails(ClientOf(server).Sum(source).status(), StatusCode::kUnavailable, "disk gone"));
  const auto calls = server.Calls();
  EXPECT_LE(calls.size(), 1U);
  for (const FakeServer::Call& call : calls) EXPECT_FALSE(call.complete);
}

TEST_P(FaultTest, ADeadlineEndsAStalledCall) {
  FakeServer server({.hold = true});
  const Client client = ClientOf(server);
  EXPECT_TRUE(Fails(client.Sum(Ones(GetParam()), {.timeout = milliseconds(50)}).status(),
                    StatusCode::kDeadlineExceeded));
  const CallOptions both = {.timeout = hours(1),
                            .deadline = std::chrono::system_clock::now() + milliseconds(50)};
  EXPECT_TRUE(Fails(client.Sum(Ones(GetParam()), both).status(), StatusCode::kDeadlineExceeded));
}

TEST_P(FaultTest, AStopRequestEndsAStalledCall) {
  FakeServer server({.hold = true});
  const Client client = ClientOf(server);
  std::stop_source stop;
  auto future = client.ReduceAsync({{Op::kSum}, Ones(GetParam())}, {.stop = stop.get_token()});
  server.AwaitCalls(1);
  stop.request_stop();
  EXPECT_TRUE(Fails(future.get().status(), StatusCode::kCancelled));
  EXPECT_TRUE(Fails(client.Sum(Ones(GetParam()), {.stop = stop.get_token()}).status(),
                    StatusCode::kCancelled));
  server.Release();
  EXPECT_EQ(client.Sum(Ones(GetParam())).value(), GetParam());
}

TEST(RetryTest, TheBackoffEndsAtADeadlineOrAStopRequest) {
  FakeServer server({.on_call = FailFirst(100)});
  const Client client = ClientOf(server, {.initial_backoff = hours(1), .max_backoff = hours(1)});
  std::stop_source stop;
  auto future = client.ReduceAsync({{Op::kSum}, Ones(1)}, {.stop = stop.get_token()});
  server.AwaitCalls(1);
  EXPECT_TRUE(Fails(client.Sum(Ones(1), {.timeout = milliseconds(100)}).status(),
                    StatusCode::kDeadlineExceeded));
  stop.request_stop();
  EXPECT_TRUE(Fails(future.get().status(), StatusCode::kCancelled));
}

TEST(TransportTest, ALongBatchDoesNotWaitForItsFirstReply) {
  FakeServer server({.hold = true});
  const Client client = ClientOf(server);
  std::vector<Request> requests;
  requests.reserve(7);
  for (int i = 0; i < 7; ++i) requests.push_back({{Op::kSum}, Ones(kMiB - i)});
  std::future<BatchReply> pending = client.ReduceBatchAsync(requests);
  server.AwaitCalls(4);
  server.Release();
  const BatchReply replies = pending.get();
  for (int i = 0; i < 7; ++i) EXPECT_EQ(replies[i].value().Get<double>(Op::kSum).value(), kMiB - i);
}

TEST(TransportTest, StoppingABatchEndsEachOfItsCalls) {
  FakeServer server({.hold = true});
  const Client client = ClientOf(server);
  std::stop_source stop;
  std::future<BatchReply> pending = client.ReduceBatchAsync(
      std::vector<Request>(7, {{Op::kSum}, Ones(kMiB)}), {.stop = stop.get_token()});
  server.AwaitCalls(4);
  stop.request_stop();
  for (const auto& reply : pending.get())
    EXPECT_TRUE(Fails(reply.status(), StatusCode::kCancelled));
  server.Release();
}

TEST(RetryTest, ResendsOnlyTheUnavailableRequestsOfABatch) {
  FakeServer server({.on_batch_request = FailFirst(2)});
  std::vector<Request> requests;
  requests.reserve(5);
  for (int size = 0; size < 5; ++size) requests.push_back({{Op::kSum}, Ones(size)});
  const BatchReply replies = ClientOf(server).ReduceBatch(requests);
  for (int i = 0; i < 5; ++i) EXPECT_EQ(replies[i].value().Get<double>(Op::kSum).value(), i);
  ASSERT_EQ(server.Calls().size(), 2U);
  EXPECT_EQ(server.Calls()[1].requests, 2);
}

TEST(RetryTest, ASourceIsNotReadUntilTheServerIsThere) {
  const SocketFolder folder;
  PieceSource source(DType::kU8, {kUnknownLength}, BytesOf(Ones(9)), {});
  const Client impatient = Client::Connect(folder.address(), {.retry = kQuickRetries}).value();
  EXPECT_TRUE(Fails(impatient.Sum(source).status(), StatusCode::kUnavailable));
  EXPECT_EQ(source.unread(), 9U);

  const RetryPolicy patient = {.max_attempts = 1000, .max_backoff = milliseconds(100)};
  const Client client = Client::Connect(folder.address(), {.retry = patient}).value();
  auto future = client.ReduceAsync({{Op::kSum}, source});
  const TestServer server({.listen = {folder.address()}});
  EXPECT_EQ(future.get().value().Get<uint64_t>(Op::kSum).value(), 9U);
}

TEST(RetryTest, CallsThatMeetAStoppingServerAreUnavailable) {
  constexpr int kCallers = 8;
  for (int round = 0; round < 10; ++round) {
    const SocketFolder folder;
    TestServer server({.listen = {folder.address()}});
    std::latch answered(kCallers);
    const auto call_until_refused = [&](int64_t size) {
      const Client client = Client::Connect(server.address(), {.retry = {1}}).value();
      absl::Status status = client.Sum(Ones(size)).status();
      answered.count_down();
      while (status.ok()) status = client.Sum(Ones(size)).status();
      EXPECT_TRUE(Fails(status, StatusCode::kUnavailable));
    };
    std::vector<std::jthread> callers(kCallers);
    for (int i = 0; i < kCallers; ++i) {
      callers[i] = std::jthread(call_until_refused, i % 2 == 0 ? 1 : kMiB + 1);
    }
    answered.wait();
    server.Shutdown(hours(1));
  }
}

// Two threads wait for a lock, as gRPC's may between connect() and their look at errno.
void QueueForALockWhileConnecting() {
  const Client client = Client::Connect("127.0.0.1:1").value();  // It would dial only for a call.
  absl::Mutex mutex;
  const auto wait = [&] {
    errno = EINPROGRESS;
    const absl::MutexLock lock(&mutex);
    if (errno == ENOENT) std::_Exit(1);
  };
  std::vector<std::jthread> waiters;
  {
    const absl::MutexLock lock(&mutex);
    waiters.emplace_back(wait);
    waiters.emplace_back(wait);
    std::this_thread::sleep_for(milliseconds(200));
  }
  waiters.clear();
  std::_Exit(0);
}

TEST(TransportTest, FirstQueueForALockDoesNotFailAConnection) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A new process, in which no lock had a queue.
  EXPECT_EXIT(QueueForALockWhileConnecting(), ::testing::ExitedWithCode(0), "");
}

TEST(AsyncTest, CallsInFlightShareOneThread) {
  constexpr int kCalls = 16;
  FakeServer server({.hold = true});
  std::set<std::thread::id> threads;
  int answers = 0;
  {
    const Client client = ClientOf(server);
    const auto done = [&](const absl::StatusOr<Reply>& reply) {
      threads.insert(std::this_thread::get_id());
      answers += reply.ok() ? 1 : 0;
    };
    client.ReduceAsync({.a = Ones(1)}, {}, done);  // Even a refusal comes from that thread.
    for (int i = 0; i < kCalls; ++i) client.ReduceAsync({{Op::kSum}, Ones(i)}, {}, done);
    server.AwaitCalls(kCalls);
    server.Release();
  }
  EXPECT_EQ(answers, kCalls);
  ASSERT_EQ(threads.size(), 1U);
  EXPECT_NE(*threads.begin(), std::this_thread::get_id());
}

}  // namespace
}  // namespace warpfold::test
