// Requests that have no streamed input, and are answered in one message: a unary call, or a batch.

#ifndef WARPFOLD_SERVER_ENGINE_CALLS_BATCH_JOB_H_
#define WARPFOLD_SERVER_ENGINE_CALLS_BATCH_JOB_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/engine/calls/item_slicer.h"
#include "server/engine/calls/job.h"
#include "server/engine/calls/serial_job.h"
#include "server/engine/engine.h"
#include "server/engine/inputs/checked_request.h"

namespace warpfold::engine {

// Append() each request before the job starts. They are independent: a bad one fails alone. The
// only piece of the reply has their answers in `Reply::batch`.
//
// Those that one state serves go first, together, in waves whose states take a bounded memory. Then
// each of the others runs as a job inside this one, in turn, so only one holds memory. Those that
// read files follow in the same way, in waves, so few files are open.
class BatchJob final : public Job {
 public:
  static constexpr int kWave = 64;

  // A request fails if its groups, its state or the like would take the reply beyond `reply_bytes`.
  explicit BatchJob(Engine& engine, int64_t reply_bytes = std::numeric_limits<int64_t>::max())
      : engine_(engine), reply_bytes_(reply_bytes), lease_(engine.budget()) {}

  // For many requests, of which `distinct` need more than Repeat(). It leases the memory that they
  // will take, or fails as a lease does. A worker then calls `append`, which appends them all.
  absl::Status AppendLater(int64_t requests, int64_t distinct,
                           std::function<absl::Status()> append);

  // Makes room for this many requests.
  void Reserve(size_t requests);

  // An error in place of a request becomes its answer.
  void Append(absl::StatusOr<Request> request);

  // Appends the last request again, with as many other bytes in place of those of its inline `a`.
  // That costs far less, but works only where one state serves all of `a`: if it returns false, use
  // Append().
  bool Repeat(Payload a);

  absl::StatusOr<Need> Next() override;
  absl::Status Done(int id, absl::Status status) override;

 private:
  enum class Phase : uint8_t { kIdle, kOpening, kWholes, kInner };

  // Each `index` is in `replies_`.
  struct Unopened {
    size_t index;
    Request request;
  };

  struct Whole {
    size_t index;
    std::shared_ptr<const CheckedRequest> request;
  };

  struct Inner {
    size_t index;
    std::unique_ptr<Job> job;
    absl::Status status;
    Reply reply = {.last = false};
  };

  void Accept(size_t index, Request request);
  absl::Status OpenWave();
  absl::Status LeaseMore(int64_t bytes);
  absl::Status LeaseForWholes();

  // Each gives the next task, if it has one now.
  std::optional<Task> BeginPhase();
  std::optional<Task> BeginWave();
  std::optional<Task> ContinuePhase();
  std::optional<Task> ContinueInner(Inner& inner);
  void EndPhase();

  void Conclude(const Whole& whole, const core::State& state);
  void Settle(size_t index, absl::StatusOr<Reply> reply);
  ReplyRoom Room() const;
  absl::Status CheckRoom(int64_t bytes) const;

  Engine& engine_;
  const int64_t reply_bytes_;
  core::MemoryBudget::Lease lease_;
  std::optional<Task> appending_;
  Phase phase_ = Phase::kIdle;
  int running_ = 0;

  std::list<Unopened> unopened_;
  absl::InlinedVector<Whole, 1> wholes_;
  absl::InlinedVector<core::BatchItem, 1> items_;  // One for each of those.
  size_t concluded_ = 0;                           // How many of them have had their wave.
  absl::InlinedVector<core::State, 1> states_;     // Of those in the present wave.
  std::unique_ptr<ItemSlicer> slicer_;             // While slow items run.
  std::list<Inner> inners_;

  std::vector<absl::StatusOr<Reply>> replies_;
  int64_t unsettled_ = 0;
  int64_t used_bytes_ = 0;  // Of the message, by the replies that are settled.
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_CALLS_BATCH_JOB_H_
