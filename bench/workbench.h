// What the kernel benchmarks share: random data on the GPU and on the host.

#ifndef WARPFOLD_BENCH_WORKBENCH_H_
#define WARPFOLD_BENCH_WORKBENCH_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "bench/device_data.h"
#include "kernels/cuda/runtime/handles.h"
#include "kernels/types/dtypes.h"
#include "warpfold/compute.h"

namespace warpfold::bench {

inline constexpr int64_t kGiB = int64_t{1} << 30;

// A device, with the data in its memory.
struct Side {
  compute::Device device;
  const std::byte* data = nullptr;

  compute::Input At(int64_t offset, DType dtype) const { return {data + offset, dtype}; }
};

class Workbench {
 public:
  static constexpr int64_t kCapacity = 4 * kGiB;
  static constexpr int64_t kKeysOffset = 2 * kGiB;

  Workbench();

  // Makes an array of fresh data on both sides, in place of all earlier ones.
  void Generate(DType dtype, Spread spread, int64_t count);

  // Makes one more, and returns its offset.
  int64_t Append(DType dtype, Spread spread, int64_t count);
  // Puts these after them, where the baseline does not read, and returns their offset.
  int64_t Append(std::span<const int64_t> values);

  // CUB's inexact sum of as many bytes as those arrays have, or of any others.
  void RunBaseline() const { RunBaseline(on_device_.get(), bytes_); }
  void RunBaseline(const std::byte* on_device, int64_t bytes) const;
  // CUB's reproducible sum of the first array. It fails if the build's CUB has none.
  absl::Status RunReproducibleSum() const;

  // Gives each value of the first array an i32 key, on both sides, from kKeysOffset on.
  void GenerateKeys(int32_t groups, KeySpread spread);

  // The same with these keys, each for an equal number of consecutive values.
  void SetKeys(std::span<const int32_t> keys, int32_t groups);

  // The racy scatter-add of the data by those keys.
  void RunScatterBaseline() const;
  // The same for f32 and few groups, through shared memory.
  void RunGatheredBaseline() const;

  const Side& gpu() const { return gpu_; }
  // The CPU back end shares no loop or accumulator with the GPU's, so it checks the results.
  const Side& cpu() const { return cpu_; }

 private:
  int32_t* keys() const { return reinterpret_cast<int32_t*>(on_device_.get() + kKeysOffset); }
  std::byte* totals() const { return on_device_.get() + kKeysOffset + kGiB; }
  void CopyToHost(int64_t offset, int64_t bytes);

  Side gpu_{compute::Device::Cuda()};
  Side cpu_{compute::Device::Cpu()};
  cuda::DeviceMemory on_device_;
  cuda::PinnedMemory on_host_;
  cuda::DeviceMemory scratch_;
  cuda::PinnedMemory baseline_result_;
  DType dtype_ = DType::kF32;  // Of the first array.
  int64_t count_ = 0;          // Likewise.
  int64_t bytes_ = 0;
  int32_t groups_ = 0;
  int columns_ = 1;
  uint64_t seed_ = 0;
};

}  // namespace warpfold::bench

#endif  // WARPFOLD_BENCH_WORKBENCH_H_
