#include "tests/kernels/conformance/group_harness.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "kernels/types/status_macros.h"
#include "tests/kernels/conformance/library_run.h"

namespace warpfold::test {
namespace {

using core::Verdict;

// The number of rows does not follow from that of the elements if a row is empty, and keys of rank
// 0 have no rows.
bool CanBeOpen(const Arrangement& input) {
  const core::ByKeys* keys = input.by_keys();
  return !input.shape.empty() && Elements(input.shape, 1) > 0 &&
         (keys == nullptr || keys->rank > 0);
}

std::string Label(const Arrangement& input, const Sample& sample, const Feed& feed) {
  std::string label =
      absl::StrCat(sample.recipe, "; ", input.Describe(), feed.open ? ", open; " : "; ",
                   feed.longest == 0 ? "one chunk" : absl::StrCat("chunks up to ", feed.longest),
                   ", ", feed.memory.Describe(), feed.resident ? ", resident" : "",
                   feed.sorted ? ", sorted keys" : "");
  if (sample.filter) absl::StrAppend(&label, "; ", sample.filter->Describe());
  if (sample.size() <= 16) {
    absl::StrAppend(&label, "\nthe bits of a:");
    for (const uint64_t x : sample.a.patterns) absl::StrAppend(&label, " ", absl::Hex(x));
  }
  return label;
}

// Names one of the values of an operation that has `width` of them for each group.
std::string Locate(const core::Plan& plan, Op op, int64_t index, int64_t width) {
  if (op == Op::kHistogramEdges) return absl::StrCat("edge ", index);
  std::string place = absl::StrCat("group ", index / width);
  if (width > 1) absl::StrAppend(&place, ", entry ", index % width);
  if (op == Op::kQuantile) absl::StrAppendFormat(&place, ", q %.17g", plan.order.q[index % width]);
  return place;
}

// If the data has a fault, says what is wrong with the status, or nothing.
std::optional<std::string> CompareRefusal(const absl::Status& status, const core::Plan& plan,
                                          const GroupOracle& oracle) {
  if (const std::optional<int64_t> index = oracle.RefusedNan()) {
    return CompareError(status, absl::StatusCode::kInvalidArgument, absl::StrCat(*index));
  }
  if (oracle.overflows() && !plan.layout.options.as_float &&
      std::ranges::count(plan.ops, Op::kSum) > 0) {
    return CompareError(status, absl::StatusCode::kOutOfRange, "sum");
  }
  return std::nullopt;
}

}  // namespace

int64_t GeneratorGroups() { return (std::ssize(Generators()) + 1) / 2 * 2; }

void GroupTest::SetUp() {
  ConformanceTest::SetUp();
  if (IsSkipped() || HasFatalFailure()) return;
  SetLimit(int64_t{24} << 30);
  for (auto& worker : workers_) worker = backend().NewWorker().value();
}

void GroupTest::TearDown() {
  if (budget_) {
    EXPECT_EQ(budget_->used(), 0) << "A lease outlived its reduction";
  }
}

void GroupTest::Use(std::unique_ptr<core::Backend> other) {
  for (auto& worker : workers_) worker = other->NewWorker().value();
  other_ = std::move(other);
}

int64_t GroupTest::Window(int64_t columns) const {
  const core::GroupTuning& tuning = target().info().groups;
  return columns == 1 ? tuning.window : tuning.wide_window;
}

std::vector<Arrangement> GroupTest::GroupingsAndWhole(int64_t groups, int64_t length) {
  std::vector<Arrangement> inputs = EachGrouping(groups, length, random());
  inputs.push_back({{groups, length}, core::Whole{}});
  return inputs;
}

Memories GroupTest::AnyMemories() {
  return {AnyOf(kMemories), AnyOf(kMemories), AnyOf(kMemories), AnyOf(kMemories)};
}

std::vector<int64_t> GroupTest::AnyKeys(int64_t count, int64_t groups) {
  std::vector<int64_t> keys(count);
  for (int64_t& key : keys) key = Between(random(), 0, groups - 1);
  return keys;
}

Feeds GroupTest::UsualFeeds(const Arrangement& input, int64_t chunks) {
  Feeds feeds = {{.memory = Memory::kDevice}};
  if (input.by_keys() != nullptr && input.size() <= 50'000) feeds.push_back(kGather);
  feeds.push_back(
      {.memory = AnyMemories(), .longest = 2 * input.size() / chunks + 1, .open = true});
  return feeds;
}

Feeds GroupTest::MixedFeeds(const Arrangement& input) {
  const int64_t longest = input.size() / 2 + 1;
  const bool sorted = input.by_keys() != nullptr && Between(random(), 0, 1) == 0;
  return {sorted ? kGather : kResident,
          {.memory = AnyMemories(), .longest = longest, .resident = true},
          {.memory = AnyMemories(), .longest = longest, .open = true}};
}

Sample GroupTest::DrawGroups(const Arrangement& input, Recipe recipe) {
  const std::string_view generator = recipe.generator;
  // Rows outside every group would spoil any result that took them in.
  recipe.generator = "half NaN and infinities";
  recipe.size = input.size();
  Sample sample = Draw(recipe);
  sample.recipe =
      absl::StrCat(std::string(generator.empty() ? "each generator" : generator), " by group");
  const int64_t first = Between(random(), 0, std::ssize(Generators()) - 1);
  FillGroups(input, sample, [&](int64_t group, int64_t size) {
    recipe.generator =
        generator.empty() ? Generators()[(first + group) % Generators().size()] : generator;
    recipe.relation = AnyOf(kRelations);
    recipe.size = size;
    return Draw(recipe);
  });
  return sample;
}

Sample GroupTest::DrawPeriodic(Recipe recipe, int64_t period) {
  const int64_t size = std::exchange(recipe.size, period);
  Sample sample = Draw(recipe);
  absl::StrAppend(&sample.recipe, ", period ", period);
  const auto extend = [&](std::vector<uint64_t>& patterns) {
    patterns.resize(size);
    for (int64_t i = period; i < size; ++i) patterns[i] = patterns[i - period];
  };
  extend(sample.a.patterns);
  if (sample.b) extend(sample.b->patterns);
  return sample;
}

Sample GroupTest::Filtered(const Arrangement& input, Sample sample) {
  const int64_t most = std::ssize(input.shape);
  const auto rank = static_cast<int>(Between(random(), std::min<int64_t>(most, 1), most));
  const int64_t columns = std::max<int64_t>(Elements(input.shape, rank), 1);
  sample.filter = AnyFilter(AnyOf(core::kDTypes).dtype, input.size() / columns, columns, random());
  return sample;
}

absl::StatusOr<std::unique_ptr<core::SortedKeys>> GroupTest::Sort(const Arrangement& input) {
  const core::ByKeys& by = *input.by_keys();
  const auto offset = static_cast<int>(core::Info(by.dtype).bytes * Between(random(), 0, 1));
  const PlacedArray keys(target(), {by.dtype, {input.keys.begin(), input.keys.end()}},
                         Memory::kDevice, offset);
  return core::SortedKeys::Make(target(), *budget_, NextWorker(), by, keys.At(0).address(),
                                std::ssize(input.keys));
}

Finished GroupTest::Start(const core::Query& query, const Shape& shape,
                          const core::Grouping& grouping, core::ReductionOptions options) {
  auto plan = core::GroupedPlan::Make(query, shape, grouping);
  if (!plan.ok()) return plan.status();
  return core::Reduction::Create(target(), *budget_, *std::move(plan), std::move(options));
}

Finished GroupTest::Reduce(const Arrangement& input, const Sample& sample, const core::Query& query,
                           const Feed& feed, core::ReductionOptions options) {
  Shape shape = input.shape;
  if (feed.open && CanBeOpen(input)) shape[0] = kUnknownLength;
  std::optional<PlacedInput> placed;
  if (feed.resident) {
    placed.emplace(target(), input, sample, 0, sample.size(), feed.memory, random());
    options.resident = placed->Chunk(0, sample.size());
  }
  if (feed.sorted) {
    auto sorted = Sort(input);
    if (!sorted.ok()) return sorted.status();
    options.sorted_keys = *std::move(sorted);
  }
  Finished reduction = Start(query, shape, input.grouping, std::move(options));
  if (!reduction.ok()) return reduction;
  for (int64_t begin = 0; begin < sample.size();) {
    const int64_t length = feed.longest == 0 ? sample.size() : Between(random(), 0, feed.longest);
    const int64_t end = std::min(begin + length, sample.size());
    if (!feed.resident) placed.emplace(target(), input, sample, begin, end, feed.memory, random());
    WARPFOLD_RETURN_IF_ERROR((*reduction)->Add(NextWorker(), placed->Chunk(begin, end)));
    if (!feed.resident) placed.reset();
    begin = end;
  }
  WARPFOLD_RETURN_IF_ERROR((*reduction)->Finish(NextWorker()));
  return reduction;
}

void GroupTest::Check(const Arrangement& input, const Sample& sample, const OpSets& sets,
                      const core::ReducerOptions& options, Feeds feeds,
                      const core::OrderOptions& order) {
  ASSERT_EQ(sample.size(), input.size());
  if (feeds.empty()) feeds = UsualFeeds(input);
  std::set<Op> all;
  for (const OpSet& ops : sets) all.insert(ops.begin(), ops.end());
  const GroupOracle oracle(input, sample, all, options, order);
  const Reference reference(input, sample, all, options.nan, random());

  const auto check = [&](const OpSet& ops, const core::ReducerOptions& with, const Feed& feed) {
    const core::Query query = QueryFor(sample, ops, with, order);
    const core::Plan plan = core::MakePlan(query).value();
    const std::string fault = Compare(Reduce(input, sample, query, feed), plan, oracle, reference);
    if (!fault.empty()) Report(plan, Label(input, sample, feed), fault);
  };
  core::ReducerOptions as_float = options;
  as_float.as_float = true;
  const auto check_library = [&](const OpSet& ops, const core::ReducerOptions& with) {
    const core::Query query = QueryFor(sample, ops, with, order);
    LibraryRun run(backend(), input, sample, query, random());
    const core::Plan plan = core::MakePlan(query).value();
    const auto expected = [&](Op op, int64_t index) {
      return reference.Pin(oracle.Evaluate(op, index, with.as_float), index);
    };
    const std::optional<std::string> refusal = CompareRefusal(run.status(), plan, oracle);
    const std::string fault = refusal ? *refusal : run.Compare(oracle.result_shape(), expected);
    if (!fault.empty())
      Report(plan, absl::StrCat(Label(input, sample, {}), "\n", run.label()), fault);
  };
  for (const OpSet& ops : sets) {
    check_library(ops, options);
    if (oracle.overflows() && std::ranges::count(ops, Op::kSum) > 0) check_library(ops, as_float);
    for (const Feed& feed : feeds) {
      check(ops, options, feed);
      // An integer sum that overflows would hide the other results.
      if (oracle.overflows() && std::ranges::count(ops, Op::kSum) > 0) check(ops, as_float, feed);
    }
  }
}

std::string GroupTest::Compare(const Finished& reduction, const core::Plan& plan,
                               const GroupOracle& oracle, const Reference& reference) {
  const bool as_float = plan.layout.options.as_float;
  if (const auto refusal = CompareRefusal(reduction.status(), plan, oracle)) return *refusal;
  if (!reduction.ok()) return "  failed: " + reduction.status().ToString();
  return CompareResults(**reduction, oracle.result_shape(), [&](Op op, int64_t index) {
    return reference.Pin(oracle.Evaluate(op, index, as_float), index);
  });
}

std::string GroupTest::CompareResults(core::Reduction& reduction, const Shape& shape,
                                      const std::function<Expected(Op, int64_t)>& expected) {
  const core::Plan& plan = reduction.plan().plan();
  const Op in_two_pieces = AnyOf(plan.ops);
  std::string fault;
  for (const Op op : plan.ops) {
    const Shape value_shape = ValueShape(op, shape, plan.order);
    if (reduction.plan().result_shape() != shape ||
        reduction.plan().ResultShape(op) != value_shape) {
      return absl::StrFormat("  expected groups [%s] and %s [%s], got [%s] and [%s]",
                             absl::StrJoin(shape, ", "), std::string(core::Info(op).name),
                             absl::StrJoin(value_shape, ", "),
                             absl::StrJoin(reduction.plan().result_shape(), ", "),
                             absl::StrJoin(reduction.plan().ResultShape(op), ", "));
    }
    const int64_t size = Elements(value_shape);
    std::vector<uint64_t> values(size, 0xdeadbeef);
    std::vector<Verdict> verdicts(size, Verdict::kUndecided);
    const auto read = [&](int64_t first, int64_t count) {
      return reduction.Read(NextWorker(), op, first, std::span(values).subspan(first, count),
                            std::span(verdicts).subspan(first, count));
    };
    const int64_t cut = op == in_two_pieces ? Between(random(), 0, size) : 0;
    absl::Status status = read(cut, size - cut);
    if (status.ok() && cut > 0) status = read(0, cut);
    if (!status.ok()) return "  failed to read: " + status.ToString();

    const DType dtype = core::ResultType(op, plan.layout);
    int64_t wrong = 0;
    for (int64_t i = 0; i < size; ++i) {
      const core::Result got{op, dtype, values[i], verdicts[i] == Verdict::kValid};
      const std::string difference = CompareValue(got, expected(op, i));
      if (difference.empty() && (got.valid || verdicts[i] == Verdict::kNull)) continue;
      if (++wrong > 2) continue;
      absl::StrAppend(&fault, "  ",
                      Locate(plan, op, i, size / std::max<int64_t>(Elements(shape), 1)), ": ",
                      difference, " with verdict ", static_cast<int>(verdicts[i]), "\n");
    }
    if (wrong > 0) absl::StrAppend(&fault, "    (", wrong, " of ", size, " values differ)\n");
  }
  return fault;
}

int64_t GroupTest::LeastLimit(const core::Query& query, const Arrangement& input) {
  for (int64_t least = INT64_MAX;;) {
    SetLimit(least - 1);
    const auto held = Start(query, input.shape, input.grouping);
    if (!held.ok()) return least;
    least = budget().used();
  }
}

void GroupTest::ExpectExhausted(const absl::Status& status) {
  EXPECT_EQ(
      CompareError(status, absl::StatusCode::kResourceExhausted, absl::StrCat(budget().limit())),
      "");
  bool names_a_size = false;
  for (const auto word : absl::StrSplit(status.message(), ' ')) {
    int64_t bytes = 0;
    names_a_size |= absl::SimpleAtoi(word, &bytes) && bytes > budget().limit();
  }
  EXPECT_TRUE(names_a_size) << status;
  EXPECT_EQ(budget().used(), 0);
}

}  // namespace warpfold::test
