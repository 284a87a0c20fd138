#include "kernels/order/ranks.h"

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "kernels/order/selector.h"
#include "kernels/plan/cell_layout.h"
#include "kernels/types/status_macros.h"

namespace warpfold::core {
namespace {

constexpr int64_t kExactDigits = DecideQuantiles::kThreads * kInterpolationDigits;

// Each quantile, and the median, has two neighbours.
int64_t MostRanks(const Plan& plan) {
  return 2 * (1 + (std::ranges::count(plan.ops, Op::kQuantile) > 0 ? std::ssize(plan.order.q) : 0));
}

uint64_t LastRadixKey(const Members& members) {
  return ~uint64_t{0} >> (64 - 8 * Info(members.layout.a).bytes);
}

absl::Status PickTops(Workspace& workspace, const Ranking& ranking, int64_t groups, int64_t k,
                      const RankPlanes& planes) {
  if (planes.topk.values == nullptr && planes.argtopk.values == nullptr) return absl::OkStatus();
  return workspace.Map(PickTop{ranking, k, planes.topk, planes.argtopk}, groups * k);
}

absl::Status SelectTop(Workspace& workspace, Selector& selector, const Members& members, int64_t k,
                       const RankPlanes& planes) {
  WARPFOLD_ASSIGN_OR_RETURN(SortWork work, selector.Top(k));
  WARPFOLD_RETURN_IF_ERROR(workspace.Sort(work, {.by = Label::By::kIndex}, members.chunk.count));
  WARPFOLD_RETURN_IF_ERROR(workspace.Sort(work, {.members = members, .by = Label::By::kRadixKey},
                                          LastRadixKey(members)));
  WARPFOLD_ASSIGN_OR_RETURN(const int64_t* const starts,
                            workspace.NewCopy(std::vector<int64_t>{0, work.list.count}));
  return PickTops(workspace, {members, work.list.indices, starts}, 1, k, planes);
}

absl::StatusOr<std::vector<Outcome>> SelectQuantiles(Selector& selector,
                                                     const std::vector<double>& all, DType to) {
  if (selector.size() == 0) return std::vector(all.size(), Outcome::Null());
  if (selector.has_nan()) return std::vector(all.size(), Outcome{kNanBits});
  std::vector<int64_t> ranks;
  for (const double q : all) {
    const QuantilePlace place = QuantilePlace::Of(q, selector.size());
    ranks.insert(ranks.end(), {place.lower, place.upper});
  }
  std::ranges::sort(ranks);
  WARPFOLD_ASSIGN_OR_RETURN(const std::vector<Value> values, selector.Find(ranks));
  const auto at = [&](int64_t rank) {
    return values[std::ranges::lower_bound(ranks, rank) - ranks.begin()];
  };
  std::vector<Outcome> outcomes;
  std::array<uint32_t, kInterpolationDigits> digits;
  for (const double q : all) {
    const QuantilePlace place = QuantilePlace::Of(q, selector.size());
    outcomes.push_back(
        Interpolate(at(place.lower), at(place.upper), place.fraction, to, digits.data()));
  }
  return outcomes;
}

absl::Status Deliver(Workspace& workspace, std::span<const Outcome> outcomes, Plane to) {
  if (outcomes.empty()) return absl::OkStatus();
  std::vector<uint64_t> values;
  std::vector<Verdict> verdicts;
  for (const Outcome& outcome : outcomes) {
    values.push_back(outcome.bits);
    verdicts.push_back(outcome.verdict);
  }
  MoveResults move{.to = to};
  WARPFOLD_ASSIGN_OR_RETURN(move.values, workspace.NewCopy(values));
  WARPFOLD_ASSIGN_OR_RETURN(move.verdicts, workspace.NewCopy(verdicts));
  return workspace.Map(move, std::ssize(outcomes));
}

absl::Status Select(Workspace& workspace, const Plan& plan, const Members& members,
                    const RankPlanes& planes) {
  Selector selector(workspace, members);
  WARPFOLD_RETURN_IF_ERROR(selector.Start(MostRanks(plan)));
  std::vector<double> all;
  if (planes.quantile.values != nullptr) all = plan.order.q;
  const size_t quantiles = all.size();
  if (planes.median.values != nullptr) all.push_back(0.5);
  if (!all.empty()) {
    WARPFOLD_ASSIGN_OR_RETURN(const std::vector<Outcome> outcomes,
                              SelectQuantiles(selector, all, plan.layout.options.result_dtype));
    WARPFOLD_RETURN_IF_ERROR(
        Deliver(workspace, std::span(outcomes).first(quantiles), planes.quantile));
    WARPFOLD_RETURN_IF_ERROR(
        Deliver(workspace, std::span(outcomes).subspan(quantiles), planes.median));
  }
  if (planes.topk.values == nullptr && planes.argtopk.values == nullptr) return absl::OkStatus();
  return SelectTop(workspace, selector, members, plan.order.k, planes);
}

absl::Status PickAll(Workspace& workspace, const Ranking& ranking, int64_t groups,
                     const std::vector<double>& q, Plane results) {
  if (results.values == nullptr) return absl::OkStatus();
  PickQuantiles quick{.ranking = ranking, .count = std::ssize(q), .results = results};
  WARPFOLD_ASSIGN_OR_RETURN(quick.q, workspace.NewCopy(q));
  WARPFOLD_ASSIGN_OR_RETURN(quick.undecided, workspace.NewZeroed<Earliest>());
  WARPFOLD_RETURN_IF_ERROR(workspace.Map(quick, groups * quick.count));
  WARPFOLD_ASSIGN_OR_RETURN(const Earliest undecided, workspace.Get(quick.undecided));
  if (!undecided.found()) return absl::OkStatus();
  WARPFOLD_ASSIGN_OR_RETURN(auto* const digits, workspace.New<uint32_t>(kExactDigits));
  return workspace.Map(DecideQuantiles{quick, groups * quick.count, digits},
                       DecideQuantiles::kThreads);
}

// Both sorts are stable, and a group's positions ascend with the index.
absl::Status SortGroups(Workspace& workspace, const Plan& plan, const Members& members,
                        SortWork work, std::span<int64_t> starts, const RankPlanes& planes) {
  const int64_t groups = std::ssize(starts) - 1;
  WARPFOLD_RETURN_IF_ERROR(
      workspace.Sort(work, {.members = members, .by = Label::By::kRadixKey, .renumber = true},
                     LastRadixKey(members)));
  WARPFOLD_RETURN_IF_ERROR(workspace.Sort(
      work, {.members = members, .by = Label::By::kGroup, .groups = groups}, groups));
  WARPFOLD_RETURN_IF_ERROR(workspace.Map(FindStarts{work.list, starts.data()}, groups + 1));

  const Ranking ranking{members, work.list.indices, starts.data()};
  WARPFOLD_RETURN_IF_ERROR(PickAll(workspace, ranking, groups, {0.5}, planes.median));
  WARPFOLD_RETURN_IF_ERROR(PickAll(workspace, ranking, groups, plan.order.q, planes.quantile));
  return PickTops(workspace, ranking, groups, plan.order.k, planes);
}

// The work for RankCells(), but for its cells and planes. None if that cannot do it.
std::optional<CellRanks> CellRanksOf(const GroupTuning& tuning, const Plan& plan) {
  const auto wants = [&](Op op) { return std::ranges::count(plan.ops, op) > 0; };
  const int64_t k = wants(Op::kTopk) || wants(Op::kArgtopk) ? plan.order.k : 0;
  const int64_t quantiles = wants(Op::kQuantile) ? std::ssize(plan.order.q) : 0;
  if (!tuning.ranks_cells || Info(plan.layout.a).bytes < 2 || k > CellRanks::kMostTop ||
      quantiles > CellRanks::kMostQuantiles) {
    return std::nullopt;
  }
  CellRanks work{.dtype = plan.layout.a,
                 .result_dtype = plan.layout.options.result_dtype,
                 .k = static_cast<int>(k),
                 .quantiles = static_cast<int>(quantiles)};
  std::copy_n(plan.order.q.begin(), quantiles, work.q);
  return work;
}

// Each cell has one block of threads, so a few long ones are sooner sorted.
std::optional<CellRanks> AsCells(const GroupTuning& tuning, const GroupedPlan& plan) {
  constexpr int64_t kFewCells = 32;
  constexpr int64_t kLongCell = 1 << 18;
  std::optional<CellRanks> work = CellRanksOf(tuning, plan.plan());
  if (!work || plan.whole() || !TakesEveryElement(plan.plan().layout)) return std::nullopt;
  const std::optional<Cells> cells = CellsOf(plan, {}, true);
  if (!cells || cells->segmented || (cells->count() < kFewCells && cells->members() > kLongCell))
    return std::nullopt;
  work->cells = *cells;
  return work;
}

// Whether a block of threads for each group ends sooner than a sort of the values. The unit is
// the time that such a sort takes for one element of 8 bytes.
bool SelectsSooner(const CellRanks& work, int64_t elements, int64_t groups, int64_t longest) {
  constexpr int64_t kSortSetUp = 1 << 20;
  constexpr int64_t kGroupCost = 256;
  constexpr int64_t kLongestCost = 12;  // One block may be left to finish alone.
  const int64_t ranks = work.quantiles + (work.planes.median.values != nullptr ? 1 : 0);
  return ranks * (elements / 10 + groups * kGroupCost + longest * kLongestCost) <
         kSortSetUp + elements * Info(work.dtype).bytes / 8;
}

// Brings each group's values together, and selects its quantiles among them. Returns false, with
// nothing selected, where a sort of the values is better.
absl::StatusOr<bool> SelectInGroups(Workspace& workspace, const Plan& plan, const Members& members,
                                    SortWork work, std::span<int64_t> starts,
                                    const RankPlanes& planes) {
  const int64_t groups = std::ssize(starts) - 1;
  const int64_t elements = members.chunk.count;
  std::optional<CellRanks> ranks = CellRanksOf(workspace.tuning(), plan);
  if (!ranks || ranks->k > 0 || groups == 0 || elements > Cells::kMostMembers) return false;
  ranks->planes = planes;
  if (!SelectsSooner(*ranks, elements, groups, elements / groups)) return false;

  WARPFOLD_RETURN_IF_ERROR(workspace.Map(ListByGroup{members, work.list, groups}, elements));
  WARPFOLD_RETURN_IF_ERROR(workspace.Sort(work, groups));
  WARPFOLD_RETURN_IF_ERROR(workspace.Map(FindStarts{work.list, starts.data()}, groups + 1));
  WARPFOLD_ASSIGN_OR_RETURN(Word* const found, workspace.NewZeroed<Word>());
  WARPFOLD_RETURN_IF_ERROR(workspace.Map(FindLongest{starts.data(), found}, groups));
  WARPFOLD_ASSIGN_OR_RETURN(const Word word, workspace.Get(found));
  const auto longest = static_cast<int64_t>(word);
  if (!SelectsSooner(*ranks, elements, groups, longest)) return false;

  // Each value is the low bytes of a word. The reduced extent only sizes the blocks of threads.
  const int64_t stride = int64_t{sizeof(uint64_t)} / Info(ranks->dtype).bytes;
  ranks->cells = {.data = reinterpret_cast<const std::byte*>(work.list.indices),
                  .kept_count = 2,
                  .kept = {{}, {.extent = groups}},
                  .reduced = {{.extent = longest, .stride = stride}},
                  .segmented = true,
                  .offsets = starts.data()};
  WARPFOLD_RETURN_IF_ERROR(workspace.worker().RankCells(*ranks));
  return true;
}

}  // namespace

int64_t RankBytes(const GroupTuning& tuning, const GroupedPlan& plan) {
  if (AsCells(tuning, plan)) return 0;
  const int64_t ranks = MostRanks(plan.plan());
  if (plan.whole()) {
    const bool lists = std::ranges::any_of(
        plan.plan().ops, [](Op op) { return op == Op::kTopk || op == Op::kArgtopk; });
    const int64_t listed = lists ? Selector::MostListed(plan.plan().order.k, plan.elements()) : 0;
    return SaturatingSum(Selector::Bytes(ranks) + Plane::Bytes(ranks),
                         lists ? Workspace::SortBytes(listed) : 0);
  }
  const int64_t words = SaturatingSum(plan.Groups(plan.elements()), ranks + kExactDigits);
  return SaturatingSum(Workspace::SortBytes(plan.elements()),
                       SaturatingProduct(words, sizeof(Word)));
}

absl::Status Rank(Workspace& workspace, const GroupedPlan& plan, const Members& members,
                  const RankPlanes& planes) {
  if (plan.whole()) return Select(workspace, plan.plan(), members, planes);
  if (std::optional<CellRanks> work = AsCells(workspace.tuning(), plan)) {
    work->cells.data = members.chunk.a;
    work->planes = planes;
    WARPFOLD_RETURN_IF_ERROR(workspace.Proceed());
    return workspace.worker().RankCells(*work);
  }
  const int64_t groups = plan.Groups(plan.elements());
  WARPFOLD_ASSIGN_OR_RETURN(const SortWork work, workspace.NewSort(members.chunk.count));
  WARPFOLD_ASSIGN_OR_RETURN(auto* const first, workspace.New<int64_t>(groups + 1));
  const std::span starts(first, groups + 1);
  WARPFOLD_ASSIGN_OR_RETURN(const bool selected,
                            SelectInGroups(workspace, plan.plan(), members, work, starts, planes));
  return selected ? absl::OkStatus()
                  : SortGroups(workspace, plan.plan(), members, work, starts, planes);
}

}  // namespace warpfold::core
