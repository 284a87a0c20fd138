// A thread's exact accumulators for floats, which take data of any spread at about one speed.
//
// A thread owns a bin in shared memory for each run of 16 binades. A float has so few bits that a
// double can add thousands from one chunk with no error. The warp then moves the bins to its total.

#ifndef WARPFOLD_KERNELS_CUDA_ACCUMULATORS_BINS_CUH_
#define WARPFOLD_KERNELS_CUDA_ACCUMULATORS_BINS_CUH_

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/accumulators/warp.cuh"
#include "kernels/exact/error_free.h"
#include "kernels/exact/portable.h"

namespace warpfold::cuda {

// A thread may make this many additions between calls of MakeRoom().
inline constexpr int kBinCapacity = 4096;

// Bin k takes the exponent fields from 16k - 13 to 16k + 2. That puts [2^-12, 2^4) in one bin.
inline constexpr int kBinCount = 17;
inline constexpr uint32_t kBinShift = 13U << 23;

// The exponent field in place, shifted so that bits 27 and up are the bin.
__device__ __forceinline__ uint32_t ShiftedExponent(float x) {
  return (__float_as_uint(x) & 0x7f800000) + kBinShift;
}

// Adds each lane's x, a multiple of 2^unit that is below 2^(unit + 54), to the warp's total.
__device__ inline void DrainLanes(double x, int unit, const WarpTotal& total) {
  if (__all_sync(kAllLanes, x == 0)) return;
  const int64_t units = TeamSum(static_cast<int64_t>(x * core::PowerOfTwo(-unit)));
  if (LaneId() == 0) {
    total.sum().Add(core::Parts{units < 0, static_cast<uint64_t>(llabs(units)), unit});
  }
}

// A lane's column of bins, laid out [bin][lane] so that no two lanes share a bank.
template <class Bin>
class BinColumn {
 public:
  static constexpr int kBytes = kBinCount * kWarpSize * sizeof(Bin);

  __device__ explicit BinColumn(std::byte* shared)
      : bins_(reinterpret_cast<Bin*>(shared) + LaneId()) {}

  __device__ __forceinline__ Bin& operator[](uint32_t bin) { return bins_[bin * kWarpSize]; }

  template <class Change>
  __device__ __forceinline__ void Update(uint32_t bin, Change change) {
    if (bin != open_bin_) {
      Close();
      open_bin_ = bin;
      Open();
    }
    change(open_);
  }

  // Between these two, operator[] sees every bin.
  __device__ __forceinline__ void Close() { (*this)[open_bin_] = open_; }
  __device__ __forceinline__ void Open() { open_ = (*this)[open_bin_]; }

 private:
  Bin* bins_;
  // The bin used last stays in registers. Shared memory's bandwidth is otherwise the limit: on an
  // H100, sse of f32 takes 1.31 of a plain sum's time without this, and 1.10 with it.
  uint32_t open_bin_ = 0;
  Bin open_ = {};
};

// For sums of floats. A term of bin k is a multiple of 2^(16k - 163) below 2^(16k - 124): 39 bits,
// which leaves a double room for kBinCapacity of them.
class SumBins {
  using Column = BinColumn<double>;

 public:
  static constexpr int kSharedBytes = Column::kBytes;

  __device__ SumBins(WarpTotal total, std::byte* shared) : total_(total), bins_(shared) {
    for (int k = 0; k < kBinCount; ++k) bins_[k] = 0;
  }

  __device__ const WarpTotal& total() const { return total_; }

  __device__ __forceinline__ void Add(float x) {
    bins_.Update(ShiftedExponent(x) >> 27, [x](double& bin) { bin += x; });
  }

  __device__ __forceinline__ void MakeRoom() { Drain(); }

  __device__ __forceinline__ void Drain() {
    bins_.Close();
#pragma unroll 1
    for (int k = 0; k < kBinCount; ++k) {
      DrainLanes(bins_[k], 16 * k - 163, total_);
      bins_[k] = 0;
    }
    bins_.Open();
  }

 private:
  WarpTotal total_;
  Column bins_;
};

// For sums of products of floats, binned by the mean of the factors' exponents. A term of bin k is
// a multiple of 2^(32k - 326) below 2^(32k - 246): 80 bits, so a bin is two doubles. The first
// starts at an anchor so large that kBinCapacity terms leave it in its binade, where it takes their
// bits from 2^(32k - 285) up. The second takes the 40 bits below, and has room for them all.
class ProductBins {
  using Column = BinColumn<double2>;

 public:
  static constexpr int kSharedBytes = Column::kBytes;

  __device__ ProductBins(WarpTotal total, std::byte* shared) : total_(total), bins_(shared) {
    for (int k = 0; k < kBinCount; ++k) bins_[k] = {Anchor(k), 0};
    bins_.Open();
  }

  __device__ const WarpTotal& total() const { return total_; }

  template <int kScale>
  __device__ __forceinline__ void AddProduct(float x, float y) {
    const uint32_t bin = (ShiftedExponent(x) / 2 + ShiftedExponent(y) / 2) >> 27;
    const double left = kScale * double{x};
    const double right = y;
    bins_.Update(bin, [&](double2& sum) {
      const double high = fma(left, right, sum.x);
      sum.y += fma(left, right, sum.x - high);  // The difference and this FMA are exact.
      sum.x = high;
    });
  }

  __device__ __forceinline__ void MakeRoom() { Drain(); }

  __device__ __forceinline__ void Drain() {
    bins_.Close();
#pragma unroll 1
    for (int k = 0; k < kBinCount; ++k) {
      const double2 sum = bins_[k];
      DrainLanes(sum.x - Anchor(k), 32 * k - 285, total_);
      DrainLanes(sum.y, 32 * k - 326, total_);
      bins_[k] = {Anchor(k), 0};
    }
    bins_.Open();
  }

 private:
  __device__ static double Anchor(int k) { return 1.5 * core::PowerOfTwo(32 * k - 233); }

  WarpTotal total_;
  Column bins_;
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_ACCUMULATORS_BINS_CUH_
