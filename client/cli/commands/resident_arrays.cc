// warpfold put, get, ls and rm.

#include "client/cli/commands/resident_arrays.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "client/cli/commands/commands.h"
#include "client/cli/input_array.h"
#include "client/cli/output/aligned_table.h"
#include "client/cli/output/result_file.h"
#include "client/cli/session.h"
#include "client/formats/arrays/writers.h"
#include "client/formats/catalog.h"
#include "client/formats/io/output_file.h"
#include "client/formats/tables/table_writer.h"
#include "client/src/status.h"

namespace warpfold::cli {
namespace {

using internal::Invalid;

// Where only a resident array can be meant, its @ is optional.
std::string BareName(const std::string& text) { return text.substr(text.starts_with('@') ? 1 : 0); }

absl::StatusOr<ExitStatus> Acknowledge(const Flags& flags, const Json& json) {
  return DoneIf(flags.json ? Print(Dump(json) + "\n") : absl::OkStatus());
}

absl::StatusOr<ArrayInfo> Put(const Flags& flags) {
  WARPFOLD_ASSIGN_OR_RETURN(const std::unique_ptr<Session> session, Session::Begin(flags));
  WARPFOLD_ASSIGN_OR_RETURN(const TimeToLive ttl, ParseTimeToLive(flags));
  WARPFOLD_ASSIGN_OR_RETURN(const std::optional<Rows> rows, ParseRows(flags));
  WARPFOLD_ASSIGN_OR_RETURN(const std::vector<Entry> entries,
                            FindEntries(std::array{*flags.a}, flags, rows));
  if (rows && !entries[0].is_text()) return RowsNeedText();
  if (entries[0].has_nulls()) {
    return Invalid("{}: it has {}, and a resident array cannot hold one", entries[0].label(),
                   Counted(entries[0].missing_cells(), "null"));
  }
  WARPFOLD_ASSIGN_OR_RETURN(InputArray opened, InputArray::Open(entries[0]));
  WARPFOLD_RETURN_IF_ERROR(session->Connect(Session::Server::kShared, std::array{&opened}));
  absl::StatusOr<ArrayInfo> array = session->client().PutArray(
      BareName(*flags.name), opened.input(), {.ttl = ttl}, session->options());
  WARPFOLD_RETURN_IF_ERROR(session->Explain(array.status()));
  if (const int64_t missing = entries[0].missing_cells(); missing > 0) {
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

absl::Status Download(const Session& session, const ArrayInfo& array, const std::string& path) {
  if (formats::IsTablePath(path)) return GetAsTable(session, array, path);
  const bool for_numpy = HasExtension(path, ".npy") || HasExtension(path, ".npz");
  if (for_numpy && !formats::MakeNpyHeader(array.dtype, {}).ok()) {
    return Invalid("NumPy has no {}; save @{} as .safetensors", Name(array.dtype), array.name);
  }
  if (HasExtension(path, ".npz")) return GetAsNpz(session, array.name, path);
  FileSink sink(path);
  WARPFOLD_RETURN_IF_ERROR(session.client().GetArray(array.name, sink, session.options()));
  return sink.Commit();
}

absl::StatusOr<ArrayInfo> Get(const Flags& flags) {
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
  WARPFOLD_ASSIGN_OR_RETURN(ArrayInfo array, session->FindResident(BareName(*flags.name)));
  session->ShowProgressOf(array.bytes);
  WARPFOLD_RETURN_IF_ERROR(session->Explain(Download(*session, array, path)));
  return array;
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
    absl::Status status = session->FindResident(name).status();
    if (status.ok()) {
      status = session->Explain(session->client().DeleteArray(name, session->options()));
    }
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

Table TableOf(const std::vector<ArrayInfo>& arrays) {
  const auto column = [&arrays](const char* heading, bool left,
                                std::string (*text)(const ArrayInfo&)) {
    return Column{heading, [&arrays, text](size_t row) { return Cell(text(arrays[row])); },
                  FormatValue, left};
  };
  return {.rows = arrays.size(),
          .columns = {
              column("name", true, [](const ArrayInfo& a) { return a.name; }),
              column("dtype", true, [](const ArrayInfo& a) { return std::string(Name(a.dtype)); }),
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
  WARPFOLD_ASSIGN_OR_RETURN(const ArrayInfo array, Put(flags));
  return Acknowledge(flags, JsonOf(array));
}

absl::StatusOr<ExitStatus> RunGet(const Flags& flags) {
  WARPFOLD_ASSIGN_OR_RETURN(const ArrayInfo array, Get(flags));
  return Acknowledge(flags, JsonOf(array));
}

absl::StatusOr<ExitStatus> RunList(const Flags& flags) {
  WARPFOLD_ASSIGN_OR_RETURN(const ArrayList list, List(flags));
  if (flags.json) {
    Json arrays = Json::array();
    for (const ArrayInfo& array : list.arrays) arrays.push_back(JsonOf(array));
    return Acknowledge(
        flags, {{"arrays", arrays}, {"used_bytes", list.used_bytes}, {"instance", list.instance}});
  }
  Printer printer;
  PrintTable(TableOf(list.arrays), printer);
  return DoneIf(printer.Flush());
}

absl::StatusOr<ExitStatus> RunRemove(const Flags& flags) {
  WARPFOLD_ASSIGN_OR_RETURN(const std::vector<std::string> removed, Remove(flags));
  WARPFOLD_RETURN_IF_ERROR(Acknowledge(flags, {{"removed", removed}}).status());
  return removed.size() == flags.list.size() ? ExitStatus::kDone : ExitStatus::kInputFault;
}

}  // namespace warpfold::cli
