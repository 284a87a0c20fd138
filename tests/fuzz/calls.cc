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
#include "server/engine/stream_job.h"
#include "server/rpc/codec.h"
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

class InlineCall final : private engine::InlineJob::Caller {
 public:
  std::vector<engine::Outcome> Run(const v1::ReduceBatchRequest& batch) {
    for (const v1::ReduceRequest& request : batch.requests())
      job_.Add(rpc::Decode(request, kLimits));
    job_.Start();
    std::vector<engine::Outcome> outcomes = done_.Take();
    Require(std::ssize(outcomes) == batch.requests_size(), "each request has an outcome");
    return outcomes;
  }

 private:
  bool Cancelled() const override { return false; }

  void Complete(absl::StatusOr<std::vector<engine::Outcome>> outcomes,
                const engine::Execution& /*execution*/) override {
    Require(outcomes.ok(), "a bad request fails alone: " + outcomes.status().ToString());
    done_.Put(*std::move(outcomes));
  }

  Mailbox<std::vector<engine::Outcome>> done_;
  engine::InlineJob job_{Engine(), *this, kReplyBytes};
};

class StreamCall final : private engine::StreamJob::Caller {
 public:
  template <typename Start>
  absl::StatusOr<Answer> Run(Start start, std::span<const Chunks::value_type> chunks) {
    job_.Start(std::move(start));
    for (Event event{}; (event = events_.Take()) != Event::kComplete;) {
      if (event == Event::kWrite) {
        // A small request may ask for any amount of results. This caller takes a few pieces.
        job_.Written(++writes_ < 3 ? absl::OkStatus()
                                   : absl::ResourceExhaustedError("the caller has had enough"));
      } else if (chunks.empty()) {
        job_.End();
      } else {
        const std::optional<engine::Chunk>& chunk = chunks.front();
        chunks = chunks.subspan(1);
        chunk ? job_.Push(*chunk) : job_.Fail(absl::InvalidArgumentError("not a chunk"));
      }
    }
    if (!status_.ok()) return status_;
    return answer_;
  }

 private:
  enum class Event : uint8_t { kRead, kWrite, kComplete };

  bool Cancelled() const override { return false; }
  void Read(int /*slot*/) override { events_.Put(Event::kRead); }
  void Write() override { events_.Put(Event::kWrite); }

  absl::Status Prepare(engine::Reply piece) override {
    answer_.Add(piece);
    return absl::OkStatus();
  }

  void Complete(engine::Outcome outcome, const engine::Execution& /*execution*/) override {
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
  engine::StreamJob job_{Engine(), *this};
};

}  // namespace

// It is never destroyed, since its threads run on. Its slices are tiny, so that they get used.
engine::Engine& Engine() {
  static const Root root;
  static core::Backend* const backend = cpu::NewBackend({.threads = 1}).release();
  static engine::Engine* const engine =
      engine::Engine::Start(*backend, {.workers = 3,
                                       .slices = {.outside_bytes = 64, .resident_bytes = 16},
                                       .memory_bytes = kMemoryBytes,
                                       .store = {.bytes = 1 << 20, .max_arrays = 16},
                                       .data_roots = {root.path()}})
          .value()
          .release();
  return *engine;
}

void Answer::Add(const engine::Reply& piece) {
  v1::ReduceResponse response;
  rpc::Encode(piece, response);
  for (const engine::Result& result : piece.results) {
    Require(result.verdicts.size() == result.values.size(), "each value has a verdict");
    bits.insert(bits.end(), result.values.begin(), result.values.end());
  }
  bytes += piece.bytes;
}

std::vector<engine::Outcome> CallInline(const v1::ReduceBatchRequest& batch) {
  return InlineCall().Run(batch);
}

absl::StatusOr<Answer> CallStream(engine::Request request, const Chunks& chunks) {
  return StreamCall().Run(std::move(request), chunks);
}

absl::StatusOr<Answer> CallStream(std::unique_ptr<engine::Run> run, const Chunks& chunks) {
  return StreamCall().Run(std::move(run), chunks);
}

}  // namespace warpfold::fuzz
