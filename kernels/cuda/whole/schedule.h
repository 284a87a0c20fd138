// Decides which kernels serve a set of work items.

#ifndef WARPFOLD_KERNELS_CUDA_WHOLE_SCHEDULE_H_
#define WARPFOLD_KERNELS_CUDA_WHOLE_SCHEDULE_H_

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/cuda/runtime/device.h"
#include "kernels/cuda/whole/launch_work.h"

namespace warpfold::cuda {

// Large work items get tuned kernels where there are any. Everything else shares one generic
// launch.
class Schedule {
 public:
  struct Launch {
    const ReadyKernel* kernel;
    int blocks;
    LaunchWork work;
  };

  explicit Schedule(const Device& device) : device_(device) {}

  // How many entries a work item of this length can add to generic().
  static int MaxGenericItems(int64_t count);

  void Clear();
  void Add(const LaunchWork& work);

  std::span<const Launch> tuned() const { return tuned_; }
  std::span<const LaunchWork> generic() const { return generic_; }
  int generic_blocks() const;

 private:
  core::ReducerSet AddTuned(LaunchWork work);
  core::ReducerSet AddTunedForB(const LaunchWork& work);
  void AddGeneric(LaunchWork work);

  const Device& device_;
  std::vector<Launch> tuned_;
  std::vector<LaunchWork> generic_;
  int64_t generic_warps_ = 0;
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_WHOLE_SCHEDULE_H_
