#include "kernels/backend/memory_budget.h"

#include <algorithm>
#include <string>

#include "absl/strings/cord.h"
#include "absl/strings/str_format.h"
#include "kernels/exact/portable.h"
#include "kernels/types/status_macros.h"

namespace warpfold::core {
namespace {

constexpr int64_t kSmallRequest = 8 << 20;

std::string PayloadKey(std::string_view setting) {
  return "warpfold/missing" + std::string(setting);
}

}  // namespace

int64_t MemoryBudget::Missing(const absl::Status& status) const {
  const auto bytes = status.GetPayload(PayloadKey(setting_));
  return bytes ? std::stoll(std::string(*bytes)) : 0;
}

absl::Status MemoryBudget::MarkMissing(absl::Status status, int64_t bytes) const {
  // Cord's constructor from a temporary string does not link between clang 19 and GCC's Abseil.
  const std::string text = std::to_string(bytes);
  status.SetPayload(PayloadKey(setting_), absl::Cord(text));
  return status;
}

// `most` is what the request and the others may have together.
absl::Status MemoryBudget::Refusal(int64_t bytes, int64_t others, int64_t most) const {
  const int64_t all = limit();
  const std::string needs =
      absl::StrFormat("the request needs %s%d bytes of memory, and the limit is %d bytes",
                      bytes == INT64_MAX ? "at least " : "", bytes, all);
  const std::string hint = setting_.empty() ? "" : " (" + std::string(setting_) + ")";
  if (bytes > all) return absl::ResourceExhaustedError(needs + hint);
  const std::string kept =
      most < all ? absl::StrFormat(" and %d are kept for small requests", all - most) : "";
  return MarkMissing(absl::UnavailableError(absl::StrFormat("%s, of which %d are in use%s%s", needs,
                                                            others, kept, hint)),
                     others - (most - bytes));
}

absl::Status MemoryBudget::Change(int64_t by, int64_t own) {
  int64_t used = used_;
  do {
    if (parent_ != nullptr) own = used;
    const int64_t bytes = by > 0 ? SaturatingSum(by, own) : 0;
    const int64_t all = limit();
    const int64_t most =
        bytes > std::min(reserve_, kSmallRequest) && bytes <= all - reserve_ ? all - reserve_ : all;
    if (by > 0 && by > most - used) return Refusal(bytes, used - own, most);
  } while (!used_.compare_exchange_weak(used, used + by));
  if (parent_ == nullptr) return absl::OkStatus();
  absl::Status status = parent_->Change(by, own);
  if (!status.ok()) used_ -= by;
  return status;
}

absl::Status MemoryBudget::Lease::Resize(int64_t bytes) {
  WARPFOLD_RETURN_IF_ERROR(budget_->Change(bytes - bytes_, bytes_));
  bytes_ = bytes;
  return absl::OkStatus();
}

}  // namespace warpfold::core
