// One pass over the rows gives each a slot, and lists a leader for each slot that is in use. Only
// the leaders are sorted. Which row leads a group is a race, but nothing that follows depends on
// it.

#include "kernels/table/groups.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <random>

#include "kernels/backend/passes/map_function.h"

namespace warpfold::table {
namespace {

// Keys are packed if that takes no more slots than there are rows, within these bounds.
constexpr int64_t kFewSlots = 1 << 12;
constexpr int64_t kMostPackedSlots = 1 << 24;

// The first hash table fits a GPU's cache. It is at most half full, or else it is made again.
constexpr int64_t kFirstHashedSlots = 1 << 22;
constexpr int64_t kHashGrowth = 8;

// The digits of the keys, and how many slots those make, or INT64_MAX.
int64_t ChooseDigits(std::span<const Column> keys, std::vector<core::KeyColumn>& digits) {
  int64_t slots = 1;
  for (const Column& key : keys) {
    const auto span =
        static_cast<int64_t>(std::min<uint64_t>(key.high - key.low, kMostPackedSlots));
    const int64_t radix = span + (key.view.valid != nullptr ? 2 : 1);
    digits.push_back({key.view, key.low, static_cast<uint32_t>(radix)});
    digits.back().column.ranks = nullptr;  // Only the order needs them.
    slots = core::SaturatingProduct(slots, radix);
  }
  return slots;
}

// If the key's own values can serve as the numbers of slots: how many there are.
std::optional<int64_t> OwnSlots(const Column& key, int64_t most) {
  const DType dtype = key.view.dtype;
  if ((dtype != DType::kI32 && dtype != DType::kU32) || key.view.valid != nullptr) {
    return std::nullopt;
  }
  const uint64_t zero = dtype == DType::kI32 ? core::CodeOfSigned(0) : 0;
  const auto slots = static_cast<int64_t>(key.high - zero) + 1;
  // Far from zero, most of them would be empty.
  const bool suits = key.low >= zero && slots <= most && key.low - zero <= key.high - key.low + 1;
  return suits ? std::optional(slots) : std::nullopt;
}

class GroupFinder {
 public:
  GroupFinder(const Context& context, core::Worker& worker, Scratch& scratch, int64_t rows,
              const uint8_t* kept)
      : context_(context),
        worker_(worker),
        scratch_(scratch),
        table_memory_(context),
        groups_{.rows = rows, .kept = kept},
        pass_{.rows = rows, .kept = kept} {}

  absl::StatusOr<Groups> Find(std::span<const Column> keys) {
    std::vector<core::KeyColumn> digits;
    const int64_t most = std::clamp(groups_.rows, kFewSlots, kMostPackedSlots);
    int64_t slots = ChooseDigits(keys, digits);
    const std::optional<int64_t> own = keys.size() == 1 ? OwnSlots(keys[0], most) : std::nullopt;
    if (own) {
      slots = *own;
      digits[0].low = keys[0].high - (slots - 1);
      groups_.slot_of_row = reinterpret_cast<const uint32_t*>(keys[0].view.values);
    } else {
      WARPFOLD_ASSIGN_OR_RETURN(pass_.slot_of_row, scratch_.New<uint32_t>(groups_.rows));
      groups_.slot_of_row = pass_.slot_of_row;
    }
    pass_.key_count = static_cast<int>(digits.size());
    WARPFOLD_ASSIGN_OR_RETURN(pass_.keys, scratch_.NewCopy(worker_, digits));

    const bool packs = slots <= most;
    WARPFOLD_RETURN_IF_ERROR(packs ? Pack(slots) : Hash());
    if (groups_.count == 0) return groups_;
    WARPFOLD_RETURN_IF_ERROR(SortLeaders(keys));
    // A reduction keeps a state and a result for every slot.
    const bool dense = packs && slots <= 2 * groups_.count + 256;
    WARPFOLD_RETURN_IF_ERROR(dense ? FetchSlots() : Renumber());
    return std::move(groups_);
  }

 private:
  absl::Status NewTable(int64_t slots, int64_t room) {
    table_memory_.Clear();
    groups_.slots = slots;
    core::SlotTable& table = pass_.table;
    table.room = room;
    WARPFOLD_ASSIGN_OR_RETURN(table.leaders, table_memory_.New<uint64_t>(room));
    const int64_t words = 1 + core::CeilDiv<int64_t>(slots, 2);
    WARPFOLD_ASSIGN_OR_RETURN(table.claimed, table_memory_.New<uint64_t>(words));
    table.slots = reinterpret_cast<uint32_t*>(table.claimed + 1);
    return worker_.Then(worker_.Zero(table.claimed, words * int64_t{sizeof(uint64_t)}));
  }

  // It always waits for the device, which may have earlier work on the table.
  absl::Status Claim(const core::MapFunction& function, int64_t count) {
    absl::Status status = worker_.Map(function, count);
    status.Update(worker_.Fetch(&groups_.count, pass_.table.claimed, sizeof groups_.count));
    return status;
  }

  absl::Status Pack(int64_t slots) {
    WARPFOLD_RETURN_IF_ERROR(NewTable(slots, std::min(slots, groups_.rows)));
    const auto runs = core::CeilDiv<int64_t>(groups_.rows, core::RowRun::kRows);
    // A few rows go ahead, so that all of a GPU's threads do not race for the same few slots.
    constexpr int64_t kRunsAhead = 1024;
    WARPFOLD_RETURN_IF_ERROR(context_.Proceed());
    absl::Status status;
    if (runs > kRunsAhead) status = worker_.Map(core::PackKeys{pass_}, kRunsAhead);
    status.Update(Claim(core::PackKeys{pass_}, runs));
    return status;
  }

  absl::Status Hash() {
    const auto enough = static_cast<int64_t>(2 * std::bit_ceil<uint64_t>(groups_.rows));
    std::random_device entropy;
    const uint64_t seed = std::uniform_int_distribution<uint64_t>()(entropy);
    for (int64_t slots = std::min(enough, kFirstHashedSlots);;
         slots = std::min(enough, slots * kHashGrowth)) {
      const int64_t room = std::min(slots / 2, groups_.rows);
      WARPFOLD_RETURN_IF_ERROR(NewTable(slots, room));
      core::HashKeys hash{pass_, 0, static_cast<uint32_t>(slots - 1), seed};
      // The steps start small, so that little is wasted on a table that overflows.
      for (groups_.count = 0; hash.first < groups_.rows && groups_.count <= room;) {
        const int64_t step = std::min(
            {groups_.rows - hash.first, std::max(slots * 3 / 4, hash.first), context_.slice_rows});
        WARPFOLD_RETURN_IF_ERROR(context_.Proceed());
        WARPFOLD_RETURN_IF_ERROR(Claim(hash, step));
        hash.first += step;
      }
      if (groups_.count <= room) return absl::OkStatus();
    }
  }

  absl::Status SortLeaders(std::span<const Column> keys) {
    WARPFOLD_ASSIGN_OR_RETURN(
        const uint64_t* const sorted,
        SortRows(context_, worker_, table_memory_, keys, pass_.table.leaders, groups_.count));
    WARPFOLD_ASSIGN_OR_RETURN(auto* const leaders, scratch_.New<uint64_t>(groups_.count));
    groups_.leaders = leaders;
    return worker_.Then(worker_.Copy(leaders, sorted, groups_.count * int64_t{sizeof(uint64_t)}));
  }

  absl::Status FetchSlots() {
    groups_.slot_of_group.resize(groups_.count);
    return FetchRows(context_, worker_, groups_.slot_of_row, sizeof(uint32_t), groups_.leaders,
                     std::as_writable_bytes(std::span(groups_.slot_of_group)));
  }

  // Gives each group the slot of its own number.
  absl::Status Renumber() {
    uint32_t* const numbers = pass_.table.slots;
    WARPFOLD_RETURN_IF_ERROR(context_.Map(
        worker_, core::NumberGroups{groups_.leaders, groups_.slot_of_row, numbers}, groups_.count));
    core::Renumber renumber{groups_.slot_of_row, numbers, groups_.kept, pass_.slot_of_row};
    if (renumber.to == nullptr) {
      WARPFOLD_ASSIGN_OR_RETURN(renumber.to, scratch_.New<uint32_t>(groups_.rows));
    }
    groups_.slot_of_row = renumber.to;
    groups_.slots = groups_.count;
    return context_.Map(worker_, renumber, groups_.rows);
  }

  const Context& context_;
  core::Worker& worker_;
  Scratch& scratch_;
  Scratch table_memory_;
  Groups groups_;
  core::KeyedRows pass_;
};

}  // namespace

absl::StatusOr<Groups> FindGroups(const Context& context, core::Worker& worker, Scratch& scratch,
                                  std::span<const Column> keys, int64_t rows, const uint8_t* kept) {
  if (keys.empty()) return Groups{.rows = rows, .kept = kept};
  if (rows == 0) return Groups{.count = 0};
  return GroupFinder(context, worker, scratch, rows, kept).Find(keys);
}

}  // namespace warpfold::table
