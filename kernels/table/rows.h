// Selects, sorts and gathers the rows of columns that are in the device's memory.

#ifndef WARPFOLD_KERNELS_TABLE_ROWS_H_
#define WARPFOLD_KERNELS_TABLE_ROWS_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/backend/passes/table_maps.h"
#include "kernels/table/scratch.h"

namespace warpfold::table {

// A slot holds a row's number in 32 bits, and a hash table has up to twice as many slots as rows.
inline constexpr int64_t kMaxRows = INT32_MAX;

struct Column {
  core::ColumnView view;
  // No row that is not null has a code outside these, with the view's ranks or without.
  uint64_t low = 0;
  uint64_t high = ~uint64_t{0};
  // For a decimal: its values are i64, in units of 10^-scale.
  std::optional<int> scale = std::nullopt;
};

// A byte for each row: whether `within`, which may be null, keeps it and every condition holds.
// With no condition, that is `within` itself.
absl::StatusOr<const uint8_t*> SelectRows(const Context& context, core::Worker& worker,
                                          Scratch& scratch, int64_t rows,
                                          const std::vector<core::RowCondition>& conditions,
                                          const uint8_t* within = nullptr);

// The numbers of `count` rows, in ascending order of the first column, then of the next, and so on,
// with nulls last. The rows are those of `chosen`, which it overwrites, or if that is null, the
// first ones. There must be a column.
absl::StatusOr<const uint64_t*> SortRows(const Context& context, core::Worker& worker,
                                         Scratch& scratch, std::span<const Column> columns,
                                         uint64_t* chosen, int64_t count);

// Fills `on_host` with the values of the given rows, which have `bytes` each.
absl::Status FetchRows(const Context& context, core::Worker& worker, const void* values, int bytes,
                       const uint64_t* rows, std::span<std::byte> on_host);

// A column of doubles that the host computes from one or two columns of i64, a slice at a time.
// With no `b`, the function gets the value of `a` twice. The values of null rows are arbitrary.
absl::StatusOr<const double*> ComputeOnHost(const Context& context, core::Worker& worker,
                                            Scratch& scratch, int64_t rows, const std::byte* a,
                                            const std::byte* b,
                                            const std::function<double(int64_t, int64_t)>& compute);

}  // namespace warpfold::table

#endif  // WARPFOLD_KERNELS_TABLE_ROWS_H_
