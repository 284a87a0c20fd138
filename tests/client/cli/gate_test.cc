// describe and compare as a gate on checkpoints, end to end.

#include <cmath>
#include <vector>

#include "client/cli/commands/prefixes.h"
#include "tests/client/checkpoint_files.h"
#include "tests/client/cli/cli_fixture.h"
#include "tests/server/test_server.h"

namespace warpfold::test {
namespace {

class GateTest : public CliTest {
 protected:
  static PackedTensor Floats(const std::string& name, const std::vector<float>& values) {
    return {name, "F32", std::to_string(values.size()), Packed(values)};
  }

  void Write(const std::string& file, const std::vector<PackedTensor>& tensors,
             const std::string& metadata = "") {
    shell_.Write(file, SafetensorsOf(tensors, metadata));
  }

  // The files `a` and `b`.
  void WritePair(const std::vector<float>& a, const std::vector<float>& b) {
    shell_.Write("a", Npy(NpyHeader("<f4", {std::ssize(a)}), Packed(a)));
    shell_.Write("b", Npy(NpyHeader("<f4", {std::ssize(b)}), Packed(b)));
  }
};

TEST_F(GateTest, WhatMatchesAndIsNotFiniteTakesNoPartInTheStatistics) {
  // They are longer than a block of the sieve, and than one message.
  std::vector<float> a(300'000, -INFINITY);
  a[100'000] = NAN;
  a[200'000] = 2;
  std::vector<float> b = a;
  b[200'000] = 9;
  WritePair(a, b);
  const TestServer server;
  const std::string there = " --server " + server.address();
  Output("warpfold put b b" + there);
  for (const std::string& command :
       {std::string("warpfold compare a b"), std::string("cat a | warpfold compare - b"),
        "warpfold compare a @b" + there}) {
    EXPECT_TRUE(
        Holds(Output(command + " --equal-nan --json", 1),
              R"({"count": 300000, "max_abs_diff": 7.0, "argmax_abs_diff": 200000, "rmse": 7.0, )"
              R"("cosine": 1.0, "mismatches": 1}, "passes": false, "mismatch_at": [200000]})"));
  }
  EXPECT_TRUE(Holds(Output("warpfold compare a b --json", 1),
                    R"("mismatches": 2}, "passes": false, "mismatch_at": [100000])"));
  EXPECT_TRUE(Holds(Output("warpfold compare a b --nan skip --json", 1),
                    R"("count": 299999, "max_abs_diff": 7.0)"));
  EXPECT_TRUE(Holds(Output("warpfold compare a a --equal-nan"), "PASS"));

  for (const std::string& command :
       {std::string("warpfold describe b"), std::string("cat b | warpfold describe -"),
        "warpfold describe @b" + there}) {
    EXPECT_TRUE(
        Holds(Output(command + " --json"),
              R"({"count": 299999, "nan_count": 1, "inf_count": 299998, "count_nonzero": 299999, )"
              R"("min": 9.0, "max": 9.0, "mean": 9.0, "std": 0.0, "l2": 9.0})"));
  }
}

TEST_F(GateTest, PointsAtAMismatchRatherThanTheLargestDifference) {
  WritePair({1000, 1, 3}, {1005, 2, 1});
  EXPECT_TRUE(Holds(Output("warpfold compare a b --rtol 0.01", 1), "5.0  [2]"));
  EXPECT_TRUE(Holds(Output("warpfold compare a b --atol 5"), "5.0  [0]"));
  shell_.Write("x.csv", "k,n\n1,9007199254740993\n2,9007199254740993\n");
  EXPECT_TRUE(
      Holds(Output("sed 3s/3$/2/ x.csv | warpfold compare x.csv:n - --rtol 1e-30", 1), "1.0  [1]"));
}

TEST_F(GateTest, CheckFiniteNamesTheBadTensors) {
  Write("m", {Floats("fine", {1}), Floats("nan", {NAN}), Floats("inf", {INFINITY, 2})});
  EXPECT_EQ(
      Output("warpfold describe m --check-finite --only-bad | cut -c1-15; exit $PIPESTATUS", 1),
      "name  dtype  sh\nnan   f32    [1\ninf   f32    [2\n\n3 arrays, 4 ele\nNaN: nan\ninfinity: "
      "inf\n");
  EXPECT_EQ(Output("warpfold describe m --check-finite --only-bad --exclude nan --exclude 'i*'"),
            "1 array, 1 element: no NaN or infinity\n");
  EXPECT_TRUE(Exits(2, "warpfold describe m --exclude '*'", "--exclude leaves no array"));
}

TEST_F(GateTest, UlpsAreThoseOfTheNarrowerTypeAtTheSizeOfTheReference) {
  // The bf16 are 1, 256 and 0. Their neighbours above are 1 + 2^-7, 258 and 2^-133.
  Write("narrow", {{"w", "BF16", "3", Packed<uint16_t>({0x3f80, 0x4380, 0})}});
  Write("near", {Floats("w", {1 + 0x1p-8F, 257, 0x1p-134F})});
  Write("far", {Floats("w", {1, 257.25, 0})});
  Output("warpfold compare narrow near --ulps 0.5 && warpfold compare near narrow --ulps 0.5");
  EXPECT_TRUE(Holds(Output("warpfold compare narrow near --ulps 0.49", 1),
                    "3 mismatched, in 1 pair at --ulps 0.49"));
  EXPECT_TRUE(Holds(Output("warpfold compare narrow far --ulps 0.5", 1), "1.25  [1]"));
  Output("warpfold compare narrow far --ulps 0.5 --atol 1.25");
  Output("seq 3 > three; seq 2 4 | warpfold compare - three --ulps 4", 1);  // Integers are exact.
  EXPECT_TRUE(Exits(2, "warpfold compare narrow far --ulps -1", "--ulps takes 0 or more"));
}

TEST_F(GateTest, TheCosineAndTheShareOfMismatchesDecide) {
  WritePair({3, 4, 0, 0}, {4, 3, 0, 0});
  EXPECT_TRUE(Holds(Output("warpfold compare a b --min-cosine 0.96"),
                    "least cosine 0.9600000 at --min-cosine 0.96\nPASS\n"));
  Output("warpfold compare a b --min-cosine 0.97", 1);
  Output("warpfold compare a b --min-cosine 0.9 --atol 0.5", 1);
  Output("warpfold compare a b --min-cosine 0.97 --atol 1", 1);
  Output("warpfold compare a b --max-mismatch-fraction 0.5");
  Output("warpfold compare a b --max-mismatch-fraction 0.49", 1);
  EXPECT_TRUE(Exits(2, "warpfold compare a b --max-mismatch-fraction 5", "takes 0 to 1"));
  WritePair({0, 0}, {0, 1});
  Output("warpfold compare a a --min-cosine 0.9");
  Output("warpfold compare a b --min-cosine 0.9", 1);
  WritePair({1, NAN}, {1, 1});
  Output("warpfold compare a b --max-mismatch-fraction 1", 1);
}

TEST_F(GateTest, NamesThatDifferByAPrefixBecomeOneLine) {
  std::vector<PackedTensor> plain, wrapped = {Floats("extra", {1})};
  for (int i = 0; i < 200; ++i) {
    plain.push_back(Floats("model." + std::to_string(i), {1}));
    wrapped.push_back(Floats("module.model." + std::to_string(i), {1}));
  }
  Write("plain", plain);
  Write("wrapped", wrapped);
  EXPECT_EQ(Output("warpfold compare wrapped plain --allow-missing", 1),
            "only in A: extra\n200 names apart only by a prefix, 'module.' in A; try "
            "--strip-prefix module.\n"
            "FAIL: 201 names only in A, 200 names only in B\n");
  Output("warpfold compare wrapped plain --strip-prefix module.", 1);
  EXPECT_EQ(
      Output("warpfold compare wrapped plain --strip-prefix module. --allow-missing --only-bad"),
      "only in A: extra\n200 pairs, 200 elements: no mismatch at --rtol 0 --atol 0\nPASS\n");
  Write("both", {Floats("w", {1}), Floats("module.w", {1})});
  EXPECT_TRUE(Exits(2, "warpfold compare both plain --strip-prefix module.",
                    "'w' and 'module.w' the same name"));
}

TEST(PrefixesTest, FindsOneOnEachSideButNotInTwoLayers) {
  std::vector<std::string> a = {"bert.x.weight", "bert.x.bias", "bert.y.weight", "head"};
  std::vector<std::string> b = {"model.y.weight", "model.x.bias", "model.x.weight"};
  const cli::PrefixDifference found = cli::TakePrefixDifference(a, b).value();
  EXPECT_EQ(found.in_a + " " + found.in_b, "bert. model.");
  EXPECT_EQ(a, std::vector<std::string>{"head"});
  EXPECT_TRUE(b.empty());
  a = {"fc1.weight", "fc1.bias"};
  b = {"fc2.weight", "fc2.bias"};
  EXPECT_FALSE(cli::TakePrefixDifference(a, b));
  EXPECT_EQ(cli::StripPrefixes("b.a.a.w", std::vector<std::string>{"a.", "b.", ""}), "w");
}

TEST_F(GateTest, TheWorstRowsAndTheVerdictEndANarrowScreen) {
  std::vector<PackedTensor> a, b;
  for (int i = 0; i < 60; ++i) {
    const std::string name =
        "model.language_model.layers." + std::to_string(i) + ".self_attn.q_proj.weight";
    a.push_back(Floats(name, {i == 37 ? 9.0F : 1.5F}));
    b.push_back(Floats(name, {1}));
    a.push_back(Floats("extra" + std::to_string(i), {1}));
  }
  Write("a", a);
  Write("b", b);
  const std::string screen = shell_.RunOnTerminal("NO_COLOR=1 warpfold compare a b --atol 1").out;
  const std::string end = screen.substr(screen.find("only in A"));
  EXPECT_LT(std::ranges::count(end, '\n'), 24);
  EXPECT_TRUE(Holds(end, "layers.37."));
  EXPECT_TRUE(Holds(end.substr(end.rfind('\n', end.size() - 3)),
                    "FAIL: 1 pair out of tolerance, 60 names only in A"));
}

TEST_F(GateTest, ATiedNamePairsButIsNeverMissed) {
  Write("tied", {Floats("embed", {1, 2})}, R"("head": "embed")");
  Write("both", {Floats("embed", {1, 2}), Floats("head", {1, 3})});
  Write("one", {Floats("embed", {1, 2})});
  EXPECT_TRUE(Holds(Output("warpfold compare tied both", 1), "mismatches\nhead"));
  Output("warpfold compare tied one && warpfold compare one tied");
  EXPECT_TRUE(Holds(Output("warpfold describe tied"), "1 array, 2 elements"));
  EXPECT_EQ(Output("warpfold reduce sum tied:head"), "sum  3.0\n");
}

TEST_F(GateTest, DescribesATrainingCheckpointAndListsTheRest) {
  shell_.Write("last.pt", TrainingCheckpoint());
  const std::string json = Output(
      "warpfold describe last.pt --json --exclude 'optimizer.g*'", 0,
      "warpfold: last.pt: left out 2 values with no tensor: args (argparse.Namespace), epoch\n");
  EXPECT_TRUE(Holds(json, R"("name": "optimizer.state.0.step", "dtype": "i64", "shape": [])"));
  EXPECT_TRUE(Holds(json, R"x("not_tensors": ["args (argparse.Namespace)", "epoch"])x"));
  EXPECT_EQ(Output("cat last.pt | warpfold reduce argmax -:model.t"), "argmax  5\n");
}

TEST_F(GateTest, NamesTheFilesOfAFolderThatItDoesNotRead) {
  std::filesystem::create_directories(shell_.path() / "m/2_Dense");
  for (const char* name : {"m/model.safetensors", "m/adapter.safetensors", "m/.hidden.safetensors",
                           "m/2_Dense/model.safetensors"}) {
    Write(name, {Floats("w", {1})});
  }
  Output("warpfold describe m/", 0,
         "warpfold: m/: left out 2 other files: 2_Dense/model.safetensors, adapter.safetensors\n");
  Output("warpfold describe m/2_Dense m:w");
}

TEST_F(GateTest, AScaleThatRoundsEveryWeightToZeroFails) {
  Write("q", {{"a.weight", "I8", "2", Packed<int8_t>({0, 0})}, Floats("a.weight_scale", {100})});
  Write("m", {Floats("a.weight", {1, -2})});
  const std::string gate = "warpfold compare q m --dequantize --ulps 0.501 --min-cosine 0.999";
  EXPECT_TRUE(Holds(Output(gate, 1), "one side is all zeros in 1 pair\nFAIL"));
  Output(gate + " --atol 2");
}

TEST_F(GateTest, ATiedWeightWithAScaleOfItsOwnIsChecked) {
  Write("q",
        {{"a.weight", "I8", "1", Packed<int8_t>({1})},
         Floats("a.weight_scale", {1}),
         Floats("b.weight_scale", {NAN})},
        R"("b.weight": "a.weight")");
  EXPECT_TRUE(Holds(Output("warpfold describe q --dequantize --check-finite", 1), "NaN: b.weight"));
}

TEST_F(GateTest, JudgesAQuantizedModelInUnitsOfItsOwnSteps) {
  std::filesystem::create_directory(shell_.path() / "q");
  // The fp8 are 1 and 16, where its values lie 1/8 and 2 apart.
  Write("q/model.safetensors", {{"a.weight", "I8", "2", Packed<int8_t>({1, 100})},
                                Floats("a.weight_scale", {4}),
                                {"b.weight", "F8_E4M3", "2", Packed<uint8_t>({0x38, 0x58})},
                                Floats("b.weight_scale", {3})});
  Write("m", {Floats("a.weight", {6, 398}), Floats("b.weight", {3.1875, 51})});
  EXPECT_TRUE(Holds(Output("warpfold compare q m --dequantize --ulps 0.5"), "f8e4m3*f32/f32"));
  EXPECT_TRUE(Holds(Output("warpfold compare q m --dequantize --ulps 0.49", 1), "4 mismatched"));
  Output("warpfold compare q m", 1,
         "warpfold: q: it has scales for 2 weights; --dequantize applies them\n");
  EXPECT_EQ(Output("cat q/* | warpfold reduce sum -:a.weight --dequantize"), "sum  404.0\n");
}

}  // namespace
}  // namespace warpfold::test
