// All results are by slot, until the last step puts them in the order of the groups.

#include "kernels/table/aggregates.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "kernels/backend/passes/quantile.h"
#include "kernels/plan/reduction.h"
#include "kernels/table/decimals.h"
#include "kernels/types/options.h"

namespace warpfold::table {
namespace {

using core::Verdict;
using AllResults = std::map<Op, Results>;

bool IsCount(Op op) {
  return op <= Op::kCountNonzero || op == Op::kMismatches || op == Op::kHistogram ||
         op == Op::kHistogramBelow || op == Op::kHistogramAbove;
}

int64_t WidthOf(Op op, const core::OrderOptions& order) {
  if (op == Op::kHistogramEdges) return order.bins + 1;
  return core::LastAxis(op, std::ssize(order.q), order.k, order.bins).value_or(1);
}

core::Data OnDevice(const void* address) {
  return address != nullptr ? core::Data::OnDevice(static_cast<const std::byte*>(address))
                            : core::Data();
}

class Aggregator {
 public:
  Aggregator(const Context& context, core::Worker& worker, const Groups& groups,
             const Measure& measure)
      : context_(context),
        worker_(worker),
        groups_(groups),
        measure_(measure),
        scratch_(context),
        query_(measure.query) {}

  absl::StatusOr<AllResults> Run() {
    if (groups_.count == 0) {
      for (const Op op : query_.ops) results_[op].width = WidthOf(op, query_.order);
      return std::move(results_);
    }
    WARPFOLD_RETURN_IF_ERROR(Bind());
    if (!measure_.a && !groups_.keyed() && kept_ == nullptr) {
      results_[Op::kCount] = {1, {static_cast<uint64_t>(groups_.rows)}, {Verdict::kValid}};
      return std::move(results_);
    }

    std::map<DecimalWay, std::vector<Op>> ways;
    const bool decimal = scales_.a || scales_.b;
    for (const Op op : query_.ops) {
      ways[decimal ? WayFor(op, scales_) : DecimalWay::kAsIntegers].push_back(op);
    }
    // Every group of keys has a row, but that may take no part.
    const bool may_be_empty = groups_.keyed()
                                  ? kept_ != groups_.kept || SkipsNans()
                                  : kept_ != nullptr || SkipsNans() || groups_.rows == 0;
    if ((may_be_empty || ways.contains(DecimalWay::kFromRanks)) &&
        std::ranges::count(query_.ops, Op::kCount) == 0) {
      ways[DecimalWay::kAsIntegers].push_back(Op::kCount);
    }
    for (const auto& [way, ops] : ways) {
      WARPFOLD_RETURN_IF_ERROR(way == DecimalWay::kAsIntegers   ? ReduceToResults(ops)
                               : way == DecimalWay::kFromStates ? ReduceToStates(ops)
                                                                : Rank(ops));
    }
    if (may_be_empty) NullEmptySlots();
    for (auto& [op, results] : results_) Arrange(results);
    return std::move(results_);
  }

 private:
  bool SkipsNans() const { return query_.options.nan == NanPolicy::kSkip; }

  // Finds the rows that take part, and the arrays of the reductions.
  absl::Status Bind() {
    std::vector<core::RowCondition> not_null;
    for (const std::optional<Column>& column : {measure_.a, measure_.b}) {
      if (column && column->view.valid != nullptr) not_null.push_back({.column = column->view});
    }
    if (not_null.size() == 1 && groups_.kept == nullptr) {
      kept_ = not_null[0].column.valid;
    } else {
      WARPFOLD_ASSIGN_OR_RETURN(
          kept_, SelectRows(context_, worker_, scratch_, groups_.rows, not_null, groups_.kept));
    }
    chunk_ = {
        .keys = OnDevice(groups_.slot_of_row), .filter = OnDevice(kept_), .count = groups_.rows};
    if (kept_ != nullptr) query_.where = core::Where{};
    // Any array that is at hand serves to count the rows.
    chunk_.a = groups_.keyed() ? chunk_.keys : chunk_.filter;
    query_.a = groups_.keyed() ? DType::kI32 : DType::kBool;
    if (measure_.a) {
      chunk_.a = OnDevice(measure_.a->view.values);
      query_.a = measure_.a->view.dtype;
      scales_.a = measure_.a->scale;
    }
    if (measure_.b) {
      chunk_.b = OnDevice(measure_.b->view.values);
      query_.b = measure_.b->view.dtype;
      scales_.b = measure_.b->scale;
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<core::Reduction>> Reduce(std::vector<Op> ops, bool keep_states) {
    core::Query query = query_;
    query.ops = std::move(ops);
    core::Grouping grouping;
    if (groups_.keyed()) grouping = core::ByKeys{.dtype = DType::kI32, .groups = groups_.slots};
    WARPFOLD_ASSIGN_OR_RETURN(
        core::GroupedPlan plan,
        core::GroupedPlan::Make(std::move(query), std::array{groups_.rows}, std::move(grouping)));
    const core::Arrays arrays = plan.arrays();
    WARPFOLD_ASSIGN_OR_RETURN(
        std::unique_ptr<core::Reduction> reduction,
        core::Reduction::Create(
            context_.heap, context_.budget, std::move(plan),
            {.resident = chunk_, .keep_states = keep_states, .cancelled = context_.cancelled}));
    for (int64_t done = 0; done < groups_.rows; done += context_.slice_rows) {
      WARPFOLD_RETURN_IF_ERROR(context_.Proceed());
      WARPFOLD_RETURN_IF_ERROR(
          reduction->Add(worker_, arrays.Slice(chunk_, 0, done, context_.slice_rows)));
    }
    WARPFOLD_RETURN_IF_ERROR(reduction->Finish(worker_));
    return reduction;
  }

  Results& NewResults(Op op, int64_t words_each = 1) {
    Results& results = results_[op];
    results.width = WidthOf(op, query_.order);
    results.verdicts.resize(groups_.slots * results.width, Verdict::kValid);
    results.words.resize(results.verdicts.size() * words_each);
    return results;
  }

  absl::Status ReduceToResults(const std::vector<Op>& ops) {
    WARPFOLD_ASSIGN_OR_RETURN(const std::unique_ptr<core::Reduction> reduction, Reduce(ops, false));
    for (const Op op : ops) {
      Results& results = NewResults(op);
      const size_t count = reduction->plan().Values(op, groups_.rows);
      WARPFOLD_RETURN_IF_ERROR(reduction->Read(worker_, op, 0,
                                               std::span(results.words).first(count),
                                               std::span(results.verdicts).first(count)));
      // All groups share a histogram's edges.
      for (size_t i = count; i < results.words.size(); ++i)
        results.words[i] = results.words[i - count];
    }
    return absl::OkStatus();
  }

  absl::Status ReduceToStates(const std::vector<Op>& ops) {
    constexpr int64_t kStatesAtOnce = 4096;
    WARPFOLD_ASSIGN_OR_RETURN(const std::unique_ptr<core::Reduction> reduction, Reduce(ops, true));
    const core::Layout& layout = reduction->plan().plan().layout;
    const auto wide = [&](Op op) { return op == Op::kSum && !layout.options.as_float; };
    for (const Op op : ops) NewResults(op, wide(op) ? 2 : 1);
    DecimalFinalizer finalizer(scales_);
    std::vector<core::Word> states;
    for (int64_t first = 0; first < groups_.slots; first += kStatesAtOnce) {
      const int64_t count = std::min(kStatesAtOnce, groups_.slots - first);
      states.resize(count * layout.words);
      WARPFOLD_RETURN_IF_ERROR(context_.Proceed());
      WARPFOLD_RETURN_IF_ERROR(reduction->ReadStates(worker_, first, states));
      for (const Op op : ops) {
        Results& results = results_[op];
        for (int64_t slot = first; slot < first + count; ++slot) {
          const core::Word* const state = &states[(slot - first) * layout.words];
          if (wide(op)) {
            std::ranges::copy(WideSum(layout, state), &results.words[2 * slot]);
          } else {
            const core::Outcome outcome = finalizer.Finalize(op, layout, state);
            results.words[slot] = outcome.bits;
            results.verdicts[slot] = outcome.verdict;
          }
        }
      }
    }
    return absl::OkStatus();
  }

  // The quantiles of a decimal. The counts say where each slot's rows lie once all are sorted.
  absl::Status Rank(const std::vector<Op>& ops) {
    Column values = measure_.a.value_or(Column{});
    const auto* const slots = reinterpret_cast<const std::byte*>(groups_.slot_of_row);
    std::vector<Column> order = {values};
    order[0].view.valid = groups_.keyed() ? nullptr : kept_;
    if (groups_.keyed()) {
      // A row that takes no part goes last, whatever the bits of its value.
      order.insert(order.begin(),
                   {{slots, DType::kU32, kept_}, 0, static_cast<uint64_t>(groups_.slots - 1)});
    }
    WARPFOLD_ASSIGN_OR_RETURN(const uint64_t* const sorted,
                              SortRows(context_, worker_, scratch_, order, nullptr, groups_.rows));
    for (const Op op : ops) {
      const std::vector<double> q = op == Op::kMedian ? std::vector{0.5} : query_.order.q;
      WARPFOLD_RETURN_IF_ERROR(PickQuantiles(values, sorted, q, NewResults(op)));
    }
    return absl::OkStatus();
  }

  absl::Status PickQuantiles(const Column& values, const uint64_t* sorted,
                             const std::vector<double>& all, Results& results) {
    const std::vector<uint64_t>& counts = results_[Op::kCount].words;
    std::vector<uint64_t> picks;  // Two places in `sorted` for each result, and then their values.
    uint64_t end = 0;
    for (const uint64_t count : counts) {
      end += count;
      for (size_t i = 0; i < all.size() && count > 0; ++i) {
        const auto place = core::QuantilePlace::Of(all[i], static_cast<int64_t>(count));
        picks.insert(picks.end(), {end - 1 - place.lower, end - 1 - place.upper});
      }
    }
    for (const void* const from : std::array<const void*, 2>{sorted, values.view.values}) {
      Scratch scratch(context_);
      WARPFOLD_ASSIGN_OR_RETURN(const uint64_t* const rows, scratch.NewCopy(worker_, picks));
      WARPFOLD_RETURN_IF_ERROR(FetchRows(context_, worker_, from, sizeof(uint64_t), rows,
                                         std::as_writable_bytes(std::span(picks))));
    }
    DecimalFinalizer finalizer(scales_);
    auto pick = picks.begin();
    for (size_t i = 0; i < results.words.size(); ++i) {
      const auto count = static_cast<int64_t>(counts[i / all.size()]);
      if (count == 0) continue;
      const double fraction = core::QuantilePlace::Of(all[i % all.size()], count).fraction;
      results.words[i] = finalizer.Interpolate(static_cast<int64_t>(pick[0]),
                                               static_cast<int64_t>(pick[1]), fraction);
      pick += 2;
    }
    return absl::OkStatus();
  }

  void NullEmptySlots() {
    const std::vector<uint64_t>& counts = results_[Op::kCount].words;
    for (auto& [op, results] : results_) {
      for (int64_t slot = 0; slot < groups_.slots && !IsCount(op); ++slot) {
        if (counts[slot] != 0) continue;
        std::fill_n(&results.verdicts[slot * results.width], results.width, Verdict::kNull);
      }
    }
  }

  void Arrange(Results& results) const {
    if (groups_.slot_of_group.empty()) return;
    const auto arrange = [this]<class T>(std::vector<T>& by_slot) {
      const int64_t each = std::ssize(by_slot) / groups_.slots;
      std::vector<T> by_group(groups_.count * each);
      for (int64_t group = 0; group < groups_.count; ++group) {
        std::copy_n(&by_slot[groups_.slot_of_group[group] * each], each, &by_group[group * each]);
      }
      by_slot = std::move(by_group);
    };
    arrange(results.words);
    arrange(results.verdicts);
  }

  const Context& context_;
  core::Worker& worker_;
  const Groups& groups_;
  const Measure& measure_;
  Scratch scratch_;
  core::Query query_;
  Scales scales_;
  const uint8_t* kept_ = nullptr;
  core::Chunk chunk_;
  AllResults results_;
};

}  // namespace

int64_t ResultBytes(const Measure& measure, const Groups& groups) {
  // Up to two words and a verdict, with a copy of them, or a quantile's two neighbours.
  constexpr int64_t kValueBytes = 34;
  int64_t values = 1;  // A count.
  for (const Op op : measure.query.ops) {
    values = core::SaturatingSum(values, WidthOf(op, measure.query.order));
  }
  return core::SaturatingProduct(values, groups.slots * kValueBytes);
}

absl::StatusOr<AllResults> Aggregate(const Context& context, core::Worker& worker,
                                     const Groups& groups, const Measure& measure) {
  return Aggregator(context, worker, groups, measure).Run();
}

}  // namespace warpfold::table
