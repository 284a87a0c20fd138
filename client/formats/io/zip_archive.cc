#include "client/formats/io/zip_archive.h"

#include <unistd.h>
#include <zip.h>

#include <algorithm>
#include <limits>
#include <mutex>
#include <utility>

#include "client/src/status.h"

namespace warpfold::formats {
namespace {

using internal::Invalid;

using Handle = std::unique_ptr<zip_t, void (*)(zip_t*)>;

// What libzip reads an archive from, or writes a new one to.
class Medium {
 public:
  explicit Medium(std::shared_ptr<File> input) : input_(std::move(input)) {}
  explicit Medium(int output) : output_(output) {}
  Medium(const Medium&) = delete;
  Medium& operator=(const Medium&) = delete;

  // The medium must outlive the handle.
  absl::StatusOr<Handle> Open() {
    zip_error_t error;
    zip_error_init(&error);
    zip_source_t* source = zip_source_function_create(&Medium::Callback, this, &error);
    budget_ = kMaxZipDirectoryBytes;
    Handle handle(
        zip_open_from_source(source, input_ ? ZIP_RDONLY : ZIP_TRUNCATE | ZIP_CREATE, &error),
        zip_discard);
    budget_ = std::numeric_limits<int64_t>::max();
    absl::Status status = handle ? absl::OkStatus() : Explain(&error);
    zip_error_fini(&error);
    if (handle) return handle;
    zip_source_free(source);
    return status;
  }

  // The failure of a read or a write, if that is behind `error`.
  absl::Status Explain(zip_error_t* error) {
    if (!failure_.ok()) return std::exchange(failure_, absl::OkStatus());
    return Invalid("{}: {}",
                   input_ ? "it is a damaged or truncated ZIP archive" : "cannot write it",
                   zip_error_strerror(error));
  }

  // Where the latest read began, if it went into `buffer`.
  std::optional<int64_t> StartOfReadInto(const std::byte* buffer) const {
    return buffer == latest_buffer_ ? std::optional(latest_start_) : std::nullopt;
  }

 private:
  static zip_int64_t Callback(void* self, void* data, zip_uint64_t size, zip_source_cmd_t command) {
    return static_cast<Medium*>(self)->Run(command,
                                           {static_cast<std::byte*>(data), data ? size : 0});
  }

  zip_int64_t Run(zip_source_cmd_t command, std::span<std::byte> data) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return input_ ? ZIP_SOURCE_SUPPORTS_SEEKABLE : ZIP_SOURCE_SUPPORTS_WRITABLE;
      case ZIP_SOURCE_STAT: {
        auto* stat = reinterpret_cast<zip_stat_t*>(data.data());
        stat->valid = ZIP_STAT_SIZE;
        stat->size = Size();
        return sizeof *stat;
      }
      case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&error_, data.data(), data.size());
      case ZIP_SOURCE_SEEK:
      case ZIP_SOURCE_SEEK_WRITE: {
        const zip_int64_t offset =
            zip_source_seek_compute_offset(position_, Size(), data.data(), data.size(), &error_);
        if (offset < 0) return -1;
        position_ = offset;
        return input_ || lseek(output_, offset, SEEK_SET) >= 0 ? 0 : Fail(Failed("write it"));
      }
      case ZIP_SOURCE_TELL:
      case ZIP_SOURCE_TELL_WRITE:
        return position_;
      case ZIP_SOURCE_READ:
        return input_ ? Read(data) : 0;
      case ZIP_SOURCE_WRITE:
        return Write(data);
      default:  // The owner of the file opens, commits and closes it.
        return 0;
    }
  }

  int64_t Size() const { return input_ ? *input_->size() : written_; }

  zip_int64_t Read(std::span<std::byte> data) {
    if (std::ssize(data) > budget_) {
      return Fail(
          Invalid("its ZIP directory is over the limit of {} bytes", kMaxZipDirectoryBytes));
    }
    latest_buffer_ = data.data();
    latest_start_ = position_;
    const absl::StatusOr<size_t> count = input_->ReadAt(position_, data);
    if (!count.ok()) return Fail(count.status());
    budget_ -= static_cast<int64_t>(*count);
    position_ += static_cast<int64_t>(*count);
    return static_cast<zip_int64_t>(*count);
  }

  zip_int64_t Write(std::span<const std::byte> data) {
    if (const absl::Status status = WriteAll(output_, data, "write it"); !status.ok()) {
      return Fail(status);
    }
    position_ += std::ssize(data);
    written_ = std::max(written_, position_);
    return std::ssize(data);
  }

  zip_int64_t Fail(const absl::Status& status) {
    failure_ = status;
    zip_error_set(&error_, ZIP_ER_CANCELLED, 0);
    return -1;
  }

  std::shared_ptr<File> input_;
  int output_ = -1;
  int64_t position_ = 0;
  int64_t written_ = 0;
  int64_t budget_ = 0;  // How many more bytes may be read.
  const std::byte* latest_buffer_ = nullptr;
  int64_t latest_start_ = 0;
  zip_error_t error_ = {};
  absl::Status failure_;
};

absl::Status CheckMember(const zip_stat_t& stat) {
  constexpr uint64_t kBestDeflation = 1032;
  if (stat.encryption_method != ZIP_EM_NONE) return Invalid("it is encrypted");
  if (stat.comp_method != ZIP_CM_STORE && stat.comp_method != ZIP_CM_DEFLATE) {
    return Invalid("it is compressed by ZIP method {}, not stored or deflated", stat.comp_method);
  }
  const bool stored = stat.comp_method == ZIP_CM_STORE;
  if (!stored && stat.size > kMaxInflatedBytes) {
    return Invalid("it inflates to {} bytes, over the limit of {}; save it without compression",
                   stat.size, kMaxInflatedBytes);
  }
  if (stored ? stat.size != stat.comp_size : stat.size / kBestDeflation > stat.comp_size) {
    return Invalid("it is damaged: its {} bytes cannot hold {}", stat.comp_size, stat.size);
  }
  return absl::OkStatus();
}

class Archive final : public ZipArchive, public std::enable_shared_from_this<Archive> {
 public:
  explicit Archive(std::shared_ptr<File> file) : size_(*file->size()), medium_(std::move(file)) {}

  absl::Status List() {
    WARPFOLD_ASSIGN_OR_RETURN(handle_, medium_.Open());
    const zip_int64_t count = zip_get_num_entries(handle_.get(), 0);
    uint64_t room = size_;
    for (zip_int64_t index = 0; index < count; ++index) {
      zip_stat_t stat;
      if (zip_stat_index(handle_.get(), index, 0, &stat) != 0) return Error();
      // Members that share their bytes would let a small file inflate without end.
      if (stat.comp_size > room) return Invalid("it is damaged: its members are larger than it is");
      room -= stat.comp_size;
      members_.push_back({stat.name, static_cast<int64_t>(stat.size), CheckMember(stat)});
    }
    return absl::OkStatus();
  }

  std::span<const ZipMember> members() const override { return members_; }

  absl::StatusOr<std::unique_ptr<Source>> Read(size_t index) override {
    const std::lock_guard lock(mutex_);
    zip_file_t* member = zip_fopen_index(handle_.get(), index, 0);
    if (member == nullptr) return Error();
    return std::make_unique<MemberSource>(shared_from_this(), member, members_[index].size);
  }

  // libzip does not tell, but it reads a stored member straight into its caller's buffer.
  absl::StatusOr<std::optional<int64_t>> Locate(size_t index) override {
    const std::lock_guard lock(mutex_);
    zip_stat_t stat;
    if (zip_stat_index(handle_.get(), index, 0, &stat) != 0) return Error();
    if (stat.comp_method != ZIP_CM_STORE || stat.size == 0) return std::nullopt;
    const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> member(
        zip_fopen_index(handle_.get(), index, 0), zip_fclose);
    if (!member) return Error();
    std::byte first{};
    if (zip_fread(member.get(), &first, 1) != 1)
      return medium_.Explain(zip_file_get_error(member.get()));
    const std::optional<int64_t> start = medium_.StartOfReadInto(&first);
    if (start > size_ - members_[index].size) return Invalid("it is truncated");
    return start;
  }

 private:
  class MemberSource final : public Source {
   public:
    MemberSource(std::shared_ptr<Archive> archive, zip_file_t* member, int64_t size)
        : Source(DType::kU8, {size}), archive_(std::move(archive)), member_(member), left_(size) {}

    ~MemberSource() override {
      const std::lock_guard lock(archive_->mutex_);
      zip_fclose(member_);
    }

    absl::StatusOr<size_t> Read(std::span<std::byte> buffer) override {
      const std::lock_guard lock(archive_->mutex_);
      buffer = buffer.first(std::min<size_t>(buffer.size(), left_));
      WARPFOLD_ASSIGN_OR_RETURN(const size_t count, Fill(buffer));
      if (count < buffer.size())
        return Invalid("it is damaged: it is shorter than its stated size");
      left_ -= static_cast<int64_t>(count);
      if (left_ > 0) return count;
      // Reading past the end is what makes libzip compare the checksum.
      std::byte extra{};
      WARPFOLD_ASSIGN_OR_RETURN(const size_t more, Fill({&extra, 1}));
      if (more > 0) return Invalid("it is damaged: it is longer than its stated size");
      return count;
    }

   private:
    absl::StatusOr<size_t> Fill(std::span<std::byte> buffer) {
      size_t filled = 0;
      while (filled < buffer.size()) {
        const zip_int64_t count = zip_fread(member_, &buffer[filled], buffer.size() - filled);
        if (count < 0) return archive_->medium_.Explain(zip_file_get_error(member_));
        if (count == 0) break;
        filled += count;
      }
      return filled;
    }

    std::shared_ptr<Archive> archive_;
    zip_file_t* member_;
    int64_t left_;
  };

  absl::Status Error() { return medium_.Explain(zip_get_error(handle_.get())); }

  int64_t size_;
  std::mutex mutex_;  // Guards the next two, and every open member.
  Medium medium_;
  Handle handle_ = {nullptr, zip_discard};
  std::vector<ZipMember> members_;
};

bool AddMember(zip_t* archive, const NewZipMember& member) {
  std::vector<zip_buffer_fragment_t> fragments;
  for (const std::span<const std::byte> part : member.parts) {
    if (part.empty()) continue;
    fragments.push_back(
        {reinterpret_cast<zip_uint8_t*>(const_cast<std::byte*>(part.data())), part.size()});
  }
  zip_source_t* source = zip_source_buffer_fragment(archive, fragments.data(), fragments.size(), 0);
  if (source == nullptr) return false;
  const zip_int64_t index = zip_file_add(archive, member.name.c_str(), source, ZIP_FL_ENC_GUESS);
  if (index < 0) zip_source_free(source);
  constexpr zip_uint16_t kFirstDayOf1980 = 1 << 5 | 1;
  return index >= 0 && zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0 &&
         zip_file_set_dostime(archive, index, 0, kFirstDayOf1980, 0) == 0;
}

}  // namespace

absl::StatusOr<std::shared_ptr<ZipArchive>> ZipArchive::Open(std::shared_ptr<File> file) {
  auto archive = std::make_shared<Archive>(std::move(file));
  WARPFOLD_RETURN_IF_ERROR(archive->List());
  return archive;
}

absl::Status WriteZip(int fd, std::span<const NewZipMember> members) {
  Medium medium(fd);
  WARPFOLD_ASSIGN_OR_RETURN(Handle handle, medium.Open());
  const auto add = [&](const NewZipMember& member) { return AddMember(handle.get(), member); };
  if (!std::ranges::all_of(members, add) || zip_close(handle.get()) != 0) {
    return medium.Explain(zip_get_error(handle.get()));
  }
  handle.release();  // NOLINT(bugprone-unused-return-value): zip_close has freed it.
  return absl::OkStatus();
}

}  // namespace warpfold::formats
