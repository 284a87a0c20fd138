#include "tests/kernels/conformance/harness.h"

#include <algorithm>
#include <bit>
#include <compare>
#include <deque>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "tests/kernels/conformance/library_run.h"

namespace warpfold::test {
namespace {

// One fault in a kernel fails thousands of cases.
constexpr int kMostFaultsShown = 12;

template <typename Enum>
std::string Text(Enum value) {
  return std::string(Name(value));
}

std::string ShowPlan(const core::Plan& plan) {
  const core::Layout& layout = plan.layout;
  const core::ReducerOptions& options = layout.options;
  std::string text = Text(layout.a) + (layout.paired ? " with " + Text(layout.b) : "") + ":";
  for (const Op op : plan.ops) absl::StrAppend(&text, " ", Text(op));
  if (std::ranges::any_of(plan.ops, NeedsOrderOracle)) {
    const core::OrderOptions& order = plan.order;
    absl::StrAppendFormat(&text, "; k %d, bins %d, %d q", order.k, order.bins, order.q.size());
    if (order.range) {
      absl::StrAppendFormat(&text, ", range [%a, %a]", order.range->low, order.range->high);
    }
  }
  absl::StrAppend(&text, "; to ", Text(options.result_dtype));
  constexpr std::array kPolicies = {"propagate", "skip", "error"};
  return text + absl::StrFormat("; nan %s, ddof %d, as_float %d, rtol %a, atol %a, equal_nan %d",
                                kPolicies.at(static_cast<size_t>(options.nan) - 1), options.ddof,
                                options.as_float, options.rtol, options.atol, options.equal_nan);
}

std::string Compare(const core::State& state, const Oracle& oracle) {
  const core::Plan& plan = state.plan();
  const auto results = state.Finalize();
  if (const std::optional<int64_t> position = oracle.RefusedNan()) {
    const std::string word = absl::StrCat(*position);
    return CompareError(results.status(), absl::StatusCode::kInvalidArgument, word) +
           CompareError(state.CheckNan(), absl::StatusCode::kInvalidArgument, word);
  }
  std::vector<core::Result> expected;
  for (const Op op : plan.ops) {
    const auto result = oracle.Evaluate(op, plan.layout.options.as_float);
    if (!result) return CompareError(results.status(), absl::StatusCode::kOutOfRange, Text(op));
    expected.push_back(*result);
  }
  if (!results.ok()) return "  failed: " + results.status().ToString();
  if (results->size() != expected.size()) return "  wrong number of results";
  std::string fault;
  for (size_t i = 0; i < expected.size(); ++i) {
    if ((*results)[i] == expected[i]) continue;
    absl::StrAppend(&fault, "  expected ", Show(expected[i]), "\n       got ", Show((*results)[i]),
                    "\n");
  }
  return fault;
}

}  // namespace

std::string Show(const core::Result& result) {
  std::string value = absl::StrCat(result.bits);
  if (result.dtype == DType::kI64) value = absl::StrCat(static_cast<int64_t>(result.bits));
  if (core::IsFloat(result.dtype)) {
    value = absl::StrFormat("%a [%016x]", std::bit_cast<double>(result.bits), result.bits);
  }
  return absl::StrCat(Text(result.op), " = ", result.valid ? "" : "null, holding ", value, " (",
                      Text(result.dtype), ")");
}

std::string CompareValue(const core::Result& got, const Expected& expected) {
  if (const auto& bounds = expected.bounds) {
    const auto x = std::bit_cast<double>(got.bits);
    if (std::strong_order(x, bounds->low) < 0 || std::strong_order(x, bounds->high) > 0) {
      return absl::StrFormat("expected from %a to %a, got %s", bounds->low, bounds->high,
                             Show(got));
    }
  }
  if (got == expected.result) return "";
  return absl::StrCat("expected ", Show(expected.result),
                      expected.bounds ? " as on one CPU thread" : "", ", got ", Show(got));
}

std::string CompareError(const absl::Status& status, absl::StatusCode code,
                         const std::string& word) {
  const std::vector<std::string> words =
      absl::StrSplit(status.message(), absl::ByAnyChar(" .,:;()[]'`\""));
  if (status.code() == code && std::ranges::count(words, word) > 0) return "";
  return absl::StrCat("  expected ", absl::StatusCodeToString(code), " naming ", word, "\n  got ",
                      status.ToString(), "\n");
}

core::Query QueryFor(const Sample& sample, const OpSet& ops, const core::ReducerOptions& options,
                     const core::OrderOptions& order) {
  core::Query query{.ops = ops, .a = sample.a.dtype, .options = options, .order = order};
  if (sample.b) query.b = sample.b->dtype;
  if (sample.filter) query.where = sample.filter->where;
  return query;
}

OpSet Describe() {
  return {Op::kCount, Op::kNanCount, Op::kInfCount, Op::kCountNonzero, Op::kMin, Op::kMax,
          Op::kMean,  Op::kStd,      Op::kL2};
}

OpSet Everything(bool paired) {
  OpSet ops;
  for (const core::OpInfo& info : core::kOps) {
    if ((paired || info.arrays == 1) && !NeedsOrderOracle(info.op)) ops.push_back(info.op);
  }
  return ops;
}

OpSet OrderOps() {
  OpSet ops;
  for (const core::OpInfo& info : core::kOps) {
    if (NeedsOrderOracle(info.op)) ops.push_back(info.op);
  }
  return ops;
}

OpSet operator+(OpSet ops, const OpSet& more) {
  ops.insert(ops.end(), more.begin(), more.end());
  return ops;
}

OpSets MainSets(bool paired) {
  if (paired) return {{Op::kSse}, {Op::kDot}, Everything(true)};
  return {{Op::kSum}, {Op::kArgmax}, Describe(), Everything(false)};
}

OpSets AllSets(bool paired) {
  OpSets sets = {Describe(), Everything(paired)};
  if (paired) {
    sets.push_back({Op::kMaxAbsDiff, Op::kArgmaxAbsDiff, Op::kRmse, Op::kCosine, Op::kMismatches});
  }
  for (const Op op : Everything(paired)) {
    if (core::Info(op).arrays == (paired ? 2 : 1)) sets.push_back({op});
  }
  return sets;
}

Reduction::Reduction(const Sample& sample, const OpSet& ops, const core::ReducerOptions& options)
    : plan(core::MakePlan(QueryFor(sample, ops, options)).value()), state(plan) {}

void ConformanceTest::SetUp() {
  BackendTest::SetUp();
  if (IsSkipped() || HasFatalFailure()) return;
  auto worker = backend().NewWorker();
  ASSERT_TRUE(worker.ok()) << worker.status();
  worker_ = *std::move(worker);
}

core::BatchStats ConformanceTest::RunTasks(std::span<const core::BatchItem> tasks) {
  // After a device's error nothing else can pass, so the exception ends the test.
  return worker_->ReduceBatch(tasks).value();
}

void ConformanceTest::Check(const Sample& sample, const OpSets& sets,
                            const core::ReducerOptions& options,
                            const std::vector<Placement>& placements) {
  Oracle oracle(sample.a.dtype, options);
  sample.AddTo(oracle, 0, sample.size());
  // An integer sum that overflows would hide the other results.
  const bool overflows = !oracle.Evaluate(Op::kSum).has_value();
  core::ReducerOptions as_float = options;
  as_float.as_float = true;

  // The tests of groups take a refused NaN through the library.
  if (!oracle.RefusedNan()) {
    const core::Query query = QueryFor(sample, AnyOf(sets), overflows ? as_float : options);
    LibraryRun run(backend(), Ungrouped(sample.size()), sample, query, random());
    const std::string fault = run.Compare(
        {}, [&](Op op, int64_t /*index*/) { return oracle.Evaluate(op, overflows).value(); });
    if (!fault.empty())
      Report(core::MakePlan(query).value(), sample.recipe + "; " + run.label(), fault);
  }

  for (const Placement& placement : placements) {
    const PlacedSample placed(backend(), sample, placement);
    std::deque<Reduction> reductions;
    for (const OpSet& ops : sets) {
      reductions.emplace_back(sample, ops, options);
      if (overflows && std::ranges::count(ops, Op::kSum) > 0) {
        reductions.emplace_back(sample, ops, as_float);
      }
    }
    std::vector<core::BatchItem> tasks;
    tasks.reserve(reductions.size());
    for (Reduction& each : reductions) tasks.push_back(placed.Task(each.state, 0, sample.size()));
    RunTasks(tasks);
    for (const Reduction& each : reductions) Expect(each.state, oracle, placed.label());
  }
}

void ConformanceTest::Expect(const core::State& state, const Oracle& oracle,
                             const std::string& label) {
  const std::string fault = Compare(state, oracle);
  if (!fault.empty()) Report(state.plan(), label, fault);
}

void ConformanceTest::ExpectSameWords(const core::State& state, const core::State& other,
                                      const std::string& label) {
  const auto [left, right] = std::ranges::mismatch(state.words(), other.words());
  if (left == state.words().end()) return;
  Report(state.plan(), label,
         absl::StrFormat("  word %d of the states differs: %016x and %016x",
                         left - state.words().begin(), *left, *right));
}

void ConformanceTest::Report(const core::Plan& plan, const std::string& label,
                             const std::string& fault) {
  if (++faults_ > kMostFaultsShown) return;
  ADD_FAILURE() << label << "\n" << ShowPlan(plan) << "\n" << fault;
}

}  // namespace warpfold::test
