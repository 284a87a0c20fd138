#include "server/engine/calls/merge_job.h"

#include <string>
#include <utility>

#include "kernels/partial/merger.h"
#include "kernels/types/status_macros.h"
#include "server/engine/calls/delivery.h"

namespace warpfold::engine {
namespace {

class MergeJob final : public SerialJob {
 public:
  MergeJob(Engine& engine, MergeRequest request)
      : SerialJob(engine),
        request_(std::move(request)),
        merger_(partial::Merger::Create(budget(), {.keep_state = request_.keep_state,
                                                   .max_values = request_.limits.max_groups,
                                                   .max_values_setting = "--max-groups"})) {}

 private:
  bool Small() const override {
    return received() <= SliceSizes::kSmallCost &&
           groups_ <= SliceSizes::kSmallCost / SliceSizes::kValueCost;
  }

  absl::Status Take(core::Worker& /*worker*/, const ChunkMessage& chunk) override {
    std::string bytes(chunk.a.size(), '\0');
    chunk.a.CopyTo(bytes.data());
    return merger_->Add(bytes);
  }

  absl::Status Finish(core::Worker& /*worker*/) override {
    WARPFOLD_RETURN_IF_ERROR(merger_->Finish());
    groups_ = merger_->plan().Groups(0);
    if (request_.keep_state) {
      delivery_ = DeliverState([this](core::Worker& /*worker*/) { return merger_->NextState(); });
      return absl::OkStatus();
    }
    const core::GroupedPlan& plan = merger_->plan();
    if (request_.store) {
      WARPFOLD_RETURN_IF_ERROR(CheckStoreAs(*request_.store, plan.plan().ops.size()));
    }
    const auto read = [this](core::Worker& /*worker*/, auto... range) {
      merger_->Read(range...);
      return absl::OkStatus();
    };
    delivery_ = DeliverResults(engine(), Values::Of(plan, read), request_.store);
    return absl::OkStatus();
  }

  absl::StatusOr<Reply> Read(core::Worker& worker, int64_t bytes) override {
    return delivery_->Read(worker, bytes);
  }

  const MergeRequest request_;
  const std::unique_ptr<partial::Merger> merger_;
  int64_t groups_ = 0;  // Known once it has finished.
  std::unique_ptr<Delivery> delivery_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Job>> NewMergeJob(Engine& engine, MergeRequest request) {
  if (request.store) {
    WARPFOLD_RETURN_IF_ERROR(CheckNamesAndTtl(*request.store));
    WARPFOLD_RETURN_IF_ERROR(engine.store().CheckRoom(request.store->names, 0));
  }
  return std::make_unique<MergeJob>(engine, std::move(request));
}

}  // namespace warpfold::engine
