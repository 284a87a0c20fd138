// torch.save writes a ZIP archive with one folder. There, `data.pkl` describes the tensors, and
// `data/KEY` holds the bytes of each storage. PyTorch can leave the checksums out and does not
// verify them, so a stored member is read where it lies.

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "client/formats/arrays/file_source.h"
#include "client/formats/checkpoints/pickle.h"
#include "client/formats/checkpoints/torch_tensors.h"
#include "client/formats/io/source.h"
#include "client/formats/io/unicode.h"
#include "client/formats/reader.h"
#include "client/src/status.h"
#include "kernels/types/sizes.h"

namespace warpfold::formats {
namespace {

using internal::Invalid;

constexpr std::string_view kPickleName = "/data.pkl";
// Any number of tensors can share a storage, so the size of the file does not bound the work.
constexpr int64_t kMaxElementsPerByte = 1024;

// With its closing slash.
std::optional<std::string> FolderOf(std::span<const ZipMember> members) {
  for (const ZipMember& member : members) {
    const size_t slash = member.name.find('/');
    if (slash != std::string::npos && std::string_view(member.name).substr(slash) == kPickleName)
      return member.name.substr(0, slash + 1);
  }
  return std::nullopt;
}

struct Record {
  size_t member = 0;
  // In the file; absent if another program has compressed it.
  std::optional<int64_t> offset;
};

// `array` has its offset within the record.
absl::StatusOr<std::unique_ptr<Source>> OpenIn(std::shared_ptr<File> file, ZipArchive& archive,
                                               const Record& record, StoredArray array) {
  array.offset += record.offset.value_or(0);
  if (!record.offset) {
    WARPFOLD_ASSIGN_OR_RETURN(const std::unique_ptr<Source> member, archive.Read(record.member));
    WARPFOLD_ASSIGN_OR_RETURN(file, File::CopyOf(*member));
  }
  return MakeFileSource(std::move(file), array, std::nullopt, "");
}

class TorchArchive final : public Reader {
 public:
  TorchArchive(std::shared_ptr<File> file, std::shared_ptr<ZipArchive> archive)
      : file_(std::move(file)), archive_(std::move(archive)) {}

  absl::Status List() {
    const std::span<const ZipMember> members = archive_->members();
    const std::string folder = *FolderOf(members);
    for (size_t i = 0; i < members.size(); ++i) {
      if (!members[i].name.starts_with(folder)) continue;
      if (!indices_.emplace(std::string_view(members[i].name).substr(folder.size()), i).second)
        return Invalid("it has two members named '{}'", Abridge(members[i].name));
    }
    std::string order = "little";
    if (indices_.contains("byteorder")) {
      WARPFOLD_ASSIGN_OR_RETURN(order, ReadWhole("byteorder"));
    }
    if (order != "little" && order != "big") return Invalid("its byte order is unknown");
    WARPFOLD_ASSIGN_OR_RETURN(const std::string bytes, ReadWhole("data.pkl"));
    WARPFOLD_ASSIGN_OR_RETURN(const Pickle pickle, ParsePickle(bytes));
    WARPFOLD_ASSIGN_OR_RETURN(TorchContents contents, FindTorchTensors(pickle));
    others = std::move(contents.others);
    std::unordered_set<std::string> names;
    for (TorchTensor& tensor : contents.tensors) {
      StoredArray& array = tensor.array;
      if (!names.insert(array.name).second)
        return Invalid("it has two tensors whose path is '{}'", Abridge(array.name));
      const absl::StatusOr<Record> record = FindStorage(tensor);
      if (!record.ok()) array.dtype = record.status();
      array.big_endian = order == "big";
      arrays_.push_back(std::move(array));
      records_.push_back(record.value_or(Record()));
    }
    return CheckWork();
  }

  std::span<const StoredArray> arrays() const override { return arrays_; }

  absl::StatusOr<std::unique_ptr<Source>> Read(size_t index,
                                               const std::string& label) const override {
    const StoredArray& array = arrays_[index];
    return MakeLazySource(*array.dtype, array.shape, label,
                          [file = file_, archive = archive_, record = records_[index], array] {
                            return OpenIn(file, *archive, record, array);
                          });
  }

  std::optional<FileRange> Locate(size_t index) const override {
    const StoredArray& array = arrays_[index];
    const std::optional<int64_t> start = records_[index].offset;
    if (!start || !file_->real_path() || NeedsConversion(array)) return std::nullopt;
    return FileRange{file_, *start + array.offset, *ByteSize(*array.dtype, array.shape)};
  }

 private:
  int64_t SizeOf(const Record& record) const { return archive_->members()[record.member].size; }

  absl::Status CheckWork() const {
    const int64_t limit = core::SaturatingSum(
        kMaxRepeatedElements,
        core::SaturatingProduct(kMaxElementsPerByte, file_->size().value_or(0)));
    int64_t work = 0;
    for (size_t i = 0; i < arrays_.size(); ++i) {
      if (!arrays_[i].dtype.ok()) continue;
      // A compressed storage is inflated for each of its tensors.
      const int64_t inflated = records_[i].offset ? 0 : SizeOf(records_[i]);
      work = core::SaturatingSum(work, std::max(*ByteSize(DType::kU8, arrays_[i].shape), inflated));
    }
    if (work <= limit) return absl::OkStatus();
    return Invalid("its tensors repeat their values to {} elements, over the limit of {}", work,
                   limit);
  }

  absl::StatusOr<Record> Find(const std::string& name) const {
    const auto found = indices_.find(name);
    if (found == indices_.end()) return Invalid("it is damaged: the archive lacks '{}'", name);
    WARPFOLD_RETURN_IF_ERROR(archive_->members()[found->second].status);
    WARPFOLD_ASSIGN_OR_RETURN(const std::optional<int64_t> offset, archive_->Locate(found->second));
    return Record{found->second, offset};
  }

  absl::StatusOr<Record> FindStorage(const TorchTensor& tensor) const {
    constexpr size_t kLongestKey = 200;
    WARPFOLD_RETURN_IF_ERROR(tensor.array.dtype.status());
    WARPFOLD_ASSIGN_OR_RETURN(const Record record,
                              Find(fmt::format("data/{}", tensor.storage.substr(0, kLongestKey))));
    if (tensor.end <= SizeOf(record)) return record;
    return Invalid("it is damaged: its storage has {} bytes, but its shape and type need {}",
                   SizeOf(record), tensor.end);
  }

  absl::StatusOr<std::string> ReadWhole(const std::string& name) const {
    WARPFOLD_ASSIGN_OR_RETURN(const Record record, Find(name));
    const int64_t size = SizeOf(record);
    if (size > kMaxPickleBytes)
      return Invalid("its {} has {} bytes, over the limit of {}", name, size, kMaxPickleBytes);
    WARPFOLD_ASSIGN_OR_RETURN(
        const std::unique_ptr<Source> source,
        OpenIn(file_, *archive_, record, {.dtype = DType::kU8, .shape = {size}}));
    std::string bytes(size, '\0');
    WARPFOLD_RETURN_IF_ERROR(ReadFully(*source, std::as_writable_bytes(std::span(bytes))).status());
    return bytes;
  }

  std::shared_ptr<File> file_;
  std::shared_ptr<ZipArchive> archive_;
  // Of the archive's members, by their names within its folder.
  std::unordered_map<std::string_view, size_t> indices_;
  std::vector<StoredArray> arrays_;
  std::vector<Record> records_;  // The storage of each array.
};

}  // namespace

bool IsTorchArchive(const ZipArchive& archive) { return FolderOf(archive.members()).has_value(); }

absl::StatusOr<std::shared_ptr<Reader>> OpenTorchArchive(std::shared_ptr<File> file,
                                                         std::shared_ptr<ZipArchive> archive) {
  auto reader = std::make_shared<TorchArchive>(std::move(file), std::move(archive));
  WARPFOLD_RETURN_IF_ERROR(reader->List());
  return reader;
}

}  // namespace warpfold::formats
