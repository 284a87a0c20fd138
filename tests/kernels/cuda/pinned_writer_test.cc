// The copy into pinned memory. It needs no GPU.

#include "kernels/cuda/runtime/pinned_writer.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <span>
#include <vector>

namespace warpfold::test {
namespace {

class RandomBytes final : public core::Reader {
 public:
  RandomBytes(size_t size, bool waits) : bytes_(size), waits_(waits) {
    std::mt19937 random(size);
    std::ranges::generate(bytes_, [&] { return static_cast<std::byte>(random()); });
  }

  void Read(int64_t offset, std::span<std::byte> to) override {
    ASSERT_LE(offset + to.size(), bytes_.size());
    std::ranges::copy(bytes().subspan(offset, to.size()), to.begin());
  }
  bool MayWait() const override { return waits_; }

  std::span<const std::byte> bytes() const { return bytes_; }

 private:
  std::vector<std::byte> bytes_;
  bool waits_;
};

TEST(PinnedWriter, WritesItsBytesAndNoOthersAtEveryAlignment) {
  constexpr int kSkipped = 3;
  cuda::PinnedWriter writer;
  for (const size_t size :
       {0, 1, 255, 256, 4096, 4099, 32 << 10, (32 << 10) + 1, (512 << 10) + 7}) {
    for (const bool waits : {false, true}) {
      RandomBytes source(kSkipped + size, waits);
      for (int start = 0; start <= 16; ++start) {
        std::vector<std::byte> written(size + 48, std::byte{0xa5});
        std::vector<std::byte> expected = written;
        std::ranges::copy(source.bytes().subspan(kSkipped), expected.begin() + start);
        writer.Write(std::span(written).subspan(start, size), core::Data::From(source, kSkipped));
        cuda::PinnedWriter::Flush();
        EXPECT_TRUE(written == expected) << size << " bytes at " << start;
      }
    }
  }
}

}  // namespace
}  // namespace warpfold::test
