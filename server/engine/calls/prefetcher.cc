#include "server/engine/calls/prefetcher.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "kernels/backend/transfer.h"
#include "kernels/exact/portable.h"
#include "kernels/types/status_macros.h"

namespace warpfold::engine {
namespace {

// Of each array in a buffer, as the fastest kernels like it.
constexpr int64_t kAlignment = 256;

class Prefetcher final : public Fanout {
 public:
  Prefetcher(Engine& engine, const core::Arrays& arrays, const PlacedChunk& input, int64_t length,
             SliceConsumer consume)
      : device_(engine.device()),
        arrays_(arrays),
        length_(length),
        consume_(std::move(consume)),
        rest_(input),
        allowance_(engine.prefetch_budget()),
        lease_(engine.budget()) {
    for (int i = 0; i < core::Arrays::kCount; ++i) {
      const core::ArrayLayout& array = arrays[i];
      if (array.bytes == 0 || !(input.chunk.*array.data).may_wait()) continue;
      places_[i] = buffer_bytes_;
      // A slice may begin anywhere in a row.
      const int64_t bytes = (core::CeilDiv(length - 1, array.columns) + 1) * array.bytes;
      buffer_bytes_ += core::CeilDiv(bytes, kAlignment) * kAlignment;
    }
  }

  // Takes as many buffers as there is room for, up to `most`. Returns whether that is two or more.
  bool Reserve(int64_t most) {
    for (int64_t count = most; count >= 2 && buffer_bytes_ > 0; --count) {
      const int64_t bytes = count * buffer_bytes_;
      if (!allowance_.Resize(bytes).ok() || !lease_.Resize(bytes).ok()) continue;
      absl::StatusOr<std::unique_ptr<core::Buffer>> memory = device_.Allocate(bytes);
      if (!memory.ok()) return false;
      memory_ = *std::move(memory);
      ring_.resize(count);
      return true;
    }
    return false;
  }

  std::optional<Task> Next() override {
    const int64_t size = std::ssize(ring_);
    if (Entry& oldest = ring_[consumed_ % size]; std::exchange(oldest.copied, false)) {
      return Task{.action = [this, &oldest](
                                core::Worker& worker) { return consume_(worker, oldest.slice); },
                  .id = consumer_id()};
    }
    if (rest_.chunk.count == 0 || begun_ - consumed_ == size) return std::nullopt;
    const auto id = static_cast<int>(begun_++ % size);
    ring_[id].slice = rest_.Cut(arrays_, length_);
    return Task{.action = [this, id](core::Worker& worker) { return Copy(worker, id); }, .id = id};
  }

  void Done(int id) override {
    if (id == consumer_id()) {
      ++consumed_;
    } else {
      ring_[id].copied = true;
    }
  }

 private:
  struct Entry {
    PlacedChunk slice;    // While a task has the entry, only that task uses it.
    bool copied = false;  // Whether it waits to be consumed.
  };

  // A task that copies has the index of its entry.
  int consumer_id() const { return static_cast<int>(ring_.size()); }

  // Leaves the slice pointing into its buffer.
  absl::Status Copy(core::Worker& worker, int id) {
    auto& [chunk, origin] = ring_[id].slice;
    for (int i = 0; i < core::Arrays::kCount; ++i) {
      const std::optional<int64_t> place = places_[i];
      if (!place) continue;
      core::Data& data = chunk.*arrays_[i].data;
      std::byte* const to = memory_->data() + id * buffer_bytes_ + *place;
      WARPFOLD_RETURN_IF_ERROR(
          core::CopyToDevice(device_, worker, to, data, arrays_[i].Size(origin, chunk.count)));
      data = core::Data::OnDevice(to);
    }
    return absl::OkStatus();
  }

  core::Heap& device_;
  const core::Arrays arrays_;
  const int64_t length_;
  const SliceConsumer consume_;
  // Where in a buffer each array goes, if it is in a file.
  std::array<std::optional<int64_t>, core::Arrays::kCount> places_;
  int64_t buffer_bytes_ = 0;

  PlacedChunk rest_;
  std::vector<Entry> ring_;
  int64_t begun_ = 0;  // These two count slices.
  int64_t consumed_ = 0;

  core::MemoryBudget::Lease allowance_;
  core::MemoryBudget::Lease lease_;  // Before the memory, so that it outlasts that.
  std::unique_ptr<core::Buffer> memory_;
};

}  // namespace

std::unique_ptr<Fanout> NewPrefetcher(Engine& engine, const core::Arrays& arrays,
                                      const PlacedChunk& input, int64_t length,
                                      SliceConsumer consume) {
  const int readers = engine.scheduler().width();
  if (readers < 2 || input.chunk.count <= length) return nullptr;
  auto made = std::make_unique<Prefetcher>(engine, arrays, input, length, std::move(consume));
  // One more than the readers, for a slice that is early and waits its turn.
  if (made->Reserve(std::min<int64_t>(readers + 1, core::CeilDiv(input.chunk.count, length))))
    return made;
  return nullptr;
}

}  // namespace warpfold::engine
