#include <cstdint>

#include "kernels/core/order/maps.h"
#include "kernels/cuda/order_functions.h"
#include "kernels/cuda/warp.cuh"

namespace warpfold::cuda {
namespace {

template <class Step>
__global__ void __launch_bounds__(kBlockSize, 8)
    Map(const __grid_constant__ Step step, int64_t count) {
  ForEachInGrid(0, count, [&](int64_t i) { step(i); });
}

}  // namespace

template <class Step>
const void* MapKernel() {
  return reinterpret_cast<const void*>(&Map<Step>);
}

template const void* MapKernel<core::Label>();
template const void* MapKernel<core::FindStarts>();
template const void* MapKernel<core::KeepOrder>();
template const void* MapKernel<core::PickTop>();
template const void* MapKernel<core::PickQuantiles>();
template const void* MapKernel<core::RedoQuantiles>();
template const void* MapKernel<core::EndLogsumexp>();

}  // namespace warpfold::cuda
