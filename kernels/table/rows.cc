#include "kernels/table/rows.h"

#include <algorithm>
#include <utility>

#include "kernels/backend/passes/map_function.h"

namespace warpfold::table {

absl::StatusOr<const uint8_t*> SelectRows(const Context& context, core::Worker& worker,
                                          Scratch& scratch, int64_t rows,
                                          const std::vector<core::RowCondition>& conditions,
                                          const uint8_t* within) {
  if (conditions.empty()) return within;
  core::TestRows test{.count = static_cast<int>(conditions.size()), .rows = rows, .within = within};
  WARPFOLD_ASSIGN_OR_RETURN(test.conditions, scratch.NewCopy(worker, conditions));
  WARPFOLD_ASSIGN_OR_RETURN(test.kept, scratch.New<uint8_t>(rows));
  WARPFOLD_RETURN_IF_ERROR(
      context.Map(worker, test, core::CeilDiv<int64_t>(rows, core::RowRun::kRows)));
  return test.kept;
}

// Each sort is stable, so the last one decides most.
absl::StatusOr<const uint64_t*> SortRows(const Context& context, core::Worker& worker,
                                         Scratch& scratch, std::span<const Column> columns,
                                         uint64_t* chosen, int64_t count) {
  bool unnumbered = chosen == nullptr;
  if (unnumbered) {
    WARPFOLD_ASSIGN_OR_RETURN(chosen, scratch.New<uint64_t>(count));
  }
  core::SortWork work{.list = {.indices = chosen, .count = count}, .spare = {.count = count}};
  for (uint64_t** const array : {&work.list.keys, &work.spare.keys, &work.spare.indices}) {
    WARPFOLD_ASSIGN_OR_RETURN(*array, scratch.New<uint64_t>(count));
  }
  WARPFOLD_ASSIGN_OR_RETURN(work.temp, scratch.New<std::byte>(core::SortWork::TempBytes(count)));

  const auto sort = [&](const Column& column, bool by_null) {
    WARPFOLD_RETURN_IF_ERROR(context.Proceed());
    const core::LabelRows label{column.view, column.low, by_null, std::exchange(unnumbered, false),
                                work.list};
    const int bits = by_null ? 1 : core::BitWidth((column.high - column.low) | 1);
    absl::Status status = worker.Map(label, count);
    if (status.ok()) status = worker.Sort(work, bits);
    return worker.Then(status);
  };
  for (size_t i = columns.size(); i-- > 0;) {
    WARPFOLD_RETURN_IF_ERROR(sort(columns[i], false));
    if (columns[i].view.valid != nullptr) WARPFOLD_RETURN_IF_ERROR(sort(columns[i], true));
  }
  return work.list.indices;
}

absl::Status FetchRows(const Context& context, core::Worker& worker, const void* values, int bytes,
                       const uint64_t* rows, std::span<std::byte> on_host) {
  if (on_host.empty()) return absl::OkStatus();
  WARPFOLD_RETURN_IF_ERROR(context.Proceed());
  Scratch scratch(context);
  WARPFOLD_ASSIGN_OR_RETURN(std::byte* const packed, scratch.New<std::byte>(std::ssize(on_host)));
  const core::GatherRows gather{static_cast<const std::byte*>(values), bytes, rows, packed};
  absl::Status status = worker.Map(gather, std::ssize(on_host) / bytes);
  if (status.ok()) status = worker.Copy(on_host.data(), packed, std::ssize(on_host));
  return worker.Then(status);
}

absl::StatusOr<const double*> ComputeOnHost(
    const Context& context, core::Worker& worker, Scratch& scratch, int64_t rows,
    const std::byte* a, const std::byte* b,
    const std::function<double(int64_t, int64_t)>& compute) {
  constexpr int64_t kRowsAtOnce = 1 << 16;
  constexpr int64_t kBytes = sizeof(double);
  WARPFOLD_ASSIGN_OR_RETURN(double* const column, scratch.New<double>(rows));
  const int64_t step = std::min({rows, kRowsAtOnce, context.slice_rows});
  std::vector<int64_t> xs(step);
  std::vector<int64_t> ys(b != nullptr ? step : 0);
  std::vector<double> computed(step);
  for (int64_t first = 0; first < rows; first += step) {
    const int64_t count = std::min(step, rows - first);
    WARPFOLD_RETURN_IF_ERROR(context.Proceed());
    WARPFOLD_RETURN_IF_ERROR(worker.Fetch(xs.data(), a + first * kBytes, count * kBytes));
    if (b != nullptr) {
      WARPFOLD_RETURN_IF_ERROR(worker.Fetch(ys.data(), b + first * kBytes, count * kBytes));
    }
    for (int64_t i = 0; i < count; ++i) computed[i] = compute(xs[i], b != nullptr ? ys[i] : xs[i]);
    WARPFOLD_RETURN_IF_ERROR(worker.Fetch(column + first, computed.data(), count * kBytes));
  }
  return column;
}

}  // namespace warpfold::table
