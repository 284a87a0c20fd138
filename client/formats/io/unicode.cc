#include "client/formats/io/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "absl/strings/ascii.h"
#include "fmt/core.h"

namespace warpfold::formats {
namespace {

struct Character {
  std::string_view bytes;
  utf8proc_int32_t code = -1;  // For an invalid byte.
};

// Removes the first character of `text`, which is not empty.
Character TakeCharacter(std::string_view& text) {
  Character character;
  const utf8proc_ssize_t length = utf8proc_iterate(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &character.code);
  character.bytes = text.substr(0, std::max<utf8proc_ssize_t>(length, 1));
  text.remove_prefix(character.bytes.size());
  return character;
}

bool IsAscii(std::string_view text) { return std::ranges::all_of(text, absl::ascii_isascii); }

std::string Normalize(std::string_view text, int options) {
  utf8proc_uint8_t* mapped = nullptr;
  const utf8proc_ssize_t size = utf8proc_map(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &mapped,
      static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE | options));
  const std::unique_ptr<void, void (*)(void*)> owner(mapped, std::free);
  return size < 0 ? std::string(text) : std::string(reinterpret_cast<const char*>(mapped), size);
}

}  // namespace

bool IsUtf8(std::string_view text) {
  while (!text.empty()) {
    if (TakeCharacter(text).code < 0) return false;
  }
  return true;
}

std::string Compose(std::string_view text) {
  return IsAscii(text) ? std::string(text) : Normalize(text, 0);
}

std::string FoldCase(std::string_view name) {
  if (IsAscii(name)) return absl::AsciiStrToLower(std::string(name));
  return Normalize(name, UTF8PROC_CASEFOLD | UTF8PROC_COMPAT);
}

std::u32string CodePoints(std::string_view text) {
  std::u32string codes;
  while (!text.empty()) {
    const utf8proc_int32_t code = TakeCharacter(text).code;
    codes.push_back(code >= 0 ? static_cast<char32_t>(code) : U'\ufffd');
  }
  return codes;
}

size_t BytesOfCharacters(std::string_view text, size_t count) {
  std::string_view rest = text;
  for (; count > 0 && !rest.empty(); --count) TakeCharacter(rest);
  return text.size() - rest.size();
}

std::string Abridge(std::string_view text) {
  constexpr size_t kCharacters = 40;
  const size_t size = BytesOfCharacters(text, kCharacters);
  return std::string(text.substr(0, size)) + (size < text.size() ? "..." : "");
}

std::string Printable(std::string_view text) {
  std::string printable;
  while (!text.empty()) {
    const auto [bytes, code] = TakeCharacter(text);
    const bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    if (code >= 0 && utf8proc_category(code) != UTF8PROC_CATEGORY_CC && !reorders) {
      printable += bytes;
      continue;
    }
    for (const char byte : bytes)
      printable += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
  }
  return printable;
}

size_t DisplayWidth(std::string_view text) {
  if (IsAscii(text)) return text.size();
  size_t width = 0;
  for (const char32_t code : CodePoints(text))
    width += utf8proc_charwidth(static_cast<utf8proc_int32_t>(code));
  return width;
}

}  // namespace warpfold::formats
