// Files that hold their arrays as they are: .npy, .safetensors and raw binary.

#include <utility>

#include "client/formats/arrays/file_source.h"
#include "client/formats/reader.h"
#include "client/src/status.h"

namespace warpfold::formats {
namespace {

using internal::Invalid;

class CatalogReader final : public Reader {
 public:
  static absl::StatusOr<std::shared_ptr<Reader>> Make(std::shared_ptr<File> file, Catalog catalog) {
    // A pipe's size is checked when it has been read.
    if (file->size() && catalog.file_size)
      WARPFOLD_RETURN_IF_ERROR(file->CheckSize(*catalog.file_size));
    return std::make_shared<CatalogReader>(std::move(file), std::move(catalog));
  }

  CatalogReader(std::shared_ptr<File> file, Catalog catalog)
      : file_(std::move(file)), catalog_(std::move(catalog)) {}

  std::span<const StoredArray> arrays() const override { return catalog_.arrays; }

  absl::StatusOr<std::unique_ptr<Source>> Read(size_t index,
                                               const std::string& label) const override {
    return MakeFileSource(file_, catalog_.arrays[index], catalog_.file_size, label);
  }

  std::optional<FileRange> Locate(size_t index) const override {
    const StoredArray& array = catalog_.arrays[index];
    const absl::StatusOr<int64_t> length = ByteSize(*array.dtype, array.shape);
    if (!file_->real_path() || !length.ok() || NeedsConversion(array)) return std::nullopt;
    return FileRange{file_, array.offset, *length};
  }

  absl::Status KeepPipe() const override { return file_->KeepPipe(catalog_.file_size); }

 private:
  std::shared_ptr<File> file_;
  Catalog catalog_;
};

absl::StatusOr<Catalog> RawCatalog(const RawLayout& raw, std::optional<int64_t> file_size) {
  Shape shape = raw.shape;
  const DType stored = raw.encoding == Encoding::kPlain ? raw.dtype : DType::kU8;
  if (shape.empty() || shape[0] != kUnknownLength) {
    WARPFOLD_ASSIGN_OR_RETURN(file_size, ByteSize(stored, shape));
  } else {
    WARPFOLD_ASSIGN_OR_RETURN(const int64_t row, ByteSize(stored, std::span(shape).subspan(1)));
    if (row == 0) return Invalid("shape {} does not tell the number of rows", ToString(shape));
    if (file_size && *file_size % row != 0) {
      return Invalid("its {} bytes are not a multiple of the {} in each {} {}", *file_size, row,
                     NameOf({raw.dtype, raw.encoding}), shape.size() == 1 ? "element" : "row");
    }
    if (file_size) shape[0] = *file_size / row;
  }
  return Catalog{
      .arrays = {{.dtype = raw.dtype, .shape = std::move(shape), .encoding = raw.encoding}},
      .file_size = file_size};
}

}  // namespace

absl::StatusOr<std::shared_ptr<Reader>> OpenWithHeader(std::shared_ptr<File> file,
                                                       const Format& format,
                                                       std::optional<ElementType> opaque) {
  WARPFOLD_ASSIGN_OR_RETURN(std::span<const std::byte> bytes, file->Peek(kProbeBytes));
  WARPFOLD_ASSIGN_OR_RETURN(const size_t size, format.header_size(bytes));
  WARPFOLD_ASSIGN_OR_RETURN(bytes, file->Peek(size));
  WARPFOLD_ASSIGN_OR_RETURN(Catalog catalog, format.parse(bytes));
  for (StoredArray& array : catalog.arrays) SettleOpaque(array, opaque);
  return CatalogReader::Make(std::move(file), std::move(catalog));
}

absl::StatusOr<std::shared_ptr<Reader>> OpenRaw(std::shared_ptr<File> file, const RawLayout& raw) {
  WARPFOLD_ASSIGN_OR_RETURN(Catalog catalog, RawCatalog(raw, file->size()));
  return CatalogReader::Make(std::move(file), std::move(catalog));
}

}  // namespace warpfold::formats
