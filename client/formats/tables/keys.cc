#include "client/formats/tables/keys.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "client/formats/io/printing.h"
#include "client/formats/io/source.h"
#include "client/formats/io/spool.h"
#include "client/formats/io/unicode.h"
#include "client/formats/text/number.h"
#include "client/src/status.h"

namespace warpfold::formats {
namespace {

// What two spellings of one label share.
std::string Loosely(const std::string& label) {
  const Number number = ParseNumber(label);
  const double value = number.ToDouble(number.kind == Number::kCommaed ? ',' : '.');
  if (number.kind > Number::kBool && std::abs(value) < 0x1p53)
    return fmt::format("{}", value + 0.0);
  return FoldCase(label.ends_with('.') ? label.substr(0, label.size() - 1) : label);
}

// Turns every label into a T, or none.
template <typename T>
bool MakeNumbers(std::vector<Cell>& labels) {
  std::vector<Cell> numbers(labels.size());
  std::unordered_set<T> seen;
  for (size_t i = 0; i < labels.size(); ++i) {
    const auto* text = std::get_if<std::string>(&labels[i]);
    if (text == nullptr) continue;
    T value = 0;
    std::from_chars(text->data(), text->data() + text->size(), value);
    std::string printed;
    AppendCell(printed, numbers[i] = value);
    if ((printed != *text && printed != *text + ".0") || !std::isfinite(value) ||
        !seen.insert(value).second)
      return false;
  }
  labels = std::move(numbers);
  return true;
}

class Labeller {
 public:
  explicit Labeller(Keys& keys) : keys_(keys) {}

  absl::StatusOr<int32_t> KeyOf(const TextRow& row) {
    if (!row.cells[0]) return missing_ = missing_ < 0 ? Add({}) : missing_;
    written_ = *row.cells[0];
    if (const auto known = known_.find(written_); known != known_.end()) return known->second;
    if (keys_.labels.size() >= INT32_MAX - 1)
      return internal::Invalid("it has 2^31 or more groups");
    const std::string place = row.line > 0 ? fmt::format("line {}: ", row.line) : "";
    if (!IsUtf8(written_))
      return internal::Invalid("{}'{}' {}", place, Abridge(written_),
                               row.line > 0 ? kNotUtf8 : "is not UTF-8");
    // Text does not show whether an accent is a character of its own.
    const std::string label = row.line > 0 ? Compose(written_) : written_;
    const auto [entry, added] = known_.try_emplace(label);
    if (!added) return known_[written_] = entry->second;
    const int32_t key = entry->second = Add(label);
    // More labels than this are identifiers, which nobody typed.
    constexpr int32_t kMostCompared = 10000;
    if (key < kMostCompared && keys_.warning.empty()) {
      if (const auto [first, unlike] = spellings_.try_emplace(Loosely(label), label); !unlike) {
        keys_.warning = fmt::format("{}'{}' looks like '{}', but is a group of its own", place,
                                    label, first->second);
      }
    }
    return known_[written_] = key;
  }

 private:
  int32_t Add(Cell label) {
    keys_.labels.push_back(std::move(label));
    return static_cast<int32_t>(keys_.labels.size() - 1);
  }

  Keys& keys_;
  int32_t missing_ = -1;
  std::string written_;
  std::unordered_map<std::string, int32_t> known_;
  std::unordered_map<std::string, std::string> spellings_;  // The first label of each loose form.
};

}  // namespace

absl::StatusOr<Keys> MakeKeys(const Cursor& cursor, internal::Interval labelled,
                              bool may_be_numbers, const std::string& name) {
  Keys keys;
  Labeller labeller(keys);
  Track track(std::make_shared<Spool>(), 256 << 10);
  int64_t rows = 0;
  for (TextRow row;; ++rows) {
    WARPFOLD_ASSIGN_OR_RETURN(const bool found, cursor(row));
    if (!found) break;
    WARPFOLD_ASSIGN_OR_RETURN(const int32_t key, rows >= labelled.start && rows < labelled.stop
                                                     ? labeller.KeyOf(row)
                                                     : 0);
    WARPFOLD_RETURN_IF_ERROR(track.Append(std::as_bytes(std::span(&key, 1))));
  }
  if (may_be_numbers && !MakeNumbers<int64_t>(keys.labels) && !MakeNumbers<uint64_t>(keys.labels))
    MakeNumbers<double>(keys.labels);
  if (!keys.warning.empty()) keys.warning = name + ": " + keys.warning;
  keys.keys = MakePieceSource(DType::kI32, rows, name, track.Replay());
  return keys;
}

}  // namespace warpfold::formats
