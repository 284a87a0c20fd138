#include "server/engine/calls/fanout.h"

#include <algorithm>
#include <utility>

namespace warpfold::engine {
namespace {

class EvenSlices final : public Fanout {
 public:
  EvenSlices(const Scheduler& scheduler, int64_t total, int64_t length, SliceAction action)
      : scheduler_(scheduler), total_(total), length_(length), action_(std::move(action)) {}

  std::optional<Task> Next() override {
    if (running_ >= scheduler_.width() || next_ == total_) return std::nullopt;
    ++running_;
    const int64_t count = std::min(length_, total_ - next_);
    const int64_t first = std::exchange(next_, next_ + count);
    return Task{.action = [this, first, count](core::Worker& worker) {
      return action_(worker, first, count);
    }};
  }

  void Done(int /*id*/) override { --running_; }

 private:
  const Scheduler& scheduler_;
  const int64_t total_;
  const int64_t length_;
  const SliceAction action_;
  int running_ = 0;
  int64_t next_ = 0;
};

}  // namespace

std::unique_ptr<Fanout> EachSlice(const Scheduler& scheduler, int64_t total, int64_t length,
                                  SliceAction action) {
  return std::make_unique<EvenSlices>(scheduler, total, length, std::move(action));
}

}  // namespace warpfold::engine
