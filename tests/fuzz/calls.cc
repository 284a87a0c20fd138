#include "tests/fuzz/calls.h"

#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <span>
#include <utility>

#include "kernels/cpu/cpu_backend.h"
#include "server/engine/calls/batch_job.h"
#include "server/engine/calls/driver.h"
#include "server/rpc/codec.h"
#include "server/rpc/table_codec.h"
#include "tests/fuzz/target.h"

namespace warpfold::fuzz {
namespace {

// Small, so that no input takes long. Segments of unknown length need 16 MiB of scratch memory.
constexpr int64_t kMemoryBytes = 20 << 20;
constexpr int64_t kReplyBytes = 64 << 10;

// A data root with one file, "f", for as long as the process runs.
class Root {
 public:
  Root() {
    Require(mkdtemp(path_.data()) != nullptr, "a temporary folder can be made");
    std::ofstream(path_ + "/f") << std::string("\1\0\2\0\0\0\1\0", 8);
  }
  ~Root() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "warpfold-fuzz-XXXXXX";
};

const std::string& RootPath() {
  static const Root root;
  return root.path();
}

// Hands events from the workers to the thread that plays the network.
template <typename T>
class Mailbox {
 public:
  void Put(T item) {
    const std::lock_guard lock(mutex_);
    items_.push_back(std::move(item));
    filled_.notify_one();
  }

  T Take() {
    std::unique_lock lock(mutex_);
    filled_.wait(lock, [this] { return !items_.empty(); });
    T item = std::move(items_.front());
    items_.pop_front();
    return item;
  }

 private:
  std::mutex mutex_;
  std::condition_variable filled_;
  std::deque<T> items_;
};

class InlineCall final : private engine::Driver::Caller {
 public:
  std::vector<absl::StatusOr<engine::Reply>> Run(const v1::ReduceBatchRequest& batch) {
    auto job = std::make_unique<engine::BatchJob>(Engine(), kReplyBytes);
    for (const v1::ReduceRequest& request : batch.requests())
      job->Append(rpc::Decode(request, kLimits));
    driver_.Start(std::move(job));
    std::vector<absl::StatusOr<engine::Reply>> outcomes = done_.Take();
    Require(std::ssize(outcomes) == batch.requests_size(), "each request has an outcome");
    return outcomes;
  }

 private:
  bool Cancelled() const override { return false; }

  void Complete(absl::StatusOr<engine::Reply> all,
                const engine::Execution& /*execution*/) override {
    Require(all.ok(), "a bad request fails alone: " + all.status().ToString());
    done_.Put(std::move(all->batch));
  }

  Mailbox<std::vector<absl::StatusOr<engine::Reply>>> done_;
  engine::Driver driver_{Engine().scheduler(), *this};
};

class StreamCall final : private engine::Driver::Caller {
 public:
  absl::StatusOr<Answer> Run(absl::StatusOr<std::unique_ptr<engine::Job>> job,
                             std::span<const Chunks::value_type> chunks) {
    driver_.Start(std::move(job));
    for (Event event{}; (event = events_.Take()) != Event::kComplete;) {
      if (event == Event::kWrite) {
        // A small request may ask for any amount of results. This caller takes a few pieces.
        driver_.Written(++writes_ < 3 ? absl::OkStatus()
                                      : absl::ResourceExhaustedError("the caller has had enough"));
      } else if (chunks.empty()) {
        driver_.End();
      } else {
        const std::optional<engine::ChunkMessage>& chunk = chunks.front();
        chunks = chunks.subspan(1);
        chunk ? driver_.Push(*chunk) : driver_.Fail(absl::InvalidArgumentError("not a chunk"));
      }
    }
    if (!status_.ok()) return status_;
    return answer_;
  }

 private:
  enum class Event : uint8_t { kRead, kWrite, kComplete };

  bool Cancelled() const override { return false; }
  bool SendsChunks() const override { return true; }
  void Read(int /*slot*/) override { events_.Put(Event::kRead); }
  void Write() override { events_.Put(Event::kWrite); }

  absl::Status Prepare(engine::Reply piece) override {
    answer_.Add(piece);
    return absl::OkStatus();
  }

  void Complete(absl::StatusOr<engine::Reply> outcome,
                const engine::Execution& /*execution*/) override {
    Require(!std::exchange(complete_, true), "a call ends once");
    status_ = outcome.status();
    if (outcome.ok()) answer_.Add(*outcome);
    events_.Put(Event::kComplete);
  }

  Mailbox<Event> events_;
  int writes_ = 0;
  bool complete_ = false;
  absl::Status status_;
  Answer answer_;
  engine::Driver driver_{Engine().scheduler(), *this};
};

}  // namespace

// It is never destroyed, since its threads run on. Its slices are tiny, so that they get used.
engine::Engine& Engine() {
  static core::Backend* const backend = cpu::NewBackend({.threads = 1}).release();
  static engine::Engine* const engine =
      engine::Engine::Start(*backend, {.workers = 3,
                                       .slices = {.outside_bytes = 64, .resident_bytes = 16},
                                       .memory_bytes = kMemoryBytes,
                                       .store = {.bytes = 1 << 20, .max_arrays = 16},
                                       .data_roots = {RootPath()}})
          .value()
          .release();
  return *engine;
}

void WriteFile(const std::string& name, const std::string& bytes) {
  std::ofstream(RootPath() + "/" + name, std::ios::binary) << bytes;
}

void Answer::Add(const engine::Reply& piece) {
  v1::ReduceResponse response;
  rpc::Encode(piece, response);
  for (const engine::Result& result : piece.results) {
    Require(result.verdicts.size() == result.values.size(), "each value has a verdict");
    bits.insert(bits.end(), result.values.begin(), result.values.end());
  }
  for (const engine::PlainColumn& column : piece.columns) {
    v1::QueryTableResponse::Column message;
    rpc::Encode(column, message);
    bytes += message.SerializeAsString();
  }
  bytes += piece.bytes;
}

std::vector<absl::StatusOr<engine::Reply>> CallInline(const v1::ReduceBatchRequest& batch) {
  return InlineCall().Run(batch);
}

absl::StatusOr<Answer> CallStream(absl::StatusOr<std::unique_ptr<engine::Job>> job,
                                  const Chunks& chunks) {
  return StreamCall().Run(std::move(job), chunks);
}

}  // namespace warpfold::fuzz
