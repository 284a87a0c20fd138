#include "bench/planned.h"

#include <cstddef>
#include <utility>
#include <vector>

#include "kernels/cuda/runtime/handles.h"
#include "kernels/types/status_macros.h"

namespace warpfold::bench {
namespace {

class Planned {
 public:
  // On a GPU, a whole array's results go to pinned memory, as CUB's do in the baseline, and those
  // of groups stay on the device.
  Planned(compute::Plan plan, const compute::Request& request);

  // Returns when the results are there.
  absl::Status Run() const;

  // Of the latest run: every output's bytes, and then its validity's. It fails if a run had a
  // fault.
  absl::StatusOr<std::vector<std::byte>> Results() const;

 private:
  compute::Plan plan_;
  std::vector<compute::Input> inputs_;
  std::vector<compute::Output> outputs_;
  compute::Context context_;
  cuda::DeviceMemory scratch_;
  cuda::DeviceMemory on_device_;
  cuda::PinnedMemory on_host_;
  std::byte* results_ = nullptr;
  size_t bytes_ = 0;
};

size_t Padded(size_t bytes) { return (bytes + 15) / 16 * 16; }

Planned::Planned(compute::Plan plan, const compute::Request& request) : plan_(std::move(plan)) {
  for (const compute::Operand& operand : request.operands) inputs_.push_back(operand.data);
  const auto value_bytes = [&](Op op) {
    return Padded(plan_.result_count(op) * SizeOf(plan_.result_dtype(op)));
  };
  bytes_ = Padded(sizeof(Fault));
  for (const Op op : request.ops) bytes_ += value_bytes(op) + Padded(plan_.result_count(op));

  const bool whole = plan_.result_shape(Op::kCount).empty();
  if (plan_.device().cuda && !whole) {
    on_device_ = OrDie(cuda::AllocateDevice(0, bytes_));
  } else {
    on_host_ = OrDie(cuda::AllocatePinned(0, bytes_));
  }
  results_ = on_device_ != nullptr ? on_device_.get() : on_host_.get();
  OrDie(cuda::Check(cudaMemset(results_, 0, bytes_), "clear the results"));
  OrDie(cuda::Check(cudaDeviceSynchronize(), "clear the results"));
  context_.fault = reinterpret_cast<Fault*>(results_);
  std::byte* next = results_ + Padded(sizeof(Fault));
  for (const Op op : request.ops) {
    outputs_.emplace_back(next, plan_.result_dtype(op),
                          reinterpret_cast<uint8_t*>(next + value_bytes(op)));
    next += value_bytes(op) + Padded(plan_.result_count(op));
  }

  if (!plan_.device().cuda) return;
  context_.scratch_bytes = plan_.scratch_bytes();
  scratch_ = OrDie(cuda::AllocateDevice(0, context_.scratch_bytes));
  context_.scratch = scratch_.get();
}

absl::Status Planned::Run() const {
  WARPFOLD_RETURN_IF_ERROR(plan_.Run(inputs_, outputs_, context_));
  return cuda::Check(cudaStreamSynchronize(nullptr), "finish a run");
}

absl::StatusOr<std::vector<std::byte>> Planned::Results() const {
  std::vector<std::byte> bytes(bytes_);
  OrDie(cuda::Check(cudaMemcpy(bytes.data(), results_, bytes_, cudaMemcpyDefault),
                    "read the results"));
  WARPFOLD_RETURN_IF_ERROR(plan_.Explain(*reinterpret_cast<const Fault*>(bytes.data())));
  return bytes;
}

}  // namespace

absl::StatusOr<Timing> MeasureChecked(const compute::Request& on_gpu,
                                      const compute::Request& on_cpu,
                                      const std::function<void()>& baseline, int repeats) {
  WARPFOLD_ASSIGN_OR_RETURN(const compute::Plan gpu_plan, compute::Plan::Make(on_gpu));
  const Planned gpu(gpu_plan, on_gpu);
  absl::Status status;
  Timing timing = Measure([&] { status.Update(gpu.Run()); }, baseline, repeats);
  WARPFOLD_RETURN_IF_ERROR(status);

  WARPFOLD_ASSIGN_OR_RETURN(const compute::Plan cpu_plan, compute::Plan::Make(on_cpu));
  const Planned cpu(cpu_plan, on_cpu);
  WARPFOLD_RETURN_IF_ERROR(cpu.Run());
  WARPFOLD_ASSIGN_OR_RETURN(const std::vector<std::byte> got, gpu.Results());
  WARPFOLD_ASSIGN_OR_RETURN(const std::vector<std::byte> expected, cpu.Results());
  if (got != expected) return absl::InternalError("the back ends disagree");
  return timing;
}

}  // namespace warpfold::bench
