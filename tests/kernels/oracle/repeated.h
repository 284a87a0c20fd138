// Arrays of billions of elements.

#ifndef WARPFOLD_TESTS_KERNELS_ORACLE_REPEATED_H_
#define WARPFOLD_TESTS_KERNELS_ORACLE_REPEATED_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "tests/kernels/oracle/generators.h"

namespace warpfold::test {

// A prime, so that a thread meets every element of a pattern whatever its stride.
inline constexpr int64_t kPeriod = 1021;

// A pattern, repeated to at least `size` elements, and then a tail. The repeats are mappings of the
// same pages, so they take almost no memory.
class Repeated {
 public:
  Repeated(const Array& pattern, int64_t size, const Array& tail);
  Repeated(const Repeated&) = delete;
  Repeated& operator=(const Repeated&) = delete;
  ~Repeated();

  int64_t repeats() const { return repeats_; }
  std::span<const std::byte> bytes() const { return bytes_; }

 private:
  int64_t repeats_ = 0;
  std::span<std::byte> bytes_;
};

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_KERNELS_ORACLE_REPEATED_H_
