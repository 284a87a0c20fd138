// When a caller counts as stalled.

#ifndef WARPFOLD_SERVER_ENGINE_SCHEDULING_PATIENCE_H_
#define WARPFOLD_SERVER_ENGINE_SCHEDULING_PATIENCE_H_

#include <chrono>
#include <cstdint>

namespace warpfold::engine {

// What a stalled caller holds may go to others. A caller that is only slow is not stalled, and
// neither is one that pauses after it has moved much data.
struct Patience {
  using Seconds = std::chrono::duration<double>;

  // The server has waited `waited` for the caller in all, of which the last `silent` without a
  // break.
  bool Exhausted(Seconds silent, Seconds waited, int64_t bytes) const {
    return silent > silence && waited.count() * bytes_per_second > static_cast<double>(bytes);
  }

  Seconds silence{3};
  double bytes_per_second = 1 << 20;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_SCHEDULING_PATIENCE_H_
