// One pass over the members of all cells, as its kernels see it. It has up to four launches:
//
//   1. Survey cuts the longest segments into parts. If most are empty, it lists the others.
//   2. Walk reads the members. It writes the results of whole cells, and the tallies of parts.
//   3. Join merges the tallies of each cell's parts, and writes its results.
//   4. Decide sums exactly the few cells whose rounding the tallies could not prove.

#ifndef WARPFOLD_KERNELS_CUDA_CELLS_PASS_H_
#define WARPFOLD_KERNELS_CUDA_CELLS_PASS_H_

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/cells/cell_map.h"
#include "kernels/reducers/layout.h"
#include "kernels/reducers/output.h"

namespace warpfold::cuda {

// What a thread keeps for a cell. tallies.cuh has each.
enum class TallyKind : uint8_t { kSum, kMoments, kExtremes, kPosition, kNonzeros, kExponentials };

// All start at zero.
struct PassCounts {
  uint32_t cut_segments;
  uint32_t parts;       // Of those.
  uint32_t filled;      // Segments that are not empty, if they are listed.
  uint32_t undecided;   // Short cells. It stops growing soon after it passes the list's room.
  uint32_t long_cells;  // Undecided ones.
  uint32_t shares;      // Of those.
};

// A segment and one of its parts, or in the list of segments, where its first part is.
struct SegmentPart {
  uint32_t segment;
  uint32_t part;
};

// Some of the members of a long cell that is undecided.
struct Share {
  uint32_t cell;
  uint32_t state;  // Which of the long cells' it goes to.
  uint32_t number;
};

struct CellPass {
  static constexpr int kMostOps = 8;

  // One thread lists a cell's shares, so there are not very many.
  WARPFOLD_INLINE uint32_t ShareLength(uint32_t members) const {
    return core::Greatest(short_members, core::CeilDiv<uint32_t>(members, 2048));
  }

  CellMap map;
  // With only the counts and sums. For exponentials its type is f64, and not that of the elements.
  core::Layout layout;
  DType dtype = DType::kF64;
  int op_count = 0;
  Op ops[kMostOps] = {};  // NOLINT(*-invalid-enum-default-initialization)
  core::Plane planes[kMostOps];
  bool least = false;                  // Whether a position is that of the least member.
  const double* peaks = nullptr;       // For exponentials.
  const std::byte* initial = nullptr;  // As Cells::initial. The map does not count these members.

  // A team of 2^lane_bits lanes takes a part of a band's members, for the few columns of a slot. A
  // band has `slots` of those, and `across` teams share them.
  uint32_t teams = 0;
  int lane_bits = 0;
  uint32_t slots = 0;
  Divisor across;
  Divisor assignments;  // The bands, and their parts.
  Divisor bands;
  // Whether a team has one slot, and all assignments take `across` slots before the next.
  bool tiled = false;
  bool vectors = false;  // Whether loads may take many elements at once.

  // Every band has `parts` parts of `part_members` each, unless there are offsets. Then only the
  // longer segments are cut, and there is room for `parts` in all, which may be 0.
  uint32_t parts = 0;
  uint32_t part_members = 0;

  // Whether the walk does that itself, as it can if no other block of it uses them.
  bool clears_counts = false;
  // An undecided cell with more members is long, and is summed in shares of at least as many.
  uint32_t short_members = 0;
  uint32_t undecided_room = 0;

  // The scratch.
  PassCounts* counts = nullptr;
  SegmentPart* cut_segments = nullptr;
  SegmentPart* segment_parts = nullptr;
  uint32_t* filled = nullptr;    // Null unless those segments are listed.
  std::byte* tallies = nullptr;  // By part, and then by cell or, with offsets, by column.
  uint32_t* undecided = nullptr;
  Share* shares = nullptr;
  // Of the long cells, each followed by a count of its finished shares.
  core::Word* states = nullptr;
};

// The kernels for one type and one tally. Each takes a CellPass.
struct CellKernels {
  const void* walk = nullptr;       // A slot is one column. Null if there are no kernels.
  const void* wide_walk = nullptr;  // A slot is `columns` of them. It may be null.
  const void* join = nullptr;
  int columns = 1;
  int tally_bytes = 0;
};

// Sums that are `precise` keep twice a double's digits, as results of type f64 need.
template <DType kType>
CellKernels CellKernelsFor(TallyKind tally, bool precise);

// It loops. A thread takes `part_members` rows, and this many segments.
const void* SurveyKernel();
inline constexpr int kSurveyedInTurn = 16;

inline constexpr int kJoinBlockSize = 256;
inline constexpr int kJoinBlocks = 3;  // On a multiprocessor.

// A block is one warp, with a state in shared memory for each lane.
const void* DecideCellsKernel();
constexpr int DecideCellsSharedBytes(const core::Layout& layout) {
  return layout.words * 32 * int{sizeof(core::Word)};
}

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_CELLS_PASS_H_
