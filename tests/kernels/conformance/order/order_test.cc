// The order statistics, prod and logsumexp with every type, policy, filter and grouping.

#include <algorithm>
#include <cmath>
#include <span>
#include <string_view>
#include <vector>

#include "kernels/cuda/runtime/cuda_backend.h"
#include "tests/kernels/conformance/order/order_harness.h"

namespace warpfold::test {
namespace {

using core::ByKeys;
using core::Whole;

class Order : public OrderTest {
 protected:
  NanPolicy KeepOrSkip() { return kNanPolicies.at(Between(random(), 0, 1)); }

  void CheckAll(const Arrangement& input, const Sample& sample) {
    CheckOrder(input, sample, OrderOps(), AnyOrder(), KeepOrSkip());
  }

  void CheckShape(const Arrangement& input) {
    CheckAll(input, Values("normal", AnyOf(kKernelTypes), input.size()));
  }
};
using OrderLarge = Order;
using OrderOnGpu = Order;
WARPFOLD_ON_EACH_BACKEND(Order);
WARPFOLD_ON_EACH_BACKEND(OrderLarge);
WARPFOLD_ON_THE_GPU(OrderOnGpu);

TEST_P(Order, EachOperationAlone) {
  OpSets sets;
  for (const Op op : OrderOps()) sets.push_back({op});
  for (const Arrangement& input :
       {Ungrouped(300), Segmented({5, 0, 40}, 2, 1), Keyed(AnyKeys(50, 4), 5)}) {
    Check(input, Values("normal", DType::kF32, input.size()), sets, {},
          {kResident, {.longest = 200, .open = true}}, AnyOrder());
  }
}

TEST_P(Order, EveryType) {
  for (const auto& type : core::kDTypes) {
    CheckBothWays(Values("wide", type.dtype, 300), OrderOps(), AnyOrder());
  }
}

TEST_P(Order, EveryGroupingWithAndWithoutAFilter) {
  for (const Arrangement& input : GroupingsAndWhole(GeneratorGroups(), 6)) {
    const Sample sample = DrawGroups(input, {.a = AnyOf(kKernelTypes)});
    CheckAll(input, sample);
    CheckAll(input, Filtered(input, sample));
  }
}

TEST_P(Order, BesideOrdinaryOperations) {
  for (const Arrangement& input : GroupingsAndWhole(4, 6)) {
    const Sample sample = DrawGroups(input, {.a = AnyOf(kKernelTypes), .b = DType::kF32});
    OpSet ops = Everything(true) + OrderOps();
    std::shuffle(ops.begin(), ops.end(), random());
    CheckOrder(input, Between(random(), 0, 1) == 0 ? sample : Filtered(input, sample), ops,
               AnyOrder(), KeepOrSkip());
  }
}

// Under `skip` a NaN in b takes its partner out, also from the default range. Otherwise it is none
// of these operations' business.
TEST_P(Order, NanInTheSecondArray) {
  for (const Arrangement& input : {Ungrouped(200), Keyed(AnyKeys(100, 5), 5, 2)}) {
    Sample sample = Values("normal", DType::kF64, input.size());
    sample.b = Values("half NaN", DType::kF16, input.size()).a;
    sample.a.patterns[7] = Format(DType::kF64).Encode(1e6);
    sample.b->patterns[7] = Format(DType::kF16).Encode(NAN);
    for (const NanPolicy nan : kNanPolicies) {
      CheckOrder(input, sample, OrderOps() + OpSet{Op::kDot}, {.q = {0, 0.3, 1}, .k = 4}, nan);
      CheckOrder(input, sample, OrderOps(), {.q = {0, 0.3, 1}, .k = 4}, nan);
    }
  }
}

TEST_P(Order, EmptyInputsAndGroups) {
  for (const Arrangement& input : {Ungrouped(0),
                                   Arrangement{{}, Whole{}},
                                   {{3, 0}, ByAxes{{1}}},
                                   {{0, 3}, ByAxes{{1}}},
                                   {{0, 3}, ByAxes{{0}}},
                                   {{0}, ByBlock{4}},
                                   {{9}, core::ByOffsets{{4}}},
                                   Segmented({0, 0}, 2, 3),
                                   Segmented({0, 2, 0, 0, 1, 0}, 1, 2),
                                   Keyed({}, 0),
                                   Keyed({}, 3, 2),
                                   Keyed({3, 1, 3}, 6)}) {
    CheckShape(input);
  }
  Sample dropped = Values("normal", DType::kI32, 50);
  dropped.filter = {{}, std::vector<uint64_t>(50)};
  CheckBothWays(dropped, OrderOps(), {.q = {0.5}, .k = 2});
  CheckBothWays(Values("all NaN", DType::kF32, 50), OrderOps(), {.q = {0.5}, .k = 2},
                NanPolicy::kSkip);
}

// Positions count in their own way in each of these.
TEST_P(Order, OddShapes) {
  for (const Arrangement& input : {Arrangement{{2, 3, 2, 3, 2}, ByAxes{{4, 0, -3}}},
                                   {{3, 4, 5}, ByAxes{{1}}},
                                   {{3, 4}, ByAxes{}},
                                   {{3, 4}, ByAxes{{1, 0}}},
                                   {{7, 11}, ByBlock{10}},
                                   {{7, 11}, ByBlock{100}},
                                   Segmented({9}, 1, 4),
                                   Keyed({0, 0, 0}, 1),
                                   {{5, 4, 3}, ByKeys{DType::kU8, 2, 6}, AnyKeys(20, 6)},
                                   {{7, 5}, ByKeys{.rank = 0, .groups = 2}, {1}}}) {
    CheckShape(input);
  }
}

// A product has a state, as the ordinary operations do.
TEST_P(Order, KeptStates) {
  const OpSet ops = {Op::kCount, Op::kMean, Op::kMax, Op::kVar, Op::kProd};
  for (const Arrangement& input : GroupingsAndWhole(6, 40)) {
    const Sample sample = Filtered(input, DrawGroups(input, {.a = AnyOf(kKernelTypes)}));
    const GroupOracle oracle(input, sample, {ops.begin(), ops.end()}, {});
    const Reference reference(input, sample, {Op::kProd}, NanPolicy::kPropagate, random());
    const auto reduction = Reduce(input, sample, QueryFor(sample, ops, {}),
                                  AnyOf(MixedFeeds(input)), {.keep_states = true})
                               .value();
    const core::Plan& plan = reduction->plan().plan();
    const int64_t groups = Elements(oracle.result_shape());
    const int64_t first = groups / 3;
    std::vector<core::Word> words((groups - first) * plan.layout.words);
    ASSERT_EQ(reduction->ReadStates(NextWorker(), first, words), absl::OkStatus());
    for (int64_t group = first; group < groups; ++group) {
      core::State state(plan);
      state.Merge(std::span(words).subspan((group - first) * plan.layout.words, plan.layout.words));
      const std::vector<core::Result> results = state.Finalize().value();
      for (const core::Result& got : results) {
        EXPECT_EQ(CompareValue(got, reference.Pin(oracle.Evaluate(got.op, group, false), group)),
                  "")
            << input.Describe() << ", group " << group;
      }
    }
  }
}

TEST_P(OrderLarge, EveryTypeGeneratorAndPolicyWhole) {
  for (const auto& type : core::kDTypes) {
    for (const std::string_view generator : Generators()) {
      const Arrangement input = Ungrouped(Between(random(), 1, 1500));
      Sample sample = Values(generator, type.dtype, input.size());
      if (Between(random(), 0, 3) == 0) sample = Filtered(input, sample);
      const bool has_nan = generator.find("NaN") != std::string_view::npos;
      for (const NanPolicy nan : kNanPolicies) {
        if (!has_nan && nan != NanPolicy::kPropagate) continue;
        Check(input, sample, {OrderOps()}, {.nan = has_nan ? nan : AnyOf(kNanPolicies)},
              {AnyOf(MixedFeeds(input))}, AnyOrder());
      }
    }
  }
}

TEST_P(OrderLarge, EveryTypeGeneratorAndPolicyInGroups) {
  for (const auto& type : core::kDTypes) {
    for (const Arrangement& input :
         GroupingsAndWhole(GeneratorGroups(), Between(random(), 1, 40))) {
      Sample sample = DrawGroups(input, {.a = type.dtype});
      if (Between(random(), 0, 2) == 0) sample = Filtered(input, sample);
      for (const NanPolicy nan : kNanPolicies) {
        Check(input, sample, {OrderOps()}, {.nan = nan}, {AnyOf(MixedFeeds(input))}, AnyOrder());
      }
    }
  }
}

TEST_P(OrderLarge, AroundWarpsBlocksAndWindows) {
  for (const int64_t edge : {2, 32, 256, 1024, 4096, 65'536}) {
    for (const int64_t length : {edge - 1, edge, edge + 1}) {
      CheckShape(Ungrouped(length));
      CheckShape(AnyOf(EachGrouping(length < 600 ? 34 : 2, length, random())));
    }
  }
}

TEST_P(OrderLarge, ManyGroupsAndSkewedOnes) {
  CheckShape({{20'011, 3}, ByAxes{{1}}});
  CheckShape({{3, 20'011}, ByAxes{{0}}});
  CheckShape(Keyed(AnyKeys(50'000, 70'000), 70'000, 1, DType::kI32));
  CheckShape(Keyed(AnyKeys(30'000, 3), 3, 2, DType::kU8));
  CheckShape(Segmented({1, 0, 70'000, 2, 33, 0, 5000, 1}, 1, 100));
}

TEST_P(OrderOnGpu, WithNoMemoryPool) {
  Use(cuda::NewBackend({.memory_pool = false}).value());
  for (const Arrangement& input : GroupingsAndWhole(4, 300)) {
    CheckOrder(input, Values("normal", DType::kF64, input.size()), OrderOps() + OpSet{Op::kVar},
               AnyOrder());
  }
  EXPECT_EQ(target().Allocate(2 * target().info().memory_bytes).status().code(),
            absl::StatusCode::kResourceExhausted);
  EXPECT_EQ(target().Probe().status(), absl::OkStatus());
}

TEST_P(OrderOnGpu, TheSmallestStagingBuffer) {
  Use(cuda::NewBackend({.staging_bytes = cuda::kMinStagingBytes}).value());
  for (const Arrangement& input : {Ungrouped(40'003), Keyed(AnyKeys(10'000, 5), 5, 3)}) {
    const Sample sample = Filtered(input, Values("normal", DType::kF64, input.size()));
    Check(input, sample, {OrderOps()}, {}, {{}, {.memory = Memory::kReader, .open = true}},
          AnyOrder());
  }
}

}  // namespace
}  // namespace warpfold::test
