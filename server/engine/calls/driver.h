// Takes one call from its start to its end, whatever its method.

#ifndef WARPFOLD_SERVER_ENGINE_CALLS_DRIVER_H_
#define WARPFOLD_SERVER_ENGINE_CALLS_DRIVER_H_

#include <array>
#include <atomic>
#include <forward_list>
#include <memory>
#include <mutex>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/engine/calls/job.h"
#include "server/engine/reply.h"
#include "server/engine/request.h"
#include "server/engine/scheduling/scheduler.h"

namespace warpfold::engine {

// It stands between a caller, a job and the scheduler, and has no thread of its own. Each event (a
// chunk arrives, a task ends, a piece is written) is noted under the lock. The same thread then
// serves the job's needs until one has to wait.
//
// Its buffers do not grow with the call. It reads chunks ahead into a window of slots, and stops
// when none is free, which slows the sender. It keeps one piece of the reply ready while another is
// being written. A unary call is the case with no chunks and one piece. Thread-safe.
class Driver {
 public:
  static constexpr int kWindow = 4;

  // A caller with one message each way needs only the first two.
  class Caller {
   public:
    virtual ~Caller() = default;

    // From any thread.
    virtual bool Cancelled() const = 0;

    // Called once, with the last piece of the reply, when no task is running, no piece is being
    // written and the job is gone, with its memory, arrays and files. No Read() follows. One may be
    // unanswered; its answer is then ignored. It may destroy the driver if no answer is on its way.
    virtual void Complete(absl::StatusOr<Reply> reply, const Execution& execution) = 0;

    virtual bool SendsChunks() const { return false; }

    // Asks for the next chunk. Answer with one of Push(), End() and Fail(), but not from inside
    // this call. The chunk's bytes must last until its slot is vacated or the call completes.
    virtual void Read(int /*slot*/) {}

    // The job is done with the slot's chunk.
    virtual void Vacate(int /*slot*/) {}

    // Whether there is memory for one more slot than those used so far. The first is not asked for.
    // Without it, the driver waits for a slot that it has used before.
    virtual bool Widen() { return true; }

    // Makes a piece of the reply ready to write, perhaps while the one before is being written.
    virtual absl::Status Prepare(Reply /*piece*/) {  // NOLINT(performance-unnecessary-value-param)
      return absl::InternalError("the reply does not fit one message");
    }

    // Sends the prepared piece. Answer with Written(), but not from inside this call.
    virtual void Write() {}

    // The call now waits only for its caller, and holds this much meanwhile.
    virtual void Holds(Holdings /*holdings*/) {}
  };

  Driver(Scheduler& scheduler, Caller& caller) : scheduler_(scheduler), caller_(caller) {}

  // Call it once. An error in place of the job ends the call.
  void Start(absl::StatusOr<std::unique_ptr<Job>> job);

  void Push(const ChunkMessage& chunk);
  void End();
  void Written(const absl::Status& status);

  // Ends the call with this error at any point, even before Start(), unless it has ended. Its
  // memory returns without a wait for any Read() or Write().
  void Fail(const absl::Status& status);

 private:
  static constexpr int kNoSlot = -1;

  struct Slot {
    ChunkMessage chunk;
    int users = 0;  // The tasks that may read it, and the driver until the job has moved on.
  };

  // Carries one task after another to the scheduler.
  struct Carrier final : Submission {
    explicit Carrier(Driver& owner) : driver(owner) {}

    const Task& task() const override { return load; }
    bool Abandoned() const override { return driver.Abandoned(); }
    void Done(const absl::Status& status, const Execution& execution) override {
      driver.Return(*this, status, execution);
    }

    Driver& driver;
    Task load;
    int slot = kNoSlot;
    bool busy = false;
    bool large = false;
  };

  using Lock = std::unique_lock<std::mutex>;
  using Loaded = absl::InlinedVector<Carrier*, kWindow>;

  bool Abandoned() const { return failed_ || caller_.Cancelled(); }
  void Return(Carrier& carrier, const absl::Status& status, const Execution& execution);

  // These need the lock.
  void Advance(Lock lock, bool on_worker = false);
  bool Serve(Lock& lock, Loaded& loaded);
  void Adopt(std::unique_ptr<Job> job);
  bool Feed();
  Carrier* Load(Task task);
  void ReadAhead();
  void Release(int slot);
  void WritePrepared();
  void Note(const absl::Status& status);
  bool over() const { return !status_.ok() || last_piece_; }

  // Runs slow code without the lock. Events are only noted meanwhile, so Advance() must go on.
  template <typename Function>
  void Aside(Lock& lock, Function function);

  Scheduler& scheduler_;
  Caller& caller_;
  std::atomic<bool> failed_ = false;

  std::mutex mutex_;
  std::unique_ptr<Job> job_;
  absl::Status status_;
  bool aside_ = false;
  bool completed_ = false;

  std::array<Slot, kWindow> slots_;
  int width_ = 1;                              // How many of them may be used.
  int reading_ = kNoSlot;                      // That the caller is filling.
  absl::InlinedVector<int, kWindow> arrived_;  // That wait for the job, oldest first.
  int current_ = kNoSlot;                      // That the job was given last.
  bool ended_ = false;                         // Whether the caller has sent its last chunk.

  Carrier first_carrier_{*this};  // So that a small call allocates none.
  std::forward_list<Carrier> more_carriers_;
  int running_ = 0;
  int large_ = 0;          // How many of those are not small.
  bool admitted_ = false;  // Whether it has had a task.
  Execution execution_;

  bool prepared_ = false;
  bool writing_ = false;
  std::optional<Reply> last_piece_;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_CALLS_DRIVER_H_
