// Consecutive elements of a request's arrays, wherever each array is.

#ifndef WARPFOLD_KERNELS_BACKEND_CHUNK_H_
#define WARPFOLD_KERNELS_BACKEND_CHUNK_H_

#include <array>
#include <cstdint>

#include "absl/status/statusor.h"
#include "kernels/backend/data.h"
#include "kernels/exact/portable.h"
#include "kernels/reducers/device_chunk.h"
#include "kernels/reducers/layout.h"

namespace warpfold::core {

// It may begin and end anywhere in a row. The keys and the filter have a value for each of their
// rows that it touches, so that of a split row is in both chunks.
struct Chunk {
  Data a;
  Data b;
  Data keys;
  Data filter;
  int64_t count = 0;
};

// How one of a request's arrays lines up with the elements.
struct ArrayLayout {
  Data Chunk::* data;
  int64_t bytes;    // Of a value; 0 if the request lacks this array.
  int64_t columns;  // How many elements share a value.

  // Where the value of an element lies.
  int64_t Offset(int64_t element) const { return element / columns * bytes; }

  // The size of the values of `count` elements from `origin` on.
  int64_t Size(int64_t origin, int64_t count) const {
    if (count == 0) return 0;
    return SaturatingProduct((origin + count - 1) / columns - origin / columns + 1, bytes);
  }
};

// The arrays of a request. Everything that cuts, copies or counts chunks goes through this.
class Arrays {
 public:
  static constexpr int kCount = 4;

  explicit Arrays(const Layout& layout, int64_t key_bytes = 0, int64_t key_columns = 1)
      : filter_columns_(layout.filter.columns),
        all_{{{&Chunk::a, Info(layout.a).bytes, 1},
              {&Chunk::b, layout.paired ? Info(layout.b).bytes : 0, 1},
              {&Chunk::keys, key_bytes, Greatest<int64_t>(key_columns, 1)},
              {&Chunk::filter, layout.filter.active ? Info(layout.filter.dtype).bytes : 0,
               filter_columns_}}} {}

  const ArrayLayout& operator[](int i) const { return all_[i]; }

  // At most `count` elements from `start` on, of a chunk whose first is the input's `origin`.
  Chunk Slice(Chunk chunk, int64_t origin, int64_t start, int64_t count) const {
    for (const ArrayLayout& array : all_) {
      chunk.*array.data = chunk.*array.data + (array.Offset(origin + start) - array.Offset(origin));
    }
    chunk.count = Least(count, chunk.count - start);
    return chunk;
  }

  // The most bytes that an element needs from outside the device's memory.
  int64_t OutsideBytes(const Chunk& chunk) const {
    int64_t bytes = 0;
    for (const ArrayLayout& array : all_)
      bytes += (chunk.*array.data).on_device() ? 0 : array.bytes;
    return bytes;
  }

  bool OnDevice(const Chunk& chunk) const { return OutsideBytes(chunk) == 0; }

  // Has place(data, bytes) give each array an address that kernels can read.
  template <class Place>
  absl::StatusOr<Chunk> Stage(Chunk chunk, int64_t origin, Place place) const {
    for (const ArrayLayout& array : all_) {
      if (array.bytes == 0) continue;
      const absl::StatusOr<const std::byte*> address =
          place(chunk.*array.data, array.Size(origin, chunk.count));
      if (!address.ok()) return address.status();
      chunk.*array.data = Data::OnDevice(*address);
    }
    return chunk;
  }

  // For a chunk whose addresses the kernels can read.
  DeviceChunk ToDeviceChunk(const Chunk& chunk, int64_t origin) const {
    return {.a = chunk.a.address(),
            .b = chunk.b.address(),
            .count = chunk.count,
            .origin = origin,
            .filter = chunk.filter.address(),
            .phase = origin % filter_columns_};
  }

 private:
  int64_t filter_columns_;
  std::array<ArrayLayout, kCount> all_;
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_BACKEND_CHUNK_H_
