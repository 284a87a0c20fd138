// Opens the arrays in a file, whatever its format. Every error is INVALID_ARGUMENT, and starts with
// the file's name.

#ifndef WARPFOLD_CLIENT_FORMATS_ARRAY_FILE_H_
#define WARPFOLD_CLIENT_FORMATS_ARRAY_FILE_H_

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/catalog.h"
#include "client/formats/file.h"
#include "warpfold/array.h"

namespace warpfold::formats {

// How to read a file that has no header: as little-endian elements in C order.
struct RawLayout {
  DType dtype;
  // Its first extent may be kUnknownLength, for as many rows as the file holds.
  Shape shape = {kUnknownLength};
};

class ArrayFile {
 public:
  // Reads the header. "-" is standard input. The format is told from the content: a file without
  // a valid header is read as `raw` says, and refused if that is absent.
  static absl::StatusOr<ArrayFile> Open(const std::string& path,
                                        const std::optional<RawLayout>& raw = std::nullopt);

  bool is_raw() const { return is_raw_; }
  std::span<const StoredArray> arrays() const { return catalog_.arrays; }

  // The array of that name; with no name, the only one.
  absl::StatusOr<const StoredArray*> Find(const std::optional<std::string>& name) const;

  // `array` is one of arrays(). The source may outlive this object. A pipe gives only one source.
  absl::StatusOr<std::unique_ptr<Source>> Read(const StoredArray& array) const;

 private:
  ArrayFile() = default;
  absl::Status ReadCatalog(const std::optional<RawLayout>& raw);

  std::string label_;
  std::shared_ptr<File> file_;
  Catalog catalog_;
  bool is_raw_ = false;
};

// A command-line input: FILE or FILE:NAME.
struct InputName {
  std::string path;
  std::optional<std::string> member;
};

// Either part may hold colons: the longest start of `text` that names a file is the path.
InputName SplitInputName(const std::string& text);

// Opens one source for each FILE or FILE:NAME. If `raw` is given, at least one must be raw.
absl::StatusOr<std::vector<std::unique_ptr<Source>>> OpenInputs(
    std::span<const std::string> inputs, const std::optional<RawLayout>& raw = std::nullopt);

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_ARRAY_FILE_H_
