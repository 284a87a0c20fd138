// The metrics port, and what each reply says of itself.

#include <gmock/gmock.h>

#include <future>
#include <map>
#include <string>
#include <thread>

#include "tests/server/rpc/scrape.h"
#include "tests/server/rpc/service_fixture.h"

namespace warpfold::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

constexpr const char* kAnyPort = "127.0.0.1:0";

class MetricsTest : public ServiceTest {
 protected:
  const std::string& address() { return server().server().metrics_address(); }
};
WARPFOLD_ON_EACH_BACKEND(MetricsTest);

TEST_P(MetricsTest, CountsCallsBytesAndBatches) {
  StartWith({.metrics_listen = kAnyPort});
  const v1::ReduceRequest good = SumOf({1, 2});
  const Parts parts = {SumHeader(), Chunk(Pack<double>({1}))};
  grpc::ClientContext context;
  v1::ReduceResponse response;
  ASSERT_TRUE(caller().stub().Reduce(&context, good, &response).ok());
  caller().Reduce({});
  caller().Batch({good, good, good});
  caller().Stream(parts);

  const std::map<std::string, double> series = Scrape(address());
  for (const auto& [name, value] : series) EXPECT_THAT(name, StartsWith("warpfold_"));
  EXPECT_EQ(series.at(CallsTotal("Reduce", "OK")), 1);
  EXPECT_EQ(series.at(CallsTotal("Reduce", "INVALID_ARGUMENT")), 1);
  EXPECT_EQ(series.at(CallsTotal("ReduceBatch", "OK")), 1);
  EXPECT_EQ(series.at(CallsTotal("ReduceStream", "OK")), 1);
  EXPECT_EQ(series.at(CallsTotal("GetServerInfo", "OK")), 0);
  EXPECT_EQ(series.at("warpfold_call_seconds_count{method=\"Reduce\"}"), 2);
  EXPECT_GT(series.at("warpfold_call_seconds_sum{method=\"Reduce\"}"),
            response.execution().compute_seconds());
  EXPECT_EQ(series.at("warpfold_received_bytes_total{method=\"Reduce\"}"), good.ByteSizeLong());
  EXPECT_EQ(series.at("warpfold_received_bytes_total{method=\"ReduceStream\"}"),
            parts[0].ByteSizeLong() + parts[1].ByteSizeLong());
  EXPECT_EQ(series.at("warpfold_sent_bytes_total{method=\"Reduce\"}"), response.ByteSizeLong());
  EXPECT_EQ(series.at("warpfold_batch_size_count"), 3);
  EXPECT_EQ(series.at("warpfold_batch_size_sum"), 1 + 3 + 1);
  EXPECT_EQ(series.at("warpfold_device_memory_bytes"), backend().info().memory_bytes);
  EXPECT_EQ(series.at("warpfold_device_memory_used_bytes") > 0, GetParam() == "cuda");
}

TEST_P(MetricsTest, GaugesRiseAndReturnToZero) {
  std::future<Reply> running = OccupyTheOnlyWorker({.metrics_listen = kAnyPort});
  std::future<Reply> queued = Send(SumOf({2}));
  server().AwaitQueued(1);
  std::map<std::string, double> series;
  {
    const OpenStream stream(caller().stub(), {Header(Sparse(1000))});
    while (budget().used() == 0) std::this_thread::yield();
    series = Scrape(address());
    EXPECT_EQ(series.at("warpfold_active_calls"), 3);
    EXPECT_EQ(series.at("warpfold_busy_streams"), 1);
    EXPECT_EQ(series.at("warpfold_queue_depth"), 1);
    EXPECT_GT(series.at("warpfold_bytes_in_flight"), rpc::kMaxMessageBytes);
    EXPECT_EQ(series.at("warpfold_memory_leased_bytes"), budget().used());
  }
  gate().Open();

  // Each reply says where its time went: one call was held on the stream, and one behind it.
  const v1::Execution first = running.get().execution;
  const v1::Execution second = queued.get().execution;
  EXPECT_EQ(first.backend(), GetParam());
  EXPECT_GT(first.compute_seconds(), 0);
  EXPECT_GT(second.queue_seconds(), 0);

  server().AwaitIdle();
  while (Scrape(address()).at(CallsTotal("ReduceStream", "CANCELLED")) == 0)
    std::this_thread::yield();
  series = Scrape(address());
  for (const char* gauge :
       {"warpfold_active_calls", "warpfold_busy_streams", "warpfold_queue_depth",
        "warpfold_bytes_in_flight", "warpfold_memory_leased_bytes"}) {
    EXPECT_EQ(series.at(gauge), 0) << gauge;
  }
}

TEST_P(MetricsTest, ShowsTheStore) {
  StartWith({.engine = {.store = {.bytes = 100}}, .metrics_listen = kAnyPort});
  const Puts put = {PutHeader("name: 'x' array { ints { values: [1, 2] } }")};
  caller().Put(put);
  caller().Put({PutHeader("name: 'y' array { dtype: DATA_TYPE_U8 shape { dims: 5 } streamed {} } "
                          "stripe { upload: 'u' offset: 0 }"),
                PutData("a")});
  caller().Get("x");
  caller().Delete("y");
  const std::map<std::string, double> series = Scrape(address());
  EXPECT_EQ(series.at("warpfold_store_limit_bytes"), 100);
  EXPECT_EQ(series.at("warpfold_store_used_bytes"), 16 + 5);
  EXPECT_EQ(series.at("warpfold_store_arrays"), 1);
  EXPECT_EQ(series.at("warpfold_store_uploads"), 1);
  EXPECT_EQ(series.at(CallsTotal("PutArray", "OK")), 2);
  EXPECT_EQ(series.at(CallsTotal("DeleteArray", "NOT_FOUND")), 1);
  EXPECT_GT(series.at("warpfold_sent_bytes_total{method=\"GetArray\"}"), 16);
}

TEST_P(MetricsTest, CallersAddNoSeries) {
  StartWith({.metrics_listen = kAnyPort});
  const size_t before = Scrape(address()).size();
  EXPECT_FALSE(caller().Raw("/warpfold.v1.ReductionService/forged\"} 1", {""}).ok());
  EXPECT_FALSE(caller().Raw("/warpfold.v1.ReductionService/Reduce", {"forged"}).ok());
  EXPECT_EQ(HttpGet(address(), "/forged").status, 404);
  EXPECT_EQ(Scrape(address()).size(), before);
  EXPECT_THAT(HttpGet(address(), "/metrics").body, Not(HasSubstr("forged")));
}

TEST_P(MetricsTest, PortIsOffByDefaultAndNeverShared) {
  EXPECT_EQ(address(), "");
  StartWith({.metrics_listen = kAnyPort});
  EXPECT_THAT(rpc::Server::Start(backend(), {.metrics_listen = address()}).status().ToString(),
              HasSubstr(address() + " for metrics: the port is taken"));
  EXPECT_EQ(HttpGet(address(), "/healthz").status, 200);
}

}  // namespace
}  // namespace warpfold::test
