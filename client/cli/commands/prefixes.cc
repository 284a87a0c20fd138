#include "client/cli/commands/prefixes.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace warpfold::cli {
namespace {

// Where a prefix of `name` may end: at its start, and after each of its first few dots.
std::vector<size_t> CutsOf(std::string_view name) {
  constexpr size_t kMostCuts = 8;
  std::vector<size_t> cuts = {0};
  while (cuts.size() < kMostCuts) {
    const size_t dot = name.find('.', cuts.back());
    if (dot == std::string_view::npos) break;
    cuts.push_back(dot + 1);
  }
  return cuts;
}

// Each name of A votes for the prefixes that leave it and a name of B the longest common rest.
std::pair<std::string_view, std::string_view> LikeliestPrefixes(const std::vector<std::string>& a,
                                                                const std::vector<std::string>& b) {
  std::unordered_map<std::string_view, std::string_view> prefixes_in_b;  // By the rest.
  for (const std::string_view name : b) {
    for (const size_t cut : CutsOf(name))
      prefixes_in_b.emplace(name.substr(cut), name.substr(0, cut));
  }
  std::map<std::pair<std::string_view, std::string_view>, int64_t> votes;
  for (const std::string_view name : a) {
    for (const size_t cut : CutsOf(name)) {
      const auto found = prefixes_in_b.find(name.substr(cut));
      if (found == prefixes_in_b.end()) continue;
      ++votes[{name.substr(0, cut), found->second}];
      break;
    }
  }
  if (votes.empty()) return {};
  return std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; })->first;
}

}  // namespace

std::string StripPrefixes(std::string_view name, std::span<const std::string> prefixes) {
  while (true) {
    size_t longest = 0;
    for (const std::string& prefix : prefixes) {
      if (prefix.size() < name.size() && name.starts_with(prefix))
        longest = std::max(longest, prefix.size());
    }
    if (longest == 0) return std::string(name);
    name.remove_prefix(longest);
  }
}

std::optional<PrefixDifference> TakePrefixDifference(std::vector<std::string>& a,
                                                     std::vector<std::string>& b) {
  const auto [in_a, in_b] = LikeliestPrefixes(a, b);
  if (in_a == in_b) return std::nullopt;
  PrefixDifference difference = {.in_a = std::string(in_a), .in_b = std::string(in_b)};
  const std::unordered_set<std::string_view> names_in_b(b.begin(), b.end());
  std::unordered_set<std::string> taken_from_a, taken_from_b;
  for (const std::string& name : a) {
    if (!name.starts_with(in_a)) continue;
    std::string partner = difference.in_b + name.substr(in_a.size());
    if (!names_in_b.contains(partner)) continue;
    taken_from_a.insert(name);
    taken_from_b.insert(std::move(partner));
  }
  // Any two layers have a weight and a bias.
  constexpr int64_t kLeastWithTwoPrefixes = 3;
  difference.names = std::ssize(taken_from_a);
  if (!in_a.empty() && !in_b.empty() && difference.names < kLeastWithTwoPrefixes)
    return std::nullopt;
  std::erase_if(a, [&](const std::string& name) { return taken_from_a.contains(name); });
  std::erase_if(b, [&](const std::string& name) { return taken_from_b.contains(name); });
  return difference;
}

}  // namespace warpfold::cli
