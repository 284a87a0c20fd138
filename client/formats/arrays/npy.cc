// A .npy file is a magic string, a version, the header's length, the header (the text of a Python
// dictionary), and the data.

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "client/formats/catalog.h"
#include "client/formats/unreadable.h"
#include "client/src/status.h"

namespace warpfold::formats {
namespace {

using internal::Invalid;

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kMaxHeaderBytes = 1 << 20;

absl::Status Truncated() { return Invalid("it is truncated: it ends inside its .npy header"); }

// Reads the few Python literals that a header holds.
class LiteralReader {
 public:
  explicit LiteralReader(std::string_view text) : rest_(text) {}

  // Consumes `token` if it comes next.
  bool Accept(std::string_view token) {
    SkipSpace();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  absl::Status Expect(std::string_view token) {
    return Accept(token) ? absl::OkStatus() : Expected(fmt::format("'{}'", token));
  }

  absl::Status ExpectEnd() {
    SkipSpace();
    return rest_.empty() ? absl::OkStatus() : Expected("the end");
  }

  absl::StatusOr<std::string_view> String() {
    Accept("u");  // Python 2 marks text so.
    for (const std::string_view quote : {"'", "\""}) {
      if (!Accept(quote)) continue;
      const size_t end = rest_.find(quote);
      if (end == std::string_view::npos) break;
      return std::exchange(rest_, rest_.substr(end + 1)).substr(0, end);
    }
    return Expected("a string");
  }

  absl::StatusOr<bool> Bool() {
    if (Accept("True")) return true;
    if (Accept("False")) return false;
    return Expected("True or False");
  }

  absl::StatusOr<Shape> Extents() {
    WARPFOLD_RETURN_IF_ERROR(Expect("("));
    Shape shape;
    while (!Accept(")")) {
      if (shape.size() == kMaxRank) return Invalid("its shape has more than {} axes", kMaxRank);
      int64_t& extent = shape.emplace_back();
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
      if (error != std::errc()) return Expected("an extent below 2^63");
      rest_.remove_prefix(end - rest_.data());
      Accept("L");  // Python 2 marks long integers so.
      if (Accept(",")) continue;
      WARPFOLD_RETURN_IF_ERROR(Expect(")"));
      break;
    }
    return shape;
  }

 private:
  void SkipSpace() {
    while (!rest_.empty() && absl::ascii_isspace(rest_.front())) rest_.remove_prefix(1);
  }

  absl::Status Expected(std::string_view what) const {
    return Invalid("its .npy header is damaged: expected {} at \"{}\"", what, rest_.substr(0, 20));
  }

  std::string_view rest_;
};

constexpr auto kSupported =
    std::to_array<std::pair<std::string_view, DType>>({{"b1", DType::kBool},
                                                       {"?", DType::kBool},
                                                       {"i1", DType::kI8},
                                                       {"i2", DType::kI16},
                                                       {"i4", DType::kI32},
                                                       {"i8", DType::kI64},
                                                       {"u1", DType::kU8},
                                                       {"u2", DType::kU16},
                                                       {"u4", DType::kU32},
                                                       {"u8", DType::kU64},
                                                       {"f2", DType::kF16},
                                                       {"f4", DType::kF32},
                                                       {"f8", DType::kF64}});

// `code` is a type string such as "f4", without its byte order.
absl::StatusOr<DType> ParseTypeCode(std::string_view code) {
  constexpr auto kRefused = std::to_array<std::pair<std::string_view, std::string_view>>(
      {{"O", "pickled Python objects"},
       {"c", "complex numbers"},
       {"U", "strings"},
       {"S", "strings"},
       {"M", "datetimes"},
       {"m", "timedeltas"},
       {"f12", "long doubles"},
       {"f16", "long doubles"},
       {"V", "opaque (void) records"}});
  for (const auto& [known, dtype] : kSupported) {
    if (code == known) return dtype;
  }
  code = code.substr(0, 20);
  for (const auto& [prefix, what] : kRefused) {
    if (code.starts_with(prefix)) {
      const absl::Status error = Invalid("unsupported type '{}': it holds {}", code, what);
      return what == "strings" || what == "datetimes" ? OfOtherKind(error) : error;
    }
  }
  return Invalid("unsupported type '{}'", code);
}

// NumPy lacks the types of ml_dtypes. Of those, bf16 is the only one of two bytes and f8e5m2 has a
// code of its own, but all the others are saved alike. Plain void records have no byte order.
absl::Status ParseType(std::string_view code, StoredArray& array) {
  if (code == "<V2" || code == "<f1") {
    array.dtype = code == "<V2" ? DType::kBF16 : DType::kF8E5M2;
    return absl::OkStatus();
  }
  array.big_endian = code.starts_with('>');
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  if (code == "V1" || code == "V2") {
    array.opaque_bytes = code[1] - '0';
    array.dtype =
        Invalid("it holds opaque (void) elements, as NumPy saves {}",
                code == "V1" ? "several types of one byte; say which, as with --dtype f8e4m3"
                             : "bf16; if they are that, give --dtype bf16");
    return absl::OkStatus();
  }
  WARPFOLD_ASSIGN_OR_RETURN(array.dtype, ParseTypeCode(code));
  return absl::OkStatus();
}

absl::Status ParseEntry(std::string_view key, LiteralReader& reader, StoredArray& array) {
  if (key == "shape") {
    WARPFOLD_ASSIGN_OR_RETURN(array.shape, reader.Extents());
  } else if (key == "fortran_order") {
    WARPFOLD_ASSIGN_OR_RETURN(array.fortran_order, reader.Bool());
  } else if (key == "descr") {
    if (reader.Accept("[") || reader.Accept("(")) {
      return Invalid("unsupported type: it holds structured records; save one field as an array");
    }
    WARPFOLD_ASSIGN_OR_RETURN(const std::string_view code, reader.String());
    if (array.opaque_bytes > 0) return Invalid("its .npy header is damaged: it has two types");
    WARPFOLD_RETURN_IF_ERROR(ParseType(code, array));
  } else {
    return Invalid("its .npy header is damaged: unknown key '{}'", key.substr(0, 20));
  }
  return absl::OkStatus();
}

absl::StatusOr<StoredArray> ParseDictionary(std::string_view text) {
  LiteralReader reader(text);
  StoredArray array;
  std::vector<std::string_view> missing = {"descr", "fortran_order", "shape"};
  WARPFOLD_RETURN_IF_ERROR(reader.Expect("{"));
  while (!reader.Accept("}")) {
    WARPFOLD_ASSIGN_OR_RETURN(const std::string_view key, reader.String());
    WARPFOLD_RETURN_IF_ERROR(reader.Expect(":"));
    WARPFOLD_RETURN_IF_ERROR(ParseEntry(key, reader, array));
    std::erase(missing, key);
    if (reader.Accept(",")) continue;
    WARPFOLD_RETURN_IF_ERROR(reader.Expect("}"));
    break;
  }
  WARPFOLD_RETURN_IF_ERROR(reader.ExpectEnd());
  if (!missing.empty()) return Invalid("its .npy header is damaged: it lacks '{}'", missing[0]);
  return array;
}

bool Matches(std::span<const std::byte> probe) { return AsText(probe).starts_with(kMagic); }

struct TextRange {
  size_t begin;
  size_t size;
};

absl::StatusOr<TextRange> FindText(std::span<const std::byte> probe) {
  constexpr size_t kLengthAt = kMagic.size() + 2;
  if (probe.size() < kLengthAt) return Truncated();
  const int version = std::to_integer<int>(probe[kMagic.size()]);
  if (version < 1 || version > 3) return Invalid("unsupported .npy version {}", version);
  const size_t width = version == 1 ? 2 : 4;
  if (probe.size() < kLengthAt + width) return Truncated();
  const size_t size = ReadLittleEndian(probe.subspan(kLengthAt, width));
  if (size > kMaxHeaderBytes) {
    return Invalid("its .npy header has {} bytes, over the limit of {}", size, kMaxHeaderBytes);
  }
  return TextRange{.begin = kLengthAt + width, .size = size};
}

absl::StatusOr<size_t> HeaderSize(std::span<const std::byte> probe) {
  WARPFOLD_ASSIGN_OR_RETURN(const TextRange text, FindText(probe));
  return text.begin + text.size;
}

absl::StatusOr<Catalog> Parse(std::span<const std::byte> bytes) {
  WARPFOLD_ASSIGN_OR_RETURN(const TextRange text, FindText(bytes));
  if (bytes.size() < text.begin + text.size) return Truncated();
  WARPFOLD_ASSIGN_OR_RETURN(StoredArray array,
                            ParseDictionary(AsText(bytes.subspan(text.begin, text.size))));
  array.offset = static_cast<int64_t>(text.begin + text.size);
  const DType of_its_size =
      array.dtype.value_or(array.opaque_bytes == 1 ? DType::kU8 : DType::kU16);
  WARPFOLD_ASSIGN_OR_RETURN(int64_t size, ByteSize(of_its_size, array.shape));
  if (__builtin_add_overflow(size, array.offset, &size)) return Invalid("its shape is too large");
  return Catalog{.arrays = {std::move(array)}, .file_size = size};
}

std::string MakeHeader(const std::string& type, const Shape& shape) {
  std::string text = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 type, absl::StrJoin(shape, ", "), shape.size() == 1 ? "," : "");
  // Version 1.0 has a length of two bytes. The data starts at a multiple of 64, after a newline.
  constexpr size_t kAlignment = 64;
  const size_t unpadded = kMagic.size() + 4 + text.size() + 1;
  text.append((kAlignment - unpadded % kAlignment) % kAlignment, ' ').push_back('\n');
  const std::string version_and_length = {1, 0, static_cast<char>(text.size() & 0xff),
                                          static_cast<char>(text.size() >> 8)};
  return std::string(kMagic) + version_and_length + text;
}

}  // namespace

const Format kNpy = {
    .extension = ".npy", .matches = Matches, .header_size = HeaderSize, .parse = Parse};

absl::StatusOr<std::string> MakeNpyHeader(DType dtype, const Shape& shape) {
  const auto* known =
      std::ranges::find(kSupported, dtype, &std::pair<std::string_view, DType>::second);
  if (known == kSupported.end() || shape.size() > kMaxRank) {
    return Invalid("a .npy file cannot hold shape {} of {}", ToString(shape), Name(dtype));
  }
  return MakeHeader(fmt::format("{}{}", SizeOf(dtype) == 1 ? '|' : '<', known->first), shape);
}

std::string MakeNpyStringsHeader(size_t width, int64_t count) {
  return MakeHeader(fmt::format("<U{}", width), {count});
}

}  // namespace warpfold::formats
