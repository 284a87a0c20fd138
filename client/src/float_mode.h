// Shields the library's checks from the caller's floating-point mode.

#ifndef WARPFOLD_CLIENT_SRC_FLOAT_MODE_H_
#define WARPFOLD_CLIENT_SRC_FLOAT_MODE_H_

#include <cfenv>

namespace warpfold::internal {

// While it lives, this thread does not read subnormals as zero, and a NaN cannot trap.
class StandardFloatMode {
 public:
  StandardFloatMode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;
  ~StandardFloatMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

}  // namespace warpfold::internal

#endif  // WARPFOLD_CLIENT_SRC_FLOAT_MODE_H_
