#include "kernels/partial/merger.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_format.h"
#include "kernels/partial/bytes.h"
#include "kernels/partial/frames.h"
#include "kernels/partial/header.h"
#include "kernels/partial/pages.h"
#include "kernels/partial/records.h"
#include "kernels/reducers/edges.h"
#include "kernels/reducers/errors.h"
#include "kernels/reducers/totals.h"
#include "kernels/types/status_macros.h"

namespace warpfold::partial {
namespace {

using core::Invalid;

// What a string holds outside itself, with the allocator's share.
int64_t HeapBytes(const std::string& text) {
  return text.capacity() > std::string().capacity() ? static_cast<int64_t>(text.capacity()) + 24
                                                    : 0;
}

// The merged tables. Groups stay encoded, which for ordinary doubles takes a twentieth of the room
// of their words.
class Tables {
 public:
  Tables(core::GroupedPlan plan, core::MemoryBudget& budget)
      : plan_(std::move(plan)),
        sizes_(TableSizes(plan_)),
        codec_(layout()),
        state_(layout().words),
        lease_(budget) {}

  const core::GroupedPlan& plan() const { return plan_; }
  int64_t size(int table) const { return sizes_[table]; }

  absl::Status Allocate() {
    int64_t bytes = core::SaturatingProduct(sizes_[kRecordTable], sizeof(std::string));
    for (int table = 1; table < kTables; ++table) {
      bytes = core::SaturatingSum(bytes, core::SaturatingProduct(sizes_[table], sizeof(uint64_t)));
    }
    WARPFOLD_RETURN_IF_ERROR(lease_.Resize(bytes));
    records_.resize(sizes_[kRecordTable]);
    for (int table = 1; table < kTables; ++table) counts_[table].resize(sizes_[table]);
    return absl::OkStatus();
  }

  // Consumes the value of an entry, and merges it.
  absl::Status Add(int table, int64_t index, ByteReader& reader, RecordCodec::Bounds bounds) {
    if (table == kRecordTable) return AddRecord(index, reader, bounds);
    const int64_t count = reader.Size(bounds.elements);
    if (count == 0) return Invalid("a histogram's count is not from 1 to the state's elements");
    counts_[table][index] += count;
    return absl::OkStatus();
  }

  void Write(int table, int64_t index, PageWriter& pages) const {
    if (table == kRecordTable) return pages.AddRecord(index, records_[index]);
    pages.AddCount(table, index, counts_[table][index]);
  }

  // Does all that can fail on the way to results.
  absl::Status PrepareResults() {
    const core::Plan& plan = plan_.plan();
    if (std::ranges::count(plan.ops, Op::kHistogramEdges) > 0 && plan.order.range) {
      WARPFOLD_RETURN_IF_ERROR(Grow((plan.order.bins + 1) * int64_t{sizeof(double)}));
      edges_ = core::Edges(*plan.order.range, plan.order.bins, layout().options.result_dtype);
    }
    if (std::ranges::count(plan.ops, Op::kSum) == 0 ||
        core::IsFloat(core::ResultType(Op::kSum, layout()))) {
      return absl::OkStatus();
    }
    for (int64_t group = 0; group < std::ssize(records_); ++group) {
      if (Finalize(Op::kSum, group).verdict != core::Verdict::kOverflow) continue;
      const bool whole = std::holds_alternative<core::Whole>(plan_.grouping());
      return core::OverflowError(layout(),
                                 whole ? "the sum" : absl::StrFormat("the sum of group %d", group));
    }
    return absl::OkStatus();
  }

  core::Outcome Result(Op op, int64_t index) {
    if (op == Op::kHistogramEdges) return core::Outcome::Float(edges_[index]);
    const auto counted = std::ranges::find(kCountOps, op);
    if (counted == kCountOps.end()) return Finalize(op, index);
    return {counts_[1 + (counted - kCountOps.begin())][index]};
  }

 private:
  const core::Layout& layout() const { return plan_.plan().layout; }

  absl::Status Grow(int64_t bytes) { return lease_.Resize(lease_.bytes() + bytes); }

  absl::Status AddRecord(int64_t group, ByteReader& reader, RecordCodec::Bounds bounds) {
    absl::StatusOr<std::string_view> record = codec_.Read(reader, bounds, state_);
    if (!record.ok()) {
      return Invalid("in group %d, %s", group, std::string(record.status().message()));
    }
    std::string& kept = records_[group];
    if (!kept.empty()) {
      codec_.MergeInto(kept, state_);
      record = codec_.Encode(state_);
    }
    if (record->size() <= kept.capacity()) {
      kept = *record;
      return absl::OkStatus();
    }
    std::string larger(*record);  // An assignment would double the capacity.
    kept.swap(larger);
    return Grow(HeapBytes(kept) - HeapBytes(larger));
  }

  core::Outcome Finalize(Op op, int64_t group) {
    std::ranges::fill(state_, 0);
    codec_.MergeInto(records_[group], state_);
    const core::QuickTotals totals{{layout(), {state_.data()}}};
    const core::Outcome outcome = core::Finalizer(layout(), totals)(op);
    if (outcome.verdict != core::Verdict::kUndecided) return outcome;
    core::Arena arena;
    return core::FinalizeExactly(op, layout(), {state_.data()}, arena);
  }

  const core::GroupedPlan plan_;
  const std::array<int64_t, kTables> sizes_;
  RecordCodec codec_;
  std::vector<core::Word> state_;  // Scratch.
  core::MemoryBudget::Lease lease_;
  std::vector<std::string> records_;
  std::array<std::vector<uint64_t>, kTables> counts_;
  std::vector<double> edges_;
};

class HostMerger final : public Merger {
 public:
  HostMerger(core::MemoryBudget& budget, MergeOptions options)
      : budget_(budget), options_(options) {}

  absl::Status Add(std::string_view bytes) override {
    absl::Status status;
    while (status.ok() && !bytes.empty()) status = AddFrame(bytes);
    if (!absl::IsInvalidArgument(status)) return status;
    return Invalid("state %d is refused: %s", states_ + 1, std::string(status.message()));
  }

  absl::Status Finish() override {
    if (frames_.midway()) return Invalid("state %d is cut short", states_ + 1);
    if (states_ == 0) return Invalid("there is no state to merge");
    if (options_.keep_state) {
      pages_ = std::make_unique<PageWriter>(merged_);
      cursor_ = {};
      return absl::OkStatus();
    }
    WARPFOLD_RETURN_IF_ERROR(merged_.CheckCover());
    return tables_->PrepareResults();
  }

  const core::GroupedPlan& plan() const override { return tables_->plan(); }

  void Read(Op op, int64_t first, std::span<uint64_t> values,
            std::span<core::Verdict> verdicts) override {
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const core::Outcome outcome = tables_->Result(op, first + i);
      values[i] = outcome.bits;
      verdicts[i] = outcome.verdict;
    }
  }

  std::string NextState() override {
    while (cursor_.table < kTables && !pages_->full()) {
      if (cursor_.next < tables_->size(cursor_.table)) {
        tables_->Write(cursor_.table, cursor_.next++, *pages_);
      } else {
        cursor_ = {.table = cursor_.table + 1};
      }
    }
    if (cursor_.table == kTables) pages_->End();
    return pages_->Take();
  }

 private:
  struct Cursor {
    int table = 0;
    int64_t next = 0;
  };

  absl::Status AddFrame(std::string_view& bytes) {
    WARPFOLD_ASSIGN_OR_RETURN(const std::optional<std::string_view> payload, frames_.Next(bytes));
    if (!payload) return absl::OkStatus();
    if (!in_body_) return AddHeader(*payload);
    if (!payload->empty()) return AddPage(*payload);
    in_body_ = false;
    ++states_;
    return absl::OkStatus();
  }

  absl::Status AddHeader(std::string_view payload) {
    WARPFOLD_ASSIGN_OR_RETURN(Header header, Header::Decode(payload));
    bounds_ = {.elements = header.covered, .positions = header.Positions()};
    cursor_ = {};
    in_body_ = true;
    if (states_ > 0) return merged_.Merge(header);

    merged_ = std::move(header);
    WARPFOLD_ASSIGN_OR_RETURN(core::GroupedPlan plan, merged_.MakePlan());
    for (const Op op : plan.plan().ops) {
      if (plan.Values(op, 0) <= options_.max_values) continue;
      return absl::ResourceExhaustedError(
          absl::StrFormat("%s of the whole has %d values, and the limit is %d (%s)",
                          std::string(core::Info(op).name), plan.Values(op, 0), options_.max_values,
                          std::string(options_.max_values_setting)));
    }
    tables_ = std::make_unique<Tables>(std::move(plan), budget_);
    return tables_->Allocate();
  }

  absl::Status AddPage(std::string_view payload) {
    if (bounds_.elements == 0) return Invalid("it has a page, but holds no elements");
    ByteReader reader(payload);
    const auto table = static_cast<int>(reader.Size(kTables - 1));
    if (!reader.ok() || table < cursor_.table) return Invalid("a page is of the wrong table");
    if (table > cursor_.table) cursor_ = {.table = table};
    do {
      const int64_t skipped = reader.Size();
      if (!reader.ok() || skipped >= tables_->size(table) - cursor_.next) {
        return Invalid("an entry lies outside its table");
      }
      cursor_.next += skipped;
      WARPFOLD_RETURN_IF_ERROR(tables_->Add(table, cursor_.next++, reader, bounds_));
    } while (!reader.rest().empty());
    return absl::OkStatus();
  }

  core::MemoryBudget& budget_;
  const MergeOptions options_;
  FrameReader frames_;
  int64_t states_ = 0;  // That have ended.
  Header merged_;
  std::unique_ptr<Tables> tables_;
  std::unique_ptr<PageWriter> pages_;

  // Of the state that is being read or written.
  bool in_body_ = false;
  RecordCodec::Bounds bounds_;
  Cursor cursor_;
};

}  // namespace

std::unique_ptr<Merger> Merger::Create(core::MemoryBudget& budget, MergeOptions options) {
  return std::make_unique<HostMerger>(budget, options);
}

}  // namespace warpfold::partial
