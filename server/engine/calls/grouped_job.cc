#include "server/engine/calls/grouped_job.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <mutex>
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
#include "server/engine/calls/delivery.h"
#include "server/engine/calls/prefetcher.h"
#include "server/engine/inputs/broadcast.h"
#include "server/engine/inputs/null_filter.h"
#include "server/engine/inputs/offsets.h"

namespace warpfold::engine {
namespace {

class GroupedJob final : public SerialJob {
 public:
  GroupedJob(Engine& engine, std::shared_ptr<CheckedRequest> checked, ReplyRoom room)
      : SerialJob(engine, std::move(room)), checked_(std::move(checked)) {}

  // Leases the memory, as far as that needs no worker.
  absl::Status Admit() {
    if (const std::optional<OpenInput>& b = inputs_.broadcast) {
      broadcast_ = std::make_unique<Broadcast>(engine().device(), budget(), *b, cursor_.whole());
      WARPFOLD_RETURN_IF_ERROR(broadcast_->Reserve());
    }
    if (inputs_.has_nulls()) {
      nulls_ = std::make_unique<NullFilter>(engine().device(), budget(), inputs_, cursor_,
                                            checked_->filter());
      WARPFOLD_RETURN_IF_ERROR(nulls_->Reserve());
    }
    if (const auto* by = std::get_if<ByAxes>(&request_.grouping)) return Start(*by);
    if (const auto* by = std::get_if<ByBlock>(&request_.grouping)) return Start(*by);
    if (const auto* by = std::get_if<ByKeys>(&request_.grouping)) return AdmitKeys(by->groups);
    if (!inputs_.offsets) return Start(core::Whole{});
    offsets_ = std::make_unique<Offsets>(*inputs_.offsets, budget(), [this](core::ByOffsets by) {
      return MakePlan(std::move(by)).status();
    });
    WARPFOLD_RETURN_IF_ERROR(offsets_->Reserve());
    return inputs_.offsets->streamed ? absl::OkStatus() : Then(Call(&GroupedJob::FetchOffsets));
  }

  // Leaves that to its first task, which waits for data to come.
  void AdmitLater() {
    deferred_ = true;
    OnceDataComes([this](core::Worker& worker) {
      WARPFOLD_RETURN_IF_ERROR(Admit());
      return Resume(worker);
    });
  }

 private:
  // By now it has shown that it fits. A header alone must keep no memory from other calls, so it
  // starts again once data comes.
  std::unique_ptr<Job> Successor() override {
    if (deferred_ || !inputs_.streamed()) return nullptr;
    auto job = std::make_unique<GroupedJob>(engine(), checked_, ReplyRoom{});
    if (inputs_.keys) job->known_groups_ = by_keys_.groups;
    job->AdmitLater();
    return job;
  }

  // Of the whole request, as SliceSizes counts it.
  double Cost() const {
    const int64_t elements = cursor_.shape().open() ? cursor_.position() : cursor_.shape().size();
    auto input = static_cast<double>(elements);
    for (const auto* side : {&inputs_.keys, &inputs_.offsets, &inputs_.broadcast}) {
      if (*side && !(*side)->streamed && (side != &inputs_.keys || elements == 0)) {
        input += static_cast<double>((*side)->shape.size());
      }
    }
    input = std::max(input * sizeof(double), static_cast<double>(received()));
    const core::Plan& plan = checked_->plan();
    const int64_t passes = std::min(std::ssize(plan.ops), SliceSizes::kOrderCost);
    const int64_t values = reduction_ ? ValueBytes(elements, [](DType) { return int64_t{1}; }) : 0;
    return input * static_cast<double>(plan.FitsState() ? passes : SliceSizes::kOrderCost) +
           static_cast<double>(values) * SliceSizes::kValueCost;
  }

  bool Small() const override { return Cost() <= SliceSizes::kSmallCost && !ReadsFiles(request_); }

  absl::Status Unsliced(core::Worker& worker, absl::Status (GroupedJob::*step)(core::Worker&)) {
    return AtPace(worker, engine().slices().PaceOf(Cost()), Call(step));
  }

  absl::Status Take(core::Worker& worker, const ChunkMessage& chunk) override {
    if (inputs_.broadcast && inputs_.broadcast->streamed) {
      const bool elements = !chunk.a.empty() || !chunk.keys.empty() || !chunk.filter.empty();
      if (!chunk.b.empty()) {
        if (!elements && chunk.offsets.empty()) return broadcast_->Receive(worker, chunk.b);
        return absl::InvalidArgumentError(
            "input b is marked `ahead`, so it must come in chunks that hold nothing else");
      }
      if (elements) WARPFOLD_RETURN_IF_ERROR(broadcast_->CheckReceived());
    }
    const int64_t before = cursor_.position();
    WARPFOLD_ASSIGN_OR_RETURN(rest_, cursor_.Next(chunk));
    if (!chunk.offsets.empty()) {
      if (reduction_ == nullptr && cursor_.position() == 0)
        return offsets_->Add(chunk.offsets.Copy());
      return absl::InvalidArgumentError(
          "streamed offsets must come first, in chunks that hold nothing else");
    }
    WARPFOLD_RETURN_IF_ERROR(CheckLoneKeys(cursor_.LoneKeys(chunk.keys).Copy()));
    return cursor_.position() == before ? absl::OkStatus() : AddRest(worker);
  }

  absl::Status Finish(core::Worker& worker) override {
    if (broadcast_ != nullptr) WARPFOLD_RETURN_IF_ERROR(broadcast_->CheckReceived());
    WARPFOLD_ASSIGN_OR_RETURN(rest_, cursor_.Rest());
    finishing_ = true;
    return AddRest(worker);
  }

  absl::Status CheckFiles() const override { return inputs_.CheckFiles(); }

  int64_t ReplyBytes() const override {
    if (request_.store) return DescriptionBytes(*request_.store);
    return request_.partial ? 0 : ValueBytes(cursor_.shape().size(), ReplyWidth);
  }

  absl::StatusOr<Reply> Read(core::Worker& worker, int64_t bytes) override {
    return delivery_->Read(worker, bytes);
  }

  Action Call(absl::Status (GroupedJob::*method)(core::Worker&)) {
    return std::bind_front(method, this);
  }

  // Keys.

  // Whether the keys are all of a resident array, so that what is learned of them can be kept.
  bool KeysAreReused() const {
    const OpenInput& keys = *inputs_.keys;
    return keys.array != nullptr && cursor_.keys().count == keys.shape.size();
  }

  // The sorted form grows with the groups and outlasts the call, so it must be in proportion.
  bool Gathers() const {
    constexpr int64_t kMostGroupsPerKey = 4;
    return KeysAreReused() && inputs_.resident() && !request_.partial && by_keys_.groups > 0 &&
           by_keys_.groups <= request_.limits.max_groups &&
           core::CeilDiv(by_keys_.groups, kMostGroupsPerKey) <= cursor_.keys().count &&
           cursor_.shape().size() > 0 &&
           core::SortedKeys::Helps(engine().device().info().groups, cursor_.keys().count,
                                   by_keys_.groups, inputs_.keys->columns);
  }

  absl::Status AdmitKeys(std::optional<int64_t> groups) {
    const OpenInput& keys = *inputs_.keys;
    if (!groups) groups = known_groups_;
    if (!groups && KeysAreReused()) groups = keys.array->groups();
    by_keys_ = {.dtype = keys.dtype, .rank = keys.shape.rank(), .groups = groups.value_or(0)};
    if (!groups) return Then(Call(&GroupedJob::CountGroups));
    return Gathers() ? Then(Call(&GroupedJob::UseKeys)) : StartByKeys();
  }

  absl::Status CountGroups(core::Worker& worker) {
    const OpenInput& keys = *inputs_.keys;
    const auto raise_groups = [this, &keys](core::Worker& on, int64_t first, int64_t count) {
      const absl::StatusOr<int64_t> found =
          core::GroupsFor(on, keys.dtype, cursor_.keys().data + first * keys.width(), count);
      const std::lock_guard lock(groups_mutex_);
      by_keys_.groups = std::max(by_keys_.groups, found.value_or(0));
      return found.status();
    };
    const int64_t length = core::CeilDiv(engine().slices().Bytes(keys.data), keys.width());
    const auto next = [this, &keys](core::Worker& on) {
      if (KeysAreReused()) keys.array->set_groups(by_keys_.groups);
      return UseKeys(on);
    };
    return ForEachSlice(worker, cursor_.keys().count, length, raise_groups, next);
  }

  absl::Status UseKeys(core::Worker& worker) {
    if (!Gathers()) return StartByKeys();
    return inputs_.keys->array->sorted_bytes() > 0 ? SortKeys(worker)
                                                   : Unsliced(worker, &GroupedJob::SortKeys);
  }

  absl::Status SortKeys(core::Worker& worker) {
    WARPFOLD_ASSIGN_OR_RETURN(
        sorted_keys_,
        inputs_.keys->array->Sorted(engine().device(), engine().budget(), worker, by_keys_));
    return StartByKeys();
  }

  absl::Status StartByKeys() {
    WARPFOLD_RETURN_IF_ERROR(Start(by_keys_));
    const bool lone = inputs_.keys->columns == 0 && cursor_.keys().count > 0 && !inputs_.filter;
    return lone ? Then(Call(&GroupedJob::FetchLoneKeys)) : absl::OkStatus();
  }

  absl::Status FetchLoneKeys(core::Worker& worker) {
    const InputCursor::Keys all = cursor_.keys();
    const int64_t width = inputs_.keys->width();
    const int64_t count =
        std::min(all.count - keys_checked_, core::CeilDiv(engine().slices().outside_bytes, width));
    std::vector<std::byte> bytes(count * width);
    WARPFOLD_RETURN_IF_ERROR(core::CopyToHost(worker, bytes, all.data + keys_checked_ * width));
    WARPFOLD_RETURN_IF_ERROR(CheckLoneKeys(bytes));
    return keys_checked_ < all.count ? Then(Call(&GroupedJob::FetchLoneKeys)) : absl::OkStatus();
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
                              offsets_->Fetch(worker, engine().slices().outside_bytes));
    return more ? Then(Call(&GroupedJob::FetchOffsets)) : EndOffsets();
  }

  absl::Status EndOffsets() {
    WARPFOLD_ASSIGN_OR_RETURN(core::ByOffsets by, offsets_->End());
    return Start(std::move(by));
  }

  // The reduction.

  absl::StatusOr<core::GroupedPlan> MakePlan(core::Grouping grouping) {
    const std::span<const int64_t> shape = cursor_.shape().dims();
    if (!request_.partial) {
      return core::GroupedPlan::Make(checked_->query(), shape, std::move(grouping));
    }
    WARPFOLD_ASSIGN_OR_RETURN(partial::Part part,
                              partial::Part::Make(checked_->query(), shape, std::move(grouping),
                                                  *request_.partial, budget()));
    part_ = std::make_unique<partial::Part>(std::move(part));
    return part_->plan();
  }

  core::ReductionOptions Options() const {
    core::ReductionOptions options = {.resident = cursor_.start(),
                                      .sorted_keys = sorted_keys_,
                                      .cancelled = [this] { return cancelled()(); }};
    if (nulls_ != nullptr) options.resident.filter = nulls_->start();
    if (part_ != nullptr) return part_->Configure(std::move(options));
    return options;
  }

  absl::Status Start(core::Grouping grouping) {
    WARPFOLD_ASSIGN_OR_RETURN(core::GroupedPlan plan, MakePlan(std::move(grouping)));
    WARPFOLD_ASSIGN_OR_RETURN(reduction_, core::Reduction::Create(engine().device(), budget(),
                                                                  std::move(plan), Options()));
    if (broadcast_ != nullptr) WARPFOLD_RETURN_IF_ERROR(broadcast_->Plan(reduction_->plan()));
    return CheckSize(0);
  }

  // The size of all the values that `elements` reach, or INT64_MAX.
  int64_t ValueBytes(int64_t elements, int64_t (*width_of)(DType)) const {
    const core::Plan& plan = reduction_->plan().plan();
    int64_t bytes = 0;
    for (const Op op : plan.ops) {
      const int64_t width = width_of(core::ResultType(op, plan.layout));
      bytes = core::SaturatingSum(
          bytes, core::SaturatingProduct(reduction_->plan().Values(op, elements), width));
    }
    return bytes;
  }

  absl::Status CheckSize(int64_t elements) const {
    const core::GroupedPlan& plan = reduction_->plan();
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
    return engine().store().CheckRoom(request_.store->names, ValueBytes(elements, StoredWidth));
  }

  // Takes `rest_` into the reduction, a slice at a time. If it is the last, the results follow.
  absl::Status AddRest(core::Worker& worker) {
    if (reduction_ == nullptr) {
      WARPFOLD_RETURN_IF_ERROR(EndOffsets());
      if (!Small()) return AtPace(worker, Pace::kSlow, Call(&GroupedJob::AddRest));
    }
    if (rest_.chunk.count > 0 && broadcast_ != nullptr) {
      if (const int64_t bytes = broadcast_->missing(); bytes > 0) {
        WARPFOLD_ASSIGN_OR_RETURN(std::byte* const to, broadcast_->Place(bytes));
        return Copy(worker, to, inputs_.broadcast->data, bytes, Call(&GroupedJob::AddRest));
      }
      rest_.chunk.b = core::Data::OnDevice(nullptr);  // So that slices count it as on the device.
    }
    if (rest_.chunk.count > 0) {
      const core::Arrays& arrays = cursor_.arrays();
      const int64_t length = engine().slices().Length(arrays, rest_.chunk);
      if (auto prefetcher = NewPrefetcher(engine(), arrays, rest_, length,
                                          std::bind_front(&GroupedJob::AddSlice, this))) {
        rest_ = {};
        return Then(Call(&GroupedJob::AddRest), std::move(prefetcher));
      }
      WARPFOLD_RETURN_IF_ERROR(AddSlice(worker, rest_.Cut(arrays, length)));
      if (rest_.chunk.count > 0) return Then(Call(&GroupedJob::AddRest));
    }
    return finishing_ ? Unsliced(worker, &GroupedJob::Conclude) : absl::OkStatus();
  }

  absl::Status AddSlice(core::Worker& worker, const PlacedChunk& slice) {
    if (nulls_ == nullptr) return AddFiltered(worker, slice);
    return nulls_->Add(worker, slice,
                       [&](const PlacedChunk& step) { return AddFiltered(worker, step); });
  }

  absl::Status AddFiltered(core::Worker& worker, const PlacedChunk& slice) {
    const auto& [chunk, origin] = slice;
    WARPFOLD_RETURN_IF_ERROR(CheckSize(origin + chunk.count));
    if (broadcast_ == nullptr) return reduction_->Add(worker, chunk);
    return broadcast_->Add(worker, *reduction_, chunk, origin, cursor_.skipped() + origin);
  }

  absl::Status Conclude(core::Worker& worker) {
    if (cancelled()()) return absl::CancelledError("the call was cancelled");
    broadcast_.reset();
    WARPFOLD_RETURN_IF_ERROR(reduction_->Finish(worker));
    if (part_ != nullptr) {
      writer_ = partial::Writer::Create(*part_, *reduction_);
      delivery_ = DeliverState([this](core::Worker& on) { return writer_->Next(on); });
    } else {
      delivery_ = DeliverResults(engine(), Values::Of(*reduction_), request_.store);
    }
    return absl::OkStatus();
  }

  const std::shared_ptr<CheckedRequest> checked_;
  const Request& request_ = checked_->request();
  const Inputs& inputs_ = checked_->inputs();
  InputCursor& cursor_ = checked_->cursor();

  PlacedChunk rest_;  // What is left of the latest chunk.
  bool deferred_ = false;
  bool finishing_ = false;

  core::ByKeys by_keys_;
  std::optional<int64_t> known_groups_;  // From the job before it.
  std::mutex groups_mutex_;              // Several workers look for the largest key.
  int64_t keys_checked_ = 0;

  // Each of these may use those before it.

  std::shared_ptr<const core::SortedKeys> sorted_keys_;
  std::unique_ptr<Broadcast> broadcast_;
  std::unique_ptr<NullFilter> nulls_;
  std::unique_ptr<Offsets> offsets_;
  std::unique_ptr<partial::Part> part_;
  std::unique_ptr<core::Reduction> reduction_;  // Null until the grouping is known.
  std::unique_ptr<partial::Writer> writer_;
  std::unique_ptr<Delivery> delivery_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Job>> NewGroupedJob(Engine& engine,
                                                   std::shared_ptr<CheckedRequest> request) {
  return Admitted(std::make_unique<GroupedJob>(engine, std::move(request), ReplyRoom{}));
}

std::unique_ptr<Job> NewDeferredGroupedJob(Engine& engine, std::shared_ptr<CheckedRequest> request,
                                           ReplyRoom room) {
  auto job = std::make_unique<GroupedJob>(engine, std::move(request), std::move(room));
  job->AdmitLater();
  return job;
}

}  // namespace warpfold::engine
