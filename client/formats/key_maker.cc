#include "client/formats/key_maker.h"

#include <algorithm>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include "client/formats/file_source.h"
#include "client/formats/text.h"
#include "client/src/status.h"

namespace warpfold::formats {

absl::Status KeyMaker::Add(const Cell& label) {
  const auto [entry, added] = keys_.try_emplace(label, static_cast<int32_t>(keys_.size()));
  if (added && keys_.size() > std::numeric_limits<int32_t>::max()) {
    return internal::Invalid("it has 2^31 or more groups");
  }
  return spool_->Append(std::as_bytes(std::span(&entry->second, 1)));
}

absl::Status KeyMaker::AddWord(std::string word, int64_t line, size_t column) {
  // More labels than this are identifiers, which nobody typed.
  constexpr size_t kMostCompared = 10000;
  const size_t known = keys_.size();
  const Cell label = std::move(word);
  WARPFOLD_TRY(Add(label));
  if (keys_.size() == known || known >= kMostCompared || !warning_.empty()) return absl::OkStatus();
  const auto& text = std::get<std::string>(label);
  std::string loose = FoldCase(text);
  if (loose.ends_with('.')) loose.pop_back();
  if (const auto [first, added] = spellings_.try_emplace(std::move(loose), text); !added) {
    warning_ = fmt::format("line {}, column {}: '{}' looks like '{}', but is a group of its own",
                           line, column, text, first->second);
  }
  return absl::OkStatus();
}

Keys KeyMaker::Finish(const std::string& name) && {
  std::vector<Cell> labels(keys_.size());
  while (!keys_.empty()) {
    auto entry = keys_.extract(keys_.begin());
    labels[entry.mapped()] = std::move(entry.key());
  }
  const auto produce = [spool = spool_,
                        offset = int64_t{0}](std::vector<std::byte>& piece) mutable {
    constexpr int64_t kPieceBytes = 256 << 10;
    piece.resize(std::min(kPieceBytes, spool->size() - offset));
    return spool->ReadAt(std::exchange(offset, offset + std::ssize(piece)), piece).status();
  };
  const int64_t rows = spool_->size() / static_cast<int64_t>(sizeof(int32_t));
  return {.keys = MakePieceSource(DType::kI32, rows, name, produce),
          .labels = std::move(labels),
          .warning = warning_.empty() ? "" : name + ": " + warning_};
}

}  // namespace warpfold::formats
