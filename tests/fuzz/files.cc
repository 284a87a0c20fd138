// Fuzzes the file readers. The same bytes are read as a regular file and as a pipe, and both must
// give the elements that the header describes, or INVALID_ARGUMENT.

#include "tests/client/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>

#include "client/formats/array_file.h"
#include "tests/fuzz/target.h"

namespace warpfold::fuzz {
namespace {

using formats::ArrayFile;
using formats::Descriptor;
using formats::RawLayout;
using formats::StoredArray;

// The first byte of an input says what the rest is. Few mutations keep a header's stated length
// right, so two forms work it out: they hold the header's text, a zero byte, and the data.
enum Form : char {
  kFile,
  kNpyParts,
  kSafetensorsParts,
  kRaw,  // A type, two extents, and the file.
};

constexpr size_t kPipeCapacity = 4096;  // A page, the least that a pipe holds.

struct Case {
  std::string file;
  std::optional<RawLayout> raw;
};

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

// Turns the elements back into the file's form, with code that the readers do not share.
void CheckElements(std::string elements, const StoredArray& array, const std::string& file) {
  const absl::StatusOr<int64_t> size = ByteSize(*array.dtype, array.shape);
  const bool open_ended = !array.shape.empty() && array.shape[0] == kUnknownLength;
  Require(open_ended ? elements == file : size.ok() && *size == std::ssize(elements),
          "the elements fill the shape");
  if (array.big_endian) elements = test::Swapped(elements, SizeOf(*array.dtype));
  if (array.fortran_order) elements = test::InFortranOrder(elements, array.shape);
  Require(elements == file.substr(array.offset, elements.size()), "the elements are the file's");
}

bool ReadArray(const ArrayFile& opened, const StoredArray& array, const std::string& file) {
  const absl::StatusOr<std::unique_ptr<Source>> source = opened.Read(array);
  if (!Accepted(source.status())) return false;
  const std::optional<std::string> elements = Drain(**source);
  if (!elements) return false;
  CheckElements(*elements, array, file);
  if ((*source)->Rewind()) Require(Drain(**source) == elements, "a second reading is the same");
  return true;
}

// Returns whether the last array could be read. A pipe can give only one.
bool ReadFile(const Case& given, bool as_pipe) {
  Feed(given.file, as_pipe);
  const absl::StatusOr<ArrayFile> opened = ArrayFile::Open("-", given.raw);
  if (!Accepted(opened.status())) return false;
  Accepted(opened->Find(std::nullopt).status());
  Accepted(opened->Find("weight").status());
  std::span<const StoredArray> arrays = opened->arrays();
  if (as_pipe && !arrays.empty()) arrays = arrays.last(1);
  bool read = false;
  for (const StoredArray& array : arrays) read = ReadArray(*opened, array, given.file);
  return read;
}

std::string Counting(size_t size) {
  std::string bytes(size, 0);
  std::iota(bytes.begin(), bytes.end(), 1);
  return bytes;
}

}  // namespace

bool Try(std::string_view input) {
  const Case given = Unpack(input);
  const bool read = ReadFile(given, /*as_pipe=*/false);
  if (given.file.size() <= kPipeCapacity) {
    // That raw rows are whole is the call's to check, where the length is unknown.
    Require(ReadFile(given, /*as_pipe=*/true) == read || (given.raw && !read),
            "a pipe is accepted if and only if the file is");
  }
  return read;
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
  const std::string tensors = R"({"__metadata__": {"format": "pt\u00e9"},
      "packed": {"dtype": "F4", "shape": [2], "data_offsets": [12, 13]},
      "empty": {"dtype": "F8_E4M3", "shape": [0, 7], "data_offsets": [0, 0]},
      "weight": {"dtype": "BF16", "shape": [2, 3], "data_offsets": [0, 12]}})";
  add(kSafetensorsParts, tensors + '\0' + Counting(13));
  add(kFile, test::Safetensors(tensors, Counting(13)));
  for (const int8_t rows : {int8_t{-1}, int8_t{2}}) {
    add(kRaw, test::Packed<int8_t>({static_cast<int8_t>(DType::kF32), rows, 3}) + Counting(24));
  }
  return seeds;
}

}  // namespace warpfold::fuzz
