// The body of a state: sparse tables, cut into pages.

#ifndef WARPFOLD_KERNELS_PARTIAL_PAGES_H_
#define WARPFOLD_KERNELS_PARTIAL_PAGES_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "kernels/partial/frames.h"
#include "kernels/partial/header.h"
#include "kernels/plan/grouping.h"
#include "warpfold/operations.h"

namespace warpfold::partial {

// Table 0 has a record for each group. Table i + 1 has a count for each value of kCountOps[i].
inline constexpr int kRecordTable = 0;
inline constexpr std::array kCountOps = {Op::kHistogram, Op::kHistogramBelow, Op::kHistogramAbove};
inline constexpr int kTables = 1 + kCountOps.size();

// How many entries each table has, empty or not. The plan's results have a known shape.
std::array<int64_t, kTables> TableSizes(const core::GroupedPlan& plan);

// Writes one state.
class PageWriter {
 public:
  explicit PageWriter(const Header& header) { frames_.Add(header.Encode()); }

  // Entries come in order of table, and then of index. Empty ones and zeros are left out.
  void AddRecord(int64_t group, std::string_view record);
  void AddCount(int table, int64_t index, uint64_t count);

  // Later calls do nothing.
  void End();

  // Whether the bytes that have not been taken are worth a message.
  bool full() const { return frames_.size() >= kPieceBytes; }
  std::string Take() { return frames_.Take(); }

 private:
  static constexpr size_t kPieceBytes = 256 << 10;

  void BeginEntry(int table, int64_t index);
  void EndPage();

  FrameWriter frames_;
  std::string page_;
  int table_ = kRecordTable;
  int64_t next_ = 0;  // The index after the table's last entry.
  bool ended_ = false;
};

}  // namespace warpfold::partial

#endif  // WARPFOLD_KERNELS_PARTIAL_PAGES_H_
