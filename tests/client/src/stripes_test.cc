// Partial states, and the calls that the library spreads over several connections.

#include <gtest/gtest.h>

#include <chrono>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <thread>
#include <utility>
#include <variant>
#include <vector>

#include "tests/client/fake_server.h"
#include "tests/client/src/samples.h"
#include "tests/client/support.h"
#include "tests/server/test_server.h"
#include "warpfold/client.h"

namespace warpfold::test {
namespace {

using absl::StatusCode;

constexpr int kConnections = 3;
constexpr int64_t kRows = 30011;

Client Striping(const std::string& address, const RetryPolicy& retry = {}) {
  return Client::Connect(address,
                         {.retry = retry, .connections = kConnections, .min_stripe_bytes = 1000})
      .value();
}

// Tells from a call's progress how it travelled.
class Watcher {
 public:
  CallOptions options() {
    return {.progress = [this](const Progress& now) {
      threads_.insert(std::this_thread::get_id());
      last_ = now;
    }};
  }

  // Whether each connection took a part, and nothing was then sent again by the caller's thread.
  bool striped() const {
    return threads_.size() == kConnections && !threads_.contains(std::this_thread::get_id());
  }
  bool complete() const { return last_.total_bytes == last_.done_bytes; }

 private:
  std::set<std::thread::id> threads_;
  Progress last_;
};

class StripesTest : public testing::Test {
 protected:
  // Whether the request was striped. Its results must be those of one connection.
  bool Stripes(const Request& request) const {
    Watcher watcher;
    EXPECT_TRUE(SameResults(striping_.Reduce(request, watcher.options()), plain_.Reduce(request)));
    EXPECT_TRUE(watcher.complete());
    return watcher.striped();
  }

  const std::vector<Op> ops_ = {Op::kSum, Op::kStd, Op::kArgmin, Op::kArgmax, Op::kCount};
  Doubles values_ = Rough(kRows * 6);
  const ArrayView matrix_ = {values_, {kRows, 2, 3}};
  Ints keys_ = Scattered<int64_t>(kRows * 2, 5);
  const Grouping by_keys_ = ByKeys{ArrayView(keys_, {kRows, 2})};
  TestServer server_;
  const Client plain_ = Client::Connect(server_.address()).value();
  const Client striping_ = Striping(server_.address());
};

TEST_F(StripesTest, StatesMergeInAnyOrderAndAsATree) {
  const TestServer other;
  const Client elsewhere = Client::Connect(other.address()).value();
  for (const Grouping& grouping : {Grouping(), Grouping(ByAxes{{0}}), Grouping(ByBlock{5})}) {
    const Request whole = {.ops = ops_, .a = matrix_, .grouping = grouping};
    const auto part = [&](const Client& client, int64_t start, int64_t stop) {
      Request request = whole;
      request.rows = Rows{start, stop};
      request.output = Partial{matrix_.shape(), {start, 0, 0}};
      return client.Reduce(request).value().state;
    };
    std::vector<State> states = {part(plain_, 7, kRows), part(elsewhere, 0, 2)};
    // The states of so many blocks span messages.
    EXPECT_EQ(states[0].size() > 1 << 20, std::holds_alternative<ByBlock>(grouping));
    EXPECT_TRUE(Refused(plain_.Merge(states).status(), ""));
    states = {part(plain_, 2, 7), elsewhere.Merge(states, KeepPartial{}).value().state};
    EXPECT_TRUE(SameResults(plain_.Merge(states), plain_.Reduce(whole)));
  }
}

TEST_F(StripesTest, MergeRefusesWhatIsNoState) {
  EXPECT_TRUE(Refused(plain_.Merge({}).status(), "no state"));
  EXPECT_TRUE(Refused(plain_.Merge(std::vector<State>{"x", ""}).status(), "state 2 is empty"));
  EXPECT_TRUE(Refused(plain_.Merge(std::vector<State>{std::string(99, 'x')}).status(), "state"));
}

TEST_F(StripesTest, EveryGroupingKeepsItsBits) {
  const Ints offsets = {5, 5, 9000, 10004, 29000};
  const auto filter = Scattered<uint8_t>(kRows, 3);
  for (const Grouping& grouping : {Grouping(), Grouping(ByAxes{{0, -1}}), Grouping(ByBlock{50000}),
                                   Grouping(ByOffsets{offsets}), by_keys_}) {
    SCOPED_TRACE(grouping.index());
    Request request = {.ops = ops_, .a = matrix_, .grouping = grouping};
    EXPECT_TRUE(Stripes(request));
    request.ops.push_back(Op::kCorr);
    request.b = matrix_;
    request.where = Where{filter};
    request.rows = Rows{3, -3};
    EXPECT_TRUE(Stripes(request));
  }
}

TEST_F(StripesTest, AShortFirstAxisIsNoObstacle) {
  EXPECT_TRUE(Stripes({.ops = ops_, .a = ArrayView(values_, {1, 2, kRows * 3})}));
  EXPECT_TRUE(
      Stripes({.ops = ops_, .a = ArrayView(values_, {3, kRows * 2}), .grouping = ByAxes{{1}}}));
}

TEST_F(StripesTest, WhatDoesNotSuitTakesOneConnection) {
  EXPECT_FALSE(Stripes({.ops = ops_, .a = matrix_, .grouping = ByAxes{{1}}}));
  EXPECT_FALSE(Stripes({.ops = ops_, .a = std::span(values_).first(5000)}));
  ASSERT_TRUE(plain_.PutArray("b", matrix_).ok());
  EXPECT_FALSE(Stripes({.ops = {Op::kDot}, .a = matrix_, .b = Resident{"b"}}));
}

TEST_F(StripesTest, OnlyOperationsWithAStateAreStriped) {
  EXPECT_FALSE(Stripes({.ops = {Op::kSum, Op::kMedian}, .a = matrix_}));
  EXPECT_FALSE(Stripes({.ops = {Op::kHistogram}, .a = matrix_}));
  EXPECT_TRUE(Stripes({.ops = {Op::kProd, Op::kHistogram, Op::kHistogramEdges},
                       .a = matrix_,
                       .options = {.range = Range{-1e20, 1e20}}}));
}

TEST_F(StripesTest, ErrorsAreThoseOfOneRequest) {
  const auto check = [&](const Request& request, std::string_view words) {
    const absl::Status expected = plain_.Reduce(request).status();
    EXPECT_NE(expected.ToString().find(words), std::string::npos) << expected;
    EXPECT_EQ(striping_.Reduce(request).status(), expected);
  };
  // The first is at the end of one stripe, and the second at the start of the next.
  values_[120000] = values_[120100] = NAN;
  check({.ops = ops_, .a = matrix_, .options = {.nan = NanPolicy::kError}}, "120000");
  keys_[40000] = keys_[40050] = 5;
  check({.ops = ops_, .a = matrix_, .grouping = ByKeys{ArrayView(keys_, {kRows, 2}), 5}}, "40000");
  const Ints large(kRows * 6, int64_t{1} << 46);
  check({.ops = {Op::kSum}, .a = large}, "sum");
}

TEST_F(StripesTest, StripedResultsCanBeStoredOrAwaited) {
  const Request request = {.ops = {Op::kSum}, .a = matrix_, .grouping = by_keys_};
  const Reply expected = plain_.Reduce(request).value();
  Watcher awaited;
  EXPECT_TRUE(SameResults(striping_.ReduceAsync(request, awaited.options()).get(), expected));
  EXPECT_TRUE(awaited.striped());
  Request store = request;
  store.output = Store{{"sums"}};
  Watcher stored;
  EXPECT_EQ(striping_.ReduceBatch({&store, 1}, stored.options())[0].status(), absl::OkStatus());
  EXPECT_TRUE(stored.striped());
  EXPECT_TRUE(SameBits(plain_.GetArray("sums").value().view(), expected.results[0].view()));
}

TEST_F(StripesTest, AnUploadArrivesWhole) {
  Watcher watcher;
  const ArrayInfo info =
      striping_.PutArray("x", matrix_, {.ttl = std::chrono::hours(1)}, watcher.options()).value();
  EXPECT_TRUE(watcher.striped());
  EXPECT_TRUE(watcher.complete());
  EXPECT_GT(info.ttl.count(), 0);
  EXPECT_TRUE(SameBits(plain_.GetArray("x").value().view(), matrix_));
}

TEST_F(StripesTest, AStoppedUploadLeavesTheOldArray) {
  ASSERT_TRUE(plain_.PutArray("x", keys_).ok());
  std::stop_source stop;
  const CallOptions options = {.stop = stop.get_token(),
                               .progress = [&](Progress /*now*/) { stop.request_stop(); }};
  const std::vector<uint8_t> large(12 << 20);
  EXPECT_TRUE(Fails(striping_.PutArray("x", large, {}, options).status(), StatusCode::kCancelled));
  EXPECT_TRUE(SameBits(plain_.GetArray("x").value().view(), keys_));
}

// The link stands for a load balancer: only the first connection leads to the first server.
TEST_F(StripesTest, ConnectionsMayLeadToDifferentServers) {
  const SocketFolder first_folder;
  const SocketFolder second_folder;
  const SocketFolder front;
  const TestServer first({.listen = {first_folder.address()}});
  const TestServer second({.listen = {second_folder.address()}});
  std::filesystem::create_symlink(first_folder.socket(), front.socket());
  const Client client = Striping(front.address());
  const std::string instance = client.GetServerInfo().value().instance;
  std::filesystem::remove(front.socket());
  std::filesystem::create_symlink(second_folder.socket(), front.socket());

  Watcher watcher;
  const Request request = {.ops = ops_, .a = matrix_};
  EXPECT_TRUE(SameResults(client.Reduce(request, watcher.options()), plain_.Reduce(request)));
  EXPECT_TRUE(watcher.striped());
  EXPECT_EQ(client.PutArray("x", matrix_).value().instance, instance);
  EXPECT_TRUE(SameBits(client.GetArray("x").value().view(), matrix_));
  second.AwaitIdle();
  EXPECT_EQ(Client::Connect(second.address())->ListArrays().value().used_bytes, 0);
}

// The server is replaced on its address while a put is under way.
class RestartTest : public testing::Test {
 protected:
  RestartTest() { Restart(); }

  void Restart() {
    rpc::ServerOptions options = {.listen = {folder_.address()}};
    // A second copy does not fit, so the stripes that were sent in vain must be dropped.
    options.engine.store.bytes = Bytes() * 3 / 2;
    server_.emplace(options);
  }

  int64_t Bytes() const { return std::ssize(BytesOf(values_)); }

  void ExpectWholeArrayOnTheNewServer(const absl::StatusOr<ArrayInfo>& info) const {
    ASSERT_EQ(info.status(), absl::OkStatus());
    EXPECT_NE(info->instance, first_instance_);
    EXPECT_EQ(info->instance, client_.GetServerInfo().value().instance);
    EXPECT_TRUE(SameBits(client_.GetArray("x").value().view(), values_));
    server_->AwaitIdle();
    EXPECT_LT(client_.ListArrays().value().used_bytes, Bytes() + 4096);
  }

  const Doubles values_ = Rough(1 << 20);
  const SocketFolder folder_;
  std::optional<TestServer> server_;
  const Client client_ = Striping(
      folder_.address(), {.max_attempts = 1000, .max_backoff = std::chrono::milliseconds(100)});
  std::string first_instance_;
};

TEST_F(RestartTest, APutGoesOnAfterARestartWithinItsStripes) {
  first_instance_ = client_.GetServerInfo().value().instance;
  bool restarted = false;
  const auto restart_once = [&](const Progress& /*now*/) {
    if (!std::exchange(restarted, true)) Restart();
  };
  ExpectWholeArrayOnTheNewServer(client_.PutArray("x", values_, {}, {.progress = restart_once}));
}

TEST_F(RestartTest, APutStartsAgainIfARestartLostWholeStripes) {
  first_instance_ = client_.GetServerInfo().value().instance;
  bool restarted = false;
  int64_t sent_again = 0;
  const auto caller = std::this_thread::get_id();
  const auto restart_at_the_end = [&](const Progress& now) {
    if (std::this_thread::get_id() == caller) sent_again = now.done_bytes;
    if (now.done_bytes < Bytes() || std::exchange(restarted, true)) return;
    // This stripe's call stays open, and the others end.
    while (server_->server().usage().calls > 1) std::this_thread::yield();
    server_->Shutdown(std::chrono::milliseconds(500));
    Restart();
  };
  ExpectWholeArrayOnTheNewServer(
      client_.PutArray("x", values_, {}, {.progress = restart_at_the_end}));
  EXPECT_EQ(sent_again, Bytes());
}

TEST(StripesOnTheWireTest, NothingIsSentAgainAfterADenialOrWithRetriesOff) {
  const std::vector<uint8_t> values(6 << 20);
  for (const StatusCode code :
       {StatusCode::kPermissionDenied, StatusCode::kUnauthenticated, StatusCode::kUnavailable}) {
    SCOPED_TRACE(code);
    const bool denied = code != StatusCode::kUnavailable;
    // The stripes succeed, and the merge or the commit fails.
    const FakeServer::Options last_step_fails = {.on_call = [code](int n) {
      return n == kConnections ? absl::Status(code, "not now") : absl::OkStatus();
    }};
    const RetryPolicy retry = {.max_attempts = denied ? 4 : 1};
    const FakeServer reducing(last_step_fails);
    EXPECT_TRUE(Fails(Striping(reducing.address(), retry).Sum(values).status(), code, "not now"));
    EXPECT_EQ(std::ssize(reducing.Calls()), kConnections + 1);
    const FakeServer storing(last_step_fails);
    EXPECT_TRUE(
        Fails(Striping(storing.address(), retry).PutArray("x", values).status(), code, "not now"));
    const int aborts = denied ? 0 : kConnections;
    EXPECT_LE(std::ssize(storing.Calls()), kConnections + 1 + aborts);
  }
}

TEST(StripesOnTheWireTest, OnlyTheStripeThatWasTurnedAwayIsSentAgain) {
  const std::vector<uint8_t> values(24 << 20);
  const FakeServer server({.on_call = [](int n) {
    return n == 1 ? absl::UnavailableError("full") : absl::OkStatus();
  }});
  EXPECT_EQ(Striping(server.address()).PutArray("x", values).status(), absl::OkStatus());
  EXPECT_EQ(std::ssize(server.Calls()), kConnections + 2);  // One is the commit.
}

TEST(StripesOnTheWireTest, EachStripeHasAConnectionAndFollowsAStopRequest) {
  const std::vector<uint8_t> values(6 << 20);
  FakeServer server({.hold = true});
  const Client client = Striping(server.address());
  std::stop_source stop;
  auto future = client.ReduceAsync({.ops = {Op::kSum}, .a = values}, {.stop = stop.get_token()});
  server.AwaitCalls(kConnections);
  stop.request_stop();
  EXPECT_TRUE(Fails(future.get().status(), StatusCode::kCancelled));
  server.Release();
  std::set<std::string> peers;
  for (const FakeServer::Call& call : server.Calls()) peers.insert(call.peer);
  EXPECT_EQ(std::ssize(peers), kConnections);
}

TEST(StripesOnTheWireTest, ConnectChecksTheOptions) {
  EXPECT_TRUE(Refused(Client::Connect("unix:x", {.connections = 0}).status(), "1 to 64"));
  EXPECT_TRUE(Refused(Client::Connect("unix:x", {.min_stripe_bytes = 0}).status(), "1 byte"));
}

}  // namespace
}  // namespace warpfold::test
