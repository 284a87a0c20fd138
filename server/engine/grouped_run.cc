#include "server/engine/grouped_run.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "kernels/backend/transfer.h"
#include "kernels/exact/element.h"
#include "kernels/exact/portable.h"
#include "kernels/partial/part.h"
#include "kernels/partial/writer.h"
#include "kernels/plan/faults.h"
#include "kernels/plan/reduction.h"
#include "kernels/plan/sorted_keys.h"
#include "kernels/reducers/errors.h"
#include "kernels/types/status_macros.h"
#include "server/engine/broadcast.h"
#include "server/engine/delivery.h"
#include "server/engine/offsets.h"

namespace warpfold::engine {
namespace {

class GroupedRun final : public Run {
 public:
  GroupedRun(Engine& engine, std::unique_ptr<Reduction> reduction)
      : engine_(engine), reduction_(std::move(reduction)) {}

  absl::Status Admit() override {
    if (inputs_.broadcast) {
      broadcast_ = std::make_unique<Broadcast>(engine_.device(), share_, *inputs_.broadcast,
                                               inputs_.a->shape);
      WARPFOLD_RETURN_IF_ERROR(broadcast_->Reserve());
    }
    if (const auto* by = std::get_if<ByAxes>(&request_.grouping)) return Begin(*by);
    if (const auto* by = std::get_if<ByBlock>(&request_.grouping)) return Begin(*by);
    if (const auto* by = std::get_if<ByKeys>(&request_.grouping)) return AdmitKeys(by->groups);
    if (!inputs_.offsets) return Begin(core::Whole{});
    offsets_ = std::make_unique<Offsets>(*inputs_.offsets, share_, [this](core::ByOffsets by) {
      return MakePlan(std::move(by)).status();
    });
    if (!inputs_.offsets->streamed) next_ = &GroupedRun::FetchOffsets;
    return offsets_->Reserve();
  }

  absl::Status Add(core::Worker& worker, const Chunk& chunk) override {
    if (inputs_.broadcast && inputs_.broadcast->streamed) {
      const bool elements = !chunk.a.empty() || !chunk.keys.empty() || !chunk.filter.empty();
      if (!chunk.b.empty()) {
        if (!elements && chunk.offsets.empty()) return broadcast_->Receive(worker, chunk.b);
        return absl::InvalidArgumentError(
            "input b is marked `ahead`, so it must come in chunks that hold nothing else");
      }
      if (elements) WARPFOLD_RETURN_IF_ERROR(broadcast_->CheckReceived());
    }
    const int64_t before = walk_.position();
    WARPFOLD_ASSIGN_OR_RETURN(portion_, walk_.Next(chunk));
    if (!chunk.offsets.empty()) {
      if (core_ == nullptr && walk_.position() == 0) return offsets_->Add(chunk.offsets.Copy());
      return absl::InvalidArgumentError(
          "streamed offsets must come first, in chunks that hold nothing else");
    }
    WARPFOLD_RETURN_IF_ERROR(CheckLoneKeys(portion_.lone_keys.Copy()));
    if (walk_.position() == before) return absl::OkStatus();
    next_ = &GroupedRun::TakeSlice;
    return Continue(worker);
  }

  absl::Status End(core::Worker& worker) override {
    if (broadcast_ != nullptr) WARPFOLD_RETURN_IF_ERROR(broadcast_->CheckReceived());
    WARPFOLD_ASSIGN_OR_RETURN(portion_, walk_.Rest());
    ended_ = true;
    next_ = &GroupedRun::TakeSlice;
    return Continue(worker);
  }

  bool busy() const override { return next_ != nullptr; }

  // A file that fell short explains whatever else seems wrong with the data.
  absl::Status Continue(core::Worker& worker) override {
    absl::Status status = (this->*std::exchange(next_, nullptr))(worker);
    if (status.ok() || IsRefusal(status)) WARPFOLD_RETURN_IF_ERROR(inputs_.CheckFiles());
    return status;
  }

  int64_t ReplyBytes() const override {
    if (request_.store) return DescriptionBytes(*request_.store);
    return request_.partial ? 0 : ValueBytes(walk_.shape().size(), ReplyWidth);
  }

  Outcome Read(core::Worker& worker, int64_t bytes) override {
    return delivery_->Read(worker, bytes);
  }

 private:
  // Keys.

  // Whether the keys are all of a resident array, so that what is learned of them can be kept.
  bool KeysAreReused() const {
    const OpenInput& keys = *inputs_.keys;
    return keys.array != nullptr && walk_.keys().count == keys.shape.size();
  }

  // The sorted form grows with the groups and outlasts the call, so it must be in proportion.
  bool Gathers() const {
    constexpr int64_t kMostGroupsPerKey = 4;
    return KeysAreReused() && inputs_.resident() && !request_.partial && by_keys_.groups > 0 &&
           by_keys_.groups <= request_.limits.max_groups &&
           core::CeilDiv(by_keys_.groups, kMostGroupsPerKey) <= walk_.keys().count &&
           walk_.shape().size() > 0;
  }

  absl::Status AdmitKeys(std::optional<int64_t> groups) {
    const OpenInput& keys = *inputs_.keys;
    if (!groups && KeysAreReused()) groups = keys.array->groups();
    by_keys_ = {.dtype = keys.dtype, .rank = keys.shape.rank(), .groups = groups.value_or(0)};
    if (groups && !Gathers()) return BeginKeys();
    next_ = groups ? &GroupedRun::SortKeys : &GroupedRun::CountGroups;
    return absl::OkStatus();
  }

  // The next slice of keys that are not streamed.
  Walk::Keys NextKeys(int64_t done, int64_t bytes) const {
    const Walk::Keys all = walk_.keys();
    const int64_t width = inputs_.keys->width();
    return {all.data + done * width, std::min(all.count - done, core::CeilDiv(bytes, width))};
  }

  absl::Status CountGroups(core::Worker& worker) {
    const Walk::Keys keys = NextKeys(keys_counted_, engine_.slices().Bytes(inputs_.keys->data));
    WARPFOLD_ASSIGN_OR_RETURN(const int64_t groups,
                              core::GroupsFor(worker, by_keys_.dtype, keys.data, keys.count));
    by_keys_.groups = std::max(by_keys_.groups, groups);
    keys_counted_ += keys.count;
    if (keys_counted_ < walk_.keys().count) return Then(&GroupedRun::CountGroups);
    if (KeysAreReused()) inputs_.keys->array->set_groups(by_keys_.groups);
    return Gathers() ? SortKeys(worker) : BeginKeys();
  }

  absl::Status SortKeys(core::Worker& worker) {
    WARPFOLD_ASSIGN_OR_RETURN(
        sorted_keys_,
        inputs_.keys->array->Sorted(engine_.device(), engine_.budget(), worker, by_keys_));
    return BeginKeys();
  }

  absl::Status BeginKeys() {
    if (inputs_.keys->columns == 0 && walk_.keys().count > 0 && !inputs_.filter) {
      next_ = &GroupedRun::FetchLoneKeys;
    }
    return Begin(by_keys_);
  }

  absl::Status FetchLoneKeys(core::Worker& worker) {
    const Walk::Keys keys = NextKeys(keys_checked_, engine_.slices().outside_bytes);
    std::vector<std::byte> bytes(keys.count * inputs_.keys->width());
    WARPFOLD_RETURN_IF_ERROR(core::CopyToHost(worker, bytes, keys.data));
    WARPFOLD_RETURN_IF_ERROR(CheckLoneKeys(bytes));
    return Then(keys_checked_ < walk_.keys().count ? &GroupedRun::FetchLoneKeys : nullptr);
  }

  // The kernels check each key as they use it, and never use one whose row is empty. A filter
  // keeps nothing of such a row, so its key then goes unchecked.
  absl::Status CheckLoneKeys(Bytes keys) {
    if (inputs_.filter) return absl::OkStatus();
    const int64_t count = std::ssize(keys) / core::Info(by_keys_.dtype).bytes;
    for (int64_t i = 0; i < count; ++i, ++keys_checked_) {
      const int64_t key = core::LoadInteger(by_keys_.dtype, keys.data(), i);
      if (key >= 0 && key < by_keys_.groups) continue;
      return core::KeyError(by_keys_, Options().key_in_whole(keys_checked_), key);
    }
    return absl::OkStatus();
  }

  // Offsets.

  absl::Status FetchOffsets(core::Worker& worker) {
    WARPFOLD_ASSIGN_OR_RETURN(const bool more,
                              offsets_->Fetch(worker, engine_.slices().outside_bytes));
    return more ? Then(&GroupedRun::FetchOffsets) : EndOffsets();
  }

  absl::Status EndOffsets() {
    WARPFOLD_ASSIGN_OR_RETURN(core::ByOffsets by, offsets_->End());
    return Begin(std::move(by));
  }

  // The reduction.

  absl::StatusOr<core::GroupedPlan> MakePlan(core::Grouping grouping) {
    const std::span<const int64_t> shape = walk_.shape().dims();
    if (!request_.partial) {
      return core::GroupedPlan::Make(reduction_->query(), shape, std::move(grouping));
    }
    WARPFOLD_ASSIGN_OR_RETURN(partial::Part part,
                              partial::Part::Make(reduction_->query(), shape, std::move(grouping),
                                                  *request_.partial, share_));
    part_ = std::make_unique<partial::Part>(std::move(part));
    return part_->plan();
  }

  core::ReductionOptions Options() const {
    core::ReductionOptions options = {.resident = walk_.start(), .sorted_keys = sorted_keys_};
    if (part_ != nullptr) return part_->Configure(std::move(options));
    return options;
  }

  absl::Status Begin(core::Grouping grouping) {
    WARPFOLD_ASSIGN_OR_RETURN(core::GroupedPlan plan, MakePlan(std::move(grouping)));
    WARPFOLD_ASSIGN_OR_RETURN(
        core_, core::Reduction::Create(engine_.device(), share_, std::move(plan), Options()));
    if (broadcast_ != nullptr) WARPFOLD_RETURN_IF_ERROR(broadcast_->Plan(core_->plan()));
    return CheckSize(0);
  }

  // The size of all the values that `elements` reach, or INT64_MAX.
  int64_t ValueBytes(int64_t elements, int64_t (*width_of)(DType)) const {
    const core::Plan& plan = core_->plan().plan();
    int64_t bytes = 0;
    for (const Op op : plan.ops) {
      const int64_t width = width_of(core::ResultType(op, plan.layout));
      bytes = core::SaturatingSum(
          bytes, core::SaturatingProduct(core_->plan().Values(op, elements), width));
    }
    return bytes;
  }

  absl::Status CheckSize(int64_t elements) const {
    const core::GroupedPlan& plan = core_->plan();
    const int64_t limit = request_.limits.max_groups;
    if (const int64_t groups = plan.Groups(elements); groups > limit) {
      return absl::ResourceExhaustedError(
          fmt::format("the request has {} groups; the limit is {} (--max-groups)", groups, limit));
    }
    for (const Op op : plan.plan().ops) {
      if (const int64_t values = plan.Values(op, elements); values > limit) {
        return absl::ResourceExhaustedError(
            fmt::format("the result of {} has {} values; the limit is {} (--max-groups)",
                        core::Info(op).name, values, limit));
      }
    }
    if (!request_.store) return absl::OkStatus();
    return engine_.store().CheckRoom(request_.store->names, ValueBytes(elements, StoredWidth));
  }

  absl::Status TakeSlice(core::Worker& worker) {
    if (core_ == nullptr) WARPFOLD_RETURN_IF_ERROR(EndOffsets());
    auto& [rest, origin, lone_keys] = portion_;
    if (rest.count > 0 && broadcast_ != nullptr) {
      const OpenInput& b = *inputs_.broadcast;
      if (const int64_t missing = broadcast_->missing(); missing > 0) {
        const int64_t bytes = std::min(missing, engine_.slices().outside_bytes);
        WARPFOLD_ASSIGN_OR_RETURN(std::byte* const to, broadcast_->Place(bytes));
        const core::Data from = b.data + (b.shape.size() * b.width() - missing);
        WARPFOLD_RETURN_IF_ERROR(core::CopyToDevice(engine_.device(), worker, to, from, bytes));
        if (bytes < missing) return Then(&GroupedRun::TakeSlice);
      }
      rest.b = core::Data::OnDevice(nullptr);  // So that slices count it as on the device.
    }
    if (rest.count > 0) {
      const core::Arrays& arrays = walk_.arrays();
      const int64_t count = engine_.slices().Length(arrays, rest);
      WARPFOLD_RETURN_IF_ERROR(CheckSize(origin + count));
      const core::Chunk slice = arrays.Slice(rest, origin, 0, count);
      WARPFOLD_RETURN_IF_ERROR(
          broadcast_ != nullptr
              ? broadcast_->Add(worker, *core_, slice, origin, walk_.skipped() + origin)
              : core_->Add(worker, slice));
      rest = arrays.Slice(rest, origin, count, rest.count);
      origin += count;
    }
    if (rest.count > 0) return Then(&GroupedRun::TakeSlice);
    return ended_ ? Finish(worker) : absl::OkStatus();
  }

  absl::Status Finish(core::Worker& worker) {
    broadcast_.reset();
    WARPFOLD_RETURN_IF_ERROR(core_->Finish(worker));
    if (part_ != nullptr) {
      writer_ = partial::Writer::Create(*part_, *core_);
      delivery_ = DeliverState([this](core::Worker& on) { return writer_->Next(on); });
    } else {
      delivery_ = DeliverResults(engine_, Values::Of(*core_), request_.store);
    }
    return absl::OkStatus();
  }

  using Phase = absl::Status (GroupedRun::*)(core::Worker&);

  absl::Status Then(Phase phase) {
    next_ = phase;
    return absl::OkStatus();
  }

  Engine& engine_;
  const std::unique_ptr<Reduction> reduction_;
  const Request& request_ = reduction_->request();
  const Inputs& inputs_ = reduction_->inputs();
  Walk& walk_ = reduction_->walk();

  Phase next_ = nullptr;  // What Continue() does.
  Portion portion_;       // What is left of the latest.
  bool ended_ = false;

  core::ByKeys by_keys_;
  int64_t keys_counted_ = 0;
  int64_t keys_checked_ = 0;

  // Each of these may use those before it.
  core::MemoryBudget share_{&engine_.budget()};  // Its parts are judged against the limit together.
  std::shared_ptr<const core::SortedKeys> sorted_keys_;
  std::unique_ptr<Broadcast> broadcast_;
  std::unique_ptr<Offsets> offsets_;
  std::unique_ptr<partial::Part> part_;
  std::unique_ptr<core::Reduction> core_;  // Null until the grouping is known.
  std::unique_ptr<partial::Writer> writer_;
  std::unique_ptr<Run> delivery_;
};

}  // namespace

std::unique_ptr<Run> NewGroupedRun(Engine& engine, std::unique_ptr<Reduction> reduction) {
  return std::make_unique<GroupedRun>(engine, std::move(reduction));
}

}  // namespace warpfold::engine
