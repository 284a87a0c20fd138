// warpfold compare.

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "client/cli/commands.h"
#include "client/cli/pairing.h"
#include "client/cli/result_file.h"
#include "client/cli/session.h"
#include "client/cli/survey.h"
#include "client/src/status.h"

namespace warpfold::cli {
namespace {

constexpr std::array kOps = {Op::kCount, Op::kMaxAbsDiff, Op::kArgmaxAbsDiff,
                             Op::kRmse,  Op::kCosine,     Op::kMismatches};

struct Unlike {
  std::string name;
  Shape a;
  Shape b;
};

struct Comparison {
  bool differs() const {
    return !only_in_a.empty() || !only_in_b.empty() || !unlike.empty() ||
           (!rows.empty() && rows.front().Count(Op::kMismatches) > 0);
  }

  // Worst first.
  std::vector<Row> rows;
  std::vector<Unlike> unlike;
  std::vector<std::string> only_in_a, only_in_b, skipped;
  bool complete = true;
};

struct Job {
  const Pair* pair;
  Operand a;
  Operand b;
};

// Raw data in a pipe may turn out to have any number of rows.
bool MayBeAlike(const Shape& a, const Shape& b) {
  if (a.empty() || b.empty() || (a[0] != kUnknownLength && b[0] != kUnknownLength)) return a == b;
  return std::equal(a.begin() + 1, a.end(), b.begin() + 1, b.end());
}

// Rows with a mismatch come first. A NaN is the largest difference.
std::tuple<bool, bool, double> Badness(const Row& row) {
  const double largest = std::get<double>(row.Get(Op::kMaxAbsDiff));
  return {row.Count(Op::kMismatches) > 0, std::isnan(largest), std::isnan(largest) ? 0 : largest};
}

// Unless --nan says otherwise, the statistics skip missing cells. But one that is missing on one
// side only is a mismatch, and finding those takes a second request.
bool HasMissingCells(const Pair& pair, const Flags& flags) {
  return !flags.nan && (pair.a.missing_cells() > 0 || pair.b.missing_cells() > 0);
}

absl::StatusOr<Job> OpenJob(const Pair& pair) {
  WARPFOLD_TRY_ASSIGN(Operand a, Operand::Open(pair.a));
  WARPFOLD_TRY_ASSIGN(Operand b, Operand::Open(pair.b));
  return Job{&pair, std::move(a), std::move(b)};
}

// A pair with missing cells has two, one after the other.
absl::StatusOr<std::vector<Job>> OpenJobs(const Pairing& pairing, const Flags& flags) {
  std::vector<Job> jobs;
  for (const Pair& pair : pairing.pairs) {
    const bool twice = HasMissingCells(pair, flags);
    for (const Entry* entry : {&pair.a, &pair.b}) {
      if (twice && entry->found) WARPFOLD_TRY(entry->found->file.KeepPipe());
    }
    for (int i = 0; i < (twice ? 2 : 1); ++i) {
      WARPFOLD_TRY_ASSIGN(Job job, OpenJob(pair));
      jobs.push_back(std::move(job));
    }
  }
  return jobs;
}

bool IsSecond(std::span<const Job> jobs, size_t i) {
  return i > 0 && jobs[i - 1].pair == jobs[i].pair;
}

std::vector<Request> MakeRequests(std::span<const Job> jobs, const Options& options,
                                  const Flags& flags) {
  std::vector<Request> requests;
  for (size_t i = 0; i < jobs.size(); ++i) {
    Request request = {.ops = {kOps.begin(), kOps.end()},
                       .a = jobs[i].a.input(),
                       .b = jobs[i].b.input(),
                       .options = options};
    if (IsSecond(jobs, i)) {
      request.ops = {Op::kMismatches};
      request.options.equal_nan = true;
    } else if (HasMissingCells(*jobs[i].pair, flags)) {
      request.options.nan = NanPolicy::kSkip;
    }
    requests.push_back(std::move(request));
  }
  return requests;
}

void Collect(std::span<const Job> jobs, BatchReply replies, Comparison& comparison) {
  for (size_t i = 0; i < jobs.size(); ++i) {
    const Job& job = jobs[i];
    if (IsSecond(jobs, i)) continue;
    const size_t last = i + 1 < jobs.size() && IsSecond(jobs, i + 1) ? i + 1 : i;
    if (!replies[i].ok() || !replies[last].ok()) {
      ReportFailure(job.pair->a, replies[replies[i].ok() ? last : i].status());
      comparison.complete = false;
      continue;
    }
    if (last != i) replies[i]->results.back() = replies[last]->results.back();
    Row row = {.name = job.pair->name,
               .dtype = job.a.dtype(),
               .dtype_b = job.b.dtype(),
               .shape = std::max(job.a.shape(), job.b.shape()),  // The one that is known.
               .reply = *std::move(replies[i])};
    CompleteShape(row.shape, row.Count(Op::kCount));
    comparison.rows.push_back(std::move(row));
  }
  std::ranges::stable_sort(comparison.rows, std::greater(), Badness);
}

absl::StatusOr<Comparison> Compute(const Flags& flags) {
  WARPFOLD_TRY_ASSIGN(const std::unique_ptr<Session> session, Session::Begin(flags));
  WARPFOLD_TRY_ASSIGN(const Options options, ParseOptions(flags, NanPolicy::kPropagate));
  const std::vector<double> nothing;
  WARPFOLD_TRY(
      Validate({.ops = {Op::kMismatches}, .a = nothing, .b = nothing, .options = options}));
  if (flags.output) WARPFOLD_TRY(CheckTableFile(*flags.output));
  WARPFOLD_TRY_ASSIGN(const std::vector<Selection> sides,
                      Select(std::array{*flags.a, *flags.b}, flags));
  WARPFOLD_TRY_ASSIGN(const Pairing pairing, PairUp(sides[0], sides[1], flags));
  Comparison comparison = {.only_in_a = pairing.only_in_a,
                           .only_in_b = pairing.only_in_b,
                           .skipped = pairing.skipped,
                           .complete = ExplainUnreadable(pairing.unreadable)};
  if (pairing.pairs.empty()) {
    // To compare nothing is not to find no difference.
    if (!comparison.differs()) return NothingToDo(flags, sides);
    return comparison;
  }

  WARPFOLD_TRY_ASSIGN(std::vector<Job> opened, OpenJobs(pairing, flags));
  std::vector<Operand*> operands;
  for (Job& job : opened) operands.insert(operands.end(), {&job.a, &job.b});
  WARPFOLD_TRY(session->Connect(Session::Server::kAny, operands));
  std::vector<Job> jobs;
  for (size_t i = 0; i < opened.size(); ++i) {
    Job& job = opened[i];
    if (MayBeAlike(job.a.shape(), job.b.shape())) {
      jobs.push_back(std::move(job));
    } else if (!IsSecond(opened, i)) {
      comparison.unlike.push_back({job.pair->name, job.a.shape(), job.b.shape()});
    }
  }
  WARPFOLD_TRY_ASSIGN(BatchReply replies, session->ReduceAll(MakeRequests(jobs, options, flags)));
  Collect(jobs, std::move(replies), comparison);
  return comparison;
}

// "[3, 17]" for a position in C order.
Cell IndexOf(const Row& row) {
  const Cell position = row.Get(Op::kArgmaxAbsDiff);
  if (row.Get(Op::kMaxAbsDiff) == Cell(0.0) || position == Cell()) return {};
  int64_t rest = std::get<int64_t>(position);
  Shape index = row.shape;
  for (size_t axis = index.size(); axis-- > 1;) {
    index[axis] = rest % row.shape[axis];
    rest /= row.shape[axis];
  }
  if (!index.empty()) index[0] = rest;
  return ToString(index);
}

std::string FormatOrDash(const Cell& value) { return value == Cell() ? "-" : FormatValue(value); }

// What matters is how many nines it has.
std::string FormatCosine(const Cell& value) {
  const double* cosine = std::get_if<double>(&value);
  return cosine != nullptr && std::isfinite(*cosine) ? fmt::format("{:.7f}", *cosine)
                                                     : FormatValue(value);
}

Table TableOf(const std::vector<Row>& rows) {
  Table table = NamedTable(rows);
  table.columns[1].cell = [&rows](size_t i) -> Cell {
    const std::string a(Name(rows[i].dtype));
    return rows[i].dtype_b == rows[i].dtype ? a : a + "/" + std::string(Name(*rows[i].dtype_b));
  };
  table.columns.push_back(ResultColumn(rows, Op::kMaxAbsDiff, "max_diff"));
  table.columns.push_back(
      {"at", [&rows](size_t i) { return IndexOf(rows[i]); }, FormatOrDash, true});
  table.columns.push_back(ResultColumn(rows, Op::kRmse, "rmse"));
  table.columns.push_back(ResultColumn(rows, Op::kCosine, "cosine"));
  table.columns.back().format = FormatCosine;
  table.columns.push_back(ResultColumn(rows, Op::kMismatches, "mismatches"));
  table.alarming = [&rows](size_t i) { return rows[i].Count(Op::kMismatches) > 0; };
  return table;
}

std::string Summary(const Comparison& comparison, const Flags& flags) {
  int64_t elements = 0;
  int64_t mismatches = 0;
  int64_t differing = 0;
  for (const Row& row : comparison.rows) {
    elements += ByteSize(DType::kU8, row.shape).value_or(0);
    mismatches += row.Count(Op::kMismatches);
    differing += row.Count(Op::kMismatches) > 0 ? 1 : 0;
  }
  std::string text = fmt::format("{}, {}: ", Counted(std::ssize(comparison.rows), "pair"),
                                 Counted(elements, "element"));
  text += mismatches == 0 ? "no mismatch"
                          : fmt::format("{} mismatched, in {}", Grouped(mismatches),
                                        Counted(differing, "pair"));
  text +=
      fmt::format(" at --rtol {} --atol {}\n", flags.rtol.value_or("0"), flags.atol.value_or("0"));
  // The head of a long table has scrolled away.
  constexpr size_t kRowsInSight = 20;
  if (mismatches > 0 && comparison.rows.size() > kRowsInSight) {
    const Row& worst = comparison.rows.front();
    text += fmt::format("worst: {}, by {}\n", Printable(worst.name),
                        FormatBriefly(worst.Get(Op::kMaxAbsDiff)));
  }
  return text;
}

// The differences that have no row.
std::string ListOthers(const Comparison& comparison) {
  std::string text;
  for (const std::string& name : comparison.only_in_a)
    text += "only in A: " + Printable(name) + "\n";
  for (const std::string& name : comparison.only_in_b)
    text += "only in B: " + Printable(name) + "\n";
  for (const auto& [name, a, b] : comparison.unlike) {
    text += fmt::format("shapes differ: {} is {} in A and {} in B\n", Printable(name), ToString(a),
                        ToString(b));
  }
  return text;
}

Fields JsonOthers(const Comparison& comparison) {
  std::vector<std::string> unlike;
  unlike.reserve(comparison.unlike.size());
  for (const auto& [name, a, b] : comparison.unlike) {
    unlike.push_back(JsonObject(
        {{"name", JsonString(name)}, {"shape_a", ToString(a)}, {"shape_b", ToString(b)}}));
  }
  return {{"only_in_a", JsonStrings(comparison.only_in_a)},
          {"only_in_b", JsonStrings(comparison.only_in_b)},
          {"different_shapes", JsonList(unlike)},
          {"skipped", JsonStrings(comparison.skipped)}};
}

}  // namespace

absl::StatusOr<Outcome> RunCompare(const Flags& flags) {
  WARPFOLD_TRY_ASSIGN(const Comparison comparison, Compute(flags));
  if (flags.output) WARPFOLD_TRY(WriteTableFile(*flags.output, TableOf(comparison.rows)));
  Printer printer;
  std::vector<std::string> left_out;
  if (flags.json) {
    PrintJson(comparison.rows, kOps, JsonOthers(comparison), printer);
  } else {
    if (!comparison.rows.empty() && !flags.output) {
      const std::vector<std::string> spare = {"dtype", "shape"};
      left_out = PrintNamedRows(TableOf(comparison.rows), spare, printer);
      printer.Append("\n");
    }
    if (!comparison.rows.empty()) printer.Append(Summary(comparison, flags));
    printer.Append(ListOthers(comparison));
    if (!comparison.complete) printer.Append("incomplete: some arrays could not be compared\n");
  }
  WARPFOLD_TRY(Finish(printer, left_out));
  if (!comparison.complete) return Outcome::kInputFault;
  return comparison.differs() ? Outcome::kDifferent : Outcome::kDone;
}

}  // namespace warpfold::cli
