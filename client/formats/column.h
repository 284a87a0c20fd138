// The numbers of one column of a text file, and what is wrong with them.

#ifndef WARPFOLD_CLIENT_FORMATS_COLUMN_H_
#define WARPFOLD_CLIENT_FORMATS_COLUMN_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/catalog.h"
#include "client/formats/spool.h"
#include "client/formats/token.h"

namespace warpfold::formats {

// Which decimal marks a file surely uses.
struct Marks {
  bool point = false;
  bool comma = false;
  // Semicolons separate its cells, as they do where 1.234 is a thousand and more.
  bool semicolons = false;
};

// A run of a column's cells.
struct Block {
  size_t size() const { return kinds.size(); }
  Token operator[](size_t index) const { return {.kind = kinds[index], .bits = bits[index]}; }

  std::vector<Token::Kind> kinds;
  std::vector<uint64_t> bits;
};

// Its type is known only after its last cell, so it stores each cell with its own kind.
class Column {
 public:
  // `line` and `number`, that of the cell in its line, count from 1.
  void Add(std::string_view text, int64_t line, size_t number);

  // Moves the cells since the last call to `spool`, as a block. The last call frees their room.
  absl::Status Store(Spool& spool, bool last);

  void AddMarksTo(Marks& marks) const;

  // All but the name.
  StoredArray Describe(const Marks& marks) const;

  bool is_empty() const { return numbers_ == 0 && words_ == 0; }
  // Whether an integer starts with a zero, as a code may.
  bool has_leading_zeros() const { return leading_zeros_; }

  // The rest is for a column whose dtype is good.

  // kF64 if it has a float, and otherwise the type that holds its integers.
  DType exact_dtype() const;
  // Fails if it has only integers, and f64 would round one.
  absl::Status CheckFitsDouble() const;

  size_t blocks() const { return extents_.size(); }
  absl::Status Load(const Spool& spool, size_t index, Block& block) const;

 private:
  // The first cell of some kind.
  struct Example {
    explicit operator bool() const { return line != 0; }
    absl::Status Refuse(std::string_view why) const;

    int64_t line = 0;
    size_t number = 0;
    std::string text;
  };

  struct Extent {
    int64_t offset;
    size_t cells;
  };

  absl::Status CheckMarks(const Marks& marks) const;
  absl::Status Check(const Marks& marks) const;

  int64_t missing_ = 0;
  int64_t numbers_ = 0;
  int64_t words_ = 0;
  bool has_float_ = false;
  bool has_negative_ = false;
  bool leading_zeros_ = false;
  bool sure_point_ = false;
  bool sure_comma_ = false;
  Example word_;
  Example point_;
  Example comma_;
  Example beyond_double_;
  Example beyond_signed_;
  Example huge_;

  Block block_;
  std::vector<Extent> extents_;
};

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_COLUMN_H_
