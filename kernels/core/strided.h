// A view of a state's words, which in a table on the GPU lie a whole plane apart.

#ifndef WARPFOLD_KERNELS_CORE_STRIDED_H_
#define WARPFOLD_KERNELS_CORE_STRIDED_H_

#include <cstdint>

#include "kernels/core/layout.h"
#include "kernels/core/portable.h"

namespace warpfold::core {

template <class T>
struct Strided {
  T* first = nullptr;
  int64_t stride = 1;

  WARPFOLD_INLINE T& operator[](int i) const { return first[i * stride]; }
  WARPFOLD_INLINE Strided operator+(int i) const { return {first + i * stride, stride}; }
  // NOLINTNEXTLINE(google-explicit-constructor): as a pointer converts to a pointer to const.
  WARPFOLD_INLINE operator Strided<const T>() const { return {first, stride}; }
};

using Words = Strided<Word>;
using ConstWords = Strided<const Word>;

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_CORE_STRIDED_H_
