#include "tests/kernels/partial/parts.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <utility>
#include <variant>

#include "absl/strings/str_join.h"
#include "kernels/partial/frames.h"
#include "kernels/partial/writer.h"
#include "kernels/types/status_macros.h"

namespace warpfold::test {
namespace {

using partial::Product;

// The box of an array whose shape is the first `rank` axes.
std::string Gather(std::string_view array, std::span<const int64_t> shape, const Extents& origin,
                   const Extents& extents, size_t rank, size_t axis = 0) {
  if (axis == rank || array.empty()) return std::string(array);
  const size_t step = array.size() / shape[axis];
  std::string out;
  for (int64_t i = origin[axis]; i < origin[axis] + extents[axis]; ++i) {
    out += Gather(array.substr(i * step, step), shape, origin, extents, rank, axis + 1);
  }
  return out;
}

core::Query QueryOf(const Request& request) {
  core::Query query = request.query;
  if (query.where) {
    query.where->columns = Product(std::span(request.shape).subspan(request.filter_rank));
  }
  return query;
}

core::Chunk ChunkOf(const Request& request) {
  const auto data = [](const std::string& bytes) {
    return reinterpret_cast<const std::byte*>(bytes.data());
  };
  return {.a = data(request.a),
          .b = data(request.b),
          .keys = data(request.keys),
          .filter = data(request.filter),
          .count = Product(request.shape)};
}

// Reads each result in two pieces.
template <class Read>
absl::StatusOr<Results> ReadAll(const core::GroupedPlan& plan, Read read) {
  Results results;
  for (const Op op : plan.plan().ops) {
    const int64_t count = Product(plan.ResultShape(op));
    Values values{op, plan.ResultShape(op), std::vector<uint64_t>(count),
                  std::vector<core::Verdict>(count)};
    for (const auto& [first, size] :
         {std::pair<int64_t, int64_t>{0, count / 2}, {count / 2, count - count / 2}}) {
      if (size == 0) continue;
      WARPFOLD_RETURN_IF_ERROR(read(op, first, std::span(values.bits).subspan(first, size),
                                    std::span(values.verdicts).subspan(first, size)));
    }
    results.push_back(std::move(values));
  }
  return results;
}

template <class T, class Use>
absl::StatusOr<T> Merge(std::string_view states, Merging how, bool keep_state, Use use) {
  core::MemoryBudget budget(how.memory);
  const auto run = [&]() -> absl::StatusOr<T> {
    const auto merger =
        partial::Merger::Create(budget, {.keep_state = keep_state, .max_values = how.max_values});
    for (; !states.empty(); states.remove_prefix(std::min(how.cut, states.size()))) {
      WARPFOLD_RETURN_IF_ERROR(merger->Add(states.substr(0, how.cut)));
    }
    WARPFOLD_RETURN_IF_ERROR(merger->Finish());
    return use(*merger);
  };
  absl::StatusOr<T> outcome = run();
  if (budget.used() != 0) std::abort();
  return outcome;
}

}  // namespace

std::vector<Op> MergingOps(bool paired) {
  std::vector<Op> ops;
  for (const core::OpInfo& info : core::kOps) {
    const bool merges =
        info.method == core::Method::kState || info.method == core::Method::kHistogram;
    if (merges && (paired || info.arrays == 1)) ops.push_back(info.op);
  }
  return ops;
}

Request CutOut(const Request& whole, const Extents& origin, const Extents& extents) {
  const auto cut = [&](const std::string& array, size_t rank) {
    return Gather(array, whole.shape, origin, extents, rank);
  };
  const auto* const keys = std::get_if<core::ByKeys>(&whole.grouping);
  return {.query = whole.query,
          .shape = extents,
          .grouping = whole.grouping,
          .a = cut(whole.a, extents.size()),
          .b = cut(whole.b, extents.size()),
          .keys = cut(whole.keys, keys != nullptr ? keys->rank : 0),
          .filter = cut(whole.filter, whole.filter_rank),
          .filter_rank = whole.filter_rank,
          .placement = {whole.shape, origin}};
}

std::ostream& operator<<(std::ostream& out, const Values& values) {
  out << core::Info(values.op).name << " [" << absl::StrJoin(values.shape, ", ")
      << "]:" << std::hex;
  for (size_t i = 0; i < std::min<size_t>(values.bits.size(), 32); ++i) {
    out << (values.verdicts[i] == core::Verdict::kValid ? " " : " null:") << values.bits[i];
  }
  return out << std::dec;
}

absl::StatusOr<std::unique_ptr<core::Reduction>> Reducer::Reduce(const Request& request,
                                                                 const core::GroupedPlan& plan,
                                                                 core::ReductionOptions options,
                                                                 int64_t chunk) {
  WARPFOLD_ASSIGN_OR_RETURN(auto reduction,
                            core::Reduction::Create(backend_, budget_, plan, std::move(options)));
  const core::Chunk all = ChunkOf(request);
  for (int64_t start = 0; start < all.count; start += std::min(chunk, all.count)) {
    WARPFOLD_RETURN_IF_ERROR(reduction->Add(*worker_, plan.arrays().Slice(all, 0, start, chunk)));
  }
  WARPFOLD_RETURN_IF_ERROR(reduction->Finish(*worker_));
  return reduction;
}

absl::StatusOr<Results> Reducer::ResultsOf(const Request& request) {
  WARPFOLD_ASSIGN_OR_RETURN(
      const auto plan, core::GroupedPlan::Make(QueryOf(request), request.shape, request.grouping));
  WARPFOLD_ASSIGN_OR_RETURN(const auto reduction, Reduce(request, plan, {}, INT64_MAX));
  return ReadAll(plan, [&](auto... arguments) { return reduction->Read(*worker_, arguments...); });
}

absl::StatusOr<std::vector<std::string>> Reducer::PiecesOf(const Request& request, Route route) {
  Extents shape = request.shape;
  if (route.open) shape[0] = kUnknownLength;
  WARPFOLD_ASSIGN_OR_RETURN(
      const auto part,
      partial::Part::Make(QueryOf(request), shape, request.grouping, request.placement, budget_));
  const core::Plan& plan = part.plan().plan();
  if (route.by_state && std::holds_alternative<core::Whole>(request.grouping) && plan.FitsState()) {
    const core::Chunk all = ChunkOf(request);
    core::State state(plan);
    const core::BatchItem task{
        .state = &state, .a = all.a, .b = all.b, .count = all.count, .filter = all.filter};
    WARPFOLD_RETURN_IF_ERROR(worker_->ReduceBatch({&task, 1}).status());
    WARPFOLD_ASSIGN_OR_RETURN(std::string bytes, partial::Write(part, state, all.count));
    return std::vector{std::move(bytes)};
  }
  WARPFOLD_ASSIGN_OR_RETURN(const auto reduction,
                            Reduce(request, part.plan(), part.Configure(), route.chunk));
  const auto writer = partial::Writer::Create(part, *reduction);
  std::vector<std::string> pieces;
  while (true) {
    WARPFOLD_ASSIGN_OR_RETURN(std::string piece, writer->Next(*worker_));
    if (piece.empty()) return pieces;
    pieces.push_back(std::move(piece));
  }
}

absl::StatusOr<std::string> Reducer::StateOf(const Request& request, Route route) {
  WARPFOLD_ASSIGN_OR_RETURN(const auto pieces, PiecesOf(request, route));
  return absl::StrJoin(pieces, "");
}

absl::StatusOr<Results> MergeToResults(std::string_view states, Merging how) {
  return Merge<Results>(states, how, false, [](partial::Merger& merger) {
    return ReadAll(merger.plan(), [&](auto... arguments) {
      merger.Read(arguments...);
      return absl::OkStatus();
    });
  });
}

absl::StatusOr<std::string> MergeToState(std::string_view states, Merging how) {
  return Merge<std::string>(states, how, true, [](auto& merger) -> absl::StatusOr<std::string> {
    std::string state;
    for (std::string piece; !(piece = merger.NextState()).empty(); state += piece) {
      if (piece.size() > 1 << 20) return absl::InternalError("a piece is larger than 1 MiB");
    }
    return state;
  });
}

std::vector<std::string> Payloads(std::string_view states) {
  std::vector<std::string> payloads;
  partial::FrameReader reader;
  while (const auto payload = reader.Next(states).value()) payloads.emplace_back(*payload);
  return payloads;
}

std::string Seal(std::span<const std::string> payloads) {
  std::string states;
  std::optional<partial::FrameWriter> writer;
  for (const std::string& payload : payloads) {
    if (!writer) writer.emplace();
    writer->Add(payload);
    states += writer->Take();
    if (payload.empty()) writer.reset();
  }
  return states;
}

}  // namespace warpfold::test
