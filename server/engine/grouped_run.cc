#include "server/engine/grouped_run.h"

#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <utility>

#include "kernels/core/element.h"
#include "kernels/core/errors.h"
#include "kernels/core/portable.h"
#include "kernels/core/status_macros.h"

namespace warpfold::engine {
namespace {

// The largest key plus one, or 0 if there is none. A key that no number of groups could hold
// (negative, or 2^63 - 1 and up) does not count, so the reduction finds it out of range.
int64_t GroupsFor(const Input& keys) {
  const int64_t count = std::ssize(keys.data) / core::Info(keys.dtype).bytes;
  int64_t groups = 0;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t key = core::LoadInteger(keys.dtype, keys.data.data(), i);
    if (key >= groups && key < INT64_MAX) groups = key + 1;
  }
  return groups;
}

// The budget and the device know of no flags.
absl::Status NameMemoryFlag(const absl::Status& status) {
  if (!absl::IsResourceExhausted(status) && !absl::IsUnavailable(status)) return status;
  return {status.code(), std::string(status.message()) + " (--memory-mib)"};
}

}  // namespace

GroupedRun::GroupedRun(Engine& engine, Reduction& reduction)
    : engine_(engine), reduction_(reduction), offsets_lease_(engine.budget()) {}

bool GroupedRun::AdmissionReadsData() const {
  if (const auto* by = Grouped<ByOffsets>()) return by->offsets.source == Source::kInline;
  if (const auto* by = Grouped<ByKeys>()) return !by->groups || reduction_.keys_have_empty_rows();
  return false;
}

absl::Status GroupedRun::Admit() {
  if (const auto* by = Grouped<core::ByAxes>()) return Begin(*by);
  if (const auto* by = Grouped<core::ByBlock>()) return Begin(*by);
  if (const auto* by = Grouped<ByKeys>()) {
    const Input& keys = by->keys;
    WARPFOLD_RETURN_IF_ERROR(
        Begin(core::ByKeys{.dtype = keys.dtype,
                           .rank = reduction_.key_rank(),
                           .groups = by->groups ? *by->groups : GroupsFor(keys)}));
    return CheckKeysOfEmptyRows(keys.data);
  }
  const Input& offsets = Grouped<ByOffsets>()->offsets;
  const Shape& shape = reduction_.offsets_shape();
  if (!shape.open()) WARPFOLD_RETURN_IF_ERROR(ReserveOffsets(shape.size()));
  if (offsets.source == Source::kStreamed) return absl::OkStatus();
  WARPFOLD_RETURN_IF_ERROR(AddOffsets(offsets.data));
  return EndOffsets();
}

absl::Status GroupedRun::ReserveOffsets(int64_t count) {
  return NameMemoryFlag(offsets_lease_.Resize(
      std::max(offsets_lease_.bytes(), core::SaturatingProduct(count, sizeof(int64_t)))));
}

absl::Status GroupedRun::AddOffsets(Bytes data) {
  const core::DType dtype = Grouped<ByOffsets>()->offsets.dtype;
  const int64_t more = std::ssize(data) / core::Info(dtype).bytes;
  const int64_t count = std::ssize(offsets_) + more;
  if (const Shape& shape = reduction_.offsets_shape(); !shape.Holds(count)) {
    return absl::InvalidArgumentError(fmt::format(
        "the stream runs long: it has reached {} offsets, but their {}", count, shape.Needs()));
  }
  WARPFOLD_RETURN_IF_ERROR(ReserveOffsets(count));
  for (int64_t i = 0; i < more; ++i) {
    const int64_t offset = core::LoadInteger(dtype, data.data(), i);
    if (offset < 0 && core::IsUnsigned(dtype)) return RefuseOffset(static_cast<uint64_t>(offset));
    offsets_.push_back(offset);
  }
  return absl::OkStatus();
}

// For a next offset that an int64_t cannot hold. An earlier one may be bad too, and comes first.
absl::Status GroupedRun::RefuseOffset(uint64_t offset) {
  const size_t position = offsets_.size();
  if (position > 0) {
    WARPFOLD_RETURN_IF_ERROR(MakePlan(core::ByOffsets{std::move(offsets_)}).status());
  }
  return absl::InvalidArgumentError(fmt::format(
      "the offset at position {} is {}, which is more rows than any input has", position, offset));
}

absl::Status GroupedRun::EndOffsets() {
  if (const Shape& shape = reduction_.offsets_shape(); !shape.FilledBy(std::ssize(offsets_))) {
    return absl::InvalidArgumentError(fmt::format(
        "the offsets ended early: there were {}, but their {}", offsets_.size(), shape.Needs()));
  }
  return Begin(core::ByOffsets{std::move(offsets_)});
}

absl::StatusOr<core::GroupedPlan> GroupedRun::MakePlan(core::Grouping grouping) const {
  const core::Layout& layout = reduction_.plan().layout;
  core::Query query = {.ops = reduction_.plan().ops, .a = layout.a, .options = layout.options};
  if (layout.paired) query.b = layout.b;
  return core::GroupedPlan::Make(std::move(query), reduction_.shape().dims(), std::move(grouping));
}

absl::Status GroupedRun::Begin(core::Grouping grouping) {
  WARPFOLD_ASSIGN_OR_RETURN(core::GroupedPlan plan, MakePlan(std::move(grouping)));
  auto made = core::GroupedReduction::Create(engine_.device(), engine_.budget(), std::move(plan));
  if (!made.ok()) return NameMemoryFlag(made.status());
  core_ = *std::move(made);
  return CheckGroups(0);
}

absl::Status GroupedRun::CheckGroups(int64_t elements) const {
  const int64_t groups = core_->plan().Groups(elements);
  const int64_t limit = reduction_.limits().max_groups;
  if (groups <= limit) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      fmt::format("the request has {} groups; the limit is {} (--max-groups)", groups, limit));
}

// The kernels check each key as they use it, and never use one whose row is empty.
absl::Status GroupedRun::CheckKeysOfEmptyRows(Bytes keys) {
  if (!reduction_.keys_have_empty_rows()) return absl::OkStatus();
  const core::ByKeys& by = *core_->plan().keys();
  const int64_t count = std::ssize(keys) / core::Info(by.dtype).bytes;
  for (int64_t i = 0; i < count; ++i, ++keys_checked_) {
    const int64_t key = core::LoadInteger(by.dtype, keys.data(), i);
    if (key < 0 || key >= by.groups) return core::KeyError(by, keys_checked_, key);
  }
  return absl::OkStatus();
}

absl::Status GroupedRun::Add(core::Lane& lane, const Chunk& chunk) {
  WARPFOLD_ASSIGN_OR_RETURN(const Part part, reduction_.Next(chunk));
  if (!chunk.offsets.empty()) {
    if (core_ == nullptr && part.task.count == 0) return AddOffsets(chunk.offsets);
    return absl::InvalidArgumentError(
        "streamed offsets must come first, in chunks that hold nothing else");
  }
  WARPFOLD_RETURN_IF_ERROR(CheckKeysOfEmptyRows(chunk.keys));
  return part.task.count > 0 ? Take(lane, part) : absl::OkStatus();
}

absl::Status GroupedRun::Finish(core::Lane& lane) {
  WARPFOLD_ASSIGN_OR_RETURN(const Part part, reduction_.Rest());
  WARPFOLD_RETURN_IF_ERROR(Take(lane, part));
  return NameMemoryFlag(core_->Finish(lane));
}

absl::Status GroupedRun::Take(core::Lane& lane, const Part& part) {
  if (core_ == nullptr) WARPFOLD_RETURN_IF_ERROR(EndOffsets());
  const core::Task& task = part.task;
  if (task.count == 0) return absl::OkStatus();
  elements_ += task.count;
  WARPFOLD_RETURN_IF_ERROR(CheckGroups(elements_));
  return NameMemoryFlag(
      core_->Add(lane, {.a = task.a, .b = task.b, .keys = part.keys, .count = task.count}));
}

int64_t GroupedRun::ValueBytes() const {
  const core::Plan& plan = reduction_.plan();
  int64_t bytes = 0;
  for (const core::Op op : plan.ops) bytes += core::Info(core::ResultType(op, plan.layout)).bytes;
  return core::SaturatingProduct(bytes, core_->plan().Groups(reduction_.shape().size()));
}

Outcome GroupedRun::Read(core::Lane& lane, int64_t bytes) {
  const core::Plan& plan = reduction_.plan();
  const int64_t groups = core_->plan().Groups(elements_);
  std::vector<Result> results;
  for (; !AllRead(); ++op_, first_ = 0) {
    const core::Op op = plan.ops[op_];
    const core::DType dtype = core::ResultType(op, plan.layout);
    const int64_t count = std::min(groups - first_, bytes / core::Info(dtype).bytes);
    if (count == 0 && groups > 0) break;

    Result& result = results.emplace_back();
    result.op = op;
    result.dtype = dtype;
    result.shape = core_->plan().result_shape();
    result.first = first_;
    if (count == 0) continue;
    result.values.resize(count);
    result.verdicts.resize(count);
    WARPFOLD_RETURN_IF_ERROR(core_->Read(lane, op, first_, result.values, result.verdicts));
    bytes -= count * core::Info(dtype).bytes;
    first_ += count;
    if (first_ < groups) break;
  }
  return results;
}

}  // namespace warpfold::engine
