// The columns of a table file as an Arrow IPC stream, which is how a server takes them.

#ifndef WARPFOLD_CLIENT_FORMATS_TABLES_ARROW_STREAM_H_
#define WARPFOLD_CLIENT_FORMATS_TABLES_ARROW_STREAM_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/array_file.h"

namespace warpfold::formats {

struct StreamColumn {
  // It decides whether digits in a text file are numbers or codes.
  enum class Use : uint8_t {
    kUnknown,  // Whole numbers with a leading zero are codes.
    kKey,      // Numbers are codes unless all print as they are written.
    kNumber,
    // For rows that join a table, whose column has strings or f64, or may have any type. With each
    // of these, a column of only missing cells has no type of its own.
    kAppendedToStrings,
    kAppendedToFloats,
    kAppended,
  };

  std::string name;  // In the stream.
  const StoredArray* column = nullptr;
  Use use = Use::kUnknown;
};

struct ArrowStream {
  std::unique_ptr<Source> bytes;
  std::vector<std::string> notes;  // For the user, on how text was read.
};

// Those of a file that is_table(), but for padding. There must be one.
absl::StatusOr<std::vector<StreamColumn>> AllColumns(const ArrayFile& file);

// For a file that is_table(), and at least one column. It is read a batch at a time. Words in a
// text file are dates or timestamps if all of a column's are such in the form of ISO 8601, and
// otherwise strings. A missing cell is null.
absl::StatusOr<ArrowStream> ReadAsArrow(const ArrayFile& file,
                                        std::span<const StreamColumn> columns);

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_TABLES_ARROW_STREAM_H_
