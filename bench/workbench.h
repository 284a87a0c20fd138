// What the kernel benchmarks share: both back ends, and random data on the GPU and on the host.

#ifndef WARPFOLD_BENCH_WORKBENCH_H_
#define WARPFOLD_BENCH_WORKBENCH_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "bench/device_data.h"
#include "kernels/core/backend.h"
#include "kernels/cuda/handles.h"

namespace warpfold::bench {

inline constexpr int64_t kGiB = int64_t{1} << 30;

// A back end and a lane of it, with the data in that back end's memory.
struct Side {
  std::unique_ptr<core::Backend> backend;
  std::unique_ptr<core::Lane> lane;
  const std::byte* data = nullptr;

  core::Data At(int64_t offset) const { return core::Data::OnDevice(data + offset); }
};

class Workbench {
 public:
  static constexpr int64_t kCapacity = 4 * kGiB;
  static constexpr int64_t kKeysOffset = 2 * kGiB;

  Workbench();

  // Makes `bytes` of fresh data on both sides.
  void Generate(core::DType dtype, Spread spread, int64_t bytes);

  // CUB's inexact sum of that data.
  void RunBaseline() const;

  // Gives each of that data's values an i32 key, on both sides, from kKeysOffset on.
  void GenerateKeys(int32_t groups);

  // The same with these keys, each for an equal number of consecutive values.
  void SetKeys(std::span<const int32_t> keys, int32_t groups);

  // The racy scatter-add of the data by those keys.
  void RunScatterBaseline() const;

  const Side& gpu() const { return gpu_; }
  // The CPU back end shares no loop or accumulator with the GPU's, so it checks the results.
  const Side& cpu() const { return cpu_; }

 private:
  int64_t count() const { return bytes_ / Info(dtype_).bytes; }
  int32_t* keys() const { return reinterpret_cast<int32_t*>(on_device_.get() + kKeysOffset); }
  void CopyToHost(int64_t offset, int64_t bytes);

  Side gpu_;
  Side cpu_;
  cuda::DeviceMemory on_device_;
  cuda::PinnedMemory on_host_;
  cuda::DeviceMemory scratch_;
  cuda::PinnedMemory baseline_result_;
  core::DType dtype_ = core::DType::kF32;
  int64_t bytes_ = 0;
  int32_t groups_ = 0;
  int columns_ = 1;
  uint64_t seed_ = 0;
};

}  // namespace warpfold::bench

#endif  // WARPFOLD_BENCH_WORKBENCH_H_
