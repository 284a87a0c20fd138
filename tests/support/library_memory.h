// Arrays in the memory of the device under test, for calls of the library on its default stream.

#ifndef WARPFOLD_TESTS_SUPPORT_LIBRARY_MEMORY_H_
#define WARPFOLD_TESTS_SUPPORT_LIBRARY_MEMORY_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "kernels/backend/caller_stream.h"
#include "warpfold/compute.h"

namespace warpfold::test {

// Each array ends where its allocation does, and lasts as long as this.
class LibraryMemory {
 public:
  explicit LibraryMemory(core::Backend& backend);
  LibraryMemory(const LibraryMemory&) = delete;
  LibraryMemory& operator=(const LibraryMemory&) = delete;
  ~LibraryMemory();

  compute::Device device() const { return device_; }

  template <class T>
  T* Copy(const std::vector<T>& values) {
    return reinterpret_cast<T*>(Upload(std::as_bytes(std::span(values))));
  }

  // Its bytes are neither zeros nor a plausible result.
  template <class T>
  T* New(size_t count = 1) {
    return reinterpret_cast<T*>(Junk(count * sizeof(T)));
  }

  // These two wait for the stream.
  template <class T>
  std::vector<T> Read(const T* address, size_t count) {
    std::vector<T> values(count);
    Transfer(values.data(), address, count * sizeof(T));
    return values;
  }
  template <class T>
  T Read(const T* address) {
    return Read(address, 1)[0];
  }

 private:
  std::byte* Upload(std::span<const std::byte> bytes);
  std::byte* Junk(size_t bytes);
  void Transfer(void* to, const void* from, size_t bytes);

  core::Backend& backend_;
  compute::Device device_;
  std::unique_ptr<core::CallerStream> stream_;
  std::vector<std::unique_ptr<core::Buffer>> buffers_;
};

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_SUPPORT_LIBRARY_MEMORY_H_
