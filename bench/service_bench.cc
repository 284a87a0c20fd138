// Times sums from the C++ client to the reply, on loopback TCP, against a gRPC server that does no
// work. It runs the warpfold-server beside it, which follows WARPFOLD_BACKEND and its other
// variables. At full size it needs 5 GiB of memory.

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <filesystem>
#include <functional>
#include <latch>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "bench/measure.h"
#include "bench/service_baseline.h"
#include "bench/service_process.h"
#include "warpfold/client.h"

namespace warpfold::bench {
namespace {

constexpr std::string_view kUsage =
    "usage: service_bench [--shrink=N] [ID-PREFIX...]\n"
    "The ids are stream.1, call.latency, call.rate and batch.rate. --shrink divides the stream's\n"
    "length and the number of calls by N, from 1 to 1024, for a quick trial.";
constexpr std::string_view kServeBaseline = "--serve-baseline";

constexpr int kRepeats = 7;
constexpr int kConnections = 8;
constexpr int kInFlight = 8;  // On each connection.
constexpr int kArrays = 1000;
constexpr size_t kArrayLength = 4096 / sizeof(float);
// Deadlines would add a timer to each call, so one alarm bounds the whole program.
constexpr unsigned kTimeLimitSeconds = 600;

// The work in one timing, before --shrink.
constexpr size_t kStreamLength = (size_t{4} << 30) / sizeof(float);
constexpr int kLatencyCalls = 2001;
constexpr int kCallsInChain = 160;
constexpr int kBatchesOnConnection = 16;

// Values are whole multiples of 1 / kGrid, so that integers can add them exactly.
constexpr double kGrid = 0x1p40;

// Standard normal values. They repeat, but never in step with arrays or chunks.
std::vector<float> RandomValues(size_t length) {
  constexpr size_t kPeriod = 4'000'037;
  std::mt19937_64 random(1);
  std::normal_distribution<double> normal;
  std::vector<float> period(std::min(length, kPeriod));
  for (float& x : period) x = static_cast<float>(std::round(normal(random) * kGrid) / kGrid);

  std::vector<float> values;
  values.reserve(length);
  while (values.size() < length) {
    values.insert(values.end(), period.begin(),
                  period.begin() + std::min(kPeriod, length - values.size()));
  }
  return values;
}

// A request for a sum, and the one right answer.
struct Problem {
  explicit Problem(std::span<const float> values) : request{.ops = {Op::kSum}, .a = values} {
    __int128 total = 0;
    for (const float x : values) total += static_cast<int64_t>(x * kGrid);
    sum = static_cast<double>(total) / kGrid;
  }

  void Check(const absl::StatusOr<Reply>& reply) const {
    OrDie(reply.status());
    const double got = OrDie(reply->Get<double>(Op::kSum));
    if (got != sum) Die(fmt::format("a sum is {}, but should be {}", got, sum));
  }

  Request request;
  double sum;
};

// Runs `work` for every connection at once.
void OnEachConnection(const std::function<void(int)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(kConnections);
  for (int i = 0; i < kConnections; ++i) threads.emplace_back(work, i);
}

// Asynchronous calls that follow one another.
struct Chain {
  void Start() {
    client->ReduceAsync(problem->request, {}, [this](const absl::StatusOr<Reply>& reply) {
      problem->Check(reply);
      if (--left > 0) return Start();
      ended->count_down();
    });
  }

  const Client* client;
  const Problem* problem;
  int left;
  std::latch* ended;
};

class Bench {
 public:
  Bench(const std::filesystem::path& self, int shrink)
      : shrink_(shrink),
        server_({self.parent_path() / "warpfold-server", "--listen=127.0.0.1:0", "--log-level=warn",
                 fmt::format("--ready-fd={}", kReadyFd), fmt::format("--parent-fd={}", kParentFd)}),
        baseline_server_({self, std::string(kServeBaseline)}) {
    const std::span<const float> values = values_;
    for (int i = 0; i < kArrays; ++i) {
      problems_.emplace_back(values.subspan(i * kArrayLength, kArrayLength));
    }
    for (int i = 0; i < kConnections; ++i) {
      clients_.push_back(OrDie(Client::Connect(server_.address(), {.retry = {.max_attempts = 1}})));
      baselines_.emplace_back(baseline_server_.address(),
                              std::as_bytes(values.first(kArrayLength)));
    }
    const ServerInfo info = OrDie(clients_[0].GetServerInfo());
    fmt::print(stderr, "{} back end ({}), {} streams\n", info.backend, info.device,
               info.limits.streams);
  }

  // The time of one long sum on one connection.
  Timing Stream() const {
    const std::vector<float> values = RandomValues(kStreamLength / shrink_);
    const Problem whole(values);
    // Measure() does not time the first calls, and a part is enough to warm up.
    const Problem part({values.data(), values.size() / 16});
    const Problem* ours = &part;
    const Problem* theirs = &part;
    return Measure(
        [&] {
          const Problem& problem = *std::exchange(ours, &whole);
          problem.Check(clients_[0].Reduce(problem.request));
        },
        [&] { baselines_[0].Sink(std::exchange(theirs, &whole)->request.a.view()->bytes()); },
        kRepeats);
  }

  // The time of one small call on an idle server.
  Timing CallLatency() const {
    const Problem& problem = problems_[0];
    return Measure([&] { problem.Check(clients_[0].Reduce(problem.request)); },
                   [&] { baselines_[0].Echo(); }, std::max(kRepeats, Shrunk(kLatencyCalls)));
  }

  // The time for each small call, with 64 in flight.
  Timing CallRate() const {
    constexpr int kChains = kConnections * kInFlight;
    const int rounds = Shrunk(kCallsInChain);
    return AgainstEchoes(kChains * rounds, [&] {
      std::latch ended(kChains);
      std::vector<Chain> chains(kChains);
      for (int i = 0; i < kChains; ++i) {
        chains[i] = {&clients_[i % kConnections], &problems_[i], rounds, &ended};
        chains[i].Start();
      }
      ended.wait();
    });
  }

  // The time for each small array, with one batch in flight on each connection.
  Timing BatchRate() const {
    std::vector<Request> batch;
    batch.reserve(kArrays);
    for (const Problem& problem : problems_) batch.push_back(problem.request);
    const int rounds = Shrunk(kBatchesOnConnection);
    return AgainstEchoes(kConnections * rounds * kArrays, [&] {
      OnEachConnection([&](int connection) {
        for (int round = 0; round < rounds; ++round) {
          const BatchReply replies = clients_[connection].ReduceBatch(batch);
          for (int i = 0; i < kArrays; ++i) problems_[i].Check(replies.at(i));
        }
      });
    });
  }

 private:
  int Shrunk(int count) const { return std::max(1, count / shrink_); }

  // The time for each of the `sums` that `ours` does, and for each echo call with 64 in flight.
  Timing AgainstEchoes(int sums, const std::function<void()>& ours) const {
    const int rounds = Shrunk(kCallsInChain);
    const auto echoes = [&] {
      OnEachConnection([&](int i) { baselines_[i].EchoChains(kInFlight, rounds); });
    };
    const Timing total = Measure(ours, echoes, kRepeats);
    return {.ms = total.ms / sums,
            .baseline_ms = total.baseline_ms / (kConnections * kInFlight * rounds)};
  }

  int shrink_;
  ServerProcess server_;
  ServerProcess baseline_server_;
  std::vector<float> values_ = RandomValues(kArrays * kArrayLength);
  std::vector<Problem> problems_;
  std::vector<Client> clients_;
  std::deque<BaselineClient> baselines_;
};

struct Row {
  std::string_view id;
  Timing (Bench::*run)() const;
};

void Run(int argc, char** argv) {
  // Also in the client's process, where the baseline allocates a buffer for each chunk.
  KeepFreedPages();
  if (argc == 2 && argv[1] == kServeBaseline) return ServeBaseline();

  int shrink = 1;
  if (absl::string_view flag = argc > 1 ? argv[1] : ""; absl::ConsumePrefix(&flag, "--shrink=")) {
    if (!absl::SimpleAtoi(flag, &shrink) || shrink < 1 || shrink > 1024) Die(kUsage);
    --argc;
    ++argv;
  }
  if (std::any_of(argv + 1, argv + argc, [](const char* word) { return *word == '-'; }))
    Die(kUsage);
  const Selection selection(argc, argv);
  std::vector<Row> rows = {{"stream.1", &Bench::Stream},
                           {"call.latency", &Bench::CallLatency},
                           {"call.rate", &Bench::CallRate},
                           {"batch.rate", &Bench::BatchRate}};
  std::erase_if(rows, [&](const Row& row) { return !selection.Has(row.id); });
  if (rows.empty()) Die(kUsage);

  alarm(kTimeLimitSeconds);
  const Bench bench(std::filesystem::read_symlink("/proc/self/exe"), shrink);
  for (const Row& row : rows) Report(row.id, (bench.*row.run)());
}

}  // namespace
}  // namespace warpfold::bench

int main(int argc, char** argv) { warpfold::bench::Run(argc, argv); }
