// warpfold query, and the other commands' dealings with tables.

#include "client/cli/commands/tables.h"

#include <algorithm>
#include <filesystem>
#include <memory>
#include <random>
#include <utility>
#include <vector>

#include "client/cli/commands/array_report.h"
#include "client/cli/commands/commands.h"
#include "client/cli/output/aligned_table.h"
#include "client/cli/output/result_file.h"
#include "client/cli/query_text.h"
#include "client/formats/tables/arrow_cells.h"
#include "client/formats/tables/arrow_stream.h"
#include "client/formats/tables/table_writer.h"
#include "client/src/status.h"

namespace warpfold::cli {
namespace {

using formats::ArrowCells;
using formats::StreamColumn;
using internal::Invalid;
using Use = StreamColumn::Use;

absl::StatusOr<formats::ArrayFile> OpenTable(const Flags& flags) {
  WARPFOLD_ASSIGN_OR_RETURN(const formats::ReadOptions options, ParseReadOptions(flags));
  if (options.raw) return Invalid("--dtype is for raw binary, which is no table");
  if (const formats::InputName input = formats::SplitInputName(*flags.a); input.member) {
    return Invalid("a table is a whole file, so give {} without :{}", input.path, *input.member);
  }
  WARPFOLD_ASSIGN_OR_RETURN(formats::ArrayFile file, formats::ArrayFile::Open(*flags.a, options));
  if (!file.is_table()) {
    return Invalid("{}: it is no table; give CSV, TSV, Parquet or Arrow", file.label());
  }
  if (file.arrays().empty()) return Invalid("{}: it has no columns", file.label());
  if (flags.output && file.IsAt(*flags.output)) {
    return Invalid("-o {} would replace the input; save to another file", *flags.output);
  }
  WARPFOLD_ASSIGN_OR_RETURN(const std::optional<Rows> rows, ParseRows(flags));
  if (rows) WARPFOLD_RETURN_IF_ERROR(file.is_text() ? file.KeepRows(*rows) : RowsNeedText());
  return file;
}

absl::StatusOr<TableInfo> Send(Session& session, const formats::ArrayFile& file,
                               const std::vector<StreamColumn>& columns, const std::string& name,
                               const PutTableOptions& options) {
  WARPFOLD_ASSIGN_OR_RETURN(const formats::ArrowStream stream, formats::ReadAsArrow(file, columns));
  for (const std::string& note : stream.notes) PrintMessage(note);
  session.ShowProgressOf(std::nullopt);
  absl::StatusOr<TableInfo> table =
      session.client().PutTable(name, *stream.bytes, options, session.options());
  WARPFOLD_RETURN_IF_ERROR(session.Explain(table.status()));
  return table;
}

// Today's cells may suit another type than those that made the table.
absl::Status FollowTable(const Session& session, const std::string& name,
                         std::vector<StreamColumn>& columns) {
  const absl::StatusOr<TableInfo> table = session.client().GetTableInfo(name, session.options());
  if (!table.ok())
    return IsInputFault(table.status()) ? absl::OkStatus() : session.Explain(table.status());
  for (StreamColumn& column : columns) {
    const auto held = std::ranges::find(table->columns, column.name, &TableInfo::Column::name);
    if (held == table->columns.end()) continue;
    column.use = held->type == "string" ? Use::kAppendedToStrings
                 : held->type == "f64"  ? Use::kAppendedToFloats
                                        : Use::kAppended;
  }
  return absl::OkStatus();
}

struct ParsedQuery {
  TableQuery query = {.arrow = true};
  std::vector<std::string> ordered_as_numbers;  // Names of columns.
  std::vector<std::string> bare_words;
};

absl::StatusOr<ParsedQuery> ParseQuery(const Flags& flags) {
  if (!flags.ops && !flags.by) return Invalid("give aggregates, such as 'count(),sum(qty)'");
  ParsedQuery parsed;
  WARPFOLD_ASSIGN_OR_RETURN(const Options options, ParseOptions(flags, NanPolicy::kPropagate));
  WARPFOLD_ASSIGN_OR_RETURN(parsed.query.aggregates,
                            ParseAggregates(flags.ops.value_or(""), options));
  if (flags.by) {
    WARPFOLD_ASSIGN_OR_RETURN(parsed.query.by, ParseNames(*flags.by));
  }
  for (const std::string& text : flags.conditions) {
    WARPFOLD_ASSIGN_OR_RETURN(const TypedCondition typed, ParseCondition(text));
    parsed.query.where.push_back(typed.condition);
    if (typed.orders_numbers) parsed.ordered_as_numbers.push_back(typed.condition.column);
    if (typed.bare_word) parsed.bare_words.push_back(*typed.bare_word);
  }
  return parsed;
}

// For a query that names no column. Any has as many rows, but numbers cost least, and a server may
// refuse the others.
absl::StatusOr<StreamColumn> ColumnToCount(const formats::ArrayFile& file) {
  std::vector<const formats::StoredArray*> all;
  for (const formats::StoredArray& column : file.arrays()) all.push_back(&column);
  if (file.is_text()) WARPFOLD_RETURN_IF_ERROR(file.Load(all));
  const auto cost = [](const formats::StoredArray* column) {
    return column->dtype.ok() && !column->is_rounded ? 0 : column->words ? 1 : 2;
  };
  const formats::StoredArray* const chosen = std::ranges::min(all, {}, cost);
  return StreamColumn{chosen->name, chosen, cost(chosen) < 2 ? Use::kNumber : Use::kKey};
}

// Those that the query names, under the names that it uses. Text is read once more as a key, since
// 01234 and 1234 are one number but two keys. So it gives the query's keys names of their own.
absl::StatusOr<std::vector<StreamColumn>> ColumnsFor(const formats::ArrayFile& file,
                                                     TableQuery& query) {
  std::vector<StreamColumn> columns;
  absl::Status status;
  const auto add = [&](const std::string& typed, const std::string& name, Use use) {
    if (std::ranges::count(columns, name, &StreamColumn::name) > 0) return;
    const absl::StatusOr<const formats::StoredArray*> found = file.Find(typed);
    status.Update(found.status());
    columns.push_back({name, found.value_or(nullptr), use});
  };
  // A column's first use decides how it is read.
  for (const TableQuery::Aggregate& aggregate : query.aggregates) {
    for (const std::string& name : aggregate.columns) {
      if (aggregate.op != Op::kCount) add(name, name, Use::kNumber);
    }
  }
  for (const TableQuery::Condition& condition : query.where) {
    const bool orders =
        condition.comparison >= TableQuery::Is::kLess && condition.comparison < TableQuery::Is::kIn;
    if (orders) add(condition.column, condition.column, Use::kNumber);
  }
  for (const TableQuery::Aggregate& aggregate : query.aggregates) {
    for (const std::string& name : aggregate.columns) add(name, name, Use::kUnknown);
  }
  for (TableQuery::Condition& condition : query.where) {
    add(condition.column, condition.column, Use::kUnknown);
    for (TableValue& value : condition.values) {
      // As the cells of text are.
      auto& text = std::get<std::string>(value);
      if (file.is_text() && formats::IsUtf8(text)) text = formats::Compose(text);
    }
  }
  for (std::string& name : query.by) {
    const std::string typed = name;
    if (file.is_text()) name += "\n(key)";
    add(typed, name, Use::kKey);
  }
  if (!status.ok()) return status;
  if (columns.empty()) {
    WARPFOLD_ASSIGN_OR_RETURN(columns.emplace_back(), ColumnToCount(file));
  }
  return columns;
}

// As a value, the name of a column would match no row, with no sign of the mistake.
absl::Status CheckIsNoValue(const std::string& column, const ParsedQuery& parsed) {
  if (std::ranges::count(parsed.bare_words, column) == 0) return absl::OkStatus();
  return Invalid("a condition cannot compare two columns; to mean the text '{}', put it in quotes",
                 column);
}

absl::Status CheckConditions(const ParsedQuery& parsed, const TableInfo& table) {
  for (const TableInfo::Column& column : table.columns) {
    WARPFOLD_RETURN_IF_ERROR(CheckIsNoValue(column.name, parsed));
    if (column.type != "string" || std::ranges::count(parsed.ordered_as_numbers, column.name) == 0)
      continue;
    return Invalid(
        "column '{}' holds strings, which order by their bytes; to mean that, quote the number",
        column.name);
  }
  return absl::OkStatus();
}

absl::StatusOr<QueryReply> AskResident(Session& session, const std::string& name,
                                       const ParsedQuery& parsed) {
  absl::StatusOr<TableInfo> table = session.client().GetTableInfo(name, session.options());
  if (!table.ok()) return session.Explain(session.SuggestOtherName(name, table.status()));
  WARPFOLD_RETURN_IF_ERROR(CheckConditions(parsed, *table));
  absl::StatusOr<QueryReply> reply = session.client().Query(name, parsed.query, session.options());
  WARPFOLD_RETURN_IF_ERROR(session.Explain(reply.status()));
  return reply;
}

absl::StatusOr<QueryReply> Ask(const Flags& flags, ParsedQuery parsed) {
  WARPFOLD_ASSIGN_OR_RETURN(const std::unique_ptr<Session> session, Session::Begin(flags));
  if (flags.output) WARPFOLD_RETURN_IF_ERROR(CheckTableFile(*flags.output));
  if (flags.a->starts_with('@')) {
    if (flags.rows) return RowsNeedText();
    WARPFOLD_RETURN_IF_ERROR(session->Connect(Session::Server::kShared));
    return AskResident(*session, flags.a->substr(1), parsed);
  }
  WARPFOLD_ASSIGN_OR_RETURN(const formats::ArrayFile file, OpenTable(flags));
  for (const formats::StoredArray& column : file.arrays()) {
    WARPFOLD_RETURN_IF_ERROR(CheckIsNoValue(column.name, parsed));
  }
  WARPFOLD_ASSIGN_OR_RETURN(const std::vector<StreamColumn> columns,
                            ColumnsFor(file, parsed.query));
  std::random_device random;
  const std::string name = fmt::format("query.{:08x}{:08x}", random(), random());
  std::error_code no_size;
  const uintmax_t bytes = std::filesystem::file_size(*flags.a, no_size);
  WARPFOLD_RETURN_IF_ERROR(
      session->ConnectForTable(name, no_size ? 0 : static_cast<int64_t>(bytes)));

  // On a shared server, the table of a command that is killed must not stay for good.
  WARPFOLD_RETURN_IF_ERROR(
      Send(*session, file, columns, name, {.ttl = std::chrono::minutes(1)}).status());
  absl::StatusOr<QueryReply> reply = AskResident(*session, name, parsed);
  session->client().DeleteArray(name, session->options()).IgnoreError();
  return reply;
}

void PrintJson(const ArrowCells& cells, const std::string& backend, Printer& printer) {
  printer.Append(fmt::format(R"({{"backend": {}, "columns": {{)", Dump(backend)));
  for (const ArrowCells::Column& column : cells.columns) {
    Json rows = Json::array();
    for (size_t row = 0; row < cells.rows; ++row) {
      Json& value = rows.emplace_back(column.list ? Json::array() : ToJson(column.cell(row)));
      for (size_t i = 0, size = column.list.value_or(0); i < size; ++i) {
        value.push_back(ToJson(column.cell(row * size + i)));
      }
    }
    printer.Append(&column == cells.columns.data() ? "" : ", ");
    printer.Append(Dump(column.name) + ": " + Dump(rows));
  }
  printer.Append("}}\n");
}

// Returns whether it left rows out.
bool PrintRows(const ArrowCells& cells, Printer& printer) {
  Table table = {.rows = cells.rows};
  for (const ArrowCells::Column& column : cells.Flattened()) {
    table.columns.push_back({column.name, column.cell, FormatValue, !column.is_number});
  }
  const bool shortened = printer.terminal().width && Shorten(table);
  PrintTable(table, printer);
  return shortened;
}

}  // namespace

absl::StatusOr<TableInfo> PutTable(const Flags& flags, const std::string& name) {
  WARPFOLD_ASSIGN_OR_RETURN(const std::unique_ptr<Session> session, Session::Begin(flags));
  PutTableOptions options = {.append = flags.append};
  WARPFOLD_ASSIGN_OR_RETURN(options.ttl, ParseTimeToLive(flags));
  WARPFOLD_ASSIGN_OR_RETURN(const formats::ArrayFile file, OpenTable(flags));
  WARPFOLD_RETURN_IF_ERROR(session->Connect(Session::Server::kShared));
  if (flags.server_reads && flags.exclude.empty() && HasExtension(*flags.a, ".parquet")) {
    std::error_code ignored;
    const ServerParquet path = {std::filesystem::canonical(*flags.a, ignored)};
    absl::StatusOr<TableInfo> table =
        session->client().PutTable(name, path, options, session->options());
    if (table.ok()) return table;
    if (!absl::IsPermissionDenied(table.status()) && !absl::IsNotFound(table.status())) {
      return session->Explain(table.status());
    }
    PrintMessage(fmt::format("sending {}, since the server cannot read it: {}", path.path,
                             std::string(table.status().message())));
  }
  WARPFOLD_ASSIGN_OR_RETURN(std::vector<StreamColumn> columns, formats::AllColumns(file));
  std::erase_if(columns, [&](const StreamColumn& column) { return !Matches(flags, column.name); });
  if (columns.empty()) return Invalid("--exclude leaves no column");
  for (const StreamColumn& each : columns) {
    if (file.is_text() || each.column->dtype.ok() || each.column->words) continue;
    return Invalid("{}: a table cannot hold a column of its type; leave it out with --exclude",
                   file.LabelOf(*each.column));
  }
  if (flags.append && file.is_text())
    WARPFOLD_RETURN_IF_ERROR(FollowTable(*session, name, columns));
  return Send(*session, file, columns, name, options);
}

absl::StatusOr<TableInfo> SaveTable(const Session& session, const std::string& name,
                                    const std::string& path) {
  WARPFOLD_RETURN_IF_ERROR(CheckTableFile(path));
  std::string stream;
  const auto keep = [&stream](std::span<const std::byte> bytes) {
    stream.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    return absl::OkStatus();
  };
  absl::StatusOr<TableInfo> table = session.client().GetTable(name, keep, session.options());
  WARPFOLD_RETURN_IF_ERROR(session.Explain(table.status()));
  WARPFOLD_ASSIGN_OR_RETURN(const ArrowCells cells, ArrowCells::Read(std::move(stream)));
  WARPFOLD_RETURN_IF_ERROR(formats::WriteTable(path, cells));
  return table;
}

Json JsonOf(const TableInfo& table) {
  Json json = {{"name", table.name},
               {"rows", table.rows},
               {"column_count", table.column_count},
               {"bytes", table.bytes},
               {"ttl_seconds", table.ttl.count() > 0 ? Json(table.ttl.count()) : Json()}};
  for (const TableInfo::Column& column : table.columns) json["columns"][column.name] = column.type;
  return json;
}

absl::StatusOr<ExitStatus> RunQuery(const Flags& flags) {
  WARPFOLD_ASSIGN_OR_RETURN(const ParsedQuery parsed, ParseQuery(flags));
  WARPFOLD_ASSIGN_OR_RETURN(QueryReply reply, Ask(flags, parsed));
  WARPFOLD_ASSIGN_OR_RETURN(const ArrowCells cells,
                            ArrowCells::Read(std::move(reply.arrow), parsed.query.by));
  if (flags.output) WARPFOLD_RETURN_IF_ERROR(formats::WriteTable(*flags.output, cells));
  Printer printer;
  if (flags.json) PrintJson(cells, reply.execution.backend, printer);
  const bool shortened = !flags.json && !flags.output && PrintRows(cells, printer);
  WARPFOLD_RETURN_IF_ERROR(printer.Flush());
  if (shortened) PrintMessage("some rows are left out; for all, use -o, --json or a pipe");
  return ExitStatus::kDone;
}

}  // namespace warpfold::cli
