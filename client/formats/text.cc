#include "client/formats/text.h"

#include <iconv.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "client/formats/catalog.h"
#include "client/src/status.h"

namespace warpfold::formats {
namespace {

using internal::Invalid;
using namespace std::string_view_literals;  // NOLINT(google-build-using-namespace)

constexpr size_t kSniffBytes = 4096;

// Converts as much of `input` to UTF-8 as is valid and whole, and removes that from it.
absl::StatusOr<std::string> Convert(const char* encoding, std::string_view& input) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) return Failed(fmt::format("read {}", encoding));
  std::string output(3 * input.size(), '\0');
  char* in = const_cast<char*>(input.data());
  char* out = output.data();
  size_t in_left = input.size();
  size_t out_left = output.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  input.remove_prefix(input.size() - in_left);
  output.resize(output.size() - out_left);
  return output;
}

struct Mark {
  std::string_view bytes;
  const char* wide_encoding;
};

Mark FindMark(std::string_view start) {
  constexpr auto kMarks = std::to_array<Mark>({{"\xef\xbb\xbf", nullptr},
                                               {"\xff\xfe\0\0"sv, "UTF-32LE"},
                                               {"\0\0\xfe\xff"sv, "UTF-32BE"},
                                               {"\xff\xfe", "UTF-16LE"},
                                               {"\xfe\xff", "UTF-16BE"}});
  for (const Mark& mark : kMarks) {
    if (start.starts_with(mark.bytes)) return mark;
  }
  // UTF-16 without a mark has line ends, and a zero in most high bytes.
  for (const size_t high : {1, 0}) {
    size_t zeros = 0;
    bool has_line_end = false;
    for (size_t i = 0; i + 1 < start.size(); i += 2) {
      zeros += start[i + high] == 0 ? 1 : 0;
      has_line_end |= start[i + high] == 0 && start[i + 1 - high] == '\n';
    }
    if (has_line_end && zeros > start.size() / 4) return {"", high == 1 ? "UTF-16LE" : "UTF-16BE"};
  }
  return {"", nullptr};
}

// A tenth of random bytes are control characters. Exports leave the odd one in text.
bool IsBinary(std::string_view start) {
  const size_t controls = std::ranges::count_if(start, [](unsigned char c) {
    return absl::ascii_iscntrl(c) && !absl::ascii_isspace(c) && c != '\x1b';
  });
  return controls * 50 > start.size();
}

// Absent unless `text` is UTF-8.
std::optional<std::string> Normalize(std::string_view text, int options) {
  utf8proc_uint8_t* mapped = nullptr;
  const utf8proc_ssize_t size = utf8proc_map(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &mapped,
      static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE | options));
  const std::unique_ptr<void, void (*)(void*)> owner(mapped, std::free);
  if (size < 0) return std::nullopt;
  return std::string(reinterpret_cast<const char*>(mapped), size);
}

bool IsAscii(std::string_view text) { return std::ranges::all_of(text, absl::ascii_isascii); }

std::string FromWindows1252(std::string_view bytes) {
  std::string text;
  while (true) {
    text += Convert("CP1252", bytes).value_or("");
    if (bytes.empty()) return text;
    // A byte that it lacks means what it does in Latin-1.
    std::array<utf8proc_uint8_t, 4> encoded;
    const auto code = static_cast<unsigned char>(bytes.front());
    text.append(encoded.begin(), encoded.begin() + utf8proc_encode_char(code, encoded.data()));
    bytes.remove_prefix(1);
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Text>> Text::Open(std::shared_ptr<File> file) {
  WARPFOLD_TRY_ASSIGN(const std::span<const std::byte> start, file->Peek(kSniffBytes));
  const Mark mark = FindMark(AsText(start));
  std::string_view rest = AsText(start).substr(mark.bytes.size());
  std::string sniffed(rest);
  if (mark.wide_encoding != nullptr) {
    WARPFOLD_TRY_ASSIGN(sniffed, Convert(mark.wide_encoding, rest));
  }
  if (IsBinary(sniffed)) return nullptr;
  std::unique_ptr<Text> text(new Text);
  text->file_ = std::move(file);
  text->wide_encoding_ = mark.wide_encoding;
  text->position_ = std::ssize(mark.bytes);
  return text;
}

absl::StatusOr<size_t> Text::ReadAt(int64_t offset, std::span<std::byte> buffer) {
  if (file_->size() && wide_encoding_ == nullptr) return file_->ReadAt(position_ + offset, buffer);
  while (!copied_all_ && copy_.size() < offset + std::ssize(buffer)) WARPFOLD_TRY(CopyMore());
  return copy_.ReadAt(offset, buffer);
}

absl::Status Text::CopyMore() {
  constexpr size_t kPieceBytes = 64 << 10;
  constexpr size_t kLongestCharacter = 4;
  const size_t held = partial_.size();
  partial_.resize(held + kPieceBytes);
  const absl::StatusOr<size_t> count =
      file_->ReadAt(position_, std::as_writable_bytes(std::span(partial_)).subspan(held));
  partial_.resize(held + count.value_or(0));
  WARPFOLD_TRY(count.status());
  position_ += static_cast<int64_t>(*count);
  const bool last = *count < kPieceBytes;
  std::string piece;
  if (wide_encoding_ == nullptr) {
    piece.swap(partial_);
  } else {
    std::string_view rest = partial_;
    WARPFOLD_TRY_ASSIGN(piece, Convert(wide_encoding_, rest));
    if (rest.size() >= (last ? 1 : kLongestCharacter)) {
      return Invalid("it is not valid {} at byte {}", wide_encoding_, position_ - std::ssize(rest));
    }
    partial_.erase(0, partial_.size() - rest.size());
  }
  copied_all_ = last;
  return copy_.Append(std::as_bytes(std::span(piece)));
}

std::string Decode(std::string_view bytes) {
  if (IsAscii(bytes)) return std::string(bytes);
  std::optional<std::string> decoded = Normalize(bytes, 0);
  if (!decoded) decoded = FromWindows1252(bytes);
  std::string_view text = *decoded;
  constexpr std::string_view kNoBreakSpace = "\xc2\xa0";
  while (text.starts_with(kNoBreakSpace)) text.remove_prefix(kNoBreakSpace.size());
  while (text.ends_with(kNoBreakSpace)) text.remove_suffix(kNoBreakSpace.size());
  return std::string(text);
}

std::string Abridge(std::string_view text) {
  constexpr size_t kQuotedBytes = 40;
  if (text.size() <= kQuotedBytes) return Decode(text);
  size_t size = kQuotedBytes;
  while (size > 0 && (text[size] & 0xc0) == 0x80) --size;
  return Decode(text.substr(0, size)) + "...";
}

std::string FoldCase(std::string_view name) {
  if (IsAscii(name)) return absl::AsciiStrToLower(std::string(name));
  return Normalize(name, UTF8PROC_CASEFOLD | UTF8PROC_COMPAT).value_or(std::string(name));
}

std::u32string CodePoints(std::string_view text) {
  std::u32string codes;
  while (!text.empty()) {
    utf8proc_int32_t code = 0;
    const utf8proc_ssize_t length = utf8proc_iterate(
        reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
    codes.push_back(length > 0 ? static_cast<char32_t>(code) : U'\ufffd');
    text.remove_prefix(std::max<utf8proc_ssize_t>(length, 1));
  }
  return codes;
}

}  // namespace warpfold::formats
