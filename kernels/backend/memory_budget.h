// A bound on the device memory that requests may hold at once.

#ifndef WARPFOLD_KERNELS_BACKEND_MEMORY_BUDGET_H_
#define WARPFOLD_KERNELS_BACKEND_MEMORY_BUDGET_H_

#include <atomic>
#include <cstdint>
#include <string_view>
#include <utility>

#include "absl/status/status.h"

namespace warpfold::core {

// Thread-safe. It must outlive its leases.
class MemoryBudget {
 public:
  // A share of the budget, which returns to it when the lease ends. Not thread-safe.
  class Lease {
   public:
    explicit Lease(MemoryBudget& budget) : budget_(&budget) {}
    Lease(Lease&& other) noexcept
        : budget_(other.budget_), bytes_(std::exchange(other.bytes_, 0)) {}
    ~Lease() { budget_->Change(-bytes_, 0).IgnoreError(); }  // Shrinking cannot fail.

    int64_t bytes() const { return bytes_; }

    // Never waits. Fails with RESOURCE_EXHAUSTED if that can never fit, or UNAVAILABLE if other
    // leases are in the way. It then names the size and the limit, and leaves the lease as it was.
    absl::Status Resize(int64_t bytes);

   private:
    MemoryBudget* budget_;
    int64_t bytes_ = 0;
  };

  // A refusal ends by naming `setting`, which is what sets the limit. The text must outlive it.
  //
  // The last `reserve` bytes are kept for small requests, which are those that fit both them and 8
  // MiB. A larger request takes any only if it could not fit otherwise, even alone.
  explicit MemoryBudget(int64_t limit, std::string_view setting = {}, int64_t reserve = 0)
      : limit_(limit), setting_(setting), reserve_(reserve) {}

  // One request's share of another budget, for a request that has several leases. A refusal then
  // judges and names them together.
  explicit MemoryBudget(MemoryBudget* parent)
      : limit_(parent->limit()), setting_(parent->setting_), parent_(parent) {}

  int64_t limit() const { return limit_; }
  int64_t used() const { return used_; }

  // What is leased already stays so.
  void set_limit(int64_t limit) { limit_ = limit; }

  // If the status is a refusal for lack of this budget's room: how many bytes other leases would
  // have had to return. Otherwise 0.
  int64_t Missing(const absl::Status& status) const;

  // Makes the status such a refusal.
  absl::Status MarkMissing(absl::Status status, int64_t bytes) const;

 private:
  // Grows or shrinks a use that is `own` bytes now.
  absl::Status Change(int64_t by, int64_t own);

  absl::Status Refusal(int64_t bytes, int64_t others, int64_t most) const;

  std::atomic<int64_t> limit_;
  const std::string_view setting_;
  const int64_t reserve_ = 0;
  MemoryBudget* const parent_ = nullptr;
  std::atomic<int64_t> used_ = 0;
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_BACKEND_MEMORY_BUDGET_H_
