#include "kernels/compute/scratch.h"

#include <algorithm>

#include "kernels/exact/portable.h"

namespace warpfold::compute {
namespace {

constexpr int64_t kAlignment = 256;  // As cudaMalloc's.

}  // namespace

class Scratch::Block final : public core::Buffer {
 public:
  Block(Scratch& scratch, int64_t begin, int64_t end)
      : scratch_(scratch), begin_(begin), end_(end) {}
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block() override { std::erase(scratch_.blocks_, this); }

  std::byte* data() const override { return scratch_.start_ + begin_; }
  int64_t begin() const { return begin_; }
  int64_t end() const { return end_; }

 private:
  Scratch& scratch_;
  int64_t begin_;
  int64_t end_;
};

void Scratch::Assign(void* start, size_t bytes) {
  start_ = static_cast<std::byte*>(std::align(kAlignment, 0, start, bytes));
  bytes_ = static_cast<int64_t>(std::min<size_t>(bytes, INT64_MAX));
}

// Takes the first gap that is large enough.
absl::StatusOr<std::unique_ptr<core::Buffer>> Scratch::Allocate(int64_t bytes) {
  bytes = core::CeilDiv(bytes, kAlignment) * kAlignment;
  int64_t begin = 0;
  auto next = blocks_.begin();
  for (; next != blocks_.end() && (*next)->begin() - begin < bytes; ++next) begin = (*next)->end();
  if (bytes > bytes_ - begin) return absl::InternalError("the plan asked for too little scratch");
  auto block = std::make_unique<Block>(*this, begin, begin + bytes);
  blocks_.insert(next, block.get());
  return block;
}

}  // namespace warpfold::compute
