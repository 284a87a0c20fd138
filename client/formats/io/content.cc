#include "client/formats/io/content.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>
#include <vector>

#include "arrow/io/compressed.h"
#include "arrow/util/compression.h"
#include "client/formats/catalog.h"
#include "client/formats/io/arrow_io.h"
#include "client/formats/io/spool.h"
#include "client/src/status.h"

namespace warpfold::formats {
namespace {

const Compression* FindCompression(std::string_view probe) {
  // Text may start with bzip2's three letters, but not with those of its first block.
  if (probe.starts_with("BZh") && probe.find("1AY&SY") != 4) return nullptr;
  const auto found = std::ranges::find_if(
      Compressions(), [&](const Compression& known) { return probe.starts_with(known.signature); });
  return found == Compressions().end() ? nullptr : &*found;
}

ReadAtFunction Replayable(std::shared_ptr<File> file) {
  return [file = std::move(file), copy = std::make_shared<Spool>()](
             int64_t offset, std::span<std::byte> buffer) -> absl::StatusOr<size_t> {
    if (file->size()) return file->ReadAt(offset, buffer);
    const int64_t lacking = offset + std::ssize(buffer) - copy->size();
    std::vector<std::byte> more(std::max<int64_t>(lacking, 0));
    WARPFOLD_ASSIGN_OR_RETURN(const size_t count, file->ReadAt(copy->size(), more));
    WARPFOLD_RETURN_IF_ERROR(copy->Append(std::span(more).first(count)));
    return copy->ReadAt(offset, buffer);
  };
}

// The readings of a file share its first bytes, since most of them want no more.
class Reading final : public Source {
 public:
  Reading(const ReadAtFunction& read, std::shared_ptr<std::vector<std::byte>> head)
      : Source(DType::kU8, {kUnknownLength}),
        head_(std::move(head)),
        stored_(AsArrowFile(read)),
        stream_(stored_) {}

  absl::Status Inflate(const Compression& compression) {
    WARPFOLD_ASSIGN_OR_RETURN(codec_, FromArrow(arrow::util::Codec::Create(compression.codec)));
    WARPFOLD_ASSIGN_OR_RETURN(
        stream_, FromArrow(arrow::io::CompressedInputStream::Make(codec_.get(), stored_, Pool())));
    return absl::OkStatus();
  }

  absl::StatusOr<size_t> Read(std::span<std::byte> buffer) override {
    constexpr int64_t kHeadBytes = 512 << 10;
    if (given_ + std::ssize(buffer) <= std::ssize(*head_)) {
      std::copy_n(head_->begin() + given_, buffer.size(), buffer.begin());
      given_ += std::ssize(buffer);
      return buffer.size();
    }
    if (streamed_ < given_)
      WARPFOLD_RETURN_IF_ERROR(FromArrow(stream_->Advance(given_ - streamed_)));
    WARPFOLD_ASSIGN_OR_RETURN(const int64_t count,
                              FromArrow(stream_->Read(std::ssize(buffer), buffer.data())));
    if (given_ + count <= kHeadBytes) {
      head_->resize(given_);
      head_->insert(head_->end(), buffer.begin(), buffer.begin() + count);
    }
    streamed_ = given_ += count;
    WARPFOLD_RETURN_IF_ERROR(
        CheckInflation(given_, *stored_->Tell(), "pipe it through zcat or the like"));
    return count;
  }

 private:
  std::shared_ptr<std::vector<std::byte>> head_;
  std::unique_ptr<arrow::util::Codec> codec_;
  std::shared_ptr<arrow::io::InputStream> stored_;
  std::shared_ptr<arrow::io::InputStream> stream_;
  int64_t given_ = 0;
  int64_t streamed_ = 0;  // How far `stream_` has been read.
};

// Returns whether there were that many.
absl::StatusOr<bool> Append(Source& source, size_t count, std::string& bytes) {
  const size_t held = bytes.size();
  bytes.resize(held + count);
  WARPFOLD_ASSIGN_OR_RETURN(const size_t added,
                            source.Read(std::as_writable_bytes(std::span(bytes)).subspan(held)));
  bytes.resize(held + added);
  return added == count;
}

// Moves `bytes` to `text`, but for the start of a character of which there may be `more`.
void Convert(iconv_t converter, size_t unit, bool more, std::string& bytes, std::string& text) {
  char* in = bytes.data();
  size_t left = bytes.size();
  for (std::array<char, 32 << 10> piece; left > 0;) {
    char* out = piece.data();
    size_t room = piece.size();
    const int error = iconv(converter, &in, &left, &out, &room) == SIZE_MAX ? errno : 0;
    text.append(piece.data(), out);
    if (error == EINVAL && more) break;
    if (error != EINVAL && error != EILSEQ) continue;
    text += '\xff';
    in += std::min(unit, left);
    left -= std::min(unit, left);
  }
  bytes.erase(0, bytes.size() - left);
  if (more) return;
  // Some encodings hold a letter back, since an accent may follow.
  std::array<char, 16> last;
  char* out = last.data();
  size_t room = last.size();
  iconv(converter, nullptr, nullptr, &out, &room);
  text.append(last.data(), out);
}

}  // namespace

absl::Status CheckInflation(int64_t inflated, int64_t stored, std::string_view advice) {
  constexpr int64_t kFreeBytes = 64 << 20;
  constexpr int64_t kMaxRatio = 500;
  if (inflated <= kFreeBytes + kMaxRatio * stored) return absl::OkStatus();
  return internal::Invalid("it inflates past the limit of {} times its size; to read it anyway, {}",
                           kMaxRatio, advice);
}

bool IsCompressed(std::string_view probe) { return FindCompression(probe) != nullptr; }

absl::StatusOr<Content> ContentOf(std::shared_ptr<File> file) {
  WARPFOLD_ASSIGN_OR_RETURN(const std::span<const std::byte> probe, file->Peek(kProbeBytes));
  const Compression* compression = FindCompression(AsText(probe));
  return [compression, head = std::make_shared<std::vector<std::byte>>(),
          read = Replayable(std::move(file))]() -> absl::StatusOr<std::unique_ptr<Source>> {
    auto reading = std::make_unique<Reading>(read, head);
    if (compression != nullptr) WARPFOLD_RETURN_IF_ERROR(reading->Inflate(*compression));
    return reading;
  };
}

absl::StatusOr<Decoder> Decode(const Content& content, std::string encoding) {
  constexpr auto kMarks =
      std::to_array<std::pair<std::string_view, const char*>>({{"\xef\xbb\xbf", "UTF-8"},
                                                               {{"\xff\xfe\0\0", 4}, "UTF-32LE"},
                                                               {{"\0\0\xfe\xff", 4}, "UTF-32BE"},
                                                               {"\xff\xfe", "UTF-16LE"},
                                                               {"\xfe\xff", "UTF-16BE"}});
  WARPFOLD_ASSIGN_OR_RETURN(const std::shared_ptr<Source> source, content());
  std::string bytes;
  WARPFOLD_RETURN_IF_ERROR(Append(*source, 4, bytes).status());
  for (const auto& [mark, name] : kMarks) {
    if (!bytes.starts_with(mark)) continue;
    bytes.erase(0, mark.size());
    encoding = name;
    break;
  }
  constexpr size_t kPieceBytes = 128 << 10;
  if (encoding == "UTF-8") {
    return [=](std::string& text) mutable {
      return Append(*source, kPieceBytes, text += std::exchange(bytes, ""));
    };
  }
  iconv_t opened = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<intptr_t>(opened) == -1) {
    return internal::Invalid("--encoding '{}' is unknown; iconv --list has the names", encoding);
  }
  const size_t unit = encoding.starts_with("UTF-32") ? 4 : encoding.starts_with("UTF-16") ? 2 : 1;
  return [=, converter = std::shared_ptr<void>(opened, iconv_close)](std::string& text) mutable {
    absl::StatusOr<bool> more = Append(*source, kPieceBytes, bytes);
    if (more.ok()) Convert(converter.get(), unit, *more, bytes, text);
    return more;
  };
}

}  // namespace warpfold::formats
