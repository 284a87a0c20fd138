#include "kernels/core/memory_budget.h"

#include <string>

#include "absl/strings/str_format.h"

namespace warpfold::core {
namespace {

absl::Status Refusal(int64_t bytes, int64_t limit, int64_t in_use) {
  const std::string needs =
      absl::StrFormat("the request needs %s%d bytes of memory, and the limit is %d bytes",
                      bytes == INT64_MAX ? "at least " : "", bytes, limit);
  if (bytes > limit) return absl::ResourceExhaustedError(needs);
  return absl::UnavailableError(absl::StrFormat("%s, of which %d are in use", needs, in_use));
}

}  // namespace

absl::Status MemoryBudget::Lease::Resize(int64_t bytes) {
  int64_t used = budget_->used_;
  do {
    const int64_t others = used - bytes_;
    if (bytes > budget_->limit_ - others) return Refusal(bytes, budget_->limit_, others);
  } while (!budget_->used_.compare_exchange_weak(used, used - bytes_ + bytes));
  bytes_ = bytes;
  return absl::OkStatus();
}

}  // namespace warpfold::core
