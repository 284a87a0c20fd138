// The file readers, on regular files and on pipes.

#include <gtest/gtest.h>

#include <random>

#include "client/formats/array_file.h"
#include "client/formats/arrays/transpose.h"
#include "tests/client/files.h"
#include "tests/client/formats/reading.h"
#include "tests/client/support.h"

namespace warpfold::test {
namespace {

using formats::RawLayout;

std::string RandomBytes(size_t count) {
  std::mt19937 random(count);
  std::string bytes(count, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

absl::StatusOr<std::unique_ptr<Source>> Open(const std::string& input,
                                             const std::optional<RawLayout>& raw = {}) {
  auto sources = OpenInputs(std::vector{input}, raw);
  if (!sources.ok()) return sources.status();
  return std::move(sources->front());
}

std::string TwoTensors() {
  return Safetensors(R"({"__metadata__": {"format": "pt"},
      "layer.bias": {"dtype": "BF16", "shape": [2], "data_offsets": [6, 10]},
      "a:b": {"dtype": "U8", "shape": [2, 3], "data_offsets": [0, 6]},
      "empty": {"dtype": "F32", "shape": [0, 4], "data_offsets": [6, 6]},
      "z": {"dtype": "C64", "shape": [], "data_offsets": [10, 18]}}  )",
                     "abcdefWXYZ12345678");
}

class ReaderTest : public InputTest {
 protected:
  struct Array {
    DType dtype;
    Shape shape;
    std::string data;
  };

  absl::StatusOr<Array> Read(const std::string& content, const std::string& suffix = "",
                             const std::optional<RawLayout>& raw = {}) {
    const Input input(content, GetParam());
    const auto source = Open(input.path() + suffix, raw);
    if (!source.ok()) return source.status();
    const absl::StatusOr<std::string> data = ReadAll(**source);
    if (!data.ok()) return data.status();
    if ((*source)->Rewind()) {
      EXPECT_TRUE(ReadAll(**source).value() == *data);
    } else {
      EXPECT_TRUE(GetParam() || content.empty());
    }
    return Array{(*source)->dtype(), (*source)->shape(), *data};
  }
};

INSTANTIATE_TEST_SUITE_P(, ReaderTest, testing::Bool(), InputTest::Name);

TEST_P(ReaderTest, ReadsEachNpyTypeInEitherByteOrder) {
  const std::vector<std::pair<std::string, DType>> types = {
      {"b1", DType::kBool}, {"i1", DType::kI8},  {"i2", DType::kI16}, {"i4", DType::kI32},
      {"i8", DType::kI64},  {"u1", DType::kU8},  {"u2", DType::kU16}, {"u4", DType::kU32},
      {"u8", DType::kU64},  {"f2", DType::kF16}, {"f4", DType::kF32}, {"f8", DType::kF64}};
  for (const auto& [code, dtype] : types) {
    const std::string data = RandomBytes(70001 * SizeOf(dtype));
    for (const std::string order : {"<", ">", "=", "|"}) {
      const std::string stored = order == ">" ? Swapped(data, SizeOf(dtype)) : data;
      const Array array = Read(Npy(NpyHeader(order + code, {70001}), stored)).value();
      EXPECT_EQ(array.dtype, dtype);
      EXPECT_TRUE(array.data == data) << order << code;
    }
  }
}

TEST_P(ReaderTest, ReadsEachNpyVersionAndDialect) {
  for (const int version : {1, 2, 3}) {
    for (const char* header : {"{'descr': '<i2', 'fortran_order': False, 'shape': (1, 2), }\n",
                               "{u'shape': (1L, 2L), u'fortran_order': False, u'descr': u'<i2'}",
                               R"({"descr":"<i2","fortran_order":True,"shape":(1,2)})"}) {
      const Array array = Read(Npy(header, "abcd", version)).value();
      EXPECT_EQ(array.shape, (Shape{1, 2}));
      EXPECT_EQ(array.data, "abcd");
    }
  }
  EXPECT_EQ(Read(Npy(NpyHeader("|u1", {}), "x")).value().data, "x");
}

TEST_P(ReaderTest, TurnsFortranOrderIntoCOrder) {
  for (const Shape& shape :
       std::vector<Shape>{{2, 3}, {301, 700}, {5, 1, 7, 3, 2}, {1, 40, 33}, {3, 0, 2}}) {
    const std::string data = RandomBytes(ByteSize(DType::kF32, shape).value());
    const std::string stored = Swapped(InFortranOrder(data, shape), 4);
    const Array array = Read(Npy(NpyHeader(">f4", shape, true), stored)).value();
    EXPECT_EQ(array.shape, shape);
    EXPECT_TRUE(array.data == data) << ToString(shape);
  }
}

TEST(TransposerTest, GivesTheSameOutputForAnyBandSize) {
  const Shape shape = {7, 5, 1, 9};
  for (const size_t size : {1, 2, 4, 8}) {
    const std::string data = RandomBytes(7 * 5 * 9 * size);
    const std::string stored = InFortranOrder(data, shape);
    for (const size_t band_elements : {1, 4, 44, 45, 46, 100, 1000}) {
      const formats::Transposer transposer(shape, formats::FortranStrides(shape), size,
                                           band_elements * size);
      std::string output;
      std::vector<std::byte> band;
      while (output.size() < data.size()) {
        transposer.ReadBand(BytesOf(stored).data(), output.size() / size, band);
        ASSERT_LE(band.size(), band_elements * size);
        output += formats::AsText(band);
      }
      EXPECT_TRUE(output == data) << size << " " << band_elements;
    }
  }
}

TEST_P(ReaderTest, RefusesNpyTypesByName) {
  const std::vector<std::pair<std::string, std::string>> refused = {
      {"|O", "pickled"},       {"<c8", "complex"},      {"<U3", "strings"},
      {"|S2", "strings"},      {"<M8[ns]", "datetime"}, {"<m8[s]", "timedelta"},
      {"<f16", "long double"}, {"|V2", "void"},         {"<i3", "'i3'"}};
  for (const auto& [descr, words] : refused) {
    EXPECT_TRUE(Refused(Read(Npy(NpyHeader(descr, {0}), "")).status(), words));
  }
  EXPECT_TRUE(Refused(Read(Npy("{'descr': [('x', '<f4')]}", "")).status(), "structured"));
}

TEST_P(ReaderTest, RefusesADamagedNpyHeader) {
  const auto status = [this](const std::string& header, int version = 1) {
    return Read(Npy(header, "", version)).status();
  };
  EXPECT_TRUE(Refused(status(NpyHeader("<f4", {0}), 4), "version 4"));
  EXPECT_TRUE(Refused(status(NpyHeader("<f4", {-1})), "negative"));
  EXPECT_TRUE(Refused(status(NpyHeader("<f4", {1L << 40, 1L << 40})), "too large"));
  EXPECT_TRUE(Refused(status(NpyHeader("|u1", {INT64_MAX})), "too large"));
  EXPECT_TRUE(Refused(status(NpyHeader("<f4", Shape(65, 0))), "more than 64 axes"));
  EXPECT_TRUE(Refused(status("{'descr': '<f4', 'shape': (0,)}"), "lacks 'fortran_order'"));
  EXPECT_TRUE(Refused(status("{'shape': (1.5,)}"), "expected ')'"));
  EXPECT_TRUE(Refused(status(std::string((1 << 20) + 1, ' '), 2), "over the limit"));
}

TEST_P(ReaderTest, RefusesAFileOfAnyOtherLength) {
  const std::vector<std::pair<std::string, std::string>> samples = {
      {Npy(NpyHeader("<i2", {2, 2}), "abcdefgh"), ""},
      {Npy(NpyHeader(">i2", {2, 2}), "abcdefgh"), ""},
      {Npy(NpyHeader("<i2", {2, 2}, true), "abcdefgh"), ""},
      {TwoTensors(), ":a:b"}};
  for (const auto& [whole, suffix] : samples) {
    for (size_t size = 9; size < whole.size(); ++size) {
      EXPECT_TRUE(Refused(Read(whole.substr(0, size), suffix).status(), "truncated")) << size;
    }
    EXPECT_TRUE(Refused(Read(whole + "x", suffix).status(), "too long"));
  }
}

TEST_P(ReaderTest, ReadsATensorByName) {
  const Array bias = Read(TwoTensors(), ":layer.bias").value();
  EXPECT_EQ(bias.dtype, DType::kBF16);
  EXPECT_EQ(bias.data, "WXYZ");
  EXPECT_EQ(Read(TwoTensors(), ":a:b").value().data, "abcdef");
  EXPECT_EQ(Read(TwoTensors(), ":empty").value().shape, (Shape{0, 4}));
  EXPECT_TRUE(Refused(Read(TwoTensors(), ":z").status(), "input:z: unsupported type 'C64'"));
  EXPECT_TRUE(Refused(Read(TwoTensors()).status(), "layer.bias, a:b, empty, z"));
  EXPECT_TRUE(Refused(Read(TwoTensors(), ":layer.bais").status(), "did you mean 'layer.bias'?"));
  const std::string lone = R"({"w": {"dtype": "I8", "shape": [1], "data_offsets": [0, 1]}})";
  EXPECT_EQ(Read(Safetensors(lone, "x")).value().data, "x");
  EXPECT_TRUE(Refused(Read(Npy(NpyHeader("|u1", {}), "x"), ":w").status(), "leave out ':w'"));
}

TEST_P(ReaderTest, RefusesADamagedSafetensorsHeader) {
  const auto entry = [](const std::string& name, const char* shape, const char* offsets) {
    return '"' + name + R"(": {"dtype": "U8", "shape": )" + shape + R"(, "data_offsets": )" +
           offsets + "}";
  };
  const std::string good = entry("w", "[2]", "[0, 2]");
  const std::vector<std::pair<std::string, std::string>> damaged = {
      {"", "no tensors"},
      {good + ",", "not valid JSON"},
      {good + "," + good, "appears twice"},
      {good + "," + entry("v", "[1]", "[1, 2]"), "'v' overlaps"},
      {entry("w", "[3]", "[0, 2]"), "needs 3 bytes, but its offsets span 2"},
      {entry("w", "[-2]", "[0, 2]"), "'shape'"},
      {entry("w", "[2]", "[2, 0]"), "'data_offsets'"},
      {entry("w", "[2]", "[0, 18446744073709551615]"), "'data_offsets'"},
      {entry("w", "[4294967296, 4294967296]", "[0, 0]"), "too large"},
      {R"("w": 1)", "not an object"},
      {R"("w": {})", "'dtype'"},
      {R"("__metadata__": )" + std::string(100000, '['), "nested too deeply"}};
  for (const auto& [entries, words] : damaged) {
    EXPECT_TRUE(Refused(Read(Safetensors("{" + entries + "}", "")).status(), words)) << words;
  }
  EXPECT_TRUE(Refused(Read(Packed<uint64_t>({1 << 30}) + "{}").status(), "over the limit"));
}

TEST_P(ReaderTest, ReadsRawBinary) {
  const std::string data = RandomBytes(24);
  const Array rows = Read(data, "", RawLayout{DType::kI16, {kUnknownLength, 3}}).value();
  EXPECT_EQ(rows.shape, (Shape{GetParam() ? kUnknownLength : 4, 3}));
  EXPECT_EQ(rows.data, data);
  EXPECT_EQ(Read("", "", RawLayout{DType::kF32}).value().data, "");
  EXPECT_TRUE(Refused(Read(data, "", RawLayout{DType::kF32, {7}}).status(), "truncated"));
  EXPECT_TRUE(Refused(Read(data, "", RawLayout{DType::kF32, {5}}).status(), "too long"));
  // These numbers start like a .safetensors file.
  const std::string lookalike = Packed<int64_t>({5, '{', 7});
  EXPECT_EQ(Read(lookalike, "", RawLayout{DType::kI64}).value().data, lookalike);
  EXPECT_TRUE(Refused(Read(Npy(NpyHeader("|u1", {}), "x"), "", RawLayout{DType::kU8}).status(),
                      "--dtype is for raw binary"));
}

TEST_P(ReaderTest, SaysWhatAnUnknownFileIs) {
  EXPECT_TRUE(Refused(Read("").status(), "empty"));
  EXPECT_TRUE(Refused(Read("PK\x03\x04...").status(), "ZIP"));
  EXPECT_TRUE(Refused(Read("\x80\x04...").status(), "pickle"));
  EXPECT_TRUE(Refused(Read("version https://git-lfs").status(), "Git LFS"));
  EXPECT_TRUE(Refused(Read("anything else").status(), "--dtype"));
  EXPECT_TRUE(Refused(Read(RandomBytes(1000)).status(), "--dtype"));
  EXPECT_TRUE(Refused(Read(Packed<int16_t>({'1', '2'})).status(), "--dtype"));
}

TEST_P(ReaderTest, GivesSeveralTensorsOfOneInput) {
  const Input input(TwoTensors(), GetParam());
  const auto sources =
      OpenInputs(std::vector{input.path() + ":layer.bias", input.path() + ":a:b"}).value();
  EXPECT_EQ(ReadAll(*sources[0]).value(), "WXYZ");
  EXPECT_EQ(ReadAll(*sources[1]).value(), "abcdef");
}

TEST_P(ReaderTest, LocatesOnlyPlainBytesOfARegularFile) {
  const auto located = [](const std::string& content, const std::optional<std::string>& name = {},
                          const std::optional<RawLayout>& raw = {}) {
    const Input input(content, GetParam());
    return Located(formats::ArrayFile::Open(input.path(), {raw}).value(), name);
  };
  const auto unless_piped = [](const char* bytes) { return GetParam() ? "nowhere" : bytes; };
  EXPECT_EQ(located(TwoTensors(), "layer.bias"), unless_piped("WXYZ"));
  EXPECT_EQ(located(Npy(NpyHeader("<i2", {1, 2}, true), "abcd")), unless_piped("abcd"));
  EXPECT_EQ(located("abcd", {}, RawLayout{DType::kI16}), unless_piped("abcd"));
  EXPECT_EQ(located(TwoTensors(), "z"), "nowhere");
  EXPECT_EQ(located(Npy(NpyHeader(">i2", {2}), "abcd")), "nowhere");
  EXPECT_EQ(located(Npy(NpyHeader("|i1", {2, 2}, true), "abcd")), "nowhere");
  EXPECT_EQ(located("1\n2\n"), "nowhere");
}

TEST(FileTest, NamesMayHoldColons) {
  const ScratchFolder folder;
  folder.Write("run", "a shorter name that also exists");
  const std::string tensors = folder.Write("run:1.safetensors", TwoTensors());
  EXPECT_EQ(ReadAll(*Open(tensors + ":a:b").value()).value(), "abcdef");
  const std::string array = folder.Write("run:2", Npy(NpyHeader("|u1", {}), "x"));
  EXPECT_EQ(ReadAll(*Open(array).value()).value(), "x");
}

TEST(FileTest, NamesTheFileThatCannotBeRead) {
  const ScratchFolder folder;
  EXPECT_TRUE(Refused(Open(folder.path() / "gone.npy").status(), "gone.npy: cannot open it: No"));
  EXPECT_TRUE(Refused(Open(folder.path()).status(), "folder"));
  EXPECT_TRUE(Refused(Open(folder.Write("odd", "12345"), RawLayout{DType::kF32}).status(),
                      "odd: its 5 bytes are not a multiple of the 4"));
}

TEST(FileTest, NoticesAFileThatShrinksWhileOpen) {
  const ScratchFolder folder;
  for (const bool fortran : {false, true}) {
    const std::string path =
        folder.Write("a.npy", Npy(NpyHeader("|u1", {300, 300}, fortran), RandomBytes(90000)));
    const auto source = Open(path).value();
    std::filesystem::resize_file(path, 1000);
    EXPECT_TRUE(Refused(ReadAll(*source).status(), "a.npy: it was truncated"));
  }
}

}  // namespace
}  // namespace warpfold::test
