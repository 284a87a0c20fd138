// The queue between callers and workers.

#include "server/engine/scheduling/batcher.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <latch>
#include <thread>
#include <utility>
#include <vector>

namespace warpfold::engine {
namespace {

using ::testing::ElementsAre;

constexpr BatchLimits kLimits = {.small = {.bytes = 10, .items = 2},
                                 .batch = {.bytes = 25, .items = 4}};
constexpr Load kTiny = {.bytes = 1, .items = 1};
constexpr Load kLarge = {.bytes = 11, .items = 1};

// Queues items 0, 1, ... of these loads, and returns the batches that they make.
std::vector<std::vector<int>> Batches(const std::vector<Load>& loads) {
  Batcher<int> batcher(kLimits);
  int item = 0;
  for (const Load load : loads) batcher.Push(item++, load);
  batcher.Close();
  std::vector<std::vector<int>> batches;
  for (std::vector<int> batch; batcher.Take(batch);) batches.push_back(batch);
  return batches;
}

TEST(BatcherTest, TakesWhatIsQueuedUpToTheItemLimit) {
  EXPECT_THAT(Batches(std::vector(5, kTiny)), ElementsAre(ElementsAre(0, 1, 2, 3), ElementsAre(4)));
}

TEST(BatcherTest, TakesWhatIsQueuedUpToTheByteLimit) {
  EXPECT_THAT(Batches({{10, 1}, {10, 1}, {5, 1}, kTiny}),
              ElementsAre(ElementsAre(0, 1, 2), ElementsAre(3)));
}

TEST(BatcherTest, LargeItemsGoOneAtATimeWhateverTheirSize) {
  EXPECT_THAT(Batches({kLarge, kLarge, {1000, 1}, {1, 1000}}),
              ElementsAre(ElementsAre(0), ElementsAre(1), ElementsAre(2), ElementsAre(3)));
}

TEST(BatcherTest, SmallAndLargeItemsTakeTurns) {
  EXPECT_THAT(Batches({kLarge, kLarge, kTiny, kTiny, kTiny, kTiny, kTiny}),
              ElementsAre(ElementsAre(2, 3, 4, 5), ElementsAre(0), ElementsAre(6), ElementsAre(1)));
}

TEST(BatcherTest, SlowItemsGoAloneAndMayBeDeclined) {
  Batcher<int> batcher(kLimits);
  batcher.PushAlone(0, Pace::kSlow);
  batcher.PushAlone(1, Pace::kSlow);
  std::vector<int> batch;
  for (const int item : {2, 3}) {
    batcher.Push(item, kTiny);
    batcher.Take(batch, Pace::kQuick);
    EXPECT_THAT(batch, ElementsAre(item));
  }
  batcher.Push(4, kTiny);
  for (const int item : {0, 4, 1}) {
    batcher.Take(batch);
    EXPECT_THAT(batch, ElementsAre(item));
  }
}

TEST(BatcherTest, TakerGetsNothingSlowerThanItsPace) {
  Batcher<int> batcher(kLimits);
  batcher.PushAlone(0, Pace::kLong);
  batcher.PushAlone(1, Pace::kSlow);
  batcher.PushAlone(2, Pace::kQuick);
  batcher.PushAlone(3, Pace::kQuick);
  EXPECT_EQ(batcher.small_size(), 2);
  std::vector<int> batch;
  for (const auto& [pace, item] : {std::pair(Pace::kQuick, 2), std::pair(Pace::kQuick, 3),
                                   std::pair(Pace::kSlow, 1), std::pair(Pace::kLong, 0)}) {
    batcher.Take(batch, pace);
    EXPECT_THAT(batch, ElementsAre(item));
  }
  EXPECT_EQ(batcher.small_size(), 0);
}

// Each taker keeps its item, so one that was left asleep would hang the test.
TEST(BatcherTest, EveryItemReachesAnIdleTakerThatWantsIt) {
  for (int round = 0; round < 300; ++round) {
    Batcher<int> batcher(kLimits, std::chrono::microseconds(round % 3 * 100));
    std::latch taken(4);
    std::atomic<int> total = 0;
    const auto take = [&](Pace slowest) {
      std::vector<int> batch;
      ASSERT_TRUE(batcher.Take(batch, slowest));
      total += batch.at(0);
      taken.count_down();
    };
    std::vector<std::jthread> takers;
    takers.reserve(4);
    for (int i = 0; i < 4; ++i)
      takers.emplace_back(take, i == round % 4 ? Pace::kQuick : Pace::kSlow);
    if (round % 2 == 0) std::this_thread::sleep_for(std::chrono::microseconds(round));
    for (const int item : {1, 2, 4}) batcher.PushAlone(item, Pace::kSlow);
    while (total < 7) std::this_thread::yield();
    batcher.Push(8, round % 5 < 2 ? kTiny : kLarge);
    taken.wait();
    EXPECT_EQ(total, 15);
  }
}

}  // namespace
}  // namespace warpfold::engine
