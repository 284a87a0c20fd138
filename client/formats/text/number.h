// What the text of a cell says.

#ifndef WARPFOLD_CLIENT_FORMATS_TEXT_NUMBER_H_
#define WARPFOLD_CLIENT_FORMATS_TEXT_NUMBER_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace warpfold::formats {

struct Number {
  enum Kind : uint8_t {
    kMissing,
    kWord,
    kBool,
    kInteger,  // `bits` is an int64_t, as for the three below.
    kMinusZero,
    kPointed,   // Such as 1.234, whose mark may be for decimals or thousands. `bits` is 1234.
    kCommaed,   // The same with a comma.
    kUnsigned,  // An integer that only a uint64_t holds.
    kHuge,      // An integer beyond 64 bits. `bits` is the nearest double, as for a float.
    kFloat,
  };

  bool is_number() const { return kind > kWord; }
  // NaN unless it is a number.
  double ToDouble(char decimal_mark) const;

  Kind kind = kMissing;
  // The decimal mark that it proves: '.', ',' or none.
  char mark = 0;
  // Whether it surely has a thousands separator.
  bool grouped = false;
  uint64_t bits = 0;
};

// `text` has no padding. A number that overflows a double is a word.
Number ParseNumber(std::string_view text, std::span<const std::string> also_missing = {});

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_TEXT_NUMBER_H_
