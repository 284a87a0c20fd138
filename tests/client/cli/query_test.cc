// warpfold query, and the other commands on tables.

#include <string>
#include <vector>

#include "client/cli/query_text.h"
#include "tests/client/cli/cli_fixture.h"
#include "tests/server/test_server.h"

namespace warpfold::test {
namespace {

class CliQueryTest : public CliTest {
 protected:
  CliQueryTest() {
    shell_.Write("sales.csv",
                 "day,at,shop,zip,qty,price\n"
                 "2024-09-02,2024-09-02T10:00:00.5Z,b,01234,4,0.1\n"
                 "2024-09-01,2024-09-01 23:00:00-02:00,a,1234,,2.5\n"
                 "2024-09-02,,,01234,6,0.10\n");
  }

  void Share() { prelude_ = "export WARPFOLD_SERVER=" + server_.address() + "\n"; }

  const TestServer server_;
};

TEST_F(CliQueryTest, NeedsNoServer) {
  EXPECT_EQ(Output("warpfold query sales.csv 'count(), sum(qty), topk(qty,2)' --by day"),
            "day         count()  sum(qty)  topk(qty,2)[0]  topk(qty,2)[1]\n"
            "2024-09-01        1      null            null            null\n"
            "2024-09-02        2        10               6               4\n");
  EXPECT_EQ(Output("cat sales.csv | warpfold query - 'count(*)'"), "count()\n      3\n");
  EXPECT_EQ(
      Output("warpfold query sales.csv 'min(at),quantile(qty,0,1)' --by shop --json "
             "--where 'price == 0.1' --where 'day>=2024-09-02' --backend cpu"),
      R"json({"backend": "cpu", "columns": {"shop": ["b", null], "min(at)": )json"
      R"json(["2024-09-02T10:00:00.5Z", null], "quantile(qty,0,1)": [[4.0, 4.0], [6.0, 6.0]]}})json"
      "\n");
}

TEST_F(CliQueryTest, CodesThatLookLikeNumbersStayApart) {
  EXPECT_EQ(
      Output(
          "warpfold query sales.csv 'count()' --by zip,price -o out.csv 2>/dev/null; cat out.csv"),
      "zip,price,count()\n01234,0.1,1\n01234,0.10,1\n1234,2.5,1\n");
  EXPECT_EQ(Output("warpfold query sales.csv 'sum(zip)' --by zip --where 'zip > 5' 2>/dev/null"),
            "zip    sum(zip)\n01234      2468\n1234       1234\n");
  EXPECT_EQ(Output("warpfold query sales.csv 'count()' --where 'zip == 01234' 2>/dev/null"),
            "count()\n      2\n");
}

TEST_F(CliQueryTest, OnlyAnEmptyCellIsANullKeyToQueryAndReduce) {
  shell_.Write("t.csv", "k,x\n900,1\nNA,2\n1000,4\n,8\n5,32\n900,64\n");
  EXPECT_TRUE(
      Holds(Output("warpfold query t.csv 'sum(x)' --by k --json"),
            R"json({"k": ["1000", "5", "900", "NA", null], "sum(x)": [4, 32, 65, 2, 8]})json"));
  EXPECT_TRUE(Holds(
      Output("warpfold reduce sum t.csv:x --by k --json"),
      R"("groups": ["900", "NA", "1000", null, "5"], "results": {"sum": [65, 2, 4, 8, 32]})"));
  EXPECT_EQ(Output("printf 'country,x\\nNA,1\\n' | warpfold query - --by country"),
            "country\nNA\n");
}

TEST_F(CliQueryTest, TakesPartOfAFile) {
  shell_.Write("t.csv", "note,x\n\xff,1\nb,2\nTotal,3\n");
  EXPECT_TRUE(Exits(2, "warpfold query t.csv 'count()'", "--rows :-1"));
  EXPECT_EQ(Output("warpfold query t.csv 'count()' --rows :-1"), "count()\n      2\n");
  Share();
  EXPECT_TRUE(Holds(Output("warpfold put t t.csv --table --rows :-1 --exclude 'n*' --json"),
                    R"("columns": {"x": "i64"})"));
  EXPECT_TRUE(Exits(2, "warpfold put t pets.csv --table --exclude '*'", "leaves no column"));
  EXPECT_TRUE(Exits(2, "warpfold query @t 'count()' --rows :1", "--rows"));
  Output("warpfold query @t 'topk(x,2),count()' -o lists.parquet");
  EXPECT_TRUE(Exits(2, "warpfold put t lists.parquet --table", "leave it out with --exclude"));
  EXPECT_EQ(Output("warpfold query lists.parquet 'count()'"), "count()\n      1\n");
}

TEST_F(CliQueryTest, KeepsATableOnAServer) {
  Share();
  const std::string note =
      "warpfold: sales.csv:zip: it is kept as strings, for its leading zeros\n";
  EXPECT_TRUE(Holds(Output("warpfold put s sales.csv --table --json", 0, note),
                    R"("columns": {"day": "date", "at": "timestamp[us, UTC]", "shop": "string", )"
                    R"("zip": "string", "qty": "i64", "price": "f64"})"));
  Output("warpfold get s -o s.parquet; warpfold put s s.parquet --table --append");
  EXPECT_TRUE(Holds(Output("warpfold ls"), "\ns     table  [6, 6]"));
  EXPECT_EQ(
      Output(
          "warpfold query @s 'sum(qty)' --where 'shop not in (a, c)'; warpfold reduce min @s/qty"),
      "sum(qty)\n       8\nmin  4\n");
  EXPECT_EQ(
      Output("warpfold query s.parquet 'max(day)' -o day.arrow; warpfold put d day.arrow --table\n"
             "warpfold get d -o d.csv; cat d.csv"),
      "max(day)\n2024-09-02\n");
  EXPECT_TRUE(
      Exits(2, "warpfold put s pets.csv --table --append", "lack the table's column 'day'"));
  EXPECT_TRUE(Exits(2, "warpfold query @s 'count()' --where 'zip > 5'", "quote the number"));
  EXPECT_TRUE(Exits(2, "warpfold query @s 'count()' --where 'shop = zip'", "two columns"));
  EXPECT_TRUE(Exits(2, "warpfold query @ss 'count()'", "no table 'ss'"));
  EXPECT_TRUE(Exits(2, "warpfold get s/qty -o q.npy", "2 nulls"));
  EXPECT_TRUE(Holds(Output("warpfold rm s d; warpfold ls --json"), R"("used_bytes": 0,)"));
}

TEST_F(CliQueryTest, AppendedTextTakesTheTypesOfTheTable) {
  Share();
  shell_.Write("more.csv", "day,at,shop,zip,qty,price\n0001-01-01,,7,99999,,3\n");
  Output(
      "warpfold put s sales.csv --table 2>/dev/null; warpfold put s more.csv --table --append "
      "--header");
  EXPECT_EQ(Output("warpfold query @s 'count(at),count(qty),sum(price)' --by day,shop --where 'zip "
                   "= 99999'"),
            "day         shop  count(at)  count(qty)  sum(price)\n"
            "0001-01-01  7             0           0         3.0\n");
}

TEST_F(CliQueryTest, ExplainsWhatIsWrong) {
  const std::string query = "warpfold query sales.csv ";
  EXPECT_TRUE(Exits(2, query + "'sum(qyt)'", "did you mean 'qty'?"));
  EXPECT_TRUE(Exits(2, query + "'summ(qty)'", "did you mean 'sum'?"));
  EXPECT_TRUE(Exits(2, query + "sum", "no list of aggregates"));
  EXPECT_TRUE(Exits(2, query + "'sum(shop)'", "count it, or group by it"));
  EXPECT_TRUE(Exits(2, query + "'count()' --where 'qty > 3 and qty < 9'", "give it again"));
  EXPECT_TRUE(Exits(2, query + "'count()' --where 'shop == null'", "is null"));
  EXPECT_TRUE(Exits(2, query + "'count()' --where 'shop == zip'", "put it in quotes"));
  EXPECT_EQ(Output(query + "'count()' --where 'shop == \"zip\"'"), "count()\n      0\n");
  EXPECT_TRUE(Exits(2, query + "'count()' --by day,day", "'day' twice"));
  EXPECT_TRUE(Exits(2, query, "give aggregates"));
  EXPECT_TRUE(Exits(2, "warpfold query sales.csv:qty 'count()'", "without :qty"));
  EXPECT_TRUE(Exits(2, query + "'count()' -o sales.csv", "would replace the input"));
  EXPECT_TRUE(Exits(2, "warpfold query a.npy 'count()'", "it is no table"));
  shell_.Write("ids.csv", "id,x\n9000000000000,1\n");
  EXPECT_TRUE(Exits(2, "warpfold reduce sum ids.csv:x --keys ids.csv:id", "use warpfold query"));
}

TEST(QueryTextTest, NamesAndValuesAreData) {
  using Is = TableQuery::Is;
  const std::vector<std::pair<std::string, TableQuery::Condition>> cases = {
      {"time in ms<=3", {"time in ms", Is::kLessEqual, {"3"}}},
      {R"("a""<b" != 'x'' or 1=1')", {"a\"<b", Is::kNotEqual, {"x' or 1=1"}}},
      {"sign in ('<', '', a b)", {"sign", Is::kIn, {"<", "", "a b"}}},
      {"shop in [a, 'b]']", {"shop", Is::kIn, {"a", "b]"}}},
      {"shop not in {a}", {"shop", Is::kNotIn, {"a"}}},
      {"login index NOT  IN 1,2", {"login index", Is::kNotIn, {"1", "2"}}},
      {"name = O'Hara, Pat", {"name", Is::kEqual, {"O'Hara, Pat"}}},
      {"unit price is not null", {"unit price", Is::kNotNull}}};
  for (const auto& [text, want] : cases) {
    const TableQuery::Condition got = cli::ParseCondition(text).value().condition;
    EXPECT_TRUE(got.column == want.column && got.comparison == want.comparison &&
                got.values == want.values)
        << text;
  }
  for (const char* text :
       {"", "qty", "qty >", "> 3", "qty in", "a is null b", "a == 'b", "a in (b"}) {
    EXPECT_FALSE(cli::ParseCondition(text).ok()) << text;
  }
  EXPECT_EQ(cli::ParseAggregates("dot( a b ,\"c),\")", {}).value().at(0).columns,
            (std::vector<std::string>{"a b", "c),"}));
}

}  // namespace
}  // namespace warpfold::test
