#include "client/cli/pairing.h"

#include <map>
#include <optional>
#include <string_view>

#include "client/formats/unreadable.h"
#include "client/src/status.h"

namespace warpfold::cli {
namespace {

bool HoldsOne(const Selection& selection) {
  return selection.entries.size() == 1 && selection.entries[0].is_readable();
}

// The array of `selection` that goes with `other`, which stands alone.
absl::StatusOr<Entry> PartnerIn(const Selection& selection, const Entry& other) {
  if (HoldsOne(selection)) return selection.entries[0];
  if (selection.entries.empty())
    return internal::Invalid("{}: it holds no arrays", selection.label);
  const formats::ArrayFile& file = selection.entries[0].found->file;
  WARPFOLD_TRY_ASSIGN(const formats::StoredArray* array,
                      file.Find(other.name.empty() ? std::nullopt : std::optional(other.name)));
  return Entry{.name = array->name, .found = formats::FoundArray{file, array}};
}

Pairing PairByName(const Selection& a, const Selection& b, const Flags& flags) {
  // Columns may share a name. They pair in order.
  std::multimap<std::string_view, const Entry*> unpaired;
  for (const Entry& entry : b.entries) {
    if (Matches(flags, entry.name)) unpaired.emplace(entry.name, &entry);
  }
  Pairing pairing;
  const auto add_alone = [&pairing](const Entry& entry, std::vector<std::string>& names) {
    names.push_back(entry.name);
    if (entry.found && formats::IsFaulty(*entry.found->array)) pairing.unreadable.push_back(entry);
  };
  for (const Entry& left : a.entries) {
    if (!Matches(flags, left.name)) continue;
    const auto found = unpaired.lower_bound(left.name);
    if (found == unpaired.end() || found->first != left.name) {
      add_alone(left, pairing.only_in_a);
      continue;
    }
    const Entry& right = *found->second;
    unpaired.erase(found);
    if (!left.is_readable()) pairing.unreadable.push_back(left);
    if (!right.is_readable()) pairing.unreadable.push_back(right);
    if (left.is_readable() && right.is_readable()) {
      pairing.pairs.push_back({left.name, left, right});
    } else if (left.is_readable() || right.is_readable()) {
      (left.is_readable() ? pairing.only_in_a : pairing.only_in_b).push_back(left.name);
    } else {
      pairing.skipped.push_back(left.name);
    }
  }
  for (const auto& [name, entry] : unpaired) add_alone(*entry, pairing.only_in_b);
  return pairing;
}

}  // namespace

absl::StatusOr<Pairing> PairUp(const Selection& a, const Selection& b, const Flags& flags) {
  if (!a.single && !b.single && !(HoldsOne(a) && HoldsOne(b))) return PairByName(a, b, flags);
  const Entry& alone = (a.single || !b.single ? a : b).entries[0];
  Pair pair;
  WARPFOLD_TRY_ASSIGN(pair.a, PartnerIn(a, alone));
  WARPFOLD_TRY_ASSIGN(pair.b, PartnerIn(b, alone));
  pair.name = !pair.a.name.empty() ? pair.a.name : !pair.b.name.empty() ? pair.b.name : a.label;
  if (!Matches(flags, pair.name)) return Pairing();
  return Pairing{.pairs = {pair}};
}

}  // namespace warpfold::cli
