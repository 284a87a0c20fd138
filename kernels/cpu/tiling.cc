#include "kernels/cpu/tiling.h"

#include <algorithm>

#include "kernels/exact/portable.h"

namespace warpfold::cpu {
namespace {

// Where a row's elements lie apart, each cell reads from its own place, and the caches follow only
// so many.
constexpr int kScatteredWidth = 32;

// How many rows before its turn a row is prefetched.
constexpr int kLead = 16;

bool HasShortBlock(const core::Cells& cells) {
  return cells.blocked_elements != 0 && cells.blocked_elements % cells.reduced[0].extent != 0;
}

}  // namespace

Tiling::Tiling(const core::Cells& cells, int element_bytes)
    : cells_(cells),
      element_bytes_(element_bytes),
      width_(cells.kept[0].stride == 1 ? Tile::kMostWidth : kScatteredWidth),
      length_(cells.kept[0].extent - (HasShortBlock(cells) ? 1 : 0)),
      per_line_(core::CeilDiv(length_, width_) + (HasShortBlock(cells) ? 1 : 0)),
      size_(per_line_ * (cells.count() / cells.kept[0].extent)) {}

Tile Tiling::operator[](int64_t number) const {
  const core::CellAxis& across = cells_.kept[0];
  int64_t line = per_line_ == 1 ? number : number / per_line_;
  const int64_t first = std::min((number - line * per_line_) * width_, length_);
  Tile tile{.width = static_cast<int>(std::clamp<int64_t>(length_ - first, 1, width_)),
            .stride = across.stride,
            .index = first * across.step,
            .step = across.step};
  int64_t offset = first * across.stride;
  if (cells_.segmented) {
    tile.index += line * cells_.kept[1].step;
    tile.begin = cells_.offsets[line];
    tile.end = cells_.offsets[line + 1];
  } else {
    tile.end = first == length_ ? cells_.blocked_elements - offset : cells_.members();
    for (int i = 1; i < cells_.kept_count; ++i) {
      const core::CellAxis& axis = cells_.kept[i];
      offset += line % axis.extent * axis.stride;
      tile.index += line % axis.extent * axis.step;
      line /= axis.extent;
    }
  }
  tile.data = cells_.data + offset * element_bytes_;
  return tile;
}

void Tiling::List(int64_t begin, int count, TileRows& rows) const {
  const core::CellAxis inner = cells_.reduced[0];
  rows.count = count;
  if (cells_.segmented && cells_.ordered) {
    // The rows ahead may be those of later segments.
    const int64_t last = cells_.offsets[cells_.kept[1].extent] - 1;
    for (int i = 0; i < count; ++i) {
      rows.positions[i] = cells_.order[begin + i];
      rows.offsets[i] = rows.positions[i] * inner.stride;
      rows.ahead[i] = cells_.order[std::min(begin + i + kLead, last)] * inner.stride;
    }
    return;
  }
  const int64_t step = cells_.segmented ? 1 : inner.step;
  for (int done = 0; done < count;) {
    int64_t along = begin + done;
    int64_t offset = 0;
    int64_t position = 0;
    if (along >= inner.extent) {
      int64_t outer = along / inner.extent;
      along %= inner.extent;
      for (int i = 1; i < cells_.reduced_count; ++i) {
        const core::CellAxis& axis = cells_.reduced[i];
        offset += outer % axis.extent * axis.stride;
        position += outer % axis.extent * axis.step;
        outer /= axis.extent;
      }
    }
    for (; along < inner.extent && done < count; ++along, ++done) {
      rows.positions[done] = position + along * step;
      rows.offsets[done] = offset + along * inner.stride;
      rows.ahead[done] = rows.offsets[done] + kLead * inner.stride;
    }
  }
}

}  // namespace warpfold::cpu
