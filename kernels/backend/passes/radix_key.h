// An element's radix key: an integer of its own width that grows as the element falls. NaN, of
// either sign, has radix key 0, and -0.0 has a greater one than +0.0.

#ifndef WARPFOLD_KERNELS_BACKEND_PASSES_RADIX_KEY_H_
#define WARPFOLD_KERNELS_BACKEND_PASSES_RADIX_KEY_H_

#include <cstdint>
#include <type_traits>

#include "kernels/exact/element.h"
#include "kernels/exact/portable.h"

namespace warpfold::core {

template <class E>
using RadixKey = std::conditional_t<sizeof(typename E::Stored) == 8, uint64_t, uint32_t>;

template <DType kType>
WARPFOLD_INLINE bool IsNan(Element<kType> element, typename Element<kType>::Stored stored) {
  return IsFloat(kType) && element.Widen(stored) != element.Widen(stored);
}

// Turns an element's bits into its radix key, and back.
template <DType kType>
WARPFOLD_INLINE RadixKey<Element<kType>> Flip(RadixKey<Element<kType>> bits) {
  constexpr auto kSign = RadixKey<Element<kType>>{1}
                         << (8 * sizeof(typename Element<kType>::Stored) - 1);
  if constexpr (kType == DType::kBool) return bits == 0 ? 1 : 0;
  if constexpr (IsFloat(kType)) return bits >= kSign ? bits : bits ^ (kSign - 1);
  return bits ^ (IsUnsigned(kType) ? kSign - 1 + kSign : kSign - 1);
}

template <DType kType>
WARPFOLD_INLINE RadixKey<Element<kType>> RadixKeyOf(Element<kType> element,
                                                    typename Element<kType>::Stored stored) {
  using Stored = typename Element<kType>::Stored;
  if constexpr (std::is_integral_v<Stored>) {
    return IsNan(element, stored) ? 0
                                  : Flip<kType>(static_cast<std::make_unsigned_t<Stored>>(stored));
  } else {
    return IsNan(element, stored) ? 0 : Flip<kType>(BitCast<RadixKey<Element<kType>>>(stored));
  }
}

WARPFOLD_INLINE Value ValueOfRadixKey(DType dtype, uint64_t radix_key) {
  return VisitElement(dtype, [radix_key]<DType kType>(Element<kType>) {
    using E = Element<kType>;
    return Decode<E>(
        FromLowBits<typename E::Stored>(Flip<kType>(static_cast<RadixKey<E>>(radix_key))));
  });
}

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_BACKEND_PASSES_RADIX_KEY_H_
