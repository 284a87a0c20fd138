// Callers that vanish, devices that fail, and servers that stop.

#include <gmock/gmock.h>

#include <bit>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <future>
#include <latch>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "grpc/health/v1/health.grpc.pb.h"
#include "tests/server/rpc/relay.h"
#include "tests/server/rpc/scrape.h"
#include "tests/server/rpc/service_fixture.h"

namespace warpfold::test {
namespace {

using grpc::StatusCode;
using std::chrono::milliseconds;

constexpr const char* kAnyPort = "127.0.0.1:0";
constexpr const char* kLost = "has lost its device: the device fell off the bus";

enum class Phase : uint8_t { kBeforeHeader, kUploading, kRunning, kQueued, kDownloading };
enum class Ending : uint8_t { kCancel, kDeadline, kKill };

class FaultsTest : public ServiceTest {
 protected:
  const rpc::Server& live() { return server().server(); }
  int Healthz() { return HttpGet(live().metrics_address(), "/healthz").status; }

  // How many calls of a method have ended, with any code.
  double Ended(const std::string& method) {
    return Scrape(live().metrics_address())
        .at("warpfold_call_seconds_count{method=\"" + method + "\"}");
  }

  // Takes a new stream to that phase, on a server with one worker.
  void Reach(Phase phase,
             grpc::ClientReaderWriter<v1::ReduceStreamRequest, v1::ReduceStreamResponse>& stream) {
    const auto chunk = Chunk(Pack<double>({1}));
    v1::ReduceStreamResponse response;
    switch (phase) {
      case Phase::kBeforeHeader:
        while (live().usage().calls == 0) std::this_thread::yield();
        break;
      case Phase::kUploading:
        stream.Write(StreamedBytes("block: 1"));
        stream.Write(Chunk("abc"));
        while (budget().used() == 0) std::this_thread::yield();
        break;
      case Phase::kRunning:
      case Phase::kQueued:
        gate().Close();
        stream.Write(SumHeader());
        stream.Write(chunk);
        gate().AwaitHeld(1);
        if (phase == Phase::kRunning) break;
        stream.Write(chunk);
        stream.WritesDone();
        server().AwaitQueued(2);
        break;
      case Phase::kDownloading:
        stream.Write(HugeResults());
        stream.WritesDone();
        stream.Read(&response);
    }
  }

  // The fixture's last checks need a device that works.
  void ExpectLostAndStop() {
    EXPECT_FALSE(caller().Healthy());
    EXPECT_EQ(Healthz(), 503);
    v1::GetServerInfoResponse info;
    for (const grpc::Status& status :
         {caller().Reduce(SumOf({1})).status, caller().Stream({SumHeader()}).status,
          caller().Info(info)}) {
      EXPECT_TRUE(Failed(status, StatusCode::UNAVAILABLE, kLost));
    }
    server().AwaitIdle();
    Stop();
  }
};
WARPFOLD_ON_EACH_BACKEND(FaultsTest);

TEST_P(FaultsTest, StreamEndsOnceAndReturnsAllWhateverBefallsItsCaller) {
  const SocketFolder folder;
  StartWith({.listen = {folder.address()}, .engine = {.workers = 1}, .metrics_listen = kAnyPort});
  int calls = 0;
  for (const Ending ending : {Ending::kCancel, Ending::kDeadline, Ending::kKill}) {
    for (const Phase phase : {Phase::kBeforeHeader, Phase::kUploading, Phase::kRunning,
                              Phase::kQueued, Phase::kDownloading}) {
      SCOPED_TRACE(calls);
      std::optional<Relay> relay(folder.socket());
      const Caller victim(relay->address());
      ASSERT_TRUE(victim.Healthy());
      grpc::ClientContext context;
      if (ending == Ending::kDeadline) {
        context.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(2));
      }
      const auto stream = victim.stub().ReduceStream(&context);
      Reach(phase, *stream);
      if (ending == Ending::kCancel) context.TryCancel();
      if (ending == Ending::kKill) relay.reset();
      // Nothing is read or let through until the server has given up on the call.
      if (phase == Phase::kDownloading) server().AwaitIdle();
      for (v1::ReduceStreamResponse response; stream->Read(&response);) {
        EXPECT_FALSE(response.has_execution());
      }
      EXPECT_FALSE(stream->Finish().ok());
      gate().Open();
      server().AwaitIdle();
      for (++calls; Ended("ReduceStream") < calls;) std::this_thread::yield();
      EXPECT_EQ(Ended("ReduceStream"), calls);
    }
  }
  Start(1);
}

TEST_P(FaultsTest, UnaryCallsOfAKilledClientEndOnce) {
  const SocketFolder folder;
  StartWith({.listen = {folder.address()}, .engine = {.workers = 1}, .metrics_listen = kAnyPort});
  std::optional<Relay> relay(folder.socket());
  const Caller victim(relay->address());
  gate().Close();
  auto running = std::async(std::launch::async, [&] { return victim.Reduce(SumOf({1})); });
  gate().AwaitHeld(1);
  auto queued = std::async(std::launch::async, [&] { return victim.Reduce(Sparse(1000)); });
  server().AwaitQueued(1);
  relay.reset();
  EXPECT_FALSE(running.get().status.ok());
  EXPECT_FALSE(queued.get().status.ok());
  gate().Open();
  while (Ended("Reduce") < 2) std::this_thread::yield();
  server().AwaitIdle();
  EXPECT_EQ(Ended("Reduce"), 2);
  Start(1);
}

TEST_P(FaultsTest, DeviceOutOfMemoryFailsThatRequestAlone) {
  const OpenStream bystander(caller().stub(), {SumHeader(), Chunk(Pack<double>({1}))});
  gate().RunOutOfMemory();
  const std::vector<Reply> batch = caller().Batch({SumOf({1}), Sparse(1000), SumOf({2})});
  ASSERT_EQ(batch.size(), 3);
  EXPECT_EQ(batch[0].value() + batch[2].value(), 3);
  for (const Reply& reply : {batch[1], caller().Stream({Header(Sparse(1000))})}) {
    EXPECT_TRUE(Failed(reply.status, StatusCode::RESOURCE_EXHAUSTED, "no memory for a buffer"));
    EXPECT_THAT(reply.status.error_message(), testing::Not(testing::HasSubstr("--memory-mib")));
  }
  gate().RunOutOfMemory(false);
  bystander.call->WritesDone();
  EXPECT_TRUE(bystander.Finish().ok());
  EXPECT_TRUE(caller().Reduce(Sparse(1000)).status.ok());
  EXPECT_TRUE(caller().Healthy());
}

TEST_P(FaultsTest, RequestsThatRunOutOfMemoryTogetherAreWorthARetry) {
  std::future<Reply> alone = OccupyTheOnlyWorker();
  std::future<Reply> one = Send(SumOf({1}));
  std::future<Reply> other = Send(SumOf({1}));
  server().AwaitQueued(2);
  gate().FailWith(absl::ResourceExhaustedError("no room"));
  gate().Open();
  EXPECT_TRUE(Failed(alone.get().status, StatusCode::RESOURCE_EXHAUSTED, "no room"));
  EXPECT_TRUE(Failed(one.get().status, StatusCode::UNAVAILABLE, "no room"));
  EXPECT_TRUE(Failed(other.get().status, StatusCode::UNAVAILABLE, "no room"));
  gate().FailWith(absl::OkStatus());
  EXPECT_TRUE(caller().Healthy());
}

TEST_P(FaultsTest, LostDeviceFailsEveryPendingCall) {
  std::latch told(1);
  StartWith({.engine = {.workers = 1}, .metrics_listen = kAnyPort, .on_device_lost = [&] {
               told.count_down();
             }});
  const OpenStream uploading(caller().stub(), {StreamedBytes("block: 1"), Chunk("abc")});
  while (budget().used() == 0) std::this_thread::yield();
  gate().Close();
  std::future<Reply> running = Send(SumOf({1}));
  gate().AwaitHeld(1);
  std::future<Reply> queued = Send(Sparse(10));
  while (live().usage().calls < 3) std::this_thread::yield();

  gate().LoseDevice();
  gate().Open();
  for (const grpc::Status& status :
       {running.get().status, queued.get().status, uploading.Finish()}) {
    EXPECT_TRUE(Failed(status, StatusCode::UNAVAILABLE, kLost));
  }
  told.wait();
  ExpectLostAndStop();
}

TEST_P(FaultsTest, IdleServerNoticesALostDevice) {
  std::latch told(1);
  StartWith({.metrics_listen = kAnyPort, .on_device_lost = [&] { told.count_down(); }});
  EXPECT_EQ(Healthz(), 200);
  gate().LoseDevice();
  told.wait();
  ExpectLostAndStop();
}

TEST_P(FaultsTest, DrainIsNotReadyFirstAndLetsAStreamEnd) {
  StartWith({.metrics_listen = kAnyPort});
  const Caller idle(server().address());
  EXPECT_TRUE(idle.Healthy());
  // A health watcher never hangs up, so this would last an hour if connections held up a drain.
  grpc::ClientContext watching;
  const auto watch = grpc::health::v1::Health::NewStub(idle.channel())->Watch(&watching, {});
  grpc::health::v1::HealthCheckResponse health;
  ASSERT_TRUE(watch->Read(&health));
  {
    const OpenStream stream(caller().stub(), {SumHeader(), Chunk(Pack<double>({1}))});
    while (live().usage().calls == 0) std::this_thread::yield();
    const std::jthread stopping([&] { server().Shutdown(std::chrono::hours(1)); });
    while (Healthz() != 503) std::this_thread::yield();
    // gRPC itself cancels a call that arrives just as its ports close.
    EXPECT_THAT(Caller(server().address()).Reduce(SumOf({1})).status.error_code(),
                ::testing::AnyOf(StatusCode::UNAVAILABLE, StatusCode::CANCELLED));

    stream.call->Write(Chunk(Pack<double>({2})));
    stream.call->WritesDone();
    v1::ReduceStreamResponse response;
    ASSERT_TRUE(stream.call->Read(&response));
    EXPECT_EQ(response.results(0).float_values(0), 3);
    EXPECT_TRUE(stream.Finish().ok());
  }
  Stop();
}

TEST_P(FaultsTest, DrainCancelsWhatOutlastsIt) {
  const OpenStream stream(caller().stub(), {SumHeader(), Chunk(Pack<double>({1}))});
  while (live().usage().calls == 0) std::this_thread::yield();
  server().Shutdown(milliseconds(300));
  // gRPC may close the connection before it has written the message.
  EXPECT_EQ(stream.Finish().error_code(), StatusCode::UNAVAILABLE);
  Stop();
}

// Exits with 0 only if the probe passes before a kernel reads a wild pointer, and fails after.
[[noreturn]] void ProbeAroundAWildRead(core::Backend& gpu) {
  const core::Plan plan = core::MakePlan({.ops = {Op::kSum}, .a = DType::kF32}).value();
  core::State state(plan);
  const auto worker = gpu.NewWorker().value();
  if (!gpu.Probe().ok()) std::_Exit(1);
  constexpr uintptr_t kUnmapped = 4096;
  const core::BatchItem task = {
      .state = &state,
      .a = core::Data::OnDevice(std::bit_cast<const std::byte*>(kUnmapped)),
      .count = 1024};
  if (worker->ReduceBatch({&task, 1}).ok()) std::_Exit(2);
  std::_Exit(gpu.Probe().ok() ? 3 : 0);
}

using StickyErrorTest = BackendTest;
INSTANTIATE_TEST_SUITE_P(, StickyErrorTest, ::testing::Values("cuda"),
                         [](const auto& named) { return named.param; });

TEST_P(StickyErrorTest, FailsTheProbe) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A new process, with a CUDA context of its own.
  EXPECT_EXIT(ProbeAroundAWildRead(backend()), ::testing::ExitedWithCode(0), "");
  EXPECT_TRUE(backend().Probe().ok());
}

}  // namespace
}  // namespace warpfold::test
