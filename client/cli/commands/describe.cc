// warpfold describe.

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "client/cli/commands/array_report.h"
#include "client/cli/commands/commands.h"
#include "client/cli/named_operations.h"
#include "client/cli/output/plot.h"
#include "client/cli/output/result_file.h"
#include "client/cli/row_mask.h"
#include "client/cli/session.h"
#include "client/src/status.h"
#include "kernels/types/names.h"

namespace warpfold::cli {
namespace {

constexpr auto kStatistics =
    std::to_array<std::pair<Op, const char*>>({{Op::kCount, "count"},
                                               {Op::kNanCount, "nan"},
                                               {Op::kInfCount, "inf"},
                                               {Op::kCountNonzero, "nonzero"},
                                               {Op::kMin, "min"},
                                               {Op::kMax, "max"},
                                               {Op::kMean, "mean"},
                                               {Op::kStd, "std"},
                                               {Op::kL2, "l2"}});
constexpr auto kQuartiles =
    std::to_array<std::pair<double, const char*>>({{0.25, "q1"}, {0.5, "median"}, {0.75, "q3"}});
constexpr int64_t kSparklineBins = 16;

std::vector<Op> OpsOf(const Flags& flags) {
  std::vector<Op> ops;
  ops.reserve(kStatistics.size());
  for (const auto& [op, heading] : kStatistics) ops.push_back(op);
  if (flags.plot) ops.insert(ops.end(), {Op::kQuantile, Op::kHistogram});
  return ops;
}

struct Job {
  const Selection* selection;
  const Entry* entry;
  InputArray values;
  // Leaves out nulls, and the missing cells of a column of integers.
  std::optional<InputArray> present;
};

absl::StatusOr<Job> OpenJob(const Selection& selection, const Entry& entry, NanPolicy nan) {
  RowMask mask;
  const bool masked = entry.has_nulls() || (entry.has_gapped_integers() && nan == NanPolicy::kSkip);
  WARPFOLD_ASSIGN_OR_RETURN(InputArray opened, masked ? mask.Open(entry) : InputArray::Open(entry));
  return Job{&selection, &entry, std::move(opened), mask.Take()};
}

struct Description {
  std::vector<Row> rows;
  // For each row: what tells it from the rows of other files.
  std::vector<std::string> labels;
  // The arrays whose numbers were not read.
  std::vector<std::string> skipped;
};

Row MakeRow(const Job& job, Reply reply, NanPolicy nan) {
  Row row = {.name = job.entry->name.empty() ? job.selection->label : job.entry->name,
             .dtype = job.values.dtype(),
             .shape = job.values.shape(),
             .reply = std::move(reply),
             .file = job.selection->label};
  if (job.entry->has_nulls()) {
    row.nulls = job.entry->missing_cells();
  } else if (job.present) {
    *std::ranges::find(row.reply.results, Op::kNanCount, &Result::op) =
        Result(Op::kNanCount, {}, std::vector<int64_t>{job.entry->missing_cells()});
  }
  const int64_t skipped = nan == NanPolicy::kSkip ? row.Count(Op::kNanCount) : 0;
  CompleteShape(row.shape, row.Count(Op::kCount) + skipped);
  return row;
}

absl::StatusOr<Description> Compute(const Flags& flags) {
  WARPFOLD_ASSIGN_OR_RETURN(const std::unique_ptr<Session> session, Session::Begin(flags));
  WARPFOLD_ASSIGN_OR_RETURN(Options options, ParseOptions(flags, NanPolicy::kSkip));
  for (const auto& [q, heading] : kQuartiles) options.q.push_back(q);
  options.bins = kSparklineBins;
  if (flags.output) WARPFOLD_RETURN_IF_ERROR(CheckTableFile(*flags.output));
  WARPFOLD_ASSIGN_OR_RETURN(const std::vector<Selection> selections, Select(flags.list, flags));

  std::vector<Job> jobs;
  std::vector<std::string_view> words;
  Description description;
  const auto skip = [&](const Entry& entry) {
    description.skipped.push_back(flags.list.size() > 1 || entry.name.empty() ? entry.label()
                                                                              : entry.name);
  };
  for (const Selection& selection : selections) {
    for (const Entry& entry : selection.entries) {
      if (!Matches(flags, entry.name.empty() ? selection.label : entry.name)) continue;
      if (entry.is_readable()) {
        WARPFOLD_ASSIGN_OR_RETURN(Job job, OpenJob(selection, entry, options.nan));
        jobs.push_back(std::move(job));
      } else if (entry.has_words()) {
        words.push_back(entry.name);
      } else {
        ReportUnread(entry);
        skip(entry);
      }
    }
  }
  if (!words.empty()) {
    constexpr size_t kNamesListed = 8;
    PrintMessage(fmt::format("left out {}: {}", Counted(std::ssize(words), "text column"),
                             core::ListNames(words, kNamesListed)));
  }
  if (jobs.empty() && description.skipped.empty()) return NothingToDo(flags, selections);
  if (jobs.empty()) return description;

  const std::vector<Op> ops = WithParts(OpsOf(flags));
  WARPFOLD_RETURN_IF_ERROR(Validate({.ops = ops, .a = jobs[0].values.input(), .options = options}));
  std::vector<InputArray*> inputs;
  for (Job& job : jobs) {
    inputs.push_back(&job.values);
    if (job.present) inputs.push_back(&*job.present);
  }
  WARPFOLD_RETURN_IF_ERROR(session->Connect(
      Session::Server::kAny, inputs, flags.plot ? Session::Work::kHeavy : Session::Work::kLight));
  std::vector<Request> requests;
  for (const Job& job : jobs) {
    requests.push_back({.ops = ops, .a = job.values.input(), .options = options});
    if (job.present) requests.back().where = Where{job.present->input()};
  }
  WARPFOLD_ASSIGN_OR_RETURN(BatchReply replies, session->ReduceAll(requests));
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (replies[i].ok()) {
      description.rows.push_back(MakeRow(jobs[i], *std::move(replies[i]), options.nan));
      description.labels.push_back(jobs[i].entry->label());
    } else {
      ReportFailure(*jobs[i].entry, replies[i].status());
      skip(*jobs[i].entry);
    }
  }
  return description;
}

Table TableOf(const Flags& flags, const Description& description) {
  const std::vector<Row>& rows = description.rows;
  Table table = NamedTable(rows);
  if (flags.list.size() > 1) {
    table.columns[0].cell = [&description](size_t i) { return Cell(description.labels[i]); };
  }
  for (const auto& [op, heading] : kStatistics) {
    table.columns.push_back(ResultColumn(rows, op, heading));
    if (op != Op::kMin || !flags.plot) continue;
    for (size_t q = 0; q < kQuartiles.size(); ++q) {
      const auto cell = [&rows, q](size_t i) { return rows[i].Get(Op::kQuantile, q); };
      table.columns.push_back({kQuartiles[q].second, cell, FormatBriefly});
    }
  }
  table.alarming = [&rows](size_t i) {
    return rows[i].Count(Op::kNanCount) > 0 || rows[i].Count(Op::kInfCount) > 0;
  };
  return table;
}

// Returns the headings of the columns that it left out.
std::vector<std::string> PrintText(const Flags& flags, const Description& description,
                                   Printer& printer) {
  const std::vector<Row>& rows = description.rows;
  Table table = TableOf(flags, description);
  int64_t elements = 0;
  int64_t with_nan = 0;
  int64_t with_inf = 0;
  for (const Row& row : rows) {
    elements += ByteSize(DType::kU8, row.shape).value_or(0);
    with_nan += row.Count(Op::kNanCount) > 0 ? 1 : 0;
    with_inf += row.Count(Op::kInfCount) > 0 ? 1 : 0;
  }
  // The last line tells of a column that is all zeros.
  std::vector<std::string> spare = {"count", "nonzero"};
  if (with_inf == 0) spare.emplace_back("inf");
  if (with_nan == 0) spare.emplace_back("nan");
  spare.emplace_back("l2");
  if (flags.plot) {
    spare.insert(spare.end(), {"mean", "std", "dtype", "shape"});
    const auto sparkline = [&rows, unicode = printer.terminal().unicode](size_t i) -> Cell {
      return Sparkline(rows[i].reply.Find(Op::kHistogram)->values<int64_t>(), unicode);
    };
    table.columns.push_back({"histogram", sparkline, FormatValue, true});
  }
  std::vector<std::string> left_out = PrintNamedRows(std::move(table), spare, printer);
  printer.Append(fmt::format(
      "\n{}, {}: {}\n", Counted(std::ssize(rows), "array"), Counted(elements, "element"),
      with_nan + with_inf == 0
          ? description.skipped.empty() ? "no NaN or infinity" : "these are finite"
          : fmt::format("NaN in {}, infinity in {}", Counted(with_nan, "array"), with_inf)));
  if (!description.skipped.empty()) {
    printer.Append(fmt::format("incomplete: {} could not be described\n",
                               Counted(std::ssize(description.skipped), "array")));
  }
  return left_out;
}

}  // namespace

absl::StatusOr<ExitStatus> RunDescribe(const Flags& flags) {
  WARPFOLD_ASSIGN_OR_RETURN(const Description description, Compute(flags));
  const bool found = !description.rows.empty();
  if (flags.output && found)
    WARPFOLD_RETURN_IF_ERROR(WriteTableFile(*flags.output, TableOf(flags, description)));
  Printer printer;
  std::vector<std::string> left_out;
  if (flags.json) {
    Json json = JsonOf(description.rows, OpsOf(flags));
    json["skipped"] = description.skipped;
    printer.Append(Dump(json) + "\n");
  } else if (!flags.output && found) {
    left_out = PrintText(flags, description, printer);
  }
  WARPFOLD_RETURN_IF_ERROR(Finish(printer, left_out));
  return description.skipped.empty() ? ExitStatus::kDone : ExitStatus::kInputFault;
}

}  // namespace warpfold::cli
