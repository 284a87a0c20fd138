#include "client/formats/elements.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>
#include <vector>

#include "client/formats/io/source.h"
#include "client/src/status.h"
#include "kernels/types/dtypes.h"

namespace warpfold::formats {
namespace {

// Which codes of a small float are no finite number.
enum class Specials : uint8_t {
  kNone,
  kIeee,          // The greatest exponent has the infinities and the NaNs.
  kAllOnes,       // NaN has every bit of the exponent and the mantissa.
  kNegativeZero,  // That code is NaN.
};

struct SmallFloat {
  ElementType type;
  std::string_view name;
  int bits;
  int exponent_bits;
  int mantissa_bits;
  int bias;
  Specials specials;

  double ValueOf(uint32_t code) const {
    const uint32_t unit = 1U << mantissa_bits;
    const uint32_t sign = unit << exponent_bits;
    const uint32_t magnitude = code % sign;
    const auto exponent = static_cast<int>(magnitude / unit);
    if (specials == Specials::kNegativeZero && code == sign) return NAN;
    if (specials == Specials::kAllOnes && magnitude == sign - 1) return NAN;
    // A type with no mantissa has neither zero nor subnormals.
    double value = exponent == 0 && mantissa_bits > 0
                       ? std::ldexp(magnitude, 1 - bias - mantissa_bits)
                       : std::ldexp(unit + magnitude % unit, exponent - bias - mantissa_bits);
    if (specials == Specials::kIeee && magnitude >= sign - unit)
      value = magnitude == sign - unit ? INFINITY : NAN;
    return code >= sign ? -value : value;
  }
};

constexpr auto kSmallFloats = std::to_array<SmallFloat>({
    {Encoded(Encoding::kF4E2M1), "f4e2m1", 4, 2, 1, 1, Specials::kNone},
    {Encoded(Encoding::kF6E2M3), "f6e2m3", 6, 2, 3, 1, Specials::kNone},
    {Encoded(Encoding::kF6E3M2), "f6e3m2", 6, 3, 2, 3, Specials::kNone},
    {Encoded(Encoding::kF8E4M3Fnuz), "f8e4m3fnuz", 8, 4, 3, 8, Specials::kNegativeZero},
    {Encoded(Encoding::kF8E5M2Fnuz), "f8e5m2fnuz", 8, 5, 2, 16, Specials::kNegativeZero},
    {Encoded(Encoding::kF8E8M0), "f8e8m0", 8, 8, 0, 127, Specials::kAllOnes},
    {{DType::kF8E4M3}, "f8e4m3", 8, 4, 3, 7, Specials::kAllOnes},
    {{DType::kF8E5M2}, "f8e5m2", 8, 5, 2, 15, Specials::kIeee},
    {{DType::kF16}, "f16", 16, 5, 10, 15, Specials::kIeee},
    {{DType::kBF16}, "bf16", 16, 8, 7, 127, Specials::kIeee},
});

const SmallFloat* FindSmallFloat(ElementType type) {
  const auto* found = std::ranges::find(kSmallFloats, type, &SmallFloat::type);
  return found == kSmallFloats.end() ? nullptr : found;
}

// The value of every code. A float holds each exactly.
std::vector<float> TableOf(ElementType type) {
  const SmallFloat& format = *FindSmallFloat(type);
  std::vector<float> table(size_t{1} << format.bits);
  for (uint32_t code = 0; code < table.size(); ++code)
    table[code] = static_cast<float>(format.ValueOf(code));
  return table;
}

template <typename Stored, typename T, typename Convert>
void WidenEach(const std::byte* bytes, std::span<T> values, Convert convert) {
  for (size_t i = 0; i < values.size(); ++i) {
    Stored stored;
    std::memcpy(&stored, bytes + i * sizeof stored, sizeof stored);
    values[i] = convert(stored);
  }
}

template <typename Stored, typename T>
void WidenNative(const std::byte* bytes, std::span<T> values) {
  WidenEach<Stored>(bytes, values, [](Stored stored) { return static_cast<T>(stored); });
}

template <DType kType, typename Code, typename T>
void WidenByTable(const std::byte* bytes, std::span<T> values) {
  static const std::vector<float> kTable = TableOf({kType});
  WidenEach<Code>(bytes, values, [table = kTable.data()](Code code) { return table[code]; });
}

class DecodingSource final : public ComputedSource {
 public:
  DecodingSource(std::unique_ptr<Source> codes, Encoding encoding, Shape shape)
      : ComputedSource(DType::kBF16, std::move(shape)),
        codes_(std::move(codes)),
        type_(Encoded(encoding)) {}

 private:
  absl::Status Produce(std::vector<std::byte>& piece) override {
    std::vector<std::byte> codes(48 << 10);  // It splits no code of six bits.
    WARPFOLD_ASSIGN_OR_RETURN(const size_t count, ReadFully(*codes_, codes));
    codes.resize(count);
    const std::vector<float> table = TableOf(type_);
    const int bits = BitsOf(type_);
    piece.resize(count * 8 / bits * sizeof(uint16_t));
    std::byte* out = piece.data();
    uint32_t held = 0;
    int held_bits = 0;
    for (const std::byte byte : codes) {
      held |= std::to_integer<uint32_t>(byte) << held_bits;
      for (held_bits += 8; held_bits >= bits; held_bits -= bits, held >>= bits) {
        const float value = table[held & (table.size() - 1)];
        const auto half = static_cast<uint16_t>(std::bit_cast<uint32_t>(value) >> 16);
        std::memcpy(std::exchange(out, out + sizeof half), &half, sizeof half);
      }
    }
    return absl::OkStatus();
  }

  bool Restart() override { return codes_->Rewind(); }

  std::unique_ptr<Source> codes_;
  ElementType type_;
};

}  // namespace

std::string_view NameOf(ElementType type) {
  return type.encoding == Encoding::kPlain ? Name(type.dtype) : FindSmallFloat(type)->name;
}

std::vector<std::string_view> WholeByteTypeNames() {
  std::vector<std::string_view> names;
  names.reserve(core::kDTypes.size() + kSmallFloats.size());
  for (const core::DTypeInfo& type : core::kDTypes) names.push_back(type.name);
  for (const SmallFloat& format : kSmallFloats) {
    if (format.type.encoding != Encoding::kPlain && format.bits == 8) names.push_back(format.name);
  }
  return names;
}

absl::StatusOr<ElementType> ParseWholeByteType(std::string_view name) {
  const auto* found = std::ranges::find(kSmallFloats, name, &SmallFloat::name);
  if (found != kSmallFloats.end() && found->bits >= 8) return found->type;
  WARPFOLD_ASSIGN_OR_RETURN(const DType dtype, ParseDType(name));
  return ElementType{dtype};
}

int BitsOf(ElementType type) {
  return type.encoding == Encoding::kPlain ? static_cast<int>(8 * SizeOf(type.dtype))
                                           : FindSmallFloat(type)->bits;
}

absl::StatusOr<int64_t> StoredBytes(ElementType type, std::span<const int64_t> shape) {
  WARPFOLD_ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(type.dtype, shape));
  if (type.encoding == Encoding::kPlain) return bytes;
  const int64_t count = bytes / 2;
  const int bits = BitsOf(type);
  if (count % 8 * bits % 8 != 0) {
    return internal::Invalid("{} elements of {} end inside a byte", count, NameOf(type));
  }
  return count / 8 * bits + count % 8 * bits / 8;
}

std::optional<Spacing> SpacingOf(ElementType type) {
  if (const SmallFloat* format = FindSmallFloat(type)) {
    return Spacing{std::ldexp(1.0, -format->mantissa_bits),
                   std::ldexp(1.0, (format->mantissa_bits > 0 ? 1 : 0) - format->bias)};
  }
  if (type.dtype == DType::kF32) return Spacing{0x1p-23, 0x1p-126};
  if (type.dtype == DType::kF64) return Spacing{0x1p-52, 0x1p-1022};
  return std::nullopt;
}

template <typename T>
void Widen(DType dtype, const std::byte* bytes, std::span<T> values) {
  switch (dtype) {
    case DType::kBool:
      return WidenEach<uint8_t>(bytes, values, [](uint8_t byte) { return byte != 0 ? 1 : 0; });
    case DType::kI8:
      return WidenNative<int8_t>(bytes, values);
    case DType::kI16:
      return WidenNative<int16_t>(bytes, values);
    case DType::kI32:
      return WidenNative<int32_t>(bytes, values);
    case DType::kI64:
      return WidenNative<int64_t>(bytes, values);
    case DType::kU8:
      return WidenNative<uint8_t>(bytes, values);
    case DType::kU16:
      return WidenNative<uint16_t>(bytes, values);
    case DType::kU32:
      return WidenNative<uint32_t>(bytes, values);
    case DType::kU64:
      return WidenNative<uint64_t>(bytes, values);
    case DType::kF8E4M3:
      return WidenByTable<DType::kF8E4M3, uint8_t>(bytes, values);
    case DType::kF8E5M2:
      return WidenByTable<DType::kF8E5M2, uint8_t>(bytes, values);
    case DType::kF16:
      return WidenByTable<DType::kF16, uint16_t>(bytes, values);
    case DType::kBF16:
      return WidenEach<uint16_t>(
          bytes, values, [](uint16_t half) { return std::bit_cast<float>(uint32_t{half} << 16); });
    case DType::kF32:
      return WidenNative<float>(bytes, values);
    case DType::kF64:
      return WidenNative<double>(bytes, values);
  }
}

template void Widen(DType dtype, const std::byte* bytes, std::span<double> values);
template void Widen(DType dtype, const std::byte* bytes, std::span<long double> values);

std::unique_ptr<Source> MakeDecodingSource(std::unique_ptr<Source> codes, Encoding encoding,
                                           Shape shape) {
  return std::make_unique<DecodingSource>(std::move(codes), encoding, std::move(shape));
}

}  // namespace warpfold::formats
