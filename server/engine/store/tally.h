// How many of a limited number of places, such as the names of a store, each account holds.

#ifndef WARPFOLD_SERVER_ENGINE_STORE_TALLY_H_
#define WARPFOLD_SERVER_ENGINE_STORE_TALLY_H_

#include <fmt/core.h>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "server/engine/rights.h"

namespace warpfold::engine {

// A place may cost no bytes, so a quota alone would let one account take them all. Not thread-safe.
class Tally {
 public:
  explicit Tally(int64_t limit) : limit_(limit) {}

  void Take(const std::string& account) {
    ++held_[account];
    ++total_;
  }

  void GiveBack(const std::string& account) {
    if (--held_[account] == 0) held_.erase(account);
    --total_;
  }

  // An account with a quota gets at most half of the places that the others leave. `what` is
  // what takes a place, in the plural.
  absl::Status CheckShare(const Rights& rights, int64_t more, std::string_view what) const {
    const auto found = held_.find(rights.account);
    const int64_t own = found == held_.end() ? 0 : found->second;
    const int64_t share = (limit_ - (total_ - own) + 1) / 2;
    if (rights.quota_bytes == 0 || more == 0 || own + more <= share) return absl::OkStatus();
    return absl::ResourceExhaustedError(
        fmt::format("the token has {} {} and no room for {} more: a token with a quota may have "
                    "half of the {} that the others leave (--max-arrays)",
                    own, what, more, limit_ - (total_ - own)));
  }

 private:
  const int64_t limit_;
  int64_t total_ = 0;
  std::map<std::string, int64_t> held_;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_STORE_TALLY_H_
