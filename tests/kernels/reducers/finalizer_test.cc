// What the conformance suite cannot see from outside: that the quick finalizer does decide ordinary
// data, and that the exact one stays inside its arena.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <functional>
#include <random>
#include <vector>

#include "kernels/reducers/plan.h"
#include "kernels/reducers/totals.h"
#include "kernels/reducers/update.h"

namespace warpfold::core {
namespace {

Plan PlanForEverything() {
  Query query{.b = DType::kF64};
  for (const OpInfo& row : kOps) {
    if (row.method == Method::kState) query.ops.push_back(row.op);
  }
  return MakePlan(query).value();
}

std::vector<Word> StateOf(const Layout& layout, const std::vector<double>& a,
                          const std::vector<double>& b) {
  std::vector<Word> state(layout.words);
  for (int i = 0; i < std::ssize(a); ++i) {
    AllReducers::ForEach(layout.reducers, [&]<class R>(R) {
      AddPair<R, Exclusive>(layout, {state.data()}, Real<double>{a[i]}, Real<double>{b[i]}, i);
    });
  }
  return state;
}

// How many results of random groups the quick finalizer leaves undecided. The others must be right.
template <class Draw>
int CountUndecided(int size, Draw draw) {
  const Plan plan = PlanForEverything();
  int undecided = 0;
  for (int group = 0; group < 2000; ++group) {
    std::vector<double> a(size);
    std::vector<double> b(size);
    std::ranges::generate(a, std::ref(draw));
    std::ranges::generate(b, std::ref(draw));
    const std::vector<Word> state = StateOf(plan.layout, a, b);
    const QuickTotals totals{{plan.layout, {state.data()}}};
    for (const Op op : plan.ops) {
      Arena arena;
      const Outcome exact = FinalizeExactly(op, plan.layout, {state.data()}, arena);
      const Outcome quick = Finalizer(plan.layout, totals)(op);
      if (quick.verdict == Verdict::kUndecided) {
        ++undecided;
      } else {
        EXPECT_EQ(quick.bits, exact.bits) << core::Info(op).name << " of group " << group;
        EXPECT_EQ(quick.verdict, exact.verdict) << core::Info(op).name << " of group " << group;
      }
    }
  }
  return undecided;
}

// A mean of eight often lands exactly on a tie.
TEST(QuickFinalizerTest, DecidesOrdinaryDataAndItsTies) {
  std::mt19937_64 random(1);
  std::normal_distribution<double> normal;
  EXPECT_EQ(CountUndecided(8, [&] { return normal(random); }), 0);
}

TEST(QuickFinalizerTest, DeclinesWhatCancellationHides) {
  std::mt19937_64 random(2);
  std::normal_distribution<double> normal;
  for (const int digits : {20, 24, 28, 32}) {
    CountUndecided(5, [&] { return 1 + std::ldexp(normal(random), -digits); });
  }
  EXPECT_GT(CountUndecided(5, [&] { return 1 + std::ldexp(normal(random), -40); }), 0);
}

TEST(QuickFinalizerTest, DeclinesWhatLeavesTheRangeOfDoubles) {
  std::mt19937_64 random(3);
  std::normal_distribution<double> normal;
  for (const int exponent : {-1060, -1000, -520, -480, -260, 260, 510, 1020}) {
    EXPECT_GT(CountUndecided(3, [&] { return std::ldexp(normal(random), exponent); }), 0)
        << exponent;
  }
}

TEST(ExactFinalizerTest, TheWidestNumbersFitTheArena) {
  const Plan plan = PlanForEverything();
  const std::vector<double> a = {DBL_MAX, DBL_MAX, -DBL_TRUE_MIN, 3};
  const std::vector<double> b = {DBL_MAX, DBL_MAX / 3, DBL_TRUE_MIN, -5};
  const std::vector<Word> state = StateOf(plan.layout, a, b);
  struct {
    Arena arena;
    std::array<uint32_t, Arena::kDigits> beyond{};
  } guarded;
  for (const Op op : plan.ops) FinalizeExactly(op, plan.layout, {state.data()}, guarded.arena);
  EXPECT_EQ(std::ranges::count(guarded.beyond, 0), Arena::kDigits);
}

}  // namespace
}  // namespace warpfold::core
