// When a caller counts as stalled.

#ifndef WARPFOLD_SERVER_ENGINE_SCHEDULING_PATIENCE_H_
#define WARPFOLD_SERVER_ENGINE_SCHEDULING_PATIENCE_H_

#include <chrono>
#include <cstdint>

namespace warpfold::engine {

// How long a caller may keep the server waiting before what it holds may go to others.
struct Patience {
  std::chrono::duration<double> grace = std::chrono::seconds(1);
  double bytes_per_second = 1 << 20;  // What it has sent or read adds to the grace at this rate.

  bool Exhausted(std::chrono::duration<double> waited, int64_t bytes) const {
    return (waited - grace).count() * bytes_per_second > static_cast<double>(bytes);
  }
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_SCHEDULING_PATIENCE_H_
