#include "client/formats/reader.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "client/formats/io/unicode.h"
#include "client/formats/refusals.h"
#include "client/src/status.h"

namespace warpfold::formats {
namespace {

absl::Status NotAColumn() { return internal::Invalid("it is not a column of a table"); }

}  // namespace

absl::StatusOr<Masked> Reader::ReadMasked(size_t /*index*/, const std::string& /*label*/) const {
  return NotAColumn();
}

absl::StatusOr<Cursor> Reader::ReadText(const std::vector<size_t>& /*indices*/) const {
  return NotAColumn();
}

std::vector<StoredArray> NameColumns(const std::vector<std::string>& headings) {
  const std::unordered_set<std::string_view> taken(headings.begin(), headings.end());
  std::vector<StoredArray> arrays;
  for (const std::string& heading : headings) {
    const std::string number = std::to_string(arrays.size() + 1);
    arrays.emplace_back().name =
        !heading.empty() ? Compose(heading) : (taken.contains(number) ? "#" : "") + number;
  }
  return arrays;
}

absl::StatusOr<std::shared_ptr<Reader>> OpenZip(std::shared_ptr<File> file,
                                                std::optional<ElementType> opaque) {
  WARPFOLD_RETURN_IF_ERROR(file->KeepPipe(std::nullopt));  // The directory is at the end.
  WARPFOLD_ASSIGN_OR_RETURN(std::shared_ptr<ZipArchive> archive, ZipArchive::Open(file));
  const auto is_npy = [](const ZipMember& member) { return member.name.ends_with(kNpy.extension); };
  if (archive->members().empty() || std::ranges::any_of(archive->members(), is_npy))
    return OpenNpz(std::move(archive), opaque);
  WARPFOLD_RETURN_IF_ERROR(RefuseArchive(archive->members()));
  if (IsTorchArchive(*archive)) return OpenTorchArchive(std::move(file), std::move(archive));
  return internal::Invalid(
      "it is a ZIP archive with no .npy file in it, and not one of torch.save");
}

}  // namespace warpfold::formats
