// warpfold describe and compare, end to end.

#include <cmath>
#include <vector>

#include "tests/client/cli/cli_fixture.h"
#include "tests/client/fake_server.h"
#include "tests/client/zip_file.h"

namespace warpfold::test {
namespace {

struct Tensor {
  std::string name;
  std::vector<float> values;
  // If empty, one axis.
  std::string shape;
  std::string dtype = "F32";
};

std::string Checkpoint(const std::vector<Tensor>& tensors) {
  std::string header;
  std::string data;
  for (const Tensor& tensor : tensors) {
    header += (header.empty() ? "{\"" : ", \"") + tensor.name + R"(": {"dtype": ")" + tensor.dtype +
              R"(", "shape": [)" +
              (tensor.shape.empty() ? std::to_string(tensor.values.size()) : tensor.shape) +
              R"(], "data_offsets": [)" + std::to_string(data.size()) + ", ";
    data += Packed(tensor.values);
    header += std::to_string(data.size()) + "]}";
  }
  return Safetensors(header + "}", data);
}

class SurveyTest : public CliTest {
 protected:
  SurveyTest() {
    shell_.Write("m", Checkpoint({{"fc.w", {3, 0, 4, 1}, "2, 2"}, {"fc.b", {NAN, 2}}, {"e", {}}}));
  }
};

TEST_F(SurveyTest, DescribesEachTensor) {
  const std::string table =
      "name  dtype  shape   count  nan  inf  nonzero   min   max  mean    std     l2\n"
      "fc.w  f32    [2, 2]      4    0    0        3   0.0   4.0   2.0  1.581  5.099\n"
      "fc.b  f32    [2]         1    1    0        1   2.0   2.0   2.0    0.0    2.0\n"
      "e     f32    [0]         0    0    0        0  null  null  null   null    0.0\n"
      "\n3 arrays, 6 elements: NaN in 1 array, infinity in 0\nNaN: fc.b\n";
  EXPECT_EQ(Output("warpfold describe m"), table);
  EXPECT_EQ(Output("cat m | warpfold describe -"), table);
  EXPECT_EQ(Output("warpfold describe m:fc.b --nan propagate --json"),
            R"({"arrays": [{"name": "fc.b", "dtype": "f32", "shape": [2], "file": "m", "results": )"
            R"({"count": 2, "nan_count": 1, "inf_count": 0, "count_nonzero": 2, "min": "NaN", )"
            R"("max": "NaN", "mean": "NaN", "std": "NaN", "l2": "NaN"}}], "skipped": []})"
            "\n");
  EXPECT_TRUE(Holds(Output("cat b.bin | warpfold describe - --dtype u8 --shape -1,2"), "[3, 2]"));
}

TEST_F(SurveyTest, DescribesSeveralFilesAndShardsUnderAGlob) {
  const std::string names = " -o t.csv; cut -d, -f1 t.csv | xargs";
  EXPECT_EQ(Output("warpfold describe a.npy m" + names), "name a.npy m:fc.w m:fc.b m:e\n");
  EXPECT_EQ(Output("warpfold describe --match '*.w' --match e m" + names), "name fc.w e\n");
  EXPECT_TRUE(Exits(2, "warpfold describe m --match fc", "did you mean '*fc*'?"));
  EXPECT_TRUE(Exits(2, "warpfold describe m:fc.ww", "did you mean 'fc.w'?"));
  shell_.Write("1.safetensors", Checkpoint({{"x", {1}}}));
  shell_.Write("2.safetensors", Checkpoint({{"y", {2}}}));
  shell_.Write("m.safetensors.index.json",
               R"({"weight_map": {"x": "1.safetensors", "y": "2.safetensors"}})");
  EXPECT_EQ(Output("warpfold describe m.safetensors.index.json" + names), "name x y\n");
}

TEST_F(SurveyTest, DescribesColumnsAndKeepsIntegersExact) {
  const std::string note = "warpfold: left out 1 text column: kind\n";
  EXPECT_TRUE(Holds(Output("warpfold describe pets.csv --json", 0, note),
                    R"("name": "legs", "dtype": "i64", "shape": [4], "file": "pets.csv", )"
                    R"("results": {"count": 3, "nan_count": 1, "inf_count": 0, )"
                    R"("count_nonzero": 2, "min": 0, "max": 4, "mean": 2.0)"));
  EXPECT_TRUE(Exits(2, "warpfold describe pets.csv:kind", "kind"));
}

TEST_F(SurveyTest, AnArrayThatFailsLeavesTheOthers) {
  Shell::Outcome outcome = shell_.Run("warpfold describe m --nan error");
  EXPECT_EQ(outcome.status, 2);
  EXPECT_TRUE(Holds(outcome.out, "2 arrays, 4 elements"));
  EXPECT_TRUE(Holds(outcome.err, "m:fc.b: "));

  shell_.Write("stray.csv", "x,y\n1,1\n2,2\n3,oops\n4,4\n");
  for (const char* command : {"describe stray.csv", "compare stray.csv stray.csv"}) {
    outcome = shell_.Run(std::string("warpfold ") + command);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_TRUE(Holds(outcome.out, "4 elements"));
    EXPECT_TRUE(Holds(outcome.err, "line 4"));
  }
}

TEST_F(SurveyTest, OnlyAnArrayOfAnotherKindIsExcused) {
  const std::string npy = shell_.Read("a.npy");
  const std::string shard = Checkpoint({{"y", {2}}});
  shell_.Write("whole", Checkpoint({{"x", {1, 2, 3}}}));
  shell_.Write("half", shard.substr(0, shard.size() - 1));
  shell_.Write("cut.json", R"({"weight_map": {"x": "whole", "y": "half"}})");
  shell_.Write("lost.json", R"({"weight_map": {"x": "whole", "y": "absent"}})");
  shell_.Write("cut.npz", Zip({{"x.npy", npy}, {"y.npy", npy.substr(0, npy.size() - 1)}}));
  shell_.Write("empty.npz", Zip({{"x.npy", npy}, {"y.npy", ""}}));
  for (const std::string file : {"cut.json", "lost.json", "cut.npz", "empty.npz"}) {
    for (const char* command : {"describe $f", "compare $f $f", "compare whole $f"}) {
      const Shell::Outcome outcome = shell_.Run("f=" + file + "; warpfold " + command);
      EXPECT_EQ(outcome.status, 2) << command << " of " << file;
      EXPECT_TRUE(Holds(outcome.out, "\nincomplete: "));
      EXPECT_TRUE(Holds(outcome.err, "left out " + file + ":y: "));
    }
  }
  shell_.Write(
      "odd.npz",
      Zip({{"x.npy", npy}, {"s.npy", Npy(NpyHeader("<U1", {0}), "")}, {"notes.txt", "hello"}}));
  EXPECT_TRUE(Exits(0, "warpfold describe odd.npz -o t.csv", "2 text columns: s, notes.txt"));
}

TEST_F(SurveyTest, NumbersThatWereNotReadMakeTheResultIncomplete) {
  std::vector<std::string> files;
  for (const char* type : {"C64", "U3"}) {
    files.push_back(Checkpoint({{"z", {NAN, NAN}, "1", type}, {"w", {1}}}));
  }
  for (const char* type : {"|V2", "<V1", "<c8", "<f16", "<m8[s]", "|O"}) {
    files.push_back(
        Zip({{"z.npy", Npy(NpyHeader(type, {0}), "")}, {"w.npy", shell_.Read("a.npy")}}));
  }
  for (const std::string& file : files) {
    shell_.Write("odd", file);
    for (const std::string command : {"warpfold describe odd", "warpfold compare odd odd"}) {
      const Shell::Outcome outcome = shell_.Run(command);
      EXPECT_EQ(outcome.status, 2);
      EXPECT_TRUE(Holds(outcome.out, "\nincomplete: 1 array"));
      EXPECT_FALSE(Holds(outcome.out, ": no "));
      EXPECT_TRUE(Holds(outcome.err, "left out odd:z: "));
      EXPECT_TRUE(
          Holds(Output(command + " --match z --json 2>/dev/null", 2), R"("skipped": ["z"])"));
    }
  }
  Output("warpfold compare odd odd --match w");
}

TEST_F(SurveyTest, TextAndBoolsThatDifferAreADifference) {
  shell_.Write("t.csv", "k,ok,x\na,True,1\nb,False,2\n");
  EXPECT_TRUE(
      Holds(Output("tr , ';' <t.csv | warpfold compare t.csv -"), "the same text in 1 column"));
  EXPECT_TRUE(
      Holds(Output("sed s/False/TRUE/ t.csv | warpfold compare t.csv -", 1), "1 mismatched"));
  EXPECT_TRUE(Holds(Output("sed s/b/c/ t.csv | warpfold compare t.csv -", 1),
                    "text differs: k, first in row 1\n2 pairs, 4 elements: these match at --rtol 0 "
                    "--atol 0\nFAIL: 1 pair of different text\n"));
  EXPECT_TRUE(Holds(Output("head -2 t.csv | warpfold compare t.csv:k - --json", 1),
                    R"("different_text": [{"name": "k", "row": 1}])"));
  Output(
      "warpfold reduce sum t.csv:x --by k -o 1.npz; sed s/b/c/ t.csv | warpfold reduce sum -:x "
      "--by k -o 2.npz; warpfold compare 1.npz 1.npz");
  EXPECT_TRUE(Holds(Output("warpfold compare 1.npz 2.npz", 1), "text differs: groups\n"));
}

TEST_F(SurveyTest, EveryGlobMustMatch) {
  EXPECT_TRUE(Exits(2, "warpfold describe m --match e --match fc.x", "--match 'fc.x'"));
  EXPECT_TRUE(Exits(2, "warpfold compare m m --match 'no*' --match e", "--match 'no*'"));
}

TEST_F(SurveyTest, ReadsTheTableThatItSaves) {
  EXPECT_EQ(Output("warpfold describe m -o t.csv; warpfold reduce count t.csv:inf"), "count  3\n");
  EXPECT_TRUE(Holds(Output("warpfold describe a.npy -o t.csv; warpfold describe t.csv", 0,
                           "warpfold: left out 3 text columns: name, dtype, shape\n"),
                    "9 arrays, 9 elements"));
}

TEST_F(SurveyTest, SmallTensorsTravelAsOneBatch) {
  std::vector<Tensor> tensors(300, {"", {1}});
  for (size_t i = 0; i < tensors.size(); ++i) tensors[i].name = "t" + std::to_string(i);
  shell_.Write("many", Checkpoint(tensors));
  EXPECT_TRUE(Holds(Output("warpfold describe many"), "300 arrays, 300 elements"));
  const FakeServer fake({.on_batch_request = [](int) { return absl::InternalError("broken"); }});
  EXPECT_TRUE(Exits(3, "warpfold describe many --server " + fake.address(), "INTERNAL"));
  ASSERT_EQ(fake.Calls().size(), 1);
  EXPECT_EQ(fake.Calls()[0].requests, 300);
}

TEST_F(SurveyTest, HighlightsNanOnATerminalUnlessToldNotTo) {
  const std::string shown = shell_.RunOnTerminal("warpfold describe m").out;
  EXPECT_TRUE(Holds(shown, "\n\x1b[31mfc.b"));
  EXPECT_TRUE(Holds(shown, "\nfc.w"));
  EXPECT_TRUE(Holds(shell_.RunOnTerminal("NO_COLOR=1 warpfold describe m").out, "\nfc.b"));
  EXPECT_TRUE(Holds(shell_.RunOnTerminal("warpfold describe m", 70).out, "no room for count;"));
}

TEST_F(SurveyTest, PlotsQuartilesAndASparkline) {
  const std::string table = Output("seq 0 16 | LC_ALL=C.UTF-8 warpfold describe - --plot");
  EXPECT_TRUE(Holds(table, "min   q1  median    q3  max"));
  EXPECT_TRUE(Holds(table, "  0  4.0     8.0  12.0   16"));
  EXPECT_TRUE(Holds(table, "  ▄▄▄▄▄▄▄▄▄▄▄▄▄▄▄█\n"));
  EXPECT_TRUE(Holds(Output("warpfold describe a.npy --plot --json"),
                    R"("quantile": [1.5, 2.0, 2.5], "histogram": {"edges": [1.0, 1.125, )"));
}

TEST_F(SurveyTest, ComparesByNameWorstFirst) {
  shell_.Write("a", Checkpoint({{"same", {1}},
                                {"near", {1, 2.25}},
                                {"far", {3, 0, 4, 0}, "2, 2"},
                                {"bent", {1, 2}},
                                {"old", {1}}}));
  shell_.Write("b", Checkpoint({{"new", {1}},
                                {"far", {3, 0, 0, 0}, "2, 2"},
                                {"bent", {1, 2}, "2, 1"},
                                {"near", {1, 2}},
                                {"same", {1}}}));
  EXPECT_EQ(Output("warpfold compare a b --atol 0.5", 1),
            "name  dtype  shape   max_diff  at        rmse     cosine  mismatches\n"
            "far   f32    [2, 2]       4.0  [1, 0]     2.0  0.6000000           1\n"
            "near  f32    [2]         0.25  [1]     0.1768  0.9989685           0\n"
            "same  f32    [1]          0.0  -          0.0  1.0000000           0\n"
            "\nonly in A: old\nonly in B: new\nshapes differ: bent is [2] in A and [2, 1] in B\n"
            "3 pairs, 7 elements: 1 mismatched, in 1 pair at --rtol 0 --atol 0.5\n"
            "FAIL: 1 pair out of tolerance, 1 pair of different shapes, 1 name only in A, 1 name "
            "only in B\n");
  EXPECT_TRUE(Holds(Output("warpfold compare a b --json", 1),
                    R"("only_in_a": ["old"], "only_in_b": ["new"], "different_shapes": )"
                    R"([{"name": "bent", "shape_a": [2], "shape_b": [2, 1]}])"));
  for (const char* name : {"near", "bent", "old", "new"}) {
    Output(std::string("warpfold compare a b --match same --match ") + name, 1);
  }
  Output("warpfold compare a b --match same --match near --rtol 0.125");
  Output("warpfold compare a:same b && warpfold compare a b:same");
  EXPECT_TRUE(Exits(2, "warpfold compare a b --match nothing", "no array matches"));
  EXPECT_TRUE(Exits(2, "warpfold compare a.npy b", "add :NAME"));
}

TEST_F(SurveyTest, ComparesSingleArraysAcrossTypes) {
  EXPECT_TRUE(Holds(Output("cat b.bin | warpfold compare - a.npy --dtype i16 --json", 1),
                    R"("dtype": "i16", "shape": [3], "dtype_b": "f32", "results": {"count": 3, )"
                    R"("max_abs_diff": 2.0, "argmax_abs_diff": 2, )"));
  shell_.Write("one", Checkpoint({{"w", {1, 2, 3}}}));
  Output("warpfold compare one a.npy && seq 3 | warpfold compare one -");
}

TEST_F(SurveyTest, ANanMatchesOnlyOnRequest) {
  EXPECT_TRUE(Holds(Output("warpfold compare m m", 1), "mismatches\nfc.b"));
  Output("warpfold compare m m --equal-nan && cat m | warpfold compare - - --nan skip");
}

TEST_F(SurveyTest, ACellThatIsMissingOnOneSideIsAMismatch) {
  Output("warpfold compare pets.csv pets.csv");
  EXPECT_TRUE(Holds(Output("sed s/,,/,4,/ pets.csv | warpfold compare pets.csv - --json", 1),
                    R"("max_abs_diff": 0.0, "argmax_abs_diff": 0, "rmse": 0.0, "cosine": 1.0, )"
                    R"("mismatches": 1}, "passes": false, "mismatch_at": [2]})"));
}

TEST_F(SurveyTest, NamesStayText) {
  shell_.Write("evil", Checkpoint({{"\\u001b[2J", {1}}, {"=1+1", {2}}}));
  EXPECT_TRUE(Holds(Output("warpfold describe evil"), "\n\\x1b[2J  f32"));
  EXPECT_TRUE(Holds(Output("warpfold describe evil --json"), R"("name": "\u001b[2J")"));
  EXPECT_TRUE(Holds(Output("warpfold compare evil m", 1), "only in A: \\x1b[2J\n"));
  EXPECT_TRUE(Holds(Output("warpfold describe evil -o t.csv; cat t.csv"), "\n'=1+1,f32"));
}

}  // namespace
}  // namespace warpfold::test
