// Tokens, TLS, and what may reach the log.

#include "server/rpc/security.h"

#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include <string>
#include <string_view>
#include <vector>

#include "server/log.h"
#include "tests/server/certificates.h"
#include "tests/server/rpc/service_fixture.h"

namespace warpfold::test {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;
using ::testing::Not;

constexpr grpc::StatusCode kUnauthenticated = grpc::StatusCode::UNAUTHENTICATED;
constexpr const char* kReflection =
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo";
constexpr std::string_view kListServices("\x3a\0", 2);

// The end of each kind of call that needs a token.
std::vector<grpc::Status> TryEverything(const Caller& caller, std::string& reflected) {
  v1::GetServerInfoResponse info;
  v1::ReduceRequest part = SumOf({1});
  part.mutable_partial();
  v1::ListArraysResponse page;
  return {caller.Put({PutHeader("name: 'x' array { ints {} }")}).status,
          caller.Get("x").status,
          caller.List("", page),
          caller.Delete("x"),
          caller.Merge("", {caller.Reduce(part).state}).status,
          caller.Reduce(SumOf({1})).status,
          caller.Batch({SumOf({1})}).at(0).status,
          caller.Stream({SumHeader()}).status,
          caller.Info(info),
          caller.Raw(kReflection, {std::string(kListServices)}, &reflected)};
}

TEST(TokenTest, AnyListedTokenOpensEveryCall) {
  const TestServer server({.security = {.tokens = {{"old"}, {"new"}}}});
  for (const char* header : {"Bearer old", "Bearer new", "bearer new"}) {
    std::string reflected;
    for (const grpc::Status& status :
         TryEverything(Caller(server.address(), {header}), reflected)) {
      EXPECT_TRUE(status.ok()) << header << ": " << status.error_message();
    }
    EXPECT_THAT(reflected, HasSubstr("ReductionService"));
  }
}

TEST(TokenTest, OnlyHealthNeedsNone) {
  const TestServer server({.security = {.tokens = {{"sesame"}}}});
  for (const char* header : {"", "sesame", "Bearer", "Bearer sesam", "Bearer sesames",
                             "Bearer SESAME", "Basic sesame"}) {
    const Caller caller(server.address(), {header});
    std::string reflected;
    for (const grpc::Status& status : TryEverything(caller, reflected)) {
      EXPECT_TRUE(Failed(status, kUnauthenticated, "token")) << header;
      EXPECT_THAT(status.error_message(), Not(HasSubstr("sesam")));
    }
    EXPECT_EQ(reflected, "");
    EXPECT_TRUE(caller.Healthy());
    EXPECT_EQ(caller.Raw("/no.Such/Method", {""}).error_code(), grpc::StatusCode::UNIMPLEMENTED);
  }
  server.AwaitIdle();
}

class TlsTest : public ::testing::Test {
 protected:
  rpc::Security Tls() const {
    return {.tls_cert = identity_.certificate, .tls_key = identity_.key};
  }

  static CallerOptions Trusting(const CertificateAuthority& authority, const Identity& own = {}) {
    return {.credentials =
                grpc::SslCredentials({authority.certificate(), own.key, own.certificate})};
  }

  static grpc::StatusCode Code(const TestServer& server, const CallerOptions& options) {
    return Caller(server.address(), options).Reduce(SumOf({1})).status.error_code();
  }

  CertificateAuthority authority_;
  CertificateAuthority stranger_;
  Identity identity_ = authority_.Issue();
};

TEST_F(TlsTest, ServesOnlyOverTls) {
  const TestServer server({.security = Tls()});
  EXPECT_EQ(Code(server, {}), grpc::UNAVAILABLE);
  EXPECT_EQ(Code(server, Trusting(stranger_)), grpc::UNAVAILABLE);
  EXPECT_EQ(Code(server, Trusting(authority_)), grpc::OK);
}

TEST_F(TlsTest, MutualTlsNeedsACertificateAndStillTheToken) {
  const CertificateAuthority clients;
  rpc::Security security = Tls();
  security.tls_client_ca = clients.certificate();
  security.tokens = {{"sesame"}};
  const TestServer server({.security = security});
  const auto bearing = [](CallerOptions options) {
    options.authorization = "Bearer sesame";
    return options;
  };
  EXPECT_EQ(Code(server, bearing(Trusting(authority_))), grpc::UNAVAILABLE);
  EXPECT_EQ(Code(server, bearing(Trusting(authority_, stranger_.Issue()))), grpc::UNAVAILABLE);
  EXPECT_EQ(Code(server, Trusting(authority_, clients.Issue())), kUnauthenticated);
  EXPECT_EQ(Code(server, bearing(Trusting(authority_, clients.Issue()))), grpc::OK);
}

TEST_F(TlsTest, ReloadServesNewCertificatesOnEveryAddressAndKeepsConnections) {
  const CertificateAuthority clients;
  rpc::Security security = Tls();
  security.tls_client_ca = clients.certificate();
  TestServer server({.listen = {"127.0.0.1:0", "127.0.0.1:0"}, .security = security});
  const Caller early(server.address(), Trusting(authority_, clients.Issue()));
  ASSERT_EQ(early.Reduce(SumOf({1})).value(), 1);

  const Identity next = stranger_.Issue();
  security.tls_cert = next.certificate;
  EXPECT_THAT(server.Reload(security).ToString(), HasSubstr("is not the key"));
  EXPECT_EQ(Code(server, Trusting(authority_, clients.Issue())), grpc::OK);

  security.tls_key = next.key;
  security.tls_client_ca = authority_.certificate();
  ASSERT_TRUE(server.Reload(security).ok());
  for (const std::string& address : server.server().addresses()) {
    EXPECT_TRUE(Caller(address, Trusting(stranger_, identity_)).Healthy());
    EXPECT_FALSE(Caller(address, Trusting(authority_, identity_)).Healthy());
    EXPECT_FALSE(Caller(address, Trusting(stranger_, clients.Issue())).Healthy());
  }
  EXPECT_EQ(early.Reduce(SumOf({2})).value(), 2);
}

TEST_F(TlsTest, NamesWhatIsWrongWithItsFiles) {
  const auto fault = [](const std::string& cert, const std::string& key,
                        const std::string& ca = "") {
    return rpc::CheckTls({.tls_cert = cert, .tls_key = key, .tls_client_ca = ca}).ToString();
  };
  const auto& [cert, key] = identity_;
  EXPECT_THAT(fault(cert, ""), HasSubstr("needs both"));
  EXPECT_THAT(fault("", "", cert), HasSubstr("needs both"));
  EXPECT_THAT(fault(key, key), HasSubstr("--tls-cert holds no"));
  EXPECT_THAT(fault(cert, cert), HasSubstr("--tls-key holds no"));
  EXPECT_THAT(fault(cert, authority_.Issue().key), HasSubstr("is not the key"));
  EXPECT_THAT(fault(cert, key, key), HasSubstr("--tls-client-ca holds no"));
}

TEST(ExposureTest, WarnsOnlyBeyondLoopback) {
  for (const char* local : {"127.0.0.1:1", "127.9.9.9:1", "[::1]:1", "localhost:1", "unix:a:1"}) {
    EXPECT_EQ(rpc::ExposureWarning(local, {}), "") << local;
  }
  for (const char* open : {"0.0.0.0:1", "[::]:1", "192.0.2.127:1", "127.0.0.1.example:1"}) {
    EXPECT_THAT(rpc::ExposureWarning(open, {}), HasSubstr("no authentication")) << open;
  }
  const auto warning = [](const rpc::Security& security) {
    return rpc::ExposureWarning("0.0.0.0:1", security);
  };
  EXPECT_THAT(warning({.tls_cert = "c"}), HasSubstr("no authentication"));
  EXPECT_THAT(warning({.tokens = {{"t"}}}), HasSubstr("in the clear"));
  EXPECT_EQ(warning({.tokens = {{"t"}}, .tls_cert = "c"}), "");
  EXPECT_EQ(warning({.tls_cert = "c", .tls_client_ca = "a"}), "");
}

TEST(ExposureTest, BeyondLoopbackNeedsAuthenticationOrLeave) {
  const auto check = [](const std::string& address, const rpc::Security& security) {
    return rpc::CheckExposure(std::vector<std::string>{"unix:a", address}, security).ToString();
  };
  for (const char* local : {"127.0.0.1:1", "[::1]:1", "localhost:1"}) {
    EXPECT_EQ(check(local, {}), "OK");
  }
  for (const std::string open : {"0.0.0.0:1", "[::]:1", "192.0.2.127:1", "localhost.example:1"}) {
    EXPECT_THAT(check(open, {}), HasSubstr(open + " is beyond loopback"));
    EXPECT_THAT(check(open, {.tls_cert = "c"}), HasSubstr("--allow-anonymous"));
    EXPECT_EQ(check(open, {.tokens = {{"t"}}}), "OK");
    EXPECT_EQ(check(open, {.tls_client_ca = "a"}), "OK");
    EXPECT_EQ(check(open, {.allow_anonymous = true}), "OK");
  }
}

std::string Logged(log::Format format, const std::string& message) {
  log::Configure(log::Level::kInfo, format, std::vector<std::string>{"sesame"});
  const int original = dup(STDERR_FILENO), capture = memfd_create("log", 0);
  dup2(capture, STDERR_FILENO);
  log::Write(log::Level::kWarn, message);
  log::Configure(log::Level::kInfo);
  dup2(original, STDERR_FILENO);
  std::string text(lseek(capture, 0, SEEK_END), '\0');
  EXPECT_EQ(pread(capture, text.data(), text.size(), 0), std::ssize(text));
  close(capture);
  close(original);
  return text;
}

TEST(LogTest, NoTextForgesALineOrShowsAToken) {
  const std::string hostile = "a\n[error] b\r\x1b\xff\",\"c\":\\ sesame";
  EXPECT_THAT(Logged(log::Format::kText, hostile),
              EndsWith(R"( a\x0a[error] b\x0d\x1b\xff","c":\ [redacted])"
                       "\n"));
  const std::string json = Logged(log::Format::kJson, hostile);
  const size_t message = json.find("\"message\"");
  EXPECT_THAT(json.substr(0, message),
              MatchesRegex(R"([{]"time":"[-0-9]+T[:.0-9]+Z","level":"warning",)"));
  EXPECT_EQ(json.substr(message),
            R"("message":"a\\x0a[error] b\\x0d\\x1b\\xff\",\"c\":\\ [redacted]"})"
            "\n");
}

}  // namespace
}  // namespace warpfold::test
