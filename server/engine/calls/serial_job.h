// The base of the jobs that take their chunks in order, on a worker.

#ifndef WARPFOLD_SERVER_ENGINE_CALLS_SERIAL_JOB_H_
#define WARPFOLD_SERVER_ENGINE_CALLS_SERIAL_JOB_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/engine/calls/fanout.h"
#include "server/engine/calls/job.h"
#include "server/engine/engine.h"

namespace warpfold::engine {

// What a job's reply may take.
struct ReplyRoom {
  int64_t piece_bytes = kPieceBytes;
  // If set, it refuses a reply of too many bytes. It is asked on a worker, before that is computed.
  std::function<absl::Status(int64_t)> check;
};

// It calls Take() for each chunk, Finish(), and Read() up to the last piece. They run one at a
// time, each on some worker, and as many as can follow one another do so in one task. So a small
// request goes all the way in one.
//
// One that has long work ends with Then() or the like, which gives the worker back. That lets other
// calls have their turn, and this one be cancelled. A job that has work to do before its first
// chunk calls Then() before it starts.
class SerialJob : public Job {
 public:
  absl::StatusOr<Need> Next() final;
  absl::Status Add(const ChunkMessage& chunk) final;
  absl::Status End() final;
  absl::Status Done(int id, absl::Status status) final;
  bool holds_device_memory() const final { return begun_; }
  Holdings holdings() const override { return {.memory = budget_.used()}; }

 protected:
  explicit SerialJob(Engine& engine, ReplyRoom room = {})
      : engine_(engine), room_(std::move(room)), budget_(&engine.budget()) {}

  Engine& engine() const { return engine_; }

  // Its share of the requests' memory, so that all its leases are judged together.
  core::MemoryBudget& budget() { return budget_; }

  // The bytes of all chunks so far, with the one that is next to take.
  int64_t received() const { return received_; }

  // Whether all its work is quick, as far as it knows by now. It is asked before each step.
  virtual bool Small() const = 0;

  // The chunk's bytes last until all that it leaves for later is done.
  virtual absl::Status Take(core::Worker& /*worker*/, const ChunkMessage& /*chunk*/) {
    return absl::OkStatus();
  }

  virtual absl::Status Finish(core::Worker& /*worker*/) { return absl::OkStatus(); }

  // The next piece, which may be empty. It has at most `bytes` of values or of an array, or 1 MiB
  // of a state.
  virtual absl::StatusOr<Reply> Read(core::Worker& worker, int64_t bytes) = 0;

  // What the reply is known to need before Finish(), if nothing is streamed. It may be INT64_MAX.
  virtual int64_t ReplyBytes() const { return 0; }

  // ABORTED if a file has fallen short, which explains whatever else seems wrong with the data. It
  // is asked after each task, and while those of a fanout run.
  virtual absl::Status CheckFiles() const { return absl::OkStatus(); }

  // Asked before it waits for a chunk. If there is such a job, that takes its place.
  virtual std::unique_ptr<Job> Successor() { return nullptr; }

  static absl::Status Nothing(core::Worker& /*worker*/) { return absl::OkStatus(); }

  // Goes on with `next` in a later task, after those of the fanout if there is one.
  absl::Status Then(Action next, std::unique_ptr<Fanout> fanout = nullptr);

  // The same, in a task of this pace or a slower one.
  absl::Status Then(Pace pace, Action next);

  // The same, in a task that waits for the first chunk, or for the end.
  void OnceDataComes(Action next);

  // Runs a step that no slice bounds: at once if this task's pace allows, and otherwise later.
  absl::Status AtPace(core::Worker& worker, Pace pace, Action step);

  // Does at once what Then() has left for later, if anything. That must not be a fanout.
  absl::Status Resume(core::Worker& worker);

  // Has several workers cover `total` things in slices of `length`, and goes on with `next`. If one
  // slice covers them, both happen at once.
  absl::Status ForEachSlice(core::Worker& worker, int64_t total, int64_t length, SliceAction action,
                            Action next);

  // The same, for a copy into the device's memory.
  absl::Status Copy(core::Worker& worker, std::byte* to, core::Data from, int64_t bytes,
                    Action next);

 private:
  static constexpr int kOwnTask = -1;

  absl::Status Act(core::Worker& worker);
  bool GoesOn() const { return !next_ && (pace_ != Pace::kQuick || Small()); }

  Engine& engine_;
  const ReplyRoom room_;
  core::MemoryBudget budget_;
  int64_t received_ = 0;
  bool awaits_data_ = false;
  bool begun_ = false;
  bool acting_ = false;
  int fanned_ = 0;  // How many of the fanout's tasks are running.

  // While it is acting, only its task uses these.
  Pace pace_ = Pace::kQuick;       // Of that task.
  Pace next_pace_ = Pace::kQuick;  // What `next_` needs at least.
  Action next_;
  std::unique_ptr<Fanout> fanout_;
  std::optional<ChunkMessage> chunk_;
  bool ended_ = false;
  bool finished_ = false;
  std::optional<Reply> piece_;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_CALLS_SERIAL_JOB_H_
