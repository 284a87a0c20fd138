#include "tests/conformance/group_harness.h"

#include <algorithm>
#include <set>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "kernels/core/status_macros.h"

namespace warpfold::test {
namespace {

using core::Memory;
using core::Op;
using core::Verdict;

Array Slice(const Array& array, int64_t begin, int64_t end) {
  return {array.dtype, {array.patterns.begin() + begin, array.patterns.begin() + end}};
}

// The number of rows does not follow from that of the elements if a row is empty, and keys of rank
// 0 have no rows.
bool CanBeOpen(const Arrangement& input) {
  const auto* keys = std::get_if<core::ByKeys>(&input.grouping);
  return !input.shape.empty() && Elements(input.shape, 1) > 0 &&
         (keys == nullptr || keys->rank > 0);
}

std::string Label(const Arrangement& input, const Sample& sample, const Feed& feed) {
  return absl::StrCat(sample.recipe, "; ", input.Describe(), feed.open ? ", open; " : "; ",
                      feed.longest == 0 ? "one chunk" : absl::StrCat("chunks up to ", feed.longest),
                      feed.memory == Memory::kHost ? " on the host" : " on the device");
}

}  // namespace

void GroupTest::SetUp() {
  ConformanceTest::SetUp();
  if (IsSkipped() || HasFatalFailure()) return;
  SetLimit(int64_t{24} << 30);
  for (auto& lane : lanes_) lane = backend().NewLane().value();
}

void GroupTest::TearDown() {
  if (budget_) {
    EXPECT_EQ(budget_->used(), 0) << "A lease outlived its reduction";
  }
}

void GroupTest::Use(std::unique_ptr<core::Backend> other) {
  for (auto& lane : lanes_) lane = other->NewLane().value();
  other_ = std::move(other);
}

int64_t GroupTest::Window(int64_t columns) const {
  const core::GroupTuning& tuning = target().info().groups;
  return columns == 1 ? tuning.window : tuning.wide_window;
}

Feeds GroupTest::UsualFeeds(const Arrangement& input, int64_t chunks) {
  const Memory memory = Between(random(), 0, 1) == 0 ? Memory::kHost : Memory::kDevice;
  return {{.memory = Memory::kDevice},
          {.memory = memory, .longest = 2 * input.size() / chunks + 1, .open = true}};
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

Finished GroupTest::Start(const core::Query& query, const Shape& shape,
                          const core::Grouping& grouping) {
  auto plan = core::GroupedPlan::Make(query, shape, grouping);
  if (!plan.ok()) return plan.status();
  return core::GroupedReduction::Create(target(), *budget_, *std::move(plan));
}

absl::Status GroupTest::Add(core::GroupedReduction& reduction, const Arrangement& input,
                            const Sample& sample, int64_t begin, int64_t end, Memory memory) {
  const auto offset = [&](const Array& array) {
    const int unit = memory == Memory::kHost ? 1 : core::Info(array.dtype).bytes;
    return unit * static_cast<int>(std::max<int64_t>(Between(random(), -3, 3), 0));
  };
  Sample part{.a = Slice(sample.a, begin, end)};
  if (sample.b) part.b = Slice(*sample.b, begin, end);
  const PlacedSample values(target(), part, {memory, offset(part.a), part.b ? offset(*part.b) : 0});

  std::optional<PlacedSample> keys;
  if (const auto* by = std::get_if<core::ByKeys>(&input.grouping); by != nullptr && begin < end) {
    const int64_t columns = Elements(input.shape, by->rank);
    const auto first = input.keys.begin();
    const Sample touched{
        .a = {by->dtype, {first + begin / columns, first + (end - 1) / columns + 1}}};
    keys.emplace(target(), touched, Placement{memory, offset(touched.a)});
  }
  return reduction.Add(NextLane(), {.a = values.a(),
                                    .b = values.b(),
                                    .keys = keys ? keys->a() : nullptr,
                                    .count = end - begin,
                                    .memory = memory});
}

Finished GroupTest::Reduce(const Arrangement& input, const Sample& sample, const OpSet& ops,
                           const core::Options& options, const Feed& feed) {
  Shape shape = input.shape;
  if (feed.open && CanBeOpen(input)) shape[0] = core::kOpenExtent;
  Finished reduction = Start(QueryFor(sample, ops, options), shape, input.grouping);
  if (!reduction.ok()) return reduction;
  for (int64_t begin = 0; begin < sample.size();) {
    const int64_t length = feed.longest == 0 ? sample.size() : Between(random(), 0, feed.longest);
    const int64_t end = std::min(begin + length, sample.size());
    WARPFOLD_RETURN_IF_ERROR(Add(**reduction, input, sample, begin, end, feed.memory));
    begin = end;
  }
  WARPFOLD_RETURN_IF_ERROR((*reduction)->Finish(NextLane()));
  return reduction;
}

void GroupTest::Check(const Arrangement& input, const Sample& sample, const OpSets& sets,
                      const core::Options& options, Feeds feeds) {
  ASSERT_EQ(sample.size(), input.size());
  if (feeds.empty()) feeds = UsualFeeds(input);
  std::set<Op> all;
  for (const OpSet& ops : sets) all.insert(ops.begin(), ops.end());
  const GroupOracle oracle(input, sample, all, options);

  const auto check = [&](const OpSet& ops, const core::Options& with, const Feed& feed) {
    const core::Plan plan = core::MakePlan(QueryFor(sample, ops, with)).value();
    const std::string fault = Compare(Reduce(input, sample, ops, with, feed), plan, oracle);
    if (!fault.empty()) Report(plan, Label(input, sample, feed), fault);
  };
  core::Options as_float = options;
  as_float.as_float = true;
  for (const OpSet& ops : sets) {
    for (const Feed& feed : feeds) {
      check(ops, options, feed);
      // An integer sum that overflows would hide the other results.
      if (oracle.overflows() && std::ranges::count(ops, Op::kSum) > 0) check(ops, as_float, feed);
    }
  }
}

std::string GroupTest::Compare(const Finished& reduction, const core::Plan& plan,
                               const GroupOracle& oracle) {
  const bool as_float = plan.layout.options.as_float;
  if (const std::optional<int64_t> index = oracle.RefusedNan()) {
    return CompareError(reduction.status(), absl::StatusCode::kInvalidArgument,
                        absl::StrCat(*index));
  }
  if (oracle.overflows() && !as_float && std::ranges::count(plan.ops, Op::kSum) > 0) {
    return CompareError(reduction.status(), absl::StatusCode::kOutOfRange, "sum");
  }
  if (!reduction.ok()) return "  failed: " + reduction.status().ToString();
  return CompareResults(**reduction, oracle.result_shape(),
                        [&](Op op, int64_t group) { return oracle.Evaluate(op, group, as_float); });
}

std::string GroupTest::CompareResults(core::GroupedReduction& reduction, const Shape& shape,
                                      const std::function<core::Result(Op, int64_t)>& expected) {
  if (reduction.plan().result_shape() != shape) {
    return absl::StrCat("  expected the shape [", absl::StrJoin(shape, ", "), "], got [",
                        absl::StrJoin(reduction.plan().result_shape(), ", "), "]");
  }
  const core::Plan& plan = reduction.plan().plan();
  const int64_t groups = Elements(shape);
  const Op in_two_pieces = AnyOf(plan.ops);
  std::string fault;
  for (const Op op : plan.ops) {
    std::vector<uint64_t> values(groups, 0xdeadbeef);
    std::vector<Verdict> verdicts(groups, Verdict::kUndecided);
    const auto read = [&](int64_t first, int64_t count) {
      return reduction.Read(NextLane(), op, first, std::span(values).subspan(first, count),
                            std::span(verdicts).subspan(first, count));
    };
    const int64_t cut = op == in_two_pieces ? Between(random(), 0, groups) : 0;
    absl::Status status = read(cut, groups - cut);
    if (status.ok() && cut > 0) status = read(0, cut);
    if (!status.ok()) return "  failed to read: " + status.ToString();

    const core::DType dtype = core::ResultType(op, plan.layout);
    for (int64_t group = 0; group < groups; ++group) {
      const core::Result want = expected(op, group);
      const core::Result got{op, dtype, values[group], verdicts[group] == Verdict::kValid};
      if (got == want && (got.valid || verdicts[group] == Verdict::kNull)) continue;
      absl::StrAppend(&fault, "  group ", group, ": expected ", Show(want), ", got ", Show(got),
                      " with verdict ", static_cast<int>(verdicts[group]), "\n");
      break;
    }
  }
  return fault;
}

}  // namespace warpfold::test
