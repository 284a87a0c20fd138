// One run of a plan: its scratch, its reduction and its faults.

#ifndef WARPFOLD_KERNELS_COMPUTE_EXECUTION_H_
#define WARPFOLD_KERNELS_COMPUTE_EXECUTION_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "kernels/backend/caller_stream.h"
#include "kernels/backend/memory_budget.h"
#include "kernels/compute/checked.h"
#include "kernels/compute/scratch.h"
#include "kernels/plan/packer.h"
#include "kernels/plan/reduction.h"

namespace warpfold::compute {

// Start(), then Add() the input, then one of the two that finish. Every call needs a scope of the
// stream, which must outlive this, as must the plan.
class Execution {
 public:
  // What Checked::cells should be.
  static absl::StatusOr<std::optional<core::CellJob>> PlanCells(const Plan::Checked& checked,
                                                                const core::CallerStream& stream);

  // The scratch that a use needs, or INT64_MAX.
  static int64_t ScratchBytes(const Plan::Checked& checked, core::CallerStream& stream,
                              Plan::Use use);

  Execution(const Plan::Checked& checked, core::CallerStream& stream, Plan::Use use)
      : checked_(checked), stream_(stream), use_(use), scratch_(stream.info()) {}

  // `placed` has the offsets, and unless the input comes in chunks, all the other arrays. There
  // are no outputs if it will finish to words.
  absl::Status Start(const Context& context, const Placed& placed,
                     absl::Span<const Output> outputs);

  // The next elements, whose number is in `placed`.
  absl::Status Add(const Placed& placed);

  absl::Status Finish();
  // The last word counts the parts that had a fault.
  absl::Status FinishToWords(int64_t* words, int64_t count);

  // Each of these is in place of all of the above.
  absl::Status PiecesToWords(const Context& context, absl::Span<const core::Piece> pieces,
                             int64_t* words, int64_t count);
  absl::Status FinishFromWords(const Context& context, const int64_t* words, int64_t count,
                               absl::Span<const Output> outputs);

 private:
  bool walks_cells() const { return use_ == Plan::Use::kRun && checked_.cells.has_value(); }
  int64_t OwnBytes() const;

  absl::Status TakeContext(const Context& context, bool waits);
  template <class T>
  absl::StatusOr<T*> New(int64_t count);
  template <class T>
  absl::StatusOr<T*> NewZeroed(int64_t count = 1);
  absl::StatusOr<core::Plane> PlaneOf(Op op, const Output& output);
  absl::StatusOr<const int64_t*> TakeOffsets(const core::View& offsets);
  absl::StatusOr<core::Table> NewTable();
  absl::Status ToWords(const core::Table& table, int64_t* words, int64_t count);
  absl::Status Prepare(Placed placed, core::ReductionOptions options);
  absl::Status Report(const core::Faults* found, core::ReportFault report = {});

  const Plan::Checked& checked_;
  core::CallerStream& stream_;
  const Plan::Use use_;
  Fault* fault_ = nullptr;  // The caller's.
  core::Faults* offset_faults_ = nullptr;
  int64_t position_ = 0;
  std::optional<core::CellJob> seeded_;  // The plan's cells, with this run's initial values.

  // Each of these may use those before it.
  std::unique_ptr<core::Buffer> pooled_;  // The scratch, if the caller gave none.
  Scratch scratch_;
  core::MemoryBudget budget_{INT64_MAX};  // It only counts.
  std::vector<std::unique_ptr<core::Buffer>> buffers_;
  std::unique_ptr<core::Reduction> reduction_;
  std::unique_ptr<core::Packer> packer_;
};

}  // namespace warpfold::compute

#endif  // WARPFOLD_KERNELS_COMPUTE_EXECUTION_H_
