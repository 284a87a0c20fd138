#include "client/formats/arrays/file_source.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <utility>
#include <vector>

#include "client/formats/arrays/transpose.h"
#include "client/formats/io/source.h"
#include "client/src/status.h"

namespace warpfold::formats {
namespace {

constexpr size_t kSwapBandBytes = 256 << 10;
constexpr size_t kTransposeBandBytes = 32 << 20;

template <typename Word>
void SwapWords(std::span<std::byte> bytes) {
  for (size_t i = 0; i + sizeof(Word) <= bytes.size(); i += sizeof(Word)) {
    Word word;
    std::memcpy(&word, &bytes[i], sizeof word);
    word = static_cast<Word>(__builtin_bswap64(word) >> (64 - 8 * sizeof word));
    std::memcpy(&bytes[i], &word, sizeof word);
  }
}

void SwapBytes(std::span<std::byte> bytes, size_t element_size) {
  if (element_size == 2) SwapWords<uint16_t>(bytes);
  if (element_size == 4) SwapWords<uint32_t>(bytes);
  if (element_size == 8) SwapWords<uint64_t>(bytes);
}

class FileSource final : public Source {
 public:
  FileSource(std::shared_ptr<File> file, const StoredArray& array, std::optional<int64_t> file_size,
             std::string label)
      : Source(*array.dtype, array.shape),
        file_(std::move(file)),
        file_size_(file_size),
        label_(std::move(label)),
        offset_(array.offset),
        size_(ByteSize(dtype(), shape()).value_or(std::numeric_limits<int64_t>::max())),
        big_endian_(array.big_endian) {}

  // Makes it follow those strides, which needs the whole file at hand.
  absl::Status Transpose(const std::vector<int64_t>& strides) {
    WARPFOLD_ASSIGN_OR_RETURN(mapping_, file_->Map(file_size_.value_or(file_->size().value_or(0))));
    transposer_.emplace(shape(), strides, SizeOf(dtype()), kTransposeBandBytes);
    return absl::OkStatus();
  }

  absl::StatusOr<size_t> Read(std::span<std::byte> buffer) override {
    return Labelled(label_,
                    big_endian_ || transposer_ ? ReadConverted(buffer) : ReadStored(buffer));
  }

  bool Rewind() override {
    if (!file_->size()) return false;
    position_ = 0;
    unread_ = {};
    return true;
  }

 private:
  absl::StatusOr<size_t> ReadStored(std::span<std::byte> buffer) {
    const size_t wanted = std::min<size_t>(buffer.size(), size_ - position_);
    WARPFOLD_ASSIGN_OR_RETURN(const size_t count,
                              file_->ReadAt(offset_ + position_, buffer.first(wanted)));
    position_ += static_cast<int64_t>(count);
    if (count < buffer.size() && file_size_)
      WARPFOLD_RETURN_IF_ERROR(file_->CheckSize(*file_size_));
    return count;
  }

  absl::StatusOr<size_t> ReadConverted(std::span<std::byte> buffer) {
    if (unread_.empty()) WARPFOLD_RETURN_IF_ERROR(FillBand());
    return TakeBytes(unread_, buffer);
  }

  absl::Status FillBand() {
    const size_t element_size = SizeOf(dtype());
    if (!transposer_) {
      band_.resize(kSwapBandBytes);
      WARPFOLD_ASSIGN_OR_RETURN(const size_t count, ReadStored(band_));
      band_.resize(count);
    } else if (position_ < size_) {
      // Touching the mapping of a file that has since been cut short would raise SIGBUS.
      WARPFOLD_RETURN_IF_ERROR(file_->CheckUnchanged());
      transposer_->ReadBand(mapping_.get() + offset_,
                            position_ / static_cast<int64_t>(element_size), band_);
      WARPFOLD_RETURN_IF_ERROR(file_->CheckUnchanged());
      position_ += std::ssize(band_);
    } else {
      band_.clear();
    }
    if (band_.empty()) band_.shrink_to_fit();
    if (big_endian_) SwapBytes(band_, element_size);
    unread_ = band_;
    return absl::OkStatus();
  }

  std::shared_ptr<File> file_;
  std::optional<int64_t> file_size_;
  std::string label_;
  int64_t offset_;
  int64_t size_;  // The largest int64_t if the length is unknown.
  bool big_endian_;
  std::shared_ptr<const std::byte> mapping_;
  std::optional<Transposer> transposer_;

  int64_t position_ = 0;  // The bytes given out or put in the band.
  std::vector<std::byte> band_;
  std::span<const std::byte> unread_;
};

// The bytes that hold an encoded array. In a view, no byte holds elements of two rows.
absl::StatusOr<StoredArray> AsBytes(StoredArray array) {
  const ElementType type = array.type();
  if (BitsOf(type) < 8 && array.strides.empty()) {
    WARPFOLD_ASSIGN_OR_RETURN(const int64_t bytes, StoredBytes(type, array.shape));
    array.shape = {bytes};
  } else if (BitsOf(type) < 8) {
    array.shape.back() /= 8 / BitsOf(type);
  }
  array.dtype = DType::kU8;
  array.encoding = Encoding::kPlain;
  return array;
}

}  // namespace

bool NeedsConversion(const StoredArray& array) {
  return array.encoding != Encoding::kPlain || !array.strides.empty() ||
         (array.big_endian && SizeOf(*array.dtype) > 1) ||
         (array.fortran_order && OrderMatters(array.shape));
}

absl::StatusOr<std::unique_ptr<Source>> MakeFileSource(std::shared_ptr<File> file,
                                                       const StoredArray& array,
                                                       std::optional<int64_t> file_size,
                                                       std::string label) {
  WARPFOLD_RETURN_IF_ERROR(array.dtype.status());
  if (array.encoding != Encoding::kPlain) {
    WARPFOLD_ASSIGN_OR_RETURN(const StoredArray bytes, AsBytes(array));
    WARPFOLD_ASSIGN_OR_RETURN(std::unique_ptr<Source> codes,
                              MakeFileSource(std::move(file), bytes, file_size, std::move(label)));
    return MakeDecodingSource(std::move(codes), array.encoding, array.shape);
  }
  auto source = std::make_unique<FileSource>(std::move(file), array, file_size, std::move(label));
  if (!array.strides.empty()) {
    WARPFOLD_RETURN_IF_ERROR(source->Transpose(array.strides));
  } else if (array.fortran_order && OrderMatters(array.shape)) {
    WARPFOLD_RETURN_IF_ERROR(source->Transpose(FortranStrides(array.shape)));
  }
  return source;
}

absl::StatusOr<std::unique_ptr<Source>> MakeRewindable(std::unique_ptr<Source> source) {
  if (source->Rewind()) return source;
  WARPFOLD_ASSIGN_OR_RETURN(std::shared_ptr<File> copy, File::CopyOf(*source));
  return MakeFileSource(std::move(copy), {.dtype = source->dtype(), .shape = source->shape()},
                        std::nullopt, "a pipe's temporary copy");
}

}  // namespace warpfold::formats
