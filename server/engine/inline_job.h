// Serves requests that have no streamed input: a unary call, or a batch of them.

#ifndef WARPFOLD_SERVER_ENGINE_INLINE_JOB_H_
#define WARPFOLD_SERVER_ENGINE_INLINE_JOB_H_

#include <cstddef>
#include <cstdint>
#include <limits>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "server/engine/engine.h"
#include "server/engine/reduction.h"
#include "server/engine/reply.h"
#include "server/engine/request.h"
#include "server/engine/run.h"

namespace warpfold::engine {

// Add() each request, then Start(). The requests are independent: a bad one fails alone.
//
// Those that fit a state run together. Then the others run in steps, one after another, so only one
// holds memory. Those that read files follow in the same way, in waves, so few files are open.
class InlineJob final : private Work {
 public:
  static constexpr int kWave = 64;

  class Caller {
   public:
    virtual ~Caller() = default;

    // From any thread.
    virtual bool Cancelled() const = 0;

    // Called once, with an outcome for each request, or with the fault or cancellation that ended
    // them all. The job holds no memory, array or file by then. It may destroy the job.
    virtual void Complete(absl::StatusOr<std::vector<Outcome>> outcomes,
                          const Execution& execution) = 0;
  };

  // A request fails if its groups, its state or the like would take the reply beyond `reply_bytes`.
  InlineJob(Engine& engine, Caller& caller,
            int64_t reply_bytes = std::numeric_limits<int64_t>::max())
      : engine_(engine), caller_(caller), reply_bytes_(reply_bytes) {}

  // Makes room for this many requests.
  void Reserve(size_t requests);

  // An error in place of a request becomes its outcome.
  void Add(absl::StatusOr<Request> request);

  // Adds the last request again, with as many other bytes in place of those of its inline `a`. That
  // costs far less, but works only where one state serves all of `a`: if it returns false, use
  // Add().
  bool Repeat(Payload a);

  // Completes on a worker's thread, or at once if every request was refused.
  void Start() { Advance(); }

 private:
  // Each `index` is in `outcomes_`.
  struct Unopened {
    size_t index;
    Request request;
  };

  struct Tasked {
    size_t index;
    std::shared_ptr<const Reduction> reduction;
    Portion portion;
    core::State state;
  };

  struct Stepped {
    size_t index;
    std::unique_ptr<Run> run;
    bool admitted = false;
    bool ended = false;
    Reply reply = {.last = false};
  };

  void Accept(size_t index, Request request);
  void Conclude(const Tasked& tasked);
  void Settle(size_t index, Outcome outcome);
  void Advance();
  void Complete(absl::StatusOr<std::vector<Outcome>> outcomes);
  absl::Status CheckRoom(int64_t bytes) const;

  // Steps.
  absl::Status OpenWave();
  absl::Status StepFirst(core::Worker& worker);
  absl::Status Proceed(core::Worker& worker, Stepped& stepped);

  std::span<const core::BatchItem> tasks() const override { return tasks_; }
  bool Abandoned() const override { return caller_.Cancelled(); }
  void Done(const absl::Status& status, const Execution& execution) override;

  Engine& engine_;
  Caller& caller_;
  const int64_t reply_bytes_;
  std::vector<Outcome> outcomes_;
  std::list<Unopened> unopened_;
  std::vector<Tasked> tasked_;
  std::vector<core::BatchItem> tasks_;  // One for each of `tasked_`, while they run.
  std::list<Stepped> stepped_;
  int64_t unsettled_ = 0;
  int64_t used_bytes_ = 0;  // Of the reply, by the outcomes that are settled.
  Execution execution_;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_INLINE_JOB_H_
