// warpfold reduce on text, with filters and order statistics, and the tables that it saves.

#include "tests/client/cli/cli_fixture.h"

namespace warpfold::test {
namespace {

constexpr const char* kSkipped =
    "warpfold: pets.csv:legs: missing cells are skipped; the column has 1\n";

TEST_F(CliTest, SkipsMissingCellsAndSaysSo) {
  EXPECT_EQ(Output("seq 100 | warpfold reduce sum -"), "sum  5050\n");
  EXPECT_EQ(Output("warpfold reduce sum,count pets.csv:LEGS", 0, kSkipped), "sum    6\ncount  3\n");
  EXPECT_EQ(Output("warpfold reduce nan_count pets.csv:2", 0, kSkipped), "nan_count  1\n");
  EXPECT_EQ(Output("warpfold reduce dot pets.csv:kg pets.csv:legs", 0, kSkipped), "dot  126.0\n");
  EXPECT_EQ(Output("warpfold reduce sum pets.csv:legs --rows :1"), "sum  4\n");
  EXPECT_EQ(Output("warpfold reduce sum pets.csv:legs --nan propagate"), "sum  NaN\n");
  EXPECT_TRUE(Exits(2, "warpfold reduce sum pets.csv:lges", "did you mean 'legs'?"));
  shell_.Write("ids.csv", "id,x\n9007199254740993,1\nNA,2\n");
  EXPECT_EQ(Output("warpfold reduce max ids.csv:id 2>/dev/null"), "max  9007199254740993\n");
}

TEST_F(CliTest, WarnsOfASecondArrayThatNoOperationReads) {
  EXPECT_EQ(Output("seq 4 6 | warpfold reduce sum a.npy -", 0,
                   "warpfold: warning: no operation takes two arrays, so the values of "
                   "standard input are in no result\n"),
            "sum  6.0\n");
  EXPECT_EQ(Output("seq 4 6 | warpfold reduce dot,sum a.npy -"), "dot  32.0\nsum  6.0\n");
}

TEST_F(CliTest, GroupsByAColumn) {
  EXPECT_EQ(Output("cat pets.csv | warpfold reduce sum,count -:kg --by kind"),
            "kind   sum  count\ndog   40.0      2\nhen    2.0      1\nfish  0.25      1\n");
  EXPECT_TRUE(Holds(Output("warpfold reduce max pets.csv:kg --by legs --json"),
                    R"("groups": [4, 2, null, 0], "results": {"max": [30.5, 2.0, 9.5, 0.25]}})"));
  EXPECT_TRUE(Holds(Output("warpfold reduce sum pets.csv:kg --by kind --rows 1:-1 --json"),
                    R"("groups": ["hen", "dog"], "results": {"sum": [2.0, 9.5]}})"));
  EXPECT_TRUE(Exits(0, "sed 4s/dog/DOG/ pets.csv | warpfold reduce sum -:kg --by kind -o t.csv",
                    "'DOG' looks like 'dog'"));
  EXPECT_TRUE(Exits(2, "warpfold reduce sum pets.csv:kg --by knid", "did you mean 'kind'?"));
}

TEST_F(CliTest, TakesRowsAndFilters) {
  EXPECT_EQ(Output("warpfold reduce sum,argmax a.npy --rows 1:"), "sum     5.0\nargmax  1\n");
  EXPECT_EQ(Output("warpfold reduce sum a.npy --rows -3:-1"), "sum  3.0\n");
  EXPECT_EQ(Output("cat a.npy | warpfold reduce sum - --rows :1"), "sum  1.0\n");
  EXPECT_EQ(Output("printf '1\\n0\\n7\\n' | warpfold reduce sum a.npy --where -"), "sum  4.0\n");
  EXPECT_EQ(
      Output("cat pets.csv | warpfold reduce sum -:kg --where -:legs --where-max 2.5 2>/dev/null"),
      "sum  2.25\n");
  EXPECT_EQ(Output("warpfold reduce sum pets.csv:kg --where pets.csv:legs", 0,
                   "warpfold: pets.csv:legs: the filter keeps no row where it is missing; the "
                   "column has 1\n"),
            "sum  32.5\n");
  // As a float64 this bound would be the first value.
  shell_.Write("ids", "9007199254740992\n9007199254740993\n");
  EXPECT_EQ(Output("warpfold reduce count ids --where ids --where-min 9007199254740993"),
            "count  1\n");
}

TEST_F(CliTest, TakesTheRowsOfTextInEveryCommand) {
  shell_.Write("t.csv", "k,x\na,1\nb,2\nTotal,3\n\nSource: nowhere\n");
  EXPECT_TRUE(Exits(2, "warpfold describe t.csv", "line 6 has 1 cell(s)"));
  EXPECT_TRUE(Holds(Output("warpfold describe t.csv:x --rows :-2"), "1 array, 2 elements"));
  Output("seq 2 | warpfold compare t.csv:x - --rows :2");
  EXPECT_TRUE(Holds(Output("warpfold reduce sum t.csv:x --by k --rows 1:2"), "\nb    2\n"));
  EXPECT_TRUE(Exits(2, "warpfold describe a.npy --rows :1", "no input is one"));
  EXPECT_TRUE(Exits(2, "warpfold describe t.csv --header --no-header", "exclude each other"));
  EXPECT_TRUE(Exits(2, "warpfold describe t.csv --delimiter ab", "--delimiter takes"));
  EXPECT_TRUE(Exits(2, "warpfold describe t.csv --encoding none", "--encoding 'NONE' is unknown"));
}

TEST_F(CliTest, ReadsCompressedFilesWithinALimit) {
  EXPECT_EQ(Output("gzip <a.npy | warpfold reduce sum -"), "sum  6.0\n");
  EXPECT_EQ(Output("gzip -k b.bin; warpfold reduce sum b.bin.gz --dtype i16"), "sum  8\n");
  EXPECT_EQ(Output("(seq 2 | gzip; seq 3 4 | gzip) | warpfold reduce sum -"), "sum  10\n");
  EXPECT_TRUE(
      Exits(2, "seq 100000 | gzip >n.gz; head -c -99 n.gz | warpfold reduce sum -", "Truncated"));
  EXPECT_TRUE(Exits(2, "head -c 200M /dev/zero | gzip >z.gz; warpfold reduce sum z.gz --dtype u8",
                    "inflates past the limit"));
}

TEST_F(CliTest, SavesCsvAndNpzFiles) {
  EXPECT_EQ(Output("warpfold reduce sum,min pets.csv:kg --by kind -o out.csv; cat out.csv"),
            "kind,sum,min\ndog,40.0,9.5\nhen,2.0,2.0\nfish,0.25,0.25\n");
  EXPECT_EQ(
      Output("warpfold reduce sum b.bin --dtype u8 --shape 1,2,3 --axis 2 -o o.csv; cat o.csv"),
      "group_0,group_1,sum\n0,0,3\n0,1,5\n");
  EXPECT_EQ(Output("warpfold reduce sum,argmax pets.csv:kg --by legs --rows :2 -o out.npz\n"
                   "warpfold reduce dot out.npz:groups out.npz:sum\n"
                   "warpfold reduce sum out.npz:argmax"),
            "dot  126.0\nsum  1\n");
  EXPECT_TRUE(Exits(0, "warpfold reduce sum pets.csv:kg --by kind -o out.npy", "labels"));
}

TEST_F(CliTest, PrintsOrderStatistics) {
  EXPECT_EQ(Output("warpfold reduce topk,median,quantile,histogram a.npy --k 2 --q 0.25,1 "
                   "--bins 2 --range 2,4"),
            "median  2.0\nq0.25   1.5\nq1.0    3.0\n"
            "\nrank  value  index\n   1    3.0      2\n   2    2.0      1\n"
            "\n     from   to  count\n-Infinity  2.0      1\n      2.0  3.0      1\n"
            "      3.0  4.0      1\n");
  EXPECT_EQ(Output("warpfold reduce quantile pets.csv:kg --by kind --q 0,0.5"),
            "kind  q0.0  q0.5\ndog    9.5  20.0\nhen    2.0   2.0\nfish  0.25  0.25\n");
  EXPECT_EQ(Output("warpfold reduce topk a.npy --block 2 --k 2 -o out.csv; cat out.csv"),
            "group,rank,value,index\n0,1,2.0,1\n0,2,1.0,0\n1,1,3.0,2\n1,2,,\n");
  EXPECT_EQ(Output("warpfold reduce histogram a.npy --bins 4 -o h.npz\n"
                   "warpfold reduce count h.npz:histogram_edges"),
            "count  5\n");
  EXPECT_TRUE(Holds(shell_.RunOnTerminal("warpfold reduce histogram a.npy").out, "1  ████"));
}

}  // namespace
}  // namespace warpfold::test
