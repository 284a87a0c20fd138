// What some callers may do with the store and the data roots.

#ifndef WARPFOLD_SERVER_ENGINE_RIGHTS_H_
#define WARPFOLD_SERVER_ENGINE_RIGHTS_H_

#include <cstdint>
#include <string>

namespace warpfold::engine {

// By default, everything.
struct Rights {
  // Callers with the same account share a quota. With none, only the store's counts.
  std::string account;
  int64_t quota_bytes = 0;  // 0 is all of the store's.
  // Every name that they use starts with it, and so does every path below its data root.
  std::string prefix;
  bool read_only = false;

  bool operator==(const Rights&) const = default;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_RIGHTS_H_
