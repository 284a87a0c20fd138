// Turns stored elements into numbers, without rounding.

#ifndef WARPFOLD_KERNELS_EXACT_ELEMENT_H_
#define WARPFOLD_KERNELS_EXACT_ELEMENT_H_

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "kernels/exact/portable.h"
#include "kernels/exact/value.h"
#include "kernels/types/dtypes.h"

namespace warpfold::core {

WARPFOLD_INLINE float HalfToFloat(uint16_t bits) {
#ifdef __CUDA_ARCH__
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
#else
  const uint32_t magnitude = bits & 0x7fffU;
  const uint32_t rebiased = (magnitude << 13) + ((magnitude >= 0x7c00 ? 224U : 112U) << 23);
  const float subnormal = static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24F;
  const uint32_t widened = magnitude < 0x400 ? BitCast<uint32_t>(subnormal) : rebiased;
  return BitCast<float>(widened | (bits & 0x8000U) << 16);
#endif
}

// Element<T> has the type's `Stored` form, the narrowest `Float` that holds it, and Widen(). Only
// i64 and u64 are rounded by Widen(); Decode() keeps the rest.
template <DType kType>
struct Element;

template <class S>
struct NativeElement {
  using Stored = S;
  using Float = std::conditional_t<sizeof(S) <= 2 || std::is_same_v<S, float>, float, double>;
  WARPFOLD_INLINE static Float Widen(Stored stored) { return static_cast<Float>(stored); }
};

// clang-format off
template <> struct Element<DType::kI8> : NativeElement<int8_t> {};
template <> struct Element<DType::kI16> : NativeElement<int16_t> {};
template <> struct Element<DType::kI32> : NativeElement<int32_t> {};
template <> struct Element<DType::kI64> : NativeElement<int64_t> {};
template <> struct Element<DType::kU8> : NativeElement<uint8_t> {};
template <> struct Element<DType::kU16> : NativeElement<uint16_t> {};
template <> struct Element<DType::kU32> : NativeElement<uint32_t> {};
template <> struct Element<DType::kU64> : NativeElement<uint64_t> {};
template <> struct Element<DType::kF32> : NativeElement<float> {};
template <> struct Element<DType::kF64> : NativeElement<double> {};
// clang-format on

template <>
struct Element<DType::kBool> : NativeElement<uint8_t> {
  WARPFOLD_INLINE static float Widen(uint8_t byte) { return byte != 0 ? 1.0F : 0.0F; }
};

template <>
struct Element<DType::kF8E4M3> : NativeElement<uint8_t> {
  // Placed in an f16, the bits mean the same but for the exponent's bias.
  WARPFOLD_INLINE static float Widen(uint8_t byte) {
    const auto half = static_cast<uint16_t>((byte & 0x80) << 8 | (byte & 0x7f) << 7);
    return (byte & 0x7f) == 0x7f ? NAN : HalfToFloat(half) * 256.0F;
  }
};

template <>
struct Element<DType::kF8E5M2> : NativeElement<uint8_t> {
  WARPFOLD_INLINE static float Widen(uint8_t byte) {
    return HalfToFloat(static_cast<uint16_t>(byte << 8));
  }
};

template <>
struct Element<DType::kF16> : NativeElement<uint16_t> {
  WARPFOLD_INLINE static float Widen(uint16_t bits) { return HalfToFloat(bits); }
};

template <>
struct Element<DType::kBF16> : NativeElement<uint16_t> {
  WARPFOLD_INLINE static float Widen(uint16_t bits) { return BitCast<float>(uint32_t{bits} << 16); }
};

template <class E>
inline constexpr bool kIsWideInteger =
    std::is_integral_v<typename E::Stored> && sizeof(typename E::Stored) == 8;

// Whether every value of the type is a `Float`.
template <class Float, class E>
inline constexpr bool kHolds = sizeof(typename E::Float) <= sizeof(Float) && !kIsWideInteger<E>;

template <class E>
WARPFOLD_INLINE Value Decode(typename E::Stored stored) {
  if constexpr (kIsWideInteger<E>) {
    // Each half is exact in a double.
    const Split split = TwoSum(static_cast<double>(stored >> 32) * 0x1p32,
                               static_cast<double>(static_cast<uint32_t>(stored)));
    const uint64_t flip = std::is_signed_v<typename E::Stored> ? kSignBit : 0;
    return {split.rounded, split.error, static_cast<uint64_t>(stored) ^ flip};
  } else {
    const double x = E::Widen(stored);
    return {x, 0, OrderOf(x)};
  }
}

// The one switch over types: calls visit(Element<dtype>{}).
template <class Visitor>
WARPFOLD_INLINE auto VisitElement(DType dtype, Visitor&& visit) {
  switch (dtype) {  // clang-format off
    case DType::kBool: return visit(Element<DType::kBool>{});
    case DType::kI8: return visit(Element<DType::kI8>{});
    case DType::kI16: return visit(Element<DType::kI16>{});
    case DType::kI32: return visit(Element<DType::kI32>{});
    case DType::kI64: return visit(Element<DType::kI64>{});
    case DType::kU8: return visit(Element<DType::kU8>{});
    case DType::kU16: return visit(Element<DType::kU16>{});
    case DType::kU32: return visit(Element<DType::kU32>{});
    case DType::kU64: return visit(Element<DType::kU64>{});
    case DType::kF8E4M3: return visit(Element<DType::kF8E4M3>{});
    case DType::kF8E5M2: return visit(Element<DType::kF8E5M2>{});
    case DType::kF16: return visit(Element<DType::kF16>{});
    case DType::kBF16: return visit(Element<DType::kBF16>{});
    case DType::kF32: return visit(Element<DType::kF32>{});
    case DType::kF64: break;
  }  // clang-format on
  return visit(Element<DType::kF64>{});
}

// kHolds, where `floats` is kF32 or kF64.
inline bool Holds(DType floats, DType dtype) {
  return VisitElement(dtype, [floats]<class E>(E) {
    return floats == DType::kF32 ? kHolds<float, E> : kHolds<double, E>;
  });
}

// Info(dtype).bytes, for code that also runs on the device.
WARPFOLD_INLINE int ElementBytes(DType dtype) {
  return VisitElement(dtype,
                      []<class E>(E) { return static_cast<int>(sizeof(typename E::Stored)); });
}

// The host reads at any alignment. The device needs `data` aligned to the type.
template <class Stored>
WARPFOLD_INLINE Stored LoadStored(const std::byte* data, int64_t index) {
#ifdef __CUDA_ARCH__
  return __ldg(reinterpret_cast<const Stored*>(data) + index);
#else
  Stored stored;
  memcpy(&stored, data + index * int64_t{sizeof(Stored)}, sizeof(Stored));
  return stored;
#endif
}

WARPFOLD_INLINE Value Load(DType dtype, const std::byte* data, int64_t index) {
  return VisitElement(
      dtype, [&]<class E>(E) { return Decode<E>(LoadStored<typename E::Stored>(data, index)); });
}

// For an integer type. A u64 beyond the range of the result comes out negative.
WARPFOLD_INLINE int64_t LoadInteger(DType dtype, const std::byte* data, int64_t index) {
  return VisitElement(dtype, [&]<class E>(E) -> int64_t {
    using Stored = typename E::Stored;
    if constexpr (std::is_integral_v<Stored>) {
      return static_cast<int64_t>(LoadStored<Stored>(data, index));
    } else {
      return -1;
    }
  });
}

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_EXACT_ELEMENT_H_
