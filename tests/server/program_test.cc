// The warpfold-server program: its flags, exit statuses, signals and parent.

#include <gmock/gmock.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "tests/server/certificates.h"
#include "tests/server/program_fixture.h"
#include "tests/server/rpc/scrape.h"
#include "tests/server/rpc/service_fixture.h"

namespace warpfold::test {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;
using ::testing::Not;

TEST_F(ProgramTest, AnnouncesItsAddressesAndStopsOnSigterm) {
  Spawn({"--listen", "127.0.0.1:0", "--listen", folder_.address(), "--ready-fd", "1"});
  const std::string lines = ready_.Drain();
  const std::string tcp = lines.substr(0, lines.find('\n'));
  ASSERT_THAT(tcp, MatchesRegex("127.0.0.1:[1-9][0-9]*"));
  EXPECT_EQ(lines, tcp + "\n" + folder_.address() + "\n");
  EXPECT_EQ(Caller(tcp).Reduce(SumOf({1, 2})).value(), 3);

  Signal(SIGTERM);
  EXPECT_EQ(AwaitExit(), 0);
  EXPECT_TRUE(fs::is_empty(folder_.path()));
  EXPECT_THAT(log_.Drain(), HasSubstr("listening on " + tcp));
}

TEST_F(ProgramTest, FlagsOverrideVariables) {
  Spawn({"--ready-fd", "1", "--log-level", "off"},
        {"WARPFOLD_STREAMS=3", "WARPFOLD_MEMORY_MIB=4096", "WARPFOLD_LOG_LEVEL=info"});
  ASSERT_EQ(ready_.Drain(), folder_.address() + "\n");
  v1::GetServerInfoResponse info;
  EXPECT_TRUE(Caller(folder_.address()).Info(info).ok());
  EXPECT_EQ(info.limits().streams(), 3);
  EXPECT_EQ(info.limits().memory_bytes(), int64_t{4} << 30);
  Signal(SIGINT);
  EXPECT_EQ(AwaitExit(), 0);
  EXPECT_EQ(log_.Drain(), "");
}

#ifdef WARPFOLD_TCMALLOC
TEST_F(ProgramTest, GivesTheMemoryOfDeletedArraysBack) {
  Spawn({"--ready-fd", "1", "--store-mib", "512"}, {"TCMALLOC_RELEASE_RATE=0"});
  ASSERT_EQ(ready_.Drain(), folder_.address() + "\n");
  const Caller caller(folder_.address());
  const int64_t idle = ResidentMiB();
  Puts parts(65, PutData(std::string(1 << 20, 'x')));
  for (const std::string name : {"a", "b", "c", "d", "e", "f"}) {
    parts[0] = PutHeader("name: '" + name +
                         "' array { dtype: DATA_TYPE_U8 shape { dims: 67108864 } streamed {} }");
    ASSERT_TRUE(caller.Put(parts).status.ok());
  }
  ASSERT_GT(ResidentMiB(), idle + 350);
  for (const char* name : {"a", "b", "c", "d", "e", "f"}) ASSERT_TRUE(caller.Delete(name).ok());
  for (int tries = 0; tries < 600 && ResidentMiB() >= idle + 200; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  EXPECT_LT(ResidentMiB(), idle + 200);
}
#endif

TEST_F(ProgramTest, FollowsItsParentAndLeavesNothing) {
  Spawn({"--ready-fd", "1", "--parent-fd", "0"});
  ASSERT_EQ(ready_.Drain(), folder_.address() + "\n");
  const Caller caller(folder_.address());
  grpc::ClientContext context;
  const auto stalled = caller.stub().ReduceStream(&context);
  stalled->Write(SumHeader());
  EXPECT_EQ(caller.Reduce(SumOf({1, 2})).value(), 3);
  v1::GetServerInfoResponse info;
  EXPECT_TRUE(caller.Info(info).ok());
  EXPECT_EQ(info.limits().idle_seconds(), 0);

  parent_.CloseWriter();
  EXPECT_EQ(AwaitExit(), 0);
  EXPECT_FALSE(stalled->Finish().ok());
  EXPECT_FALSE(fs::exists(folder_.path()));
}

TEST_F(ProgramTest, LeavesNothingIfItsParentDiesBeforeItStarts) {
  parent_.CloseWriter();
  Spawn({"--ready-fd", "1", "--parent-fd", "0"});
  EXPECT_EQ(AwaitExit(), 0);
  EXPECT_FALSE(fs::exists(folder_.path()));
}

TEST_F(ProgramTest, SurvivesAnnouncingToAParentThatDiedWhileItStarted) {
  ready_.CloseReader();
  Spawn({"--ready-fd", "1", "--parent-fd", "0"});
  char first_logged = 0;  // It logs once it is serving, and then announces.
  log_.CloseWriter();
  EXPECT_EQ(read(log_.reader(), &first_logged, 1), 1);
  log_.CloseReader();
  parent_.CloseWriter();
  EXPECT_EQ(AwaitExit(), 0);
  EXPECT_FALSE(fs::exists(folder_.path()));
}

TEST_F(ProgramTest, CudaFailsWithoutItsGpu) {
  Spawn({"--backend", "cuda", "--device", "1000", "--ready-fd", "1"});
  ASSERT_EQ(ready_.Drain(), "");
  EXPECT_EQ(AwaitExit(), 1);
  EXPECT_THAT(log_.Drain(), HasSubstr("cannot start"));
}

TEST_F(ProgramTest, AutoFallsBackAndSaysWhy) {
  Spawn({"--backend", "auto", "--device", "1000", "--ready-fd", "1"});
  ASSERT_EQ(ready_.Drain(), folder_.address() + "\n");
  EXPECT_EQ(Caller(folder_.address()).Reduce(SumOf({})).execution.backend(), "cpu");
  Signal(SIGTERM);
  EXPECT_THAT(log_.Drain(), HasSubstr("falling back to the CPU: "));
}

TEST_F(ProgramTest, AutoFallsBackIfItCannotMakeItsStreams) {
  SpawnFaulty("workers", "auto");
  EXPECT_EQ(Caller(folder_.address()).Reduce(SumOf({1})).value(), 1);
  Signal(SIGTERM);
  EXPECT_THAT(log_.Drain(), HasSubstr("falling back to the CPU: no memory for a worker"));
}

TEST_F(ProgramTest, ExitsWithOneWhenItLosesItsDevice) {
  SpawnFaulty("lose", "cuda");
  EXPECT_TRUE(Failed(Caller(folder_.address()).Reduce(SumOf({1})).status, grpc::UNAVAILABLE,
                     "lost its device"));
  EXPECT_EQ(AwaitExit(), 1);
  EXPECT_THAT(log_.Drain(), HasSubstr("lost its device"));
  EXPECT_TRUE(fs::is_empty(folder_.path()));
}

TEST_F(ProgramTest, ExitsThoughALostDeviceHoldsAStreamForEver) {
  SpawnFaulty("hang", "cuda");
  EXPECT_TRUE(Failed(Caller(folder_.address()).Reduce(SumOf({1})).status, grpc::UNAVAILABLE,
                     "lost its device"));
  EXPECT_EQ(AwaitExit(), 1);
  EXPECT_THAT(log_.Drain(), HasSubstr("work that has not stopped"));
}

TEST_F(ProgramTest, SigtermCancelsWhatOutlastsTheDrainAndExitsWithZero) {
  Spawn({"--ready-fd", "1", "--drain-seconds", "0.3", "--metrics-listen", "127.0.0.1:0"});
  const std::string lines = ready_.Drain();
  const std::string prefix = folder_.address() + "\nmetrics ";
  ASSERT_TRUE(lines.starts_with(prefix)) << lines;
  const std::string metrics = lines.substr(prefix.size(), lines.size() - prefix.size() - 1);
  const Caller caller(folder_.address());
  const OpenStream stalled(caller.stub(), {SumHeader()});
  while (Scrape(metrics).at("warpfold_active_calls") == 0) std::this_thread::yield();
  Signal(SIGTERM);
  EXPECT_EQ(stalled.Finish().error_code(), grpc::UNAVAILABLE);
  EXPECT_EQ(AwaitExit(), 0);
  EXPECT_THAT(log_.Drain(), Not(HasSubstr("work that has not stopped")));
}

TEST_F(ProgramTest, ReportsItsLimitsAndTakesEmptyVariablesAsUnset) {
  Spawn({"--ready-fd=1", "--max-calls=5", "--max-queued-requests=6", "--max-in-flight-mib=70",
         "--store-mib=2"},
        {"WARPFOLD_MAX_ARRAYS=12", "WARPFOLD_DATA_ROOT=", "WARPFOLD_MAX_BATCH_REQUESTS=8",
         "WARPFOLD_MAX_RANK=9", "WARPFOLD_MAX_GROUPS=10", "WARPFOLD_IDLE_SECONDS=11.5",
         "WARPFOLD_TOKEN_FILE=", "WARPFOLD_TLS_CERT=", "WARPFOLD_METRICS_LISTEN=",
         "WARPFOLD_STREAMS="});
  ASSERT_EQ(ready_.Drain(), folder_.address() + "\n");
  v1::GetServerInfoResponse info;
  EXPECT_TRUE(Caller(folder_.address()).Info(info).ok());
  EXPECT_FALSE(info.reads_files());
  info.mutable_limits()->clear_memory_bytes();
  EXPECT_EQ(info.limits().SerializeAsString(),
            Parse<v1::Limits>("max_message_bytes: 4194304 streams: 12 max_calls: 5 "
                              "max_queued_requests: 6 max_bytes_in_flight: 73400320 "
                              "max_batch_requests: 8 max_rank: 9 max_groups: 10 idle_seconds: 11.5 "
                              "store_bytes: 2097152 max_arrays: 12")
                .SerializeAsString())
      << info.DebugString();
}

TEST_F(ProgramTest, ReadsFilesUnderEachDataRootOfItsVariable) {
  const SocketFolder other;
  std::ofstream(other.path() / "far") << "\3\4";
  WriteFile("near", "\1\2");
  Spawn({"--ready-fd=1"},
        {"WARPFOLD_DATA_ROOT=" + folder_.path().string() + "," + other.path().string()});
  ASSERT_EQ(ready_.Drain(), folder_.address() + "\n");
  const Caller caller(folder_.address());
  v1::GetServerInfoResponse info;
  EXPECT_TRUE(caller.Info(info).ok() && info.reads_files());
  const auto file = [](const std::string& path) {
    return "{ dtype: DATA_TYPE_U8 file { path: '" + path + "' } }";
  };
  const std::string inputs = "a " + file("near") + " b " + file(other.path() / "far");
  EXPECT_EQ(caller.Reduce(Request("operations: OPERATION_DOT " + inputs)).value(), 11);
}

TEST_F(ProgramTest, ReadsItsSecretsAndLogsJsonWithoutThem) {
  const CertificateAuthority authority;
  const Identity identity = authority.Issue();
  // With this trace, gRPC logs every header that it receives.
  Spawn({"--ready-fd=1", "--listen=127.0.0.1:0", "--log-level=debug", "--log-format=json",
         "--token-file", WriteFile("tokens", "first\nsesame\n"), "--tls-cert",
         WriteFile("cert", identity.certificate), "--tls-key", WriteFile("key", identity.key),
         "--tls-client-ca", WriteFile("ca", authority.certificate())},
        {"GRPC_TRACE=http", "GRPC_VERBOSITY=debug"});
  auto log = std::async(std::launch::async, [&] { return log_.Drain(); });
  std::string address = ready_.Drain();
  address = address.substr(0, address.find('\n'));
  const auto tls =
      grpc::SslCredentials({authority.certificate(), identity.key, identity.certificate});
  EXPECT_EQ(Caller(address, {"Bearer sesame", tls}).Reduce(SumOf({1})).value(), 1);
  EXPECT_EQ(Caller(address, {"", tls}).Reduce(SumOf({1})).status.error_code(),
            grpc::UNAUTHENTICATED);
  Signal(SIGTERM);

  std::istringstream lines(log.get());
  EXPECT_THAT(lines.str(), HasSubstr("gRPC: "));
  for (std::string line; std::getline(lines, line);) {
    ASSERT_THAT(line,
                MatchesRegex(R"([{]"time":"[^"]+","level":"[a-z]+","message":"([^"\]|\\.)*"[}])"));
    ASSERT_THAT(line, Not(HasSubstr("sesame")));
  }
}

TEST_F(ProgramTest, NameThatIsNoTextIsRefusedWithNoLineInTheLog) {
  Spawn({"--ready-fd=1", "--log-level=warn"});
  ASSERT_EQ(ready_.Drain(), folder_.address() + "\n");
  EXPECT_TRUE(Failed(
      Caller(folder_.address()).Raw("/warpfold.v1.ReductionService/DeleteArray", {"\x0a\x01\xff"}),
      grpc::INVALID_ARGUMENT, "not a valid warpfold.v1.DeleteArrayRequest"));
  Signal(SIGTERM);
  EXPECT_THAT(log_.Drain(), Not(HasSubstr("UTF-8")));
}

TEST_F(ProgramTest, RefusesToListenBeyondLoopbackWithNoAuthentication) {
  for (const std::string value : {"", "0", "false", "maybe"}) {
    Spawn({"--parent-fd=0"}, {"WARPFOLD_LISTEN=0.0.0.0:0", "WARPFOLD_ALLOW_ANONYMOUS=" + value});
    EXPECT_EQ(AwaitExit(), 2) << value;
  }
  EXPECT_THAT(log_.Drain(), HasSubstr("Set --token-file or --tls-client-ca, or else --allow-anon"));
}

TEST_F(ProgramTest, ListensBeyondLoopbackIfAllowedAndWarns) {
  Spawn({"--ready-fd=1", "--listen=0.0.0.0:0", "--allow-anonymous"});
  EXPECT_THAT(ready_.Drain(), MatchesRegex("0.0.0.0:[0-9]+\n"));
  Signal(SIGTERM);
  EXPECT_THAT(log_.Drain(), HasSubstr("has no authentication"));
}

TEST_F(ProgramTest, ServesMetricsOnTheIpv6WildcardOfAHostWithNoIpv6) {
  Spawn({"--ready-fd=1", "--listen=0.0.0.0:0", "--metrics-listen=[::]:0"},
        {"FAULT=ipv6", "WARPFOLD_ALLOW_ANONYMOUS=1"}, "faulty_server");
  const std::string lines = ready_.Drain();
  ASSERT_THAT(lines, HasSubstr("metrics [::]:"));
  const std::string port = std::to_string(std::stoi(lines.substr(lines.rfind(':') + 1)));
  EXPECT_EQ(HttpGet("127.0.0.1:" + port, "/healthz").status, 200);
  EXPECT_NE(HttpGet("[::1]:" + port, "/healthz").status, 200);
}

TEST_F(ProgramTest, HelpNamesLoopbackAsTheDefault) {
  Spawn({"--help"});
  EXPECT_THAT(ready_.Drain(), HasSubstr("127.0.0.1:50051"));
}

TEST_F(ProgramTest, BadUsageExitsWithTwo) {
  const Strings mistakes = {"--bogus",
                            "--streams=0",
                            "--streams=many",
                            "--backend=tpu",
                            "--listen=50051",
                            "--log-level=loud",
                            "--staging-mib=0",
                            "--ready-fd=0",
                            "--parent-fd=999",
                            "--memory-mib=-1",
                            "--max-calls=0",
                            "--max-arrays=0",
                            "--data-root=/dev/null",
                            "--max-rank=33",
                            "--idle-seconds=nan",
                            "--drain-seconds=-1",
                            "--log-format=xml",
                            "--metrics-listen=unix:a:1",
                            "--token-file=/dev/null",
                            "--tls-cert=/",
                            "--tls-client-ca=/dev/null"};
  for (const std::string& mistake : mistakes) {
    Spawn({mistake});
    EXPECT_EQ(AwaitExit(), 2) << mistake;
  }
  Spawn({}, {"WARPFOLD_BACKEND=cdua"});
  EXPECT_EQ(AwaitExit(), 2);
  const std::string log = log_.Drain();
  for (const std::string& mistake : mistakes) {
    EXPECT_THAT(log, HasSubstr(mistake.substr(0, mistake.find('='))));
  }
  EXPECT_THAT(log, HasSubstr("cdua"));
}

TEST_F(ProgramTest, PrintsItsVersion) {
  Spawn({"--version"});
  EXPECT_THAT(ready_.Drain(), MatchesRegex("warpfold-server [0-9]+\\.[0-9]+\\.[0-9]+\n"));
  EXPECT_EQ(AwaitExit(), 0);
}

}  // namespace
}  // namespace warpfold::test
