#include "tests/support/library_memory.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "kernels/cpu/caller_stream.h"
#include "kernels/cuda/runtime/caller_stream.h"

namespace warpfold::test {

LibraryMemory::LibraryMemory(core::Backend& backend)
    : backend_(backend),
      device_(backend.info().name == "cuda" ? compute::Device::Cuda() : compute::Device::Cpu(4)),
      stream_(device_.cuda ? cuda::OpenStream(0, nullptr).value() : cpu::OpenStream(1)) {}

LibraryMemory::~LibraryMemory() { EXPECT_EQ(stream_->worker().Wait(), absl::OkStatus()); }

std::byte* LibraryMemory::Upload(std::span<const std::byte> bytes) {
  return buffers_.emplace_back(backend_.Upload(bytes).value())->data();
}

// A large array has junk only at its start, which saves time.
std::byte* LibraryMemory::Junk(size_t bytes) {
  std::byte* const address =
      buffers_.emplace_back(backend_.Allocate(static_cast<int64_t>(bytes)).value())->data();
  const std::vector junk(std::min<size_t>(bytes, 1 << 20), std::byte{0xa5});
  Transfer(address, junk.data(), junk.size());
  return address;
}

void LibraryMemory::Transfer(void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  EXPECT_EQ(stream_->worker().Fetch(to, from, static_cast<int64_t>(bytes)), absl::OkStatus());
}

}  // namespace warpfold::test
