// Model folders, tied weights, the small element types, and the formats that are refused.

#include <cmath>

#include "tests/client/formats/checkpoints/checkpoint_fixture.h"

namespace warpfold::test {
namespace {

using formats::ArrayFile;
using ModelsTest = CheckpointTest;

std::string Holding(float value, const std::string& metadata = "") {
  return SafetensorsOf({{"w", "F32", "1", Packed<float>({value})}}, metadata);
}

TEST_F(ModelsTest, AFolderStandsForItsIndexOrItsWeights) {
  const auto open = [this] { return ArrayFile::Open(folder_.path()); };
  EXPECT_TRUE(Says(open().status(), "a folder with no index"));
  folder_.Write("last.ckpt",
                Zip(TorchMembers(PickledDict({{"w", PickledTensor({})}}), {Packed<float>({1})})));
  EXPECT_EQ(NumbersOf(open().value(), "w"), Numbers{1});
  folder_.Write("m-00001-of-00002.safetensors", Holding(2));
  EXPECT_TRUE(Says(open().status(), "and no index"));
  folder_.Write("other.safetensors", Holding(3));
  EXPECT_TRUE(Says(open().status(), "name one of m-00001-of-00002.safetensors, other.safetensors"));
  folder_.Write("pytorch_model.bin.index.json", R"({"weight_map": {"w": "last.ckpt"}})");
  EXPECT_EQ(NumbersOf(open().value(), "w"), Numbers{1});
  folder_.Write("model.safetensors", Holding(4));
  EXPECT_EQ(NumbersOf(open().value(), "w"), Numbers{4});
  EXPECT_TRUE(open()->IsAt(folder_.path() / "model.safetensors"));
}

TEST_F(ModelsTest, FindsTheTiesThatMetadataNames) {
  const std::string shard = Holding(5, R"("format": "w", "head": "w", "note": "text", "w": "w")");
  const ArrayFile file = Open(shard).value();
  EXPECT_EQ(NamesIn(file), (Names{"w", "head"}));
  EXPECT_EQ(NumbersOf(file, "head"), Numbers{5});
  EXPECT_EQ(file.Find(std::nullopt).value()->name, "w");
  folder_.Write("shard", shard);
  const ArrayFile index =
      Open(R"({"metadata": {"total_size": 4, "out": "w"}, "weight_map": {"w": "shard"}})").value();
  EXPECT_EQ(NamesIn(index), (Names{"w", "head", "out"}));
  EXPECT_EQ(NumbersOf(index, "out"), Numbers{5});
}

TEST_F(ModelsTest, ReadsWhatShardsHoldBeyondTheirIndex) {
  folder_.Write("one", Holding(1));
  folder_.Write("two", SafetensorsOf({{"v", "F32", "1", Packed<float>({2})},
                                      {"w", "F32", "1", Packed<float>({3})},
                                      {"unlisted", "F32", "1", Packed<float>({4})}},
                                     R"("head": "unlisted")"));
  const ArrayFile file = Open(R"({"weight_map": {"w": "one", "v": "two"}})").value();
  EXPECT_EQ(NamesIn(file), (Names{"w", "v", "w (in two)", "unlisted", "head"}));
  EXPECT_EQ(NumbersOf(file, "w"), Numbers{1});
  EXPECT_EQ(NumbersOf(file, "w (in two)"), Numbers{3});
  EXPECT_EQ(NumbersOf(file, "head"), Numbers{4});
}

TEST_F(ModelsTest, ReadsEverySmallFloatOfSafetensors) {
  // The six-bit codes are 1, 8, 31 and 63.
  const ArrayFile file = Open(SafetensorsOf({{"f4", "F4", "2, 4", "\x10\x32\x54\xf6"},
                                             {"e2m3", "F6_E2M3", "4", "\x01\xf2\xfd"},
                                             {"e3m2", "F6_E3M2", "4", "\x01\xf2\xfd"},
                                             {"e4m3", "F8_E4M3FNUZ", "4", "\x01\x40\xff\x80"},
                                             {"e5m2", "F8_E5M2FNUZ", "4", "\x01\x40\xff\x80"},
                                             {"e8m0", "F8_E8M0", "4", {"\x00\x7f\xfe\xff", 4}}}))
                             .value();
  EXPECT_EQ(NumbersOf(file, "f4"), (Numbers{0, 0.5, 1, 1.5, 2, 3, 4, -6}));
  EXPECT_EQ(NumbersOf(file, "e2m3"), (Numbers{0.125, 1, 7.5, -7.5}));
  EXPECT_EQ(NumbersOf(file, "e3m2"), (Numbers{0.0625, 0.5, 28, -28}));
  for (const auto& [name, finite] : {std::pair("e4m3", Numbers{0x1p-10, 1, -240}),
                                     std::pair("e5m2", Numbers{0x1p-17, 1, -57344}),
                                     std::pair("e8m0", Numbers{0x1p-127, 1, 0x1p127})}) {
    Numbers numbers = NumbersOf(file, name);
    EXPECT_TRUE(std::isnan(numbers.back())) << name;
    numbers.pop_back();
    EXPECT_EQ(numbers, finite);
  }
  EXPECT_EQ(Located(file, "f4"), "nowhere");
  EXPECT_TRUE(Says(Open(SafetensorsOf({{"odd", "F4", "3", "12"}})).status(), "end inside a byte"));

  std::string codes;
  for (int i = 0; i < 40'000; ++i) codes += "\x01\xf2\xfd";
  const Numbers many =
      NumbersOf(Open(SafetensorsOf({{"w", "F6_E2M3", "160000", codes}})).value(), "w");
  for (size_t i = 0; i < many.size(); i += 4) ASSERT_EQ(many[i + 2], 7.5) << i;
}

TEST_F(ModelsTest, ReadsTheTypesOfMlDtypesAndAsksWhereNumpyDoesNotTell) {
  const std::string npz = Zip({{"bf16.npy", Npy(NpyHeader("<V2", {1}), "\xc0\x3f")},
                               {"e5m2.npy", Npy(NpyHeader("<f1", {1}), Packed<uint8_t>({0x3e}))},
                               {"byte.npy", Npy(NpyHeader("<V1", {2, 2}, true),
                                                Packed<uint8_t>({0x38, 0x40, 0x48, 0x50}))}});
  const ArrayFile file = Open(npz).value();
  EXPECT_EQ(NumbersOf(file, "bf16"), Numbers{1.5});
  EXPECT_EQ(NumbersOf(file, "e5m2"), Numbers{1.5});
  EXPECT_TRUE(Says(ReadNamed(file, "byte").status(), "--dtype f8e4m3"));
  const auto as = [&](const char* type) {
    return NumbersOf(Open(npz, {.opaque = formats::ParseWholeByteType(type).value()}).value(),
                     "byte");
  };
  EXPECT_EQ(as("f8e4m3"), (Numbers{1, 4, 2, 8}));
  EXPECT_EQ(as("f8e4m3fnuz"), (Numbers{0.5, 2, 1, 4}));
}

TEST_F(ModelsTest, TextInPlaceOfACheckpointIsNoTable) {
  for (const char* name : {"pytorch_model.bin", "last.ckpt", "m.pt", "m.safetensors.index.json"}) {
    const std::string path = folder_.Write(name, "Invalid username or password.");
    EXPECT_TRUE(Says(ArrayFile::Open(path).status(), " not ")) << name;
  }
}

TEST_F(ModelsTest, RefusesOtherFormatsByName) {
  const std::string gguf = "GGUF" + Packed<uint32_t>({3, 0, 0, 0});
  EXPECT_TRUE(Says(Open(gguf).status(), "a GGUF file"));
  EXPECT_TRUE(Says(Open(gguf, {.raw = formats::RawLayout{DType::kF32}}).status(), "a GGUF file"));
  EXPECT_TRUE(Says(Open("\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9").status(), "PyTorch before 1.6"));
  EXPECT_TRUE(
      Says(Open(Zip({{"m/data.pkl", "N."}, {"m/constants.pkl", ")."}})).status(), "TorchScript"));
  EXPECT_TRUE(Says(ArrayFile::Open(folder_.Write("m.onnx", "\x08\x07\x12")).status(), "ONNX"));
}

}  // namespace
}  // namespace warpfold::test
