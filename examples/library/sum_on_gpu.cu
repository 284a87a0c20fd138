// A whole CUDA program: a kernel fills an array, and Warpfold sums it on the same stream.

#include <cstdio>

#include "warpfold/compute.h"

__global__ void Fill(float* x) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  x[i] = i % 4 == 0 ? 1e30F : i % 4 == 2 ? -1e30F : 0.25F;
}

int main() {
  constexpr int kCount = 1 << 20;
  float* x = nullptr;  // With room for the sum at its end.
  cudaStream_t stream = nullptr;
  if (cudaMalloc(&x, (kCount + 1) * sizeof(float)) != cudaSuccess ||
      cudaStreamCreate(&stream) != cudaSuccess) {
    std::fprintf(stderr, "no usable GPU: %s\n", cudaGetErrorString(cudaGetLastError()));
    return 1;
  }
  Fill<<<kCount / 256, 256, 0, stream>>>(x);

  const absl::Status status =
      warpfold::compute::Reduce(warpfold::Op::kSum, x, kCount, x + kCount, stream);
  if (!status.ok()) {
    std::fprintf(stderr, "%s\n", status.ToString().c_str());
    return 1;
  }

  float sum = 0;
  cudaMemcpyAsync(&sum, x + kCount, sizeof sum, cudaMemcpyDeviceToHost, stream);
  cudaStreamSynchronize(stream);
  std::printf("sum %g\n", sum);  // 131072. A sum in floats loses most of the quarters.
}
