// Cells on the CPU. A tile's sums are gathered as bounded numbers, which nearly always prove how
// their results round. The few cells where they do not are read again, into exact states.

#include "kernels/cpu/cpu_worker.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>
#include <utility>

#include "kernels/backend/cells.h"
#include "kernels/cpu/loops.h"
#include "kernels/cpu/simd_reduce.h"
#include "kernels/cpu/tile.h"
#include "kernels/cpu/tiling.h"
#include "kernels/exact/element.h"
#include "kernels/reducers/totals.h"
#include "kernels/reducers/update.h"

namespace warpfold::cpu {
namespace {

using core::Reducer;
using core::Word;

// A tile with more elements than this, its padding included, is shared out in pieces of this size.
constexpr int64_t kPiece = 1 << 17;
// What writing a cell's results costs, in elements.
constexpr int64_t kCellCost = 16;

// One cell of a tile, as a Finalizer reads it. Its finalizer may answer kUndecided.
struct CellTotals {
  using Number = core::Bounded;

  const TileTotals& totals;
  int cell;
  int64_t members;
  int64_t first_position;
  bool may_overflow;  // If so, a sum that is not finite says nothing about its terms.

  Word Count(Reducer r) const {
    return r == Reducer::kCount ? members : static_cast<Word>(totals.sums(r).high[cell]);
  }
  core::Extreme Best(Reducer r) const {
    if (members == 0) return {};
    const TileExtremes& best = totals.extremes(r);
    return core::Extreme::At(first_position + best.position[cell], best.key[cell] ^ core::kSignBit);
  }
  uint32_t Specials(Reducer r) const {
    const double sum = totals.sums(r).high[cell];
    return may_overflow || std::isfinite(sum) ? 0 : core::SpecialsOf(sum);
  }
  Number Sum(Reducer r) const { return totals.sums(r)[cell]; }
  static Number Whole(Word n) { return Number::Whole(n); }
};

void Merge(const TileSums& from, int cell, TileSums& to) {
  core::Bounded sum = to[cell];
  sum.Add(from.high[cell]);
  if (std::isfinite(sum.high)) sum.Add(from.low[cell]);
  to.high[cell] = sum.high;
  to.low[cell] = sum.low;
  to.radius[cell] = sum.radius + from.radius[cell];
}

void Merge(const TileExtremes& from, int cell, TileExtremes& to) {
  if (std::pair(from.key[cell], to.position[cell]) > std::pair(to.key[cell], from.position[cell])) {
    to.key[cell] = from.key[cell];
    to.position[cell] = from.position[cell];
  }
}

// The sum that an operation's result is, or is the mean of, if that result is a float.
std::optional<Reducer> SumBehind(Op op, const core::Layout& layout) {
  if (op == Op::kSumsq) return Reducer::kSumSquares;
  if (op == Op::kL1) return Reducer::kSumAbs;
  const bool floats = core::IsFloat(layout.a) || layout.options.as_float;
  if (op == Op::kMean || (op == Op::kSum && floats)) return Reducer::kSum;
  return std::nullopt;
}

class CellReduction {
 public:
  CellReduction(const core::CellWork& work, Loops& loops)
      : work_(work), tiling_(work.cells, core::Info(work.layout.a).bytes), loops_(loops) {}

  absl::Status Run() {
    const int64_t cost =
        core::SaturatingSum(work_.cells.elements(), work_.cells.count() * kCellCost);
    return loops_.Share(tiling_.size(), cost,
                        [&](int64_t begin, int64_t end) { Reduce(begin, end); });
  }

 private:
  struct Undecided {
    int cell;
    int plane;
  };

  void Reduce(int64_t begin, int64_t end) {
    TileTotals totals;
    std::vector<Undecided> undecided;
    int64_t unasked = kPiece;  // The cost of the work since Stopped() was last called.
    for (int64_t number = begin; number < end; ++number) {
      if (unasked >= kPiece) {
        if (loops_.Stopped()) return;
        unasked = 0;
      }
      const Tile tile = tiling_[number];
      const int64_t elements = (tile.end - tile.begin) * tile.pitch();
      unasked += elements + tile.width * kCellCost;
      if (elements <= kPiece) {
        Gather(tile, totals);
      } else {
        GatherPieces(tile, totals);
      }
      if (work_.cells.seeded) AddTileRows(work_.layout, InitialOf(tile), OneRow(), false, totals);
      undecided.clear();
      for (int plane = 0; plane < work_.output.op_count; ++plane) {
        Write(tile, totals, plane, undecided);
      }
      if (!undecided.empty()) WriteExactly(tile, undecided);
    }
  }

  // The initial members of a tile's cells, which OneRow() lists.
  Tile InitialOf(Tile tile) const {
    tile.data = work_.cells.initial + tile.index * core::Info(work_.layout.a).bytes;
    tile.stride = tile.step;
    return tile;
  }

  static const TileRows& OneRow() {
    static constexpr TileRows kRow{.count = 1, .offsets = {}, .positions = {}, .ahead = {}};
    return kRow;
  }

  // Calls body(piece) for tiles that each have some of the rows, on any threads that are free.
  template <class Body>
  void ForEachPiece(const Tile& tile, Body body) {
    const int64_t rows = kPiece / tile.pitch();
    const auto each = [&](size_t number) {
      Tile piece = tile;
      piece.begin += static_cast<int64_t>(number) * rows;
      piece.end = std::min(piece.begin + rows, tile.end);
      body(piece);
    };
    // Run() reports a cancellation.
    loops_.ForEach(core::CeilDiv(tile.end - tile.begin, rows), each).IgnoreError();
  }

  void Gather(const Tile& tile, TileTotals& totals) const {
    const int most = std::min(TileRows::kMostRows, TileRows::kMostElements / tile.pitch());
    TileRows rows;
    int64_t next = tile.begin;
    do {
      tiling_.List(next, static_cast<int>(std::min<int64_t>(most, tile.end - next)), rows);
      AddTileRows(work_.layout, tile, rows, next == tile.begin, totals);
      next += most;
    } while (next < tile.end);
  }

  // The order of the merges can change which cells are undecided, but never a result.
  void GatherPieces(const Tile& tile, TileTotals& totals) {
    Tile none = tile;
    none.end = none.begin;
    Gather(none, totals);
    std::mutex mutex;
    ForEachPiece(tile, [&](const Tile& piece) {
      TileTotals part;
      Gather(piece, part);
      const std::scoped_lock lock(mutex);
      TileReducers::ForEach(work_.layout.reducers, [&]<class R>(R) {
        for (int cell = 0; cell < tile.width; ++cell) {
          if constexpr (R::kKind == core::Kind::kExtreme) {
            Merge(part.extremes(R::kId), cell, totals.extremes(R::kId));
          } else {
            Merge(part.sums(R::kId), cell, totals.sums(R::kId));
          }
        }
      });
    });
  }

  void Write(const Tile& tile, const TileTotals& totals, int plane,
             std::vector<Undecided>& undecided) const {
    const core::Layout& layout = work_.layout;
    const Op op = work_.output.ops[plane];
    const int64_t members = tile.end - tile.begin + (work_.cells.seeded ? 1 : 0);
    const auto finalize = [&](int cell) {
      const int64_t index = tile.index + cell * tile.step;
      const CellTotals own{totals, cell, members, tiling_.FirstPosition(index),
                           layout.a == DType::kF64};
      const core::Outcome outcome = core::Finalizer(layout, own)(op);
      if (outcome.verdict == core::Verdict::kUndecided) {
        undecided.push_back({cell, plane});
      } else {
        work_.output.Write(plane, index, outcome);
      }
    };
    const int64_t divisor = op == Op::kMean ? members : 1;
    if (const std::optional<Reducer> sum = SumBehind(op, layout); sum && divisor > 0) {
      int left[Tile::kMostWidth];
      const int count =
          WriteTileQuotients(tile, totals.sums(*sum), divisor, layout.options.result_dtype,
                             work_.output.planes[plane], left);
      std::for_each_n(left, count, finalize);
    } else {
      for (int cell = 0; cell < tile.width; ++cell) finalize(cell);
    }
  }

  // Takes one cell's members into a state.
  void AddToState(const core::Layout& layout, const Tile& tile, int cell, const TileRows& rows,
                  Word* state) const {
    std::byte packed[TileRows::kMostRows * sizeof(double)];
    core::VisitElement(layout.a, [&]<class E>(E) {
      constexpr int64_t kBytes = sizeof(typename E::Stored);
      for (int i = 0; i < rows.count; ++i) {
        const int64_t offset = cell * tile.stride + rows.offsets[i];
        std::memcpy(&packed[i * kBytes], tile.data + offset * kBytes, kBytes);
      }
    });
    SimdReduce(layout, {.a = packed, .count = rows.count}, state);
  }

  // The undecided cells are read together, so that they share the lines of the cache.
  void WriteExactly(const Tile& tile, const std::vector<Undecided>& undecided) {
    core::Layout layout = work_.layout;
    layout.reducers = {};
    std::vector<int> cells;
    for (const auto [cell, plane] : undecided) {
      layout.reducers = layout.reducers | ReducersOf(work_.output.ops[plane], layout.options);
      cells.push_back(cell);
    }
    std::ranges::sort(cells);
    cells.erase(std::ranges::unique(cells).begin(), cells.end());
    AssignSlots(layout);

    std::vector<Word> states(cells.size() * layout.words);
    for (size_t i = 0; work_.cells.seeded && i < cells.size(); ++i) {
      AddToState(layout, InitialOf(tile), cells[i], OneRow(), &states[i * layout.words]);
      Normalize(layout, {&states[i * layout.words]});
    }
    std::mutex mutex;
    ForEachPiece(tile, [&](const Tile& piece) {
      std::vector<Word> parts(states.size());
      TileRows rows;
      for (int64_t next = piece.begin; next < piece.end; next += TileRows::kMostRows) {
        const int64_t count = std::min<int64_t>(TileRows::kMostRows, piece.end - next);
        tiling_.List(next, static_cast<int>(count), rows);
        for (size_t i = 0; i < cells.size(); ++i) {
          AddToState(layout, piece, cells[i], rows, &parts[i * layout.words]);
        }
      }
      const std::scoped_lock lock(mutex);
      for (size_t at = 0; at < states.size(); at += layout.words) {
        core::MergeState<core::Exclusive>(layout, {&parts[at]}, {&states[at]});
        Normalize(layout, {&states[at]});
      }
    });

    core::Arena arena;
    for (const auto [cell, plane] : undecided) {
      const Word* const state =
          &states[(std::ranges::lower_bound(cells, cell) - cells.begin()) * layout.words];
      work_.output.Write(plane, tile.index + cell * tile.step,
                         FinalizeExactly(work_.output.ops[plane], layout, {state}, arena));
    }
  }

  const core::CellWork& work_;
  const Tiling tiling_;
  Loops& loops_;
};

}  // namespace

std::optional<int64_t> CpuWorker::CellScratch(const core::CellWork& work) {
  // SimdReduce() is the quicker way along a long run of members, if they lie side by side or if
  // most of a tile's lanes would be idle.
  constexpr int64_t kLongRun = 64;
  constexpr int64_t kFewCells = 3;
  const core::Cells& cells = work.cells;
  const core::ReducerSet others =
      work.layout.reducers - TileReducers::kSet - core::ReducerSet{Reducer::kCount};
  if (work.exponentials || !others.empty() || !core::Holds(DType::kF64, work.layout.a)) {
    return std::nullopt;
  }
  const core::CellAxis& inner = cells.reduced[0];
  const int64_t run = inner.extent / (cells.segmented ? cells.kept[1].extent : 1);
  if (!cells.ordered && run >= kLongRun &&
      (inner.stride == 1 || cells.kept[0].extent < kFewCells)) {
    return std::nullopt;
  }
  return 0;
}

absl::Status CpuWorker::ReduceCells(const core::CellWork& work) {
  return CellReduction(work, loops_).Run();
}

}  // namespace warpfold::cpu
