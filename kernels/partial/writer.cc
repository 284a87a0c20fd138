#include "kernels/partial/writer.h"

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <vector>

#include "kernels/partial/pages.h"
#include "kernels/partial/records.h"
#include "kernels/reducers/errors.h"
#include "kernels/types/status_macros.h"

namespace warpfold::partial {
namespace {

// How many words are copied from the device at a time. Each takes 20 bytes at most in a state.
constexpr int64_t kBatchWords = 1 << 15;

class ReductionWriter final : public Writer {
 public:
  ReductionWriter(const Part& part, core::Reduction& reduction)
      : reduction_(reduction),
        maps_(part.maps()),
        sizes_(TableSizes(reduction.plan())),
        codec_(reduction.plan().plan().layout),
        pages_(part.MakeHeader(reduction.plan().elements())) {}

  absl::StatusOr<std::string> Next(core::Worker& worker) override {
    while (table_ < kTables && !pages_.full()) {
      if (next_ < sizes_[table_]) {
        WARPFOLD_RETURN_IF_ERROR(table_ == kRecordTable ? CopyRecords(worker) : CopyCounts(worker));
      } else {
        ++table_;
        next_ = 0;
      }
    }
    if (table_ == kTables) pages_.End();
    return pages_.Take();
  }

 private:
  absl::Status CopyRecords(core::Worker& worker) {
    const int64_t words = reduction_.plan().plan().layout.words;
    const int64_t count = std::min(kBatchWords / words, sizes_[table_] - next_);
    batch_.resize(count * words);
    WARPFOLD_RETURN_IF_ERROR(reduction_.ReadStates(worker, next_, batch_));
    for (int64_t i = 0; i < count; ++i) {
      const auto state = std::span(batch_).subspan(i * words, words);
      pages_.AddRecord(maps_.groups.InWhole(next_++), codec_.Encode(state, maps_.positions));
    }
    return absl::OkStatus();
  }

  absl::Status CopyCounts(core::Worker& worker) {
    batch_.resize(std::min(kBatchWords, sizes_[table_] - next_));
    std::vector<core::Verdict> verdicts(batch_.size());
    WARPFOLD_RETURN_IF_ERROR(
        reduction_.Read(worker, kCountOps[table_ - 1], next_, batch_, verdicts));
    const int64_t each = sizes_[table_] / reduction_.plan().Groups(0);
    for (const uint64_t count : batch_) {
      pages_.AddCount(table_, maps_.groups.InWhole(next_ / each) * each + next_ % each, count);
      ++next_;
    }
    return absl::OkStatus();
  }

  core::Reduction& reduction_;
  const Part::Maps maps_;
  const std::array<int64_t, kTables> sizes_;
  RecordCodec codec_;
  PageWriter pages_;
  std::vector<core::Word> batch_;
  int table_ = 0;
  int64_t next_ = 0;  // In the part's own table.
};

}  // namespace

absl::StatusOr<std::string> Write(const Part& part, const core::State& state, int64_t elements) {
  if (const std::optional<int64_t> nan = state.RefusedNan()) {
    return core::NanError(part.maps().elements.InWhole(*nan));
  }
  PageWriter pages(part.MakeHeader(elements));
  pages.AddRecord(0, RecordCodec(state.plan().layout).Encode(state.words(), part.maps().positions));
  pages.End();
  return pages.Take();
}

std::unique_ptr<Writer> Writer::Create(const Part& part, core::Reduction& reduction) {
  return std::make_unique<ReductionWriter>(part, reduction);
}

}  // namespace warpfold::partial
