#include "kernels/core/memory_budget.h"

#include "absl/strings/str_format.h"

namespace warpfold::core {

absl::Status MemoryBudget::Lease::Resize(int64_t bytes) {
  int64_t used = budget_->used_;
  do {
    const int64_t others = used - bytes_;
    if (bytes > budget_->limit_ - others) {
      return absl::ResourceExhaustedError(absl::StrFormat(
          "the request needs %s%d bytes of memory, and the limit is %d bytes%s",
          bytes == INT64_MAX ? "at least " : "", bytes, budget_->limit_,
          bytes > budget_->limit_ ? "" : absl::StrFormat(", of which %d are in use", others)));
    }
  } while (!budget_->used_.compare_exchange_weak(used, used - bytes_ + bytes));
  bytes_ = bytes;
  return absl::OkStatus();
}

}  // namespace warpfold::core
