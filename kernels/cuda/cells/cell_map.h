// Where cells and their members lie, in the form that kernels compute with.

#ifndef WARPFOLD_KERNELS_CUDA_CELLS_CELL_MAP_H_
#define WARPFOLD_KERNELS_CUDA_CELLS_CELL_MAP_H_

#include <cstddef>
#include <cstdint>

#include "kernels/backend/cells.h"
#include "kernels/exact/portable.h"

namespace warpfold::cuda {

// Divides by multiplying, since a GPU has no instruction for it.
struct Divisor {
  static Divisor Of(int64_t value) {
    const uint64_t inverse = UINT64_MAX / value;
    return {static_cast<uint32_t>(value), static_cast<uint32_t>(inverse),
            static_cast<uint32_t>(inverse >> 32)};
  }

  // For n < 2^32 - 1. The inverse is short of 2^64 / value by so little that (n + 1) times it still
  // reaches the quotient.
  WARPFOLD_INLINE uint32_t Quotient(uint32_t n) const {
    const uint64_t next = n + 1;
    return static_cast<uint32_t>((next * high + (next * low >> 32)) >> 32);
  }

  uint32_t value = 1;
  uint32_t low = UINT32_MAX;
  uint32_t high = UINT32_MAX;
};

// A band is the cells that differ only along the innermost kept axis, whose places are the columns.
struct Band {
  const std::byte* data = nullptr;  // Of its first column.
  uint32_t index = 0;               // Likewise, in the result.
  // Its members are numbered from `begin` up to `end`.
  uint32_t begin = 0;
  uint32_t end = 0;
};

// Strides are in bytes. A cell's number is its band times the columns, plus its column.
struct CellMap {
  static CellMap Of(const core::Cells& cells, DType dtype);

  WARPFOLD_INLINE Band BandAt(uint32_t band) const {
    if (offsets != nullptr) {
      return {data, band * columns.value, static_cast<uint32_t>(offsets[band]),
              static_cast<uint32_t>(offsets[band + 1])};
    }
    Band found{.data = data, .end = members};
    WARPFOLD_NO_UNROLL
    for (int axis = 0; axis < outer_count; ++axis) {
      const uint32_t rest = outer[axis].extent.Quotient(band);
      const uint32_t place = band - rest * outer[axis].extent.value;
      found.data += place * outer[axis].stride;
      found.index += place * outer[axis].step;
      band = rest;
    }
    return found;
  }

  // The band of one cell.
  WARPFOLD_INLINE Band Column(Band band, uint32_t column) const {
    band.data += column * column_stride;
    band.index += column * column_step;
    if (column + 1 == columns.value && last_members != 0) band.end = last_members;
    return band;
  }

  WARPFOLD_INLINE Band CellAt(uint32_t cell) const {
    const uint32_t band = columns.Quotient(cell);
    return Column(BandAt(band), cell - band * columns.value);
  }

  // What a cell adds to its members' positions.
  WARPFOLD_INLINE int64_t FirstPosition(uint32_t index) const {
    return last_members != 0 ? int64_t{index} * members : 0;
  }

  // Finds several members. Those from `end` on get addresses that must not be read.
  template <int kCount>
  WARPFOLD_INLINE void Find(const std::byte* first, const uint32_t (&numbers)[kCount], uint32_t end,
                            const std::byte* (&addresses)[kCount],
                            uint32_t (&positions)[kCount]) const {
    WARPFOLD_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const uint32_t row = order != nullptr && numbers[i] < end ? order[numbers[i]] : numbers[i];
      addresses[i] = first + row * stride;
      positions[i] = row * step;
    }
    WARPFOLD_NO_UNROLL
    for (int axis = 0; axis < jump_count; ++axis) {
      WARPFOLD_UNROLL
      for (int i = 0; i < kCount; ++i) {
        const uint32_t jumped = jumps[axis].extent.Quotient(numbers[i]);
        addresses[i] += jumped * jumps[axis].stride;
        positions[i] += jumped * jumps[axis].step;
      }
    }
  }

  struct Axis {
    Divisor extent;
    uint32_t step = 0;  // Modulo 2^32.
    int64_t stride = 0;
  };

  const std::byte* data = nullptr;
  const int64_t* offsets = nullptr;
  const uint32_t* order = nullptr;

  uint32_t bands = 0;
  Divisor columns;
  uint32_t column_step = 0;
  int64_t column_stride = 0;
  int outer_count = 0;
  Axis outer[core::Cells::kMostAxes - 1];

  uint32_t members = 0;       // With offsets, of all segments together.
  uint32_t last_members = 0;  // Of the last block, or 0 if the cells are not blocks.
  // From one member to the next. Each further reduced axis adds a jump after every `extent`
  // members.
  uint32_t step = 0;
  int64_t stride = 0;
  int jump_count = 0;
  Axis jumps[core::Cells::kMostAxes - 1];
};

inline CellMap CellMap::Of(const core::Cells& cells, DType dtype) {
  const int64_t bytes = core::Info(dtype).bytes;
  CellMap map{.data = cells.data,
              .offsets = cells.offsets,
              .order = cells.order,
              .bands = static_cast<uint32_t>(cells.count() / cells.kept[0].extent),
              .columns = Divisor::Of(cells.kept[0].extent),
              .column_step = static_cast<uint32_t>(cells.kept[0].step),
              .column_stride = cells.kept[0].stride * bytes,
              .outer_count = cells.kept_count - 1,
              .members = static_cast<uint32_t>(cells.members()),
              .step = static_cast<uint32_t>(cells.reduced[0].step),
              .stride = cells.reduced[0].stride * bytes,
              .jump_count = cells.reduced_count - 1};
  if (cells.blocked_elements != 0)
    map.last_members = static_cast<uint32_t>((cells.blocked_elements - 1) % map.members + 1);
  for (int i = 0; i < map.outer_count; ++i) {
    const core::CellAxis& axis = cells.kept[i + 1];
    map.outer[i] = {Divisor::Of(axis.extent), static_cast<uint32_t>(axis.step),
                    axis.stride * bytes};
  }
  int64_t within = 1;
  for (int i = 0; i < map.jump_count; ++i) {
    const core::CellAxis& inner = cells.reduced[i];
    const core::CellAxis& axis = cells.reduced[i + 1];
    within *= inner.extent;
    map.jumps[i] = {Divisor::Of(within),
                    static_cast<uint32_t>(axis.step - inner.step * inner.extent),
                    (axis.stride - inner.stride * inner.extent) * bytes};
  }
  return map;
}

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_CELLS_CELL_MAP_H_
