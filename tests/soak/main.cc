// Loads a server of its own for a bounded time, and checks its answers, its leases and its memory.

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <exception>
#include <numeric>
#include <optional>
#include <span>
#include <stdexcept>
#include <thread>

#include "absl/strings/numbers.h"
#include "tests/soak/crowds.h"
#include "tests/soak/server_process.h"
#include "tests/soak/workload.h"
#include "warpfold/client.h"

namespace warpfold::soak {
namespace {

using Clock = std::chrono::steady_clock;

constexpr const char* kUsage =
    R"(Usage: soak [--seconds N] [--crowds N] [--stream-gib N]... [OPTION...] [-- SERVER_FLAG...]

  --seconds N     Run mixed calls for this long. From 60 on, the server's memory must stay level.
  --crowds N      Time small calls for this many seconds alone, and then beside each crowd of large ones.
  --stream-gib N  Stream this much to a new server. No later one may take more memory than the first.
  --clients N     How many call at once (default: 64).
  --crowd-mib N   The size of the array that crowds work on (default: 128).
  --seed N        Chooses the calls (default: 1).
)";

constexpr auto kLeases = std::to_array<const char*>(
    {"warpfold_active_calls", "warpfold_busy_streams", "warpfold_queue_depth",
     "warpfold_bytes_in_flight", "warpfold_memory_leased_bytes"});
constexpr auto kSamplePeriod = std::chrono::milliseconds(250);
constexpr int kShortestJudgedSeconds = 60;
// After this much more than its work should take, SIGALRM ends the program, and so the server.
constexpr int kSpareSeconds = 300;

struct Flags {
  int seconds = 0;
  int crowd_seconds = 0;
  int crowd_mib = 128;
  int clients = 64;
  int seed = 1;
  std::vector<int> stream_gib;
  std::vector<std::string> server;
};

std::optional<Flags> ParseFlags(const std::vector<std::string>& words) {
  Flags flags;
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word == "--") {
      flags.server.assign(word + 1, words.end());
      break;
    }
    int* value = *word == "--seconds"      ? &flags.seconds
                 : *word == "--crowds"     ? &flags.crowd_seconds
                 : *word == "--crowd-mib"  ? &flags.crowd_mib
                 : *word == "--clients"    ? &flags.clients
                 : *word == "--seed"       ? &flags.seed
                 : *word == "--stream-gib" ? &flags.stream_gib.emplace_back()
                                           : nullptr;
    ++word;
    if (value == nullptr || word == words.end()) return std::nullopt;
    if (!absl::SimpleAtoi(*word, value) || *value < 1 || *value > 1'000'000) return std::nullopt;
  }
  if (flags.seconds == 0 && flags.crowd_seconds == 0 && flags.stream_gib.empty())
    return std::nullopt;
  return flags;
}

bool Verdict(bool holds, const std::string& claim) {
  fmt::print("{} {}\n", holds ? "PASS" : "FAIL", claim);
  return holds;
}

// What the allocator's and the scheduler's whims may add to a resident size.
double WithSlack(double mib) { return mib * 1.05 + 8; }

// The median of one of `parts` equal periods.
double Median(std::span<const double> samples, size_t part, size_t parts) {
  const size_t begin = samples.size() * part / parts;
  const size_t end = std::max(samples.size() * (part + 1) / parts, begin + 1);
  std::vector<double> sorted(samples.begin() + begin, samples.begin() + end);
  std::ranges::sort(sorted);
  return sorted[sorted.size() / 2];
}

// The first third is the warm-up.
bool CheckLevel(std::span<const double> resident, int seconds) {
  fmt::print("resident MiB, the median of each tenth:");
  for (size_t tenth = 0; tenth < 10; ++tenth) fmt::print(" {:.0f}", Median(resident, tenth, 10));
  fmt::print("\n");
  if (seconds < kShortestJudgedSeconds) {
    fmt::print("SKIP the run is too short to tell whether memory is level\n");
    return true;
  }
  const double middle = Median(resident, 1, 3);
  const double last = Median(resident, 2, 3);
  return Verdict(last <= WithSlack(middle),
                 fmt::format("memory is level: {:.0f} MiB in the middle third, {:.0f} in the last",
                             middle, last));
}

double Gauge(const std::map<std::string, double>& metrics, const std::string& name) {
  if (!metrics.contains(name)) throw std::runtime_error("/metrics has no " + name);
  return metrics.at(name);
}

// The server learns of a cancellation after its client, so it gets time to become idle.
bool CheckIdleAndStop(ServerProcess& server) {
  const Clock::time_point end = Clock::now() + std::chrono::seconds(30);
  std::string held;
  do {
    std::this_thread::sleep_for(kSamplePeriod);
    const std::map<std::string, double> metrics = server.Metrics();
    held.clear();
    for (const char* name : kLeases) {
      const double value = Gauge(metrics, name);
      if (value != 0) held += fmt::format("; {} is {}", name, value);
    }
  } while (!held.empty() && Clock::now() < end);
  const bool idle = Verdict(held.empty(), "every lease has returned" + held);
  return Verdict(server.Stop(), "the server exits with 0 on SIGTERM") && idle;
}

bool CheckTally(const Tally& tally) {
  const int64_t cut = tally.cancelled + tally.timed_out;
  fmt::print("{} calls:", std::accumulate(tally.answered.begin(), tally.answered.end(), cut));
  for (size_t kind = 0; kind < kKindNames.size(); ++kind) {
    fmt::print(" {} {},", tally.answered[kind], kKindNames[kind]);
  }
  fmt::print(" {} cancelled, {} timed out\n", tally.cancelled, tally.timed_out);
  for (const std::string& fault : tally.faults) fmt::print("{}\n", fault);
  return Verdict(tally.faults.empty() && tally.values_checked > 0,
                 fmt::format("every answer is right: {} values, from {:.1f} GiB",
                             tally.values_checked, static_cast<double>(tally.bytes) / (1 << 30)));
}

bool Soak(const Flags& flags) {
  alarm(flags.seconds + kSpareSeconds);
  ServerProcess server(flags.server);
  const ServerInfo info = Client::Connect(server.address()).value().GetServerInfo().value();
  fmt::print("{} clients for {} s, on the {} back end ({})\n", flags.clients, flags.seconds,
             info.backend, info.device);

  std::vector<Tally> tallies(flags.clients);
  std::vector<std::jthread> clients;
  clients.reserve(flags.clients);
  for (Tally& tally : tallies) {
    const uint64_t seed = (static_cast<uint64_t>(flags.seed) << 32) + clients.size();
    clients.emplace_back([&tally, &server, seed](const std::stop_token& stop) {
      tally = RunClient(server.address(), seed, stop);
    });
  }
  std::vector<double> resident;
  std::map<std::string, double> peaks;
  const Clock::time_point end = Clock::now() + std::chrono::seconds(flags.seconds);
  do {
    std::this_thread::sleep_for(kSamplePeriod);
    resident.push_back(server.ResidentMiB());
    for (const auto& [name, value] : server.Metrics()) peaks[name] = std::max(peaks[name], value);
  } while (Clock::now() < end);
  for (std::jthread& client : clients) client.request_stop();
  clients.clear();

  Tally total;
  for (const Tally& tally : tallies) total.Add(tally);
  const bool right = CheckTally(total);
  for (const char* name : kLeases) fmt::print("{} reached {:.0f}\n", name, Gauge(peaks, name));
  const bool level = CheckLevel(resident, flags.seconds);
  return CheckIdleAndStop(server) && right && level;
}

bool Crowds(const Flags& flags) {
  alarm(6 * flags.crowd_seconds + kSpareSeconds);
  return FaceCrowds(flags.server, flags.crowd_seconds, flags.crowd_mib, Verdict);
}

bool Stream(const Flags& flags) {
  bool passed = true;
  std::optional<double> first_peak;
  for (const int gib : flags.stream_gib) {
    alarm(30 * gib + kSpareSeconds);
    ServerProcess server(flags.server);
    const double before = server.ResidentMiB();
    const absl::Status status = StreamGiB(server.address(), gib);
    const double peak = server.PeakResidentMiB();
    fmt::print("{} GiB in one call: {:.0f} MiB resident before, {:.0f} at the peak\n", gib, before,
               peak);
    passed &=
        Verdict(status.ok(), "the sum is right" + (status.ok() ? "" : "; " + status.ToString()));
    if (first_peak) {
      passed &= Verdict(peak <= WithSlack(*first_peak),
                        fmt::format("it takes no more memory than {} GiB", flags.stream_gib[0]));
    }
    first_peak = first_peak.value_or(peak);
    passed &= CheckIdleAndStop(server);
  }
  return passed;
}

}  // namespace
}  // namespace warpfold::soak

int main(int argc, char** argv) {
  namespace soak = warpfold::soak;
  std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
  const std::optional<soak::Flags> flags = soak::ParseFlags({argv + 1, argv + argc});
  if (!flags) {
    std::fputs(soak::kUsage, stderr);
    return 2;
  }
  try {
    const bool soaked = flags->seconds == 0 || soak::Soak(*flags);
    const bool fair = flags->crowd_seconds == 0 || soak::Crowds(*flags);
    return soak::Stream(*flags) && soaked && fair ? 0 : 1;
  } catch (const std::exception& error) {
    soak::Verdict(false, error.what());
    return 1;
  }
}
