#include "client/cli/commands/array_report.h"

#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "absl/strings/str_join.h"
#include "client/cli/commands/prefixes.h"
#include "client/cli/named_operations.h"
#include "client/formats/checkpoints/model_folder.h"
#include "client/formats/checkpoints/quantized.h"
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

absl::Status CheckNamesStayApart(const Selection& selection) {
  std::unordered_map<std::string_view, std::string_view> originals;
  for (const Entry& entry : selection.entries) {
    const std::string& name = entry.found->array->name;
    if (const std::string_view other = originals.emplace(entry.name, name).first->second;
        other != name) {
      return Invalid("{}: --strip-prefix gives '{}' and '{}' the same name", selection.label, other,
                     name);
    }
  }
  return absl::OkStatus();
}

// A folder stands for one checkpoint, though it may hold more.
void RemarkOnOtherFiles(Selection& selection, const ArrayFile& file) {
  std::vector<std::string> unread = formats::CheckpointsIn(file.label());
  std::erase_if(unread,
                [&file](const std::string& name) { return file.IsAt(file.label() + "/" + name); });
  if (unread.empty()) return;
  const std::vector<std::string_view> names(unread.begin(), unread.end());
  selection.remarks.push_back(fmt::format("{}: left out {}: {}", file.label(),
                                          Counted(std::ssize(names), "other file"),
                                          core::ListNames(names, kNamesListed)));
}

void AddRemarks(Selection& selection, const ArrayFile& file, const Flags& flags) {
  if (!selection.single) RemarkOnOtherFiles(selection, file);
  if (!selection.others.empty()) {
    const std::vector<std::string_view> names(selection.others.begin(), selection.others.end());
    selection.remarks.push_back(fmt::format("{}: left out {} with no tensor: {}", file.label(),
                                            Counted(std::ssize(names), "value"),
                                            core::ListNames(names, kNamesListed)));
  }
  if (flags.dequantize || file.is_table()) return;
  const auto count = std::ranges::count_if(
      formats::FindQuantizedWeights(file.arrays()), [&](const formats::QuantizedWeight& weight) {
        const std::string& values = file.arrays()[weight.parts[0]].name;
        return selection.single ? values == selection.entries[0].found->array->name
                                : cli::Matches(flags, StripPrefixes(values, flags.strip_prefix));
      });
  if (count > 0) {
    selection.remarks.push_back(fmt::format("{}: it has scales for {}; --dequantize applies them",
                                            file.label(), Counted(count, "weight")));
  }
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
    if (arrays.size() == 1 || cli::Matches(flags, StripPrefixes(array.name, flags.strip_prefix)))
      wanted.push_back(&array);
  }
  WARPFOLD_RETURN_IF_ERROR(file.Load(wanted));
  Selection selection = {.label = file.label(),
                         .single = member || (arrays.size() == 1 && arrays[0].name.empty())};
  for (const StoredArray& array : arrays) {
    if (array.is_padding && !member) continue;
    selection.entries.push_back({.name = StripPrefixes(array.name, flags.strip_prefix),
                                 .found = formats::FoundArray{file, &array}});
  }
  if (!flags.strip_prefix.empty()) WARPFOLD_RETURN_IF_ERROR(CheckNamesStayApart(selection));
  for (const std::string& other : member ? std::span<const std::string>() : file.others()) {
    if (cli::Matches(flags, other.substr(0, other.rfind(" (")))) selection.others.push_back(other);
  }
  if (selection.single && !arrays[0].dtype.ok() && !arrays[0].words)
    WARPFOLD_RETURN_IF_ERROR(file.Read(arrays[0]).status());
  AddRemarks(selection, file, flags);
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
      std::ranges::none_of(files, [](const auto& file) { return file.second.needs_type(); })) {
    return Invalid("--dtype is for raw binary, and every input gives its own type");
  }
  if (rows && std::ranges::none_of(files, [](const auto& file) { return file.second.is_text(); }))
    return RowsNeedText();
  WARPFOLD_RETURN_IF_ERROR(CheckGlobs(flags, selections));
  return selections;
}

bool Matches(const Flags& flags, const std::string& name) {
  const auto matches = [&name](const std::string& glob) { return Matches(glob, name); };
  return (flags.match.empty() || std::ranges::any_of(flags.match, matches)) &&
         std::ranges::none_of(flags.exclude, matches);
}

absl::Status NothingToDo(const Flags& flags, std::span<const Selection> selections) {
  for (const Selection& selection : selections)
    std::ranges::for_each(selection.remarks, PrintMessage);
  if (!flags.exclude.empty()) return Invalid("--exclude leaves no array of numbers");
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

absl::Status ReduceAgain(Session& session, std::span<const Request> requests,
                         std::span<const size_t> indices, BatchReply& replies) {
  std::vector<Request> chosen;
  for (const size_t index : indices) chosen.push_back(requests[index]);
  WARPFOLD_ASSIGN_OR_RETURN(BatchReply fresh, session.ReduceAll(chosen));
  for (size_t i = 0; i < indices.size(); ++i) replies[indices[i]] = std::move(fresh[i]);
  return absl::OkStatus();
}

void Row::SetCount(Op op, int64_t count) {
  *std::ranges::find(reply.results, op, &Result::op) = Result(op, {}, std::vector<int64_t>{count});
}

std::string TypeName(const Entry& entry, const InputArray& array) {
  const StoredArray* stored = entry.found ? entry.found->array : nullptr;
  if (stored != nullptr && stored->factors)
    return fmt::format("{}*{}", NameOf(stored->factors->value), NameOf(stored->factors->scale));
  return std::string(formats::NameOf(
      {array.dtype(), stored != nullptr ? stored->encoding : formats::Encoding::kPlain}));
}

std::vector<Row> RowsToShow(const std::vector<Row>& rows, const Flags& flags) {
  std::vector<Row> shown;
  std::ranges::copy_if(rows, std::back_inserter(shown),
                       [&flags](const Row& row) { return row.is_bad || !flags.only_bad; });
  return shown;
}

Shape IndexOf(int64_t position, const Shape& shape) {
  Shape index = shape;
  for (size_t axis = index.size(); axis-- > 1;) {
    index[axis] = position % shape[axis];
    position /= shape[axis];
  }
  if (!index.empty()) index[0] = position;
  return index;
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
                  {"dtype", [&rows](size_t i) { return Cell(rows[i].dtype); }},
                  {"shape", [&rows](size_t i) { return Cell(ToString(rows[i].shape)); }}}};
  for (Column& column : table.columns) column.left = true;
  table.alarming = [&rows](size_t i) { return rows[i].is_bad; };
  return table;
}

Column ResultColumn(const std::vector<Row>& rows, Op op, std::string heading) {
  return {std::move(heading), [&rows, op](size_t i) { return rows[i].Get(op); }, FormatBriefly};
}

Json JsonOf(const std::vector<Row>& rows, std::span<const Op> named) {
  Json arrays = Json::array();
  for (const Row& row : rows) {
    Json& array =
        arrays.emplace_back(Json{{"name", row.name}, {"dtype", row.dtype}, {"shape", row.shape}});
    if (row.dtype_b) array["dtype_b"] = *row.dtype_b;
    if (row.file) array["file"] = *row.file;
    if (row.nulls > 0) array["nulls"] = row.nulls;
    array["results"] = JsonResults(named, row.reply);
    if (row.dtype_b) array["passes"] = !row.is_bad;
    if (row.mismatch_at) array["mismatch_at"] = IndexOf(*row.mismatch_at, row.shape);
  }
  return {{"arrays", std::move(arrays)}};
}

absl::Status FinishTable(Printer& printer, std::span<const std::string> left_out) {
  WARPFOLD_RETURN_IF_ERROR(printer.Flush());
  if (!left_out.empty()) {
    PrintMessage(fmt::format("no room for {}; a wider terminal or a pipe gets every column",
                             absl::StrJoin(left_out, ", ")));
  }
  return absl::OkStatus();
}

absl::Status PrintRemarks(Printer& printer, std::span<const std::string> remarks) {
  WARPFOLD_RETURN_IF_ERROR(printer.Flush());
  for (const std::string& remark : remarks) PrintMessage(remark);
  return absl::OkStatus();
}

std::string Incomplete(const std::vector<std::string>& skipped, std::string_view verb) {
  constexpr size_t kFew = 3;
  if (skipped.empty()) return "";
  const std::vector<std::string_view> names(skipped.begin(), skipped.end());
  return fmt::format("incomplete: {} could not be {}: {}\n", Counted(std::ssize(names), "array"),
                     verb, Printable(core::ListNames(names, kFew)));
}

}  // namespace warpfold::cli
