#include "client/formats/io/source.h"

#include <algorithm>
#include <utility>

#include "client/src/status.h"

namespace warpfold::formats {
namespace {

constexpr const char* kLabelledPayload = "warpfold/labelled";

class LazySource final : public Source {
 public:
  using Opener = std::function<absl::StatusOr<std::unique_ptr<Source>>()>;

  LazySource(DType dtype, Shape shape, std::string label, Opener open)
      : Source(dtype, std::move(shape)), label_(std::move(label)), open_(std::move(open)) {}

  absl::StatusOr<size_t> Read(std::span<std::byte> buffer) override {
    if (ended_) return 0;
    if (!source_) {
      WARPFOLD_ASSIGN_OR_RETURN(source_, Labelled(label_, open_()));
    }
    WARPFOLD_ASSIGN_OR_RETURN(const size_t count, Labelled(label_, source_->Read(buffer)));
    ended_ = count == 0;
    if (ended_) source_.reset();
    return count;
  }

  bool Rewind() override {
    source_.reset();
    ended_ = false;
    return true;
  }

 private:
  std::string label_;
  Opener open_;
  std::unique_ptr<Source> source_;
  bool ended_ = false;
};

class PieceSource final : public ComputedSource {
 public:
  PieceSource(DType dtype, Shape shape, Producer produce)
      : ComputedSource(dtype, std::move(shape)), produce_(std::move(produce)) {}

 private:
  absl::Status Produce(std::vector<std::byte>& piece) override { return produce_(piece); }

  Producer produce_;
};

}  // namespace

absl::Status Labelled(const std::string& label, const absl::Status& status) {
  if (status.ok() || label.empty()) return status;
  absl::Status error(status.code(), label + ": " + std::string(status.message()));
  error.SetPayload(kLabelledPayload, absl::Cord());
  return error;
}

bool IsLabelled(const absl::Status& error) {
  return error.GetPayload(kLabelledPayload).has_value();
}

size_t TakeBytes(std::span<const std::byte>& unread, std::span<std::byte> buffer) {
  const size_t count = std::min(buffer.size(), unread.size());
  std::copy_n(unread.begin(), count, buffer.begin());
  unread = unread.subspan(count);
  return count;
}

absl::StatusOr<size_t> ReadFully(Source& source, std::span<std::byte> buffer) {
  size_t filled = 0;
  for (size_t count = 1; count > 0 && filled < buffer.size(); filled += count) {
    WARPFOLD_ASSIGN_OR_RETURN(count, source.Read(buffer.subspan(filled)));
  }
  return filled;
}

absl::StatusOr<size_t> ComputedSource::Read(std::span<std::byte> buffer) {
  if (unread_.empty()) {
    piece_.clear();
    WARPFOLD_RETURN_IF_ERROR(Produce(piece_));
    if (piece_.empty()) piece_.shrink_to_fit();
    unread_ = piece_;
  }
  return TakeBytes(unread_, buffer);
}

bool ComputedSource::Rewind() {
  unread_ = {};
  return Restart();
}

std::unique_ptr<Source> MakeLazySource(DType dtype, Shape shape, std::string label,
                                       LazySource::Opener open) {
  return std::make_unique<LazySource>(dtype, std::move(shape), std::move(label), std::move(open));
}

std::unique_ptr<Source> MakePieceSource(DType dtype, int64_t length, std::string label,
                                        Producer produce) {
  return MakeLazySource(dtype, {length}, std::move(label), [=, first = std::move(produce)] {
    return std::make_unique<PieceSource>(dtype, Shape{length}, first);
  });
}

}  // namespace warpfold::formats
