// The metadata that a caller adds, as a server receives it.

#include <gtest/gtest.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "tests/client/fake_server.h"
#include "tests/client/support.h"
#include "tests/server/test_server.h"
#include "warpfold/client.h"

namespace warpfold::test {
namespace {

using Received = std::multimap<std::string, std::string>;

TEST(MetadataTest, EveryRpcOfEveryCallCarriesIt) {
  // Every fifth RPC is turned away, and the commit finds its upload lost.
  constexpr int kCommit = 4;
  const FakeServer server({.on_call = [](int n) {
    if (n == kCommit) return absl::NotFoundError("there is no upload");
    return n % 5 == 1 ? absl::UnavailableError("full") : absl::OkStatus();
  }});
  const Client client =
      Client::Connect(server.address(), {.retry = {.initial_backoff = std::chrono::milliseconds(1)},
                                         .token = "secret",
                                         .connections = 3,
                                         .min_stripe_bytes = 1000,
                                         .metadata = {{"team", "a b"}, {"x-request-id", "shared"}}})
          .value();
  const std::string binary("\0\xff\n", 3);
  const CallOptions options = {.metadata = {{"x-request-id", "own"}, {"raw-bin", binary}}};
  const std::vector<uint8_t> large(3 << 20);
  const Request small = {.ops = {Op::kSum}, .a = std::span(large).first(9)};

  EXPECT_EQ(client.PutArray("x", large, {}, options).status(), absl::OkStatus());
  EXPECT_EQ(client.Sum(large, options).status(), absl::OkStatus());
  EXPECT_EQ(client.ReduceAsync(small, options).get().status(), absl::OkStatus());
  EXPECT_EQ(client.ReduceBatch({&small, 1}, options)[0].status(), absl::OkStatus());
  EXPECT_EQ(client.PutTable("t", large, {}, options).status(), absl::OkStatus());
  EXPECT_EQ(client.Query("t", {}, options).status(), absl::OkStatus());
  client.DeleteArray("x", options).IgnoreError();

  const Received expected = {{"authorization", "Bearer secret"},
                             {"raw-bin", binary},
                             {"team", "a b"},
                             {"x-request-id", "own"}};
  std::set<std::string> methods;
  for (const FakeServer::Call& call : server.Calls()) {
    EXPECT_EQ(call.metadata, expected) << call.method;
    methods.insert(call.method);
  }
  EXPECT_EQ(methods,
            (std::set<std::string>{"DeleteArray", "Merge", "PutArray", "PutTable", "QueryTable",
                                   "Reduce", "ReduceBatch", "ReduceStream"}));
}

TEST(MetadataTest, ThreadsThatShareAClientEachSendTheirOwn) {
  constexpr int kThreads = 8;
  constexpr int kCallsEach = 10;
  const FakeServer server({});
  const Client client = Client::Connect(server.address(), {.metadata = {{"team", "a"}}}).value();
  const std::vector<uint8_t> values(1);
  const auto send = [&](int first) {
    // A batch's length tells the server which call it is.
    for (int id = first; id < first + kCallsEach; ++id) {
      const std::vector<Request> requests(id, {.ops = {Op::kSum}, .a = values});
      client.ReduceBatch(requests, {.metadata = {{"x-request-id", std::to_string(id)}}});
    }
  };
  std::vector<std::jthread> threads(kThreads);
  for (int i = 0; i < kThreads; ++i) threads[i] = std::jthread(send, 1 + i * kCallsEach);
  threads.clear();
  const std::vector<FakeServer::Call> calls = server.Calls();
  EXPECT_EQ(std::ssize(calls), kThreads * kCallsEach);
  for (const FakeServer::Call& call : calls) {
    EXPECT_EQ(call.metadata,
              (Received{{"team", "a"}, {"x-request-id", std::to_string(call.requests)}}));
  }
}

TEST(MetadataTest, WhatGrpcWouldRefuseIsNamedAndNothingIsSent) {
  const FakeServer server({});
  const Client client =
      Client::Connect(server.address(), {.connections = 3, .min_stripe_bytes = 1000}).value();
  const std::vector<uint8_t> large(3 << 20);
  const Request small = {.ops = {Op::kSum}, .a = std::span(large).first(9)};
  const std::vector<std::pair<Metadata, std::string>> cases = {
      {{{"", "secret"}}, "key '' must be lower-case"},
      {{{"X-Request-Id", "secret"}}, "'X-Request-Id' must be lower-case"},
      {{{":path", "secret"}}, "':path' must be"},
      {{{"a\nb", "secret"}}, "'a\\nb' must be"},
      {{{"authorization", "secret"}}, "set the client's token"},
      {{{"grpc-timeout", "secret"}}, "'grpc-timeout' is reserved"},
      {{{"content-type", "secret"}}, "'content-type' is reserved"},
      {{{"id", "secret\r\nte: x"}}, "value of 'id' must be printable ASCII"},
      {{{"id", "secret\xc3\xa9"}}, "value of 'id' must be printable ASCII"},
      {{{"id", "secret "}}, "no space at either end"},
      {{{"id", std::string(3039, 'x')}}, "takes 3073 bytes"},
      {{{"id-bin", std::string(2400, 'x')}}, "takes 3238 bytes"}};
  for (const auto& [metadata, words] : cases) {
    const CallOptions options = {.metadata = metadata};
    for (const absl::Status& status :
         {Client::Connect(server.address(), {.metadata = metadata}).status(),
          client.Reduce(small, options).status(), client.Sum(large, options).status(),
          client.ReduceBatch({&small, 1}, options)[0].status(),
          client.PutArray("x", large, {}, options).status(), client.DeleteArray("x", options)}) {
      EXPECT_TRUE(Refused(status, words));
      EXPECT_EQ(status.ToString().find("secret"), std::string::npos);
    }
  }
  EXPECT_TRUE(server.Calls().empty());
}

TEST(MetadataTest, AServerTakesTheMostThatACallMayCarryBesideTheLongestToken) {
  const TestServer server;
  const ClientOptions options = {.token = std::string(4096, 't'),
                                 .metadata = {{"id", std::string(3038, 'x')}}};
  const Client client = Client::Connect(server.address(), options).value();
  const std::vector<double> values = {1, 2};
  EXPECT_EQ(client.Sum(values, {.timeout = std::chrono::hours(1)}).value(), 3);
  EXPECT_TRUE(Refused(client.Sum(values, {.metadata = {{"b", ""}}}).status(), "may carry 3072"));
}

}  // namespace
}  // namespace warpfold::test
