// A range on each axis of an array, and the sums that tell whether some boxes fill it.

#ifndef WARPFOLD_KERNELS_PARTIAL_BOX_H_
#define WARPFOLD_KERNELS_PARTIAL_BOX_H_

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/plan/grouping.h"

namespace warpfold::partial {

// Signatures are below this prime, and add modulo it.
inline constexpr uint64_t kSignatureModulus = (uint64_t{1} << 61) - 1;

// Scrambles 64 bits, one to one. The encoding depends on it.
uint64_t Mix(uint64_t bits);

using core::Product;

struct Box {
  struct Axis {
    int64_t whole = 0;  // The array's extent. Nothing here reads that of the first axis.
    int64_t origin = 0;
    int64_t extent = 0;
  };

  // All of an array.
  static Box Around(std::span<const int64_t> shape);

  // From an index in C order over the box to one over the array. It keeps their order. With no
  // axes it changes nothing.
  int64_t InWhole(int64_t index) const;

  // Whether its elements are consecutive in the array.
  bool Consecutive() const;

  // The axes whose flag is `wanted`.
  Box Select(const std::vector<bool>& flags, bool wanted) const;

  // The sum of a pseudo-random number for each element. So the signatures of boxes add up to the
  // array's if they hold each element once, and otherwise only by a chance of about 2^-60.
  uint64_t Signature() const;

  std::vector<Axis> axes;
};

}  // namespace warpfold::partial

#endif  // WARPFOLD_KERNELS_PARTIAL_BOX_H_
