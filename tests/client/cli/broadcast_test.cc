// A second array that `reduce` repeats, and that `compare` does not.

#include <cstdint>
#include <string>

#include "tests/client/cli/cli_fixture.h"
#include "tests/server/test_server.h"

namespace warpfold::test {
namespace {

class CliBroadcastTest : public CliTest {
 protected:
  CliBroadcastTest() {
    shell_.Write("m.npy", Npy(NpyHeader("<i2", {2, 3}), Packed<int16_t>({1, 2, 3, 4, 5, 6})));
    shell_.Write("v.npy", Npy(NpyHeader("<f4", {3}), Packed<float>({1, 10, 100})));
    shell_.Write("square.npy", Npy(NpyHeader("<i2", {2, 2}), Packed<int16_t>({1, 2, 3, 4})));
    shell_.Write("w.npy", Npy(NpyHeader("<i2", {2}), Packed<int16_t>({3, 1})));
    shell_.Write("one.npy", Npy(NpyHeader("|u1", {1}), Packed<uint8_t>({7})));
  }

  const std::string product_ = "group    dot\n0      321.0\n1      654.0\n";
};

TEST_F(CliBroadcastTest, MultipliesAMatrixAndAVector) {
  EXPECT_EQ(Output("warpfold reduce dot m.npy v.npy --axis 1"), product_);
  EXPECT_EQ(Output("cat m.npy | warpfold reduce dot - v.npy --axis -1"), product_);
  EXPECT_EQ(Output(R"(printf '1\n10\n100\n' | warpfold reduce dot m.npy - --axis 1)"), product_);
  EXPECT_EQ(Output(R"(printf '\1\12\144' | warpfold reduce dot m.npy - --dtype u8 --axis 1)"),
            product_);
  EXPECT_EQ(Output("warpfold reduce dot m.npy v.npy --rows 1:"), "dot  654.0\n");
}

TEST_F(CliBroadcastTest, TakesResidentAndMappedArrays) {
  const TestServer server;
  prelude_ = "export WARPFOLD_SERVER=" + server.address() + "\n";
  Output("warpfold put m m.npy && warpfold put v v.npy");
  for (const std::string inputs : {"@m @v", "@m v.npy", "m.npy @v", "m.npy v.npy --connections 2",
                                   "@m v.npy --connections 2"}) {
    EXPECT_EQ(Output("warpfold reduce dot --axis 1 " + inputs), product_);
  }
}

TEST_F(CliBroadcastTest, WeighsAMean) {
  EXPECT_EQ(Output("warpfold reduce weighted_mean a.npy b.bin --dtype i16"),
            "weighted_mean  2.5\n");
  EXPECT_EQ(
      Output(R"(printf '\3\1' | warpfold reduce weighted_mean m.npy - --dtype u8 --shape -1,1)"),
      "weighted_mean  2.75\n");
}

TEST_F(CliBroadcastTest, DoesNotGuessTheAxes) {
  EXPECT_EQ(Output("warpfold reduce dot square.npy w.npy --axis 1"),
            "group   dot\n0       5.0\n1      13.0\n");
  EXPECT_EQ(Output("warpfold reduce dot square.npy one.npy"), "dot  70.0\n");
  EXPECT_TRUE(
      Exits(2, "warpfold reduce dot square.npy w.npy --axis 0", "give it shape [2, 1] or [1, 2]"));
  EXPECT_TRUE(Exits(2, "warpfold reduce dot m.npy w.npy --axis 0", "it needs shape [2, 1]"));
  EXPECT_TRUE(Exits(2, "warpfold reduce dot v.npy m.npy", "a is [3] and b is [2, 3]"));
}

TEST_F(CliBroadcastTest, RepeatsNeitherMissingCellsNorWhatRowsLeavesOfText) {
  shell_.Write("gap.csv", "k,n\na,1\nb,\n");
  EXPECT_TRUE(Exits(2, "warpfold reduce dot square.npy gap.csv:n --axis 1", "has missing cells"));
  EXPECT_TRUE(Exits(2, "warpfold reduce dot <(seq 9) <(seq 4) --rows 3:", "leaves 6 rows of A"));
}

TEST_F(CliBroadcastTest, CompareRepeatsNothing) {
  shell_.Write("sevens.npy", Npy(NpyHeader("|u1", {2}), Packed<uint8_t>({7, 7})));
  EXPECT_TRUE(Holds(Output("warpfold compare sevens.npy one.npy", 1), "[2] in A and [1] in B"));
  EXPECT_TRUE(
      Holds(Output(R"(printf '\7' | warpfold compare - one.npy --dtype u8)"), "no mismatch"));
  const Shell::Outcome longer =
      shell_.Run(R"(printf '\7\7' | warpfold compare - one.npy --dtype u8)");
  EXPECT_EQ(longer.status, 2);
  EXPECT_TRUE(Holds(longer.err, "the data has more"));
}

}  // namespace
}  // namespace warpfold::test
