// Quantized weights, joined with their scales.

#include <cmath>
#include <random>

#include "tests/client/formats/checkpoints/checkpoint_fixture.h"

namespace warpfold::test {
namespace {

using formats::ArrayFile;

class DequantizeTest : public CheckpointTest {
 protected:
  ArrayFile Join(const std::vector<PackedTensor>& tensors) {
    return Open(SafetensorsOf(tensors), {.dequantize = true}).value();
  }

  Numbers Products(const std::vector<PackedTensor>& tensors) {
    const ArrayFile file = Join(tensors);
    EXPECT_EQ(NamesIn(file), Names{"weight"});
    return NumbersOf(file, "weight");
  }

  absl::Status Fault(const std::vector<PackedTensor>& tensors) {
    return Join(tensors).arrays()[0].dtype.status();
  }

  static PackedTensor Floats(const std::string& name, const std::string& shape,
                             const std::vector<float>& values) {
    return {name, "F32", shape, Packed(values)};
  }

  // `count` of each number in turn.
  static Numbers Runs(size_t count, const Numbers& numbers) {
    Numbers runs;
    for (const double number : numbers) runs.insert(runs.end(), count, number);
    return runs;
  }

  const PackedTensor square_ = {"weight", "I8", "2, 2", Packed<int8_t>({1, -2, 3, 127})};
};

TEST_F(DequantizeTest, ScalesByTensorOrChannelExactly) {
  constexpr double kTenth = 0.1F;
  EXPECT_EQ(Products({square_, Floats("weight_scale", "", {0.1F})}),
            (Numbers{kTenth, -2 * kTenth, 3 * kTenth, 127 * kTenth}));
  for (const char* shape : {"2", "2, 1"})
    EXPECT_EQ(Products({Floats("weight_scale", shape, {2, 4}), square_}),
              (Numbers{2, -4, 12, 508}));
  EXPECT_EQ(Products({square_, Floats("weight_scale", "2, 1, 2, 1", {1, 2, 3, 4})}),
            (Numbers{1, -4, 9, 508}));
  EXPECT_EQ(Products({square_, Floats("weight_scale", "1, 2", {2, 4})}), (Numbers{2, -8, 6, 508}));
  EXPECT_EQ(Products({square_,
                      Floats("weight_scale", "2, 1", {2, 4}),
                      {"weight_zero_point", "I8", "2, 1", Packed<int8_t>({1, -128})}}),
            (Numbers{0, -6, 524, 1020}));
  EXPECT_EQ(Products({{"weight", "F8_E4M3", "2, 2, 1, 2", std::string(8, '\x40')},
                      Floats("weight_scale", "2, 1, 1, 1", {1, 3})}),
            Runs(4, {2, 6}));
}

TEST_F(DequantizeTest, ScalesBlocksWhoseLastMayBeShort) {
  constexpr int kExperts = 2, kRows = 192, kColumns = 300;
  std::mt19937 random(1);
  std::vector<float> scales(kExperts * 2 * 3);
  for (float& scale : scales) scale = std::uniform_real_distribution<float>()(random);
  std::vector<int8_t> values;
  Numbers products, scale_of_each;
  for (int i = 0; i < kExperts * kRows * kColumns; ++i) {
    const int row = i / kColumns;
    values.push_back(static_cast<int8_t>(random()));
    scale_of_each.push_back(scales[row / kRows * 6 + row % kRows / 128 * 3 + i % kColumns / 128]);
    products.push_back(values.back() * scale_of_each.back());
  }
  const PackedTensor weight = {"weight", "I8", "2, 192, 300", Packed(values)};
  const ArrayFile file = Join({weight, Floats("weight_scale_inv", "2, 2, 3", scales)});
  EXPECT_EQ(NumbersOf(file, "weight"), products);
  EXPECT_EQ(NumbersOf(*file.ReadScales(file.arrays()[0])), scale_of_each);

  // Under this name, blocks may have any size.
  const std::vector<PackedTensor> unsure = {weight, Floats("weight_scale", "2, 2, 3", scales)};
  EXPECT_TRUE(Says(Fault(unsure), "its blocks may have 96 or 128 values"));
  folder_.Write("config.json", R"({"quantization_config": {"weight_block_size": [128, 128]}})");
  EXPECT_EQ(Products(unsure), products);
}

TEST_F(DequantizeTest, ReadsMicroscalingFormats) {
  EXPECT_EQ(Products({{"weight", "F8_E4M3", "1, 64", std::string(64, '\x40')},
                      {"weight_scale", "U8", "1, 2", "\x7e\xfe"}}),
            Runs(32, {1, 0x1p128}));
  // The low half of a byte comes first.
  const std::string codes = std::string(16, '\x22') + std::string(15, '\xff') + "\x1f";
  Numbers mxfp4 = Runs(32, {4, -3});
  mxfp4.back() = 0.25;
  EXPECT_EQ(Products({{"weight_packed", "U8", "1, 32", codes},
                      {"weight_scale", "U8", "1, 2", "\x81\x7e"}}),
            mxfp4);
  EXPECT_EQ(
      Products({{"weight", "F4", "1, 64", codes}, {"weight_scale", "F8_E8M0", "1, 2", "\x81\x7e"}}),
      mxfp4);
  const ArrayFile blocks = Join(
      {{"weight.blocks", "U8", "1, 2, 16", codes}, {"weight.scales", "U8", "1, 2", "\x81\x7e"}});
  EXPECT_EQ(blocks.arrays()[0].shape, (Shape{1, 64}));
  EXPECT_EQ(NumbersOf(blocks, "weight"), mxfp4);
  EXPECT_TRUE(std::isnan(
      Products({{"weight", "F8_E4M3", "1", "\x40"}, {"weight_scale", "U8", "1", "\xff"}})[0]));
}

TEST_F(DequantizeTest, TheGlobalScaleOfNvfp4MultipliesOrDividesByItsName) {
  const std::string codes(16, '\x22');
  const PackedTensor scales = {"weight_scale", "F8_E4M3", "1, 2", Packed<uint8_t>({0x38, 0x40})};
  EXPECT_EQ(Products({{"weight", "U8", "1, 16", codes}, scales, Floats("weight_scale_2", "", {3})}),
            Runs(16, {3, 6}));
  EXPECT_EQ(Products({{"weight_packed", "U8", "1, 16", codes},
                      scales,
                      Floats("weight_global_scale", "1", {3})}),
            Runs(16, {1.0 / 3, 2.0 / 3}));
  EXPECT_TRUE(Says(Fault({{"weight", "U8", "1, 16", codes}, scales}), "no known layout"));
}

TEST_F(DequantizeTest, RefusesWhatItCannotTellAndNamesTheTensors) {
  const PackedTensor one = Floats("weight_scale", "", {1});
  EXPECT_TRUE(
      Says(Fault({square_, Floats("weight_scale", "3", {1, 2, 3})}),
           "cannot dequantize weight (i8 [2, 2]), weight_scale (f32 [3]): the scales do not fit"));
  EXPECT_TRUE(Says(Fault({square_, one, Floats("weight_scale_inv", "", {1})}), "those tensors"));
  EXPECT_TRUE(Says(Fault({square_, one, {"weight_g_idx", "I32", "1", "1234"}}), "weight_g_idx"));
  EXPECT_TRUE(Says(Fault({square_, {"weight_scale", "U8", "2, 1", "\x7f\x7f"}}), "those types"));
  EXPECT_TRUE(Says(Fault({square_, Floats("SCB", "2", {1, 2})}), "SCB"));
  EXPECT_TRUE(Says(Fault({{"weight", "U8", "1", "1"}, one}), "those types"));
  EXPECT_TRUE(Says(Fault({{"weight_packed", "I32", "1", "1234"}, one}), "those types"));
  EXPECT_TRUE(Says(Fault({Floats("weight", "1", {1}), one}), "those types"));
  EXPECT_TRUE(Says(Fault({{"qweight", "I32", "1", "1234"}, Floats("scales", "", {1})}), "qweight"));
}

TEST_F(DequantizeTest, ATiedNameSharesTheScales) {
  const std::string tied =
      SafetensorsOf({square_, Floats("weight_scale", "", {2})}, R"("head": "weight")");
  EXPECT_EQ(NumbersOf(Open(tied, {.dequantize = true}).value(), "head"), (Numbers{2, -4, 6, 254}));
}

TEST_F(DequantizeTest, LeavesOtherTensorsAsTheyAre) {
  const ArrayFile file = Join({Floats("logit", "", {1}), Floats("logit_scale", "", {2}), square_,
                               Floats("input_scale", "", {3}), Floats("weight_scale", "", {4})});
  EXPECT_EQ(NamesIn(file), (Names{"logit", "logit_scale", "weight", "input_scale"}));
  EXPECT_EQ(Located(file, "input_scale"), Packed<float>({3}));
  EXPECT_EQ(Located(file, "weight"), "nowhere");
}

}  // namespace
}  // namespace warpfold::test
