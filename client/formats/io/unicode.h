// UTF-8, through utf8proc.

#ifndef WARPFOLD_CLIENT_FORMATS_IO_UNICODE_H_
#define WARPFOLD_CLIENT_FORMATS_IO_UNICODE_H_

#include <cstddef>
#include <string>
#include <string_view>

namespace warpfold::formats {

// What to say of a cell that fails IsUtf8.
inline constexpr std::string_view kNotUtf8 =
    "is not valid text; give the file's --encoding, such as windows-1252";

bool IsUtf8(std::string_view text);

// With composed accents (NFC). It leaves invalid text as it is, as does FoldCase.
std::string Compose(std::string_view text);

// A form that names share if they differ only in case, or in the form of their characters.
std::string FoldCase(std::string_view name);

// An invalid byte becomes U+FFFD.
std::u32string CodePoints(std::string_view text);

// How many bytes its first `count` characters take.
size_t BytesOfCharacters(std::string_view text, size_t count);

// Its start, for a message.
std::string Abridge(std::string_view text);

// `text` with escapes such as \x1b for invalid UTF-8, control characters, and those that reorder.
std::string Printable(std::string_view text);

// How many columns of a terminal printable text takes.
size_t DisplayWidth(std::string_view text);

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_IO_UNICODE_H_
