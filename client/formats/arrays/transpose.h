// Turns an array with any strides into C order, a band at a time.

#ifndef WARPFOLD_CLIENT_FORMATS_ARRAYS_TRANSPOSE_H_
#define WARPFOLD_CLIENT_FORMATS_ARRAYS_TRANSPOSE_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "warpfold/array.h"

namespace warpfold::formats {

// Whether an array of this shape lies differently in Fortran order than in C order.
bool OrderMatters(const Shape& shape);

// In elements.
std::vector<int64_t> FortranStrides(const Shape& shape);

// The output is seen as a matrix: a row for each index of the first axis. A band is as many whole
// rows as fit, or a part of one. In a transposed input each column of a band is contiguous, so
// more rows mean fewer passes over it.
class Transposer {
 public:
  // The shape has more than one element, and ByteSize accepts it. The strides count elements.
  Transposer(const Shape& shape, const std::vector<int64_t>& strides, size_t element_size,
             size_t band_bytes);

  // Replaces `band` with the output from element `position` on, which is 0 or the end of an earlier
  // band. `input` is the array's first element.
  void ReadBand(const std::byte* input, int64_t position, std::vector<std::byte>& band) const;

 private:
  template <size_t kSize>
  void Copy(const std::byte* input, int64_t rows, int64_t first_column, int64_t columns,
            std::byte* output) const;

  int64_t rows_ = 0;
  int64_t row_stride_ = 0;
  int64_t columns_ = 1;
  // The other axes, last first, with their strides in the input's elements.
  std::vector<int64_t> extents_;
  std::vector<int64_t> strides_;
  size_t element_size_;
  int64_t band_elements_;
};

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_ARRAYS_TRANSPOSE_H_
