// Fuzzes the file readers. The same bytes are read as a regular file and as a pipe, and both must
// give the elements that the header describes, or INVALID_ARGUMENT.

#include "tests/client/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <numeric>
#include <optional>
#include <utility>

#include "client/formats/array_file.h"
#include "tests/client/zip_file.h"
#include "tests/fuzz/target.h"

namespace warpfold::fuzz {
namespace {

using formats::ArrayFile;
using formats::Descriptor;
using formats::RawLayout;
using formats::StoredArray;

// The first byte of an input says what the rest is. Few mutations keep a stated length or a
// checksum right, so some forms work those out: they hold a header's text, a zero byte, and the
// data.
enum Form : char {
  kFile,
  kNpyParts,
  kSafetensorsParts,
  kRaw,  // A type, two extents, and the file.
  kNpzParts,
  kIndex,        // It is read by its path, beside a shard.
  kFlaggedText,  // Two bytes that choose flags, and the file.
};

constexpr size_t kPipeCapacity = 4096;  // A page, the least that a pipe holds.

struct Case {
  std::string file;
  std::optional<RawLayout> raw;
  // What holds the arrays' bytes, if the file itself does not.
  std::optional<std::string> member;
  formats::TextOptions text;
};

formats::TextOptions TextFlags(uint8_t low, uint8_t high) {
  constexpr std::array<std::optional<bool>, 4> kEither = {std::nullopt, true, false, std::nullopt};
  return {.delimiter = "\0,; "[low & 3],
          .header = kEither[low >> 2 & 3],
          .skip_rows = low >> 4 & 3,
          .na = {"?"},
          .decimal = "\0.,\0"[low >> 6],
          .thousands = "\0 "[high & 1],
          .quotes = kEither[high >> 1 & 3],
          .comments = kEither[high >> 6],
          .with_totals = (high & 32) != 0,
          .encoding = std::array{"UTF-8", "CP1252", "UTF-16BE", "SHIFT_JIS"}[high >> 3 & 3]};
}

Case Unpack(std::string_view input) {
  if (input.size() < 4) return {.file = std::string(input)};
  const std::string rest(input.substr(1));
  const std::string header = rest.substr(0, rest.find('\0'));
  const std::string data = rest.substr(std::min(header.size() + 1, rest.size()));
  const auto extent = [&rest](size_t at) { return int64_t{static_cast<int8_t>(rest[at])}; };
  switch (input[0]) {
    case kNpyParts:
      return {.file = test::Npy(header, data)};
    case kSafetensorsParts:
      return {.file = test::Safetensors(header, data)};
    case kRaw:
      return {.file = rest.substr(3),
              .raw = RawLayout{static_cast<DType>(rest[0]), {extent(1), extent(2)}}};
    case kFlaggedText:
      return {.file = rest.substr(2), .text = TextFlags(rest[0], rest[1])};
    case kNpzParts: {
      const std::string npy = test::Npy(header, data);
      return {.file = test::Zip({{"a.npy", npy}, {"b.npy", npy, test::kDeflated}}, true),
              .member = npy};
    }
    default:
      return {.file = rest};
  }
}

// Makes `content` this process's standard input.
void Feed(const std::string& content, bool as_pipe) {
  std::array<int, 2> ends = {-1, -1};
  if (as_pipe) {
    Require(pipe2(ends.data(), O_NONBLOCK) == 0, "a pipe can be made");
  } else {
    ends[0] = memfd_create("input", 0);
    ends[1] = dup(ends[0]);
  }
  const Descriptor reader(ends[0]);
  const Descriptor writer(ends[1]);
  Require(write(writer.get(), content.data(), content.size()) == std::ssize(content),
          "the input can be written");
  if (!as_pipe) lseek(reader.get(), 0, SEEK_SET);
  Require(dup2(reader.get(), STDIN_FILENO) == STDIN_FILENO, "standard input can be replaced");
}

bool Accepted(const absl::Status& status) {
  Require(status.ok() || (absl::IsInvalidArgument(status) &&
                          std::string(status.message()).starts_with("standard input")),
          "an error is INVALID_ARGUMENT and names the file");
  return status.ok();
}

std::optional<std::string> Drain(Source& source) {
  std::string all;
  std::array<std::byte, 61> buffer;  // It splits elements.
  while (true) {
    const absl::StatusOr<size_t> count = source.Read(buffer);
    if (!Accepted(count.status())) return std::nullopt;
    if (*count == 0) return all;
    all += formats::AsText(std::span(buffer).first(*count));
  }
}

template <typename T>
T At(const std::string& elements, int64_t index) {
  T value;
  std::memcpy(&value, &elements[index * sizeof value], sizeof value);
  return value;
}

// Turns the elements back into the file's form, with code that the readers do not share.
void CheckElements(std::string elements, const StoredArray& array, const Case& given) {
  const std::string& file = given.member ? *given.member : given.file;
  const absl::StatusOr<int64_t> size = ByteSize(*array.dtype, array.shape);
  const bool open_ended = !array.shape.empty() && array.shape[0] == kUnknownLength;
  Require(open_ended ? elements == file : size.ok() && *size == std::ssize(elements),
          "the elements fill the shape");
  // Only the readers know where the members of any other archive are.
  if (file.starts_with("PK")) return;
  if (array.encoding != formats::Encoding::kPlain) return;  // Its elements are widened.
  if (array.big_endian) elements = test::Swapped(elements, SizeOf(*array.dtype));
  if (array.fortran_order) elements = test::InFortranOrder(elements, array.shape);
  Require(elements == file.substr(array.offset, elements.size()), "the elements are the file's");
}

// The column's integers and keys, which must agree with its `elements`.
std::string CheckColumn(const ArrayFile& opened, const StoredArray& column,
                        const std::optional<std::string>& elements) {
  if (!Accepted(opened.Load(std::array{&column}))) return "";
  const int64_t rows = column.shape[0];
  const int64_t size = column.dtype.value_or(DType::kF64) == DType::kBool ? 1 : 8;
  if (elements) {
    Require(std::ssize(*elements) == (column.missing > 0 ? 8 : size) * rows,
            "a column has an element for each row");
    int64_t nans = 0;
    for (int64_t row = 0; row < rows && (column.missing > 0 || *column.dtype == DType::kF64);
         ++row) {
      nans += std::isnan(At<double>(*elements, row)) ? 1 : 0;
    }
    Require(nans == column.missing, "the NaNs are the missing cells");
  }
  std::string all;
  if (column.dtype.ok()) {
    const formats::Masked masked = opened.ReadMasked(column).value();
    const std::string present = Drain(*masked.present).value();
    all = Drain(*masked.values).value();
    Require(std::ranges::count(present, 0) == column.missing && std::ssize(all) == size * rows,
            "the mask leaves out the missing cells");
  }
  const absl::StatusOr<formats::Keys> grouped = opened.ReadKeys(column);
  if (!Accepted(grouped.status())) return all;
  const std::string keys = Drain(*grouped->keys).value();
  Require(std::ssize(keys) == 4 * rows, "a column has a key for each row");
  int32_t groups = 0;
  for (int64_t row = 0; row < rows; ++row) {
    const auto key = At<int32_t>(keys, row);
    Require(key >= 0 && key <= groups, "keys are numbered in order of first appearance");
    groups = std::max(groups, key + 1);
  }
  Require(groups == std::ssize(grouped->labels), "each key has a label");
  return all + keys;
}

std::optional<std::string> ReadArray(const ArrayFile& opened, const StoredArray& array,
                                     const Case& given) {
  const absl::StatusOr<std::unique_ptr<Source>> source = opened.Read(array);
  std::optional<std::string> elements = Accepted(source.status()) ? Drain(**source) : std::nullopt;
  if (elements && (*source)->Rewind()) {
    Require(Drain(**source) == elements, "a second reading is the same");
  }
  if (opened.is_text()) return elements.value_or("") + CheckColumn(opened, array, elements);
  if (elements && !opened.is_table() && !formats::IsCompressed(given.file))
    CheckElements(*elements, array, given);
  return elements;
}

// Returns what the last array holds, if it can be read. A pipe may give only one.
std::optional<std::string> ReadFile(const Case& given, bool as_pipe) {
  Feed(given.file, as_pipe);
  const absl::StatusOr<ArrayFile> opened = ArrayFile::Open("-", {given.raw, given.text});
  if (!Accepted(opened.status())) return std::nullopt;
  if (given.text.skip_rows == 3) Accepted(opened->KeepRows({.start = 1, .stop = -1}));
  Accepted(opened->Find(std::nullopt).status());
  Accepted(opened->Find("weight").status());
  std::span<const StoredArray> arrays = opened->arrays();
  if (as_pipe && !arrays.empty()) arrays = arrays.last(1);
  std::optional<std::string> last;
  for (const StoredArray& array : arrays) last = ReadArray(*opened, array, given);
  return last;
}

// Every tensor must come from the one shard in the index's folder, and none from the one outside.
bool ReadIndex(std::string_view index) {
  static const test::ScratchFolder kFolder;
  static const std::string kShard = [] {
    const std::string header = formats::MakeSafetensorsHeader("weight", DType::kU8, {1}).value();
    std::filesystem::create_directory(kFolder.path() / "in");
    std::filesystem::create_symlink(kFolder.Write("a", header + "o"), kFolder.path() / "in/b");
    return std::filesystem::canonical(kFolder.Write("in/a", header + "i"));
  }();
  const absl::StatusOr<ArrayFile> opened =
      ArrayFile::Open(kFolder.Write("in/index", "{\"" + std::string(index)));
  Require(opened.ok() || absl::IsInvalidArgument(opened.status()), "an error is INVALID_ARGUMENT");
  if (!opened.ok()) return false;
  for (const StoredArray& array : opened->arrays()) {
    if (!array.dtype.ok()) continue;
    Require(opened->Locate(array).value().file->real_path() == kShard &&
                Drain(*opened->Read(array).value()) == "i",
            "a tensor comes from the index's folder");
  }
  return true;
}

std::string Counting(size_t size) {
  std::string bytes(size, 0);
  std::iota(bytes.begin(), bytes.end(), 1);
  return bytes;
}

}  // namespace

bool Try(std::string_view input) {
  if (input.starts_with(kIndex)) return ReadIndex(input.substr(1));
  const Case given = Unpack(input);
  const std::optional<std::string> read = ReadFile(given, /*as_pipe=*/false);
  if (given.file.size() <= kPipeCapacity) {
    // That raw rows are whole is the call's to check, where the length is unknown.
    Require(ReadFile(given, /*as_pipe=*/true) == read || (given.raw && !read),
            "a pipe gives what the file does");
  }
  return read.has_value();
}

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds;
  const auto add = [&seeds](Form form, const std::string& rest) {
    seeds.push_back(static_cast<char>(form) + rest);
  };
  for (const std::string descr : {"|b1", "|i1", "<u2", ">f2", "<i4", ">f4", ">u8", "<f8"}) {
    for (const bool fortran_order : {false, true}) {
      add(kNpyParts, test::NpyHeader(descr, {2, 1, 3}, fortran_order) + '\0' +
                         Counting(6 * (descr.back() - '0')));
    }
  }
  for (const int version : {1, 2, 3}) {
    add(kFile, test::Npy(test::NpyHeader("<f4", {}), Counting(4), version));
  }
  add(kNpyParts, R"({u"descr": u'=i8', "shape": (0L, 4611686018), 'fortran_order': True})");
  const std::string tensors = R"({"__metadata__": {"format": "pt\u00e9", "tied": "weight"},
      "packed": {"dtype": "F4", "shape": [2], "data_offsets": [12, 13]},
      "empty": {"dtype": "F8_E4M3", "shape": [0, 7], "data_offsets": [0, 0]},
      "weight": {"dtype": "BF16", "shape": [2, 3], "data_offsets": [0, 12]}})";
  add(kSafetensorsParts, tensors + '\0' + Counting(13));
  add(kFile, test::Safetensors(tensors, Counting(13)));
  for (const int8_t rows : {int8_t{-1}, int8_t{2}}) {
    add(kRaw, test::Packed<int8_t>({static_cast<int8_t>(DType::kF32), rows, 3}) + Counting(24));
  }
  const std::string npy = test::Npy(test::NpyHeader("<i2", {2}), Counting(4));
  for (const bool zip64 : {false, true}) {
    add(kFile, test::Zip({{"notes", "?"}, {"a.npy", npy}, {"b.npy", npy, test::kDeflated}}, zip64));
  }
  add(kNpzParts, test::NpyHeader(">i2", {2, 3}, true) + '\0' + Counting(12));
  add(kIndex, R"(metadata": {"n": [1]}, "weight_map": {"weight": "./a", "x": "../a", "y": "b"}})");
  for (const char* text :
       {"1\n-2\n\n18446744073709551616\n1e-3\ninf\n", "1 2 NA 4", "1,,,4,\n# a\n",
        "Birds,,\n,,\nkind,weight,n\r\n\"a \"\"b\"\"\nc\",1.5,007\r\n\xe9,,2\r\n",
        "\xef\xbb\xbfsep=;\n# a;b\n1,234;0,5\ntotal;NA\ntotal;1\n",
        ",0,1\n---\n0,9007199254740993,é\n1,,É\n", "a\tb|c\n1\t2|3\n", "# t x\n \"a  b\"\t1\nc 2\n",
        "k;x;ok\na;1.234,5;True\nb;1 000;FALSE\n"}) {
    add(kFlaggedText, std::string("\x04\x62") + text);
  }
  add(kFile, test::Packed<char16_t>({0xfeff, 0xd83d, 0xde00, '\n', '1', '\n'}));
  return seeds;
}

}  // namespace warpfold::fuzz
