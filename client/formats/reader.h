// What each format implements behind ArrayFile. Errors do not name the file; ArrayFile adds that.

#ifndef WARPFOLD_CLIENT_FORMATS_READER_H_
#define WARPFOLD_CLIENT_FORMATS_READER_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/catalog.h"
#include "client/formats/cell.h"
#include "client/formats/io/content.h"
#include "client/formats/io/file.h"
#include "client/formats/io/zip_archive.h"
#include "client/formats/text/options.h"
#include "warpfold/request.h"

namespace warpfold::formats {

struct BatchFile;

// How to read a file that has no header: as little-endian elements in C order.
struct RawLayout {
  DType dtype;
  // Its first extent may be kUnknownLength, for as many rows as the file holds.
  Shape shape = {kUnknownLength};
  // Of whole bytes.
  Encoding encoding = Encoding::kPlain;
};

// A column with missing cells, in its own type.
struct Masked {
  // What stands for a missing cell means nothing.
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

// The text of some columns in one row. It is valid until the next row is read.
struct TextRow {
  int64_t line = 0;  // 0 outside a text file.
  std::vector<std::optional<std::string_view>> cells;
};

// Reads the next row, and returns whether there was one.
using Cursor = std::function<absl::StatusOr<bool>(TextRow&)>;

// Bytes of a regular file.
struct FileRange {
  std::shared_ptr<File> file;  // It has a real_path().
  int64_t offset = 0;
  int64_t length = 0;
};

// Its methods are those of ArrayFile. An `index` is that of one of arrays(), which to be
// read as numbers is loaded and has a good dtype. Errors from a source's Read start with `label`.
class Reader {
 public:
  virtual ~Reader() = default;

  virtual std::span<const StoredArray> arrays() const = 0;
  virtual absl::StatusOr<std::unique_ptr<Source>> Read(size_t index,
                                                       const std::string& label) const = 0;
  virtual std::unique_ptr<Source> ReadScales(size_t /*index*/, const std::string& /*label*/) const {
    return nullptr;
  }
  virtual absl::StatusOr<Masked> ReadMasked(size_t index, const std::string& label) const;
  virtual absl::StatusOr<Cursor> ReadText(const std::vector<size_t>& indices) const;
  virtual absl::Status Load(const std::vector<size_t>& /*indices*/) { return absl::OkStatus(); }
  virtual absl::Status KeepRows(const Rows& /*rows*/) { return absl::OkStatus(); }
  virtual std::optional<FileRange> Locate(size_t /*index*/) const { return std::nullopt; }
  virtual const BatchFile* batches() const { return nullptr; }
  virtual absl::Status KeepPipe() const { return absl::OkStatus(); }
  // Whether that file holds some of the arrays, besides the one that was opened.
  virtual bool AlsoReads(const struct stat& /*file*/) const { return false; }

  // Why the headings of a text file may be data, if they may.
  absl::Status doubt;
  // The names of what a checkpoint holds besides arrays.
  std::vector<std::string> others;
};

// Arrays with just those names. A column with no heading is named by its number.
std::vector<StoredArray> NameColumns(const std::vector<std::string>& headings);

// A file of that format. `opaque` is the type of elements of which it gives only the size.
absl::StatusOr<std::shared_ptr<Reader>> OpenWithHeader(
    std::shared_ptr<File> file, const Format& format,
    std::optional<ElementType> opaque = std::nullopt);
absl::StatusOr<std::shared_ptr<Reader>> OpenRaw(std::shared_ptr<File> file, const RawLayout& raw);
// A .npz file, or an archive of torch.save.
absl::StatusOr<std::shared_ptr<Reader>> OpenZip(std::shared_ptr<File> file,
                                                std::optional<ElementType> opaque = std::nullopt);
absl::StatusOr<std::shared_ptr<Reader>> OpenNpz(std::shared_ptr<ZipArchive> archive,
                                                std::optional<ElementType> opaque);
bool IsTorchArchive(const ZipArchive& archive);
absl::StatusOr<std::shared_ptr<Reader>> OpenTorchArchive(std::shared_ptr<File> file,
                                                         std::shared_ptr<ZipArchive> archive);
// `file` is the index, which was opened as `path`.
absl::StatusOr<std::shared_ptr<Reader>> OpenShards(File& file, const std::string& path);
// `start` is the first of its text.
absl::StatusOr<std::shared_ptr<Reader>> OpenText(Content content, std::string_view start,
                                                 const TextOptions& options);
// Parquet or Arrow IPC.
absl::StatusOr<std::shared_ptr<Reader>> OpenTypedTable(const std::shared_ptr<File>& file);

// Joins each quantized weight with its scales. `block_sizes` are as for FindQuantizedWeights.
absl::StatusOr<std::shared_ptr<Reader>> Dequantize(std::shared_ptr<Reader> stored,
                                                   std::span<const int64_t> block_sizes);

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_READER_H_
