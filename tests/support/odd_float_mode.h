// A floating-point mode under which the exact steps would go wrong.

#ifndef WARPFOLD_TESTS_SUPPORT_ODD_FLOAT_MODE_H_
#define WARPFOLD_TESTS_SUPPORT_ODD_FLOAT_MODE_H_

#include <cfenv>
#include <cstdint>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace warpfold::test {

// While it lives, this thread rounds upward and takes subnormals for zero, as do the threads that
// it starts.
class OddFloatMode {
 public:
  OddFloatMode() {
    std::fegetenv(&saved_);
    std::fesetround(FE_UPWARD);
#ifdef __x86_64__
    constexpr unsigned kFlushToZero = 1U << 15;
    constexpr unsigned kDenormalsAreZero = 1U << 6;
    _mm_setcsr(_mm_getcsr() | kFlushToZero | kDenormalsAreZero);
#elif defined(__aarch64__)
    uint64_t control = 0;
    asm volatile("mrs %0, fpcr" : "=r"(control));
    asm volatile("msr fpcr, %0" : : "r"(control | uint64_t{1} << 24));
#endif
  }
  OddFloatMode(const OddFloatMode&) = delete;
  OddFloatMode& operator=(const OddFloatMode&) = delete;
  ~OddFloatMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_SUPPORT_ODD_FLOAT_MODE_H_
