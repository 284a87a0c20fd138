// Splits text into records and cells. Lines end in LF, CRLF or CR.

#ifndef WARPFOLD_CLIENT_FORMATS_RECORDS_H_
#define WARPFOLD_CLIENT_FORMATS_RECORDS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/text.h"

namespace warpfold::formats {

inline constexpr size_t kMaxLineBytes = 4 << 20;

// As a separator, it stands for any run of spaces and tabs.
inline constexpr char kSpaces = ' ';

struct Field {
  // Without its padding and outer quotes.
  std::string_view text;
  // If so, a quote in `text` is doubled.
  bool quoted = false;
};

// The field as a name or a label.
std::string Decode(const Field& field);

struct Position {
  int64_t offset = 0;
  int64_t line = 1;
};

// A line, or several if a quoted cell holds line ends.
struct Record {
  Position start;
  // Without its line end.
  std::string_view text;
  // None for a comment, which is a line that is "#" or starts with "# ", and for a blank row, which
  // has nothing but separators and padding.
  std::vector<Field> fields;
};

class RecordReader {
 public:
  // `start` is that of a record. `text` must outlive the reader.
  RecordReader(Text& text, char separator, Position start = {});

  // The next record, which is valid until the next call; null at the end.
  absl::StatusOr<const Record*> Next();

  // Where the next record starts.
  Position position() const { return position_; }

 private:
  // These two return false for a quote that is not closed.
  bool Split(const char*& at, const char* end);
  bool SplitQuoted(const char*& at, const char* end);
  bool IsPadding(char c) const { return c == ' ' || (c == '\t' && separator_ != '\t'); }
  const char* SkipPadding(const char* at, const char* end) const;
  const char* FindStop(const char* at, const char* end) const;
  void AddField(const char* begin, const char* end, bool quoted);
  absl::Status Refill();

  Text& text_;
  char separator_;
  std::array<bool, 256> stops_ = {};  // What ends a cell with no quotes.
  Position position_;
  std::string buffer_;
  size_t used_ = 0;  // The bytes of the buffer before `position_`.
  bool at_end_ = false;
  Record record_;
  int64_t quoted_lines_ = 0;  // The line ends within the record.
};

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_RECORDS_H_
