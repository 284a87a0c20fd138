// A view of a state's words, which in a table on the GPU lie a whole plane apart.

#ifndef WARPFOLD_KERNELS_CORE_STRIDED_H_
#define WARPFOLD_KERNELS_CORE_STRIDED_H_

#include <concepts>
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

  // As a pointer converts to a pointer to const.
  template <std::same_as<const T> Const>
  WARPFOLD_INLINE operator Strided<Const>() const {  // NOLINT(google-explicit-constructor)
    return {first, stride};
  }
};

using Words = Strided<Word>;
using ConstWords = Strided<const Word>;

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_CORE_STRIDED_H_
