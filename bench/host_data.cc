#include "bench/host_data.h"

#include <sys/mman.h>

#include <cmath>
#include <cstring>
#include <random>

#include "bench/measure.h"
#include "kernels/exact/portable.h"

namespace warpfold::bench {
namespace {

double Shape(double z, uint64_t bits, Content content, int top_exponent) {
  const double sign = bits % 2 == 0 ? 1 : -1;
  switch (content) {
    case Content::kHeavy:
      return sign * std::exp(4 * z);
    case Content::kWide:
      return sign * std::exp2(std::erf(z / std::sqrt(2)) * (top_exponent - 4));
    case Content::kHalfNan:
      return sign > 0 ? z : NAN;
    case Content::kMostlyZeros:
      return bits % 100 == 0 ? z : 0;
    case Content::kNormal:
      break;
  }
  return z;
}

// The bits of x in a type of 16 bits or more, rounded toward zero where that is simpler.
uint64_t Encode(double x, DType dtype) {
  const auto single = core::BitCast<uint32_t>(static_cast<float>(x));
  switch (dtype) {
    case DType::kF64:
      return core::ToBits(x);
    case DType::kF32:
      return single;
    case DType::kBF16:
      return single >> 16;
    case DType::kF16:  // The product has the exponent field of an f16.
      return (single >> 16 & 0x8000) |
             (core::BitCast<uint32_t>(static_cast<float>(x * 0x1p-112)) >> 13 & 0x7fff);
    default:
      Die("there is no random data of this type");
  }
}

}  // namespace

HostArray::HostArray(DType dtype, Content content, int64_t count, uint64_t seed) {
  const core::DTypeInfo& info = core::Info(dtype);
  const auto size = static_cast<size_t>(count * info.bytes);
  void* const memory =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) Die("cannot allocate an array");
  madvise(memory, size, MADV_HUGEPAGE);
  bytes_ = {static_cast<std::byte*>(memory), size};

  std::mt19937_64 random(seed);
  std::normal_distribution<double> normal;
  for (int64_t i = 0; i < kPeriod; ++i) {
    uint64_t bits = random();
    if (core::IsFloat(dtype))
      bits = Encode(Shape(normal(random), bits, content, info.range.high), dtype);
    std::memcpy(&bytes_[i * info.bytes], &bits, info.bytes);
  }
  const size_t period = kPeriod * info.bytes;
  for (size_t at = period; at < size; at += period) std::memcpy(&bytes_[at], data(), period);
}

HostArray::~HostArray() { munmap(bytes_.data(), bytes_.size()); }

}  // namespace warpfold::bench
