#include "kernels/partial/pages.h"

#include <algorithm>
#include <utility>

#include "kernels/partial/bytes.h"

namespace warpfold::partial {
namespace {

// A page ends with the entry that reaches this size. The rest of a frame is room for that entry.
constexpr size_t kPageBytes = kMaxPayloadBytes / 2;

}  // namespace

std::array<int64_t, kTables> TableSizes(const core::GroupedPlan& plan) {
  std::array<int64_t, kTables> sizes{};
  if (plan.plan().Uses(core::Method::kState)) sizes[kRecordTable] = plan.Groups(0);
  for (size_t i = 0; i < kCountOps.size(); ++i) {
    if (std::ranges::count(plan.plan().ops, kCountOps[i]) > 0) {
      sizes[i + 1] = plan.Values(kCountOps[i], 0);
    }
  }
  return sizes;
}

void PageWriter::AddRecord(int64_t group, std::string_view record) {
  if (record.empty()) return;
  BeginEntry(kRecordTable, group);
  page_.append(record);
}

void PageWriter::AddCount(int table, int64_t index, uint64_t count) {
  if (count == 0) return;
  BeginEntry(table, index);
  PutVarint(count, page_);
}

void PageWriter::End() {
  if (std::exchange(ended_, true)) return;
  EndPage();
  frames_.Add({});
}

void PageWriter::BeginEntry(int table, int64_t index) {
  if (table != table_ || page_.size() >= kPageBytes) EndPage();
  if (std::exchange(table_, table) != table) next_ = 0;
  if (page_.empty()) PutVarint(table, page_);
  PutVarint(index - std::exchange(next_, index + 1), page_);
}

void PageWriter::EndPage() {
  if (!page_.empty()) frames_.Add(page_);
  page_.clear();
}

}  // namespace warpfold::partial
