// Resident arrays in the engine: their lifetimes, their sorted keys, and callers that race.

#include <atomic>
#include <functional>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "server/engine/calls/array_jobs.h"
#include "tests/server/engine/engine_fixture.h"

namespace warpfold::engine {
namespace {

using absl::StatusCode;
using Doubles = std::vector<double>;
using Ints = std::vector<int32_t>;

class StoreTest : public EngineFixture {
 protected:
  absl::Status PutDoubles(const std::string& name, const Doubles& values, double ttl_seconds = 0) {
    return Put(name, {.data = View(values)}, ttl_seconds).status();
  }

  absl::Status PutKeys(const std::string& name, const Ints& keys) {
    return Put(name, {.dtype = DType::kI32, .data = View(keys)}).status();
  }

  int64_t SortedBytes(const char* name) { return store().Describe(name).value().info.sorted_bytes; }

  // A step of an upload of 4 doubles to "x".
  absl::Status Step(const Stripe& stripe, const Doubles& values = {}) {
    static constexpr int64_t kShape[] = {4};
    const PutRequest request = {
        .name = "x", .array = {.shape = kShape, .source = Source::kStreamed}, .stripe = stripe};
    return Drive(engine(), NewPutJob(engine(), request), {View(values)}).status();
  }
};
WARPFOLD_ON_EACH_BACKEND(StoreTest);

// The sums of "v" by the keys "k".
Request Assembly(std::optional<int64_t> groups = {}) {
  return {.ops = {Op::kSum}, .a = Resident("v"), .grouping = ByKeys{Resident("k"), groups}};
}

TEST_P(StoreTest, ArrayLivesForItsTime) {
  Start({.workers = 1, .store = {.bytes = 16, .max_arrays = 2}});
  ASSERT_TRUE(PutDoubles("brief", {1}, 10).ok());
  ASSERT_TRUE(PutDoubles("lasting", {2}).ok());
  Wait(9.5);
  EXPECT_EQ(SumIn(Reduce(SumOf(Resident("brief")))), 1);
  EXPECT_EQ(store().Describe("brief").value().info.ttl_seconds, 0.5);
  EXPECT_FALSE(PutDoubles("next", {3}).ok());
  Wait(0.5);
  EXPECT_TRUE(Failed(Reduce(SumOf(Resident("brief"))).status(), StatusCode::kNotFound, "'brief'"));
  EXPECT_TRUE(PutDoubles("next", {3}).ok());
  Wait(1e9);
  EXPECT_EQ(store().List("", "", 9).arrays.size(), 2);
}

TEST_P(StoreTest, ReplacingAnArrayReplacesItsTime) {
  ASSERT_TRUE(PutDoubles("x", {1}, 10).ok());
  ASSERT_TRUE(PutDoubles("x", {2}, 20).ok());
  Wait(15);
  store().Expire();
  EXPECT_EQ(SumIn(Reduce(SumOf(Resident("x")))), 2);
  Wait(5);
  store().Expire();
  EXPECT_EQ(store().used_bytes(), 0);
}

TEST_P(StoreTest, ReplacingOrDeletingDoesNotDisturbARunningQuery) {
  Start({.workers = 3, .slices = {.outside_bytes = 64, .resident_bytes = 64}});
  ASSERT_TRUE(PutDoubles("x", Doubles(100, 1)).ok());
  gate().Close(0);  // Holds one slice, and so one worker.
  UnaryCall query(engine(), SumOf(Resident("x")));
  gate().AwaitHeld(1);
  EXPECT_TRUE(PutDoubles("x", Doubles(10, 7)).ok());
  EXPECT_EQ(store().used_bytes(), 880);
  EXPECT_TRUE(store().Delete("x").ok());
  EXPECT_EQ(store().used_bytes(), 800);
  gate().Open();
  EXPECT_EQ(SumIn(query.Await()), 100);
  EXPECT_EQ(store().used_bytes(), 0);
}

TEST_P(StoreTest, PutsQueriesAndDeletesRace) {
  constexpr int kLength = 96;
  constexpr int kRounds = 100;
  Start({.workers = 4, .slices = {.outside_bytes = 256, .resident_bytes = 256}});
  Ints keys(kLength);
  for (int i = 0; i < kLength; ++i) keys[i] = i % 2;

  // Each version of "v" is constant, so an answer that mixed two versions would show.
  std::atomic<int> version = 0;
  const auto put = [&] { return PutDoubles("v", Doubles(kLength, ++version), version % 2); };
  const auto check = [](const absl::StatusOr<Reply>& outcome, const std::function<bool()>& holds) {
    if (outcome.ok()) {
      EXPECT_TRUE(holds());
    }
    return outcome.status();
  };
  const std::vector<std::function<absl::Status()>> callers = {
      put,
      put,
      [&] { return PutKeys("k", keys); },
      [&] {
        absl::Status deleted = store().Delete("v");
        Wait(0.3);
        deleted.Update(put());
        return deleted;
      },
      [&] {
        const absl::StatusOr<Reply> spread =
            Reduce({.ops = {Op::kSse}, .a = Resident("v"), .b = Resident("v")});
        return check(spread, [&] { return SumIn(spread) == 0; });
      },
      [&] {
        const absl::StatusOr<Reply> sums = Reduce(Assembly());
        return check(sums, [&] { return SumIn(sums, 0) > 0 && SumIn(sums, 0) == SumIn(sums, 1); });
      },
      [&] {
        const absl::StatusOr<Reply> got = Drive(engine(), NewGetJob(engine(), "v", false));
        return check(got,
                     [&] { return got->bytes.substr(8) == got->bytes.substr(0, 8 * kLength - 8); });
      },
      [&] {
        const StoreAs as = {{"least", "most"}};
        return Reduce({.ops = {Op::kMin, Op::kMax}, .a = Resident("v"), .store = as}).status();
      },
      [&] {
        const absl::StatusOr<Reply> gap =
            Reduce({.ops = {Op::kSse}, .a = Resident("least"), .b = Resident("most")});
        return check(gap, [&] { return SumIn(gap) == 0; });
      },
  };

  // Each goes on until all have succeeded often enough.
  std::atomic<size_t> satisfied = 0;
  std::vector<std::jthread> threads;
  threads.reserve(callers.size());
  for (const auto& call : callers) {
    threads.emplace_back([&] {
      for (int successes = 0; satisfied < callers.size() && !HasFailure();) {
        const absl::Status status = call();
        EXPECT_TRUE(status.ok() || absl::IsNotFound(status)) << status;
        if (status.ok() && ++successes == kRounds) ++satisfied;
        std::this_thread::yield();
      }
    });
  }
  threads.clear();
  for (const ArrayInfo& array : store().List("", "", 9).arrays) {
    EXPECT_TRUE(store().Delete(array.name).ok());
  }
  EXPECT_EQ(store().used_bytes(), 0);
}

TEST_P(StoreTest, StripesArriveAtOnce) {
  {
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (int64_t i = 0; i < 4; ++i) {
      threads.emplace_back([this, i] {
        EXPECT_TRUE(Step({.upload = "u", .offset = 8 * i}, {static_cast<double>(1 << i)}).ok());
      });
    }
  }
  EXPECT_EQ(store().used_bytes(), 32);
  EXPECT_TRUE(Step({"u", Stripe::Kind::kCommit}).ok());
  EXPECT_EQ(SumIn(Reduce(SumOf(Resident("x")))), 15);
}

TEST_P(StoreTest, StripeThatIsStillOpenCannotChangeACommittedArray) {
  ASSERT_TRUE(Step({"u"}, {1, 1, 1, 1}).ok());
  const auto late = engine().uploads().Join(store(), {"u"}, {.name = "x", .shape = {4}}).value();
  ASSERT_TRUE(Step({"u", Stripe::Kind::kCommit}).ok());
  EXPECT_TRUE(Failed(
      engine().uploads().Write(store(), *late, *backend().NewWorker().value(), 0, View(Doubles{9})),
      StatusCode::kNotFound, "no upload 'u'"));
  EXPECT_EQ(SumIn(Reduce(SumOf(Resident("x")))), 4);
}

TEST_P(StoreTest, OnlyAnIdleUploadIsDropped) {
  const std::chrono::seconds idle(10);
  for (const char* id : {"idle", "busy"}) ASSERT_TRUE(Step({id}, {1}).ok());
  const auto joined = engine().uploads().Join(store(), {"joined"}, {.name = "x", .shape = {4}});
  Wait(6);
  ASSERT_TRUE(Step({.upload = "busy", .offset = 8}, {1, 1, 1}).ok());
  Wait(6);
  engine().uploads().DropIdle(idle);
  EXPECT_EQ(engine().uploads().size(), 2);
  EXPECT_EQ(store().used_bytes(), 32);
  EXPECT_TRUE(Failed(Step({"idle"}, {1}), StatusCode::kNotFound, "--idle-seconds"));
  EXPECT_TRUE(Step({"busy", Stripe::Kind::kCommit}).ok());
}

TEST_P(StoreTest, ResidentKeysKeepTheirSortedFormAndTheirGroups) {
  ASSERT_TRUE(PutDoubles("v", {1, 2, 4, 8}).ok());
  ASSERT_TRUE(PutKeys("k", {2, 0, 2, 1}).ok());
  const int64_t sorted = core::SortedKeys::Bytes(4, 3);
  std::vector<size_t> runs;
  for (int call = 0; call < 2; ++call) {
    const absl::StatusOr<Reply> sums = Reduce(Assembly());
    EXPECT_EQ((Doubles{SumIn(sums, 0), SumIn(sums, 1), SumIn(sums, 2)}), (Doubles{2, 8, 5}));
    EXPECT_EQ(SortedBytes("k"), sorted);
    EXPECT_EQ(store().used_bytes(), 32 + 16 + sorted);
    runs.push_back(gate().records().size());
  }
  EXPECT_EQ(runs, (std::vector<size_t>{1, 1})) << "only the first call looks for the largest key";

  // What was kept serves neither other groups, nor a part of the keys, nor new keys of that name.
  EXPECT_EQ(Reduce(Assembly(5)).value().results[0].values.size(), 5);
  EXPECT_TRUE(Failed(Reduce(Assembly(2)).status(), StatusCode::kInvalidArgument, "position 0"));
  Request part = Assembly();
  part.rows = RowRange{1, 2};
  EXPECT_EQ(Reduce(part).value().results[0].shape, std::vector<int64_t>{1});
  EXPECT_EQ(Reduce(Assembly()).value().results[0].shape, std::vector<int64_t>{3});
  ASSERT_TRUE(PutKeys("k", {0, 0, 0, 0}).ok());
  EXPECT_EQ(store().used_bytes(), 32 + 16);
  EXPECT_EQ(SumIn(Reduce(Assembly())), 15);
}

TEST_P(StoreTest, KeysAreScatteredWhileTheStoreHasNoRoomToSortThem) {
  const int64_t sorted = core::SortedKeys::Bytes(2, 2);
  Start({.workers = 1, .store = {.bytes = 16 + 8 + sorted}});
  ASSERT_TRUE(PutDoubles("v", {1, 2}).ok() && PutKeys("k", {1, 0}).ok() &&
              PutKeys("other", {0}).ok());
  EXPECT_EQ(SumIn(Reduce(Assembly())), 2);
  EXPECT_EQ(SortedBytes("k"), 0);
  ASSERT_TRUE(store().Delete("other").ok());
  EXPECT_EQ(SumIn(Reduce(Assembly())), 2);
  EXPECT_EQ(SortedBytes("k"), sorted);
}

TEST_P(StoreTest, FarMoreGroupsThanKeysTakeNoQuota) {
  ASSERT_TRUE(PutDoubles("v", {1, 2}).ok() && PutKeys("k", {1, 0}).ok());
  EXPECT_EQ(SumIn(Reduce(Assembly(1000))), 2);
  EXPECT_EQ(SortedBytes("k"), 0);
  EXPECT_EQ(SumIn(Reduce(Assembly())), 2);
  EXPECT_EQ(SortedBytes("k"), core::SortedKeys::Bytes(2, 2));
}

TEST_P(StoreTest, KeysKeepNoSortedFormWhereAScatterIsFaster) {
  const core::GroupTuning& tuning = backend().info().groups;
  const int64_t length = tuning.wide_window + 1;
  ASSERT_TRUE(PutDoubles("v", Doubles(length, 1)).ok() && PutKeys("k", Ints(length)).ok());
  EXPECT_EQ(SumIn(Reduce(Assembly())), length);
  EXPECT_EQ(SortedBytes("k"), tuning.scatter_columns > 0 ? 0 : core::SortedKeys::Bytes(length, 1));
}

TEST_P(StoreTest, KeysThatHaveNoSortedFormAreTriedOnlyOnce) {
  ASSERT_TRUE(PutDoubles("v", {1, 2}).ok() && PutKeys("k", {0, -1}).ok());
  std::vector<int64_t> allocations;
  for (int call = 0; call < 3; ++call) {
    const int64_t before = gate().allocations();
    EXPECT_EQ(Reduce(Assembly()).status().code(), absl::StatusCode::kInvalidArgument);
    allocations.push_back(gate().allocations() - before);
  }
  EXPECT_GT(allocations[0], allocations[1]);
  EXPECT_EQ(allocations[1], allocations[2]);
  EXPECT_EQ(SortedBytes("k"), 0);
}

TEST_P(StoreTest, ResidentInputIsNotHeldASecondTime) {
  constexpr int64_t kLength = 1 << 20;
  Start({.workers = 1, .memory_bytes = 8 * kLength});
  Doubles values(kLength + 1);
  std::iota(values.begin(), values.end(), 0);
  ASSERT_TRUE(PutDoubles("x", values).ok());
  EXPECT_EQ(SumIn(Reduce({.ops = {Op::kMedian}, .a = Resident("x")})), kLength / 2);
  WriteFile("x", View(values));
  EXPECT_TRUE(Failed(Reduce({.ops = {Op::kMedian}, .a = InFile("x")}).status(),
                     StatusCode::kResourceExhausted, "--memory-mib"));
}

TEST_P(StoreTest, DeviceThatIsOutOfMemoryLeavesTheOldArray) {
  ASSERT_TRUE(PutDoubles("x", {1}).ok());
  gate().RunOutOfMemory();
  EXPECT_TRUE(Failed(PutDoubles("x", {2}), StatusCode::kResourceExhausted, "no memory"));
  EXPECT_EQ(SumIn(Reduce(SumOf(Resident("x")))), 1);
  EXPECT_EQ(store().used_bytes(), 8);
}

}  // namespace
}  // namespace warpfold::engine
