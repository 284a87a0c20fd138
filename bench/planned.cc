#include "bench/planned.h"

#include <cstddef>
#include <string>
#include <vector>

#include "kernels/cuda/runtime/handles.h"

namespace warpfold::bench {
namespace {

class Planned {
 public:
  // On a GPU, a whole array's results go to pinned memory, as CUB's do in the baseline, and those
  // of groups stay on the device.
  explicit Planned(const compute::Request& request);

  // Returns when the results are there.
  void Run() const;

  // Of the latest run: every output's bytes, and then its validity's. It dies if a run had a fault.
  std::vector<std::byte> Results() const;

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

Planned::Planned(const compute::Request& request) : plan_(OrDie(compute::Plan::Make(request))) {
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

void Planned::Run() const {
  OrDie(plan_.Run(inputs_, outputs_, context_));
  OrDie(cuda::Check(cudaStreamSynchronize(nullptr), "finish a run"));
}

std::vector<std::byte> Planned::Results() const {
  std::vector<std::byte> bytes(bytes_);
  OrDie(cuda::Check(cudaMemcpy(bytes.data(), results_, bytes_, cudaMemcpyDefault),
                    "read the results"));
  OrDie(plan_.Explain(*reinterpret_cast<const Fault*>(bytes.data())));
  return bytes;
}

}  // namespace

Timing MeasureChecked(std::string_view id, const compute::Request& on_gpu,
                      const compute::Request& on_cpu, const std::function<void()>& baseline,
                      int repeats) {
  const Planned gpu(on_gpu);
  const Timing timing = Measure([&] { gpu.Run(); }, baseline, repeats);
  const Planned cpu(on_cpu);
  cpu.Run();
  if (gpu.Results() != cpu.Results()) Die(std::string(id) + ": the back ends disagree");
  return timing;
}

}  // namespace warpfold::bench
