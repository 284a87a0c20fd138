// Lays an array out in memory with drawn strides.

#ifndef WARPFOLD_TESTS_KERNELS_CONFORMANCE_STRIDED_H_
#define WARPFOLD_TESTS_KERNELS_CONFORMANCE_STRIDED_H_

#include <cstdint>
#include <string>

#include "tests/kernels/oracle/arrangement.h"
#include "tests/support/library_memory.h"

namespace warpfold::test {

class StridedArray {
 public:
  struct Form {
    // Its axes may lie in any order, reversed, and with gaps, which hold NaN or the like. An axis
    // along which it repeats has a stride of 0, or if it may shrink, perhaps an extent of 1.
    bool scrambled = false;
    bool may_shrink = false;
    bool bits = false;  // A bit for each element, starting anywhere in a byte.
  };

  StridedArray(LibraryMemory& memory, compute::Role role, const Array& array, const Shape& shape,
               Form form, Random& random);

  compute::Operand& operand() { return operand_; }
  // From this row of axis 0 on.
  compute::Input From(int64_t row) const;
  std::string Describe() const;

 private:
  compute::Operand operand_;
  Shape strides_;
};

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_KERNELS_CONFORMANCE_STRIDED_H_
