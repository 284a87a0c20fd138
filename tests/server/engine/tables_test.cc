// Tables under concurrent calls and tight limits. The Python package's tests check their results
// against an oracle.

#include <array>
#include <atomic>
#include <functional>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "kernels/backend/passes/map_function.h"
#include "kernels/backend/work.h"
#include "server/engine/tables/literals.h"
#include "server/engine/tables/query_run.h"
#include "server/engine/tables/table_jobs.h"
#include "tests/server/arrow_rows.h"
#include "tests/server/engine/engine_fixture.h"
#include "tests/support/forwarding_worker.h"

namespace warpfold::engine {
namespace {

using test::ArrowRows;
using Integers = std::vector<int64_t>;

// Notes what a query has the device do.
class WatchedWorker final : public test::ForwardingWorker {
 public:
  using ForwardingWorker::ForwardingWorker;

  // Each wait ends a pass.
  absl::Status Wait() override {
    passes += std::exchange(working_, false) ? 1 : 0;
    return inner().Wait();
  }
  absl::Status Map(const core::MapFunction& function, int64_t count) override {
    if (const auto* test = std::get_if<core::TestRows>(&function)) conditions += test->count;
    working_ = true;
    return inner().Map(function, count);
  }
  absl::Status Scatter(const core::ScatterWork& work) override {
    Note(work.layout);
    return inner().Scatter(work);
  }
  absl::Status ReduceWhole(const core::WholeWork& work) override {
    Note(work.layout);
    return inner().ReduceWhole(work);
  }
  absl::Status Finalize(const core::TableWork& work) override {
    working_ = true;
    return inner().Finalize(work);
  }

  int passes = 0;
  int conditions = 0;
  int reducers = 0;  // On a GPU, each reads the rows.

 private:
  void Note(const core::Layout& layout) {
    working_ = true;
    reducers += layout.reducers.size();
  }

  bool working_ = false;
};

class TablesTest : public EngineFixture {
 protected:
  absl::Status PutRows(const ArrowRows& rows, bool append = true, const std::string& id = "") {
    const std::string stream = rows.Stream();
    return Drive(engine(), NewPutTableJob(engine(), {"t", append, id}),
                 {std::as_bytes(std::span(stream))})
        .status();
  }

  absl::StatusOr<Reply> Ask(QueryRequest request) {
    request.table = "t";
    request.plain = true;
    return Drive(engine(), NewQueryJob(engine(), std::move(request)));
  }

  absl::Status RunOn(
      core::Worker& worker, const QueryRequest& request,
      const std::function<bool()>& cancelled = [] { return false; }) {
    const auto table = store().FindTable("t").value().table;
    QueryRun run(engine(), engine().budget(), *table, request, cancelled);
    absl::Status status = run.Start(worker);
    while (status.ok() && !run.done()) status = run.Step(worker);
    return status;
  }

  static Integers IntegersOf(const PlainColumn& column) {
    Integers values;
    values.reserve(column.values.size());
    for (const Literal& value : column.values) values.push_back(std::get<int64_t>(value));
    return values;
  }
};

WARPFOLD_ON_EACH_BACKEND(TablesTest);

TEST_P(TablesTest, ReadersSeeOnlyWholeVersions) {
  constexpr int kWriters = 3;
  constexpr int kAppends = 12;
  Start({.workers = 5, .slices = {.resident_bytes = 256}});
  // Each append has a string of its own, and all writers race for the first.
  const auto append = [&](const std::string& tag) {
    ArrowRows rows;
    rows.Strings("tag", {tag, tag, tag}).Integers("x", {1, 2, 3}).Integers("y", {-1, 5, 6});
    EXPECT_TRUE(PutRows(rows, true, tag).ok());
  };
  std::atomic<int> writing = kWriters;
  std::atomic<int> begun = 0;
  const auto write = [&](int writer) {
    append("shared");
    ++begun;
    begun.notify_all();
    for (int i = 0; i < kAppends; ++i) append(std::to_string(i) + "." + std::to_string(writer));
    --writing;
  };
  const auto read = [&] {
    begun.wait(0);
    size_t groups = 0;
    for (bool last = false; !last;) {
      last = writing == 0;
      const Reply reply = Ask({.aggregates = {{Op::kCount}, {Op::kSum, {"x"}}, {Op::kSum, {"y"}}},
                               .by = {"tag"},
                               .where = {{"tag", Comparison::kGreater, {std::string()}}}})
                              .value();
      EXPECT_GE(reply.columns[0].values.size(), groups);
      groups = reply.columns[0].values.size();
      EXPECT_EQ(IntegersOf(reply.columns[1]), Integers(groups, 3));
      EXPECT_EQ(IntegersOf(reply.columns[2]), Integers(groups, 6));
      EXPECT_EQ(IntegersOf(reply.columns[3]), Integers(groups, 11));
    }
    EXPECT_EQ(groups, 1 + kWriters * kAppends);
  };
  const std::array<std::jthread, 5> threads = {std::jthread(write, 0), std::jthread(write, 1),
                                               std::jthread(write, 2), std::jthread(read),
                                               std::jthread(read)};
}

TEST_P(TablesTest, AQueryKeepsTheVersionThatItBeganWith) {
  Start({});
  ASSERT_TRUE(PutRows(ArrowRows().Integers("x", {1, 2, 3, 4})).ok());
  auto job = NewQueryJob(engine(), {"t", {{Op::kSum, {"x"}}}, {}, {}, true});
  ASSERT_TRUE(PutRows(ArrowRows().Integers("x", {-1, 100})).ok());
  EXPECT_EQ(IntegersOf(Ask({.aggregates = {{Op::kSum, {"x"}}}}).value().columns[0]), Integers{110});
  ASSERT_TRUE(store().Delete("t").ok());
  EXPECT_EQ(IntegersOf(Drive(engine(), std::move(job)).value().columns[0]), Integers{10});
  EXPECT_EQ(store().used_bytes(), 0);
}

TEST_P(TablesTest, AnAppendThatRunsOutOfRoomHalfWayChangesNothing) {
  // The first column can move to a larger allocation, and then the second cannot.
  Start({.store = {.bytes = 2800}});
  const Integers ones(100, 1);
  ASSERT_TRUE(PutRows(ArrowRows().Integers("x", ones).Integers("y", ones)).ok());
  EXPECT_TRUE(Failed(PutRows(ArrowRows().Integers("x", {7}).Integers("y", {7}), true, "id"),
                     absl::StatusCode::kResourceExhausted, "--store-mib"));
  EXPECT_EQ(store().used_bytes(), 1600);
  EXPECT_EQ(IntegersOf(Ask({.aggregates = {{Op::kSum, {"x"}}}}).value().columns[0]), Integers{100});
}

TEST_P(TablesTest, AQueryStopsWithinAPassOfBeingCancelled) {
  Start({.slices = {.resident_bytes = 1024}});
  Integers ids(200);
  std::iota(ids.begin(), ids.end(), 0);
  Integers sparse = ids;
  for (int64_t& id : sparse) id = id % 7 << 40;
  ASSERT_TRUE(PutRows(ArrowRows().Integers("x", ids).Integers("y", sparse)).ok());
  const auto check = [&](const Aggregate& aggregate, const std::vector<std::string>& by, int late) {
    const QueryRequest request = {.aggregates = {aggregate, {Op::kStd, {"x"}}},
                                  .by = by,
                                  .where = {{"x", Comparison::kGreater, {int64_t{3}}}}};
    WatchedWorker whole(gate().NewWorker().value());
    ASSERT_TRUE(RunOn(whole, request).ok());
    ASSERT_GT(whole.passes, 5);
    for (int passes = 0; passes < whole.passes - late; ++passes) {
      WatchedWorker worker(gate().NewWorker().value());
      const absl::Status status = RunOn(worker, request, [&] { return worker.passes >= passes; });
      EXPECT_TRUE(absl::IsCancelled(status)) << status;
      EXPECT_LE(worker.passes, passes + late) << by.size() << " keys";
    }
  };
  for (const std::vector<std::string>& by : {std::vector<std::string>{}, {"x"}, {"y", "x"}}) {
    check({Op::kCorr, {"x", "y"}}, by, 0);
    // An order statistic finalizes its groups straight after its first pass.
    check({Op::kMedian, {"y"}}, by, 1);
  }
}

TEST_P(TablesTest, AggregatesShareTheirCountAndRangesTheirColumn) {
  Start({});
  ArrowRows rows;
  rows.Integers("k", {1, 2, 1})
      .Integers("x", {4, 5, 6})
      .Bytes("a", {1, 2, 3})
      .Bytes("b", {7, 8, 9});
  ASSERT_TRUE(PutRows(rows).ok());
  WatchedWorker keyed(gate().NewWorker().value());
  const std::vector<Aggregate> means = {{Op::kMean, {"a"}}, {Op::kMean, {"b"}}, {Op::kMean, {"x"}}};
  ASSERT_TRUE(RunOn(keyed, {.aggregates = means, .by = {"k"}}).ok());
  EXPECT_EQ(keyed.reducers, 4);  // Three sums and a count.

  WatchedWorker filtered(gate().NewWorker().value());
  ASSERT_TRUE(RunOn(filtered, {.aggregates = {{Op::kDot, {"k", "x"}}},
                               .where = {{"x", Comparison::kGreater, {int64_t{4}}},
                                         {"x", Comparison::kLess, {int64_t{9}}}}})
                  .ok());
  EXPECT_EQ(filtered.conditions, 1);
  EXPECT_EQ(filtered.reducers, 1);
}

TEST(LiteralsTest, AnEarlyDateIsWrittenAsAConditionReadsIt) {
  HostColumn column{{"day", {ColumnType::Kind::kDate, DType::kI32}}};
  column.words = {static_cast<uint32_t>(-719162)};
  EXPECT_EQ(std::get<std::string>(LiteralAt(column, 0)), "0001-01-01");
}

TEST_P(TablesTest, AQueryBeyondTheLimitsIsRefused) {
  Start({.memory_bytes = 4 << 20});
  Integers ids(20000);
  std::iota(ids.begin(), ids.end(), 0);
  ASSERT_TRUE(PutRows(ArrowRows().Integers("id", ids)).ok());
  constexpr auto kExhausted = absl::StatusCode::kResourceExhausted;
  EXPECT_TRUE(Failed(Ask({.by = {"id"}, .limits = {.max_groups = 19999}}).status(), kExhausted,
                     "20000 groups"));
  const Aggregate wide = {.op = Op::kHistogram, .columns = {"id"}, .order = {.bins = 1 << 20}};
  EXPECT_TRUE(
      Failed(Ask({.aggregates = {wide}, .by = {"id"}}).status(), kExhausted, "--memory-mib"));
}

}  // namespace
}  // namespace warpfold::engine
