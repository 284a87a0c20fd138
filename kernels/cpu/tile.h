// The SIMD loops over a tile: some neighbouring cells, which have a lane each and take their
// members in step. A row of a tile is one member of each of its cells.

#ifndef WARPFOLD_KERNELS_CPU_TILE_H_
#define WARPFOLD_KERNELS_CPU_TILE_H_

#include <cstddef>
#include <cstdint>

#include "kernels/exact/bounded_error.h"
#include "kernels/reducers/layout.h"
#include "kernels/reducers/output.h"
#include "kernels/reducers/reducers.h"

namespace warpfold::cpu {

struct Tile {
  static constexpr int kMostWidth = 256;

  // The width, padded to whole vectors.
  int pitch() const { return (width + 7) & -8; }

  const std::byte* data = nullptr;  // Where the offsets of the first cell's members count from.
  int width = 0;
  int64_t stride = 0;  // From one cell's members to the next one's, in elements.
  int64_t index = 0;   // Of the first cell, in the result.
  int64_t step = 0;    // From one cell's index to the next one's.
  // The cells have the members with these numbers, which in a segment are places in the order.
  int64_t begin = 0;
  int64_t end = 0;
};

struct TileRows {
  static constexpr int kMostRows = 256;
  // As doubles, they leave half of the L1 cache free.
  static constexpr int kMostElements = 2048;

  int count;
  int64_t offsets[kMostRows];  // In elements.
  int64_t positions[kMostRows];
  int64_t ahead[kMostRows];  // Offsets to prefetch, which may lie outside the array.
};

// A sum or a count for each cell. Once a term is not finite, only `high` means anything, and it is
// what IEEE 754 additions give.
struct TileSums {
  core::Bounded operator[](int cell) const { return {high[cell], low[cell], radius[cell]}; }

  alignas(64) double high[Tile::kMostWidth];
  alignas(64) double low[Tile::kMostWidth];
  alignas(64) double radius[Tile::kMostWidth];
};

struct TileExtremes {
  // As Extreme::key with its top bit flipped, since AVX2 has no unsigned comparison.
  alignas(64) int64_t key[Tile::kMostWidth];
  alignas(64) int64_t position[Tile::kMostWidth];
};

// The reducers that a tile keeps. Its count is its number of rows.
using TileReducers =
    core::ReducerList<core::reducer::Min, core::reducer::Max, core::reducer::Nans,
                      core::reducer::Infinities, core::reducer::Nonzeros, core::reducer::Sum,
                      core::reducer::SumAbs, core::reducer::SumSquares>;

class TileTotals {
 public:
  TileSums& sums(core::Reducer reducer) { return sums_[Place(reducer)]; }
  const TileSums& sums(core::Reducer reducer) const { return sums_[Place(reducer)]; }
  TileExtremes& extremes(core::Reducer reducer) { return extremes_[Place(reducer)]; }
  const TileExtremes& extremes(core::Reducer reducer) const { return extremes_[Place(reducer)]; }

 private:
  static constexpr int Place(core::Reducer reducer) {
    switch (reducer) {  // clang-format off
      case core::Reducer::kMax: case core::Reducer::kSumAbs: return 1;
      case core::Reducer::kSumSquares: return 2;
      case core::Reducer::kNans: return 3;
      case core::Reducer::kInfinities: return 4;
      case core::Reducer::kNonzeros: return 5;
      default: return 0;
    }  // clang-format on
  }

  TileSums sums_[6];
  TileExtremes extremes_[2];
};

// Takes rows of a type that doubles hold into the totals of the layout's reducers. If they are the
// `first`, it overwrites the totals, and there may be no rows.
void AddTileRows(const core::Layout& layout, const Tile& tile, const TileRows& rows, bool first,
                 TileTotals& totals);

// Writes each sum over `divisor`, which is from 1 to 2^30, rounded to type `to`. It leaves
// undecided the sums that are inexact or not finite, and quotients that are nearly ties. Returns
// how many those are, and lists their cells in `undecided`.
int WriteTileQuotients(const Tile& tile, const TileSums& sums, int64_t divisor, DType to,
                       const core::Plane& plane, int* undecided);

}  // namespace warpfold::cpu

#endif  // WARPFOLD_KERNELS_CPU_TILE_H_
