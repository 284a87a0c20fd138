// Files that hold other files: .npz archives and sharded checkpoints.

#include <gtest/gtest.h>

#include <filesystem>
#include <thread>

#include "absl/strings/escaping.h"
#include "tests/client/formats/reading.h"
#include "tests/client/support.h"
#include "tests/client/zip_file.h"

namespace warpfold::test {
namespace {

namespace fs = std::filesystem;
using formats::ArrayFile;
using Names = std::vector<std::string>;

std::string NpyOf(const std::string& bytes) {
  return Npy(NpyHeader("|u1", {std::ssize(bytes)}), bytes);
}

class NpzTest : public InputTest {
 protected:
  absl::Status ReadOnly(const ZipEntry& entry) {
    return ReadNamed(OpenWhole(Zip({entry}, /*zip64=*/true)).value(), {}).status();
  }
};

INSTANTIATE_TEST_SUITE_P(, NpzTest, testing::Bool(), InputTest::Name);

TEST_P(NpzTest, ReadsStoredAndDeflatedMembersOfAnyLayout) {
  std::string data;
  for (int i = 0; i < 40000; ++i) data += Packed<int32_t>({i});
  const Shape shape = {100, 400};
  for (const bool zip64 : {false, true}) {
    for (const int method : {kStored, kDeflated}) {
      const ArrayFile file =
          OpenWhole(Zip({{"c.npy", Npy(NpyHeader("<i4", shape), data), method},
                         {"f.npy", Npy(NpyHeader("<i4", shape, true), InFortranOrder(data, shape)),
                          method},
                         {"dir/b.npy", Npy(NpyHeader(">i4", shape), Swapped(data, 4)), method}},
                        zip64))
              .value();
      ASSERT_EQ(NamesIn(file), (Names{"c", "f", "dir/b"}));
      std::vector<std::jthread> readers;
      for (const formats::StoredArray& array : file.arrays()) {
        readers.emplace_back([&data, &shape, source = file.Read(array).value()] {
          EXPECT_EQ(source->shape(), shape);
          EXPECT_TRUE(ReadAll(*source).value() == data);
          EXPECT_TRUE(source->Rewind() && ReadAll(*source).value() == data);
        });
      }
    }
  }
}

TEST_P(NpzTest, ReadsWhatNumPyWrites) {
  // np.savez_compressed(file, w=np.arange(3, dtype="<i2"))
  const std::string saved = absl::HexStringToBytes(
      "504b03042d0000000800000021006acff251ffffffffffffffff05001400772e6e70790100100086000000000000"
      "004a000000000000009bec17ea1b10c9c850c650ad9e925a9c5ca46ea5a06e9369a4aea3a09e965f54529498179f"
      "5f94920a12774bcc294e058a17672416a402f91ac63a9a3a0ab50a14002e06064606260600504b01022d032d0000"
      "000800000021006acff2514a00000086000000050000000000000000000000800100000000772e6e7079504b0506"
      "000000000100010033000000810000000000");
  EXPECT_EQ(ReadNamed(OpenWhole(saved).value(), "w").value(), Packed<int16_t>({0, 1, 2}));
}

TEST_P(NpzTest, AMemberThatCannotBeReadStopsNoOther) {
  const ArrayFile file = OpenWhole(Zip({{"objects.npy", Npy(NpyHeader("|O", {1}), "\x80\x04")},
                                        {"notes.txt", "hello"},
                                        {"folder/", ""},
                                        {"__MACOSX/._good.npy", "?"},
                                        {"short.npy", Npy(NpyHeader("|u1", {9}), "x")},
                                        {"bzip2.npy", "?", 12},
                                        {"secret.npy", NpyOf("x"), kStored, 1},
                                        {"good.npy", NpyOf("abc")}}))
                             .value();
  EXPECT_EQ(NamesIn(file), (Names{"objects", "notes.txt", "short", "bzip2", "secret", "good"}));
  EXPECT_EQ(ReadNamed(file, "good").value(), "abc");
  for (const auto& [name, words] : {std::pair{"objects", "input:objects: unsupported type 'O'"},
                                    {"notes.txt", "not a .npy file"},
                                    {"short", "its shape and type need"},
                                    {"bzip2", "method 12"},
                                    {"secret", "encrypted"},
                                    {"goood", "did you mean 'good'?"}}) {
    EXPECT_TRUE(Refused(ReadNamed(file, name).status(), words));
  }
}

TEST_P(NpzTest, NoticesDamage) {
  for (const int method : {kStored, kDeflated}) {
    std::string archive = Zip({{"a.npy", NpyOf(std::string(100000, 'x') + "end"), method}});
    EXPECT_TRUE(Refused(OpenWhole(archive.substr(0, 5000)).status(), "truncated ZIP"));
    archive[archive.find("xend")] = 'y';
    EXPECT_TRUE(Refused(ReadNamed(OpenWhole(archive).value(), "a").status(), "CRC"));
  }
  const std::string whole = NpyOf("abc");
  EXPECT_TRUE(Refused(ReadOnly({"a.npy", whole + "d", kDeflated, 0, whole.size()}), "damaged"));
  EXPECT_TRUE(
      Refused(ReadOnly({"a.npy", whole.substr(0, whole.size() - 1), kDeflated, 0, whole.size()}),
              "damaged"));
  EXPECT_TRUE(Refused(OpenWhole(Zip({{"a.npy", whole}, {"a", whole}})).status(), "two members"));
}

TEST_P(NpzTest, RefusesWhatIsOverALimitWithoutInflatingIt) {
  EXPECT_TRUE(Refused(ReadOnly({"a.npy", NpyOf("x"), kDeflated, 0, (16L << 30) + 1}),
                      "over the limit of 17179869184"));
  EXPECT_TRUE(Refused(ReadOnly({"a.npy", NpyOf("x"), kDeflated, 0, 1 << 30}), "cannot hold"));
  EXPECT_TRUE(Refused(ReadOnly({"a.npy", Npy(std::string((1 << 20) + 1, ' '), "", 2), kDeflated}),
                      "header has"));
  std::vector<ZipEntry> entries(520);
  for (int i = 0; i < 520; ++i) entries[i].name = std::to_string(i).append(65000, 'n');
  EXPECT_TRUE(Refused(OpenWhole(Zip(entries)).status(), "directory is over the limit"));
}

TEST_P(NpzTest, SaysWhatAnotherArchiveIs) {
  EXPECT_TRUE(Refused(OpenWhole(Zip({{"model/data.pkl", "?"}})).status(), "its pickle is damaged"));
  EXPECT_TRUE(Refused(OpenWhole(Zip({{"xl/workbook.xml", "?"}})).status(), "Excel"));
  EXPECT_TRUE(Refused(OpenWhole(Zip({{"a.csv", "1"}})).status(), "no .npy file"));
  EXPECT_TRUE(OpenWhole(Zip({})).value().arrays().empty());
}

class ShardsTest : public testing::Test {
 protected:
  void SetUp() override {
    fs::create_directories(folder_.path() / "model/sub");
    WriteShard("model/1.safetensors", "a", "AA");
    WriteShard("model/sub/2.safetensors", "b", "BB");
    WriteShard("outside.safetensors", "a", "!!");
  }

  void WriteShard(const std::string& path, const std::string& name, const std::string& data) const {
    folder_.Write(path, formats::MakeSafetensorsHeader(name, DType::kBF16, {1}).value() + data);
  }

  absl::StatusOr<ArrayFile> OpenIndex(const std::string& map) const {
    return ArrayFile::Open(
        folder_.Write("model/index.json",
                      "{\n  \"metadata\": {\"total_size\": 4}, \"weight_map\": " + map + "}"));
  }

  ScratchFolder folder_;
};

TEST_F(ShardsTest, ListsTheTensorsOfAllShardsInTheIndexsOrder) {
  const ArrayFile file = OpenIndex(R"({"b": "sub/2.safetensors", "gone": "3.safetensors",
      "a": "1.safetensors", "c": "1.safetensors", "d": "index.json", "e": "sub"})")
                             .value();
  EXPECT_EQ(NamesIn(file), (Names{"b", "gone", "a", "c", "d", "e"}));
  EXPECT_EQ(file.arrays()[0].dtype.value(), DType::kBF16);
  EXPECT_EQ(ReadNamed(file, "a").value(), "AA");
  EXPECT_EQ(Located(file, "b"), "BB");
  EXPECT_TRUE(Refused(ReadNamed(file, "gone").status(), "shard '3.safetensors': cannot open"));
  EXPECT_TRUE(Refused(ReadNamed(file, "c").status(), "lacks this tensor"));
  EXPECT_TRUE(Refused(ReadNamed(file, "d").status(), "not a .safetensors file"));
  EXPECT_TRUE(Refused(ReadNamed(file, "e").status(), "not a regular file"));
}

TEST_F(ShardsTest, NeverLeavesTheFolder) {
  const std::string outside = folder_.path() / "outside.safetensors";
  fs::create_symlink(outside, folder_.path() / "model/link");
  fs::create_symlink("..", folder_.path() / "model/up");
  for (const std::string& shard : Names{"../outside.safetensors", "sub/../../outside.safetensors",
                                        outside, "link", "up/outside.safetensors"}) {
    const ArrayFile file = OpenIndex(R"({"a": ")" + shard + "\"}").value();
    EXPECT_TRUE(Refused(ReadNamed(file, "a").status(), "outside the index's folder")) << shard;
    EXPECT_EQ(Located(file, "a"), "nowhere");
  }
}

TEST_F(ShardsTest, FollowsTheLinksOfAModelCache) {
  ASSERT_TRUE(OpenIndex(R"({"a": "shard"})").ok());
  const fs::path snapshot = folder_.path() / "snapshot";
  fs::create_directory(snapshot);
  fs::create_symlink("../model/index.json", snapshot / "index");
  fs::create_symlink("../model/1.safetensors", snapshot / "shard");
  EXPECT_EQ(ReadNamed(ArrayFile::Open(snapshot / "index").value(), "a").value(), "AA");
}

TEST_F(ShardsTest, FollowsLinksIntoTheSharedBlobsOfACacheOnlyIfTheyAreMarked) {
  const fs::path repository = folder_.path() / "hub/models--a--b";
  for (const char* made : {"blobs", "snapshots/main/unet", "../blobs/7f"}) {
    fs::create_directories(repository / made);
  }
  folder_.Write("hub/models--a--b/blobs/i", R"({"weight_map": {"a": "large", "b": "out"}})");
  WriteShard("hub/blobs/7f/7f00", "a", "AA");
  fs::create_symlink("../../blobs/7f/7f00", repository / "blobs/e");
  const fs::path snapshot = repository / "snapshots/main/unet";
  fs::create_symlink("../../../blobs/i", snapshot / "index");
  fs::create_symlink("../../../blobs/e", snapshot / "large");
  fs::create_symlink(folder_.path() / "model/sub/2.safetensors", snapshot / "out");
  EXPECT_TRUE(
      Refused(ReadNamed(ArrayFile::Open(snapshot / "index").value(), "a").status(), "outside"));
  folder_.Write("hub/blobs/.huggingface-shared-blobs", "1\n");
  const ArrayFile file = ArrayFile::Open(snapshot / "index").value();
  EXPECT_EQ(ReadNamed(file, "a").value(), "AA");
  EXPECT_TRUE(Refused(ReadNamed(file, "b").status(), "outside"));
}

TEST_F(ShardsTest, RefusesADamagedIndex) {
  for (const auto& [map, words] : std::vector<std::pair<std::string, std::string>>{
           {"{", "not valid JSON"},
           {"{}", "no 'weight_map'"},
           {R"({"a": 1})", "does not map"},
           {R"({"a": {"b": "c"}})", "does not map"},
           {R"(["a"])", "does not map"},
           {R"({"a": "x", "a": "y"})", "'a' twice"},
           {"{}, \"x\": " + std::string(100000, '['), "nested too deeply"},
           {std::string(32 << 20, ' '), "over the limit"}}) {
    EXPECT_TRUE(Refused(OpenIndex(map).status(), words));
  }
  EXPECT_TRUE(Refused(ArrayFile::Open(Input(R"({"weight_map": {}})", true).path()).status(),
                      "by its path"));
}

}  // namespace
}  // namespace warpfold::test
