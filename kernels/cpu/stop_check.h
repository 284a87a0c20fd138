// Lets the threads of one loop ask whether their call has been cancelled.

#ifndef WARPFOLD_KERNELS_CPU_STOP_CHECK_H_
#define WARPFOLD_KERNELS_CPU_STOP_CHECK_H_

#include <functional>
#include <mutex>

#include "absl/status/status.h"

namespace warpfold::cpu {

// Thread-safe. Once the answer is yes, it stays so.
class StopCheck {
 public:
  // The function may be empty, and must outlive this.
  explicit StopCheck(const std::function<bool()>& cancelled) : cancelled_(cancelled) {}

  bool Stopped() {
    if (!cancelled_) return false;
    const std::scoped_lock lock(mutex_);
    stopped_ = stopped_ || cancelled_();
    return stopped_;
  }

  // For when the threads have ended.
  absl::Status status() const {
    return stopped_ ? absl::CancelledError("the call was cancelled") : absl::OkStatus();
  }

 private:
  const std::function<bool()>& cancelled_;
  std::mutex mutex_;
  bool stopped_ = false;
};

}  // namespace warpfold::cpu

#endif  // WARPFOLD_KERNELS_CPU_STOP_CHECK_H_
