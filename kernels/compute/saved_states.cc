// The calls that write, merge and finish saved states.

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "kernels/backend/passes/map_function.h"
#include "kernels/compute/checked.h"
#include "kernels/partial/merger.h"
#include "kernels/partial/part.h"
#include "kernels/partial/writer.h"
#include "kernels/types/float_mode.h"
#include "kernels/types/invalid.h"
#include "kernels/types/status_macros.h"
#include "warpfold/compute.h"

namespace warpfold::compute {
namespace {

// A state records a hash of its offsets, so the host needs them.
absl::StatusOr<core::ByOffsets> FetchOffsets(core::CallerStream& stream, const core::View& view,
                                             int64_t count) {
  const int width = core::Info(view.dtype).bytes;
  std::vector<std::byte> bytes(count * width);
  WARPFOLD_ASSIGN_OR_RETURN(const auto packed, stream.Allocate(std::ssize(bytes)));
  WARPFOLD_RETURN_IF_ERROR(stream.worker().Map(core::Pack{view, 0, packed->data(), width}, count));
  WARPFOLD_RETURN_IF_ERROR(stream.worker().Fetch(bytes.data(), packed->data(), std::ssize(bytes)));
  core::ByOffsets by{std::vector<int64_t>(count)};
  for (int64_t i = 0; i < count; ++i)
    by.offsets[i] = core::LoadInteger(view.dtype, bytes.data(), i);
  return by;
}

absl::StatusOr<std::string> WriteState(const Plan::Checked& checked, core::CallerStream& stream,
                                       const Placed& placed, const Partial& where) {
  if (checked.operands.Find(Role::kInitial))
    return absl::InvalidArgumentError("a saved state cannot have initial values");
  core::Grouping grouping = checked.plan.grouping();
  if (placed.offsets) {
    WARPFOLD_ASSIGN_OR_RETURN(
        grouping, FetchOffsets(stream, *placed.offsets, checked.plan.segments().count + 1));
  }
  core::MemoryBudget unlimited(INT64_MAX);
  WARPFOLD_ASSIGN_OR_RETURN(const partial::Part part,
                            partial::Part::Make(checked.operands.query(), checked.operands.shape(),
                                                std::move(grouping), where, unlimited));
  WARPFOLD_ASSIGN_OR_RETURN(const auto reduction,
                            core::Reduction::Create(stream, unlimited, part.plan(),
                                                    part.Configure({.resident = placed.packed})));
  core::Packer packer(stream, unlimited, part.plan(), placed.views);
  WARPFOLD_RETURN_IF_ERROR(packer.Reserve());
  WARPFOLD_RETURN_IF_ERROR(
      packer.Add(stream.worker(), *reduction, placed.packed, 0, placed.views, 0));
  WARPFOLD_RETURN_IF_ERROR(reduction->Finish(stream.worker()));

  const std::unique_ptr<partial::Writer> writer = partial::Writer::Create(part, *reduction);
  for (std::string state;;) {
    WARPFOLD_ASSIGN_OR_RETURN(const std::string more, writer->Next(stream.worker()));
    if (more.empty()) return state;
    state += more;
  }
}

absl::Status Merge(partial::Merger& merger, absl::Span<const std::string_view> states) {
  for (const std::string_view state : states) WARPFOLD_RETURN_IF_ERROR(merger.Add(state));
  return merger.Finish();
}

void ReadResults(partial::Merger& merger, HostResult& result) {
  constexpr int64_t kStep = 1024;
  std::array<uint64_t, kStep> values{};
  std::array<core::Verdict, kStep> verdicts{};
  const core::Plane plane{result.values.data(),
                          reinterpret_cast<core::Verdict*>(result.validity.data()), result.dtype};
  for (int64_t first = 0; first < std::ssize(result.validity); first += kStep) {
    const int64_t count = std::min(kStep, std::ssize(result.validity) - first);
    merger.Read(result.op, first, std::span(values).first(count), std::span(verdicts).first(count));
    for (int64_t i = 0; i < count; ++i) plane.Write(first + i, {values[i], verdicts[i]});
  }
}

}  // namespace

absl::StatusOr<std::string> SaveState(const Request& request, const Partial& part, Stream stream) {
  const core::StandardFloatMode mode;
  if (!request.groups && std::ranges::count(request.operands, Role::kKeys, &Operand::role) > 0) {
    return core::Invalid(
        "a partial state needs `groups`, since one part's keys do not tell how many the whole has");
  }
  WARPFOLD_ASSIGN_OR_RETURN(const Plan::Checked checked, Plan::Checked::Make(request, stream));
  WARPFOLD_ASSIGN_OR_RETURN(const auto opened, checked.Open(stream));
  const core::CallerStream::Scope scope(*opened);
  if (opened->Capturing())
    return absl::FailedPreconditionError(
        "saving a state waits, so it cannot be captured in a graph");
  WARPFOLD_ASSIGN_OR_RETURN(const Placed placed, checked.Place(*opened, InputsOf(request)));
  return WriteState(checked, *opened, placed, part);
}

absl::StatusOr<std::string> MergeStates(absl::Span<const std::string_view> states,
                                        int64_t max_bytes) {
  const core::StandardFloatMode mode;
  core::MemoryBudget budget(max_bytes, "max_bytes");
  const auto merger = partial::Merger::Create(budget, {.keep_state = true});
  WARPFOLD_RETURN_IF_ERROR(Merge(*merger, states));
  std::string state;
  for (std::string more; !(more = merger->NextState()).empty();) state += more;
  return state;
}

absl::StatusOr<std::vector<HostResult>> FinishStates(absl::Span<const std::string_view> states,
                                                     int64_t max_bytes) {
  const core::StandardFloatMode mode;
  core::MemoryBudget all(max_bytes, "max_bytes");
  core::MemoryBudget budget(&all);  // The tables and the results are judged together.
  const auto merger = partial::Merger::Create(budget);
  WARPFOLD_RETURN_IF_ERROR(Merge(*merger, states));
  const core::GroupedPlan& plan = merger->plan();
  core::MemoryBudget::Lease lease(budget);
  std::vector<HostResult> results;
  for (const Op op : plan.plan().ops) {
    const int64_t count = plan.Values(op, 0);
    WARPFOLD_RETURN_IF_ERROR(
        lease.Resize(core::SaturatingSum(lease.bytes(), core::Plane::Bytes(count))));
    const DType dtype = core::ResultType(op, plan.plan().layout);
    results.push_back({op, dtype, plan.ResultShape(op),
                       std::vector<std::byte>(count * SizeOf(dtype)), std::vector<uint8_t>(count)});
    ReadResults(*merger, results.back());
  }
  return results;
}

}  // namespace warpfold::compute
