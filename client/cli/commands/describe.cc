// warpfold describe.

#include <algorithm>
#include <array>
#include <cmath>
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
#include "client/cli/sieve.h"
#include "client/src/status.h"
#include "kernels/types/dtypes.h"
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
constexpr size_t kNamesListed = 8;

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
  // If there is one, it keeps the infinities from the server, and counts them.
  std::unique_ptr<Sieve> sieve;
  int64_t infinities = 0;
};

// `job` must stay where it is.
Request WithoutInfinities(Job& job, Request request) {
  const auto judge = [&job](const Sieve::Block& block) {
    if (block.position == 0) job.infinities = 0;
    std::vector<double> values(block.keep.size());
    formats::Widen<double>(job.values.dtype(), block.elements[0], values);
    for (size_t i = 0; i < values.size(); ++i) {
      if (!std::isinf(values[i]) || block.keep[i] == 0) continue;
      block.keep[i] = 0;
      ++job.infinities;
    }
  };
  job.sieve = std::make_unique<Sieve>(std::vector{job.values.source()}, 1,
                                      job.present ? job.present->source() : nullptr, judge);
  return job.sieve->Reroute(std::move(request));
}

// The statistics are those of the finite values. Few arrays have an infinity, so those that do are
// read a second time; but a pipe cannot be, so it is sifted at once.
absl::StatusOr<BatchReply> Summarize(std::span<Job> jobs, const std::vector<Op>& ops,
                                     const Options& options, Session& session) {
  std::vector<Request> requests;
  for (Job& job : jobs) {
    Request& request =
        requests.emplace_back(Request{.ops = ops, .a = job.values.input(), .options = options});
    if (job.present) request.where = Where{job.present->input()};
    if (core::IsFloat(job.values.dtype()) && job.values.IsFromPipe())
      request = WithoutInfinities(job, request);
  }
  WARPFOLD_ASSIGN_OR_RETURN(BatchReply replies, session.ReduceAll(requests));
  std::vector<size_t> again;
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (!replies[i].ok() || *replies[i]->Get<int64_t>(Op::kInfCount) == 0) continue;
    WARPFOLD_RETURN_IF_ERROR(session.Download(jobs[i].values));
    requests[i] = WithoutInfinities(jobs[i], requests[i]);
    again.push_back(i);
  }
  WARPFOLD_RETURN_IF_ERROR(ReduceAgain(session, requests, again, replies));
  return replies;
}

absl::StatusOr<Job> OpenJob(const Selection& selection, const Entry& entry, NanPolicy nan) {
  RowMask mask;
  const bool masked = entry.has_nulls() || (entry.has_gapped_integers() && nan == NanPolicy::kSkip);
  WARPFOLD_ASSIGN_OR_RETURN(InputArray opened, masked ? mask.Open(entry) : InputArray::Open(entry));
  return Job{&selection, &entry, std::move(opened), mask.Take()};
}

struct Description {
  std::vector<Row> rows;
  // The arrays whose numbers were not read.
  std::vector<std::string> skipped;
  // What checkpoints hold besides arrays.
  std::vector<std::string> others;
  std::vector<std::string> remarks;
};

Row MakeRow(const Job& job, Reply reply, NanPolicy nan) {
  Row row = {.name = job.entry->name.empty() ? job.selection->label : job.entry->name,
             .dtype = TypeName(*job.entry, job.values),
             .shape = job.values.shape(),
             .reply = std::move(reply),
             .file = job.selection->label,
             .label = job.entry->label()};
  if (job.entry->has_nulls()) {
    row.nulls = job.entry->missing_cells();
  } else if (job.present) {
    row.SetCount(Op::kNanCount, job.entry->missing_cells());
  }
  for (const Op op : {Op::kCount, Op::kInfCount, Op::kCountNonzero})
    row.SetCount(op, row.Count(op) + job.infinities);
  row.is_bad = row.Count(Op::kNanCount) > 0 || row.Count(Op::kInfCount) > 0;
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
    description.others.insert(description.others.end(), selection.others.begin(),
                              selection.others.end());
    description.remarks.insert(description.remarks.end(), selection.remarks.begin(),
                               selection.remarks.end());
    for (const Entry& entry : selection.entries) {
      // A second name is described only for whoever asks for it.
      if (entry.is_tied() && !selection.single && flags.match.empty()) continue;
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
  WARPFOLD_ASSIGN_OR_RETURN(BatchReply replies, Summarize(jobs, ops, options, *session));
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (replies[i].ok()) {
      description.rows.push_back(MakeRow(jobs[i], *std::move(replies[i]), options.nan));
    } else {
      ReportFailure(*jobs[i].entry, replies[i].status());
      skip(*jobs[i].entry);
    }
  }
  return description;
}

// What tells a row from those of other files too.
const std::string& NameOf(const Row& row, const Flags& flags) {
  return flags.list.size() > 1 ? row.label : row.name;
}

Table TableOf(const Flags& flags, const std::vector<Row>& rows) {
  Table table = NamedTable(rows);
  table.columns[0].cell = [&rows, &flags](size_t i) { return Cell(NameOf(rows[i], flags)); };
  for (const auto& [op, heading] : kStatistics) {
    table.columns.push_back(ResultColumn(rows, op, heading));
    if (op != Op::kMin || !flags.plot) continue;
    for (size_t q = 0; q < kQuartiles.size(); ++q) {
      const auto cell = [&rows, q](size_t i) { return rows[i].Get(Op::kQuantile, q); };
      table.columns.push_back({kQuartiles[q].second, cell, FormatBriefly});
    }
  }
  return table;
}

// The names of the rows that count any.
std::vector<std::string_view> NamesWith(Op count, const std::vector<Row>& rows,
                                        const Flags& flags) {
  std::vector<std::string_view> names;
  for (const Row& row : rows) {
    if (row.Count(count) > 0) names.push_back(NameOf(row, flags));
  }
  return names;
}

absl::Status PrintRows(const Flags& flags, const std::vector<Row>& rows, Printer& printer) {
  Table table = TableOf(flags, rows);
  // The summary tells of a column that is all zeros.
  std::vector<std::string> spare = {"count", "nonzero"};
  if (NamesWith(Op::kInfCount, rows, flags).empty()) spare.emplace_back("inf");
  if (NamesWith(Op::kNanCount, rows, flags).empty()) spare.emplace_back("nan");
  spare.emplace_back("l2");
  if (flags.plot) {
    spare.insert(spare.end(), {"mean", "std", "dtype", "shape"});
    const auto sparkline = [&rows, unicode = printer.terminal().unicode](size_t i) -> Cell {
      return Sparkline(rows[i].reply.Find(Op::kHistogram)->values<int64_t>(), unicode);
    };
    table.columns.push_back({"histogram", sparkline, FormatValue, true});
  }
  WARPFOLD_RETURN_IF_ERROR(FinishTable(printer, PrintNamedRows(std::move(table), spare, printer)));
  printer.Append("\n");
  return absl::OkStatus();
}

std::string Summary(const Flags& flags, const Description& description) {
  const std::vector<Row>& rows = description.rows;
  int64_t elements = 0;
  for (const Row& row : rows) elements += row.elements();
  const std::vector<std::string_view> with_nan = NamesWith(Op::kNanCount, rows, flags);
  const std::vector<std::string_view> with_inf = NamesWith(Op::kInfCount, rows, flags);
  std::string text =
      fmt::format("{}, {}: {}\n", Counted(std::ssize(rows), "array"), Counted(elements, "element"),
                  with_nan.empty() && with_inf.empty()
                      ? description.skipped.empty() ? "no NaN or infinity" : "these are finite"
                      : fmt::format("NaN in {}, infinity in {}",
                                    Counted(std::ssize(with_nan), "array"), with_inf.size()));
  if (!with_nan.empty())
    text += "NaN: " + Printable(core::ListNames(with_nan, kNamesListed)) + "\n";
  if (!with_inf.empty())
    text += "infinity: " + Printable(core::ListNames(with_inf, kNamesListed)) + "\n";
  return text + Incomplete(description.skipped, "described");
}

}  // namespace

absl::StatusOr<ExitStatus> RunDescribe(const Flags& flags) {
  WARPFOLD_ASSIGN_OR_RETURN(const Description description, Compute(flags));
  const std::vector<Row> shown = RowsToShow(description.rows, flags);
  const bool found = !description.rows.empty();
  const bool fails = flags.check_finite && std::ranges::any_of(shown, &Row::is_bad);
  if (flags.output && found)
    WARPFOLD_RETURN_IF_ERROR(WriteTableFile(*flags.output, TableOf(flags, shown)));
  Printer printer;
  if (!flags.json && !flags.output && !shown.empty())
    WARPFOLD_RETURN_IF_ERROR(PrintRows(flags, shown, printer));
  WARPFOLD_RETURN_IF_ERROR(PrintRemarks(printer, description.remarks));
  if (flags.json) {
    Json json = JsonOf(shown, OpsOf(flags));
    json["skipped"] = description.skipped;
    if (!description.others.empty()) json["not_tensors"] = description.others;
    printer.Append(Dump(json) + "\n");
  } else if (found && (!flags.output || fails)) {
    printer.Append(Summary(flags, description));
  }
  WARPFOLD_RETURN_IF_ERROR(printer.Flush());
  if (!description.skipped.empty()) return ExitStatus::kInputFault;
  return fails ? ExitStatus::kCheckFailed : ExitStatus::kDone;
}

}  // namespace warpfold::cli
