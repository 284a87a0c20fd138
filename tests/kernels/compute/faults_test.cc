// Bad requests, bad memory and bad data.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

#include "tests/kernels/compute/fixture.h"

namespace warpfold::test {
namespace {

using compute::Input;
using compute::Plan;
using compute::Request;
using compute::Role;
using ::testing::ElementsAre;
using ::testing::FieldsAre;

using Faults = LibraryTest;

TEST_P(Faults, BadRequestsNameTheirCause) {
  const Input floats(nullptr, DType::kF32);
  const Input keys(nullptr, DType::kI32);
  const auto expect = [&](const char* words, const std::function<void(Request&)>& spoil) {
    Request request{
        .ops = {Op::kSum}, .operands = {{Role::kA, floats, {4, 3}}}, .device = memory().device()};
    ASSERT_THAT(Plan::Make(request), IsOk());
    spoil(request);
    EXPECT_THAT(Plan::Make(request), IsRefused(words));
  };
  const auto adding = [](const compute::Operand& operand) {
    return [operand](Request& r) { r.operands.push_back(operand); };
  };
  expect("no operation", [](Request& r) { r.ops.clear(); });
  expect("sum twice", [](Request& r) { r.ops.push_back(Op::kSum); });
  expect("dot needs two arrays", [](Request& r) { r.ops = {Op::kDot}; });
  expect("result_dtype must be", [](Request& r) { r.options.result_dtype = DType::kI32; });
  expect("no operand with the role a", [](Request& r) { r.operands.clear(); });
  expect("must name its device", [](Request& r) { r.device.reset(); });
  expect("no axis may be negative", [](Request& r) { r.operands[0].shape[0] = -1; });
  expect("overflows", [](Request& r) { r.operands[0].shape[0] = INT64_MAX; });
  expect("the limit is 32", [](Request& r) { r.operands[0].shape.resize(33, 1); });
  expect("2 axes, but 1 strides", [](Request& r) { r.operands[0].strides = {1}; });
  expect("reach beyond", [](Request& r) { r.operands[0].strides = {INT64_MIN, 1}; });
  expect("only a filter", [](Request& r) { r.operands[0].max = 1.0; });
  expect("only keys", [](Request& r) { r.operands[0].constant = true; });
  expect("only a validity", [](Request& r) { r.operands[0].data = Input::Bits(nullptr); });
  expect("no axis 2", [](Request& r) { r.axes = {{2}}; });
  expect("block size", [](Request& r) { r.block = 0; });
  expect("only one of", [](Request& r) {
    r.axes = {{0}};
    r.block = 1;
  });
  expect("is for keys", [](Request& r) { r.groups = 3; });
  expect("role of an earlier one", adding({Role::kA, floats, {4, 3}}));
  expect("shapes differ", adding({Role::kB, floats, {3}}));
  expect("leading axes", adding({Role::kValidity, keys, {3}}));
  expect("leading axes", adding({Role::kKeys, keys, {1}}));
  expect("keys must be integers", adding({Role::kKeys, floats, {4}}));
  expect("keys need `groups`", adding({Role::kKeys, keys, {4}}));
  expect("no offsets", adding({Role::kOffsets, keys, {0}}));
  expect("must not be NaN",
         adding({.role = Role::kFilter, .data = floats, .shape = {4}, .min = NAN}));
  expect("too large", [&](Request& r) {
    r.operands.push_back({Role::kKeys, keys, {4}});
    r.groups = INT64_MAX;
  });
}

TEST_P(Faults, BadMemoryIsRefusedBeforeAnyWork) {
  const float* const x = memory().Copy<float>({1, 2, 3});
  auto* const sum = memory().Copy<double>({7});
  const Plan plan = Plan::Make({.ops = {Op::kSum}, .operands = {{Role::kA, x, {2}}}}).value();
  EXPECT_THAT(plan.Run({}, {sum}), IsRefused("1 operands, but there are 0 inputs"));
  EXPECT_THAT(plan.Run({x}, {}), IsRefused("1 operations, but there are 0 outputs"));
  EXPECT_THAT(plan.Run({sum}, {sum}), IsRefused("as f32, but its input is f64"));
  EXPECT_THAT(plan.Run({x}, {memory().New<float>()}),
              IsRefused("sum gives f64, but its output is f32"));
  EXPECT_THAT(plan.Run({{nullptr, DType::kF32}}, {sum}),
              IsRefused("operand 0 (a): its address is null"));
  EXPECT_THAT(plan.Run({{reinterpret_cast<const char*>(x) + 1, DType::kF32}}, {sum}),
              IsRefused("not aligned"));
  const size_t bytes = plan.scratch_bytes() - 1;
  EXPECT_THAT(plan.Run({x}, {sum}, {.scratch = memory().New<char>(bytes), .scratch_bytes = bytes}),
              IsRefused("bytes of scratch"));
  EXPECT_THAT(compute::Reduce(Op::kHistogram, x, 3, memory().New<int64_t>()),
              IsRefused("several results"));
  EXPECT_EQ(memory().Read(sum), 7);
}

TEST_P(Faults, OutputsMustLieApart) {
  const float* const x = memory().Copy<float>({1, 2, 3, 4});
  auto* const results = memory().New<double>(4);
  auto* const valid = memory().New<uint8_t>(4);
  const Plan plan =
      Plan::Make({.ops = {Op::kMean, Op::kMax}, .operands = {{Role::kA, x, {2, 2}}}, .axes = {{1}}})
          .value();
  EXPECT_THAT(plan.Run({x}, {{results, valid}, {results + 2, valid + 2}}), IsOk());
  EXPECT_THAT(plan.Run({x}, {{results, valid}, {results + 2, valid}}), IsRefused("overlap"));
  EXPECT_THAT(plan.Run({x}, {results + 1, results}), IsRefused("overlap"));
}

TEST_P(Faults, KeysDecideTheNumberOfGroupsOnlyWhereThatIsSafe) {
  const float* const x = memory().Copy<float>({1, 2, 3});
  Request request{
      .ops = {Op::kSum},
      .operands = {{Role::kA, x, {3}}, {Role::kKeys, memory().Copy<int32_t>({0, 1, 1000}), {3}}}};
  EXPECT_EQ(Plan::Make(request)->result_count(Op::kSum), 1001);
  EXPECT_THAT(Plan::Make(request)->word_count(), IsRefused("words need `groups`"));
  EXPECT_THAT(compute::Reduce(request, {memory().New<double>(2)}), IsRefused("need `groups` here"));
  request.operands.push_back({Role::kValidity, memory().Copy<uint8_t>({1, 1, 0}), {3}});
  EXPECT_THAT(Plan::Make(request), IsRefused("a null key may hold any number"));
}

TEST_P(Faults, WordsCarryAFaultToEveryProcess) {
  const float* const x = memory().Copy<float>({1, 2});
  const int32_t* const good = memory().Copy<int32_t>({0, 0});
  const int32_t* const bad = memory().Copy<int32_t>({0, 5});
  const Plan plan = Plan::Make({.ops = {Op::kSum},
                                .operands = {{Role::kA, x, {2}}, {Role::kKeys, good, {2}}},
                                .groups = 1})
                        .value();
  std::vector<int64_t> total(plan.word_count().value());
  auto* const sum = memory().New<double>();
  const auto add = [&](const int32_t* keys) {
    auto* const words = memory().New<int64_t>(total.size());
    EXPECT_EQ(plan.RunToWords({x, keys}, words).ok(), keys == good);
    std::ranges::transform(total, memory().Read(words, total.size()), total.begin(), std::plus());
    return plan.FinishWords(memory().Copy(total), {sum});
  };
  EXPECT_THAT(add(good), IsOk());
  EXPECT_EQ(memory().Read(sum), 3);
  EXPECT_THAT(add(bad), IsRefused("1 of the parts"));
}

TEST_P(Faults, ASumThatCannotOverflowHasNone) {
  const auto can_fault = [&](DType dtype, int64_t count) {
    return Plan::Make({.ops = {Op::kSum},
                       .operands = {{Role::kA, {nullptr, dtype}, {count}}},
                       .device = memory().device()})
        ->can_fault();
  };
  EXPECT_FALSE(can_fault(DType::kI32, 1 << 30));
  EXPECT_TRUE(can_fault(DType::kI32, int64_t{1} << 32));
  EXPECT_TRUE(can_fault(DType::kI64, 2));
}

TEST_P(Faults, ChunksMustFillTheShape) {
  const float* const x = memory().Copy<float>({1, 2, 3});
  auto* const sum = memory().New<double>();
  const Plan plan = Plan::Make({.ops = {Op::kSum}, .operands = {{Role::kA, x, {3}}}}).value();
  compute::ChunkedRun run = plan.Begin({sum}).value();
  EXPECT_THAT(run.Add({x}, 4), IsRefused("has 3 left"));
  EXPECT_THAT(run.Finish(), Fails(absl::StatusCode::kFailedPrecondition, "finished or failed"));
  run = plan.Begin({sum}).value();
  EXPECT_THAT(run.Add({x}, 2), IsOk());
  EXPECT_THAT(run.Finish(), IsRefused("lack 1 rows"));
  EXPECT_THAT(plan.Begin({sum}, {}, x), IsRefused("has no offsets"));
}

TEST_P(Faults, TheFirstFaultStaysUntilItIsCleared) {
  const float* const x = memory().Copy<float>({1, 2, 4, 8});
  const int64_t* const good = memory().Copy<int64_t>({1, 0, 1, 0});
  const int64_t* const bad = memory().Copy<int64_t>({1, int64_t{1} << 40, 0, -5});
  const int64_t* const worse = memory().Copy<int64_t>({2, 0, 0, 0});
  auto* const sums = memory().New<double>(2);
  Fault* const fault = memory().Copy(std::vector<Fault>(1));
  const Plan plan =
      Plan::Make({.ops = {Op::kSum}, .operands = {{Role::kA, x, {4}}, {Role::kKeys, good, {4}}}})
          .value();
  ASSERT_TRUE(plan.can_fault());
  ASSERT_THAT(plan.Run({x, good}, {sums}, {.fault = fault}), IsOk());
  EXPECT_THAT(plan.Explain(memory().Read(fault)), IsOk());

  for (const int64_t* const keys : {bad, worse, good})
    ASSERT_THAT(plan.Run({x, keys}, {sums}, {.fault = fault}), IsOk());
  EXPECT_THAT(memory().Read(fault), FieldsAre(Fault::Kind::kKey, 1, int64_t{1} << 40));
  EXPECT_THAT(plan.Explain(memory().Read(fault)), IsRefused("position 1 is 1099511627776"));
  EXPECT_THAT(memory().Read(sums, 2), ElementsAre(10, 5));
  // With no place for it, the call itself fails.
  EXPECT_THAT(plan.Run({x, worse}, {sums}), IsRefused("the key at position 0 is 2"));
}

TEST_P(Faults, BadOffsetsLeadNoKernelAstray) {
  const float* const x = memory().Copy(std::vector<float>(100'000, 1));
  auto* const results = memory().New<double>(2);
  for (const Op op : {Op::kSum, Op::kMedian, Op::kLogsumexp}) {
    const auto reduce = [&](const std::vector<int64_t>& offsets) {
      return compute::Reduce(
          {.ops = {op},
           .operands = {{Role::kA, x, {100'000}}, {Role::kOffsets, memory().Copy(offsets), {3}}}},
          {results});
    };
    EXPECT_THAT(reduce({0, 5, 100'000}), IsOk());
    EXPECT_THAT(reduce({-1, 5, 4}), IsRefused("position 0 is -1"));
    EXPECT_THAT(reduce({0, 90'000, 4}), IsRefused("position 2 is 4"));
    EXPECT_THAT(reduce({0, 100'001, INT64_MAX}), IsRefused("position 1 is 100001"));
  }
}

TEST_P(Faults, NanAndOverflow) {
  const double* const x = memory().Copy<double>({1, 2, NAN, NAN});
  const Request request{
      .ops = {Op::kMean}, .operands = {{Role::kA, x, {4}}}, .options = {.nan = NanPolicy::kError}};
  EXPECT_THAT(compute::Reduce(request, {memory().New<double>()}), IsRefused("NaN at position 2"));
  const int64_t* const large = memory().Copy<int64_t>({INT64_MAX, 1});
  EXPECT_THAT(compute::Reduce(Op::kSum, large, 2, memory().New<int64_t>()),
              Fails(absl::StatusCode::kOutOfRange, "the sum does not fit"));
}

TEST(Plans, AnEmptyArrayNeedsNoAddress) {
  const std::vector<double> none;
  const Plan plan =
      Plan::Make({.ops = {Op::kSum}, .operands = {{Role::kA, none.data(), {none.size()}}}}).value();
  double sum = 7;
  EXPECT_THAT(plan.Run({none.data()}, {&sum}), IsOk());
  EXPECT_EQ(sum, 0);
}

WARPFOLD_ON_EACH_BACKEND(Faults);

}  // namespace
}  // namespace warpfold::test
