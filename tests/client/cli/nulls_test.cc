// Nulls in the command's inputs and results.

#include <cmath>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "client/formats/tables/table_writer.h"
#include "tests/client/cli/cli_fixture.h"
#include "tests/server/test_server.h"

namespace warpfold::test {
namespace {

using formats::Cell;
using Columns = std::map<std::string, std::vector<Cell>>;

class CliNullsTest : public CliTest {
 protected:
  CliNullsTest() {
    Save("t.parquet", {{"id", {1700000000000000001, {}, 1700000000000000103, {}}},
                       {"x", {1.0, 10.0, {}, std::nan("")}},
                       {"keep", {true, {}, true, false}},
                       {"shop", {"b", {}, "b", ""}}});
  }

  void Save(const std::string& name, const Columns& columns) const {
    std::vector<std::string> header;
    for (const auto& [heading, cells] : columns) header.push_back(heading);
    const auto cell = [&](size_t row, size_t column) { return columns.at(header[column])[row]; };
    ASSERT_TRUE(
        formats::WriteTable(shell_.path() / name, header, columns.begin()->second.size(), cell)
            .ok());
  }
};

TEST_F(CliNullsTest, ANullTakesNoPartUnderAnyPolicyAndANanIsNoNull) {
  EXPECT_EQ(Output("warpfold reduce std,max,argmax,nan_count t.parquet:id --nan error"),
            "std        51.0\nmax        1700000000000000103\nargmax     2\nnan_count  0\n");
  EXPECT_EQ(Output("warpfold reduce sum,count t.parquet:x"), "sum    NaN\ncount  3\n");
  EXPECT_EQ(Output("cat t.parquet | warpfold reduce sum -:x --nan skip"), "sum  11.0\n");
  EXPECT_EQ(Output("warpfold reduce sum t.parquet:x --where t.parquet:keep"), "sum  1.0\n");
  EXPECT_EQ(Output("warpfold reduce count,dot t.parquet:x t.parquet:keep --rows :3"),
            "count  1\ndot    1.0\n");
  EXPECT_TRUE(Holds(Output("warpfold reduce count t.parquet:x --by shop --json"),
                    R"("groups": ["b", null, ""], "results": {"count": [1, 1, 1]})"));
  EXPECT_TRUE(Holds(Output("warpfold reduce count t.parquet:x --by shop --rows -1: --json"),
                    R"("groups": [""], "results": {"count": [1]})"));
  EXPECT_TRUE(Holds(Output("warpfold describe t.parquet:x --json"),
                    R"("nulls": 1, "results": {"count": 2, "nan_count": 1,)"));
  const TestServer server;
  EXPECT_EQ(Output("export WARPFOLD_SERVER=" + server.address() +
                   "; warpfold put id t.parquet:id; warpfold reduce count,min @id"),
            "count  2\nmin    1700000000000000001\n");
  EXPECT_TRUE(Exits(2, "warpfold reduce sum t.parquet:x --where a.npy", "has shape [3]"));
}

TEST_F(CliNullsTest, NullsJoinAFilterOfAnyTypeAndBounds) {
  std::mt19937 random(1);
  constexpr int kRows = 70000;
  Columns columns;
  std::vector<int8_t> filter;
  for (int row = 0; row < kRows; ++row) {
    columns["v"].push_back(random() % 3 == 0 ? Cell() : Cell(int64_t{row}));
    filter.push_back(static_cast<int8_t>(random()));
    columns["whole"].emplace_back(int64_t{filter.back()});
    columns["float"].emplace_back(static_cast<double>(filter.back()));
  }
  Save("r.arrow", columns);
  shell_.Write("f.bin", Packed(filter));
  for (const auto& [min, max] : {std::pair(-128, 127), {-128, 5}, {-3, 127}, {0, 0}, {-500, 500}}) {
    int64_t sum = 0;
    for (int row = 0; row < kRows; ++row) {
      if (columns["v"][row] != Cell() && filter[row] >= min && filter[row] <= max) sum += row;
    }
    for (const std::string where : {"r.arrow:whole", "r.arrow:float", "f.bin --dtype i8"}) {
      EXPECT_EQ(Output("warpfold reduce sum r.arrow:v --where " + where + " --where-min " +
                       std::to_string(min) + " --where-max " + std::to_string(max)),
                "sum  " + std::to_string(sum) + "\n");
    }
  }
}

TEST_F(CliNullsTest, InAComparisonANullMatchesOnlyANull) {
  Output("warpfold compare t.parquet t.parquet --equal-nan");
  Save("u.arrow", {{"id", {1700000000000000001, {}, 1700000000000000102, int64_t{0}}},
                   {"x", {1.0, {}, std::nan(""), std::nan("")}}});
  EXPECT_TRUE(
      Holds(Output("warpfold compare t.parquet:id u.arrow --json", 1), R"("mismatches": 2})"));
  EXPECT_TRUE(Holds(Output("warpfold compare t.parquet:x u.arrow --equal-nan --json", 1),
                    R"("mismatches": 2})"));
  // Text has one way to write both.
  Output(R"(printf 'x\n1\n10\nNA\nNaN\n' | warpfold compare t.parquet:x -)");
}

TEST_F(CliNullsTest, AnUndefinedIntegerGoesOnlyInAFileThatHoldsNulls) {
  shell_.Write("o.npy", "old");
  for (const char* rest :
       {"min pets.csv:legs --block 1 -o o.npy", "topk b.bin --dtype i16 --k 4 -o o.npz"}) {
    EXPECT_TRUE(Exits(2, std::string("warpfold reduce ") + rest, "save it as .csv or .parquet"));
  }
  EXPECT_EQ(shell_.Read("o.npy"), "old");
  EXPECT_EQ(Output("warpfold reduce min pets.csv:legs --block 1 -o o.parquet 2>/dev/null\n"
                   "warpfold reduce count,sum o.parquet:min"),
            "count  3\nsum    6\n");
}

TEST_F(CliNullsTest, AResultOfEndlessEmptyListsIsRefused) {
  shell_.Write("e.npy", Npy(NpyHeader("<f4", {int64_t{1} << 40, 0, 1}), ""));
  EXPECT_TRUE(Exits(2, "warpfold reduce sum e.npy --axis 2 --json", "empty lists"));
  EXPECT_EQ(Output("warpfold reduce sum e.npy --axis 2"), "sum [1099511627776, 0]\n");
  EXPECT_EQ(Output("warpfold reduce sum e.npy --axis 2 -o o.csv; cat o.csv"),
            "group_0,group_1,sum\n");
}

}  // namespace
}  // namespace warpfold::test
