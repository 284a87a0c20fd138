// Fuzzes the merging of partial states. Whatever is accepted must finalize, and must merge into a
// state that is accepted too and gives the same results.

#include <algorithm>
#include <memory>

#include "kernels/cpu/cpu_backend.h"
#include "tests/fuzz/target.h"
#include "tests/kernels/partial/parts.h"
#include "tests/kernels/partial/specimens.h"

namespace warpfold::fuzz {
namespace {

constexpr test::Merging kLimits = {.memory = 1 << 20, .max_values = 2500};

// Few mutations keep a length and a checksum right. So unless an input begins as a state does, it
// is the payloads of frames, each followed by this.
constexpr std::string_view kSeparator = "|~|";

std::string Unpack(std::string_view input) {
  if (input.starts_with("WF")) return std::string(input);
  std::vector<std::string> payloads;
  while (!input.empty()) {
    payloads.emplace_back(input.substr(0, input.find(kSeparator)));
    input.remove_prefix(std::min(payloads.back().size() + kSeparator.size(), input.size()));
  }
  return test::Seal(payloads);
}

std::string Unsealed(std::string_view states) {
  std::string input;
  for (const std::string& payload : test::Payloads(states))
    input.append(payload).append(kSeparator);
  return input;
}

}  // namespace

bool Try(std::string_view input) {
  const std::string states = Unpack(input);
  const auto merged = test::MergeToState(states, kLimits);
  test::Merging in_pieces = kLimits;
  in_pieces.cut = 1 + input.size() % 13;
  const auto results = test::MergeToResults(states, in_pieces);
  if (!merged.ok()) {
    Require(absl::IsInvalidArgument(merged.status()) || absl::IsResourceExhausted(merged.status()),
            "a refusal blames the states");
    Require(results.status() == merged.status(), "a refusal does not depend on the cuts");
    return false;
  }
  Require(test::MergeToState(*merged) == merged, "a merged state merges into itself");
  if (absl::IsResourceExhausted(results.status())) return true;
  Require(test::MergeToResults(*merged) == results, "a merged state gives the same results");
  return true;
}

std::vector<std::string> Seeds() {
  const std::unique_ptr<core::Backend> backend = cpu::NewBackend({.threads = 1});
  test::Reducer reducer(*backend);
  std::vector<std::string> seeds;
  const auto state = [&](const test::Request& request) { return reducer.StateOf(request).value(); };
  const auto specimens = test::Specimens();
  seeds.reserve(specimens.size());
  for (const auto& [name, specimen] : specimens) {
    seeds.push_back(Unsealed(state(test::Tail(specimen)) + state(test::Head(specimen))));
  }
  test::Request open = test::Tail(specimens.at("everything"));
  open.placement.global_shape = {kUnknownLength, 3};  // Any cover then gives results.
  seeds.push_back(state(open));
  seeds.push_back(Unsealed(state(open)));
  seeds.push_back(Unsealed(state(open) + state(open)));
  return seeds;
}

}  // namespace warpfold::fuzz
