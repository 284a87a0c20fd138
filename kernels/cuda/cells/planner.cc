#include "kernels/cuda/cells/planner.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <span>

#include "kernels/cuda/whole/launch_work.h"
#include "kernels/reducers/finalize.h"

namespace warpfold::cuda {
namespace {

using core::CeilDiv;
using core::Cells;

constexpr int64_t kVectorBytes = 16;
// What a thread reads of a part: enough to repay its tally, and little enough that there are
// threads for the largest GPU twice over, and that the last ones soon end.
constexpr int64_t kBusyThreads = 1 << 18;
constexpr int64_t kLeastThreadBytes = 512;
constexpr int64_t kMostThreadBytes = 2048;

// One block joins a cell's parts, which beyond this many takes longer than more threads would save.
constexpr int64_t kMostParts = 8192;
// The kernels for whole arrays are faster, but for moments, and for what one warp can take.
constexpr int64_t kOneWarpBytes = 16 << 10;
// These bound the scratch, however large the input is.
constexpr int64_t kMostPartThreads = 1 << 19;
constexpr int64_t kMostLongCells = 1 << 15;
constexpr int64_t kMostListed = 1 << 16;
// What one lane may have to sum exactly, if that bound allows.
constexpr int64_t kShortMembers = 1 << 13;

// The operations that one tally serves.
struct Family {
  TallyKind tally = TallyKind::kSum;
  bool least = false;

  bool operator==(const Family&) const = default;
};

// An operation joins another's pass if that serves it too. Any pass serves a count.
std::optional<Family> FamilyOf(Op op, const core::CellWork& work) {
  const std::span<const Op> ops(work.output.ops, work.output.op_count);
  const auto has = [&](Op other) { return std::ranges::count(ops, other) > 0; };
  if (work.exponentials) return Family{TallyKind::kExponentials};
  if (op == Op::kCount) {
    const auto other = std::ranges::find_if(ops, [](Op each) { return each != Op::kCount; });
    if (other == ops.end()) return std::nullopt;
    op = *other;
  }
  switch (op) {
    case Op::kSum:
    case Op::kMean:
      if (!has(Op::kVar) && !has(Op::kStd) && !has(Op::kSumsq) && !has(Op::kL2))
        return Family{TallyKind::kSum};
      [[fallthrough]];
    case Op::kVar:
    case Op::kStd:
    case Op::kSumsq:
    case Op::kL2:
      return Family{TallyKind::kMoments};
    case Op::kMin:
    case Op::kArgmin:
      return has(Op::kArgmin) ? Family{TallyKind::kPosition, true} : Family{TallyKind::kExtremes};
    case Op::kMax:
    case Op::kArgmax:
      return Family{has(Op::kArgmax) ? TallyKind::kPosition : TallyKind::kExtremes};
    case Op::kAbsmax:
      return Family{TallyKind::kExtremes};
    case Op::kCountNonzero:
    case Op::kAny:
    case Op::kAll:
    case Op::kAnyZero:
      return Family{TallyKind::kNonzeros};
    default:
      return std::nullopt;
  }
}

CellKernels KernelsFor(const core::Layout& layout, TallyKind tally) {
  const bool precise = layout.options.result_dtype == DType::kF64;
  switch (layout.a) {  // clang-format off
    case DType::kI8: return CellKernelsFor<DType::kI8>(tally, precise);
    case DType::kU8: return CellKernelsFor<DType::kU8>(tally, precise);
    case DType::kF16: return CellKernelsFor<DType::kF16>(tally, precise);
    case DType::kBF16: return CellKernelsFor<DType::kBF16>(tally, precise);
    case DType::kF32: return CellKernelsFor<DType::kF32>(tally, precise);
    case DType::kF64: return CellKernelsFor<DType::kF64>(tally, precise);
    default: return {};
  }  // clang-format on
}

// The greatest power of two that is at most x, from 1 to a warp.
int64_t Lanes(int64_t x) {
  return static_cast<int64_t>(std::bit_floor<uint64_t>(std::clamp<int64_t>(x, 1, kWarpSize)));
}

class PassPlanner {
 public:
  PassPlanner(const core::CellWork& work, Family family, const CellKernels& kernels)
      : work_(work),
        cells_(work.cells),
        kernels_(kernels),
        bytes_(core::Info(work.layout.a).bytes),
        columns_(cells_.kept[0].extent),
        bands_(cells_.count() / columns_),
        members_(cells_.segmented ? CeilDiv(cells_.members(), bands_) : cells_.members()) {
    TakeOps(family);
  }

  // None if there would be too many teams to number.
  std::optional<PlannedPass> Plan() {
    // Neighbouring lanes should read neighbouring memory.
    const bool across = columns_ > 1 && cells_.blocked_elements == 0 &&
                        (cells_.members() == 1 ||
                         std::abs(cells_.kept[0].stride) < std::abs(cells_.reduced[0].stride));
    const int64_t lanes = across ? ArrangeAcross() : ArrangeAlong();
    const int64_t assignments = Divide(lanes);
    // Teams with next to nothing to read take several slots, which spares them finding the band.
    constexpr int64_t kSlotsInTurn = 4;
    const bool light =
        width_ > 1 && lanes == 1 && members_ <= 2 && slots_ >= kSlotsInTurn * kWarpSize;
    int64_t across_teams = light ? CeilDiv(slots_, kSlotsInTurn) : slots_;
    // Where columns lie apart in the result, the bands between them must be written at about the
    // same time, so that the cache can join their writes. All bands then take one tile of slots
    // after another.
    const bool tiled = !cells_.segmented && cells_.kept[0].step != 1 && slots_ > kBlockSize;
    if (tiled) across_teams = kBlockSize;
    const int64_t teams = assignments * across_teams * (tiled ? CeilDiv(slots_, across_teams) : 1);
    if (teams > Cells::kMostCells - kBlockSize) return std::nullopt;

    CellPass& pass = planned_.pass;
    pass.teams = static_cast<uint32_t>(teams);
    pass.lane_bits = std::countr_zero<uint64_t>(lanes);
    pass.slots = static_cast<uint32_t>(slots_);
    pass.across = Divisor::Of(across_teams);
    pass.assignments = Divisor::Of(assignments);
    pass.bands = Divisor::Of(bands_);
    pass.tiled = tiled;
    planned_.walk = width_ > 1 ? kernels_.wide_walk : kernels_.walk;
    planned_.blocks = CeilDiv<int64_t>(teams * lanes, kBlockSize);
    pass.clears_counts = planned_.decides && !planned_.cuts && !planned_.sparse &&
                         (planned_.blocks == 1 || pass.parts > 1);
    LayOutScratch();
    return planned_;
  }

 private:
  void TakeOps(Family family) {
    CellPass& pass = planned_.pass;
    pass.map = CellMap::Of(cells_, work_.layout.a);
    pass.dtype = work_.layout.a;
    pass.least = family.least;
    pass.peaks = work_.peaks;
    pass.initial = cells_.initial;
    pass.layout.a = pass.layout.b = work_.exponentials ? DType::kF64 : pass.dtype;
    pass.layout.options = work_.layout.options;
    planned_.decides = family.tally == TallyKind::kSum || family.tally == TallyKind::kMoments ||
                       work_.exponentials;
    for (int i = 0; i < work_.output.op_count; ++i) {
      const Op op = work_.output.ops[i];
      if (FamilyOf(op, work_) != family) continue;
      pass.ops[pass.op_count] = op;
      pass.planes[pass.op_count++] = work_.output.planes[i];
      pass.layout.reducers = pass.layout.reducers | core::ReducersOf(op, pass.layout.options);
    }
    core::AssignSlots(pass.layout);
  }

  // Whether every run along the innermost axis starts at a multiple of so many elements.
  bool Aligned(const core::CellAxis& innermost, int64_t elements) const {
    const auto aligned = [&](const core::CellAxis& axis) {
      return &axis == &innermost || axis.extent == 1 || axis.stride % elements == 0;
    };
    return innermost.stride == 1 && innermost.extent % elements == 0 &&
           reinterpret_cast<uintptr_t>(cells_.data) % (elements * bytes_) == 0 &&
           std::all_of(cells_.kept, cells_.kept + cells_.kept_count, aligned) &&
           std::all_of(cells_.reduced, cells_.reduced + cells_.reduced_count, aligned);
  }

  // Each of these two chooses the slots, and returns the lanes of a team.

  // For columns that lie side by side. Where they are too few to fill a warp, lanes share the rows.
  int64_t ArrangeAcross() {
    constexpr int64_t kLaneMembers = 8;
    const auto wide_slots = CeilDiv<int64_t>(columns_, kernels_.columns);
    // Tenths of a wide slot's columns that exist. Short cells gain more from sharing a slot's
    // overhead.
    const int64_t filled = 10 * columns_ / (wide_slots * kernels_.columns);
    const bool wasteful = filled < (members_ > kLaneMembers ? 7 : 5);
    width_ = wasteful ? 1 : kernels_.columns;
    slots_ = CeilDiv(columns_, width_);
    planned_.pass.vectors = width_ > 1 && Aligned(cells_.kept[0], width_);
    // Eight vectors are still a whole cache line, and four lanes leave a quarter of the tallies to
    // join.
    const bool long_rows = planned_.pass.vectors && members_ * width_ * bytes_ > 2 * ThreadBytes();
    // Merging lanes costs as much as several rows, so short cells get only those that fill a
    // sector.
    constexpr int64_t kSectorBytes = 32;
    const int64_t most =
        std::max(Lanes(members_ / (2 * kLaneMembers)),
                 Lanes(std::min(kSectorBytes / (columns_ * bytes_), members_ / kLaneMembers)));
    return std::min(std::max(Lanes(kWarpSize / slots_), long_rows ? int64_t{4} : 1), most);
  }

  // For members that lie side by side. A team is as small as reading whole cache lines allows.
  int64_t ArrangeAlong() {
    constexpr int64_t kUnalignedBytes = 256;  // That repay reading both ends by single loads.
    const core::CellAxis& run = cells_.reduced[0];
    const int64_t per_vector = kVectorBytes / bytes_;
    const bool one_run = cells_.reduced_count == 1;
    const bool vectors =
        !cells_.ordered && ((!cells_.segmented && Aligned(run, per_vector)) ||
                            (one_run && run.stride == 1 && members_ * bytes_ >= kUnalignedBytes));
    planned_.pass.vectors = vectors;
    slots_ = columns_;
    const int64_t loads = vectors ? members_ / per_vector : members_;
    const int64_t lanes = vectors ? Lanes(std::max(loads / 16, std::min<int64_t>(loads / 4, 8)))
                                  : Lanes(loads / (bytes_ <= 2 ? 8 : 4));
    // The next cell may lie nearer than this one's next run, and a warp then spreads over cells.
    if (one_run || std::abs(cells_.kept[0].stride) > std::abs(cells_.reduced[1].stride))
      return lanes;
    return std::min(lanes, std::max(Lanes(vectors ? run.extent / per_vector : run.extent),
                                    Lanes(kWarpSize / columns_)));
  }

  // Whether most segments are empty, and their results are zeros, which a plain fill writes
  // fastest.
  bool Sparse() const {
    const CellPass& pass = planned_.pass;
    return cells_.segmented && !cells_.seeded && 2 * cells_.members() <= bands_ &&
           pass.op_count == 1 && pass.ops[0] == Op::kSum;
  }

  int64_t ThreadBytes() const {
    const int64_t all = cells_.elements() * bytes_;
    return std::max(std::clamp(all / kBusyThreads, kLeastThreadBytes, kMostThreadBytes),
                    all / kMostPartThreads);
  }

  // Cuts long cells into parts, and returns the number of bands and parts.
  int64_t Divide(int64_t lanes) {
    CellPass& pass = planned_.pass;
    const int64_t members = cells_.members();
    // A part starts at a whole vector, whatever the type.
    const auto whole = [](int64_t count) { return CeilDiv(count, kVectorBytes) * kVectorBytes; };
    // Writing a part's tallies and reading them back should cost little beside its members.
    const int64_t part_bytes = std::max(ThreadBytes() * lanes, 8 * width_ * kernels_.tally_bytes);
    int64_t length = whole(
        part_bytes / (pass.vectors ? width_ * bytes_ : std::max<int64_t>(width_ * bytes_, 4)));

    if (cells_.segmented) {
      planned_.cuts = members > length;
      pass.parts = planned_.cuts ? static_cast<uint32_t>(2 * (members / length)) : 0;
    } else {
      length = members > 2 * length
                   ? whole(CeilDiv(members, std::min(CeilDiv(members, length), kMostParts)))
                   : members;
      pass.parts = static_cast<uint32_t>(CeilDiv(members, length));
    }
    pass.part_members = static_cast<uint32_t>(std::min(length, members));
    if (pass.parts > 1) planned_.join = kernels_.join;
    planned_.sparse = Sparse();
    return cells_.segmented ? pass.parts + (planned_.sparse ? members : bands_)
                            : pass.parts * bands_;
  }

  template <class T>
  T* Take(int64_t count) {
    const int64_t start = planned_.scratch_bytes;
    planned_.scratch_bytes += CeilDiv(count * int64_t{sizeof(T)}, kVectorBytes) * kVectorBytes;
    return work_.scratch != nullptr ? reinterpret_cast<T*>(work_.scratch + start) : nullptr;
  }

  void LayOutScratch() {
    CellPass& pass = planned_.pass;
    pass.counts = Take<PassCounts>(1);
    if (planned_.cuts) {
      pass.cut_segments = Take<SegmentPart>(pass.parts / 2);
      pass.segment_parts = Take<SegmentPart>(pass.parts);
    }
    if (planned_.sparse) pass.filled = Take<uint32_t>(cells_.members());
    if (planned_.join != nullptr) {
      pass.tallies = Take<std::byte>(pass.parts * (cells_.segmented ? columns_ : cells_.count()) *
                                     kernels_.tally_bytes);
    }
    if (!planned_.decides) return;
    pass.undecided_room = static_cast<uint32_t>(std::min(cells_.count(), kMostListed));
    pass.undecided = Take<uint32_t>(pass.undecided_room);
    pass.short_members = static_cast<uint32_t>(
        std::clamp(cells_.elements() / kMostLongCells, kShortMembers, Cells::kMostMembers));
    if (cells_.members() <= pass.short_members) return;
    const int64_t full_shares = cells_.elements() / pass.short_members;
    const int64_t long_cells = std::min(cells_.count(), full_shares);
    pass.shares = Take<Share>(full_shares + long_cells);
    pass.states = Take<core::Word>(long_cells * (pass.layout.words + 1));
  }

  const core::CellWork& work_;
  const Cells& cells_;
  const CellKernels kernels_;
  const int64_t bytes_;  // Of an element.
  const int64_t columns_;
  const int64_t bands_;
  const int64_t members_;  // Of an average cell.
  int64_t width_ = 1;      // The columns of a slot.
  int64_t slots_ = 1;
  PlannedPass planned_;
};

}  // namespace

std::vector<PlannedPass> PlanCells(const core::CellWork& work) {
  std::vector<Family> families;
  for (int i = 0; i < work.output.op_count; ++i) {
    const std::optional<Family> family = FamilyOf(work.output.ops[i], work);
    if (!family) return {};
    if (std::ranges::count(families, *family) == 0) families.push_back(*family);
  }
  if (work.whole) {
    const bool small = work.cells.members() * core::Info(work.layout.a).bytes <= kOneWarpBytes;
    if (families.size() > 1 || !(small || families[0].tally == TallyKind::kMoments)) return {};
  }

  std::vector<PlannedPass> passes;
  for (const Family family : families) {
    const CellKernels kernels = KernelsFor(work.layout, family.tally);
    const std::optional<PlannedPass> planned =
        kernels.walk != nullptr ? PassPlanner(work, family, kernels).Plan() : std::nullopt;
    if (!planned) return {};
    passes.push_back(*planned);
  }
  return passes;
}

// The passes depend on whether the array is aligned to vectors, which is not known yet.
std::optional<int64_t> CellScratch(const core::CellWork& work) {
  alignas(kVectorBytes) static constexpr std::array<std::byte, kVectorBytes> kPlaces{};
  core::CellWork placed = work;
  int64_t bytes = 0;
  for (const int offset : {0, core::Info(work.layout.a).bytes}) {
    placed.cells.data = &kPlaces.at(offset);
    const std::vector<PlannedPass> passes = PlanCells(placed);
    if (passes.empty()) return std::nullopt;
    for (const PlannedPass& planned : passes) bytes = std::max(bytes, planned.scratch_bytes);
  }
  return bytes;
}

}  // namespace warpfold::cuda
