// How the command prints and saves results of f32, bf16 and f16.

#include <cmath>
#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "client/cli/commands/completion.h"
#include "client/cli/output/formatting.h"
#include "tests/client/cli/cli_fixture.h"
#include "tests/server/test_server.h"

namespace warpfold::test {
namespace {

class CliResultDtypeTest : public CliTest {
 protected:
  CliResultDtypeTest() {
    shell_.Write("t.npy", Npy(NpyHeader("<f8", {3}), Packed<double>({1, 0x1p-24, 0x1p-80})));
    shell_.Write("tenth.npy", Npy(NpyHeader("<f8", {1}), Packed<double>({0.1})));
    prelude_ = "export WARPFOLD_SERVER=" + server_.address() + "\n";
  }

  TestServer server_;
};

TEST(NarrowFloatTest, PrintsTheShortestDecimalOfItsType) {
  const std::vector<std::tuple<float, DType, std::string>> cases = {
      {0x1.000002p0F, DType::kF32, "1.0000001"},
      {0x1p-149F, DType::kF32, "1e-45"},
      {-0.0F, DType::kF32, "-0.0"},
      {0x1.998p-4F, DType::kF16, "0.1"},
      {0x1.004p0F, DType::kF16, "1.001"},
      {65504, DType::kF16, "65500.0"},
      {-0x1p-24F, DType::kF16, "-6e-08"},
      {0x1p-6F, DType::kF16, "0.01563"},
      {0x1.9ap-4F, DType::kBF16, "0.1"},
      {0x1.02p0F, DType::kBF16, "1.01"},
      {0x1.fep127F, DType::kBF16, "3.39e+38"},
      {0x1p-133F, DType::kBF16, "9e-41"},
      {-HUGE_VALF, DType::kF16, "-Infinity"},
      {NAN, DType::kBF16, "NaN"}};
  for (const auto& [value, dtype, text] : cases) {
    EXPECT_EQ(cli::FormatValue(cli::NarrowFloat{value, dtype}), text);
  }
}

TEST_F(CliResultDtypeTest, PrintsTablesAndJson) {
  EXPECT_EQ(Output("warpfold reduce sum,count t.npy --result-dtype f32"),
            "sum    1.0000001\ncount  3\n");
  EXPECT_EQ(Output("warpfold reduce sum t.npy --result-dtype f32 --json"),
            "{\"backend\": \"cpu\", \"results\": {\"sum\": 1.0000001}}\n");
  EXPECT_EQ(Output("seq 1000 | warpfold reduce sum - --result-dtype f16 --json"),
            "{\"backend\": \"cpu\", \"results\": {\"sum\": \"Infinity\"}}\n");
  EXPECT_EQ(Output("warpfold reduce histogram a.npy --bins 1 --range 0.1,2.2 --result-dtype bf16"),
            "from        to  count\n 0.1       2.2      2\n 2.2  Infinity      1\n");
}

TEST_F(CliResultDtypeTest, SavesArraysInTheirType) {
  const auto saved = [this](const std::string& dtype, const std::string& file) {
    Output("warpfold reduce sum tenth.npy --result-dtype " + dtype + " -o " + file);
    return shell_.Read(file);
  };
  EXPECT_TRUE(Holds(saved("f32", "out.npy"), "'descr': '<f4'"));
  EXPECT_EQ(shell_.Read("out.npy").substr(128), Packed<float>({0.1F}));
  EXPECT_TRUE(Holds(saved("f16", "out.npy"), "'descr': '<f2'"));
  EXPECT_EQ(shell_.Read("out.npy").substr(128), Packed<uint16_t>({0x2e66}));
  EXPECT_TRUE(Holds(saved("f16", "out.npz"), "'descr': '<f2'"));
  EXPECT_EQ(
      saved("bf16", "out.safetensors").substr(8),
      R"({"sum":{"dtype":"BF16","shape":[],"data_offsets":[0,2]}})" + Packed<uint16_t>({0x3dcd}));
  EXPECT_TRUE(
      Exits(2, "warpfold reduce sum t.npy --result-dtype bf16 -o x.npz", "NumPy has no bf16"));
  EXPECT_TRUE(Exits(2, "warpfold reduce sum,max t.npy -o x.safetensors", "holds one array"));
}

TEST_F(CliResultDtypeTest, SavesTablesInTheirTypeOrAnExactWiderOne) {
  const std::vector<std::tuple<std::string, std::string, std::string>> cases = {
      {"f32", "f32", "0.10000000149011612"},
      {"f16", "f16", "0.0999755859375"},
      {"bf16", "f32", "0.10009765625"}};
  for (const auto& [dtype, held, exact] : cases) {
    const std::string save = "warpfold reduce sum tenth.npy --result-dtype " + dtype;
    for (const char* describe : {" -o out.parquet && warpfold describe --json out.parquet",
                                 " -o out.arrow && warpfold describe --json out.arrow"}) {
      const std::string json = Output(save + describe);
      EXPECT_TRUE(Holds(json, R"("dtype": ")" + held));
      EXPECT_TRUE(Holds(json, R"("max": )" + exact));
    }
    EXPECT_EQ(Output(save + " -o out.csv && cat out.csv"), "sum\n0.1\n");
  }
  shell_.Write("quoted.csv", "k,x\n\"a,b\",0.1\n");
  EXPECT_EQ(
      Output("warpfold reduce sum quoted.csv:x --by k --result-dtype f16 -o out.csv; cat out.csv"),
      "k,sum\n\"a,b\",0.1\n");
}

TEST_F(CliResultDtypeTest, StoresAResultInItsType) {
  Output("warpfold reduce sum t.npy --result-dtype f32 -o @sum && warpfold get sum -o sum.bin");
  EXPECT_EQ(shell_.Read("sum.bin"), Packed<float>({0x1.000002p0F}));
}

TEST_F(CliResultDtypeTest, NamesItsChoices) {
  EXPECT_TRUE(
      Exits(2, "warpfold reduce sum t.npy --result-dtype i8", "takes f64, f32, bf16 or f16"));
  EXPECT_EQ(cli::Completions("warpfold reduce sum x --result-dtype "),
            std::vector<std::string>({"f64", "f32", "bf16", "f16"}));
}

}  // namespace
}  // namespace warpfold::test
