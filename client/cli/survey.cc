#include "client/cli/survey.h"

#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_join.h"
#include "client/cli/operations.h"
#include "client/formats/file.h"
#include "client/formats/unreadable.h"
#include "client/src/names.h"
#include "client/src/status.h"

namespace warpfold::cli {
namespace {

using formats::ArrayFile;
using formats::StoredArray;
using internal::Invalid;

constexpr size_t kNamesListed = 8;

absl::StatusOr<Selection> SelectIn(const ArrayFile& file,
                                   const std::optional<std::string>& member) {
  std::span<const StoredArray> arrays = file.arrays();
  if (member) {
    WARPFOLD_TRY_ASSIGN(const StoredArray* array, file.Find(member));
    arrays = {array, 1};
  }
  if (arrays.size() > 1) WARPFOLD_TRY(file.KeepPipe());
  Selection selection = {.label = file.label(),
                         .single = member || (arrays.size() == 1 && arrays[0].name.empty())};
  for (const StoredArray& array : arrays) {
    selection.entries.push_back({.name = array.name, .found = formats::FoundArray{file, &array}});
  }
  if (selection.single && !arrays[0].dtype.ok()) WARPFOLD_TRY(file.Read(arrays[0]).status());
  return selection;
}

std::string WhyUnreadable(const Entry& entry) {
  return entry.label() + ": " + std::string(entry.found->array->dtype.status().message());
}

}  // namespace

absl::StatusOr<std::vector<Selection>> Select(std::span<const std::string> inputs,
                                              const Flags& flags) {
  WARPFOLD_TRY_ASSIGN(const auto raw, ParseRawLayout(flags));
  std::map<std::string, ArrayFile> files;
  std::vector<Selection> selections;
  for (const std::string& input : inputs) {
    if (input.starts_with('@')) {
      selections.push_back({.label = input, .single = true, .entries = {{input.substr(1)}}});
      continue;
    }
    auto [path, member] = formats::SplitInputName(input);
    if (formats::IsStandardInput(path)) path = "-";
    if (files.contains(path)) {
      WARPFOLD_TRY(files.at(path).KeepPipe());
    } else {
      WARPFOLD_TRY_ASSIGN(ArrayFile file, ArrayFile::Open(path, raw));
      files.emplace(path, std::move(file));
    }
    WARPFOLD_TRY_ASSIGN(selections.emplace_back(), SelectIn(files.at(path), member));
    WARPFOLD_TRY(CheckIsNoInput(flags.output, {.found = formats::FoundArray{files.at(path)}}));
  }
  if (raw && std::ranges::none_of(files, [](const auto& file) { return file.second.is_raw(); })) {
    return Invalid("--dtype is for raw binary, and every input gives its own type");
  }
  return selections;
}

bool Matches(const Flags& flags, const std::string& name) {
  return flags.match.empty() || std::ranges::any_of(flags.match, [&name](const std::string& glob) {
           return glob == name || fnmatch(glob.c_str(), name.c_str(), 0) == 0;
         });
}

absl::Status NothingToDo(const Flags& flags, std::span<const Selection> selections) {
  std::vector<std::string_view> names;
  for (const Selection& selection : selections) {
    for (const Entry& entry : selection.entries) {
      if (entry.is_readable()) names.push_back(entry.name.empty() ? selection.label : entry.name);
    }
  }
  if (names.empty() || flags.match.empty()) {
    return Invalid("{}: it holds no array of numbers", selections.front().label);
  }
  const std::string& glob = flags.match.front();
  const auto holds_it = [&glob](std::string_view name) {
    return name.find(glob) != std::string::npos;
  };
  return Invalid("no array of numbers matches '{}'; {}", absl::StrJoin(flags.match, "' or '"),
                 std::ranges::any_of(names, holds_it)
                     ? fmt::format("did you mean '*{}*'?", glob)
                     : internal::SuggestName(glob, names, kNamesListed));
}

bool ExplainUnreadable(std::span<const Entry> entries) {
  bool faultless = true;
  std::vector<std::string_view> words;
  for (const Entry& entry : entries) {
    if (entry.found->array->words) {
      if (std::ranges::count(words, entry.name) == 0) words.push_back(entry.name);
    } else {
      PrintMessage("left out " + WhyUnreadable(entry));
      faultless &= !formats::IsFaulty(*entry.found->array);
    }
  }
  if (!words.empty()) {
    PrintMessage(fmt::format("left out {}: {}", Counted(std::ssize(words), "text column"),
                             internal::ListNames(words, kNamesListed)));
  }
  return faultless;
}

void ReportFailure(const Entry& entry, const absl::Status& error) {
  // A reader's error names its file, and the server's does not.
  const std::string message(error.message());
  const bool named = entry.found && message.starts_with(entry.found->file.label());
  PrintMessage(named ? message : entry.label() + ": " + message);
}

void CompleteShape(Shape& shape, int64_t elements) {
  if (shape.empty() || shape[0] != kUnknownLength) return;
  const int64_t row = ByteSize(DType::kU8, std::span(shape).subspan(1)).value_or(0);
  shape[0] = row > 0 ? elements / row : 0;
}

Table NamedTable(const std::vector<Row>& rows) {
  Table table = {
      .rows = rows.size(),
      .columns = {{"name", [&rows](size_t i) { return Cell(rows[i].name); }},
                  {"dtype", [&rows](size_t i) { return Cell(std::string(Name(rows[i].dtype))); }},
                  {"shape", [&rows](size_t i) { return Cell(ToString(rows[i].shape)); }}}};
  for (Column& column : table.columns) column.left = true;
  return table;
}

Column ResultColumn(const std::vector<Row>& rows, Op op, std::string heading) {
  return {std::move(heading), [&rows, op](size_t i) { return rows[i].Get(op); }, FormatBriefly};
}

void PrintJson(const std::vector<Row>& rows, std::span<const Op> named, const Fields& rest,
               Printer& printer) {
  const auto print_fields = [&printer](const Fields& fields) {
    for (const auto& [name, value] : fields) printer.Append(", " + JsonString(name) + ": " + value);
  };
  printer.Append(R"({"arrays": [)");
  for (const Row& row : rows) {
    printer.Append((&row == rows.data() ? R"({"name": )" : R"(, {"name": )") +
                   JsonString(row.name));
    print_fields({{"dtype", JsonString(Name(row.dtype))}, {"shape", ToString(row.shape)}});
    if (row.dtype_b) print_fields({{"dtype_b", JsonString(Name(*row.dtype_b))}});
    if (row.file) print_fields({{"file", JsonString(*row.file)}});
    printer.Append(R"(, "results": )");
    PrintJsonResults(named, row.reply, printer);
    printer.Append("}");
  }
  printer.Append("]");
  print_fields(rest);
  printer.Append("}\n");
}

absl::Status Finish(Printer& printer, std::span<const std::string> left_out) {
  WARPFOLD_TRY(printer.Flush());
  if (!left_out.empty()) {
    PrintMessage(fmt::format("no room for {}; a wider terminal or a pipe gets every column",
                             absl::StrJoin(left_out, ", ")));
  }
  return absl::OkStatus();
}

}  // namespace warpfold::cli
