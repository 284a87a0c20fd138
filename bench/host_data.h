// Random arrays in host memory.

#ifndef WARPFOLD_BENCH_HOST_DATA_H_
#define WARPFOLD_BENCH_HOST_DATA_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/types/dtypes.h"

namespace warpfold::bench {

enum class Content : uint8_t {
  kNormal,       // Standard normal. Integer types get random bits, whatever the content.
  kHeavy,        // +-e^(4z), for a standard normal z.
  kWide,         // Even over all exponents but the top and bottom few.
  kHalfNan,      // Normal, with NaN in a random half of the places.
  kMostlyZeros,  // Normal in a random hundredth of the places.
};

// Its elements repeat, so one period tells the result for all. It asks for huge pages, as a large
// array of NumPy's does.
class HostArray {
 public:
  static constexpr int64_t kPeriod = int64_t{1} << 20;

  // `count` is a multiple of kPeriod.
  HostArray(DType dtype, Content content, int64_t count, uint64_t seed);
  ~HostArray();
  HostArray(const HostArray&) = delete;
  HostArray& operator=(const HostArray&) = delete;

  const std::byte* data() const { return bytes_.data(); }

 private:
  std::span<std::byte> bytes_;
};

}  // namespace warpfold::bench

#endif  // WARPFOLD_BENCH_HOST_DATA_H_
