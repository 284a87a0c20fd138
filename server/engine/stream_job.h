// Serves one request whose data arrives in chunks, in memory that does not grow with its length.

#ifndef WARPFOLD_SERVER_ENGINE_STREAM_JOB_H_
#define WARPFOLD_SERVER_ENGINE_STREAM_JOB_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/engine/engine.h"
#include "server/engine/grouped_run.h"
#include "server/engine/reduction.h"
#include "server/engine/request.h"

namespace warpfold::engine {

// The job pulls chunks into a window of slots. It reads into a free slot while lanes work on the
// others, and stops reading when none is free, which slows the sender. Each slot has a state of its
// own, so its chunks need no order and no lock; the states merge at the end.
//
// A grouped request fills the same window, but its slots run in order, as steps. Its results then
// leave in pieces: a lane reads the next one while the caller writes the last. Thread-safe.
class StreamJob {
 public:
  static constexpr int kWindow = 4;
  static constexpr int64_t kPieceBytes = 1 << 20;

  class Caller {
   public:
    virtual ~Caller() = default;

    virtual bool Cancelled() const = 0;

    // Asks for the next chunk. Answer with one of Push(), End() and Fail(), but not from inside
    // this call. The chunk's bytes must last until the same slot is asked for again.
    virtual void Read(int slot) = 0;

    // Whether there is memory for one more slot than those used so far. The first is not asked for.
    // Without it, the job waits for a slot that it has used before.
    virtual bool Widen() { return true; }

    // Makes a piece of the results ready to write. Called on a lane's thread, perhaps while the
    // piece before is being written.
    virtual absl::Status Prepare(std::span<const Result> piece) = 0;

    // Sends the prepared piece. Answer with Written(), but not from inside this call.
    virtual void Write() = 0;

    // Called once, with the last piece of the results, when no lane holds a chunk, no piece is
    // being written and the request's memory is free. No Read() follows. One may be unanswered; its
    // answer is then ignored. It may destroy the job if no answer is on its way.
    virtual void Complete(Outcome outcome, const Execution& execution) = 0;
  };

  StreamJob(Engine& engine, Caller& caller) : engine_(engine), caller_(caller) {}

  // Call once, first. An error in place of the request becomes the outcome.
  void Start(absl::StatusOr<Request> request);

  void Push(const Chunk& chunk);
  void End();
  void Fail(const absl::Status& status);
  void Written(const absl::Status& status);

  // Ends the job with this error at any point, even before Start(), unless it has ended. Its memory
  // returns without a wait for any Read() or Write().
  void Abort(const absl::Status& status);

 private:
  struct Slot final : Work {
    Slot(StreamJob& owner, int number, const core::Plan& plan)
        : job(owner), index(number), state(plan) {}

    std::span<const core::Task> tasks() const override { return {&task, task.count > 0 ? 1U : 0U}; }
    bool Abandoned() const override { return !job.discarding_ && job.caller_.Cancelled(); }
    void Done(const absl::Status& status, const Execution& execution) override {
      job.Release(*this, status, execution);
    }

    StreamJob& job;
    const int index;
    core::State state;
    core::Task task;
    Step step;  // While it waits for its turn.
  };

  using Lock = std::unique_lock<std::mutex>;

  void Release(Slot& slot, const absl::Status& status, const Execution& execution);

  // These need the lock.
  void Submit(const absl::StatusOr<Part>& part);
  void Enqueue(Slot& slot, Step step);
  void SubmitNextStep();
  Slot& TakeFreeSlot();
  void Stop(const absl::Status& status);
  void Advance(Lock lock);

  // Steps.
  absl::Status ReadPiece(core::Lane& lane);
  absl::Status Discard();

  Outcome LastPiece();

  Engine& engine_;
  Caller& caller_;

  std::mutex mutex_;
  std::unique_ptr<Reduction> reduction_;
  std::deque<Slot> slots_;
  std::vector<Slot*> free_;  // A stack, so that a slow sender reuses one warm buffer.
  Slot* reading_ = nullptr;
  int running_ = 0;
  int width_ = 1;  // How many slots may be in use at once.
  bool completed_ = false;
  bool stopped_ = false;  // No more chunks are wanted.
  absl::Status status_;
  Execution execution_;

  // For a grouped request.
  std::deque<Slot*> steps_;  // The first is with the engine.
  bool writing_ = false;
  bool discarding_ = false;
  // Once the job has stopped, steps change these without the lock. Others wait until none runs.
  std::unique_ptr<GroupedRun> grouped_;
  bool prepared_ = false;
  std::vector<Result> last_piece_;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_STREAM_JOB_H_
