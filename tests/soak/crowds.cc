#include "tests/soak/crowds.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>
#include <span>
#include <stop_token>
#include <system_error>
#include <thread>
#include <tuple>
#include <utility>

#include "tests/soak/server_process.h"
#include "warpfold/client.h"

namespace warpfold::soak {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using std::chrono::milliseconds;

constexpr int64_t kGroups = 1000;

// The resident arrays "x" and "keys", and the file "x", have `elements` each.
struct Scene {
  int64_t elements = 0;
  ServerInfo::Limits limits;
};

// Gives some bytes, and then nothing until it is stopped.
class Stalling final : public Source {
 public:
  Stalling(int64_t claimed, int64_t given, std::stop_token stop)
      : Source(DType::kU8, {claimed}), left_(given), stop_(std::move(stop)) {}

  absl::StatusOr<size_t> Read(std::span<std::byte> buffer) override {
    while (left_ == 0 && !stop_.stop_requested()) std::this_thread::sleep_for(milliseconds(20));
    if (left_ == 0) return absl::CancelledError("stopped");
    const size_t size = std::min<size_t>(left_, buffer.size());
    std::ranges::fill(buffer.first(size), std::byte{1});
    left_ -= static_cast<int64_t>(size);
    return size;
  }

 private:
  int64_t left_;
  std::stop_token stop_;
};

struct Crowd {
  const char* name;
  int callers;
  absl::Status (*call)(const Client&, const Scene&, const CallOptions&, int caller);
};

absl::Status AbandonMedian(const Client& client, const Scene& /*scene*/, const CallOptions& options,
                           int /*caller*/) {
  const Request request = {
      .ops = {Op::kMedian}, .a = Resident{"x"}, .grouping = ByKeys{Resident{"keys"}, kGroups}};
  return client.Reduce(request, {.timeout = milliseconds(300), .stop = options.stop}).status();
}

absl::Status ListQuantiles(const Client& client, const Scene& scene, const CallOptions& options,
                           int caller) {
  Request request = {.ops = {Op::kQuantile}, .a = Resident{"x"}};
  if (caller % 2 == 0) request.grouping = ByBlock{scene.elements / 64};
  for (int i = 0; i < 1 << 16; ++i) request.options.q.push_back(i / 65535.0);
  return client.Reduce(request, options).status();
}

absl::Status SendBatch(const Client& client, const Scene& /*scene*/, const CallOptions& options,
                       int /*caller*/) {
  const std::vector<Request> requests(
      4096, {.ops = {Op::kCorr, Op::kMse}, .a = Resident{"x"}, .b = Resident{"x"}});
  return client.ReduceBatch(requests, options).front().status();
}

// For nearly all the store, or nearly all the requests' memory.
absl::Status Stall(const Client& client, const Scene& scene, const CallOptions& options,
                   int caller) {
  const bool puts = caller % 2 == 0;
  const int64_t room =
      puts ? scene.limits.store_bytes - 24 * scene.elements : scene.limits.memory_bytes / 10 * 9;
  Stalling source(room, caller < 2 ? 0 : 4 << 20, options.stop);
  if (puts) return client.PutArray("stalled", source, {}, options).status();
  return client.Reduce({.ops = {Op::kMedian}, .a = source}, options).status();
}

absl::Status SumFile(const Client& client, const Scene& /*scene*/, const CallOptions& options,
                     int /*caller*/) {
  return client.Sum(ServerFile{"x", DType::kF64}, options).status();
}

constexpr auto kCrowds = std::to_array<Crowd>({{"abandoned medians by key", 11, AbandonMedian},
                                               {"lists of 65,536 quantiles", 11, ListQuantiles},
                                               {"batches of 4,096 pairs", 26, SendBatch},
                                               {"stalled streams", 4, Stall},
                                               {"sums of one file", 120, SumFile}});

// The n-th of several kinds. It is not retried.
absl::Status CallSmall(const Client& client, int64_t n) {
  const std::vector<double> values = {static_cast<double>(n), 1};
  const CallOptions options = {.timeout = std::chrono::seconds(60)};
  if (n % 4 == 3) return client.PutArray("small", values, {}, options).status();
  Request request = {.ops = {n % 4 == 2 ? Op::kMedian : Op::kSum}, .a = values};
  if (n % 4 == 1) request.grouping = ByAxes{{0}};
  const absl::StatusOr<Reply> reply = client.Reduce(request, options);
  if (!reply.ok()) return reply.status();
  const double wanted = (values[0] + 1) / (n % 4 == 2 ? 2 : 1);
  return reply->results.at(0).value(0) == Value(wanted) ? absl::OkStatus()
                                                        : absl::DataLossError("a wrong answer");
}

struct Timing {
  absl::Status status;
  size_t calls = 0;
  double median_ms = 0;
  double p99_ms = 0;
};

// One call after another, with a pause of 2 ms, as an interactive caller would make them.
Timing TimeSmallCalls(const Client& client, int seconds) {
  std::vector<double> times;
  absl::Status status;
  for (const auto end = Clock::now() + std::chrono::seconds(seconds);
       Clock::now() < end && status.ok();) {
    std::this_thread::sleep_for(milliseconds(2));
    const Clock::time_point start = Clock::now();
    status = CallSmall(client, std::ssize(times));
    times.push_back(Seconds(Clock::now() - start).count() * 1e3);
  }
  std::ranges::sort(times);
  return {status, times.size(), times.at(times.size() / 2), times.at(times.size() * 99 / 100)};
}

std::string Text(const Timing& timing, const Timing& idle) {
  return fmt::format(
      "{} small calls, median {:.2f} ms, 99th percentile {:.2f} ms ({:.1f} times idle){}",
      timing.calls, timing.median_ms, timing.p99_ms, timing.p99_ms / idle.p99_ms,
      timing.status.ok() ? "" : ", and then " + timing.status.ToString());
}

// Gives up after a minute.
Seconds AwaitQuiet(const ServerProcess& server, Clock::time_point start) {
  while (Clock::now() - start < std::chrono::minutes(1)) {
    const std::map<std::string, double> metrics = server.Metrics();
    if (metrics.at("warpfold_active_calls") + metrics.at("warpfold_busy_streams") == 0) break;
    std::this_thread::sleep_for(milliseconds(10));
  }
  return Clock::now() - start;
}

class Folder {
 public:
  Folder() { std::filesystem::create_directory(path_); }
  ~Folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;

  const std::filesystem::path& path() const { return path_; }

 private:
  const std::filesystem::path path_ =
      std::filesystem::temp_directory_path() / fmt::format("warpfold-soak-{}", getpid());
};

Scene SetScene(const Client& client, const Folder& folder, int mebibytes) {
  std::mt19937_64 random(1);
  std::vector<double> values(int64_t{mebibytes} << 17);
  std::vector<int32_t> keys(values.size());
  for (double& value : values) value = std::normal_distribution()(random);
  for (int32_t& key : keys) key = static_cast<int32_t>(random() % kGroups);
  std::ofstream(folder.path() / "x")
      .write(reinterpret_cast<const char*>(values.data()), int64_t{mebibytes} << 20);
  std::ignore = client.PutArray("x", values).value();
  std::ignore = client.PutArray("keys", keys).value();
  return {std::ssize(values), client.GetServerInfo().value().limits};
}

}  // namespace

bool FaceCrowds(const std::vector<std::string>& server_flags, int seconds, int mebibytes,
                const Judge& judge) {
  const Folder folder;
  std::vector<std::string> flags = server_flags;
  flags.push_back("--data-root=" + folder.path().string());
  ServerProcess server(flags);
  const auto connect = [&] {
    return Client::Connect(server.address(), {.retry = {.max_attempts = 1}}).value();
  };
  const Client client = connect();
  const Scene scene = SetScene(client, folder, mebibytes);

  const Timing idle = TimeSmallCalls(client, seconds);
  bool passed = judge(idle.status.ok(), "idle: " + Text(idle, idle));
  for (const Crowd& crowd : kCrowds) {
    std::atomic<int> refused = 0;
    std::vector<std::jthread> callers;
    callers.reserve(crowd.callers);
    for (int i = 0; i < crowd.callers; ++i) {
      callers.emplace_back([&, i](const std::stop_token& stop) {
        for (const Client own = connect(); !stop.stop_requested();) {
          const absl::Status status = crowd.call(own, scene, {.stop = stop}, i);
          if (status.ok() || absl::IsCancelled(status) || absl::IsDeadlineExceeded(status))
            continue;
          ++refused;
          std::this_thread::sleep_for(milliseconds(200));
        }
      });
    }
    std::this_thread::sleep_for(milliseconds(500));  // For them to connect.
    const Timing beside = TimeSmallCalls(client, seconds);
    const Clock::time_point left = Clock::now();
    for (std::jthread& caller : callers) caller.request_stop();
    callers.clear();
    const Seconds quiet = AwaitQuiet(server, left);
    passed &=
        judge(beside.status.ok(),
              fmt::format("{} callers with {}: {}\n     {} of their calls were refused, and their "
                          "work stopped in {:.2f} s. The server has peaked at {:.0f} MiB",
                          crowd.callers, crowd.name, Text(beside, idle), refused.load(),
                          quiet.count(), server.PeakResidentMiB()));
  }
  passed &= judge(server.Metrics().at("warpfold_memory_leased_bytes") == 0,
                  "the crowds' memory has returned");
  return judge(server.Stop(), "the server exits with 0 on SIGTERM") && passed;
}

}  // namespace warpfold::soak
