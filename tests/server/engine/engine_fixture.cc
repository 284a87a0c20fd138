#include "tests/server/engine/engine_fixture.h"

#include <bit>
#include <cstdlib>
#include <deque>
#include <fstream>
#include <utility>

#include "server/engine/calls/array_jobs.h"
#include "server/engine/calls/batch_job.h"

namespace warpfold::engine {
namespace {

class StreamCall final : private Driver::Caller {
 public:
  explicit StreamCall(Engine& engine) : driver_(engine.scheduler(), *this) {}

  absl::StatusOr<Reply> Drive(absl::StatusOr<std::unique_ptr<Job>> job,
                              const std::vector<Bytes>& chunks) {
    driver_.Start(std::move(job));
    auto chunk = chunks.begin();
    for (Event event{}; (event = Take()) != Event::kComplete;) {
      if (event == Event::kWrite) {
        driver_.Written(absl::OkStatus());
      } else if (chunk == chunks.end()) {
        driver_.End();
      } else {
        driver_.Push({.a = *chunk++});
      }
    }
    return status_.ok() ? absl::StatusOr<Reply>(reply_) : absl::StatusOr<Reply>(status_);
  }

 private:
  enum class Event : uint8_t { kRead, kWrite, kComplete };

  void Post(Event event) {
    const std::lock_guard lock(mutex_);
    events_.push_back(event);
    posted_.notify_one();
  }

  Event Take() {
    std::unique_lock lock(mutex_);
    posted_.wait(lock, [this] { return !events_.empty(); });
    const Event event = events_.front();
    events_.pop_front();
    return event;
  }

  bool Cancelled() const override { return false; }
  bool SendsChunks() const override { return true; }
  void Read(int /*slot*/) override { Post(Event::kRead); }
  void Write() override { Post(Event::kWrite); }

  absl::Status Prepare(Reply piece) override {
    reply_.bytes += piece.bytes;
    reply_.arrays.insert(reply_.arrays.end(), piece.arrays.begin(), piece.arrays.end());
    if (!piece.columns.empty()) reply_.columns = std::move(piece.columns);
    return absl::OkStatus();
  }

  void Complete(absl::StatusOr<Reply> outcome, const Execution& /*execution*/) override {
    status_ = outcome.ok() ? Prepare(*outcome) : std::move(outcome).status();
    Post(Event::kComplete);
  }

  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<Event> events_;
  absl::Status status_;
  Reply reply_;
  Driver driver_;
};

}  // namespace

Input Resident(std::string_view name) {
  return {.dtype = std::nullopt, .source = Source::kResident, .name = name};
}

Input InFile(std::string_view path, DType dtype) {
  return {.dtype = dtype, .source = Source::kFile, .name = path};
}

Request SumOf(const Input& input) { return {.ops = {Op::kSum}, .a = input}; }

double SumIn(const absl::StatusOr<Reply>& outcome, size_t index) {
  return std::bit_cast<double>(outcome.value().results.at(0).values.at(index));
}

::testing::AssertionResult Failed(const absl::Status& status, absl::StatusCode code,
                                  std::string_view cause) {
  if (status.code() == code && status.ToString().find(cause) != std::string::npos) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure()
         << "wanted " << code << " and '" << cause << "', but got " << status;
}

absl::StatusOr<Reply> Call::Await() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return completions_ > 0; });
  EXPECT_EQ(completions_, 1);
  return outcome_;
}

void Call::Record(absl::StatusOr<Reply> outcome) {
  const std::lock_guard lock(mutex_);
  outcome_ = std::move(outcome);
  completed_on_ = std::this_thread::get_id();
  ++completions_;
  changed_.notify_all();
}

UnaryCall::UnaryCall(Engine& engine, Request request) : driver_(engine.scheduler(), *this) {
  auto job = std::make_unique<BatchJob>(engine);
  job->Append(std::move(request));
  driver_.Start(std::move(job));
}

void UnaryCall::Complete(absl::StatusOr<Reply> all, const Execution& /*execution*/) {
  Record(std::move(all.ok() ? all->batch.front() : all));
}

absl::StatusOr<Reply> Drive(Engine& engine, absl::StatusOr<std::unique_ptr<Job>> job,
                            const std::vector<Bytes>& chunks) {
  return StreamCall(engine).Drive(std::move(job), chunks);
}

void EngineFixture::SetUp() {
  BackendTest::SetUp();
  if (IsSkipped() || HasFatalFailure()) return;
  std::string name = std::filesystem::temp_directory_path() / "warpfold-test-XXXXXX";
  ASSERT_NE(mkdtemp(name.data()), nullptr);
  folder_ = name;
  std::filesystem::create_directory(root());
  gate_ = std::make_unique<test::GatedBackend>(backend());
  Start({.workers = 4});
}

void EngineFixture::TearDown() {
  if (engine_ == nullptr) return;
  gate_->Open();
  EXPECT_EQ(engine_->budget().used(), 0);
  engine_.reset();
  std::filesystem::remove_all(folder_);
}

void EngineFixture::Start(Options options) {
  options.store.now = [this] { return Moment(Moment::duration(seconds_.load())); };
  options.data_roots.push_back(root());
  engine_ = Engine::Start(*gate_, options).value();
}

absl::StatusOr<Reply> EngineFixture::Put(const std::string& name, const Input& array,
                                         double ttl_seconds) {
  return Drive(engine(), NewPutJob(engine(), {name, array, ttl_seconds}));
}

void EngineFixture::WriteFile(const std::string& path, Bytes bytes) const {
  std::ofstream(root() / path)
      .write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
}

}  // namespace warpfold::engine
