// How long a task may keep its worker.

#ifndef WARPFOLD_SERVER_ENGINE_SCHEDULING_PACE_H_
#define WARPFOLD_SERVER_ENGINE_SCHEDULING_PACE_H_

#include <cstdint>

namespace warpfold::engine {

// Some workers take only the first of these, and some only the first two. So no task waits for the
// end of one that has a slower pace.
enum class Pace : uint8_t {
  kQuick,  // About a millisecond at most, and it never waits for a disk.
  kSlow,   // One slice of a large input.
  kLong,   // Passes over all of a large input, as for a median.
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_SCHEDULING_PACE_H_
