#include "client/src/security.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "client/src/address.h"
#include "client/src/status.h"

namespace warpfold::internal {
namespace {

// Well within the 8 KiB that gRPC allows for all of a call's headers.
constexpr size_t kMaxTokenBytes = 4096;

absl::Status CheckTls(const TlsOptions& tls) {
  constexpr const char* kCertificate = "CERTIFICATE-----";
  if (!tls.ca.empty() && !absl::StrContains(tls.ca, kCertificate)) {
    return Invalid("the TLS authorities hold no PEM certificate");
  }
  if (tls.cert.empty() != tls.key.empty()) {
    return Invalid("mutual TLS needs both a certificate and its key");
  }
  if (tls.cert.empty()) return absl::OkStatus();
  if (!absl::StrContains(tls.cert, kCertificate)) return Invalid("the TLS certificate is not PEM");
  if (!absl::StrContains(tls.key, "PRIVATE KEY-----")) {
    return Invalid("the TLS key is not a PEM private key");
  }
  if (absl::StrContains(tls.key, "ENCRYPTED")) {
    return Invalid("the TLS key is encrypted; decrypt it with 'openssl pkey'");
  }
  return absl::OkStatus();
}

// gRPC tells the stage at which a connection failed, and that only in words.
std::string_view HandshakeCause(const std::string& message, const ClientOptions& options) {
  const std::string text = absl::AsciiStrToLower(message);
  const auto says = [&text](const char* words) { return absl::StrContains(text, words); };
  const bool connecting = says("failed to connect");
  const bool dropped = connecting && (says("socket closed") || says("connection reset") ||
                                      says("broken pipe") || says("end of tcp stream"));
  if (!options.tls) {
    return dropped ? "the server closed the new connection; it may require TLS" : "";
  }
  if (says("empty update") || says("empty address list") || says("failed to create secure")) {
    return "TLS cannot start: a certificate is damaged, or the key is not the certificate's";
  }
  if (!connecting) return "";
  if (says("not in peer certificate") || says("hostname verification")) {
    return "the TLS handshake failed: the server's certificate is for another name";
  }
  if (says("handshake failed")) {
    return "the TLS handshake failed: the server's certificate has expired or is not from a "
           "trusted authority, or the server does not use TLS";
  }
  if (!dropped && !says("decryption error") && !says("unwrap failed")) return "";
  return options.tls->cert.empty()
             ? "the server ended the TLS handshake; it may require a client certificate"
             : "the server ended the TLS handshake; it may not trust this client's certificate";
}

}  // namespace

absl::Status CheckSecurity(std::string_view address, const ClientOptions& options) {
  const std::string& token = options.token;
  if (token.size() > kMaxTokenBytes || !std::ranges::all_of(token, absl::ascii_isgraph)) {
    return Invalid("a token is at most {} printable ASCII characters, with no space",
                   kMaxTokenBytes);
  }
  if (options.tls) return CheckTls(*options.tls);
  if (token.empty() || options.allow_cleartext_token || IsLocalAddress(address)) {
    return absl::OkStatus();
  }
  return Invalid(
      "the token would travel to {} in clear text; use TLS, or else set allow_cleartext_token "
      "(--allow-cleartext-token)",
      address);
}

std::string ExplainFailure(const std::string& message, const ClientOptions& options) {
  // A proxy on the way may quote the header that it refused.
  std::string shown =
      options.token.empty() ? message : absl::StrReplaceAll(message, {{options.token, "[token]"}});
  const std::string_view cause = HandshakeCause(message, options);
  if (cause.empty()) return shown;
  return fmt::format("{} ({})", cause, shown);
}

}  // namespace warpfold::internal
