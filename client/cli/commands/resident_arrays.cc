// warpfold put, get, ls and rm.

#include "client/cli/commands/resident_arrays.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "client/cli/commands/commands.h"
#include "client/cli/commands/tables.h"
#include "client/cli/input_array.h"
#include "client/cli/output/aligned_table.h"
#include "client/cli/output/result_file.h"
#include "client/cli/session.h"
#include "client/formats/arrays/writers.h"
#include "client/formats/catalog.h"
#include "client/formats/io/output_file.h"
#include "client/formats/io/source.h"
#include "client/formats/tables/table_writer.h"
#include "client/src/status.h"
#include "kernels/types/dtypes.h"

namespace warpfold::cli {
namespace {

using internal::Invalid;

// Where only a resident array can be meant, its @ is optional.
std::string BareName(const std::string& text) { return text.substr(text.starts_with('@') ? 1 : 0); }

absl::StatusOr<ExitStatus> Acknowledge(const Flags& flags, const Json& json) {
  return DoneIf(flags.json ? Print(Dump(json) + "\n") : absl::OkStatus());
}

// Also gives the validity of a column with nulls.
absl::StatusOr<InputArray> OpenToPut(const Entry& entry, std::vector<uint8_t>& valid) {
  if (!entry.found || !entry.has_nulls()) return InputArray::Open(entry);
  WARPFOLD_ASSIGN_OR_RETURN(formats::Masked column,
                            entry.found->file.ReadMasked(*entry.found->array));
  valid.resize(column.present->shape()[0]);
  WARPFOLD_RETURN_IF_ERROR(
      formats::ReadFully(*column.present, std::as_writable_bytes(std::span(valid))).status());
  return InputArray(std::move(column.values));
}

absl::StatusOr<ArrayInfo> Put(const Flags& flags) {
  WARPFOLD_ASSIGN_OR_RETURN(const std::unique_ptr<Session> session, Session::Begin(flags));
  WARPFOLD_ASSIGN_OR_RETURN(const TimeToLive ttl, ParseTimeToLive(flags));
  WARPFOLD_ASSIGN_OR_RETURN(const std::optional<Rows> rows, ParseRows(flags));
  WARPFOLD_ASSIGN_OR_RETURN(const std::vector<Entry> entries,
                            FindEntries(std::array{*flags.a}, flags, rows));
  if (rows && !entries[0].is_text()) return RowsNeedText();
  std::vector<uint8_t> valid;
  WARPFOLD_ASSIGN_OR_RETURN(InputArray opened, OpenToPut(entries[0], valid));
  WARPFOLD_RETURN_IF_ERROR(session->Connect(Session::Server::kShared, std::array{&opened}));
  absl::StatusOr<ArrayInfo> array = session->client().PutArray(
      BareName(*flags.name), opened.input(), {.ttl = ttl, .valid = valid}, session->options());
  WARPFOLD_RETURN_IF_ERROR(session->Explain(array.status()));
  if (const int64_t missing = entries[0].missing_cells(); missing > 0 && valid.empty()) {
    PrintMessage(fmt::format("{}: put NaN for its {}; reduce with --nan skip", entries[0].label(),
                             Counted(missing, "missing cell")));
  }
  return array;
}

// Writes a .npy, .safetensors or raw file as the array arrives.
class FileSink final : public Sink {
 public:
  explicit FileSink(std::string path) : path_(std::move(path)) {}

  absl::Status Begin(const ArrayInfo& array) override {
    absl::StatusOr<std::string> header = "";
    if (HasExtension(path_, ".npy")) header = formats::MakeNpyHeader(array.dtype, array.shape);
    if (HasExtension(path_, ".safetensors")) {
      header = formats::MakeSafetensorsHeader(array.name, array.dtype, array.shape);
    }
    WARPFOLD_RETURN_IF_ERROR(header.status());
    WARPFOLD_RETURN_IF_ERROR(file_.Open(path_));
    return Write(std::as_bytes(std::span(*header)));
  }

  absl::Status Write(std::span<const std::byte> bytes) override { return file_.Append(bytes); }
  absl::Status Commit() { return file_.Commit(); }

 private:
  std::string path_;
  formats::OutputFile file_;
};

absl::Status GetAsNpz(const Session& session, const std::string& name, const std::string& path) {
  WARPFOLD_ASSIGN_OR_RETURN(const Array array, session.client().GetArray(name, session.options()));
  return formats::WriteNpz(path, std::array{formats::NpzMember{name, array.view()}});
}

absl::Status GetAsTable(const Session& session, const ArrayInfo& array, const std::string& path) {
  if (array.shape.size() > 2 ||
      (array.shape.size() == 2 && std::cmp_greater(array.shape[1], formats::kMaxColumns))) {
    return Invalid("a table holds up to two axes and {} columns, but @{} has shape {}",
                   formats::kMaxColumns, array.name, ToString(array.shape));
  }
  // The greatest of one element is that element, in a type that can be printed.
  const Request widen = {.ops = {Op::kMax},
                         .a = Resident{.name = array.name, .shape = array.shape},
                         .grouping = ByBlock{1}};
  WARPFOLD_ASSIGN_OR_RETURN(const Reply reply, session.client().Reduce(widen, session.options()));
  const Result& values = reply.results.front();
  const size_t columns = array.shape.size() == 2 ? array.shape[1] : 1;
  Table table = {.rows = columns > 0 ? values.size() / columns : 0};
  for (size_t i = 0; i < columns; ++i) {
    table.columns.push_back(
        {array.shape.size() == 2 ? fmt::format("{}_{}", array.name, i) : array.name,
         [&values, columns, i](size_t row) { return CellOf(values, row * columns + i); }});
  }
  return WriteTableFile(path, table);
}

// In a plain array, NaN stands for a null float, and -1 for a null position. No other integer has
// such a value.
absl::Status CheckNullsShow(const Session& session, const ArrayInfo& info) {
  if (info.nulls == 0 || core::IsFloat(info.dtype)) return absl::OkStatus();
  if (info.dtype == DType::kI64) {
    WARPFOLD_ASSIGN_OR_RETURN(const Array array,
                              session.client().GetArray(info.name, session.options()));
    const size_t null = std::ranges::find(array.valid, 0) - array.valid.begin();
    const size_t size = SizeOf(array.info.dtype);
    if (null == array.valid.size() || array.bytes[null * size] != std::byte{0})
      return absl::OkStatus();
  }
  return Invalid("@{} has {}, which an array of {} cannot hold; save it as .csv or .parquet",
                 info.name, Counted(info.nulls, "null"), Name(info.dtype));
}

absl::Status Download(const Session& session, const ArrayInfo& array, const std::string& path) {
  if (formats::IsTablePath(path)) return GetAsTable(session, array, path);
  WARPFOLD_RETURN_IF_ERROR(CheckNullsShow(session, array));
  const bool for_numpy = HasExtension(path, ".npy") || HasExtension(path, ".npz");
  if (for_numpy && !formats::MakeNpyHeader(array.dtype, {}).ok()) {
    return Invalid("NumPy has no {}; save @{} as .safetensors", Name(array.dtype), array.name);
  }
  if (HasExtension(path, ".npz")) return GetAsNpz(session, array.name, path);
  FileSink sink(path);
  WARPFOLD_RETURN_IF_ERROR(session.client().GetArray(array.name, sink, session.options()));
  return sink.Commit();
}

absl::StatusOr<Json> Get(const Flags& flags) {
  WARPFOLD_ASSIGN_OR_RETURN(const std::unique_ptr<Session> session, Session::Begin(flags));
  const std::string& path = *flags.output;
  if (!formats::IsTablePath(path) &&
      std::ranges::none_of(std::array{".npy", ".npz", ".safetensors", ".bin"},
                           [&path](const char* end) { return HasExtension(path, end); })) {
    return Invalid(
        "-o takes a file that ends in .npy, .npz, .safetensors, .bin, .csv, .tsv, .parquet or "
        ".arrow, not '{}'",
        path);
  }
  WARPFOLD_RETURN_IF_ERROR(formats::CheckWritable(path));
  WARPFOLD_RETURN_IF_ERROR(session->Connect(Session::Server::kShared));
  const std::string name = BareName(*flags.name);
  if (session->client().GetTableInfo(name, session->options()).ok()) {
    WARPFOLD_ASSIGN_OR_RETURN(const TableInfo table, SaveTable(*session, name, path));
    return JsonOf(table);
  }
  WARPFOLD_ASSIGN_OR_RETURN(const ArrayInfo array, session->FindResident(name));
  session->ShowProgressOf(array.bytes);
  WARPFOLD_RETURN_IF_ERROR(session->Explain(Download(*session, array, path)));
  return JsonOf(array);
}

absl::StatusOr<ArrayList> List(const Flags& flags) {
  WARPFOLD_ASSIGN_OR_RETURN(const std::unique_ptr<Session> session, Session::Begin(flags));
  WARPFOLD_RETURN_IF_ERROR(session->Connect(Session::Server::kShared));
  absl::StatusOr<ArrayList> list =
      session->client().ListArrays(BareName(flags.name.value_or("")), session->options());
  WARPFOLD_RETURN_IF_ERROR(session->Explain(list.status()));
  return list;
}

// Like rm, it goes on past a name that is unknown. It returns those that it removed.
absl::StatusOr<std::vector<std::string>> Remove(const Flags& flags) {
  WARPFOLD_ASSIGN_OR_RETURN(const std::unique_ptr<Session> session, Session::Begin(flags));
  WARPFOLD_RETURN_IF_ERROR(session->Connect(Session::Server::kShared));
  std::vector<std::string> removed;
  for (const std::string& text : flags.list) {
    const std::string name = BareName(text);
    absl::Status status = session->Explain(
        session->SuggestOtherName(name, session->client().DeleteArray(name, session->options())));
    if (status.ok()) {
      removed.push_back(name);
    } else if (IsInputFault(status)) {
      ReportError(status);
    } else {
      return status;
    }
  }
  return removed;
}

// A table is listed as an array of no type, whose shape is its rows and columns.
std::vector<ArrayInfo> InOneList(const ArrayList& list) {
  std::vector<ArrayInfo> all = list.arrays;
  for (const TableInfo& table : list.tables) {
    all.push_back({.name = table.name,
                   .shape = {table.rows, table.column_count},
                   .bytes = table.bytes,
                   .ttl = table.ttl});
  }
  std::ranges::sort(all, {}, &ArrayInfo::name);
  return all;
}

Table TableOf(const std::vector<ArrayInfo>& arrays) {
  const auto column = [&arrays](const char* heading, bool left,
                                std::string (*text)(const ArrayInfo&)) {
    return Column{heading, [&arrays, text](size_t row) { return Cell(text(arrays[row])); },
                  FormatValue, left};
  };
  return {
      .rows = arrays.size(),
      .columns = {column("name", true, [](const ArrayInfo& a) { return a.name; }),
                  column("dtype", true,
                         [](const ArrayInfo& a) {
                           return std::string(core::IsKnown(a.dtype) ? Name(a.dtype) : "table");
                         }),
                  column("shape", true, [](const ArrayInfo& a) { return ToString(a.shape); }),
                  column("size", false,
                         [](const ArrayInfo& a) { return FormatBytes(a.bytes + a.sorted_bytes); }),
                  column("expires", false, [](const ArrayInfo& a) -> std::string {
                    return a.ttl.count() > 0 ? FormatDuration(a.ttl.count()) : "never";
                  })}};
}

}  // namespace

Json JsonOf(const ArrayInfo& array) {
  return {{"name", array.name},
          {"dtype", Name(array.dtype)},
          {"shape", array.shape},
          {"bytes", array.bytes},
          {"sorted_bytes", array.sorted_bytes},
          {"ttl_seconds", array.ttl.count() > 0 ? Json(array.ttl.count()) : Json()}};
}

absl::StatusOr<ExitStatus> RunPut(const Flags& flags) {
  if (flags.append && !flags.table)
    return Invalid("--append adds rows to a table, so it needs --table");
  if (!flags.exclude.empty() && !flags.table)
    return Invalid("--exclude leaves out columns of a table, so it needs --table");
  if (flags.table) {
    WARPFOLD_ASSIGN_OR_RETURN(const TableInfo table, PutTable(flags, BareName(*flags.name)));
    return Acknowledge(flags, JsonOf(table));
  }
  WARPFOLD_ASSIGN_OR_RETURN(const ArrayInfo array, Put(flags));
  return Acknowledge(flags, JsonOf(array));
}

absl::StatusOr<ExitStatus> RunGet(const Flags& flags) {
  WARPFOLD_ASSIGN_OR_RETURN(const Json saved, Get(flags));
  return Acknowledge(flags, saved);
}

absl::StatusOr<ExitStatus> RunList(const Flags& flags) {
  WARPFOLD_ASSIGN_OR_RETURN(const ArrayList list, List(flags));
  if (flags.json) {
    Json arrays = Json::array();
    for (const ArrayInfo& array : list.arrays) arrays.push_back(JsonOf(array));
    Json json = {{"arrays", arrays}, {"used_bytes", list.used_bytes}, {"instance", list.instance}};
    json["tables"] = Json::array();
    for (const TableInfo& table : list.tables) json["tables"].push_back(JsonOf(table));
    return Acknowledge(flags, json);
  }
  Printer printer;
  const std::vector<ArrayInfo> all = InOneList(list);
  PrintTable(TableOf(all), printer);
  return DoneIf(printer.Flush());
}

absl::StatusOr<ExitStatus> RunRemove(const Flags& flags) {
  WARPFOLD_ASSIGN_OR_RETURN(const std::vector<std::string> removed, Remove(flags));
  WARPFOLD_RETURN_IF_ERROR(Acknowledge(flags, {{"removed", removed}}).status());
  return removed.size() == flags.list.size() ? ExitStatus::kDone : ExitStatus::kInputFault;
}

}  // namespace warpfold::cli
