// How much of a large input a worker takes at a time. Between two slices, other work gets its turn
// and a call can be cancelled.

#ifndef WARPFOLD_SERVER_ENGINE_SCHEDULING_SLICE_SIZES_H_
#define WARPFOLD_SERVER_ENGINE_SCHEDULING_SLICE_SIZES_H_

#include <algorithm>
#include <cstdint>
#include <span>

#include "kernels/backend/chunk.h"
#include "server/engine/scheduling/task.h"

namespace warpfold::engine {

// Each takes some milliseconds.
struct SliceSizes {
  int64_t outside_bytes = 16 << 20;  // From a file or a message.
  int64_t resident_bytes = 0;        // For an engine, 0 is 4 GiB on a GPU and 64 MiB on the CPU.

  bool on_cpu = false;  // There, the time of a byte grows with the size of the state that takes it.

  int64_t Bytes(core::Data data) const { return data.on_device() ? resident_bytes : outside_bytes; }

  // What some work costs is given as the bytes that a plain sum reads in the same time. Work that
  // sorts or selects costs about kOrderCost times its bytes, and a result kValueCost.
  static constexpr int64_t kSmallCost = 2 << 20;
  static constexpr int64_t kOrderCost = 64;
  static constexpr int64_t kValueCost = 256;

  // The pace of such work, if it is not cut into slices.
  Pace PaceOf(double cost) const {
    if (cost <= kSmallCost) return Pace::kQuick;
    return cost <= static_cast<double>(resident_bytes) ? Pace::kSlow : Pace::kLong;
  }

  // One task for all the items. It is slow if they are large or read files, and then wants slices.
  Task Weigh(std::span<const core::BatchItem> items) const {
    Task task = {.items = items};
    constexpr int64_t kQuickCpuWords = 1 << 24;  // As in a sum of about 2 MiB of f64.
    bool slow = false;
    int64_t words_read = 0;  // Each element counts once for each word of its state.
    for (const core::BatchItem& item : items) {
      const core::Arrays arrays(item.layout());
      for (int i = 0; i < core::Arrays::kCount; ++i) {
        task.bytes = core::SaturatingSum(task.bytes, arrays[i].Size(item.origin, item.count));
      }
      words_read =
          core::SaturatingSum(words_read, core::SaturatingProduct(item.count, item.layout().words));
      slow |= item.a.may_wait() || item.b.may_wait() || item.filter.may_wait();
    }
    slow |= task.bytes > outside_bytes || (on_cpu && words_read > kQuickCpuWords);
    if (!slow) task.pace = Pace::kQuick;
    return task;
  }

  // The part of a slice that one of the chunk's elements takes.
  double Share(const core::Arrays& arrays, const core::Chunk& chunk) const {
    double share = 0;
    for (int i = 0; i < core::Arrays::kCount; ++i) {
      const core::ArrayLayout& array = arrays[i];
      share += static_cast<double>(array.bytes) / static_cast<double>(array.columns) /
               static_cast<double>(Bytes(chunk.*array.data));
    }
    return share;
  }

  // How many of the chunk's elements fit this part of a slice: at least one, if it has any.
  int64_t Length(const core::Arrays& arrays, const core::Chunk& chunk, double part = 1) const {
    constexpr int64_t kGranule = 4096;  // Keeps the next slice as well aligned as this one.
    const double fitting = part / Share(arrays, chunk);
    if (fitting >= static_cast<double>(chunk.count)) return chunk.count;
    const auto length = static_cast<int64_t>(fitting);
    return length > kGranule ? length - length % kGranule : std::max<int64_t>(length, 1);
  }
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_SCHEDULING_SLICE_SIZES_H_
