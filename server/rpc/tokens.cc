#include "server/rpc/tokens.h"

#include <fmt/core.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <strings.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "server/engine/engine.h"

namespace warpfold::rpc {
namespace {

constexpr int64_t kMostMebibytes = 1 << 30;

// Returns what is wrong, or null.
const char* SetField(const std::string& key, const std::string& value, Token& token) {
  if (key == "name" || key == "prefix") {
    (key == "name" ? token.name : token.rights.prefix) = value;
    if (engine::CheckName(value).ok()) return nullptr;
    return "a name or a prefix must have 1 to 255 ASCII letters, digits and characters of "
           "\"_-./:\"";
  }
  if (key == "access") {
    token.rights.read_only = value == "read";
    return value == "read" || value == "write" ? nullptr : "access must be read or write";
  }
  if (key != "quota-mib") {
    return "a token has no space, and only name=, prefix=, access= and quota-mib= may follow it";
  }
  int64_t mebibytes = 0;
  if (!absl::SimpleAtoi(value, &mebibytes) || mebibytes < 1 || mebibytes > kMostMebibytes) {
    return "quota-mib must be a whole number from 1 to 2^30";
  }
  token.rights.quota_bytes = mebibytes << 20;
  return nullptr;
}

const char* ParseLine(std::span<const std::string> words, Token& token) {
  token.secret = words[0];
  if (!std::ranges::all_of(token.secret, absl::ascii_isgraph))
    return "a token must be printable ASCII";
  // As a token, this would give all rights to whoever guessed it.
  for (const char* start : {"name=", "prefix=", "access=", "quota-mib="}) {
    if (token.secret.starts_with(start)) return "the token must come first";
  }
  std::set<std::string> seen;
  for (const std::string& word : words.subspan(1)) {
    const std::pair<std::string, std::string> field = absl::StrSplit(word, absl::MaxSplits('=', 1));
    if (const char* const fault = SetField(field.first, field.second, token)) return fault;
    if (!seen.insert(field.first).second) return "a field is given twice";
  }
  // An account outlasts a reload, so it cannot go by the line. No name has a space.
  token.rights.account = words.size() > 1 && token.name.empty() ? " " + token.secret : token.name;
  return nullptr;
}

}  // namespace

absl::StatusOr<std::vector<Token>> ParseTokens(std::string_view text) {
  const std::string all(text);
  std::vector<Token> tokens;
  std::map<std::string, engine::Rights> rights;
  std::map<std::string, int64_t> quotas;
  int number = 0;
  for (const auto line : absl::StrSplit(absl::StripPrefix(all, "\xef\xbb\xbf"), '\n')) {
    ++number;
    std::vector<std::string> words =
        absl::StrSplit(line, absl::ByAnyChar(" \t\r\f\v"), absl::SkipEmpty());
    words.erase(std::ranges::find_if(words, [](const std::string& word) { return word[0] == '#'; }),
                words.end());
    if (words.empty()) continue;
    Token& token = tokens.emplace_back();
    const char* fault = ParseLine(words, token);
    const int64_t quota = token.rights.quota_bytes;
    if (fault == nullptr &&
        rights.try_emplace(token.secret, token.rights).first->second != token.rights) {
      fault = "an earlier line has the same token with other fields";
    } else if (fault == nullptr &&
               quotas.try_emplace(token.rights.account, quota).first->second != quota) {
      fault = "tokens of one name share a quota, but an earlier line gives another quota-mib";
    }
    if (fault != nullptr)
      return absl::InvalidArgumentError(fmt::format("line {}: {}", number, fault));
    if (token.name.empty()) token.name = fmt::format("line {}", number);
  }
  if (tokens.empty()) return absl::InvalidArgumentError("it holds no token");
  return tokens;
}

std::vector<std::string> SecretsOf(std::span<const Token> tokens) {
  std::vector<std::string> secrets(tokens.size());
  std::ranges::transform(tokens, secrets.begin(), &Token::secret);
  return secrets;
}

Grants::Grants(engine::Engine& engine, std::span<const Token> tokens) {
  for (const Token& token : tokens) {
    digests_.push_back(DigestOf(token.secret));
    grants_.push_back({token.name, engine.Restricted(token.rights)});
  }
}

const Grant* Grants::Find(std::string_view authorization) const {
  constexpr std::string_view kScheme = "Bearer ";
  if (authorization.size() <= kScheme.size() ||
      // NOLINTNEXTLINE(*-stringview-data-usage): both are at least this long.
      strncasecmp(authorization.data(), kScheme.data(), kScheme.size()) != 0) {
    return nullptr;
  }
  const Digest borne = DigestOf(authorization.substr(kScheme.size()));
  const Grant* found = nullptr;
  for (size_t i = 0; i < digests_.size(); ++i) {
    if (CRYPTO_memcmp(digests_[i].data(), borne.data(), borne.size()) == 0) found = &grants_[i];
  }
  return found;
}

Grants::Digest Grants::DigestOf(std::string_view text) {
  Digest digest{};
  // With no SHA-256, every digest would be equal.
  if (SHA256(reinterpret_cast<const uint8_t*>(text.data()), text.size(), digest.data()) ==
      nullptr) {
    std::abort();
  }
  return digest;
}

}  // namespace warpfold::rpc
