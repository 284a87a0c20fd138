#include "bench/measure.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>

namespace warpfold::bench {
namespace {

int exit_status = 0;

double Milliseconds(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

}  // namespace

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

Timing Measure(const std::function<void()>& ours, const std::function<void()>& baseline,
               int repeats) {
  ours();
  baseline();
  std::vector<double> our_times;
  std::vector<double> baseline_times;
  for (int i = 0; i < repeats; ++i) {
    our_times.push_back(Milliseconds(ours));
    baseline_times.push_back(Milliseconds(baseline));
  }
  return {Median(our_times), Median(baseline_times)};
}

Timing MeasureAlone(const std::function<void()>& ours, int repeats) {
  return {.ms = Measure(ours, [] {}, repeats).ms};
}

void Report(std::string_view id, const Timing& timing) {
  fmt::print(R"({{"id": "{}", "ms": {:.4g})", id, timing.ms);
  if (const std::optional<double> baseline = timing.baseline_ms) {
    fmt::print(R"(, "baseline_ms": {:.4g}, "ratio": {:.4g})", *baseline, timing.ms / *baseline);
  }
  std::string peers;
  for (const auto& [name, ms] : timing.peers) {
    peers += fmt::format(R"({}"{}": {:.4g})", peers.empty() ? "" : ", ", name, ms);
  }
  if (!peers.empty()) fmt::print(R"(, "peers": {{{}}})", peers);
  fmt::print("}}\n");
  std::fflush(stdout);
}

void Report(std::string_view id, const absl::StatusOr<Timing>& timing) {
  if (timing.ok()) return Report(id, *timing);
  fmt::print(stderr, "FAILED {}: {}\n", id, timing.status().ToString());
  exit_status = 1;
}

int ExitStatus() { return exit_status; }

bool Selection::Has(std::string_view id) const {
  return prefixes_.empty() || std::ranges::any_of(prefixes_, [id](const auto& prefix) {
           return id.starts_with(prefix);
         });
}

void Die(std::string_view reason) {
  fmt::print(stderr, "benchmark failed: {}\n", reason);
  std::_Exit(1);
}

void OrDie(const absl::Status& status) {
  if (!status.ok()) Die(status.ToString());
}

}  // namespace warpfold::bench
