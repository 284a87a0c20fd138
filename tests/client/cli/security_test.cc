// Tokens and TLS, in the library and in the command, against real servers on loopback.

#include "client/src/security.h"

#include <gtest/gtest.h>

#include "tests/client/cli/shell.h"
#include "tests/client/fake_server.h"
#include "tests/client/support.h"
#include "tests/server/certificates.h"
#include "tests/server/test_server.h"
#include "warpfold/client.h"

namespace warpfold::test {
namespace {

using absl::StatusCode;

constexpr const char* kToken = "right-s3cret";

absl::Status SumThrough(const std::string& address, ClientOptions options, size_t count = 3) {
  options.retry.max_attempts = 1;
  const absl::StatusOr<Client> client = Client::Connect(address, options);
  if (!client.ok()) return client.status();
  const std::vector<uint8_t> ones(count, 1);
  const absl::StatusOr<double> sum = client->Sum(ones);
  if (sum.ok()) {
    EXPECT_EQ(*sum, count);
  }
  return sum.status();
}

TEST(TokenTest, GoesWithEveryKindOfCall) {
  const TestServer server({.security = {.tokens = {{kToken}}}});
  for (const size_t count : {3, 9 << 20}) {
    EXPECT_EQ(SumThrough(server.address(), {.token = kToken}, count), absl::OkStatus());
    for (const char* wrong : {"", "wrong-s3cret"}) {
      EXPECT_TRUE(Fails(SumThrough(server.address(), {.token = wrong}, count),
                        StatusCode::kUnauthenticated));
    }
  }
  const Client client = Client::Connect(server.address(), {.token = kToken}).value();
  const std::vector<float> x = {1, 2};
  const std::vector<Request> requests = {{.ops = {Op::kMax}, .a = x}};
  EXPECT_EQ(client.ReduceBatchAsync(requests).get()[0].status(), absl::OkStatus());
  EXPECT_EQ(client.GetServerInfo().status(), absl::OkStatus());
}

TEST(TokenTest, IsNeverShown) {
  const FakeServer quoting({.on_call = [](int) {
    return absl::PermissionDeniedError(std::string("bad header: Bearer ") + kToken);
  }});
  for (const size_t count : {3, 2 << 20}) {
    EXPECT_EQ(SumThrough(quoting.address(), {.token = kToken}, count),
              absl::PermissionDeniedError("bad header: Bearer [token]"));
  }
  for (const std::string& tail :
       std::vector<std::string>{"\n", " x", "\xc3\xa9", std::string(4096, 'x')}) {
    const absl::Status status = SumThrough(quoting.address(), {.token = kToken + tail});
    EXPECT_TRUE(Refused(status, "printable ASCII"));
    EXPECT_EQ(status.ToString().find("s3cret"), std::string::npos);
  }
}

TEST(TokenTest, LeavesTheMachineInClearTextOnlyIfAllowed) {
  using internal::CheckSecurity;
  constexpr std::string_view kRemote = "192.0.2.1:1";
  EXPECT_TRUE(Refused(CheckSecurity(kRemote, {.token = kToken}), "clear text"));
  EXPECT_TRUE(CheckSecurity(kRemote, {}).ok());
  EXPECT_TRUE(CheckSecurity(kRemote, {.tls = TlsOptions{}, .token = kToken}).ok());
  EXPECT_TRUE(CheckSecurity(kRemote, {.token = kToken, .allow_cleartext_token = true}).ok());
  EXPECT_TRUE(CheckSecurity("unix:/a", {.token = kToken}).ok());
}

class TlsTest : public testing::Test {
 protected:
  TlsTest() {
    shell_.Write("ca.pem", authority_.certificate());
    shell_.Write("cert.pem", client_.certificate);
    shell_.Write("key.pem", client_.key);
    shell_.Write("token", std::string("\n ") + kToken + "\r\nsecond\n");
    shell_.Write("wrong", "wrong-s3cret");
    shell_.Write("x", "AB");
  }

  TestServer Serve(bool mutual, const std::string& names = "IP:127.0.0.1") const {
    const Identity identity = authority_.Issue(names);
    return TestServer({.security = {.tokens = {{kToken}},
                                    .tls_cert = identity.certificate,
                                    .tls_key = identity.key,
                                    .tls_client_ca = mutual ? authority_.certificate() : ""}});
  }

  static testing::AssertionResult HandshakeFails(const TestServer& server,
                                                 const std::optional<TlsOptions>& tls,
                                                 std::string_view cause) {
    return Fails(SumThrough(server.address(), {.tls = tls, .token = kToken}),
                 StatusCode::kUnavailable, cause);
  }

  testing::AssertionResult Exits(int status, const std::string& command, const std::string& words) {
    const Shell::Outcome outcome = shell_.Run(command);
    const std::string all = outcome.out + outcome.err;
    if (outcome.status == status && all.find(words) != std::string::npos &&
        all.find("s3cret") == std::string::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << outcome.status << ": " << all;
  }

  const CertificateAuthority authority_;
  const std::string& ca_ = authority_.certificate();
  const Identity client_ = authority_.Issue("DNS:client.example");
  Shell shell_;
};

TEST_F(TlsTest, CarriesCallsOfAnySize) {
  const TestServer server = Serve(/*mutual=*/true);
  const TlsOptions tls = {.ca = ca_, .cert = client_.certificate, .key = client_.key};
  for (const size_t count : {3, 5 << 20}) {
    EXPECT_EQ(SumThrough(server.address(), {.tls = tls, .token = kToken}, count), absl::OkStatus());
  }
}

TEST_F(TlsTest, AFailedHandshakeNamesItsCause) {
  const CertificateAuthority other;
  const TestServer server = Serve(/*mutual=*/false);
  EXPECT_TRUE(HandshakeFails(server, std::nullopt, "may require TLS"));
  EXPECT_TRUE(HandshakeFails(server, TlsOptions{}, "trusted authority"));
  EXPECT_TRUE(HandshakeFails(server, {{.ca = other.certificate()}}, "trusted authority"));
  EXPECT_TRUE(HandshakeFails(server, {{.ca = ca_, .server_name = "a.example"}}, "another name"));
  EXPECT_TRUE(HandshakeFails(TestServer(), {{.ca = ca_}}, "does not use TLS"));

  const TestServer mutual = Serve(/*mutual=*/true);
  const Identity stranger = other.Issue();
  EXPECT_TRUE(HandshakeFails(mutual, {{.ca = ca_}}, "may require a client certificate"));
  EXPECT_TRUE(HandshakeFails(mutual, {{ca_, stranger.certificate, stranger.key}}, "may not trust"));
  const absl::Status mismatched =
      SumThrough(mutual.address(), {.tls = {{ca_, client_.certificate, stranger.key}}});
  EXPECT_TRUE(Fails(mismatched, mismatched.code(), "the key is not the certificate's"));
}

TEST_F(TlsTest, EveryCommandTakesFlagsOrVariables) {
  const TestServer server = Serve(/*mutual=*/true, "DNS:warpfold.example");
  const std::string start = "export WARPFOLD_SERVER=" + server.address() + "\n";
  const std::string flags =
      " --token-file token --tls-ca ca.pem --tls-cert cert.pem --tls-key key.pem"
      " --tls-server-name warpfold.example";
  EXPECT_TRUE(Exits(0, start + "warpfold reduce sum x --dtype u8" + flags, "sum  131"));
  EXPECT_TRUE(Exits(0, start + "warpfold" + flags + " info", "cpu"));
  EXPECT_TRUE(Exits(0, start + "warpfold health" + flags, "SERVING"));

  const std::string variables =
      start +
      "export WARPFOLD_CLIENT_{TOKEN_FILE=token,TLS_CA=ca.pem,TLS_CERT=cert.pem,TLS_KEY=key.pem,"
      "TLS_SERVER_NAME=warpfold.example}\n";
  EXPECT_TRUE(Exits(0, variables + "warpfold info", "cpu"));
  EXPECT_TRUE(Exits(3, variables + "warpfold info --token-file wrong", "UNAUTHENTICATED"));
  EXPECT_TRUE(Exits(3, variables + "WARPFOLD_CLIENT_TLS_CA= warpfold info", "trusted authority"));
  EXPECT_TRUE(Exits(0, variables + "WARPFOLD_SERVER= warpfold reduce sum x --dtype u8", "131"));
}

TEST_F(TlsTest, TheCommandIgnoresAServersVariables) {
  const TestServer server({.security = {.tokens = {{kToken}}}});
  const std::string warpfold =
      "export WARPFOLD_{TOKEN_FILE=token,TLS_CERT=cert.pem,TLS_KEY=key.pem,TLS_CLIENT_CA=ca.pem}\n"
      "warpfold --server " +
      server.address();
  EXPECT_TRUE(Exits(0, warpfold + " health", "SERVING"));
  EXPECT_TRUE(Exits(3, warpfold + " reduce sum x --dtype u8", "UNAUTHENTICATED"));
  EXPECT_TRUE(Exits(3, warpfold + " health --tls", "does not use TLS"));
  EXPECT_TRUE(Exits(3, "export WARPFOLD_CLIENT_TLS=1\n" + warpfold + " health", "not use TLS"));
}

TEST_F(TlsTest, QueryOnAFileWorksWithAnyRights) {
  const TestServer server(
      {.security = {.tokens =
                        rpc::ParseTokens("all\nteam prefix=team/\nreader access=read").value()}});
  for (const std::string token : {"all", "team", "reader"}) {
    shell_.Write("token", token);
    const Shell::Outcome outcome =
        shell_.Run("seq 100 | warpfold query - 'sum(1)' --json --token-file token --server " +
                   server.address());
    EXPECT_NE(outcome.out.find("[5050]"), std::string::npos) << outcome.err;
    EXPECT_EQ(outcome.err.find("using a private server") == std::string::npos, token == "all");
  }
}

TEST_F(TlsTest, TheCommandSendsNoTokenInClearTextUnasked) {
  const TestServer server({.security = {.tokens = {{kToken}}}});
  // This reaches the server, in a spelling that the library does not take for loopback.
  const std::string info = "unset {grpc,https,http}_proxy; warpfold info --token-file token " +
                           ("--server [::ffff:127.0.0.1]" + server.address().substr(9));
  EXPECT_TRUE(Exits(2, info, "clear text"));
  EXPECT_TRUE(Exits(0, info + " --allow-cleartext-token", "cpu"));
}

TEST_F(TlsTest, BadCredentialsExitWith2) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"--token-file s3cret", "--token-file: cannot open"},
      {"--token s3cret", "use --token-file"},
      {"--token=s3cret", "use --token-file"},
      {"--token-file <(echo)", "holds no token"},
      {"--token-file <(echo '#s3cret name=a')", "holds no token"},
      {"--token-file <(echo Bearer s3cret)", "no space"},
      {"--token-file /dev/zero", "over 1048576 bytes"},
      {"--tls-ca /dev/null", "--tls-ca: it is empty"},
      {"--tls-ca token", "no PEM certificate"},
      {"--tls-cert cert.pem", "both a certificate and its key"},
      {"--tls-cert key.pem --tls-key cert.pem", "certificate is not PEM"},
      {"--tls-cert cert.pem --tls-key cert.pem", "not a PEM private key"},
      {"--tls-cert cert.pem --tls-key <(sed 's/PRIV/ENCRYPTED &/' key.pem)", "is encrypted"}};
  const std::string info = "warpfold info --server unix:$PWD/none ";
  for (const auto& [flags, words] : cases) EXPECT_TRUE(Exits(2, info + flags, words)) << flags;
  EXPECT_TRUE(Exits(2, "WARPFOLD_CLIENT_TLS=maybe " + info, "takes 1 or 0"));
}

}  // namespace
}  // namespace warpfold::test
