// Serves requests whose data is all at hand: a unary call, or a batch of them.

#ifndef WARPFOLD_SERVER_ENGINE_INLINE_JOB_H_
#define WARPFOLD_SERVER_ENGINE_INLINE_JOB_H_

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "server/engine/engine.h"
#include "server/engine/reduction.h"
#include "server/engine/request.h"

namespace warpfold::engine {

// Add() each request, then Start(). The requests are independent: a bad one fails alone.
// The whole-array requests run together. Then each grouped one is a step, so only one holds memory.
class InlineJob final : private Work {
 public:
  class Caller {
   public:
    virtual ~Caller() = default;

    virtual bool Cancelled() const = 0;

    // Called once, with an outcome for each request, or with the fault or cancellation that ended
    // them all. It may destroy the job.
    virtual void Complete(absl::StatusOr<std::vector<Outcome>> outcomes,
                          const Execution& execution) = 0;
  };

  // A grouped request fails if its results would take the reply beyond `reply_bytes`.
  explicit InlineJob(Caller& caller, int64_t reply_bytes = std::numeric_limits<int64_t>::max())
      : caller_(caller), reply_bytes_(reply_bytes) {}

  // An error in place of a request becomes its outcome.
  void Add(absl::StatusOr<Request> request);

  // Completes on a lane's thread, or at once if every request was refused.
  void Start(Engine& engine);

 private:
  struct Accepted {
    size_t index;  // In `outcomes_`.
    std::unique_ptr<Reduction> reduction;
    core::State state;
  };

  struct Grouped {
    size_t index;  // In `outcomes_`.
    std::unique_ptr<Reduction> reduction;
  };

  absl::Status Accept(Request request);
  absl::Status RunNextGrouped(core::Lane& lane);
  Outcome Run(core::Lane& lane, Reduction& reduction);
  absl::Status CheckRoom(int64_t bytes) const;

  std::span<const core::Task> tasks() const override { return tasks_; }
  bool Abandoned() const override { return caller_.Cancelled(); }
  void Done(const absl::Status& status, const Execution& execution) override;

  Caller& caller_;
  const int64_t reply_bytes_;
  Engine* engine_ = nullptr;
  std::vector<Outcome> outcomes_;
  std::vector<Accepted> accepted_;
  std::vector<core::Task> tasks_;  // One for each of `accepted_`.
  std::vector<Grouped> grouped_;
  size_t next_grouped_ = 0;
  int64_t used_bytes_ = 0;  // Of the reply, by the outcomes that are settled.
  Execution execution_;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_INLINE_JOB_H_
