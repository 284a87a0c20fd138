#include "client/formats/io/arrow_io.h"

#include <algorithm>
#include <array>
#include <string>

#include "arrow/buffer.h"

namespace warpfold::formats {
namespace {

class ArrowFile final : public arrow::io::RandomAccessFile {
 public:
  ArrowFile(ReadAtFunction read, int64_t size) : read_(std::move(read)), size_(size) {}

  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<int64_t> Tell() const override { return position_; }
  arrow::Result<int64_t> GetSize() override { return size_; }

  arrow::Status Seek(int64_t position) override {
    if (position < 0) return arrow::Status::IOError("an offset is negative");
    position_ = position;
    return arrow::Status::OK();
  }

  arrow::Result<int64_t> Read(int64_t size, void* out) override {
    const absl::StatusOr<size_t> count =
        read_(position_, {static_cast<std::byte*>(out), static_cast<size_t>(size)});
    if (!count.ok()) return arrow::Status::IOError(std::string(count.status().message()));
    position_ += static_cast<int64_t>(*count);
    return static_cast<int64_t>(*count);
  }

  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t size) override {
    // A damaged file may state any size.
    if (size_ > 0) size = std::min(size, std::max<int64_t>(size_ - position_, 0));
    ARROW_ASSIGN_OR_RAISE(auto buffer, arrow::AllocateResizableBuffer(size, Pool()));
    ARROW_ASSIGN_OR_RAISE(const int64_t count, Read(size, buffer->mutable_data()));
    ARROW_RETURN_NOT_OK(buffer->Resize(count));
    return buffer;
  }

 private:
  ReadAtFunction read_;
  int64_t size_;
  int64_t position_ = 0;
};

}  // namespace

absl::Status FromArrow(const arrow::Status& status) {
  return status.ok() ? absl::OkStatus() : absl::InvalidArgumentError(status.message());
}

arrow::MemoryPool* Pool() {
  // Arrow's threads may free memory while the program exits, so it is never destroyed.
  static auto* const kPool =
      new arrow::CappedMemoryPool(arrow::system_memory_pool(), int64_t{4} << 30);
  return kPool;
}

std::shared_ptr<arrow::io::RandomAccessFile> AsArrowFile(ReadAtFunction read, int64_t size) {
  return std::make_shared<ArrowFile>(std::move(read), size);
}

std::span<const Compression> Compressions() {
  static constexpr auto kAll =
      std::to_array<Compression>({{"\x1f\x8b\x08", ".gz", arrow::Compression::GZIP},
                                  {"\x28\xb5\x2f\xfd", ".zst", arrow::Compression::ZSTD},
                                  {"\x04\x22\x4d\x18", ".lz4", arrow::Compression::LZ4_FRAME},
                                  {"BZh", ".bz2", arrow::Compression::BZ2}});
  return kAll;
}

}  // namespace warpfold::formats
