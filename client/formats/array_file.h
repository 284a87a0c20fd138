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
#include "warpfold/array.h"

namespace warpfold::formats {

// Copies share the open file. Sources may outlive it, and different ones may be read from different
// threads. Every source can Rewind, unless it reads straight from a pipe.
class ArrayFile {
 public:
  // Reads the header, or all of a text file. "-" is standard input. The format is told from the
  // content: a file without a valid binary header is read as `raw` says, or else as text.
  static absl::StatusOr<ArrayFile> Open(const std::string& path,
                                        const std::optional<RawLayout>& raw = std::nullopt);

  // The path, or "standard input".
  const std::string& label() const { return label_; }
  // "FILE:NAME", or label() for an array with no name.
  std::string LabelOf(const StoredArray& array) const;

  bool is_raw() const { return kind_ == Kind::kRaw; }
  // CSV, TSV or a plain list. Its arrays are its columns.
  bool is_text() const { return kind_ == Kind::kText; }

  // In the file's order, with those that cannot be read. The methods below take one of these.
  std::span<const StoredArray> arrays() const { return reader_->arrays(); }

  // The array of that name; with no name, the only one, or the only column of numbers. A column
  // also goes by its name in another case, or by its number from 1.
  absl::StatusOr<const StoredArray*> Find(const std::optional<std::string>& name) const;

  // Fails for gapped integers that f64 would round.
  absl::StatusOr<std::unique_ptr<Source>> Read(const StoredArray& array) const;

  // For a column whose `gapped_integers` is set.
  absl::StatusOr<Masked> ReadMasked(const StoredArray& column) const;

  // For a column of words or numbers. Fails unless is_text().
  absl::StatusOr<Keys> ReadKeys(const StoredArray& column) const;

  // Where a regular file holds exactly the bytes that Read would give, if one does.
  std::optional<FileRange> Locate(const StoredArray& array) const;

  // Whether `path` leads, by whatever name, to this file or to one of its shards.
  bool IsAt(const std::string& path) const;

  // A pipe of .npy, .safetensors or raw data gives only one source, unless this comes first and
  // copies it to a temporary file. It does nothing to other files.
  absl::Status KeepPipe() const;

 private:
  enum class Kind : uint8_t { kBinary, kRaw, kText };

  ArrayFile() = default;
  absl::Status OpenReader(const std::string& path, const std::optional<RawLayout>& raw);
  absl::StatusOr<const StoredArray*> FindOnly() const;
  absl::StatusOr<const StoredArray*> FindColumn(const std::string& name) const;
  size_t IndexOf(const StoredArray& array) const { return &array - arrays().data(); }

  std::string label_;
  Kind kind_ = Kind::kBinary;
  std::shared_ptr<File> file_;
  std::shared_ptr<const Reader> reader_;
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

// Finds each FILE or FILE:NAME. A file or pipe that is named twice is opened once. If `raw` is
// given, at least one must be raw.
absl::StatusOr<std::vector<FoundArray>> FindInputs(
    std::span<const std::string> inputs, const std::optional<RawLayout>& raw = std::nullopt);

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_ARRAY_FILE_H_
