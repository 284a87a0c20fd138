// Tables under concurrent calls and tight limits. The Python package's tests check their results
// against an oracle.

#include <array>
#include <atomic>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "server/engine/tables/table_jobs.h"
#include "tests/server/arrow_rows.h"
#include "tests/server/engine/engine_fixture.h"

namespace warpfold::engine {
namespace {

using test::ArrowRows;
using Integers = std::vector<int64_t>;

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
