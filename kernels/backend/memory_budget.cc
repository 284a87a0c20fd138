#include "kernels/backend/memory_budget.h"

#include <string>

#include "absl/strings/str_format.h"
#include "kernels/exact/portable.h"
#include "kernels/types/status_macros.h"

namespace warpfold::core {
namespace {

absl::Status Refusal(int64_t bytes, int64_t limit, int64_t in_use, std::string_view setting) {
  const std::string needs =
      absl::StrFormat("the request needs %s%d bytes of memory, and the limit is %d bytes",
                      bytes == INT64_MAX ? "at least " : "", bytes, limit);
  const std::string hint = setting.empty() ? "" : " (" + std::string(setting) + ")";
  if (bytes > limit) return absl::ResourceExhaustedError(needs + hint);
  return absl::UnavailableError(
      absl::StrFormat("%s, of which %d are in use%s", needs, in_use, hint));
}

}  // namespace

absl::Status MemoryBudget::Change(int64_t by, int64_t own) {
  if (parent_ != nullptr) {
    WARPFOLD_RETURN_IF_ERROR(parent_->Change(by, used_));
    used_ += by;
    return absl::OkStatus();
  }
  int64_t used = used_;
  do {
    if (by > limit_ - used) return Refusal(SaturatingSum(by, own), limit_, used - own, setting_);
  } while (!used_.compare_exchange_weak(used, used + by));
  return absl::OkStatus();
}

absl::Status MemoryBudget::Lease::Resize(int64_t bytes) {
  WARPFOLD_RETURN_IF_ERROR(budget_->Change(bytes - bytes_, bytes_));
  bytes_ = bytes;
  return absl::OkStatus();
}

}  // namespace warpfold::core
