// All results are by slot, until the last step puts them in the order of the groups.

#include "kernels/table/aggregates.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <memory>
#include <utility>

#include "kernels/backend/passes/quantile.h"
#include "kernels/plan/reduction.h"
#include "kernels/reducers/edges.h"
#include "kernels/reducers/finalize.h"
#include "kernels/table/decimals.h"
#include "kernels/types/options.h"

namespace warpfold::table {
namespace {

using core::Verdict;
using AllResults = std::map<Op, Results>;

// For up to this many slots, the host takes no time to speak of to keep counts and divide by them.
constexpr int64_t kMostSharedCounts = 1 << 14;

bool IsCount(Op op) {
  return op <= Op::kCountNonzero || op == Op::kMismatches || op == Op::kHistogram ||
         op == Op::kHistogramBelow || op == Op::kHistogramAbove;
}

// Whether a reduction of no rows gives zero or null. If so, any other result proves a row.
bool IsZeroWhenEmpty(Op op) {
  return !IsCount(op) && op != Op::kAll && op != Op::kProd && op != Op::kLogsumexp &&
         op != Op::kHistogramEdges;
}

bool UsesCount(Op op, const core::Query& query) {
  return core::ReducersOf(op, query.options).Has(core::Reducer::kCount);
}

// The sum of kMaxRows integers of up to 32 bits is exact in 64.
bool IsSumOverCount(Op op, const core::Query& query, DType a) {
  return op == Op::kMean && !core::IsFloat(a) && core::Info(a).bytes <= 4 &&
         !query.options.as_float;
}

int64_t WidthOf(Op op, const core::OrderOptions& order) {
  if (op == Op::kHistogramEdges) return order.bins + 1;
  return core::LastAxis(op, std::ssize(order.q), order.k, order.bins).value_or(1);
}

core::Data OnDevice(const void* address) {
  return address != nullptr ? core::Data::OnDevice(static_cast<const std::byte*>(address))
                            : core::Data();
}

double RoundedDown(core::Split x) {
  return x.error < 0 ? std::nextafter(x.rounded, -INFINITY) : x.rounded;
}

double RoundedUp(core::Split x) {
  return x.error > 0 ? std::nextafter(x.rounded, INFINITY) : x.rounded;
}

// What gives an operation's result from the column that the host computes for it.
Op OnComputed(Op op) {
  if (op == Op::kMaxAbsDiff) return Op::kMax;
  if (op == Op::kArgmaxAbsDiff) return Op::kArgmax;
  return op == Op::kMismatches ? Op::kCountNonzero : op;
}

// What a reduction reads.
struct Operands {
  core::Query query;
  core::Chunk chunk;
  bool keyed = false;
};

class Aggregator {
 public:
  Aggregator(const Context& context, core::Worker& worker, const Groups& groups,
             const Measure& measure, std::vector<uint64_t>& shared_counts)
      : context_(context),
        worker_(worker),
        groups_(groups),
        measure_(measure),
        query_(measure.query),
        shared_counts_(shared_counts),
        scratch_(context),
        operands_{.query = query_, .keyed = groups.keyed()} {}

  absl::StatusOr<AllResults> Run() {
    if (groups_.count == 0) {
      for (const Op op : query_.ops) results_[op].width = WidthOf(op, query_.order);
      return std::move(results_);
    }
    WARPFOLD_RETURN_IF_ERROR(Bind());
    const bool takes_all = kept_ == groups_.kept && !SkipsNans();
    if (takes_all && !groups_.keyed() && kept_ == nullptr) {
      shared_counts_ = {static_cast<uint64_t>(groups_.rows)};
    }
    if (takes_all && !shared_counts_.empty()) NewResults(Op::kCount).words = shared_counts_;
    const bool shares = takes_all && !counted() && groups_.slots <= kMostSharedCounts;
    // Every group of keys has a row, but that may take no part.
    const bool may_be_empty =
        (!takes_all || !groups_.keyed()) && !std::ranges::all_of(query_.ops, IsCount);

    std::vector<Op> ops = query_.ops;
    const auto has_count = [this](Op op) { return UsesCount(op, query_); };
    if (((shares || may_be_empty) && std::ranges::any_of(ops, has_count)) ||
        (may_be_empty && groups_.keyed())) {
      ops.push_back(Op::kCount);
    }
    WARPFOLD_RETURN_IF_ERROR(Compute(ops));
    if (may_be_empty && !counted() && !ShowsARow()) WARPFOLD_RETURN_IF_ERROR(Compute({Op::kCount}));
    if (shares && counted()) shared_counts_ = results_[Op::kCount].words;
    if (may_be_empty && counted()) NullEmptySlots();
    for (auto& [op, results] : results_) Arrange(results);
    return std::move(results_);
  }

 private:
  bool counted() const { return results_.contains(Op::kCount); }

  bool SkipsNans() const {
    const core::Query& typed = operands_.query;
    return typed.options.nan == NanPolicy::kSkip &&
           (core::IsFloat(typed.a) || core::IsFloat(typed.b.value_or(typed.a)));
  }

  // For a query with no keys, where it seldom takes a count to tell that the group is not empty.
  bool ShowsARow() const {
    return std::ranges::any_of(results_, [](const AllResults::value_type& entry) {
      const auto& [op, results] = entry;
      return IsZeroWhenEmpty(op) && results.verdicts[0] == Verdict::kValid && results.words[0] != 0;
    });
  }

  absl::Status Compute(const std::vector<Op>& ops) {
    std::map<DecimalWay, std::vector<Op>> ways;
    const auto add = [&](Op op) {
      const bool decimal = scales_.a || scales_.b;
      std::vector<Op>& listed = ways[decimal ? WayFor(op, scales_) : DecimalWay::kAsIntegers];
      if (std::ranges::count(listed, op) == 0) listed.push_back(op);
    };
    bool divides = false;
    for (const Op op : ops) {
      if (op == Op::kCount) continue;
      const bool by_sum = counted() && IsSumOverCount(op, query_, operands_.query.a);
      divides |= by_sum;
      add(by_sum ? Op::kSum : op);
    }
    if (!counted() &&
        (std::ranges::count(ops, Op::kCount) > 0 || ways.contains(DecimalWay::kFromRanks))) {
      const bool has_states = ways.contains(DecimalWay::kFromStates);
      ways[has_states ? DecimalWay::kFromStates : DecimalWay::kAsIntegers].push_back(Op::kCount);
    }
    for (const auto& [way, listed] : ways) WARPFOLD_RETURN_IF_ERROR(Compute(way, listed));
    if (divides) DivideSums();
    return absl::OkStatus();
  }

  absl::Status Compute(DecimalWay way, const std::vector<Op>& ops) {
    const uint64_t one = UnitsInOne(scales_.a.value_or(0));
    const auto distance = [one](int64_t x, int64_t y) {
      return Divide(Distance(x, y), one).rounded;
    };
    switch (way) {
      case DecimalWay::kFromStates:
        return ReduceToStates(ops);
      case DecimalWay::kFromRanks:
        return Rank(ops);
      case DecimalWay::kFromBinned:
        return CountBins(ops, one);
      case DecimalWay::kFromDistances:  // Rounding keeps their order.
        return ReduceComputed(operands_, ops, distance);
      case DecimalWay::kFromMismatches:
        return ReduceComputed(operands_, ops, [&](int64_t x, int64_t y) {
          const double tolerance = query_.options.atol + query_.options.rtol * distance(y, 0);
          return distance(x, y) <= tolerance ? 0.0 : 1.0;
        });
      default:
        return ReduceToResults(operands_, ops);
    }
  }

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
    core::Chunk& chunk = operands_.chunk;
    core::Query& query = operands_.query;
    chunk = {
        .keys = OnDevice(groups_.slot_of_row), .filter = OnDevice(kept_), .count = groups_.rows};
    if (kept_ != nullptr) query.where = core::Where{};
    // Any array that is at hand serves to count the rows.
    chunk.a = groups_.keyed() ? chunk.keys : chunk.filter;
    query.a = groups_.keyed() ? DType::kI32 : DType::kBool;
    if (measure_.a) {
      chunk.a = OnDevice(measure_.a->view.values);
      query.a = measure_.a->view.dtype;
      scales_.a = measure_.a->scale;
    }
    if (measure_.b) {
      chunk.b = OnDevice(measure_.b->view.values);
      query.b = measure_.b->view.dtype;
      scales_.b = measure_.b->scale;
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<core::Reduction>> Reduce(const Operands& operands,
                                                          std::vector<Op> ops, bool keep_states) {
    core::Query query = operands.query;
    query.ops = std::move(ops);
    core::Grouping grouping;
    if (operands.keyed) grouping = core::ByKeys{.dtype = DType::kI32, .groups = groups_.slots};
    WARPFOLD_ASSIGN_OR_RETURN(
        core::GroupedPlan plan,
        core::GroupedPlan::Make(std::move(query), std::array{groups_.rows}, std::move(grouping)));
    const core::Arrays arrays = plan.arrays();
    WARPFOLD_ASSIGN_OR_RETURN(
        std::unique_ptr<core::Reduction> reduction,
        core::Reduction::Create(context_.heap, context_.budget, std::move(plan),
                                {.resident = operands.chunk,
                                 .keep_states = keep_states,
                                 .cancelled = context_.cancelled}));
    for (int64_t done = 0; done < groups_.rows; done += context_.slice_rows) {
      WARPFOLD_RETURN_IF_ERROR(context_.Proceed());
      WARPFOLD_RETURN_IF_ERROR(
          reduction->Add(worker_, arrays.Slice(operands.chunk, 0, done, context_.slice_rows)));
    }
    WARPFOLD_RETURN_IF_ERROR(context_.Proceed());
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

  // The result of each operation is that of stand_in(op).
  absl::Status ReduceToResults(const Operands& operands, const std::vector<Op>& ops,
                               const std::function<Op(Op)>& stand_in = std::identity{}) {
    std::vector<Op> reduced = ops;
    std::ranges::transform(ops, reduced.begin(), stand_in);
    WARPFOLD_ASSIGN_OR_RETURN(const std::unique_ptr<core::Reduction> reduction,
                              Reduce(operands, reduced, false));
    for (const Op op : ops) {
      WARPFOLD_RETURN_IF_ERROR(context_.Proceed());
      Results& results = NewResults(op);
      const size_t count = reduction->plan().Values(stand_in(op), groups_.rows);
      WARPFOLD_RETURN_IF_ERROR(reduction->Read(worker_, stand_in(op), 0,
                                               std::span(results.words).first(count),
                                               std::span(results.verdicts).first(count)));
      // All groups share a histogram's edges.
      for (size_t i = count; i < results.words.size(); ++i)
        results.words[i] = results.words[i - count];
    }
    return absl::OkStatus();
  }

  void DivideSums() {
    const std::vector<uint64_t>& sums = results_[Op::kSum].words;
    const std::vector<uint64_t>& counts = results_[Op::kCount].words;
    const bool is_signed = !core::IsUnsigned(operands_.query.a);
    std::vector<uint64_t>& means = NewResults(Op::kMean).words;
    for (size_t slot = 0; slot < means.size(); ++slot) {
      if (counts[slot] == 0) continue;
      const core::Split mean = is_signed ? Divide(static_cast<int64_t>(sums[slot]), counts[slot])
                                         : Divide(sums[slot], counts[slot]);
      means[slot] = core::ToBits(mean.rounded);
    }
  }

  absl::Status ReduceComputed(Operands operands, const std::vector<Op>& ops,
                              const std::function<double(int64_t, int64_t)>& compute) {
    Scratch scratch(context_);
    WARPFOLD_ASSIGN_OR_RETURN(
        const double* const column,
        ComputeOnHost(context_, worker_, scratch, groups_.rows, operands.chunk.a.address(),
                      operands.chunk.b.address(), compute));
    operands.chunk.a = OnDevice(column);
    operands.chunk.b = {};
    operands.query.a = DType::kF64;
    operands.query.b.reset();
    return ReduceToResults(operands, ops, OnComputed);
  }

  // The default range of a decimal's histogram.
  absl::StatusOr<Range> RangeOfRows(uint64_t one) {
    Operands whole{operands_.query, operands_.chunk};
    whole.chunk.keys = {};
    WARPFOLD_ASSIGN_OR_RETURN(const std::unique_ptr<core::Reduction> reduction,
                              Reduce(whole, {Op::kMin, Op::kMax}, false));
    std::vector<core::Value> ends;
    for (const Op op : {Op::kMin, Op::kMax}) {
      uint64_t units = 0;
      Verdict verdict = Verdict::kNull;
      WARPFOLD_RETURN_IF_ERROR(reduction->Read(worker_, op, 0, {&units, 1}, {&verdict, 1}));
      if (verdict == Verdict::kNull) return Range{0, 1};
      const core::Split end = Divide(static_cast<int64_t>(units), one);
      ends.push_back({end.rounded, end.error});
    }
    return core::DefaultRange(ends[0], ends[1], query_.order.bins);
  }

  // An edge is a double, so a value reaches it just if the value rounded down does. The last bin
  // also holds its upper edge, so a value beyond that is rounded up.
  absl::Status CountBins(const std::vector<Op>& ops, uint64_t one) {
    Operands operands = operands_;
    std::optional<Range>& range = operands.query.order.range;
    if (!range) {
      WARPFOLD_ASSIGN_OR_RETURN(range, RangeOfRows(one));
    }
    return ReduceComputed(operands, ops, [one, high = range->high](int64_t units, int64_t) {
      const core::Split x = Divide(units, one);
      return x.rounded >= high && RoundedUp(x) > high ? RoundedUp(x) : RoundedDown(x);
    });
  }

  absl::Status ReduceToStates(const std::vector<Op>& ops) {
    constexpr int64_t kStatesAtOnce = 4096;
    std::vector<Op> reduced = ops;
    const auto has = [&](Op op) { return std::ranges::count(ops, op) > 0; };
    if (has(Op::kProd) && !has(Op::kCount)) reduced.push_back(Op::kCount);
    WARPFOLD_ASSIGN_OR_RETURN(const std::unique_ptr<core::Reduction> reduction,
                              Reduce(operands_, reduced, true));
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
  const core::Query& query_;
  std::vector<uint64_t>& shared_counts_;
  Scratch scratch_;
  Operands operands_;
  Scales scales_;
  const uint8_t* kept_ = nullptr;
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
                                     const Groups& groups, const Measure& measure,
                                     std::vector<uint64_t>& counts) {
  return Aggregator(context, worker, groups, measure, counts).Run();
}

bool CountsAnyway(const core::Query& query, DType a) {
  return std::ranges::any_of(query.ops, [&](Op op) {
    return op != Op::kCount && UsesCount(op, query) && !IsSumOverCount(op, query, a);
  });
}

}  // namespace warpfold::table
