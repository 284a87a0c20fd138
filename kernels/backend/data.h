// Where the elements of an array are: in host memory, in the device's, or behind a reader.

#ifndef WARPFOLD_KERNELS_BACKEND_DATA_H_
#define WARPFOLD_KERNELS_BACKEND_DATA_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace warpfold::core {

// Bytes that a worker fetches for its staging buffer itself, such as those of a file.
class Reader {
 public:
  virtual ~Reader() = default;

  // Thread-safe. It cannot fail, since other requests may share the chunk: what it cannot read it
  // fills with zeros, and its owner learns of that afterwards.
  virtual void Read(int64_t offset, std::span<std::byte> to) = 0;

  // False if it only copies memory.
  virtual bool MayWait() const { return true; }
};

// The start of some bytes. It owns nothing.
class Data {
 public:
  Data() = default;

  // In ordinary memory, at any alignment.
  Data(const std::byte* on_host) : address_(on_host) {}  // NOLINT(google-explicit-constructor)

  // Inside a Buffer of the back end that will read it, aligned to the element type.
  static Data OnDevice(const std::byte* address) {
    Data data(address);
    data.on_device_ = true;
    return data;
  }

  static Data From(Reader& reader, int64_t offset = 0) {
    Data data;
    data.reader_ = &reader;
    data.offset_ = offset;
    return data;
  }

  bool on_device() const { return on_device_; }
  bool has_reader() const { return reader_ != nullptr; }
  bool may_wait() const { return has_reader() && reader_->MayWait(); }
  // Null behind a reader.
  const std::byte* address() const { return address_; }

  Data operator+(int64_t bytes) const {
    Data data = *this;
    if (address_ != nullptr) data.address_ += bytes;
    data.offset_ += bytes;
    return data;
  }

  // Not for data on the device.
  void CopyTo(std::span<std::byte> on_host) const {
    if (on_host.empty()) return;
    if (has_reader()) return reader_->Read(offset_, on_host);
    std::memcpy(on_host.data(), address_, on_host.size());
  }

 private:
  const std::byte* address_ = nullptr;
  Reader* reader_ = nullptr;
  int64_t offset_ = 0;
  bool on_device_ = false;
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_BACKEND_DATA_H_
