// Cuts a reduction's cells into tiles, and lists the rows of each.

#ifndef WARPFOLD_KERNELS_CPU_TILING_H_
#define WARPFOLD_KERNELS_CPU_TILING_H_

#include <cstdint>

#include "kernels/backend/cells.h"
#include "kernels/cpu/tile.h"

namespace warpfold::cpu {

// A tile lies along the first kept axis. The cells must outlive their tiling.
class Tiling {
 public:
  Tiling(const core::Cells& cells, int element_bytes);

  int64_t size() const { return size_; }
  Tile operator[](int64_t number) const;

  // Lists `count` rows of a tile, from the member with number `begin` on.
  void List(int64_t begin, int count, TileRows& rows) const;

  // What a cell adds to the positions of its rows.
  int64_t FirstPosition(int64_t index) const {
    return cells_.blocked_elements != 0 ? index * cells_.reduced[0].extent : 0;
  }

 private:
  const core::Cells& cells_;
  int64_t element_bytes_;
  int64_t width_;
  int64_t length_;    // Of a line of cells along the first kept axis, without any short block.
  int64_t per_line_;  // The tiles in such a line.
  int64_t size_;
};

}  // namespace warpfold::cpu

#endif  // WARPFOLD_KERNELS_CPU_TILING_H_
