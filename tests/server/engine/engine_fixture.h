// Callers of the engine alone, with no gRPC, and a fixture that runs it on each back end.

#ifndef WARPFOLD_TESTS_SERVER_ENGINE_ENGINE_FIXTURE_H_
#define WARPFOLD_TESTS_SERVER_ENGINE_ENGINE_FIXTURE_H_

#include <gtest/gtest.h>

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "server/engine/calls/driver.h"
#include "server/engine/engine.h"
#include "tests/server/gated_backend.h"
#include "tests/support/backends.h"

namespace warpfold::engine {

template <typename T>
Bytes View(const std::vector<T>& values) {
  return std::as_bytes(std::span(values));
}

// Inputs are views, so `name` must last.
Input Resident(std::string_view name);
Input InFile(std::string_view path, DType dtype = DType::kF64);

Request SumOf(const Input& input);

// A value of the first result. It throws if the request failed.
double SumIn(const absl::StatusOr<Reply>& outcome, size_t index = 0);

::testing::AssertionResult Failed(const absl::Status& status, absl::StatusCode code,
                                  std::string_view cause);

// What every kind of caller has: a way to cancel, and an outcome to wait for.
class Call {
 public:
  void Cancel() { cancelled_ = true; }
  absl::StatusOr<Reply> Await();
  std::thread::id completed_on() const { return completed_on_; }

 protected:
  void Record(absl::StatusOr<Reply> outcome);

  std::atomic<bool> cancelled_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;

 private:
  absl::StatusOr<Reply> outcome_;
  int completions_ = 0;
  std::thread::id completed_on_;
};

class UnaryCall final : public Call, private Driver::Caller {
 public:
  UnaryCall(Engine& engine, Request request);

 private:
  bool Cancelled() const override { return cancelled_; }
  void Complete(absl::StatusOr<Reply> all, const Execution& execution) override;

  Driver driver_;
};

// Takes a job through a Driver, with each of `chunks` as `ChunkMessage::a`. The reply has the bytes
// and the arrays of all pieces, and the columns of the last.
absl::StatusOr<Reply> Drive(Engine& engine, absl::StatusOr<std::unique_ptr<Job>> job,
                            const std::vector<Bytes>& chunks = {});

// Serves the back end under test behind a gate, with a new folder as its data root. After each
// test, it must hold no memory for any request.
class EngineFixture : public test::BackendTest {
 protected:
  void SetUp() override;
  void TearDown() override;

  // Replaces the engine. Its clock stands still, but for Wait().
  void Start(Options options);
  void Wait(double seconds) { seconds_ = seconds_ + seconds; }

  absl::StatusOr<Reply> Reduce(Request request) {
    return UnaryCall(engine(), std::move(request)).Await();
  }
  absl::StatusOr<Reply> Put(const std::string& name, const Input& array, double ttl_seconds = 0);

  // Relative to the data root.
  void WriteFile(const std::string& path, Bytes bytes) const;

  Engine& engine() { return *engine_; }
  ArrayStore& store() { return engine_->store(); }
  test::GatedBackend& gate() { return *gate_; }
  const std::filesystem::path& folder() const { return folder_; }  // It holds the root.
  std::filesystem::path root() const { return folder_ / "root"; }

 private:
  std::filesystem::path folder_;
  std::atomic<double> seconds_ = 1000;
  std::unique_ptr<test::GatedBackend> gate_;
  std::unique_ptr<Engine> engine_;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_TESTS_SERVER_ENGINE_ENGINE_FIXTURE_H_
