#include <cstdint>

#include "kernels/backend/passes/map_function.h"
#include "kernels/cuda/accumulators/warp.cuh"
#include "kernels/cuda/order/kernels.h"

namespace warpfold::cuda {
namespace {

template <class Function>
__global__ void __launch_bounds__(kBlockSize, 8)
    Map(const __grid_constant__ Function function, int64_t count) {
  ForEachInGrid(0, count, [&](int64_t i) { function(i); });
}

}  // namespace

template <class Function>
const void* MapKernel() {
  return reinterpret_cast<const void*>(&Map<Function>);
}

template const void* MapKernel<core::Label>();
template const void* MapKernel<core::ListByGroup>();
template const void* MapKernel<core::FindStarts>();
template const void* MapKernel<core::PickTop>();
template const void* MapKernel<core::PickQuantiles>();
template const void* MapKernel<core::DecideQuantiles>();
template const void* MapKernel<core::EndLogsumexp>();
template const void* MapKernel<core::MoveResults>();
template const void* MapKernel<core::Pack>();
template const void* MapKernel<core::ApplyMask>();
template const void* MapKernel<core::TakeOffsets>();
template const void* MapKernel<core::FindLongest>();
template const void* MapKernel<core::NoteBadKeys>();
template const void* MapKernel<core::NoteKeyValue>();
template const void* MapKernel<core::NoteFirstNan>();
template const void* MapKernel<core::ReportFault>();
template const void* MapKernel<core::MoveSummableWords>();
template const void* MapKernel<core::TestRows>();
template const void* MapKernel<core::PackKeys>();
template const void* MapKernel<core::HashKeys>();
template const void* MapKernel<core::LabelRows>();
template const void* MapKernel<core::NumberGroups>();
template const void* MapKernel<core::Renumber>();
template const void* MapKernel<core::GatherRows>();
template const void* MapKernel<core::FillValues>();

}  // namespace warpfold::cuda
