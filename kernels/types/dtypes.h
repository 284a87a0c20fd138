// The table of element types.

#ifndef WARPFOLD_KERNELS_TYPES_DTYPES_H_
#define WARPFOLD_KERNELS_TYPES_DTYPES_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include "warpfold/types.h"

namespace warpfold::core {

// Finite values that are multiples of 2^low, and below 2^high in magnitude.
struct BitRange {
  int low;
  int high;
};

struct DTypeInfo {
  DType dtype;
  std::string_view name;
  int bytes;
  BitRange range;
};

// In the order of the enum. nvcc 12.0 to 12.6 reject std::to_array here.
inline constexpr std::array<DTypeInfo, static_cast<size_t>(DType::kF64)> kDTypes = {{
    {DType::kBool, "bool", 1, {0, 1}},
    {DType::kI8, "i8", 1, {0, 8}},
    {DType::kI16, "i16", 2, {0, 16}},
    {DType::kI32, "i32", 4, {0, 32}},
    {DType::kI64, "i64", 8, {0, 64}},
    {DType::kU8, "u8", 1, {0, 8}},
    {DType::kU16, "u16", 2, {0, 16}},
    {DType::kU32, "u32", 4, {0, 32}},
    {DType::kU64, "u64", 8, {0, 65}},  // The largest values round up to 2^64 as doubles.
    {DType::kF8E4M3, "f8e4m3", 1, {-9, 9}},
    {DType::kF8E5M2, "f8e5m2", 1, {-16, 16}},
    {DType::kF16, "f16", 2, {-24, 16}},
    {DType::kBF16, "bf16", 2, {-133, 128}},
    {DType::kF32, "f32", 4, {-149, 128}},
    {DType::kF64, "f64", 8, {-1074, 1024}},
}};

constexpr bool IsKnown(DType dtype) { return dtype >= DType::kBool && dtype <= DType::kF64; }

// For a known type.
constexpr const DTypeInfo& Info(DType dtype) { return kDTypes[static_cast<size_t>(dtype) - 1]; }

constexpr bool IsFloat(DType dtype) { return dtype >= DType::kF8E4M3; }

constexpr bool IsInteger(DType dtype) { return dtype >= DType::kI8 && dtype <= DType::kU64; }

constexpr bool IsUnsigned(DType dtype) { return dtype >= DType::kU8 && dtype <= DType::kU64; }

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_TYPES_DTYPES_H_
