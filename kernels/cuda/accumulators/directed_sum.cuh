// The cheapest accumulator that knows when it is exact, for a few terms of few bits.

#ifndef WARPFOLD_KERNELS_CUDA_ACCUMULATORS_DIRECTED_SUM_CUH_
#define WARPFOLD_KERNELS_CUDA_ACCUMULATORS_DIRECTED_SUM_CUH_

namespace warpfold::cuda {

// Adds finite floats, or their squares, once rounding up and once rounding down. The true sum lies
// between the two results, so where they agree it is that number.
class DirectedSum {
 public:
  __device__ __forceinline__ void Add(double x) {
    up_ = __dadd_ru(up_, x);
    down_ = __dadd_rd(down_, x);
  }

  __device__ __forceinline__ void AddSquare(double x) {
    up_ = __fma_ru(x, x, up_);
    down_ = __fma_rd(x, x, down_);
  }

  __device__ __forceinline__ bool exact() const { return up_ == down_; }

  // For an exact one.
  __device__ __forceinline__ double value() const { return up_; }

 private:
  double up_ = 0;
  double down_ = 0;
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_ACCUMULATORS_DIRECTED_SUM_CUH_
