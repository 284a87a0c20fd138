#include "client/cli/commands/array_report.h"

#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <unordered_set>
#include <utility>

#include "absl/strings/str_join.h"
#include "client/cli/named_operations.h"
#include "client/formats/io/file.h"
#include "client/formats/io/source.h"
#include "client/src/status.h"
#include "kernels/types/names.h"

namespace warpfold::cli {
namespace {

using formats::ArrayFile;
using formats::StoredArray;
using internal::Invalid;

constexpr size_t kNamesListed = 8;

bool Matches(const std::string& glob, const std::string& name) {
  return glob == name || fnmatch(glob.c_str(), name.c_str(), 0) == 0;
}

absl::StatusOr<Selection> SelectIn(const ArrayFile& file, const std::optional<std::string>& member,
                                   const Flags& flags) {
  std::span<const StoredArray> arrays = file.arrays();
  if (member) {
    WARPFOLD_ASSIGN_OR_RETURN(const StoredArray* array, file.Find(member));
    arrays = {array, 1};
  }
  if (arrays.size() > 1) WARPFOLD_RETURN_IF_ERROR(file.KeepPipe());
  std::vector<const StoredArray*> wanted;
  for (const StoredArray& array : arrays) {
    if (arrays.size() == 1 || cli::Matches(flags, array.name)) wanted.push_back(&array);
  }
  WARPFOLD_RETURN_IF_ERROR(file.Load(wanted));
  Selection selection = {.label = file.label(),
                         .single = member || (arrays.size() == 1 && arrays[0].name.empty())};
  for (const StoredArray& array : arrays) {
    if (array.is_padding && !member) continue;
    selection.entries.push_back({.name = array.name, .found = formats::FoundArray{file, &array}});
  }
  if (selection.single && !arrays[0].dtype.ok() && !arrays[0].words)
    WARPFOLD_RETURN_IF_ERROR(file.Read(arrays[0]).status());
  return selection;
}

absl::Status CheckGlobs(const Flags& flags, std::span<const Selection> selections) {
  std::vector<std::string> names;
  for (const Selection& selection : selections) {
    for (const Entry& entry : selection.entries)
      names.push_back(entry.name.empty() ? selection.label : entry.name);
  }
  std::unordered_set<std::string> seen;
  std::erase_if(names, [&seen](const std::string& name) { return !seen.insert(name).second; });
  for (const std::string& glob : flags.match) {
    if (std::ranges::any_of(names, [&](const std::string& name) { return Matches(glob, name); }))
      continue;
    const auto holds_it = [&glob](std::string_view name) {
      return name.find(glob) != std::string::npos;
    };
    return Invalid(
        "no array matches --match '{}'; {}", glob,
        std::ranges::any_of(names, holds_it)
            ? fmt::format("did you mean '*{}*'?", glob)
            : core::SuggestName(glob, std::vector<std::string_view>(names.begin(), names.end()),
                                kNamesListed));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Selection>> Select(std::span<const std::string> inputs,
                                              const Flags& flags) {
  WARPFOLD_ASSIGN_OR_RETURN(const formats::ReadOptions options, ParseReadOptions(flags));
  WARPFOLD_ASSIGN_OR_RETURN(const std::optional<Rows> rows, ParseRows(flags));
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
      WARPFOLD_RETURN_IF_ERROR(files.at(path).KeepPipe());
    } else {
      WARPFOLD_ASSIGN_OR_RETURN(ArrayFile file, ArrayFile::Open(path, options));
      if (rows) WARPFOLD_RETURN_IF_ERROR(file.KeepRows(*rows));
      files.emplace(path, std::move(file));
    }
    WARPFOLD_ASSIGN_OR_RETURN(selections.emplace_back(), SelectIn(files.at(path), member, flags));
    WARPFOLD_RETURN_IF_ERROR(
        CheckIsNoInput(flags.output, {.found = formats::FoundArray{files.at(path)}}));
  }
  if (options.raw &&
      std::ranges::none_of(files, [](const auto& file) { return file.second.is_raw(); })) {
    return Invalid("--dtype is for raw binary, and every input gives its own type");
  }
  if (rows && std::ranges::none_of(files, [](const auto& file) { return file.second.is_text(); }))
    return RowsNeedText();
  WARPFOLD_RETURN_IF_ERROR(CheckGlobs(flags, selections));
  return selections;
}

bool Matches(const Flags& flags, const std::string& name) {
  return flags.match.empty() || std::ranges::any_of(flags.match, [&](const std::string& glob) {
           return Matches(glob, name);
         });
}

absl::Status NothingToDo(const Flags& flags, std::span<const Selection> selections) {
  if (flags.match.empty())
    return Invalid("{}: it holds no array of numbers", selections.front().label);
  return Invalid("no array of numbers matches '{}'", absl::StrJoin(flags.match, "' or '"));
}

void ReportUnread(const Entry& entry) {
  PrintMessage(fmt::format("left out {}: {}", entry.label(),
                           std::string(entry.found->array->dtype.status().message())));
}

void ReportFailure(const Entry& entry, const absl::Status& error) {
  // A reader's error names its file, and the server's does not.
  const std::string message(error.message());
  PrintMessage(formats::IsLabelled(error) ? message : entry.label() + ": " + message);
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

Json JsonOf(const std::vector<Row>& rows, std::span<const Op> named) {
  Json arrays = Json::array();
  for (const Row& row : rows) {
    Json& array = arrays.emplace_back(
        Json{{"name", row.name}, {"dtype", Name(row.dtype)}, {"shape", row.shape}});
    if (row.dtype_b) array["dtype_b"] = Name(*row.dtype_b);
    if (row.file) array["file"] = *row.file;
    if (row.nulls > 0) array["nulls"] = row.nulls;
    array["results"] = JsonResults(named, row.reply);
  }
  return {{"arrays", std::move(arrays)}};
}

absl::Status Finish(Printer& printer, std::span<const std::string> left_out) {
  WARPFOLD_RETURN_IF_ERROR(printer.Flush());
  if (!left_out.empty()) {
    PrintMessage(fmt::format("no room for {}; a wider terminal or a pipe gets every column",
                             absl::StrJoin(left_out, ", ")));
  }
  return absl::OkStatus();
}

}  // namespace warpfold::cli
