#include "tests/kernels/oracle/repeated.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace warpfold::test {
namespace {

void Require(bool ok, const char* call) {
  if (!ok) throw std::system_error(errno, std::generic_category(), call);
}

}  // namespace

Repeated::Repeated(const Array& pattern, int64_t size, const Array& tail) {
  const int64_t element_bytes = core::Info(pattern.dtype).bytes;
  const int64_t period_bytes = std::ssize(pattern.patterns) * element_bytes;
  const int64_t periods_per_tile = sysconf(_SC_PAGESIZE);
  const int64_t tile_bytes = period_bytes * periods_per_tile;
  const int64_t tiles = (size * element_bytes + tile_bytes - 1) / tile_bytes;
  repeats_ = tiles * periods_per_tile;

  const size_t total = tiles * tile_bytes + std::ssize(tail.patterns) * element_bytes;
  void* base = mmap(nullptr, total, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  Require(base != MAP_FAILED, "mmap");
  bytes_ = {static_cast<std::byte*>(base), total};
  const int file = memfd_create("pattern", MFD_CLOEXEC);
  Require(file >= 0 && ftruncate(file, tile_bytes) == 0, "memfd_create");
  for (int64_t i = 0; i < tiles; ++i) {
    Require(mmap(&bytes_[i * tile_bytes], tile_bytes, PROT_READ | PROT_WRITE,
                 MAP_SHARED | MAP_FIXED | MAP_POPULATE, file, 0) != MAP_FAILED,
            "mmap");
  }
  close(file);
  for (int64_t i = 0; i < periods_per_tile; ++i) pattern.Store(&bytes_[i * period_bytes]);
  tail.Store(bytes_.data() + tiles * tile_bytes);
}

Repeated::~Repeated() { munmap(bytes_.data(), bytes_.size()); }

}  // namespace warpfold::test
