// Spreads batch items over the workers, so that several of them read a file at once.

#ifndef WARPFOLD_SERVER_ENGINE_CALLS_ITEM_SLICER_H_
#define WARPFOLD_SERVER_ENGINE_CALLS_ITEM_SLICER_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "kernels/reducers/state.h"
#include "server/engine/calls/fanout.h"
#include "server/engine/engine.h"

namespace warpfold::engine {

// Each task has states of its own, which merge into those of the items when it ends. Merging is
// exact, so the tasks need no order.
class ItemSlicer final : public Fanout {
 public:
  explicit ItemSlicer(const Engine& engine) : engine_(engine) {}

  // Call it only while nothing is pending. The items make at least one task: a single one unless
  // they are slow. They must last while they are pending, and their states until all tasks end.
  void Add(std::span<const core::BatchItem> items);

  // Whether some elements are yet to be handed out.
  bool pending() const { return pending_; }
  bool running() const { return running_ > 0; }

  std::optional<Task> Next() override;
  void Done(int id) override;

 private:
  // What a task reads and writes.
  struct Share {
    std::vector<core::BatchItem> items;
    std::deque<core::State> states;
    std::vector<core::State*> targets;  // Where each of those merges.
    bool busy = false;
  };

  void Fill(Share& share);

  const Engine& engine_;
  std::deque<Share> shares_;  // By the id of their tasks.
  int running_ = 0;

  bool pending_ = false;
  bool slow_ = false;
  int64_t bytes_ = 0;
  std::span<const core::BatchItem> items_;  // Those that are not all handed out.
  int64_t done_ = 0;                        // How many elements of the first are.
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_CALLS_ITEM_SLICER_H_
