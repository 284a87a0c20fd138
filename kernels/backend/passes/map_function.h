// The passes that do one independent thing for each number of a range. Each is a function of that
// number, and every pointer in it is to the back end's memory.

#ifndef WARPFOLD_KERNELS_BACKEND_PASSES_MAP_FUNCTION_H_
#define WARPFOLD_KERNELS_BACKEND_PASSES_MAP_FUNCTION_H_

#include <variant>

#include "kernels/backend/passes/input_maps.h"
#include "kernels/backend/passes/order_maps.h"
#include "kernels/backend/passes/summable_words.h"
#include "kernels/backend/passes/table_maps.h"

namespace warpfold::core {

// A struct, so that it can be declared without all of this.
struct MapFunction : std::variant<Label, ListByGroup, FindStarts, PickTop, PickQuantiles,
                                  DecideQuantiles, EndLogsumexp, MoveResults, Pack, ApplyMask,
                                  TakeOffsets, FindLongest, NoteBadKeys, NoteKeyValue, NoteFirstNan,
                                  ReportFault, MoveSummableWords, TestRows, PackKeys, HashKeys,
                                  LabelRows, NumberGroups, Renumber, GatherRows, FillValues> {
  using variant::variant;
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_BACKEND_PASSES_MAP_FUNCTION_H_
