// The cheapest accumulator that knows when it is exact, for a few terms of few bits.

#ifndef WARPFOLD_KERNELS_CUDA_ACCUMULATORS_DIRECTED_SUM_CUH_
#define WARPFOLD_KERNELS_CUDA_ACCUMULATORS_DIRECTED_SUM_CUH_

namespace warpfold::cuda {

// Adds finite floats, or their products, once rounding up and once rounding down. The true sum lies
// between the two results, so where they agree it is that number.
class DirectedSum {
 public:
  __device__ __forceinline__ void Add(float x) {
    up_ = __dadd_ru(up_, x);
    down_ = __dadd_rd(down_, x);
  }

  template <int kScale>
  __device__ __forceinline__ void AddProduct(float x, float y) {
    up_ = __fma_ru(kScale * double{x}, y, up_);
    down_ = __fma_rd(kScale * double{x}, y, down_);
  }

  __device__ __forceinline__ bool exact() const { return up_ == down_; }

  // For an exact one.
  template <class Sink>
  __device__ __forceinline__ void PourInto(Sink& sink) const {
    sink.Add(up_);
  }

 private:
  double up_ = 0;
  double down_ = 0;
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_ACCUMULATORS_DIRECTED_SUM_CUH_
