// Serves one call whose data comes or goes in pieces, in buffers that do not grow with its length.

#ifndef WARPFOLD_SERVER_ENGINE_STREAM_JOB_H_
#define WARPFOLD_SERVER_ENGINE_STREAM_JOB_H_

#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/engine/engine.h"
#include "server/engine/reduction.h"
#include "server/engine/reply.h"
#include "server/engine/request.h"
#include "server/engine/run.h"

namespace warpfold::engine {

// The job pulls chunks into a window of slots. It reads into a free slot while workers work on the
// others, and stops reading when none is free, which slows the sender. Where a state serves the
// request, each slot has its own, so its chunks need no order and no lock; they merge at the end.
//
// Any other call is a Run. It fills the same window, but its slots go in order, as steps. Its reply
// then leaves in pieces: a worker reads the next one while the caller writes the last. Thread-safe.
class StreamJob {
 public:
  static constexpr int kWindow = 4;
  static constexpr int64_t kPieceBytes = 1 << 20;

  class Caller {
   public:
    virtual ~Caller() = default;

    // From any thread.
    virtual bool Cancelled() const = 0;

    // Asks for the next chunk. Answer with one of Push(), End() and Fail(), but not from inside
    // this call. The chunk's bytes must last until its slot is vacated or the job completes.
    virtual void Read(int slot) = 0;

    // The job is done with the slot's chunk, if it had one.
    virtual void Vacate(int /*slot*/) {}

    // Whether there is memory for one more slot than those used so far. The first is not asked for.
    // Without it, the job waits for a slot that it has used before.
    virtual bool Widen() { return true; }

    // Makes a piece of the reply ready to write. Called on a worker's thread, perhaps while the
    // piece before is being written.
    virtual absl::Status Prepare(Reply piece) = 0;

    // Sends the prepared piece. Answer with Written(), but not from inside this call.
    virtual void Write() = 0;

    // Called once, with the last piece of the reply, when no worker holds a chunk, no piece is
    // being written and the call holds no memory, array or file. No Read() follows. One may be
    // unanswered; its answer is then ignored. It may destroy the job if no answer is on its way.
    virtual void Complete(Outcome outcome, const Execution& execution) = 0;
  };

  StreamJob(Engine& engine, Caller& caller);

  // Call one of these once, first, or else Fail().
  void Start(Request request);
  void Start(std::unique_ptr<Run> run);

  void Push(const Chunk& chunk);
  void End();
  void Fail(const absl::Status& status);
  void Written(const absl::Status& status);

  // Ends the job with this error at any point, even before Start(), unless it has ended. Its memory
  // returns without a wait for any Read() or Write().
  void Abort(const absl::Status& status);

 private:
  struct Slot final : Work {
    std::span<const core::BatchItem> tasks() const override {
      return {&task, task.count > 0 ? 1U : 0U};
    }
    bool Abandoned() const override { return !job->discarding_ && job->caller_.Cancelled(); }
    void Done(const absl::Status& status, const Execution& execution) override {
      job->Release(*this, status, execution);
    }

    StreamJob* job = nullptr;
    std::optional<core::State> state;  // Once it has had a task.
    core::BatchItem task;
    Step step;  // While it waits for its turn.
  };

  using Lock = std::unique_lock<std::mutex>;

  void Release(Slot& slot, const absl::Status& status, const Execution& execution);

  // These need the lock.
  void Begin(absl::StatusOr<std::unique_ptr<Reduction>> reduction);
  void Begin(std::unique_ptr<Run> run);
  void Submit(const absl::StatusOr<Portion>& portion);
  void Enqueue(Slot& slot, Step step);
  void SubmitNextStep();
  Slot& TakeFreeSlot();
  void Free(Slot& slot);
  void Stop(const absl::Status& status);
  void ReadAhead();
  void ConcludeStates();
  void Advance(Lock lock);

  // Steps.
  Step Continuation();
  absl::Status Open(Request request);
  absl::Status ReadPiece(core::Worker& worker);
  absl::Status Discard();

  Engine& engine_;
  Caller& caller_;

  std::mutex mutex_;
  std::array<Slot, kWindow> slots_;
  std::vector<Slot*> free_;
  Slot* reading_ = nullptr;
  int running_ = 0;
  int width_ = 1;  // How many slots may be in use at once.
  bool completed_ = false;
  bool stopped_ = false;  // No more chunks are wanted.
  absl::Status status_;
  Execution execution_;

  std::unique_ptr<Reduction> reduction_;  // If its chunks are tasks.

  std::deque<Slot*> steps_;  // The first is with the engine.
  bool writing_ = false;
  bool discarding_ = false;
  // Once the job has stopped, steps change these without the lock. Others wait until none runs.
  std::unique_ptr<Run> run_;
  bool prepared_ = false;
  Reply last_piece_;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_STREAM_JOB_H_
