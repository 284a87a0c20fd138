#include "kernels/cpu/cpu_backend.h"

#include <algorithm>
#include <functional>
#include <mutex>
#include <new>
#include <thread>
#include <vector>

#include "absl/strings/str_format.h"
#include "kernels/core/status_macros.h"
#include "kernels/cpu/group_kernels.h"
#include "kernels/cpu/scan.h"
#include "kernels/cpu/scratch.h"
#include "kernels/cpu/selection.h"
#include "kernels/cpu/thread_pool.h"

namespace warpfold::cpu {
namespace {

// The elements that a thread takes at a time: enough to repay waking it.
constexpr int64_t kShareLength = int64_t{1} << 17;
static_assert(kShareLength <= kMaxRunLength);

class CpuLane final : public core::Lane {
 public:
  explicit CpuLane(ThreadPool& pool) : pool_(pool), groups_(pool) {}

  core::GroupKernels& groups() override { return groups_; }

  absl::StatusOr<core::RunStats> Run(std::span<const core::Task> tasks) override {
    // The tasks, laid end to end, are cut into equal shares.
    ends_.clear();
    int64_t total = 0;
    for (const core::Task& task : tasks) ends_.push_back(total += task.count);
    pool_.ForEach(core::CeilDiv(total, kShareLength), [&](size_t share) {
      const int64_t begin = static_cast<int64_t>(share) * kShareLength;
      RunShare(tasks, begin, std::min(begin + kShareLength, total));
    });
    return core::RunStats{};
  }

 private:
  void RunShare(std::span<const core::Task> tasks, int64_t begin, int64_t end) {
    std::vector<core::Word> words;
    while (begin < end) {
      const auto index = std::ranges::upper_bound(ends_, begin) - ends_.begin();
      const core::Task& task = tasks[index];
      const core::Arrays arrays(task.layout());
      const int64_t start = begin - (ends_[index] - task.count);
      const int64_t origin = task.origin + start;
      Scratch scratch;
      const core::Run run =
          arrays.ToRun(*arrays.Stage(arrays.Slice(task.chunk(), task.origin, start, end - begin),
                                     origin, std::bind_front(&Scratch::Place, &scratch)),
                       origin);
      words.assign(task.layout().words, 0);
      ScanSelection(task.layout(), run, {.count = run.count, .position = origin}, words.data());
      begin += run.count;
      const std::scoped_lock lock(merging_);
      task.state->Merge(words);
    }
  }

  ThreadPool& pool_;
  CpuGroupKernels groups_;
  std::vector<int64_t> ends_;
  std::mutex merging_;
};

class CpuBuffer final : public core::Buffer {
 public:
  explicit CpuBuffer(std::byte* bytes) : bytes_(bytes) {}

  std::byte* data() const override { return bytes_.get(); }

 private:
  std::unique_ptr<std::byte[]> bytes_;
};

class CpuBackend final : public core::Backend {
 public:
  explicit CpuBackend(int threads)
      : info_{.name = "cpu",
              .device = absl::StrFormat("%s, %d thread%s", std::string(InstructionSet()), threads,
                                        threads == 1 ? "" : "s"),
              .groups = CpuGroupKernels::kTuning},
        pool_(threads - 1) {}

  const core::BackendInfo& info() const override { return info_; }

  absl::StatusOr<int64_t> Probe() override { return 0; }

  absl::StatusOr<std::unique_ptr<core::Lane>> NewLane() override {
    return std::make_unique<CpuLane>(pool_);
  }

  absl::StatusOr<std::unique_ptr<core::Buffer>> Upload(std::span<const std::byte> data) override {
    WARPFOLD_ASSIGN_OR_RETURN(std::unique_ptr<core::Buffer> buffer, Allocate(std::ssize(data)));
    std::ranges::copy(data, buffer->data());
    return buffer;
  }

  absl::StatusOr<std::unique_ptr<core::Buffer>> Allocate(int64_t bytes) override {
    auto* const memory = new (std::nothrow) std::byte[bytes];
    if (memory == nullptr) {
      return absl::ResourceExhaustedError(absl::StrFormat("cannot allocate %d bytes", bytes));
    }
    return std::make_unique<CpuBuffer>(memory);
  }

 private:
  core::BackendInfo info_;
  ThreadPool pool_;
};

}  // namespace

std::unique_ptr<core::Backend> NewBackend(const BackendOptions& options) {
  const int cores = std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
  return std::make_unique<CpuBackend>(options.threads > 0 ? options.threads : cores);
}

}  // namespace warpfold::cpu
