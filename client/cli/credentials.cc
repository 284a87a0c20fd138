#include "client/cli/credentials.h"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "client/formats/catalog.h"
#include "client/formats/io/file.h"
#include "client/formats/io/source.h"
#include "client/src/status.h"

namespace warpfold::cli {
namespace {

using internal::Invalid;

constexpr size_t kMaxFileBytes = 1 << 20;

absl::StatusOr<std::string> ReadWhole(const std::string& path) {
  WARPFOLD_ASSIGN_OR_RETURN(const std::shared_ptr<formats::File> file, formats::File::Open(path));
  WARPFOLD_ASSIGN_OR_RETURN(const std::span<const std::byte> bytes, file->Peek(kMaxFileBytes + 1));
  if (bytes.empty()) return Invalid("it is empty");
  if (bytes.size() > kMaxFileBytes) return Invalid("it has over {} bytes", kMaxFileBytes);
  return std::string(formats::AsText(bytes));
}

// Empty only if no file is named. An error names the setting and not the path, which may be the
// secret itself, given by mistake.
absl::StatusOr<std::string> ReadSetting(const std::optional<std::string>& flag, const char* name,
                                        const char* variable) {
  const std::optional<std::string> path = FlagOrVariable(flag, variable);
  if (!path) return "";
  absl::StatusOr<std::string> text = ReadWhole(*path);
  WARPFOLD_RETURN_IF_ERROR(
      formats::Labelled(fmt::format("the file of {}", flag ? name : variable), text.status()));
  return text;
}

absl::StatusOr<bool> ReadSwitch(bool flag, const char* variable) {
  const std::optional<std::string> text = FlagOrVariable(std::nullopt, variable);
  if (flag || !text) return flag;
  if (bool value = false; absl::SimpleAtob(*text, &value)) return value;
  return Invalid("{} takes 1 or 0, not '{}'", variable, *text);
}

// The file may be a server's, with comments, and fields after a token.
absl::StatusOr<std::string> FirstToken(const std::string& text) {
  for (const auto line : absl::StrSplit(text, '\n')) {
    std::string token = " " + absl::StrReplaceAll(line, {{"\t", " "}});
    for (const char* after : {" #", " name=", " prefix=", " access=", " quota-mib="}) {
      token.resize(std::min(token.size(), token.find(after)));
    }
    absl::StripAsciiWhitespace(&token);
    if (!token.empty()) return token;
  }
  return Invalid("the token file holds no token");
}

}  // namespace

std::optional<std::string> FlagOrVariable(const std::optional<std::string>& flag,
                                          const char* variable) {
  if (flag) return flag;
  const char* value = std::getenv(variable);
  if (value == nullptr || *value == 0) return std::nullopt;
  return value;
}

absl::StatusOr<ClientOptions> ReadCredentials(const CredentialFlags& flags) {
  ClientOptions options;
  WARPFOLD_ASSIGN_OR_RETURN(const std::string tokens, ReadSetting(flags.token_file, "--token-file",
                                                                  "WARPFOLD_CLIENT_TOKEN_FILE"));
  if (!tokens.empty()) {
    WARPFOLD_ASSIGN_OR_RETURN(options.token, FirstToken(tokens));
  }
  WARPFOLD_ASSIGN_OR_RETURN(
      options.allow_cleartext_token,
      ReadSwitch(flags.allow_cleartext_token, "WARPFOLD_CLIENT_ALLOW_CLEARTEXT_TOKEN"));

  TlsOptions tls;
  WARPFOLD_ASSIGN_OR_RETURN(tls.ca,
                            ReadSetting(flags.tls_ca, "--tls-ca", "WARPFOLD_CLIENT_TLS_CA"));
  WARPFOLD_ASSIGN_OR_RETURN(tls.cert,
                            ReadSetting(flags.tls_cert, "--tls-cert", "WARPFOLD_CLIENT_TLS_CERT"));
  WARPFOLD_ASSIGN_OR_RETURN(tls.key,
                            ReadSetting(flags.tls_key, "--tls-key", "WARPFOLD_CLIENT_TLS_KEY"));
  const std::optional<std::string> name =
      FlagOrVariable(flags.tls_server_name, "WARPFOLD_CLIENT_TLS_SERVER_NAME");
  tls.server_name = name.value_or("");
  WARPFOLD_ASSIGN_OR_RETURN(const bool asked, ReadSwitch(flags.tls, "WARPFOLD_CLIENT_TLS"));
  if (asked || name || !tls.ca.empty() || !tls.cert.empty() || !tls.key.empty()) {
    options.tls = std::move(tls);
  }
  return options;
}

}  // namespace warpfold::cli
