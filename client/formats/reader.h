// What each format implements behind ArrayFile. Errors do not name the file; ArrayFile adds that.

#ifndef WARPFOLD_CLIENT_FORMATS_READER_H_
#define WARPFOLD_CLIENT_FORMATS_READER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/catalog.h"
#include "client/formats/cell.h"
#include "client/formats/file.h"
#include "client/formats/text.h"
#include "warpfold/array.h"

namespace warpfold::formats {

// How to read a file that has no header: as little-endian elements in C order.
struct RawLayout {
  DType dtype;
  // Its first extent may be kUnknownLength, for as many rows as the file holds.
  Shape shape = {kUnknownLength};
};

// A column of integers with missing cells, exactly.
struct Masked {
  // i64, or u64 if it must be; 0 where the cell is missing.
  std::unique_ptr<Source> values;
  // bool, for use as a filter.
  std::unique_ptr<Source> present;
};

// A column as groups.
struct Keys {
  // i32: for each row, the index of its label.
  std::unique_ptr<Source> keys;
  // In order of first appearance. Missing cells share one group, whose label is std::monostate.
  std::vector<Cell> labels;
  // For the user, if two labels look like spellings of one; otherwise empty.
  std::string warning;
};

// Bytes of a regular file.
struct FileRange {
  std::shared_ptr<File> file;  // It has a real_path().
  int64_t offset = 0;
  int64_t length = 0;
};

// Its methods are those of ArrayFile. An `index` is that of one of arrays(), whose dtype is good
// unless it is for ReadKeys. Errors from a source's Read start with `label`.
class Reader {
 public:
  virtual ~Reader() = default;

  virtual std::span<const StoredArray> arrays() const = 0;
  virtual absl::StatusOr<std::unique_ptr<Source>> Read(size_t index,
                                                       const std::string& label) const = 0;
  virtual absl::StatusOr<Masked> ReadMasked(size_t index, const std::string& label) const;
  virtual absl::StatusOr<Keys> ReadKeys(size_t index, const std::string& label) const;
  virtual std::optional<FileRange> Locate(size_t /*index*/) const { return std::nullopt; }
  virtual absl::Status KeepPipe() const { return absl::OkStatus(); }
  // Whether that file holds some of the arrays, besides the one that was opened.
  virtual bool AlsoReads(const struct stat& /*file*/) const { return false; }
};

// A file of that format.
absl::StatusOr<std::shared_ptr<const Reader>> OpenWithHeader(std::shared_ptr<File> file,
                                                             const Format& format);
absl::StatusOr<std::shared_ptr<const Reader>> OpenRaw(std::shared_ptr<File> file,
                                                      const RawLayout& raw);
absl::StatusOr<std::shared_ptr<const Reader>> OpenNpz(std::shared_ptr<File> file);
// `file` is the index, which was opened as `path`.
absl::StatusOr<std::shared_ptr<const Reader>> OpenShards(File& file, const std::string& path);
absl::StatusOr<std::shared_ptr<const Reader>> OpenTable(std::unique_ptr<Text> text);

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_READER_H_
