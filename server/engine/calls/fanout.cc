#include "server/engine/calls/fanout.h"

#include <algorithm>
#include <utility>

namespace warpfold::engine {
namespace {

class EvenSlices final : public Fanout {
 public:
  EvenSlices(int64_t total, int64_t length, int width, SliceAction action)
      : total_(total), length_(length), room_(width), action_(std::move(action)) {}

  std::optional<Task> Next() override {
    if (room_ == 0 || next_ == total_) return std::nullopt;
    --room_;
    const int64_t count = std::min(length_, total_ - next_);
    const int64_t first = std::exchange(next_, next_ + count);
    return Task{.action = [this, first, count](core::Worker& worker) {
      return action_(worker, first, count);
    }};
  }

  void Done(int /*id*/) override { ++room_; }

 private:
  const int64_t total_;
  const int64_t length_;
  int room_;  // For more tasks.
  const SliceAction action_;
  int64_t next_ = 0;
};

}  // namespace

std::unique_ptr<Fanout> EachSlice(int64_t total, int64_t length, int width, SliceAction action) {
  return std::make_unique<EvenSlices>(total, length, width, std::move(action));
}

}  // namespace warpfold::engine
