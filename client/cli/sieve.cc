#include "client/cli/sieve.h"

#include <algorithm>
#include <utility>

#include "client/formats/io/source.h"
#include "client/src/status.h"

namespace warpfold::cli {
namespace {

constexpr size_t kBlockElements = 16 << 10;

}  // namespace

// Holds what the sieve has read for it and it has yet to give. A call reads its inputs side by
// side, so that is little.
class Sieve::Outlet final : public formats::ComputedSource {
 public:
  Outlet(Sieve& sieve, DType dtype, Shape shape)
      : ComputedSource(dtype, std::move(shape)), sieve_(sieve) {}

  void Put(std::span<const std::byte> bytes, bool is_last) {
    waiting_.insert(waiting_.end(), bytes.begin(), bytes.end());
    ended_ = is_last;
  }

  void Clear() {
    waiting_ = std::vector<std::byte>();
    ended_ = false;
  }

 private:
  absl::Status Produce(std::vector<std::byte>& piece) override {
    if (waiting_.empty() && !ended_) WARPFOLD_RETURN_IF_ERROR(sieve_.Advance(true).status());
    piece = std::exchange(waiting_, {});
    return absl::OkStatus();
  }

  bool Restart() override { return sieve_.Rewind(); }

  Sieve& sieve_;
  std::vector<std::byte> waiting_;
  bool ended_ = false;
};

Sieve::Sieve(std::vector<Source*> arrays, size_t passed, Source* filter, Judge judge)
    : arrays_(std::move(arrays)), filter_(filter), judge_(std::move(judge)) {
  for (const Source* array : std::span(arrays_).first(passed))
    outlets_.push_back(std::make_unique<Outlet>(*this, array->dtype(), array->shape()));
  outlets_.push_back(std::make_unique<Outlet>(*this, DType::kBool, arrays_[0]->shape()));
  Rewind();  // A pipe cannot, but it is unread.
}

Sieve::~Sieve() = default;

Request Sieve::Reroute(Request request) {
  request.a = *outlets_[0];
  if (request.b) request.b = *outlets_[1];
  request.where = Where{*outlets_.back()};
  return request;
}

absl::Status Sieve::JudgeAll() {
  for (bool more = true; more;) {
    WARPFOLD_ASSIGN_OR_RETURN(more, Advance(false));
  }
  Rewind();
  return absl::OkStatus();
}

bool Sieve::Rewind() {
  position_ = 0;
  for (const std::unique_ptr<Outlet>& outlet : outlets_) outlet->Clear();
  return std::ranges::all_of(arrays_, &Source::Rewind) && (filter_ == nullptr || filter_->Rewind());
}

absl::StatusOr<bool> Sieve::Advance(bool pass_on) {
  // Arrays from pipes may differ in length. The call that reads the outlets refuses that.
  size_t judged = kBlockElements;
  size_t first_count = 0;
  bool more = false;
  std::vector<const std::byte*> elements;
  blocks_.resize(arrays_.size());
  for (size_t i = 0; i < arrays_.size(); ++i) {
    const size_t size = SizeOf(arrays_[i]->dtype());
    std::vector<std::byte>& block = blocks_[i];
    block.resize(kBlockElements * size);
    WARPFOLD_ASSIGN_OR_RETURN(const size_t bytes, formats::ReadFully(*arrays_[i], block));
    if (pass_on && i + 1 < outlets_.size())
      outlets_[i]->Put(std::span(block).first(bytes), bytes < block.size());
    if (i == 0) first_count = bytes / size;
    judged = std::min(judged, bytes / size);
    more |= bytes == block.size();
    elements.push_back(block.data());
  }
  std::vector<uint8_t> keep(first_count, 1);
  const std::span<std::byte> flags = std::as_writable_bytes(std::span(keep));
  if (filter_ != nullptr) WARPFOLD_RETURN_IF_ERROR(formats::ReadFully(*filter_, flags).status());
  if (judged > 0) judge_({position_, elements, std::span(keep).first(judged)});
  position_ += static_cast<int64_t>(judged);
  if (pass_on) outlets_.back()->Put(flags, first_count < kBlockElements);
  if (!more) blocks_.clear();
  return more;
}

}  // namespace warpfold::cli
