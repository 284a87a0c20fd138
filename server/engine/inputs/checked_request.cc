#include "server/engine/inputs/checked_request.h"

#include <algorithm>
#include <utility>
#include <variant>
#include <vector>

#include "kernels/partial/writer.h"
#include "kernels/types/status_macros.h"

namespace warpfold::engine {
namespace {

std::optional<core::Where> WhereOf(const Request& request, const Inputs& inputs) {
  if (!inputs.filter || !request.where) return std::nullopt;
  return core::Where{.dtype = inputs.filter->dtype,
                     .columns = std::max<int64_t>(inputs.filter->columns, 1),
                     .min = request.where->min,
                     .max = request.where->max};
}

core::Query QueryOf(const Request& request, const Inputs& inputs) {
  core::Query query = {
      .ops = request.ops, .a = inputs.a->dtype, .options = request.options, .order = request.order};
  if (const auto& b = inputs.b ? inputs.b : inputs.broadcast) query.b = b->dtype;
  query.where = inputs.has_nulls() ? core::Where{} : WhereOf(request, inputs);
  return query;
}

core::Arrays ArraysOf(core::Layout layout, const core::Filter& filter, const Inputs& inputs) {
  layout.filter = filter;
  if (!inputs.keys) return core::Arrays(layout);
  return core::Arrays(layout, inputs.keys->width(), inputs.keys->columns);
}

absl::Status CheckGroupsAreStated(const Request& request) {
  const auto* by = std::get_if<ByKeys>(&request.grouping);
  if (by == nullptr || by->groups) return absl::OkStatus();
  if (by->keys.source == Source::kStreamed) {
    return absl::InvalidArgumentError("streamed keys need `groups` in the header");
  }
  if (!request.partial) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "a partial state needs `groups`, since one part's keys do not tell how many the whole has");
}

}  // namespace

absl::StatusOr<std::shared_ptr<CheckedRequest>> CheckedRequest::Create(Engine& engine,
                                                                       Request request) {
  WARPFOLD_ASSIGN_OR_RETURN(Inputs inputs, Inputs::Open(engine, request));
  WARPFOLD_ASSIGN_OR_RETURN(core::Plan plan, core::MakePlan(QueryOf(request, inputs)));
  core::Filter filter;
  if (const std::optional<core::Where> where = WhereOf(request, inputs)) {
    WARPFOLD_ASSIGN_OR_RETURN(filter, core::MakeFilter(*where));
  }
  WARPFOLD_RETURN_IF_ERROR(CheckGroupsAreStated(request));
  if (request.store) {
    WARPFOLD_RETURN_IF_ERROR(CheckStoreAs(*request.store, request.ops.size()));
    WARPFOLD_RETURN_IF_ERROR(engine.store().CheckRoom(request.store->names, 0));
  }

  auto made = std::make_shared<CheckedRequest>(std::move(request), std::move(inputs),
                                               std::move(plan), filter);
  if (const auto& rows = made->request_.rows)
    WARPFOLD_RETURN_IF_ERROR(made->cursor_.Restrict(*rows));
  if (const auto& placement = made->request_.partial; placement && made->FitsState()) {
    WARPFOLD_ASSIGN_OR_RETURN(partial::Part part,
                              partial::Part::Make(made->query(), made->cursor_.shape().dims(),
                                                  core::Whole{}, *placement, engine.budget()));
    made->part_.emplace(std::move(part));
  }
  return made;
}

CheckedRequest::CheckedRequest(Request request, Inputs inputs, core::Plan plan,
                               const core::Filter& filter)
    : request_(std::move(request)),
      inputs_(std::move(inputs)),
      plan_(std::move(plan)),
      filter_(filter),
      cursor_(inputs_, ArraysOf(plan_.layout, filter, inputs_)) {}

core::Query CheckedRequest::query() const { return QueryOf(request_, inputs_); }

bool CheckedRequest::FitsState() const {
  return std::holds_alternative<core::Whole>(request_.grouping) && plan_.FitsState() &&
         !inputs_.broadcast && !inputs_.has_nulls();
}

absl::StatusOr<Reply> CheckedRequest::Conclude(const core::State& state) const {
  WARPFOLD_RETURN_IF_ERROR(inputs_.CheckFiles());
  Reply reply;
  if (part_) {
    WARPFOLD_ASSIGN_OR_RETURN(reply.bytes, partial::Write(*part_, state, cursor_.taken()));
    return reply;
  }
  WARPFOLD_ASSIGN_OR_RETURN(const std::vector<core::Result> scalars, state.Finalize());
  reply.results.reserve(scalars.size());
  for (const core::Result& scalar : scalars) {
    reply.results.push_back(
        {.op = scalar.op,
         .dtype = scalar.dtype,
         .values = {scalar.bits},
         .verdicts = {scalar.valid ? core::Verdict::kValid : core::Verdict::kNull}});
  }
  return reply;
}

}  // namespace warpfold::engine
