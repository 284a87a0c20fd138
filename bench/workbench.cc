#include "bench/workbench.h"

#include "bench/measure.h"
#include "bench/reproducible_sum.h"

namespace warpfold::bench {

Workbench::Workbench()
    : on_device_(OrDie(cuda::AllocateDevice(0, kCapacity))),
      on_host_(OrDie(cuda::AllocatePinned(0, kCapacity))),
      scratch_(OrDie(cuda::AllocateDevice(0, kCubScratchBytes))),
      baseline_result_(OrDie(cuda::AllocatePinned(0, sizeof(double)))) {
  gpu_.data = on_device_.get();

  cpu_.data = on_host_.get();
}

void Workbench::Generate(DType dtype, Spread spread, int64_t count) {
  dtype_ = dtype;
  count_ = count;
  bytes_ = 0;
  Append(dtype, spread, count);
}

int64_t Workbench::Append(DType dtype, Spread spread, int64_t count) {
  const int64_t offset = bytes_;
  bytes_ += count * core::Info(dtype).bytes;
  if (bytes_ > kCapacity) Die("the data does not fit the workbench");
  OrDie(cuda::Check(Fill(on_device_.get() + offset, dtype, count, spread, ++seed_),
                    "make random data"));
  CopyToHost(offset, bytes_ - offset);
  return offset;
}

int64_t Workbench::Append(std::span<const int64_t> values) {
  OrDie(cuda::Check(cudaMemcpy(on_device_.get() + bytes_, values.data(), values.size_bytes(),
                               cudaMemcpyHostToDevice),
                    "copy to the GPU"));
  CopyToHost(bytes_, static_cast<int64_t>(values.size_bytes()));
  return bytes_;
}

void Workbench::GenerateKeys(int32_t groups, KeySpread spread) {
  groups_ = groups;
  columns_ = 1;
  OrDie(cuda::Check(FillKeys(keys(), count_, groups, spread), "make random keys"));
  CopyToHost(kKeysOffset, count_ * int64_t{sizeof(int32_t)});
}

void Workbench::SetKeys(std::span<const int32_t> keys, int32_t groups) {
  groups_ = groups;
  columns_ = static_cast<int>(count_ / std::ssize(keys));
  OrDie(
      cuda::Check(cudaMemcpy(this->keys(), keys.data(), keys.size_bytes(), cudaMemcpyHostToDevice),
                  "copy the keys to the GPU"));
  CopyToHost(kKeysOffset, static_cast<int64_t>(keys.size_bytes()));
}

void Workbench::CopyToHost(int64_t offset, int64_t bytes) {
  OrDie(cuda::Check(
      cudaMemcpy(on_host_.get() + offset, on_device_.get() + offset, bytes, cudaMemcpyDeviceToHost),
      "copy the data to the host"));
}

void Workbench::RunScatterBaseline() const {
  OrDie(cuda::Check(
      RacyScatterAdd(on_device_.get(), dtype_, keys(), count_, groups_, columns_, totals()),
      "run the racy scatter-add"));
}

void Workbench::RunGatheredBaseline() const {
  OrDie(cuda::Check(GatheredScatterAdd(reinterpret_cast<const float*>(on_device_.get()), keys(),
                                       count_, groups_, reinterpret_cast<float*>(totals())),
                    "run the scatter-add in shared memory"));
}

absl::Status Workbench::RunReproducibleSum() const {
  return cuda::Check(ReproducibleSum(on_device_.get(), dtype_, static_cast<int32_t>(count_),
                                     baseline_result_.get()),
                     "run the reproducible sum of CUB 3.1");
}

void Workbench::RunBaseline(const std::byte* on_device, int64_t bytes) const {
  OrDie(cuda::Check(CubSum(on_device, dtype_, bytes, scratch_.get(), baseline_result_.get()),
                    "run CUB's sum"));
}

}  // namespace warpfold::bench
