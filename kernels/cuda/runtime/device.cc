#include "kernels/cuda/runtime/device.h"

#include <cuda_runtime_api.h>

#include <bit>

#include "absl/strings/str_format.h"
#include "kernels/cuda/cells/pass.h"
#include "kernels/cuda/grouped/integer_scatter.h"
#include "kernels/cuda/runtime/handles.h"
#include "kernels/cuda/whole/launch_work.h"
#include "kernels/reducers/finalize.h"
#include "kernels/types/status_macros.h"

namespace warpfold::cuda {
namespace {

absl::Status CheckExists(int index) {
  int count = 0;
  const cudaError_t error = cudaGetDeviceCount(&count);
  if (error == cudaErrorInsufficientDriver) {
    return absl::FailedPreconditionError(
        absl::StrFormat("no usable GPU: the NVIDIA driver is missing, or too old for CUDA %d",
                        CUDART_VERSION / 1000));
  }
  if (error != cudaSuccess) {
    return absl::FailedPreconditionError(
        absl::StrFormat("no usable GPU: %s", cudaGetErrorString(error)));
  }
  if (index < 0 || index >= count) {
    return absl::FailedPreconditionError(
        absl::StrFormat("there is no GPU %d; this host has %d, numbered from 0", index, count));
  }
  return absl::OkStatus();
}

absl::Status AllowSharedBytes(const void* kernel, int bytes) {
  return Check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes),
               "reserve shared memory");
}

absl::StatusOr<ReadyKernel> Prepare(const TunedKernel& kernel, int multiprocessors) {
  WARPFOLD_RETURN_IF_ERROR(AllowSharedBytes(kernel.function, kernel.shared_bytes));
  int blocks = 0;
  WARPFOLD_RETURN_IF_ERROR(Check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
                                     &blocks, kernel.function, kBlockSize, kernel.shared_bytes),
                                 "size a kernel's grid"));
  return ReadyKernel{kernel, blocks * multiprocessors};
}

}  // namespace

absl::StatusOr<Device> Device::Open(int index) {
  WARPFOLD_RETURN_IF_ERROR(CheckExists(index));
  cudaDeviceProp properties;
  WARPFOLD_RETURN_IF_ERROR(Check(cudaGetDeviceProperties(&properties, index), "query the GPU"));
  Device device{.index = index,
                .name = properties.name,
                .memory_bytes = static_cast<int64_t>(properties.totalGlobalMem),
                .multiprocessors = properties.multiProcessorCount,
                .l2_bytes = properties.l2CacheSize,
                .cache_bits = static_cast<int>(std::bit_width(properties.sharedMemPerBlockOptin /
                                                              kCacheSlotBytes)) -
                              1};
  WARPFOLD_RETURN_IF_ERROR(device.Select());

  cudaFuncAttributes attributes;
  WARPFOLD_RETURN_IF_ERROR(
      Check(cudaFuncGetAttributes(&attributes, GenericReduce()),
            absl::StrFormat("load the kernels on the %s, which needs CMAKE_CUDA_ARCHITECTURES=%d%d",
                            device.name, properties.major, properties.minor)));
  device.overlaps_kernels = attributes.ptxVersion >= 90;
  for (const auto& kernels :
       {TunedKernels<DType::kF16>(), TunedKernels<DType::kBF16>(), TunedKernels<DType::kF32>(),
        TunedKernels<DType::kF64>(), TunedKernels<DType::kI64>(), ByteKernels(),
        WideningKernels<float>(), WideningKernels<double>()}) {
    for (const TunedKernel& kernel : kernels) {
      WARPFOLD_ASSIGN_OR_RETURN(device.tuned.emplace_back(),
                                Prepare(kernel, device.multiprocessors));
    }
  }
  for (const void* kernel :
       {WideningStripKernel<float>(), WideningStripKernel<double>(), AnyStripKernel()}) {
    WARPFOLD_RETURN_IF_ERROR(
        AllowSharedBytes(kernel, StripPlan::For(core::AllReducers::kSet).shared_bytes()));
  }
  for (const void* kernel : {WideningScatterKernel(), AnyScatterKernel(), IntegerScatterKernel()}) {
    WARPFOLD_RETURN_IF_ERROR(AllowSharedBytes(kernel, kCacheSlotBytes << device.cache_bits));
  }
  core::Layout widest{.reducers = core::ReducersOf(Op::kVar, {})};
  core::AssignSlots(widest);
  WARPFOLD_RETURN_IF_ERROR(AllowSharedBytes(DecideCellsKernel(), DecideCellsSharedBytes(widest)));
  return device;
}

absl::Status Device::Select() const { return Check(cudaSetDevice(index), "select the GPU"); }

}  // namespace warpfold::cuda
