// One call's use of a worker, with the device memory that it needs until then.

#ifndef WARPFOLD_KERNELS_ORDER_WORKSPACE_H_
#define WARPFOLD_KERNELS_ORDER_WORKSPACE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/backend/backend.h"
#include "kernels/backend/passes/map_function.h"
#include "kernels/backend/passes/sweeps.h"
#include "kernels/backend/worker.h"
#include "kernels/types/status_macros.h"

namespace warpfold::core {

// The caller's lease must cover what it allocates.
class Workspace {
 public:
  // `cancelled` and `waits` are as in ReductionOptions.
  Workspace(Heap& heap, Worker& worker, std::function<bool()> cancelled = {}, bool waits = true)
      : heap_(heap), worker_(worker), cancelled_(std::move(cancelled)), waits_(waits) {}
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  // After a failure, the device may still be using the memory.
  ~Workspace() {
    if (waits_) worker_.Wait().IgnoreError();
  }

  Worker& worker() { return worker_; }
  const GroupTuning& tuning() const { return heap_.info().groups; }

  // Call it before each pass over the data. If the caller may cancel, it waits for the pass before.
  absl::Status Proceed() {
    if (!cancelled_) return absl::OkStatus();
    WARPFOLD_RETURN_IF_ERROR(worker_.Wait());
    return cancelled_() ? absl::CancelledError("the call was cancelled") : absl::OkStatus();
  }

  absl::Status Sweep(const Members& members, const SweepVisitor& visitor, Counters counters) {
    WARPFOLD_RETURN_IF_ERROR(Proceed());
    return worker_.Sweep(members, visitor, counters);
  }

  absl::Status Map(const MapFunction& function, int64_t count) {
    WARPFOLD_RETURN_IF_ERROR(Proceed());
    return worker_.Map(function, count);
  }

  template <class T>
  absl::StatusOr<T*> New(int64_t count) {
    WARPFOLD_ASSIGN_OR_RETURN(buffers_.emplace_back(), heap_.Allocate(count * int64_t{sizeof(T)}));
    return reinterpret_cast<T*>(buffers_.back()->data());
  }

  template <class T>
  absl::StatusOr<T*> NewZeroed(int64_t count = 1) {
    WARPFOLD_ASSIGN_OR_RETURN(T* const zeros, New<T>(count));
    WARPFOLD_RETURN_IF_ERROR(worker_.Zero(zeros, count * int64_t{sizeof(T)}));
    return zeros;
  }

  template <class T>
  absl::StatusOr<const T*> NewCopy(const std::vector<T>& values) {
    WARPFOLD_ASSIGN_OR_RETURN(T* const copy, New<T>(std::ssize(values)));
    WARPFOLD_RETURN_IF_ERROR(worker_.Fetch(copy, values.data(), values.size() * sizeof(T)));
    return copy;
  }

  template <class T>
  absl::StatusOr<T> Get(const T* on_device) {
    T value;
    WARPFOLD_RETURN_IF_ERROR(worker_.Fetch(&value, on_device, sizeof(T)));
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

  // Sorts the work's list by its keys, of which none is above `greatest`.
  absl::Status Sort(SortWork& work, uint64_t greatest) {
    WARPFOLD_RETURN_IF_ERROR(Proceed());
    return worker_.Sort(work, BitWidth(greatest | 1));
  }

  // Labels the list first.
  absl::Status Sort(SortWork& work, Label label, uint64_t greatest) {
    label.list = work.list;
    WARPFOLD_RETURN_IF_ERROR(Map(label, work.list.count));
    return Sort(work, greatest);
  }

 private:
  Heap& heap_;
  Worker& worker_;
  const std::function<bool()> cancelled_;
  const bool waits_;
  std::vector<std::unique_ptr<Buffer>> buffers_;
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_ORDER_WORKSPACE_H_
