// What a user may say about a text file. Each field is a flag of the command.

#ifndef WARPFOLD_CLIENT_FORMATS_TEXT_OPTIONS_H_
#define WARPFOLD_CLIENT_FORMATS_TEXT_OPTIONS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace warpfold::formats {

struct TextOptions {
  // 0 if unknown. A space stands for any run of spaces and tabs.
  char delimiter = 0;
  std::optional<bool> header;
  int64_t skip_rows = 0;
  // More spellings of a missing number.
  std::vector<std::string> na;
  // '.', ',' or 0 if unknown. It is known if `thousands` is one of those.
  char decimal = 0;
  char thousands = 0;
  // If absent, quotes enclose cells, and it is an error where that is in doubt.
  std::optional<bool> quotes;
  // The same for lines that start with "# ".
  std::optional<bool> comments;
  bool with_totals = false;
  // As iconv names it. A byte-order mark overrules it.
  std::string encoding = "UTF-8";
};

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_TEXT_OPTIONS_H_
