#include "server/security_files.h"

#include <cerrno>
#include <fstream>
#include <system_error>
#include <utility>

#include "kernels/types/prefixed.h"
#include "kernels/types/status_macros.h"

namespace warpfold::server {
namespace {

constexpr size_t kMaxFileBytes = 1 << 20;

// With no path, the text is empty. An empty file is an error, or a missing secret would turn a
// check off.
absl::StatusOr<std::string> ReadFile(const std::string& flag,
                                     const std::optional<std::string>& path) {
  if (!path) return "";
  const auto fault = [&](const std::string& why) {
    return absl::InvalidArgumentError(flag + ": " + why);
  };
  std::string text(kMaxFileBytes + 1, '\0');
  std::ifstream file(*path, std::ios::binary);
  if (!file.is_open() || file.read(text.data(), std::ssize(text)).bad()) {
    return fault("cannot read the file: " + std::generic_category().message(errno));
  }
  text.resize(file.gcount());
  if (text.empty()) return fault("the file is empty");
  if (text.size() > kMaxFileBytes) return fault("the file is larger than 1 MiB");
  return text;
}

}  // namespace

absl::Status SecurityFiles::Read(rpc::Security& security) const {
  if (tokens) {
    WARPFOLD_ASSIGN_OR_RETURN(const std::string text, ReadFile("--token-file", tokens));
    absl::StatusOr<std::vector<rpc::Token>> parsed = rpc::ParseTokens(text);
    if (!parsed.ok()) return core::Prefixed("--token-file: ", parsed.status());
    security.tokens = *std::move(parsed);
  }
  WARPFOLD_ASSIGN_OR_RETURN(security.tls_cert, ReadFile("--tls-cert", tls_cert));
  WARPFOLD_ASSIGN_OR_RETURN(security.tls_key, ReadFile("--tls-key", tls_key));
  WARPFOLD_ASSIGN_OR_RETURN(security.tls_client_ca, ReadFile("--tls-client-ca", tls_client_ca));
  return rpc::CheckTls(security);
}

}  // namespace warpfold::server
