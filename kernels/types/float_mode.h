// The floating-point mode that the exact steps rely on.

#ifndef WARPFOLD_KERNELS_TYPES_FLOAT_MODE_H_
#define WARPFOLD_KERNELS_TYPES_FLOAT_MODE_H_

#include <cfenv>

namespace warpfold::core {

// While it lives, this thread rounds to nearest, keeps subnormals and traps nothing. A thread
// inherits its mode, and merely loading a library built with -ffast-math can change it. So every
// way into the numeric code on the host begins with one of these.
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

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_TYPES_FLOAT_MODE_H_
