#include "server/engine/sweep.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <span>
#include <vector>

namespace warpfold::engine {
namespace {

// Less room than this in a slice is not worth filling.
constexpr double kCrumb = 1.0 / 16;

// Hands the tasks out from first element to last. It deletes itself when the work is done.
class Sweeper {
 public:
  Sweeper(Engine& engine, Work& work) : engine_(engine), work_(work), tasks_(work.tasks()) {}

  void Start() {
    const std::lock_guard lock(mutex_);
    do {
      Fill(hands_.emplace_back(*this));
      engine_.SubmitSlice(hands_.back());
    } while (++running_ < engine_.workers() - 1 && next_ < tasks_.size());
  }

 private:
  // Takes one slice after another to the workers. It has states of its own, since other hands may
  // have slices of the same task.
  struct Hand final : Work {
    explicit Hand(Sweeper& owner) : sweeper(owner) {}

    std::span<const core::BatchItem> tasks() const override { return slice; }
    bool Abandoned() const override { return sweeper.work_.Abandoned(); }
    void Done(const absl::Status& status, const Execution& execution) override {
      sweeper.Return(*this, status, execution);
    }

    Sweeper& sweeper;
    std::vector<core::BatchItem> slice;
    std::deque<core::State> states;
    std::vector<core::State*> targets;  // Where each of those merges.
  };

  // Needs the lock.
  void Fill(Hand& hand) {
    hand.slice.clear();
    hand.states.clear();
    hand.targets.clear();
    for (double room = 1; room > kCrumb && next_ < tasks_.size();) {
      const core::BatchItem& task = tasks_[next_];
      // After a NaN that is refused, the rest cannot matter.
      if (done_ < task.count && task.state->CheckNan().ok()) {
        const core::Arrays arrays(task.layout());
        const core::Chunk rest = arrays.Slice(task.chunk(), task.origin, done_, task.count);
        const int64_t count = engine_.slices().Length(arrays, rest, room);
        hand.slice.push_back({.state = &hand.states.emplace_back(task.state->plan()),
                              .a = rest.a,
                              .b = rest.b,
                              .count = count,
                              .origin = task.origin + done_,
                              .filter = rest.filter});
        hand.targets.push_back(task.state);
        room -= static_cast<double>(count) * engine_.slices().Share(arrays, rest);
        done_ += count;
        if (done_ < task.count) return;
      }
      ++next_;
      done_ = 0;
    }
  }

  void Return(Hand& hand, const absl::Status& status, const Execution& execution) {
    std::unique_lock lock(mutex_);
    execution_.Add(execution);
    status_.Update(status);
    if (status_.ok()) {
      for (size_t i = 0; i < hand.targets.size(); ++i) {
        hand.targets[i]->Merge(hand.states[i].words());
      }
      Fill(hand);
      if (!hand.slice.empty()) return engine_.SubmitSlice(hand);
    }
    if (--running_ > 0) return;
    lock.unlock();
    work_.Done(status_, execution_);
    delete this;
  }

  Engine& engine_;
  Work& work_;
  const std::span<const core::BatchItem> tasks_;

  std::mutex mutex_;
  std::deque<Hand> hands_;
  int running_ = 0;
  size_t next_ = 0;   // The first task that is not all handed out.
  int64_t done_ = 0;  // How many of its elements are.
  absl::Status status_;
  Execution execution_;
};

}  // namespace

void Sweep(Engine& engine, Work& work) { (new Sweeper(engine, work))->Start(); }

}  // namespace warpfold::engine
