#include "client/formats/arrays/transpose.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <numeric>

namespace warpfold::formats {
namespace {

// A tile's columns stay in the first-level cache while its rows are written.
constexpr int64_t kTileColumns = 32;

}  // namespace

bool OrderMatters(const Shape& shape) {
  return std::ranges::count(shape, 0) == 0 &&
         std::ranges::count_if(shape, [](int64_t extent) { return extent > 1; }) > 1;
}

std::vector<int64_t> FortranStrides(const Shape& shape) {
  std::vector<int64_t> strides(shape.size());
  std::exclusive_scan(shape.begin(), shape.end(), strides.begin(), int64_t{1}, std::multiplies());
  return strides;
}

Transposer::Transposer(const Shape& shape, const std::vector<int64_t>& strides, size_t element_size,
                       size_t band_bytes)
    : element_size_(element_size),
      band_elements_(static_cast<int64_t>(std::max<size_t>(band_bytes / element_size, 1))) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    if (rows_ == 0) {
      rows_ = shape[axis];
      row_stride_ = strides[axis];
      continue;
    }
    extents_.push_back(shape[axis]);
    strides_.push_back(strides[axis]);
    columns_ *= shape[axis];
  }
  std::ranges::reverse(extents_);
  std::ranges::reverse(strides_);
}

void Transposer::ReadBand(const std::byte* input, int64_t position,
                          std::vector<std::byte>& band) const {
  const int64_t row = position / columns_;
  const int64_t column = position % columns_;
  const int64_t columns = std::min(columns_ - column, band_elements_);
  const int64_t rows = std::min(std::max<int64_t>(band_elements_ / columns_, 1), rows_ - row);
  band.resize(rows * columns * element_size_);
  const auto copy = element_size_ == 1   ? &Transposer::Copy<1>
                    : element_size_ == 2 ? &Transposer::Copy<2>
                    : element_size_ == 4 ? &Transposer::Copy<4>
                                         : &Transposer::Copy<8>;
  (this->*copy)(input + row * row_stride_ * element_size_, rows, column, columns, band.data());
}

template <size_t kSize>
void Transposer::Copy(const std::byte* input, int64_t rows, int64_t first_column, int64_t columns,
                      std::byte* output) const {
  // An odometer over the other axes gives where each column starts.
  std::vector<int64_t> index(extents_.size());
  int64_t start = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    index[axis] = first_column % extents_[axis];
    first_column /= extents_[axis];
    start += index[axis] * strides_[axis];
  }
  const auto advance = [&] {
    for (size_t axis = 0; axis < index.size(); ++axis) {
      if (++index[axis] < extents_[axis]) {
        start += strides_[axis];
        return;
      }
      start -= (extents_[axis] - 1) * strides_[axis];
      index[axis] = 0;
    }
  };

  std::array<const std::byte*, kTileColumns> starts;
  for (int64_t tile = 0; tile < columns; tile += kTileColumns) {
    const int64_t width = std::min(kTileColumns, columns - tile);
    for (int64_t c = 0; c < width; ++c, advance()) starts[c] = input + start * kSize;
    for (int64_t r = 0; r < rows; ++r) {
      std::byte* out = output + (r * columns + tile) * kSize;
      for (int64_t c = 0; c < width; ++c) {
        std::memcpy(out + c * kSize, starts[c] + r * row_stride_ * kSize, kSize);
      }
    }
  }
}

}  // namespace warpfold::formats
