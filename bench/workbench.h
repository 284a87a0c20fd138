// What the kernel benchmarks share: both back ends, and random data on the GPU and on the host.

#ifndef WARPFOLD_BENCH_WORKBENCH_H_
#define WARPFOLD_BENCH_WORKBENCH_H_

#include <cstddef>
#include <cstdint>
#include <memory>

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
};

class Workbench {
 public:
  static constexpr int64_t kCapacity = 4 * kGiB;

  Workbench();

  // Makes `bytes` of fresh data on both sides.
  void Generate(core::DType dtype, Spread spread, int64_t bytes);

  // CUB's inexact sum of that data.
  void RunBaseline() const;

  const Side& gpu() const { return gpu_; }
  // The CPU back end shares no loop or accumulator with the GPU's, so it checks the results.
  const Side& cpu() const { return cpu_; }

 private:
  Side gpu_;
  Side cpu_;
  cuda::DeviceMemory on_device_;
  cuda::PinnedMemory on_host_;
  cuda::DeviceMemory scratch_;
  cuda::PinnedMemory baseline_result_;
  core::DType dtype_ = core::DType::kF32;
  int64_t bytes_ = 0;
  uint64_t seed_ = 0;
};

}  // namespace warpfold::bench

#endif  // WARPFOLD_BENCH_WORKBENCH_H_
