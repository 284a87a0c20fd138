#include "server/engine/merge_run.h"

#include <string>
#include <utility>

#include "kernels/partial/merger.h"
#include "kernels/types/status_macros.h"
#include "server/engine/delivery.h"

namespace warpfold::engine {
namespace {

class MergeRun final : public Run {
 public:
  MergeRun(Engine& engine, MergeRequest request)
      : engine_(engine),
        request_(std::move(request)),
        merger_(partial::Merger::Create(engine.budget(), {.keep_state = request_.keep_state,
                                                          .max_values = request_.limits.max_groups,
                                                          .max_values_setting = "--max-groups"})) {}

  absl::Status Admit() override {
    if (!request_.store) return absl::OkStatus();
    WARPFOLD_RETURN_IF_ERROR(CheckNamesAndTtl(*request_.store));
    return engine_.store().CheckRoom(request_.store->names, 0);
  }

  absl::Status Add(core::Worker& /*worker*/, const Chunk& chunk) override {
    std::string bytes(chunk.a.size(), '\0');
    chunk.a.CopyTo(bytes.data());
    return merger_->Add(bytes);
  }

  absl::Status End(core::Worker& /*worker*/) override {
    WARPFOLD_RETURN_IF_ERROR(merger_->Finish());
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
    delivery_ = DeliverResults(engine_, Values::Of(plan, read), request_.store);
    return absl::OkStatus();
  }

  Outcome Read(core::Worker& worker, int64_t bytes) override {
    return delivery_->Read(worker, bytes);
  }

 private:
  Engine& engine_;
  const MergeRequest request_;
  const std::unique_ptr<partial::Merger> merger_;
  std::unique_ptr<Run> delivery_;
};

}  // namespace

std::unique_ptr<Run> NewMergeRun(Engine& engine, MergeRequest request) {
  return std::make_unique<MergeRun>(engine, std::move(request));
}

}  // namespace warpfold::engine
