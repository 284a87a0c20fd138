// What the text of a cell says.

#ifndef WARPFOLD_CLIENT_FORMATS_TOKEN_H_
#define WARPFOLD_CLIENT_FORMATS_TOKEN_H_

#include <cstdint>
#include <string_view>

namespace warpfold::formats {

struct Token {
  enum Kind : uint8_t {
    kMissing,
    kWord,
    kNatural,   // `bits` is the integer.
    kNegative,  // `bits` is its magnitude, at most 2^63.
    kHuge,      // An integer beyond 64 bits. `bits` is the nearest double.
    kFloat,     // `bits` is the nearest double.
  };

  bool is_number() const { return kind >= kNatural; }
  // NaN unless it is a number.
  double ToDouble() const;

  Kind kind = kMissing;
  // The decimal mark: '.', ',' or none.
  char mark = 0;
  // Whether the mark could as well separate thousands, as in 1,234 but not in 0,234 or 1,23.
  bool doubtful = false;
  uint64_t bits = 0;
};

// `text` has no padding but no-break spaces. A number that overflows a double is a word.
Token ParseToken(std::string_view text);

// Whether `text` is one of the spellings of a missing value.
bool IsMissing(std::string_view text);

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_TOKEN_H_
