#include "bench/service/rows.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <fstream>
#include <functional>
#include <latch>
#include <optional>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "bench/measure.h"
#include "bench/service/baseline_client.h"
#include "bench/service/pinned_copy.h"
#include "bench/service/process.h"
#include "warpfold/client.h"

namespace warpfold::bench {
namespace {

constexpr std::string_view kUsage =
    "usage: service_bench|shipped_bench [--shrink=N] [ID-PREFIX...]\n"
    "docs/performance.md lists the ids. --shrink divides the length of the long array, which has\n"
    "4 GiB, and the number of calls by N, from 1 to 1024.";

constexpr int kRepeats = 7;
constexpr int kResidentRepeats = 31;
constexpr int kConnections = 8;
constexpr int kInFlight = 8;  // On each connection.
constexpr int kArrays = 1000;
constexpr size_t kArrayLength = 4096 / sizeof(float);
// Deadlines would add a timer to each call, so one alarm bounds the whole program.
constexpr unsigned kTimeLimitSeconds = 600;

// The work in one timing, before --shrink.
constexpr size_t kLongLength = (size_t{4} << 30) / sizeof(float);
constexpr int kLatencyCalls = 2001;
constexpr int kCallsInChain = 160;
constexpr int kBatchesOnConnection = 16;
constexpr int kMixedBatchesOnConnection = 1;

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

double ExactSum(std::span<const float> values) {
  __int128 total = 0;
  for (const float x : values) total += static_cast<int64_t>(x * kGrid);
  return static_cast<double>(total) / kGrid;
}

// A request for sums, and the one right answer.
struct Problem {
  explicit Problem(std::span<const float> array)
      : values(array), request{.ops = {Op::kSum}, .a = values}, sums{ExactSum(values)} {}

  // The sum of each row.
  Problem(std::span<const float> array, int64_t rows)
      : values(array),
        request{.ops = {Op::kSum},
                .a = ArrayView(values, {rows, std::ssize(values) / rows}),
                .grouping = ByAxes{{1}}} {
    const size_t width = values.size() / rows;
    for (int64_t i = 0; i < rows; ++i) sums.push_back(ExactSum(values.subspan(i * width, width)));
  }

  void Check(const absl::StatusOr<Reply>& reply) const {
    OrDie(reply.status());
    if (!std::ranges::equal(reply->results.at(0).values<double>(), sums)) Die("a sum is wrong");
  }

  std::span<const float> values;
  Request request;
  std::vector<double> sums;
};

// Arrays of 1 to 16 rows and 1 to 1,024 columns, which hold about 5 KiB on average. Every other one
// is summed by rows.
std::vector<Problem> MixedProblems(std::span<const float> values) {
  std::mt19937_64 random(2);
  std::uniform_int_distribution<int64_t> draw_rows(1, 16);
  std::uniform_real_distribution<double> draw_bits(0, 10);
  std::vector<Problem> problems;
  problems.reserve(kArrays);
  for (int i = 0; i < kArrays; ++i) {
    const int64_t rows = draw_rows(random);
    const size_t count = rows * std::lround(std::exp2(draw_bits(random)));
    const std::span<const float> array = values.subspan(random() % (values.size() - count), count);
    problems.push_back(i % 2 == 0 ? Problem(array) : Problem(array, rows));
  }
  return problems;
}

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

// A new folder in TMPDIR, removed with what it holds.
class DataRoot {
 public:
  DataRoot() {
    if (mkdtemp(path_.data()) == nullptr) Die("cannot make " + path_);
  }
  ~DataRoot() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  DataRoot(const DataRoot&) = delete;
  DataRoot& operator=(const DataRoot&) = delete;

  const std::string& path() const { return path_; }

  // Returns the file's path. Its pages are then in the cache.
  std::string Write(std::span<const float> values) const {
    const std::string name = path_ + "/values";
    std::ofstream file(name, std::ios::binary);
    file.write(reinterpret_cast<const char*>(values.data()), std::ssize(std::as_bytes(values)));
    if (!file.flush()) Die("cannot write " + name);
    return name;
  }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "warpfold-bench.XXXXXX";
};

struct Settings {
  Caller caller;
  int shrink = 1;
};

// An error says why a row's baseline cannot run here.
using Outcome = absl::StatusOr<Timing>;

class Bench {
 public:
  Bench(const std::filesystem::path& self, Settings settings)
      : settings_(settings),
        server_({self.parent_path() / "warpfold-server", "--listen=127.0.0.1:0", "--log-level=warn",
                 "--data-root=" + root_.path(),
                 fmt::format("--store-mib={}",
                             (kLongLength * sizeof(float) >> 20) / settings.shrink + 1),
                 fmt::format("--ready-fd={}", kReadyFd), fmt::format("--parent-fd={}", kParentFd)}),
        baseline_server_({self.parent_path() / "service_bench", std::string(kServeBaseline)}),
        striping_(Connect(kConnections)) {
    const std::span<const float> values = values_;
    for (int i = 0; i < kArrays; ++i) {
      problems_.emplace_back(values.subspan(i * kArrayLength, kArrayLength));
    }
    for (int i = 0; i < kConnections; ++i) {
      clients_.push_back(Connect(1));
      baselines_.emplace_back(baseline_server_.address(),
                              std::as_bytes(values.first(kArrayLength)));
    }
    const ServerInfo info = OrDie(clients_[0].GetServerInfo());
    fmt::print(stderr, "{} back end ({}), {} streams\n", info.backend, info.device,
               info.limits.streams);
  }

  // The time of one long sum on one connection. That is slow, so a quarter stands for the whole.
  Outcome Stream() {
    const std::span<const float> values = Long().values;
    const Timing quarter =
        AgainstSink(Problem(values.first(values.size() / 4)), clients_[0],
                    [&](std::span<const std::byte> data) { baselines_[0].Sink(data); });
    return Timing{.ms = 4 * quarter.ms, .baseline_ms = 4 * quarter.baseline_ms.value()};
  }

  // The same in stripes, with the merge of their states.
  Outcome Stripes() {
    return AgainstSink(Long(), striping_, [&](std::span<const std::byte> data) {
      OnEachConnection([&](int i) {
        const auto start = [&](size_t index) { return data.size() * index / kConnections; };
        baselines_[i].Sink(data.subspan(start(i), start(i + 1) - start(i)));
      });
    });
  }

  // The time of a sum of a file that the server reads from the page cache.
  Outcome FileSum() {
    const std::span<const float> values = Long().values;
    const ServerFile file = {root_.Write(values), DType::kF32};
    const auto copy = MakePinnedCopy(values.size_bytes());
    const Request request = {.ops = {Op::kSum}, .a = file};
    const auto sum = [&] { Long().Check(clients_[0].Reduce(request)); };
    const Timing timing = Measure(sum, copy.value_or([] {}), kRepeats);
    std::filesystem::remove(file.path);
    return copy.ok() ? Outcome(timing) : NoBaseline(timing, copy.status());
  }

  // The time of a sum of a resident array. run-benchmarks adds the baseline.
  Outcome ResidentSum() {
    const std::span<const float> values = Long().values;
    const Resident array = {OrDie(striping_.PutArray("values", values)).name};
    const Request request = {.ops = {Op::kSum}, .a = array};
    std::vector<double> queued;
    std::vector<double> computing;
    const auto sum = [&] {
      const Reply reply = OrDie(clients_[0].Reduce(request));
      Long().Check(reply);
      queued.push_back(reply.execution.queue_seconds * 1e3);
      computing.push_back(reply.execution.compute_seconds * 1e3);
    };
    Timing timing = MeasureAlone(sum, kResidentRepeats);
    fmt::print(stderr, "resident.sum waits {:.3g} ms for a stream, and computes for {:.3g}\n",
               Median(queued), Median(computing));
    OrDie(striping_.DeleteArray(array.name));
    return timing;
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

  Timing BatchRate() const { return Batches(problems_, kBatchesOnConnection); }
  Timing MixedBatchRate() const {
    return Batches(MixedProblems(values_), kMixedBatchesOnConnection);
  }

 private:
  int Shrunk(int count) const { return std::max(1, count / settings_.shrink); }

  Client Connect(int connections) const {
    ClientOptions options{.connections = connections};
    if (settings_.caller == Caller::kTuned) {
      options.retry.max_attempts = 1;
      options.min_stripe_bytes = 1 << 16;
    }
    return OrDie(Client::Connect(server_.address(), options));
  }

  // The time for each small array, with one batch in flight on each connection.
  Timing Batches(const std::vector<Problem>& problems, int on_connection) const {
    std::vector<Request> batch;
    batch.reserve(kArrays);
    for (const Problem& problem : problems) batch.push_back(problem.request);
    const int rounds = Shrunk(on_connection);
    return AgainstEchoes(kConnections * rounds * kArrays, [&] {
      OnEachConnection([&](int connection) {
        for (int round = 0; round < rounds; ++round) {
          const BatchReply replies = clients_[connection].ReduceBatch(batch);
          for (int i = 0; i < kArrays; ++i) problems[i].Check(replies.at(i));
        }
      });
    });
  }

  // The long array, which is made when a row first needs it.
  const Problem& Long() {
    if (!long_) {
      long_values_ = RandomValues(kLongLength / settings_.shrink);
      long_.emplace(long_values_);
    }
    return *long_;
  }

  static Outcome NoBaseline(const Timing& timing, const absl::Status& why) {
    return absl::UnavailableError(
        fmt::format("{}; our side took {:.4g} ms", std::string(why.message()), timing.ms));
  }

  static Timing AgainstSink(const Problem& whole, const Client& client,
                            const std::function<void(std::span<const std::byte>)>& sink) {
    // Measure() does not time the first calls, and a part is enough to warm up.
    const Problem part(whole.values.first(whole.values.size() / 16));
    const Problem* ours = &part;
    const Problem* theirs = &part;
    return Measure(
        [&] {
          const Problem& problem = *std::exchange(ours, &whole);
          problem.Check(client.Reduce(problem.request));
        },
        [&] { sink(std::as_bytes(std::exchange(theirs, &whole)->values)); }, kRepeats);
  }

  // The time for each of the `sums` that `ours` does, and for each echo call with 64 in flight.
  Timing AgainstEchoes(int sums, const std::function<void()>& ours) const {
    const int rounds = Shrunk(kCallsInChain);
    const auto echoes = [&] {
      OnEachConnection([&](int i) { baselines_[i].EchoChains(kInFlight, rounds); });
    };
    const Timing total = Measure(ours, echoes, kRepeats);
    return {.ms = total.ms / sums,
            .baseline_ms = total.baseline_ms.value() / (kConnections * kInFlight * rounds)};
  }

  Settings settings_;
  DataRoot root_;
  ServerProcess server_;
  ServerProcess baseline_server_;
  Client striping_;
  std::vector<float> long_values_;
  std::optional<Problem> long_;
  std::vector<float> values_ = RandomValues(kArrays * kArrayLength);
  std::vector<Problem> problems_;
  std::vector<Client> clients_;
  std::deque<BaselineClient> baselines_;
};

struct Row {
  std::string_view id;
  std::function<Outcome(Bench&)> run;
};

std::vector<Row> Rows(Caller caller) {
  if (caller == Caller::kShipped) {
    return {{"shipped.stream.1", &Bench::Stream},
            {"shipped.stream.8", &Bench::Stripes},
            {"shipped.call.latency", &Bench::CallLatency},
            {"shipped.call.rate", &Bench::CallRate},
            {"shipped.batch.rate", &Bench::BatchRate},
            {"shipped.batch.mixed", &Bench::MixedBatchRate}};
  }
  return {{"stream.1", &Bench::Stream},          {"stream.8", &Bench::Stripes},
          {"call.latency", &Bench::CallLatency}, {"call.rate", &Bench::CallRate},
          {"batch.rate", &Bench::BatchRate},     {"file.sum", &Bench::FileSum},
          {"resident.sum", &Bench::ResidentSum}};
}

// Takes the flag off the front of the arguments.
int ParseShrink(int& argc, char**& argv) {
  int shrink = 1;
  for (; argc > 1 && *argv[1] == '-'; --argc, ++argv) {
    absl::string_view flag = argv[1];
    if (!absl::ConsumePrefix(&flag, "--shrink=") || !absl::SimpleAtoi(flag, &shrink) ||
        shrink < 1 || shrink > 1024) {
      Die(kUsage);
    }
  }
  return shrink;
}

}  // namespace

void RunServiceRows(Caller caller, int argc, char** argv) {
  const Settings settings{.caller = caller, .shrink = ParseShrink(argc, argv)};
  if (std::any_of(argv + 1, argv + argc, [](const char* word) { return *word == '-'; }))
    Die(kUsage);
  const Selection selection(argc, argv);
  std::vector<Row> rows = Rows(caller);
  std::erase_if(rows, [&](const Row& row) { return !selection.Has(row.id); });
  if (rows.empty()) Die(kUsage);

  alarm(kTimeLimitSeconds);
  Bench bench(std::filesystem::read_symlink("/proc/self/exe"), settings);
  for (const Row& row : rows) {
    if (const Outcome outcome = row.run(bench); outcome.ok()) {
      Report(row.id, *outcome);
    } else {
      fmt::print(stderr, "{} is skipped: {}\n", row.id, std::string(outcome.status().message()));
    }
  }
}

}  // namespace warpfold::bench
