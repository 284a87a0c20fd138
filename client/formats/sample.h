// The first rows of a text file as one separator splits them, reduced to where their numbers and
// words are.

#ifndef WARPFOLD_CLIENT_FORMATS_SAMPLE_H_
#define WARPFOLD_CLIENT_FORMATS_SAMPLE_H_

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "client/formats/records.h"
#include "client/formats/text.h"
#include "client/formats/token.h"

namespace warpfold::formats {

// Where two do equally well, the earlier wins. A file of one column is read with commas.
inline constexpr std::string_view kSeparators = "\t;,| ";

struct SampleRow {
  size_t size() const { return kinds.size(); }
  // Whether the two could be rows of one table: they differ only by empty cells at the end.
  bool Fits(const SampleRow& other) const {
    return filled <= other.size() && other.filled <= size();
  }

  Position start;
  // Where the rows below it start: past a rule of dashes, if one underlines it.
  Position end;
  std::vector<Token::Kind> kinds;
  size_t filled = 0;  // Its size without the empty cells at its end.
  size_t numbers = 0;
  size_t words = 0;
  size_t infinities = 0;  // Its numbers that are spelled with letters alone, as a heading may be.
  bool hides_numbers = false;  // It has words, but another separator finds only numbers in it.
  bool starts_empty = false;
  bool has_loose_comma = false;  // A cell with no quotes ends in a comma.
  bool is_prose = false;         // It has a comma and then a space.
  bool follows_gap = false;      // A blank row or a comment is above it.
  // Its numbers, two or more, count up by one from 0 or from a year, as headings often do.
  bool counts_from_zero = false;
  bool counts_years = false;
};

struct Sample {
  // Reads a few hundred rows from `start` on.
  static Sample Take(Text& text, char separator, Position start);

  char separator = ',';
  // Without blank rows and comments.
  std::vector<SampleRow> rows;
  // The comment right above the first row.
  std::optional<Position> comment;
  // Whether the rows are all that there are.
  bool complete = false;
  // The error, if one ended it.
  absl::Status status;
};

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_SAMPLE_H_
