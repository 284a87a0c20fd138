#include "tests/kernels/conformance/strided.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "absl/strings/str_format.h"

namespace warpfold::test {
namespace {

bool Repeats(const Array& array, const Shape& shape, int axis) {
  const int64_t step = Elements(shape, axis + 1);
  for (int64_t i = 0; i < std::ssize(array.patterns); ++i) {
    if (i / step % shape[axis] > 0 && array.patterns[i] != array.patterns[i - step]) return false;
  }
  return true;
}

}  // namespace

StridedArray::StridedArray(LibraryMemory& memory, compute::Role role, const Array& array,
                           const Shape& shape, Form form, Random& random)
    : operand_{role, {nullptr, array.dtype}, shape}, strides_(shape.size()) {
  const auto sometimes = [&] { return form.scrambled && Between(random, 0, 2) == 0; };
  std::vector<int> innermost_first(shape.size());
  std::iota(innermost_first.rbegin(), innermost_first.rend(), 0);
  if (form.scrambled) std::ranges::shuffle(innermost_first, random);
  int64_t span = 1;
  int64_t first = form.bits ? Between(random, 0, 20) : 0;
  int gaps = 0;
  for (const int axis : innermost_first) {
    if (form.scrambled && shape[axis] > 0 && Repeats(array, shape, axis)) {
      if (form.may_shrink && Between(random, 0, 1) == 0) operand_.shape[axis] = 1;
      continue;
    }
    if (sometimes() && ++gaps <= 2) span += Between(random, 1, span);
    const int64_t last = std::max<int64_t>(shape[axis] - 1, 0) * span;
    strides_[axis] = sometimes() ? -span : span;
    if (strides_[axis] < 0) first += last;
    span += last;
  }
  if (form.scrambled) operand_.strides = strides_;

  const int width = Format(array.dtype).bytes();
  std::vector<uint8_t> bytes(form.bits ? (span + 20) / 8 + 1 : span * width, 0xff);
  Shape index(shape.size());
  int64_t place = first;
  for (const uint64_t pattern : array.patterns) {
    if (!form.bits) std::memcpy(&bytes[place * width], &pattern, width);
    if (form.bits && pattern == 0) bytes[place / 8] &= ~(1U << place % 8);
    for (size_t axis = shape.size(); axis-- > 0; index[axis] = 0) {
      place += strides_[axis];
      if (++index[axis] < shape[axis]) break;
      place -= shape[axis] * strides_[axis];
    }
  }
  const uint8_t* const start = memory.Copy(bytes);
  operand_.data = form.bits ? compute::Input::Bits(start, first)
                            : compute::Input(start + first * width, array.dtype);
}

compute::Input StridedArray::From(int64_t row) const {
  compute::Input input = operand_.data;
  const int64_t skipped = strides_.empty() ? 0 : row * strides_[0];
  if (input.bit) return compute::Input::Bits(input.address, *input.bit + skipped);
  input.address =
      static_cast<const std::byte*>(input.address) + skipped * Format(input.dtype).bytes();
  return input;
}

std::string StridedArray::Describe() const {
  return absl::StrFormat("role %d: %s %s by %s", static_cast<int>(operand_.role),
                         operand_.data.bit ? "bits" : std::string(Name(operand_.data.dtype)),
                         ToString(operand_.shape), ToString(strides_));
}

}  // namespace warpfold::test
