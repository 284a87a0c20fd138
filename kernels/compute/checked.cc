#include "kernels/compute/checked.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/cpu/caller_stream.h"
#include "kernels/cuda/runtime/caller_stream.h"
#include "kernels/reducers/finalize.h"
#include "kernels/types/invalid.h"
#include "kernels/types/status_macros.h"

namespace warpfold::compute {
namespace {

using Checked = Plan::Checked;
using core::Invalid;

constexpr int kMaxThreads = 4096;
constexpr int64_t kMaxPieceElements = int64_t{1} << 48;

absl::StatusOr<Device> ChooseDevice(const Request& request, Stream stream) {
  if (const std::optional<Device>& named = request.device) {
    if (named->threads >= 0 && named->threads <= kMaxThreads) return *named;
    return Invalid("threads must be from 0 to %d, but it is %d", kMaxThreads, named->threads);
  }
  bool on_host = false;
  bool all_empty = true;
  for (const Operand& operand : request.operands) {
    // An empty array's address may point anywhere, so it is no sign of the host.
    const bool empty = core::Product(operand.shape) == 0;
    all_empty &= empty;
    if (operand.data.address == nullptr) continue;
    if (const Device device = DeviceOf(operand.data.address); device.cuda) return device;
    on_host |= !empty;
  }
  // Pinned memory may still be waiting for the stream, and memory that a graph allocates looks like
  // the host's.
  if (const std::optional<int> gpu = stream != nullptr ? cuda::CurrentGpu() : std::nullopt)
    return Device::Cuda(*gpu);
  if (on_host || all_empty) return Device::Cpu();
  return Invalid("the request must name its device, since no operand has an address that shows it");
}

// The largest key plus one. A key that no number of groups could hold is left for the run to find.
absl::StatusOr<int64_t> CountGroups(const Checked& checked, Operand keys, Stream stream) {
  if (keys.data.address == nullptr && core::Product(keys.shape) > 0) {
    return Invalid("keys need `groups`, or data from which to find it");
  }
  keys.role = Role::kA;
  keys.constant = false;
  Operand usable = keys;
  usable.role = Role::kFilter;
  usable.min = int64_t{0};
  usable.max = int64_t{INT64_MAX - 1};

  WARPFOLD_ASSIGN_OR_RETURN(const auto on, checked.Open(stream));
  const core::CallerStream::Scope scope(*on);
  if (on->Capturing())
    return absl::FailedPreconditionError("keys need `groups` while a graph is captured");
  struct Largest {
    int64_t key;
    uint8_t valid;
  } largest{};
  WARPFOLD_ASSIGN_OR_RETURN(const auto buffer, on->Allocate(sizeof largest));
  const Output output(buffer->data(), core::IsUnsigned(keys.data.dtype) ? DType::kU64 : DType::kI64,
                      reinterpret_cast<uint8_t*>(buffer->data() + offsetof(Largest, valid)));
  WARPFOLD_RETURN_IF_ERROR(
      Reduce({.ops = {Op::kMax}, .operands = {keys, usable}, .device = checked.device}, {output},
             {stream}));
  WARPFOLD_RETURN_IF_ERROR(
      on->worker().Fetch(&largest, buffer->data(), offsetof(Largest, valid) + 1));
  return largest.valid != 0 ? largest.key + 1 : 0;
}

// Null if the device can use an address, and otherwise the reason.
const char* Obstacle(const Checked& checked, const core::CallerStream& stream, const void* address,
                     DType dtype) {
  if (address == nullptr) return "null";
  if (reinterpret_cast<uintptr_t>(address) % core::Info(dtype).bytes != 0)
    return "not aligned to its type";
  // A caller who asks for the CPU by name may not want CUDA started, so that one is trusted.
  if (!checked.device.cuda && !checked.device_was_named && DeviceOf(address).cuda)
    return "on a GPU";
  return stream.Unreachable(address);
}

absl::Status Refusal(const Checked& checked, const std::string& what, const char* obstacle) {
  return Invalid("a plan for %s cannot use %s: its address is %s",
                 checked.device.cuda ? absl::StrCat("GPU ", checked.device.index) : "the CPU", what,
                 obstacle);
}

// Whether the array is one run of memory in some order of its axes, and that order changes no
// result.
bool IsOnlyPermuted(const Operands& operands, const core::GroupedPlan& plan) {
  const auto placed = [](Op op) {
    return op == Op::kArgmin || op == Op::kArgmax || op == Op::kArgtopk;
  };
  if (operands.size() > 1 || operands.strides().empty() || !plan.result_shape().empty() ||
      plan.plan().layout.options.nan == NanPolicy::kError ||
      std::ranges::any_of(plan.plan().ops, placed)) {
    return false;
  }
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (size_t i = 0; i < plan.shape().size(); ++i) {
    if (plan.shape()[i] != 1) axes.emplace_back(operands.strides()[i], plan.shape()[i]);
  }
  std::ranges::sort(axes);
  int64_t within = 1;
  for (const auto& [stride, extent] : axes) {
    if (stride != std::exchange(within, within * extent)) return false;
  }
  return true;
}

// Kernels keep notes in the outputs while they work, so no two may share a byte.
absl::Status CheckApart(const core::GroupedPlan& plan, absl::Span<const Output> outputs,
                        const void* initial) {
  std::vector<std::pair<uintptr_t, int64_t>> ranges;
  if (initial != nullptr) {
    ranges.emplace_back(reinterpret_cast<uintptr_t>(initial),
                        plan.Groups(0) * core::Info(plan.plan().layout.a).bytes);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const int64_t count = plan.Values(plan.plan().ops[i], 0);
    if (count == 0) continue;
    ranges.emplace_back(reinterpret_cast<uintptr_t>(outputs[i].address),
                        count * core::Info(outputs[i].dtype).bytes);
    if (outputs[i].validity != nullptr)
      ranges.emplace_back(reinterpret_cast<uintptr_t>(outputs[i].validity), count);
  }
  std::ranges::sort(ranges);
  const auto overlap = [](const auto& low, const auto& high) {
    return low.first + low.second > high.first;
  };
  if (std::ranges::adjacent_find(ranges, overlap) == ranges.end()) return absl::OkStatus();
  return Invalid("the outputs, their validity arrays and any initial values must not overlap");
}

// Whether a group can have too few elements for an operation that gives some of them.
bool MayLackElements(const core::GroupedPlan& plan, Op op) {
  const core::Layout& layout = plan.plan().layout;
  if (layout.filter.active || layout.options.nan == NanPolicy::kSkip || plan.keys() != nullptr ||
      plan.offsets_on_device()) {
    return true;
  }
  const auto* const blocks = std::get_if<ByBlock>(&plan.grouping());
  const int64_t groups = plan.Groups(0);
  const int64_t fewest =
      blocks != nullptr ? plan.elements() - (groups - 1) * blocks->size : plan.elements() / groups;
  return fewest < plan.plan().LastAxis(op).value_or(1);
}

}  // namespace

Device DeviceOf(const void* address) {
  const std::optional<int> gpu = cuda::DeviceOf(address);
  return gpu ? Device::Cuda(*gpu) : Device::Cpu();
}

absl::StatusOr<Checked> Checked::Make(const Request& request, Stream stream) {
  WARPFOLD_ASSIGN_OR_RETURN(Operands operands, Operands::Check(request));
  WARPFOLD_ASSIGN_OR_RETURN(
      core::GroupedPlan plan,
      core::GroupedPlan::Make(operands.query(), operands.shape(), operands.grouping()));
  WARPFOLD_ASSIGN_OR_RETURN(const Device device, ChooseDevice(request, stream));
  Checked checked{std::move(operands), std::move(plan), device, request.device.has_value()};
  if (const std::optional<size_t> keys = checked.operands.Find(Role::kKeys);
      keys && !request.groups) {
    if (checked.operands.Find(Role::kValidity)) {
      return Invalid(
          "keys with a validity array need `groups`, since a null key may hold any number");
    }
    checked.counted_groups = true;
    core::ByKeys by = *checked.plan.keys();
    WARPFOLD_ASSIGN_OR_RETURN(by.groups, CountGroups(checked, request.operands[*keys], stream));
    WARPFOLD_ASSIGN_OR_RETURN(checked.plan, core::GroupedPlan::Make(checked.operands.query(),
                                                                    checked.operands.shape(), by));
  }
  checked.permuted = IsOnlyPermuted(checked.operands, checked.plan);
  return checked;
}

absl::StatusOr<std::unique_ptr<core::CallerStream>> Checked::Open(Stream stream) const {
  if (device.cuda) return cuda::OpenStream(device.index, stream);
  if (stream != nullptr && !device_was_named && cuda::CurrentGpu()) {
    return Invalid(
        "the plan was made for host memory, so it runs on the CPU and cannot keep to a stream; "
        "name its device");
  }
  return cpu::OpenStream(device.threads);
}

bool Checked::CanFault(Plan::Use use) const {
  const core::Layout& layout = plan.plan().layout;
  const bool sums_integers = std::ranges::count(plan.plan().ops, Op::kSum) > 0 &&
                             !core::IsFloat(core::ResultType(Op::kSum, layout));
  // Words may come from any number of elements.
  const bool may_overflow =
      use == Plan::Use::kWords ||
      core::BitWidth(plan.elements() | 1) + core::Info(layout.a).range.high > 63;
  return plan.keys() != nullptr || plan.offsets_on_device() ||
         layout.options.nan == NanPolicy::kError || (sums_integers && may_overflow);
}

bool Checked::Waits() const {
  return plan.plan().Uses(core::Method::kRanks) || plan.plan().Uses(core::Method::kHistogram);
}

absl::Status Checked::CheckSummable() const {
  if (operands.Find(Role::kInitial)) return Invalid("words cannot have initial values");
  if (counted_groups)
    return Invalid("words need `groups`, since one part's keys do not tell how many the whole has");
  if (std::holds_alternative<ByBlock>(plan.grouping())) {
    return Invalid(
        "words cannot serve blocks, since each part would number its own from 0; use saved states");
  }
  for (const Op op : plan.plan().ops) {
    const core::ReducerSet reducers = core::ReducersOf(op, plan.plan().layout.options);
    bool summable = !reducers.empty();
    core::AllReducers::ForEach(reducers,
                               [&]<class R>(R) { summable &= R::kKind != core::Kind::kExtreme; });
    if (!summable) {
      return Invalid(
          "%s has no words that adding would merge; they serve counts, sums and what comes from "
          "those",
          Name(op).data());
    }
  }
  return absl::OkStatus();
}

absl::Status Checked::CheckAddress(const core::CallerStream& stream, const void* address,
                                   DType dtype, const char* what) const {
  const char* const obstacle = Obstacle(*this, stream, address, dtype);
  return obstacle != nullptr ? Refusal(*this, what, obstacle) : absl::OkStatus();
}

absl::Status Checked::CheckInput(const core::CallerStream& stream, size_t operand,
                                 const Input& input) const {
  if (operands.empty(operand)) return absl::OkStatus();
  const char* const obstacle = Obstacle(*this, stream, input.address, input.dtype);
  return obstacle != nullptr ? Refusal(*this, operands.NameOf(operand), obstacle)
                             : absl::OkStatus();
}

absl::StatusOr<Placed> Checked::Place(const core::CallerStream& stream,
                                      absl::Span<const Input> inputs) const {
  WARPFOLD_ASSIGN_OR_RETURN(Placed placed, operands.Place(inputs));
  for (size_t i = 0; i < inputs.size(); ++i)
    WARPFOLD_RETURN_IF_ERROR(CheckInput(stream, i, inputs[i]));
  placed.packed.count = plan.elements();
  return placed;
}

absl::StatusOr<std::vector<core::Piece>> Checked::PlacePieces(
    const core::CallerStream& stream, absl::Span<const Piece> pieces) const {
  const core::Layout& layout = plan.plan().layout;
  const bool norm = layout.reducers == core::ReducerSet{core::Reducer::kSumAbs} ||
                    layout.reducers == core::ReducerSet{core::Reducer::kSumSquares};
  if (!norm || !plan.whole() || operands.size() > 1 || layout.a != DType::kF64 ||
      layout.options.nan != NanPolicy::kPropagate) {
    return Invalid(
        "pieces need a plan of l1, l2 or sumsq for a whole f64 array, with no other operand or NaN "
        "policy");
  }
  std::vector<core::Piece> placed;
  placed.reserve(pieces.size());
  for (size_t i = 0; i < pieces.size(); ++i) {
    const auto& [data, count] = pieces[i];
    if (SizeOf(data.dtype) == 0 || !core::IsFloat(data.dtype))
      return Invalid("piece %d is not of a float type", i);
    if (count < 0 || count > kMaxPieceElements)
      return Invalid("piece %d has %d elements; it may have from 0 to %d", i, count,
                     kMaxPieceElements);
    if (count == 0) continue;
    if (const char* const obstacle = Obstacle(*this, stream, data.address, data.dtype))
      return Refusal(*this, absl::StrCat("piece ", i), obstacle);
    constexpr int64_t kStep = core::WholeWork::kMaxElements;
    for (int64_t start = 0; start < count; start += kStep) {
      placed.push_back(
          {static_cast<const std::byte*>(data.address) + start * core::Info(data.dtype).bytes,
           std::min(kStep, count - start), data.dtype});
    }
  }
  return placed;
}

absl::Status Checked::CheckOutputs(const core::CallerStream& stream,
                                   absl::Span<const Output> outputs, const void* initial) const {
  const std::vector<Op>& ops = plan.plan().ops;
  if (outputs.size() != ops.size()) {
    return Invalid("the plan has %d operations, but there are %d outputs", ops.size(),
                   outputs.size());
  }
  for (size_t i = 0; i < ops.size(); ++i) {
    const Output& output = outputs[i];
    const char* const name = Name(ops[i]).data();
    const DType dtype = core::ResultType(ops[i], plan.plan().layout);
    if (output.dtype != dtype) {
      return Invalid("%s gives %s, but its output is %s%s", name, Name(dtype).data(),
                     Name(output.dtype).data(),
                     core::IsFloat(dtype)
                         ? "; all float results have one type, which Options::result_dtype sets"
                         : "");
    }
    if (plan.Values(ops[i], 0) == 0) continue;
    if (const char* const obstacle = Obstacle(*this, stream, output.address, dtype)) {
      return Refusal(*this, absl::StrCat("the output of ", name), obstacle);
    }
    if (output.validity != nullptr) {
      WARPFOLD_RETURN_IF_ERROR(
          CheckAddress(stream, output.validity, DType::kBool, "an output's validity"));
    } else if (core::Info(ops[i]).yields == core::Yields::kElement && !core::IsFloat(dtype) &&
               MayLackElements(plan, ops[i])) {
      return Invalid(
          "%s may be null here, which no %s can stand for, so its output needs a validity array",
          name, Name(dtype).data());
    }
  }
  return CheckApart(plan, outputs, initial);
}

}  // namespace warpfold::compute
