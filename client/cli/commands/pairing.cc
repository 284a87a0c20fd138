#include "client/cli/commands/pairing.h"

#include <array>
#include <map>
#include <optional>
#include <string_view>

#include "client/src/status.h"

namespace warpfold::cli {
namespace {

bool HoldsOne(const Selection& selection) {
  return selection.entries.size() == 1 && selection.entries[0].is_readable();
}

// The array of `selection` that goes with `other`, which stands alone.
absl::StatusOr<Entry> PartnerIn(const Selection& selection, const Entry& other) {
  if (selection.single || HoldsOne(selection)) return selection.entries[0];
  if (selection.entries.empty())
    return internal::Invalid("{}: it holds no arrays", selection.label);
  const formats::ArrayFile& file = selection.entries[0].found->file;
  std::optional<std::string> name = other.name.empty() ? std::nullopt : std::optional(other.name);
  for (const Entry& entry : selection.entries) {
    if (entry.name == other.name && name) name = entry.found->array->name;  // With any prefix.
  }
  WARPFOLD_ASSIGN_OR_RETURN(const formats::StoredArray* array, file.Find(name));
  WARPFOLD_RETURN_IF_ERROR(file.Load(std::array{array}));
  return Entry{.name = array->name, .found = formats::FoundArray{file, array}};
}

// Returns whether it is neither numbers that can be read nor text.
bool NoteIfUnread(const Entry& entry, Pairing& pairing) {
  if (entry.is_readable() || entry.has_words()) return false;
  pairing.unread.push_back(entry);
  return true;
}

void Add(const Pair& pair, Pairing& pairing) {
  const bool a_is_unread = NoteIfUnread(pair.a, pairing);
  if (NoteIfUnread(pair.b, pairing) || a_is_unread) return;
  if (pair.a.has_words() == pair.b.has_words()) {
    (pair.a.has_words() ? pairing.texts : pairing.pairs).push_back(pair);
  } else {
    (pair.b.has_words() ? pairing.only_in_a : pairing.only_in_b).push_back(pair.name);
  }
}

Pairing PairByName(const Selection& a, const Selection& b, const Flags& flags) {
  // Columns may share a name. They pair in order.
  std::multimap<std::string_view, const Entry*> unpaired;
  for (const Entry& entry : b.entries) {
    if (Matches(flags, entry.name)) unpaired.emplace(entry.name, &entry);
  }
  Pairing pairing;
  const auto add_alone = [&pairing](const Entry& entry, std::vector<std::string>& names) {
    if (entry.is_tied()) return;  // Its elements are there under another name.
    names.push_back(entry.name);
    NoteIfUnread(entry, pairing);
  };
  for (const Entry& left : a.entries) {
    if (!Matches(flags, left.name)) continue;
    const auto found = unpaired.lower_bound(left.name);
    if (found == unpaired.end() || found->first != left.name) {
      add_alone(left, pairing.only_in_a);
      continue;
    }
    Add({left.name, left, *found->second}, pairing);
    unpaired.erase(found);
  }
  for (const auto& [name, entry] : unpaired) add_alone(*entry, pairing.only_in_b);
  return pairing;
}

}  // namespace

absl::StatusOr<Pairing> PairUp(const Selection& a, const Selection& b, const Flags& flags) {
  if (!a.single && !b.single && !(HoldsOne(a) && HoldsOne(b))) return PairByName(a, b, flags);
  const Entry& alone = (a.single || !b.single ? a : b).entries[0];
  Pair pair;
  WARPFOLD_ASSIGN_OR_RETURN(pair.a, PartnerIn(a, alone));
  WARPFOLD_ASSIGN_OR_RETURN(pair.b, PartnerIn(b, alone));
  pair.name = !pair.a.name.empty() ? pair.a.name : !pair.b.name.empty() ? pair.b.name : a.label;
  Pairing pairing;
  if (Matches(flags, pair.name)) Add(pair, pairing);
  return pairing;
}

}  // namespace warpfold::cli
