#include "tests/server/engine_fixture.h"

#include <bit>
#include <cstdlib>
#include <deque>
#include <fstream>
#include <utility>

#include "server/engine/array_runs.h"
#include "server/engine/stream_job.h"

namespace warpfold::engine {
namespace {

class Driver final : private StreamJob::Caller {
 public:
  explicit Driver(Engine& engine) : job_(engine, *this) {}

  Outcome Drive(std::unique_ptr<Run> run, const std::vector<Bytes>& chunks) {
    job_.Start(std::move(run));
    auto chunk = chunks.begin();
    for (Event event{}; (event = Take()) != Event::kComplete;) {
      if (event == Event::kWrite) {
        job_.Written(absl::OkStatus());
      } else if (chunk == chunks.end()) {
        job_.End();
      } else {
        job_.Push({.a = *chunk++});
      }
    }
    return status_.ok() ? Outcome(reply_) : Outcome(status_);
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
  void Read(int /*slot*/) override { Post(Event::kRead); }
  void Write() override { Post(Event::kWrite); }

  absl::Status Prepare(Reply piece) override {
    reply_.bytes += piece.bytes;
    reply_.arrays.insert(reply_.arrays.end(), piece.arrays.begin(), piece.arrays.end());
    return absl::OkStatus();
  }

  void Complete(Outcome outcome, const Execution& /*execution*/) override {
    status_ = outcome.ok() ? Prepare(*outcome) : outcome.status();
    Post(Event::kComplete);
  }

  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<Event> events_;
  absl::Status status_;
  Reply reply_;
  StreamJob job_;
};

}  // namespace

Input Resident(std::string_view name) {
  return {.dtype = std::nullopt, .source = Source::kResident, .name = name};
}

Input InFile(std::string_view path, DType dtype) {
  return {.dtype = dtype, .source = Source::kFile, .name = path};
}

Request SumOf(const Input& input) { return {.ops = {Op::kSum}, .a = input}; }

double SumIn(const Outcome& outcome, size_t index) {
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

Outcome Call::Await() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return completions_ > 0; });
  EXPECT_EQ(completions_, 1);
  return outcome_;
}

void Call::Record(Outcome outcome) {
  const std::lock_guard lock(mutex_);
  outcome_ = std::move(outcome);
  completed_on_ = std::this_thread::get_id();
  ++completions_;
  changed_.notify_all();
}

UnaryCall::UnaryCall(Engine& engine, Request request) : job_(engine, *this) {
  job_.Add(std::move(request));
  job_.Start();
}

void UnaryCall::Complete(absl::StatusOr<std::vector<Outcome>> outcomes,
                         const Execution& /*execution*/) {
  Record(outcomes.ok() ? outcomes->front() : Outcome(outcomes.status()));
}

Outcome Drive(Engine& engine, std::unique_ptr<Run> run, const std::vector<Bytes>& chunks) {
  return Driver(engine).Drive(std::move(run), chunks);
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

Outcome EngineFixture::Put(const std::string& name, const Input& array, double ttl_seconds) {
  return Drive(engine(), NewPutRun(engine(), {name, array, ttl_seconds}));
}

void EngineFixture::WriteFile(const std::string& path, Bytes bytes) const {
  std::ofstream(root() / path)
      .write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
}

}  // namespace warpfold::engine
