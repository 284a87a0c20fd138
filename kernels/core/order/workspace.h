// One call's use of a lane, with the device memory that it needs until then.

#ifndef WARPFOLD_KERNELS_CORE_ORDER_WORKSPACE_H_
#define WARPFOLD_KERNELS_CORE_ORDER_WORKSPACE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/core/backend.h"
#include "kernels/core/group_kernels.h"
#include "kernels/core/order/kernels.h"
#include "kernels/core/status_macros.h"

namespace warpfold::core {

// The caller's lease must cover what it allocates.
class Workspace {
 public:
  Workspace(Backend& backend, Lane& lane)
      : backend_(backend), lane_(lane), kernels_(lane.groups()) {}
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  // After a failure, the device may still be using the memory.
  ~Workspace() { kernels_.Wait().IgnoreError(); }

  Lane& lane() { return lane_; }
  GroupKernels& kernels() { return kernels_; }
  OrderKernels& order() { return kernels_.order(); }

  template <class T>
  absl::StatusOr<T*> New(int64_t count) {
    WARPFOLD_ASSIGN_OR_RETURN(buffers_.emplace_back(),
                              backend_.Allocate(count * int64_t{sizeof(T)}));
    return reinterpret_cast<T*>(buffers_.back()->data());
  }

  template <class T>
  absl::StatusOr<T*> NewZeroed(int64_t count = 1) {
    WARPFOLD_ASSIGN_OR_RETURN(T* const zeros, New<T>(count));
    WARPFOLD_RETURN_IF_ERROR(kernels_.Zero(zeros, count * int64_t{sizeof(T)}));
    return zeros;
  }

  template <class T>
  absl::StatusOr<const T*> NewCopy(const std::vector<T>& values) {
    WARPFOLD_ASSIGN_OR_RETURN(T* const copy, New<T>(std::ssize(values)));
    WARPFOLD_RETURN_IF_ERROR(kernels_.Fetch(copy, values.data(), values.size() * sizeof(T)));
    return copy;
  }

  template <class T>
  absl::StatusOr<T> Get(const T* on_device) {
    T value;
    WARPFOLD_RETURN_IF_ERROR(kernels_.Fetch(&value, on_device, sizeof(T)));
    return value;
  }

  static int64_t SortBytes(int64_t count) {
    return SaturatingSum(SaturatingProduct(count, 4 * sizeof(uint64_t)),
                         SortWork::TempBytes(count));
  }

  absl::StatusOr<SortWork> NewSort(int64_t count) {
    WARPFOLD_ASSIGN_OR_RETURN(auto* const words, New<uint64_t>(4 * count));
    WARPFOLD_ASSIGN_OR_RETURN(auto* const temp, New<std::byte>(SortWork::TempBytes(count)));
    return SortWork{
        {words, words + count, count}, {words + 2 * count, words + 3 * count, count}, temp};
  }

  // Labels the work's list, and sorts it by those keys, of which none is above `greatest`.
  absl::Status Sort(SortWork& work, Label label, uint64_t greatest) {
    label.list = work.list;
    WARPFOLD_RETURN_IF_ERROR(order().Map(label, work.list.count));
    return order().Sort(work, BitWidth(greatest | 1));
  }

 private:
  Backend& backend_;
  Lane& lane_;
  GroupKernels& kernels_;
  std::vector<std::unique_ptr<Buffer>> buffers_;
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_CORE_ORDER_WORKSPACE_H_
