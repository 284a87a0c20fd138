// Bearer tokens, and what each may do.

#ifndef WARPFOLD_SERVER_RPC_TOKENS_H_
#define WARPFOLD_SERVER_RPC_TOKENS_H_

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/engine/rights.h"

namespace warpfold::engine {
class Engine;
}

namespace warpfold::rpc {

struct Token {
  std::string secret;
  std::string name;  // For the log.
  engine::Rights rights;
};

// A line is TOKEN [name=N] [prefix=P] [access=read|write] [quota-mib=M]. A word that starts with #
// begins a comment. There must be a token. An error never quotes the text.
absl::StatusOr<std::vector<Token>> ParseTokens(std::string_view text);

std::vector<std::string> SecretsOf(std::span<const Token> tokens);

// What the bearer of a token gets.
struct Grant {
  std::string name;
  std::shared_ptr<engine::Engine> engine;  // Restricted to its rights.
};

// Thread-safe.
class Grants {
 public:
  // It puts the tokens' quotas into force.
  Grants(engine::Engine& engine, std::span<const Token> tokens);

  // For the value of an `authorization` header; null unless it bears one of the tokens. The time
  // taken tells nothing of them: it compares digests, all of them, each in constant time.
  const Grant* Find(std::string_view authorization) const;

 private:
  using Digest = std::array<uint8_t, 32>;

  static Digest DigestOf(std::string_view text);

  std::vector<Digest> digests_;
  std::vector<Grant> grants_;  // One for each of those.
};

}  // namespace warpfold::rpc

#endif  // WARPFOLD_SERVER_RPC_TOKENS_H_
