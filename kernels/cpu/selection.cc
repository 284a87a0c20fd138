#include "kernels/cpu/selection.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <utility>

#include "kernels/cpu/simd_reduce.h"
#include "kernels/exact/element.h"
#include "kernels/reducers/reducers.h"

namespace warpfold::cpu {
namespace {

using core::Word;

constexpr int kBlock = 1024;

// Each element of a block, by how many rows it lies after the selection's `first`.
using Rows = std::span<int64_t>;

Rows KeepFiltered(const core::Layout& layout, const core::DeviceChunk& chunk,
                  const Selection& selection, Rows rows) {
  size_t kept = 0;
  core::VisitElement(layout.filter.dtype, [&]<class E>(E) {
    for (const int64_t row : rows) {
      const int64_t index = FilterRow(layout, chunk, selection.first + row * selection.step);
      rows[kept] = row;
      const auto value = core::LoadStored<typename E::Stored>(chunk.filter, index);
      kept += layout.filter.Keeps(core::Decode<E>(value)) ? 1 : 0;
    }
  });
  return rows.first(kept);
}

void Pack(DType dtype, const std::byte* from, const Selection& selection, Rows rows,
          std::byte* to) {
  core::VisitElement(dtype, [&]<class E>(E) {
    constexpr int64_t kBytes = sizeof(typename E::Stored);
    for (const int64_t row : rows) {
      std::memcpy(to, from + (selection.first + row * selection.step) * kBytes, kBytes);
      to += kBytes;
    }
  });
}

void ReduceRows(const core::Layout& layout, const core::DeviceChunk& chunk,
                const Selection& selection, Rows rows, Word* state) {
  std::byte a[kBlock * sizeof(double)];
  std::byte b[sizeof(a)];
  Pack(layout.a, chunk.a, selection, rows, a);
  if (layout.paired) Pack(layout.b, chunk.b, selection, rows, b);

  // SimdReduce() numbers the packed elements, so it gets empty extremes, which are renumbered
  // after.
  std::array<Word, 2 * core::kReducerCount> before;
  for (int i = 0; i < layout.arbiter_words; ++i) before[i] = std::exchange(state[i], 0);
  SimdReduce(layout, {a, b, std::ssize(rows)}, state);
  for (int i = 0; i < layout.arbiter_words; i += 2) {
    const core::Extreme found = core::Extreme::Read({state + i});
    std::copy_n(&before[i], 2, state + i);
    if (found.empty()) continue;
    const int64_t position = selection.position + rows[found.position()];
    core::Extreme::At(position, found.key).MergeInto({state + i});
  }
}

}  // namespace

void ReduceSelection(const core::Layout& layout, const core::DeviceChunk& chunk,
                     const Selection& selection, Word* state) {
  if (selection.count == 0) return;
  if (selection.step == 1 && selection.order == nullptr && !layout.filter.active) {
    core::DeviceChunk part = Slice(layout, chunk, selection.first, selection.count);
    part.origin = selection.position;
    return SimdReduce(layout, part, state);
  }
  std::array<int64_t, kBlock> block;
  for (int64_t done = 0; done < selection.count; done += kBlock) {
    Rows rows = Rows(block).first(std::min<int64_t>(kBlock, selection.count - done));
    for (int64_t i = 0; i < std::ssize(rows); ++i) {
      rows[i] = selection.order ? selection.order[done + i] - selection.position : done + i;
    }
    if (layout.filter.active) rows = KeepFiltered(layout, chunk, selection, rows);
    ReduceRows(layout, chunk, selection, rows, state);
  }
}

}  // namespace warpfold::cpu
