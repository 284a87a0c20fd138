// The words that exact states are made of.

#ifndef WARPFOLD_KERNELS_EXACT_WORDS_H_
#define WARPFOLD_KERNELS_EXACT_WORDS_H_

#include <concepts>
#include <cstdint>

#include "kernels/exact/portable.h"

namespace warpfold::core {

// A state is an array of words. All zeros is the state of no elements.
using Word = uint64_t;

// One reducer's part of a state.
struct Slot {
  int16_t offset = 0;
  int16_t words = 0;
  int16_t low = 0;  // For a sum: its least bit is worth 2^low.
};

// A view of a state's words, which in a table on the GPU lie a whole plane apart.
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

#endif  // WARPFOLD_KERNELS_EXACT_WORDS_H_
