// Reduces a table's columns by group.

#ifndef WARPFOLD_KERNELS_TABLE_AGGREGATES_H_
#define WARPFOLD_KERNELS_TABLE_AGGREGATES_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/exact/outcome.h"
#include "kernels/reducers/plan.h"
#include "kernels/table/groups.h"
#include "kernels/table/rows.h"
#include "kernels/table/scratch.h"

namespace warpfold::table {

// Operations that read the same columns with the same options, and so share their passes.
struct Measure {
  core::Query query;        // Its types and its filter are left to Aggregate().
  std::optional<Column> a;  // If absent, the one operation is a count of the rows.
  std::optional<Column> b;
};

// The results of one operation, on the host: `width` of them for each group.
struct Results {
  int64_t width = 1;
  // As Outcome::bits, where the extremes of a decimal keep its units. So does its sum, which takes
  // two words, the lower first.
  std::vector<uint64_t> words;
  std::vector<core::Verdict> verdicts;  // Each is kValid or kNull.
};

// What the host takes for Aggregate()'s results, and while it makes them.
int64_t ResultBytes(const Measure& measure, const Groups& groups);

// Leaves out the rows where a column is null. In a group that has no other rows, counts are 0 and
// other results null. With a decimal column, each operation must be one that TakesDecimals().
//
// `counts` starts empty, and goes to each call for these groups. A call that counts all their rows
// may leave the numbers there, which spares later ones that pass.
absl::StatusOr<std::map<Op, Results>> Aggregate(const Context& context, core::Worker& worker,
                                                const Groups& groups, const Measure& measure,
                                                std::vector<uint64_t>& counts);

// Whether Aggregate() must count the rows for these operations on a column of this type, even if it
// is given their counts. Such measures should go first.
bool CountsAnyway(const core::Query& query, DType a);

}  // namespace warpfold::table

#endif  // WARPFOLD_KERNELS_TABLE_AGGREGATES_H_
