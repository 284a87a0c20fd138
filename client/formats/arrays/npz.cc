// A .npz file is a ZIP archive of .npy files. Even a stored member is read through the archive, and
// never left to a server or a mapping, so that its checksum is always verified.

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "client/formats/arrays/file_source.h"
#include "client/formats/io/source.h"
#include "client/formats/io/zip_archive.h"
#include "client/formats/reader.h"
#include "client/formats/unreadable.h"
#include "client/src/status.h"

namespace warpfold::formats {
namespace {

using internal::Invalid;

// Reads from a member until `bytes` has `size` of them, or the member ends.
absl::Status ReadUpTo(Source& member, size_t size, std::vector<std::byte>& bytes) {
  const size_t held = bytes.size();
  if (size <= held) return absl::OkStatus();
  bytes.resize(size);
  WARPFOLD_ASSIGN_OR_RETURN(const size_t count, member.Read(std::span(bytes).subspan(held)));
  bytes.resize(held + count);
  return absl::OkStatus();
}

absl::StatusOr<StoredArray> ReadHeader(ZipArchive& archive, size_t index) {
  const ZipMember& member = archive.members()[index];
  WARPFOLD_RETURN_IF_ERROR(member.status);
  WARPFOLD_ASSIGN_OR_RETURN(const std::unique_ptr<Source> source, archive.Read(index));
  std::vector<std::byte> bytes;
  WARPFOLD_RETURN_IF_ERROR(ReadUpTo(*source, kProbeBytes, bytes));
  if (!kNpy.matches(bytes)) {
    const absl::Status error = Invalid("it is not a .npy file");
    return member.name.ends_with(kNpy.extension) ? error : OfOtherKind(error);
  }
  WARPFOLD_ASSIGN_OR_RETURN(const size_t size, kNpy.header_size(bytes));
  WARPFOLD_RETURN_IF_ERROR(ReadUpTo(*source, size, bytes));
  WARPFOLD_ASSIGN_OR_RETURN(Catalog catalog, kNpy.parse(bytes));
  if (catalog.file_size != member.size) {
    return Invalid("it has {} bytes, but its shape and type need {}", member.size,
                   *catalog.file_size);
  }
  return std::move(catalog.arrays.front());
}

// Plain data is inflated as it is read. Other data goes through a temporary file.
absl::StatusOr<std::unique_ptr<Source>> OpenData(ZipArchive& archive, size_t index,
                                                 const StoredArray& array) {
  WARPFOLD_ASSIGN_OR_RETURN(std::unique_ptr<Source> source, archive.Read(index));
  if (NeedsConversion(array)) {
    WARPFOLD_ASSIGN_OR_RETURN(std::shared_ptr<File> copy, File::CopyOf(*source));
    return MakeFileSource(std::move(copy), array, std::nullopt, "");
  }
  std::vector<std::byte> header;
  WARPFOLD_RETURN_IF_ERROR(ReadUpTo(*source, array.offset, header));
  return source;
}

class Npz final : public Reader {
 public:
  explicit Npz(std::shared_ptr<ZipArchive> archive) : archive_(std::move(archive)) {}

  absl::Status List(const std::optional<ElementType>& opaque) {
    std::unordered_set<std::string> names;
    for (size_t index = 0; index < archive_->members().size(); ++index) {
      std::string name = archive_->members()[index].name;
      // Folders, and what macOS adds to an archive.
      if (name.ends_with('/') || name.starts_with("__MACOSX/")) continue;
      if (name.ends_with(kNpy.extension)) name.resize(name.size() - kNpy.extension.size());
      if (!names.insert(name).second) return Invalid("it has two members named '{}'", name);
      absl::StatusOr<StoredArray> array = ReadHeader(*archive_, index);
      arrays_.push_back(array.ok() ? *std::move(array) : StoredArray{.dtype = array.status()});
      arrays_.back().name = std::move(name);
      arrays_.back().words = IsOfOtherKind(arrays_.back().dtype.status());
      SettleOpaque(arrays_.back(), opaque);
      members_.push_back(index);
    }
    return absl::OkStatus();
  }

  std::span<const StoredArray> arrays() const override { return arrays_; }

  absl::StatusOr<std::unique_ptr<Source>> Read(size_t index,
                                               const std::string& label) const override {
    const StoredArray& array = arrays_[index];
    return MakeLazySource(*array.dtype, array.shape, label,
                          [archive = archive_, member = members_[index], array] {
                            return OpenData(*archive, member, array);
                          });
  }

  absl::StatusOr<Cursor> ReadText(const std::vector<size_t>& indices) const override {
    WARPFOLD_ASSIGN_OR_RETURN(const std::shared_ptr<Source> source,
                              archive_->Read(members_[indices[0]]));
    return
        [source, bytes = std::vector<std::byte>()](TextRow& row) mutable -> absl::StatusOr<bool> {
          bytes.clear();
          WARPFOLD_RETURN_IF_ERROR(ReadUpTo(*source, 64 << 10, bytes));
          row.cells = {AsText(bytes)};
          return !bytes.empty();
        };
  }

 private:
  std::shared_ptr<ZipArchive> archive_;
  std::vector<StoredArray> arrays_;
  std::vector<size_t> members_;  // For each array, its index in the archive.
};

}  // namespace

absl::StatusOr<std::shared_ptr<Reader>> OpenNpz(std::shared_ptr<ZipArchive> archive,
                                                std::optional<ElementType> opaque) {
  auto npz = std::make_shared<Npz>(std::move(archive));
  WARPFOLD_RETURN_IF_ERROR(npz->List(opaque));
  return npz;
}

}  // namespace warpfold::formats
