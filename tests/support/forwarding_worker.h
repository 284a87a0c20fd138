// A worker that passes every call on to another, for tests that watch or break some of them.

#ifndef WARPFOLD_TESTS_SUPPORT_FORWARDING_WORKER_H_
#define WARPFOLD_TESTS_SUPPORT_FORWARDING_WORKER_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <utility>

#include "kernels/backend/worker.h"

namespace warpfold::test {

class ForwardingWorker : public core::Worker {
 public:
  explicit ForwardingWorker(std::unique_ptr<core::Worker> inner) : inner_(std::move(inner)) {}

  void Watch(const std::function<bool()>* cancelled) override { inner_->Watch(cancelled); }
  void SetUrgent(bool urgent) override { inner_->SetUrgent(urgent); }
  absl::StatusOr<const std::byte*> Stage(core::Data data, int64_t bytes) override {
    return inner_->Stage(data, bytes);
  }
  absl::Status Zero(void* on_device, int64_t bytes) override {
    return inner_->Zero(on_device, bytes);
  }
  absl::Status Copy(void* to, const void* from, int64_t bytes) override {
    return inner_->Copy(to, from, bytes);
  }
  absl::Status ReduceWhole(const core::WholeWork& work) override {
    return inner_->ReduceWhole(work);
  }
  absl::Status ReducePieces(const core::PieceWork& work) override {
    return inner_->ReducePieces(work);
  }
  absl::Status ReduceStrips(const core::StripWork& work) override {
    return inner_->ReduceStrips(work);
  }
  absl::Status Scatter(const core::ScatterWork& work) override { return inner_->Scatter(work); }
  absl::Status ReduceCells(const core::CellWork& work) override {
    return inner_->ReduceCells(work);
  }
  absl::Status RankCells(const core::CellRanks& work) override { return inner_->RankCells(work); }
  absl::Status SortKeys(const core::KeySort& work) override { return inner_->SortKeys(work); }
  absl::Status Carry(const core::Layout& layout, const core::Table& table) override {
    return inner_->Carry(layout, table);
  }
  absl::Status Finalize(const core::TableWork& work) override { return inner_->Finalize(work); }
  absl::Status Sweep(const core::Members& members, const core::SweepVisitor& visitor,
                     const core::Counters& counters) override {
    return inner_->Sweep(members, visitor, counters);
  }
  absl::Status Map(const core::MapFunction& function, int64_t count) override {
    return inner_->Map(function, count);
  }
  absl::Status Sort(core::SortWork& work, int bits) override { return inner_->Sort(work, bits); }
  absl::Status Wait() override { return inner_->Wait(); }
  absl::StatusOr<core::BatchStats> ReduceBatch(std::span<const core::BatchItem> items) override {
    return inner_->ReduceBatch(items);
  }

 protected:
  core::Worker& inner() const { return *inner_; }

 private:
  std::unique_ptr<core::Worker> inner_;
};

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_SUPPORT_FORWARDING_WORKER_H_
