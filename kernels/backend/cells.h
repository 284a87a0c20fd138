// A reduction of one array that lies whole in the device's memory, with any strides.
//
// A cell is one place in the result, and its members are the elements that go into it. A back end
// walks each cell's members and writes its results at once, so a cell needs no state.

#ifndef WARPFOLD_KERNELS_BACKEND_CELLS_H_
#define WARPFOLD_KERNELS_BACKEND_CELLS_H_

#include <cstddef>
#include <cstdint>

#include "kernels/exact/portable.h"
#include "kernels/reducers/layout.h"
#include "kernels/reducers/output.h"
#include "kernels/types/dtypes.h"

namespace warpfold::core {

struct CellAxis {
  int64_t extent = 1;
  int64_t stride = 0;  // In elements. It may be zero or negative.
  // What one step adds to the cell's index in the result, or on a reduced axis, to the position.
  int64_t step = 0;
};

// Where the members of every cell lie. There is at least one cell, and one axis of each kind.
struct Cells {
  static constexpr int kMostAxes = 4;
  static constexpr int64_t kMostCells = (int64_t{1} << 32) - 2;
  static constexpr int64_t kMostMembers = int64_t{1} << 30;

  const std::byte* data = nullptr;  // The element whose indices are all 0.

  // Both lists have the axis with the least stride first. Positions rise along each reduced axis.
  int kept_count = 1;
  int reduced_count = 1;
  CellAxis kept[kMostAxes];
  CellAxis reduced[kMostAxes];

  // If `segmented`, there are two kept axes, the columns and the segments, and one reduced axis,
  // the rows. Segment i has only the rows from offsets[i] up to offsets[i + 1], or if `ordered`,
  // the rows that those places of `order` name, which ascend. A member's position is its row.
  bool segmented = false;
  bool ordered = false;
  const int64_t* offsets = nullptr;
  const uint32_t* order = nullptr;

  // If `seeded`, each cell has one more member, which `initial` has at the cell's index in the
  // result. The elements are then floats, and the operations kSum and kMean.
  bool seeded = false;
  const std::byte* initial = nullptr;

  // If not 0, the cells are consecutive blocks of a packed array with this many elements. The last
  // block may be short, and a member's position is its index in the array.
  int64_t blocked_elements = 0;

  int64_t count() const { return Size(kept, kept_count); }
  // The most that a cell can have.
  int64_t members() const { return Size(reduced, reduced_count); }
  int64_t elements() const { return (segmented ? kept[0].extent : count()) * members(); }

 private:
  static int64_t Size(const CellAxis* axes, int count) {
    int64_t size = 1;
    for (int i = 0; i < count; ++i) size = SaturatingProduct(size, axes[i].extent);
    return size;
  }
};

// Writes the result of each of the output's operations for every cell. The layout has one array and
// no filter, and NaNs propagate. A plane may lack its verdicts.
struct CellWork {
  Layout layout;
  Cells cells;
  Output output;
  std::byte* scratch = nullptr;  // As much as GroupTuning::cell_scratch asks for.

  // Whether Worker::ReduceWhole() takes the work if this is declined.
  bool whole = false;

  // For logsumexp. Each member then counts as its TermAt() from its cell's greatest, which `peaks`
  // has for every index in the result. The operations are kSum, of those terms as f64, and kCount,
  // of the members that equal the greatest.
  bool exponentials = false;
  const double* peaks = nullptr;
};

// Where order statistics go. Those that are not wanted are null.
struct RankPlanes {
  Plane median;
  Plane quantile;
  Plane topk;
  Plane argtopk;
};

// Selects the order statistics of every cell, with no sort of the whole. The elements take two
// bytes or more, and every one takes part. Segments must not be ordered, and can have no top k.
struct CellRanks {
  static constexpr int kMostQuantiles = 8;
  static constexpr int kMostTop = 512;

  Cells cells;
  DType dtype = DType::kF64;
  DType result_dtype = DType::kF64;
  RankPlanes planes;
  int k = 0;
  int quantiles = 0;
  double q[kMostQuantiles] = {};
};

// Lists the rows of each key's group, in the form that Cells takes. A row whose key is out of range
// goes to some group all the same, so that a filter can still drop it.
struct KeySort {
  static constexpr int64_t kMostRows = Cells::kMostMembers;

  static int64_t ScratchBytes(int64_t rows) {
    return SaturatingSum(SaturatingProduct(rows, 3 * sizeof(uint32_t) + 1), 256 << 10);
  }

  WARPFOLD_INLINE uint32_t GroupOf(int64_t key, int64_t row) const {
    return static_cast<uint64_t>(key) < static_cast<uint64_t>(groups)
               ? static_cast<uint32_t>(key)
               : static_cast<uint32_t>(row) % static_cast<uint32_t>(groups);
  }

  const std::byte* keys = nullptr;
  DType dtype = DType::kI64;
  int64_t rows = 0;    // From 1 to kMostRows.
  int64_t groups = 0;  // From 1 to Cells::kMostCells.
  std::byte* scratch = nullptr;

  int64_t* offsets = nullptr;  // One more than there are groups.
  uint32_t* order = nullptr;   // One for each row.
  Earliest* bad = nullptr;     // If set, it notes the rows whose keys are out of range.
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_BACKEND_CELLS_H_
