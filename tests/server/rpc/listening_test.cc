// Addresses, health and reflection.

#include <gmock/gmock.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <future>
#include <string>
#include <thread>
#include <vector>

#include "grpc/health/v1/health.grpc.pb.h"
#include "kernels/cpu/cpu_backend.h"
#include "server/rpc/service.h"
#include "tests/server/rpc/scrape.h"
#include "tests/server/rpc/service_fixture.h"

namespace warpfold::test {
namespace {

namespace fs = std::filesystem;
using grpc::health::v1::Health;
using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;
using ::testing::AllOf;
using ::testing::HasSubstr;
using Strings = std::vector<std::string>;

bool Serves(const std::string& address) {
  return Caller(address).Reduce(SumOf({1, 2})).value() == 3;
}

std::string RefusalOf(const rpc::ServerOptions& options) {
  const auto backend = cpu::NewBackend({.threads = 1});
  return rpc::Server::Start(*backend, options).status().ToString();
}

// Why a server cannot start there.
std::string Refusal(const Strings& listen) { return RefusalOf({.listen = listen}); }

// The port of `address`, at another host.
std::string At(const std::string& host, const std::string& address) {
  return host + address.substr(address.rfind(':'));
}

bool HasIpv6Loopback() { return Refusal({"[::1]:0"}) == "OK"; }

TEST(ListeningTest, ServesTcpAndUnixSocketsAtOnce) {
  const SocketFolder folder;
  TestServer server({.listen = {"127.0.0.1:0", folder.address()}});
  EXPECT_EQ(server.server().addresses().at(1), folder.address());
  for (const std::string& address : server.server().addresses()) EXPECT_TRUE(Serves(address));
  server.Shutdown();
  EXPECT_FALSE(fs::exists(folder.socket()));
}

TEST(ListeningTest, NeverSharesOrTakesOverAnAddress) {
  const SocketFolder folder;
  const TestServer server({.listen = {"127.0.0.1:0", folder.address()}});
  EXPECT_THAT(Refusal({"127.0.0.1:0", server.address()}),
              HasSubstr(server.address() + ": the port is taken"));
  for (const std::string& spelling : {folder.address(), "unix://" + folder.socket().string(),
                                      "unix:" + (folder.path() / "socke%74").string()}) {
    EXPECT_THAT(Refusal({spelling}), HasSubstr("another server is listening"));
  }
  EXPECT_TRUE(Serves(folder.address()));
}

TEST(ListeningTest, RefusesANameIfAnyOfItsAddressesIsTaken) {
  const TestServer server({.metrics_listen = "127.0.0.1:0"});
  const std::string grpc = At("localhost", server.address());
  EXPECT_THAT(Refusal({grpc}), HasSubstr(grpc + ": the port is taken"));
  const std::string metrics = At("localhost", server.server().metrics_address());
  EXPECT_THAT(RefusalOf({.metrics_listen = metrics}), HasSubstr("for metrics: the port is taken"));
}

TEST(ListeningTest, RefusesAWildcardWhoseIpv6HalfIsTaken) {
  if (!HasIpv6Loopback()) GTEST_SKIP() << "this host has no IPv6";
  const TestServer server({.listen = {"[::1]:0"}});
  for (const char* host : {"[::]", "0.0.0.0"}) {
    EXPECT_THAT(
        RefusalOf({.listen = {At(host, server.address())}, .security = {.tokens = {{"t"}}}}),
        HasSubstr("the port is taken"));
  }
}

TEST(ListeningTest, TakesAPortAgainAtOnce) {
  std::string address;
  {
    const TestServer server;
    address = At("localhost", server.address());
    EXPECT_TRUE(Serves(server.address()));
  }
  const TestServer again({.listen = {address}});
  EXPECT_TRUE(Serves(At("127.0.0.1", address)));
}

TEST(ListeningTest, MetricsOnTheIpv6WildcardServeBothFamilies) {
  const TestServer server({.metrics_listen = "[::]:0"});
  const std::string& address = server.server().metrics_address();
  EXPECT_EQ(HttpGet(At("127.0.0.1", address), "/healthz").status, 200);
  if (!HasIpv6Loopback()) GTEST_SKIP() << "this host has no IPv6";
  EXPECT_EQ(HttpGet(At("[::1]", address), "/healthz").status, 200);
}

TEST(ListeningTest, RefusesAnonymousCallersFromTheNetwork) {
  EXPECT_THAT(Refusal({"127.0.0.1:0", "0.0.0.0:0"}), HasSubstr("--allow-anonymous"));
}

TEST(ListeningTest, ReplacesAStaleSocket) {
  const SocketFolder folder;
  sockaddr_un address = {.sun_family = AF_UNIX};
  folder.socket().string().copy(address.sun_path, sizeof address.sun_path - 1);
  const int fd = socket(AF_UNIX, SOCK_STREAM, 0);
  ASSERT_EQ(bind(fd, reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
  close(fd);
  const TestServer server({.listen = {folder.address()}});
  EXPECT_TRUE(Serves(folder.address()));
}

TEST(ListeningTest, LeavesARegularFileAlone) {
  const SocketFolder folder;
  std::ofstream(folder.socket()) << "data";
  EXPECT_THAT(Refusal({folder.address()}), HasSubstr("not a socket"));
  EXPECT_EQ(fs::file_size(folder.socket()), 4);
}

TEST(ListeningTest, NamesWhatIsWrongWithAnAddress) {
  const SocketFolder folder;
  EXPECT_THAT(Refusal({}), HasSubstr("no address"));
  EXPECT_THAT(Refusal({"127.0.0.1"}), HasSubstr("neither HOST:PORT"));
  EXPECT_THAT(Refusal({"127.0.0.1:65536"}), HasSubstr("neither HOST:PORT"));
  EXPECT_THAT(Refusal({folder.address() + std::string(108, 'x')}), HasSubstr("1 to 107"));
  EXPECT_THAT(Refusal({folder.address() + "/below"}), HasSubstr("folder is missing"));
}

TEST(ListeningTest, HealthKnowsTheServerAndTheService) {
  const TestServer server;
  const auto health = Health::NewStub(Caller(server.address()).channel());
  for (const std::string name : {"", rpc::kServiceName, "other"}) {
    grpc::ClientContext context;
    HealthCheckRequest request;
    request.set_service(name);
    HealthCheckResponse response;
    const grpc::Status status = health->Check(&context, request, &response);
    EXPECT_EQ(status.error_code(), name == "other" ? grpc::NOT_FOUND : grpc::OK) << name;
    EXPECT_EQ(response.status() == HealthCheckResponse::SERVING, name != "other") << name;
  }
}

TEST(ListeningTest, ShutdownReportsNotServingAndDrains) {
  const auto cpu = cpu::NewBackend({.threads = 1});
  GatedBackend gate(*cpu);
  TestServer server(gate);
  const Caller caller(server.address());
  grpc::ClientContext context;
  const auto watch = Health::NewStub(caller.channel())->Watch(&context, {});
  HealthCheckResponse health;
  ASSERT_TRUE(watch->Read(&health));
  EXPECT_EQ(health.status(), HealthCheckResponse::SERVING);

  gate.Close();
  auto reply = std::async(std::launch::async, [&] { return caller.Reduce(SumOf({1, 2})); });
  gate.AwaitHeld(1);
  const std::jthread stopping([&] { server.Shutdown(std::chrono::minutes(5)); });
  EXPECT_TRUE(watch->Read(&health));
  EXPECT_EQ(health.status(), HealthCheckResponse::NOT_SERVING);
  context.TryCancel();
  gate.Open();
  EXPECT_EQ(reply.get().value(), 3);
}

TEST(ListeningTest, ReflectionListsAndDescribesTheServices) {
  const TestServer server;
  // A ServerReflectionRequest with one string field.
  const auto ask = [&](int field, const std::string& text) {
    const std::string request =
        std::string{static_cast<char>(field << 3 | 2), static_cast<char>(text.size())} + text;
    std::string response;
    EXPECT_TRUE(Caller(server.address())
                    .Raw("/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
                         {request}, &response)
                    .ok());
    return response;
  };
  constexpr int kFileContainingSymbol = 4;
  constexpr int kListServices = 7;
  EXPECT_THAT(ask(kListServices, ""),
              AllOf(HasSubstr(rpc::kServiceName), HasSubstr("grpc.health.v1.Health")));
  EXPECT_THAT(ask(kFileContainingSymbol, rpc::kServiceName), HasSubstr("ReduceStreamRequest"));
  EXPECT_THAT(ask(kFileContainingSymbol, "grpc.health.v1.Health"), HasSubstr("NOT_SERVING"));
}

}  // namespace
}  // namespace warpfold::test
