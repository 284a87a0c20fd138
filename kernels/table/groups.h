// Turns keys of any number and type into small integers, which a keyed reduction takes.

#ifndef WARPFOLD_KERNELS_TABLE_GROUPS_H_
#define WARPFOLD_KERNELS_TABLE_GROUPS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/table/rows.h"
#include "kernels/table/scratch.h"

namespace warpfold::table {

// The distinct combinations of keys among the rows that are kept, in ascending order. With no keys
// there is one group, even if no row is kept.
struct Groups {
  int64_t rows = 0;
  const uint8_t* kept = nullptr;  // Null if all are.
  int64_t count = 1;

  // Each group has a slot, and not many slots have none.
  int64_t slots = 1;
  const uint32_t* slot_of_row = nullptr;  // Null if there are no keys. Each is below 2^31.
  std::vector<uint32_t> slot_of_group;    // On the host. Empty if each has that of its own number.

  const uint64_t* leaders = nullptr;  // For each group, one of its rows.

  bool keyed() const { return slot_of_row != nullptr; }
};

// What the groups point at is in `scratch`, or is a key's own values.
absl::StatusOr<Groups> FindGroups(const Context& context, core::Worker& worker, Scratch& scratch,
                                  std::span<const Column> keys, int64_t rows, const uint8_t* kept);

}  // namespace warpfold::table

#endif  // WARPFOLD_KERNELS_TABLE_GROUPS_H_
