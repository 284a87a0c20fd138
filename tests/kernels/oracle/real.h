// An MPFR number that frees itself.

#ifndef WARPFOLD_TESTS_KERNELS_ORACLE_REAL_H_
#define WARPFOLD_TESTS_KERNELS_ORACLE_REAL_H_

#include <mpfr.h>

#include "tests/kernels/oracle/number.h"

namespace warpfold::test {

class Real {
 public:
  // 64 bits hold any element.
  explicit Real(LongDouble value, int precision = 64) {
    mpfr_init2(get(), precision);
    mpfr_set_ld(get(), value, MPFR_RNDN);
  }
  Real(const Real&) = delete;
  Real& operator=(const Real&) = delete;
  ~Real() { mpfr_clear(get()); }

  mpfr_ptr get() { return &value_; }

 private:
  __mpfr_struct value_;
};

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_KERNELS_ORACLE_REAL_H_
