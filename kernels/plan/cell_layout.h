// Turns a plan's grouping and an array's strides into cells.

#ifndef WARPFOLD_KERNELS_PLAN_CELL_LAYOUT_H_
#define WARPFOLD_KERNELS_PLAN_CELL_LAYOUT_H_

#include <cstdint>
#include <optional>
#include <span>

#include "kernels/backend/backend.h"
#include "kernels/backend/cells.h"
#include "kernels/plan/grouping.h"

namespace warpfold::core {

// The cells, with no addresses. No strides mean C order. There are none for an open or empty input,
// or for one beyond the limits of Cells. `positions` says whether results depend on those.
std::optional<Cells> CellsOf(const GroupedPlan& plan, std::span<const int64_t> strides,
                             bool positions);

// Whether every element takes part, and no other array matters.
bool TakesEveryElement(const Layout& layout);

// Work that a back end has agreed to, with no addresses yet.
struct CellJob {
  static std::optional<CellJob> For(const GroupTuning& tuning, const GroupedPlan& plan,
                                    std::span<const int64_t> strides);
  static std::optional<CellJob> For(const GroupTuning& tuning, const CellWork& work);
  // For keys, where each of the groups, which must not be 0, has an initial member.
  static std::optional<CellJob> Seeded(const GroupTuning& tuning, const GroupedPlan& plan,
                                       std::span<const int64_t> strides);

  CellWork work;
  int64_t scratch_bytes = 0;
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_PLAN_CELL_LAYOUT_H_
