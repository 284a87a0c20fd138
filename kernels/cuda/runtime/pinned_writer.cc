#include "kernels/cuda/runtime/pinned_writer.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace warpfold::cuda {

#ifdef __SSE2__

namespace {

// Less than this fills too few cache lines to gain anything.
constexpr size_t kLeastBytes = 256;

void CopyPastCache(std::byte* to, std::span<const std::byte> from) {
  constexpr size_t kVector = sizeof(__m128i);
  size_t done = std::min(from.size(), -reinterpret_cast<uintptr_t>(to) % kVector);
  std::memcpy(to, from.data(), done);
  for (; done + kVector <= from.size(); done += kVector) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + done),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(from.data() + done)));
  }
  std::memcpy(to + done, from.data() + done, from.size() - done);
}

}  // namespace

void PinnedWriter::Write(std::span<std::byte> to, core::Data from) {
  if (!from.has_reader() || to.size() < kLeastBytes) return from.CopyTo(to);
  const size_t step = from.may_wait() ? kFileStep : kMessageStep;
  for (size_t done = 0; done < to.size(); done += step) {
    const std::span piece = std::span(cached_).first(std::min(step, to.size() - done));
    (from + static_cast<int64_t>(done)).CopyTo(piece);
    CopyPastCache(to.data() + done, piece);
  }
}

void PinnedWriter::Flush() { _mm_sfence(); }

#else

void PinnedWriter::Write(std::span<std::byte> to, core::Data from) { from.CopyTo(to); }

void PinnedWriter::Flush() {}

#endif

}  // namespace warpfold::cuda
