// Decides which kernels serve a set of jobs.

#ifndef WARPFOLD_KERNELS_CUDA_SCHEDULE_H_
#define WARPFOLD_KERNELS_CUDA_SCHEDULE_H_

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/cuda/device.h"
#include "kernels/cuda/job.h"

namespace warpfold::cuda {

// Large jobs get tuned kernels where there are any. Everything else shares one generic launch.
class Schedule {
 public:
  // The longest run of a job.
  static constexpr int64_t kMaxJobLength = int64_t{1} << 34;

  struct Launch {
    const ReadyKernel* kernel;
    int blocks;
    Job job;
  };

  explicit Schedule(const Device& device) : device_(device) {}

  // How many entries a job of this length can add to generic().
  static int MaxGenericJobs(int64_t count);

  void Clear();
  void Add(const Job& job);

  std::span<const Launch> tuned() const { return tuned_; }
  std::span<const Job> generic() const { return generic_; }
  int generic_blocks() const;

 private:
  core::ReducerSet AddTuned(Job job);
  core::ReducerSet AddTunedForB(const Job& job);
  void AddGeneric(Job job);

  const Device& device_;
  std::vector<Launch> tuned_;
  std::vector<Job> generic_;
  int64_t generic_warps_ = 0;
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_SCHEDULE_H_
