#include "kernels/types/names.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace warpfold::core {
namespace {

// The fewest insertions, deletions, changes and swaps of neighbours from `a` to `b`, ignoring case.
size_t EditDistance(std::string_view a, std::string_view b) {
  const auto same = [&](size_t i, size_t j) {
    return absl::ascii_tolower(a[i - 1]) == absl::ascii_tolower(b[j - 1]);
  };
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> above = row;
  std::vector<size_t> two_above = row;
  for (size_t i = 1; i <= a.size(); ++i) {
    two_above.swap(above);
    above.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) {
        row[j] = std::min(row[j], two_above[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::string ListNames(std::span<const std::string_view> names, size_t limit) {
  std::string list;
  for (size_t i = 0; i < std::min(limit, names.size()); ++i) {
    list.append(i > 0 ? ", " : "").append(names[i]);
  }
  if (names.size() > limit) list += absl::StrCat(" and ", names.size() - limit, " more");
  return list;
}

std::string SuggestName(std::string_view typed, std::span<const std::string_view> names,
                        size_t limit) {
  constexpr size_t kMaxCompared = 256;  // The comparison takes quadratic time.
  typed = typed.substr(0, kMaxCompared);
  const std::string_view* closest = nullptr;
  size_t least = std::clamp<size_t>(typed.size() / 3, 1, 4) + 1;
  for (const std::string_view& name : names) {
    if (name.size() > typed.size() + least) continue;
    if (const size_t distance = EditDistance(typed, name); distance < least) {
      least = distance;
      closest = &name;
    }
  }
  if (closest != nullptr) return "did you mean '" + std::string(*closest) + "'?";
  return "choose from " + ListNames(names, limit);
}

}  // namespace warpfold::core
