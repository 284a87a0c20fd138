// What the text of a cell says.

#ifndef WARPFOLD_CLIENT_FORMATS_TEXT_NUMBER_H_
#define WARPFOLD_CLIENT_FORMATS_TEXT_NUMBER_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace warpfold::formats {

// It is packed, since a column keeps one for each of its cells.
struct [[gnu::packed]] Number {
  // kPointed is such as 1.234, whose mark may be for decimals or thousands, and kCommaed is the
  // same with a comma. kHuge is an integer beyond 64 bits.
  enum Kind : uint8_t { kMissing, kWord, kBool, kInteger, kPointed, kCommaed, kHuge, kFloat };

  bool is_number() const { return kind > kWord; }
  // NaN unless it is a number.
  double ToDouble(char decimal_mark) const;

  uint64_t magnitude = 0;  // Its digits; from kHuge on, the bits of the nearest double.
  Kind kind : 6 = kMissing;
  bool negative : 1 = false;
  bool grouped : 1 = false;  // It surely has a thousands separator.
  char mark : 8 = 0;         // The decimal mark that it proves: '.', ',' or none.
};

// `text` has no padding. A number that overflows a double is a word.
Number ParseNumber(std::string_view text, std::span<const std::string> also_missing = {});

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_TEXT_NUMBER_H_
