// Opens the arrays in a file, whatever its format; docs/formats.md has the rules of each. Every
// error is INVALID_ARGUMENT, and starts with the file's name. Names and errors may hold control
// characters from the file.

#ifndef WARPFOLD_CLIENT_FORMATS_ARRAY_FILE_H_
#define WARPFOLD_CLIENT_FORMATS_ARRAY_FILE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/catalog.h"
#include "client/formats/reader.h"
#include "client/src/requests/row_range.h"
#include "warpfold/array.h"

namespace warpfold::formats {

struct ReadOptions {
  // For a file without a valid binary header, which is otherwise read as text.
  std::optional<RawLayout> raw;
  TextOptions text;
  // The type of the elements of a .npy file or member that gives only their size.
  std::optional<ElementType> opaque;
  // Shows each quantized weight as one array of f64, in place of its values and its scales.
  bool dequantize = false;
};

// Copies share the open file. Sources may outlive it, and different ones may be read from different
// threads. Every source can Rewind, unless it reads straight from a pipe.
class ArrayFile {
 public:
  // Reads the header, or the first rows of text. "-" is standard input, and a model's folder stands
  // for its weights. The format is told from the content.
  static absl::StatusOr<ArrayFile> Open(const std::string& path, const ReadOptions& options = {});

  // The path, or "standard input".
  const std::string& label() const { return label_; }
  // "FILE:NAME", or label() for an array with no name.
  std::string LabelOf(const StoredArray& array) const;

  // Whether it is raw, or has opaque elements, so that it needs to be told a type.
  bool needs_type() const;
  // CSV, TSV or a plain list.
  bool is_text() const { return kind_ == Kind::kText; }
  // Text, Parquet or Arrow IPC. Its arrays are its columns.
  bool is_table() const { return is_text() || kind_ == Kind::kTypedTable; }

  // In the file's order, with those that cannot be read. The methods below take one of these.
  std::span<const StoredArray> arrays() const { return reader_->arrays(); }

  // The names of what a checkpoint holds besides arrays.
  std::span<const std::string> others() const { return reader_->others; }

  // The array of that name; with no name, the only one, or the only column of numbers. A column
  // also goes by its name in another case, or by its number from 1.
  absl::StatusOr<const StoredArray*> Find(const std::optional<std::string>& name) const;

  // Makes a text file hold just these rows. Call it before Find or Load. It does nothing to other
  // files.
  absl::Status KeepRows(const Rows& rows) const;

  // Finds the type, length and missing cells of these columns, in at most one pass. Read does so
  // for its own. Fails if the header of a text file may be data, unless Find was given a heading.
  absl::Status Load(std::span<const StoredArray* const> columns) const;

  // Text with missing cells is f64 with NaN for each, and fails if that would round an integer.
  // Another table's column fails if it has nulls.
  absl::StatusOr<std::unique_ptr<Source>> Read(const StoredArray& array) const;

  // For a dequantized weight, the scale of each of its elements as f64; otherwise null.
  std::unique_ptr<Source> ReadScales(const StoredArray& array) const;

  // For a loaded column with a good dtype.
  absl::StatusOr<Masked> ReadMasked(const StoredArray& column) const;

  // Columns of a table, as text; or the bytes of one member of a .npz, in pieces.
  absl::StatusOr<Cursor> ReadText(std::span<const StoredArray* const> columns) const;

  // For a column of words or numbers. Only the labels in `rows` make groups; other keys are 0.
  absl::StatusOr<Keys> ReadKeys(const StoredArray& column,
                                internal::Interval rows = {0, INT64_MAX}) const;

  // Null unless it is Parquet or Arrow IPC.
  const BatchFile* batches() const { return reader_->batches(); }

  // Where a regular file holds exactly the bytes that Read would give, if one does.
  std::optional<FileRange> Locate(const StoredArray& array) const;

  // Whether `path` leads, by whatever name, to this file or to one of its shards.
  bool IsAt(const std::string& path) const;

  // A pipe of .npy, .safetensors or raw data gives only one source, unless this comes first and
  // copies it to a temporary file. It does nothing to other files.
  absl::Status KeepPipe() const;

 private:
  enum class Kind : uint8_t { kBinary, kRaw, kText, kTypedTable };

  ArrayFile() = default;
  absl::Status OpenReader(const std::shared_ptr<File>& file, const std::string& path,
                          const ReadOptions& options);
  std::vector<size_t> IndicesOf(std::span<const StoredArray* const> arrays) const;
  absl::StatusOr<const StoredArray*> FindOnly() const;  // Once all are loaded.
  absl::StatusOr<const StoredArray*> FindColumn(const std::string& name) const;
  size_t IndexOf(const StoredArray& array) const { return &array - arrays().data(); }

  std::string label_;
  Kind kind_ = Kind::kBinary;
  std::shared_ptr<File> file_;
  std::shared_ptr<Reader> reader_;
};

// A command-line input: FILE or FILE:NAME.
struct InputName {
  std::string path;
  std::optional<std::string> member;
};

// Either part may hold colons: the longest start of `text` that names a file is the path.
InputName SplitInputName(const std::string& text);

struct FoundArray {
  ArrayFile file;
  const StoredArray* array;
};

// Finds and loads each FILE or FILE:NAME. A file or pipe that is named twice is opened once. If
// `options` has a raw layout, at least one must need a type. If all are text they keep only `rows`,
// and otherwise the caller is to take those.
absl::StatusOr<std::vector<FoundArray>> FindInputs(std::span<const std::string> inputs,
                                                   const ReadOptions& options = {},
                                                   const std::optional<Rows>& rows = std::nullopt);

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_ARRAY_FILE_H_
