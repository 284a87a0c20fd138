#include "server/engine/calls/item_slicer.h"

#include <algorithm>

#include "server/engine/inputs/input_cursor.h"

namespace warpfold::engine {
namespace {

// Less room than this in a slice is not worth filling.
constexpr double kCrumb = 1.0 / 16;

}  // namespace

void ItemSlicer::Add(std::span<const core::BatchItem> items) {
  items_ = items;
  const Task all = engine_.slices().Weigh(items);
  slow_ = all.pace != Pace::kQuick;
  bytes_ = all.bytes;
  pending_ = true;
}

std::optional<Task> ItemSlicer::Next() {
  if (!pending_ || (slow_ && running_ >= engine_.scheduler().width())) return std::nullopt;
  const auto id =
      static_cast<int>(std::ranges::find(shares_, false, &Share::busy) - shares_.begin());
  Share& share = id < std::ssize(shares_) ? shares_[id] : shares_.emplace_back();
  Fill(share);
  share.busy = true;
  ++running_;
  pending_ = !items_.empty();
  return Task{
      .items = share.items, .bytes = bytes_, .pace = slow_ ? Pace::kSlow : Pace::kQuick, .id = id};
}

void ItemSlicer::Fill(Share& share) {
  const SliceSizes& slices = engine_.slices();
  for (double room = 1; room > kCrumb && !items_.empty(); items_ = items_.subspan(1), done_ = 0) {
    const core::BatchItem& item = items_.front();
    // After a NaN that is refused, the rest cannot matter.
    if (item.count == 0 || item.state->RefusedNan()) continue;
    const core::Arrays arrays(item.layout());
    PlacedChunk slice = {arrays.Slice(item.chunk(), item.origin, done_, item.count),
                         item.origin + done_};
    if (slow_) {
      slice.chunk.count = slices.Length(arrays, slice.chunk, room);
      room -= static_cast<double>(slice.chunk.count) * slices.Share(arrays, slice.chunk);
    }
    share.items.push_back(slice.ItemFor(&share.states.emplace_back(item.state->plan())));
    share.targets.push_back(item.state);
    done_ += slice.chunk.count;
    if (done_ < item.count) return;
  }
}

void ItemSlicer::Done(int id) {
  Share& share = shares_[id];
  for (size_t i = 0; i < share.targets.size(); ++i)
    share.targets[i]->Merge(share.states[i].words());
  share.items.clear();
  share.states.clear();
  share.targets.clear();
  share.busy = false;
  --running_;
}

}  // namespace warpfold::engine
