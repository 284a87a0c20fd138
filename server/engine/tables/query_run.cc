#include "server/engine/tables/query_run.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/types/prefixed.h"
#include "server/engine/tables/literals.h"

namespace warpfold::engine {
namespace {

// A reduction reads about this much for each row.
constexpr int64_t kRowBytes = 16;

table::Column ColumnOf(const TableColumn& column) {
  const ResidentArray& array = *column.array;
  table::Column view{{array.data().address(), array.dtype(),
                      reinterpret_cast<const uint8_t*>(array.valid().address())}};
  if (column.type.kind == ColumnType::Kind::kDecimal) view.scale = column.type.scale;
  if (!core::IsFloat(array.dtype())) {
    view.low = std::min(column.low, column.high);
    view.high = column.high;
  }
  return view;
}

absl::Status About(std::string_view subject, const absl::Status& status) {
  if (!absl::IsInvalidArgument(status)) return status;
  return core::Prefixed(fmt::format("{}: ", subject), status);
}

// Two ranges of one column become one, so that it is read once.
void AddTest(const core::RowCondition& test, std::vector<core::RowCondition>& tests) {
  const auto is_range = [&](const core::RowCondition& one) {
    return one.column.values == test.column.values && one.members == nullptr && !one.negated &&
           !one.holds_for_null;
  };
  const auto earlier = std::ranges::find_if(tests, is_range);
  if (earlier == tests.end() || !is_range(test)) return tests.push_back(test);
  earlier->low = std::max(earlier->low, test.low);
  earlier->high = std::min(earlier->high, test.high);
}

// Any row may lead its group, so a zero or a NaN must not show which one did.
void MakeCanonical(std::span<std::byte> floats, DType dtype) {
  core::VisitWidth(core::Info(dtype).bytes, [&]<class Bits>(Bits) {
    const auto nan = static_cast<Bits>(NullBits(dtype));
    for (int64_t i = 0; i < std::ssize(floats) / int64_t{sizeof(Bits)}; ++i) {
      const double x = core::Load(dtype, floats.data(), i).x;
      const Bits bits = x == 0 ? Bits{0} : nan;
      if (x == 0 || x != x) std::memcpy(&floats[i * sizeof(Bits)], &bits, sizeof bits);
    }
  });
}

// Gives the column its values of each group, which start at `first`.
void Fill(HostColumn& column, table::Results& results, int64_t first, int64_t groups,
          bool may_take) {
  const int64_t each = column.values_in_row();
  const bool narrow = column.value_bytes() < int{sizeof(uint64_t)};
  if (may_take && each == results.width && !narrow) {
    column.words = std::move(results.words);
    column.verdicts = std::move(results.verdicts);
    return;
  }
  const int bytes = column.value_bytes();
  std::byte* to = column.Make(groups * each).data();
  for (int64_t group = 0; group < groups; ++group) {
    const int64_t start = group * results.width + first;
    for (int64_t i = start; i < start + each; ++i, to += bytes) {
      std::memcpy(to, &results.words[column.wide ? 2 * i : i], bytes);
      column.verdicts.push_back(results.verdicts[i]);
    }
  }
}

}  // namespace

QueryRun::QueryRun(Engine& engine, core::MemoryBudget& budget, const ResidentTable& table,
                   const QueryRequest& request, std::function<bool()> cancelled)
    : table_(table),
      request_(request),
      share_(budget),
      context_{engine.device(), share_, std::move(cancelled),
               core::CeilDiv(engine.slices().resident_bytes, kRowBytes)},
      scratch_(context_),
      result_lease_(share_) {}

absl::Status QueryRun::Hold(int64_t bytes) {
  return result_lease_.Resize(core::SaturatingSum(result_lease_.bytes(), bytes));
}

absl::StatusOr<table::Column> QueryRun::Ordered(core::Worker& worker, const TableColumn& column) {
  table::Column view = ColumnOf(column);
  if (column.dictionary == nullptr) return view;
  Ranked& ranked = ranked_[&column];
  if (ranked.order == nullptr) {
    WARPFOLD_RETURN_IF_ERROR(context_.Proceed());
    ranked.order = column.dictionary->Ordered();
    WARPFOLD_ASSIGN_OR_RETURN(ranked.ranks, scratch_.NewCopy(worker, ranked.order->ranks));
  }
  view.view.ranks = ranked.order->ranks.empty() ? nullptr : ranked.ranks;
  view.high = std::max<size_t>(ranked.order->ranks.size(), 1) - 1;
  return view;
}

absl::StatusOr<const uint8_t*> QueryRun::SelectRows(core::Worker& worker) {
  std::vector<core::RowCondition> tests;
  for (const auto& [column, condition] : bound_.conditions) {
    WARPFOLD_ASSIGN_OR_RETURN(const table::Column view, Ordered(worker, *column));
    std::span<const std::string_view> sorted;
    if (column->dictionary != nullptr) sorted = ranked_[column].order->sorted;
    const absl::StatusOr<CodeCondition> codes = ToCodes(*condition, column->type, sorted);
    if (!codes.ok())
      return About(fmt::format("the condition on '{}'", column->name), codes.status());
    core::RowCondition test = codes->test;
    test.column = view.view;
    test.member_count = std::ssize(codes->members);
    if (!codes->members.empty()) {
      WARPFOLD_ASSIGN_OR_RETURN(test.members, scratch_.NewCopy(worker, codes->members));
    }
    AddTest(test, tests);
  }
  return table::SelectRows(context_, worker, scratch_, table_.rows, tests);
}

absl::Status QueryRun::Start(core::Worker& worker) {
  WARPFOLD_ASSIGN_OR_RETURN(bound_, BoundQuery::Bind(table_, request_));
  WARPFOLD_ASSIGN_OR_RETURN(const uint8_t* const kept, SelectRows(worker));
  std::vector<table::Column> keys;
  for (const TableColumn* const key : bound_.keys) {
    WARPFOLD_ASSIGN_OR_RETURN(keys.emplace_back(), Ordered(worker, *key));
  }
  WARPFOLD_ASSIGN_OR_RETURN(groups_,
                            table::FindGroups(context_, worker, scratch_, keys, table_.rows, kept));
  if (const int64_t limit = request_.limits.max_groups; groups_.count > limit) {
    return absl::ResourceExhaustedError(fmt::format(
        "the query has {} groups; the limit is {} (--max-groups)", groups_.count, limit));
  }
  result_.rows = groups_.count;
  for (const TableColumn* const key : bound_.keys) WARPFOLD_RETURN_IF_ERROR(FetchKey(worker, *key));
  result_.columns.resize(keys.size() + request_.aggregates.size());
  if (done()) scratch_.Clear();
  return absl::OkStatus();
}

absl::Status QueryRun::FetchKey(core::Worker& worker, const TableColumn& key) {
  HostColumn& column = result_.columns.emplace_back(HostColumn{key});
  const int64_t string_bytes = key.dictionary != nullptr ? sizeof(std::string_view) : 0;
  WARPFOLD_RETURN_IF_ERROR(Hold(groups_.count * (column.value_bytes() + 1 + string_bytes)));
  const std::span<std::byte> values = column.Make(groups_.count);
  WARPFOLD_RETURN_IF_ERROR(table::FetchRows(context_, worker, key.array->data().address(),
                                            column.value_bytes(), groups_.leaders, values));
  column.verdicts.resize(key.array->nulls() > 0 ? groups_.count : 0);
  WARPFOLD_RETURN_IF_ERROR(table::FetchRows(context_, worker, key.array->valid().address(), 1,
                                            groups_.leaders,
                                            std::as_writable_bytes(std::span(column.verdicts))));
  if (core::IsFloat(key.type.dtype)) MakeCanonical(values, key.type.dtype);
  if (key.dictionary != nullptr) column.strings = key.dictionary->Look(values);
  return absl::OkStatus();
}

absl::Status QueryRun::Step(core::Worker& worker) {
  BoundQuery::Step& step = bound_.steps[next_++];
  table::Measure measure{.query = step.query};
  if (step.a != nullptr) measure.a = ColumnOf(*step.a);
  if (step.b != nullptr) measure.b = ColumnOf(*step.b);
  core::MemoryBudget::Lease passing(share_);
  WARPFOLD_RETURN_IF_ERROR(passing.Resize(table::ResultBytes(measure, groups_)));
  auto all = table::Aggregate(context_, worker, groups_, measure, counts_);
  // The reduction's own message would name a slot, which means nothing to the caller.
  for (const BoundQuery::Output& output : step.outputs) {
    if (!absl::IsOutOfRange(all.status()) || output.op != Op::kSum) continue;
    return absl::OutOfRangeError(fmt::format("{} does not fit {}{}; ask for it with as_float",
                                             Abridge(output.column.name), output.column.type.Text(),
                                             groups_.keyed() ? " in some group" : ""));
  }
  if (!all.ok()) return About(Abridge(step.outputs[0].column.name), all.status());

  for (BoundQuery::Output& output : step.outputs) {
    HostColumn& column = result_.columns[bound_.keys.size() + output.position];
    column = std::move(output.column);
    WARPFOLD_RETURN_IF_ERROR(
        Hold(groups_.count * column.values_in_row() * (column.value_bytes() + 1)));
    const bool alone = std::ranges::count(step.outputs, output.op, &BoundQuery::Output::op) == 1;
    Fill(column, (*all)[output.op], output.first, groups_.count, alone);
  }
  if (done()) scratch_.Clear();
  return absl::OkStatus();
}

}  // namespace warpfold::engine
