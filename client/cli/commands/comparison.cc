#include "client/cli/commands/comparison.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <set>
#include <tuple>
#include <utility>

#include "client/cli/commands/pairing.h"
#include "client/cli/output/result_file.h"
#include "client/cli/row_mask.h"
#include "client/cli/session.h"
#include "client/cli/threads.h"
#include "client/src/status.h"
#include "kernels/types/shapes.h"

namespace warpfold::cli {
namespace {

struct Job {
  const Pair* pair;
  InputArray a;
  // Absent in a job that counts the rows where `a` has a value and `lacking` has none.
  std::optional<InputArray> b;
  std::optional<InputArray> where;
  const Entry* lacking = nullptr;
  std::unique_ptr<CloserLook> look;
};

// Raw data in a pipe may turn out to have any number of rows.
bool MayBeAlike(const Shape& a, const Shape& b) {
  if (a.empty() || b.empty() || (a[0] != kUnknownLength && b[0] != kUnknownLength)) return a == b;
  return std::equal(a.begin() + 1, a.end(), b.begin() + 1, b.end());
}

// The server would repeat a `b` of one row for every row of a pipe, so that must have just one too.
void PreventBroadcast(InputArray& a, const Shape& b) {
  if (core::IsOpen(a.shape()) && b[0] == 1) a.Reshape(b);
}

// Rows that fail come first. A NaN is the largest difference. Under --min-cosine, the least cosine
// is the worst, and worse still is a difference with no cosine.
std::tuple<bool, bool, double, double> Badness(const Row& row, const Tolerance& tolerance) {
  const double largest = std::get<double>(row.Get(Op::kMaxAbsDiff));
  const double cosine = tolerance.min_cosine ? row.reply.Find(Op::kCosine)->values<double>()[0] : 1;
  const double without_cosine = largest > 0 ? 2 : -1;
  return {row.is_bad, std::isnan(largest), std::isnan(cosine) ? without_cosine : -cosine,
          std::isnan(largest) ? 0 : largest};
}

// With --nan, the missing cells of text are NaNs like any other.
bool IsMasked(const Entry& entry, const Flags& flags) {
  return entry.has_nulls() || (entry.missing_cells() > 0 && !flags.nan);
}

// The first job is for the rows that both sides have. A cell that only one side has is a mismatch,
// and those take a further job for each side.
absl::Status AddJobs(const Pair& pair, const Flags& flags, std::vector<Job>& jobs) {
  for (const Entry* entry : {&pair.a, &pair.b}) {
    if (entry->found && (IsMasked(pair.a, flags) || IsMasked(pair.b, flags)))
      WARPFOLD_RETURN_IF_ERROR(entry->found->file.KeepPipe());
  }
  RowMask mask;
  const auto open = [&](const Entry& entry) {
    return IsMasked(entry, flags) ? mask.Open(entry) : InputArray::Open(entry);
  };
  WARPFOLD_ASSIGN_OR_RETURN(InputArray a, open(pair.a));
  WARPFOLD_ASSIGN_OR_RETURN(InputArray b, open(pair.b));
  jobs.push_back({&pair, std::move(a), std::move(b), mask.Take()});
  for (const auto& [lacking, other] : {std::pair(&pair.a, &pair.b), std::pair(&pair.b, &pair.a)}) {
    if (!IsMasked(*lacking, flags)) continue;
    WARPFOLD_ASSIGN_OR_RETURN(InputArray values, open(*other));
    WARPFOLD_RETURN_IF_ERROR(mask.Keep(*lacking, false));
    jobs.push_back({&pair, std::move(values), std::nullopt, mask.Take(), lacking});
  }
  return absl::OkStatus();
}

Request RequestOf(const Job& job, const Options& options) {
  Request request = {.ops = {Op::kCount, Op::kArgmax}, .a = job.a.input()};
  if (job.b) {
    request.ops = {kComparisonOps.begin(), kComparisonOps.end()};
    request.b = job.b->input();
    request.options = options;
  } else if (job.lacking->is_text()) {
    request.options.nan = NanPolicy::kSkip;  // Text cannot tell a missing cell from a NaN.
  }
  if (job.where) request.where = Where{job.where->input()};
  return request;
}

absl::Status BeginCloserLook(Job& job, const Tolerance& tolerance, const Session& session) {
  WARPFOLD_RETURN_IF_ERROR(session.Download(job.a));
  WARPFOLD_RETURN_IF_ERROR(session.Download(*job.b));
  const std::array<CloserLook::Operand, 2> pair = {
      {{&job.pair->a, job.a.source()}, {&job.pair->b, job.b->source()}}};
  job.look =
      std::make_unique<CloserLook>(tolerance, pair, job.where ? job.where->source() : nullptr);
  return absl::OkStatus();
}

// The server answers for every pair. Where that is not enough, the command reads the pair itself,
// and if it finds infinities or NaNs that match, the server answers again without them. A pipe
// cannot be read twice, so it gets the closer look on its way to the server.
absl::StatusOr<BatchReply> RunJobs(std::span<Job> jobs, const Tolerance& tolerance,
                                   Session& session) {
  std::vector<Request> requests;
  for (Job& job : jobs) {
    Request& request = requests.emplace_back(RequestOf(job, tolerance.options));
    if (!job.b || !(job.a.IsFromPipe() || job.b->IsFromPipe())) continue;
    WARPFOLD_RETURN_IF_ERROR(BeginCloserLook(job, tolerance, session));
    request = job.look->sieve().Reroute(request);
  }
  WARPFOLD_ASSIGN_OR_RETURN(BatchReply replies, session.ReduceAll(requests));

  std::vector<size_t> again;
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (!jobs[i].b || jobs[i].look || !replies[i].ok() || !tolerance.NeedsCloserLook(*replies[i]))
      continue;
    WARPFOLD_RETURN_IF_ERROR(BeginCloserLook(jobs[i], tolerance, session));
    again.push_back(i);
  }
  WARPFOLD_RETURN_IF_ERROR(ForEach(again.size(), UsableCores(), [&](size_t i, int /*thread*/) {
    const absl::Status status = jobs[again[i]].look->sieve().JudgeAll();
    if (!status.ok()) replies[again[i]] = status;
    return absl::OkStatus();
  }));

  std::erase_if(
      again, [&](size_t i) { return !replies[i].ok() || jobs[i].look->findings().set_aside == 0; });
  for (const size_t i : again) requests[i] = jobs[i].look->sieve().Reroute(requests[i]);
  WARPFOLD_RETURN_IF_ERROR(ReduceAgain(session, requests, again, replies));
  return replies;
}

// The jobs are those of one pair.
absl::StatusOr<Row> RowOf(std::span<const Job> jobs, std::span<absl::StatusOr<Reply>> replies) {
  for (const absl::StatusOr<Reply>& reply : replies) WARPFOLD_RETURN_IF_ERROR(reply.status());
  const Job& job = jobs[0];
  Row row = {.name = job.pair->name,
             .dtype = TypeName(job.pair->a, job.a),
             .dtype_b = TypeName(job.pair->b, *job.b),
             .shape = std::max(job.a.shape(), job.b->shape()),  // The one that is known.
             .reply = *std::move(replies[0])};
  Findings found = job.look ? job.look->findings() : Findings{row.Count(Op::kMismatches)};
  if (!job.look && found.mismatches > 0) found.worst = row.Count(Op::kArgmaxAbsDiff);
  row.SetCount(Op::kCount, row.Count(Op::kCount) + found.set_aside);
  CompleteShape(row.shape, row.Count(Op::kCount));
  for (size_t i = 1; i < jobs.size(); ++i) {
    const Row lone = {.reply = *std::move(replies[i])};
    found.mismatches += lone.Count(Op::kCount);
    if (!found.worst && found.mismatches > 0) found.worst = lone.Count(Op::kArgmax);
  }
  row.SetCount(Op::kMismatches, found.mismatches);
  row.mismatch_at = found.worst;
  return row;
}

absl::Status CompareNumbers(std::span<const Pair> pairs, const Flags& flags, Session& session,
                            Comparison& comparison) {
  const Tolerance& tolerance = comparison.tolerance;
  std::vector<Job> opened;
  for (const Pair& pair : pairs) WARPFOLD_RETURN_IF_ERROR(AddJobs(pair, flags, opened));
  std::vector<InputArray*> inputs;
  for (Job& job : opened) {
    inputs.push_back(&job.a);
    if (job.b) inputs.push_back(&*job.b);
  }
  WARPFOLD_RETURN_IF_ERROR(session.Connect(Session::Server::kAny, inputs));
  std::vector<Job> jobs;
  bool alike = false;
  for (Job& job : opened) {
    if (job.b) alike = MayBeAlike(job.a.shape(), job.b->shape());
    if (alike) {
      if (job.b) PreventBroadcast(job.a, job.b->shape());
      jobs.push_back(std::move(job));
    } else if (job.b) {
      comparison.unlike.push_back({job.pair->name, job.a.shape(), job.b->shape()});
    }
  }
  WARPFOLD_ASSIGN_OR_RETURN(BatchReply replies, RunJobs(jobs, tolerance, session));
  for (size_t first = 0, count = 0; first < jobs.size(); first += count) {
    for (count = 1; first + count < jobs.size() && !jobs[first + count].b;) ++count;
    absl::StatusOr<Row> row =
        RowOf(std::span(jobs).subspan(first, count), std::span(replies).subspan(first, count));
    if (row.ok()) {
      row->is_bad = tolerance.Fails(*row);
      comparison.rows.push_back(*std::move(row));
    } else {
      ReportFailure(jobs[first].pair->a, row.status());
      comparison.skipped.push_back(jobs[first].pair->name);
    }
  }
  std::ranges::stable_sort(comparison.rows, std::greater(),
                           [&](const Row& row) { return Badness(row, tolerance); });
  return absl::OkStatus();
}

// Text shows neither a null beside an empty string, nor how an accent is stored.
bool AreAlike(std::optional<std::string_view> a, std::optional<std::string_view> b, bool in_text) {
  return a == b ||
         (in_text && formats::Compose(a.value_or("")) == formats::Compose(b.value_or("")));
}

// The pairs are columns of two tables, or else one pair of members.
absl::Status CompareText(std::span<const Pair> pairs, Comparison& comparison) {
  std::vector<const formats::StoredArray*> left, right;
  for (const Pair& pair : pairs) {
    left.push_back(pair.a.found->array);
    right.push_back(pair.b.found->array);
  }
  const Pair& any = pairs[0];
  WARPFOLD_ASSIGN_OR_RETURN(const formats::Cursor next_a, any.a.found->file.ReadText(left));
  WARPFOLD_ASSIGN_OR_RETURN(const formats::Cursor next_b, any.b.found->file.ReadText(right));
  std::vector<std::optional<int64_t>> differences(pairs.size());
  formats::TextRow a, b;
  for (int64_t row = 0;; ++row) {
    WARPFOLD_ASSIGN_OR_RETURN(const bool has_a, next_a(a));
    WARPFOLD_ASSIGN_OR_RETURN(const bool has_b, next_b(b));
    if (!has_a && !has_b) break;
    for (size_t i = 0; i < pairs.size(); ++i) {
      if (differences[i]) continue;
      if (has_a != has_b || !AreAlike(a.cells[i], b.cells[i], any.a.is_text() || any.b.is_text()))
        differences[i] = row;
    }
    if (has_a != has_b) break;
  }
  for (size_t i = 0; i < pairs.size(); ++i) {
    if (differences[i]) {
      comparison.different_text.push_back(
          {pairs[i].name, any.a.is_table() && any.b.is_table() ? differences[i] : std::nullopt});
    } else {
      comparison.same_text.push_back(pairs[i].name);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Comparison> Compare(const Flags& flags) {
  WARPFOLD_ASSIGN_OR_RETURN(const std::unique_ptr<Session> session, Session::Begin(flags));
  WARPFOLD_ASSIGN_OR_RETURN(const Tolerance tolerance, ParseTolerance(flags));
  if (flags.output) WARPFOLD_RETURN_IF_ERROR(CheckTableFile(*flags.output));
  WARPFOLD_ASSIGN_OR_RETURN(const std::vector<Selection> sides,
                            Select(std::array{*flags.a, *flags.b}, flags));
  WARPFOLD_ASSIGN_OR_RETURN(const Pairing pairing, PairUp(sides[0], sides[1], flags));
  Comparison comparison = {.tolerance = tolerance,
                           .allows_missing = flags.allow_missing,
                           .only_in_a = pairing.only_in_a,
                           .only_in_b = pairing.only_in_b};
  for (const Selection& side : sides) {
    comparison.others.insert(side.others.begin(), side.others.end());
    comparison.remarks.insert(comparison.remarks.end(), side.remarks.begin(), side.remarks.end());
  }
  std::set<std::string_view> skipped;
  for (const Entry& entry : pairing.unread) {
    ReportUnread(entry);
    if (skipped.insert(entry.name).second) comparison.skipped.push_back(entry.name);
  }
  // With no tolerance, the digits that f64 drops count too.
  std::vector<Pair> texts = pairing.texts;
  const auto is_rounded = [](const Entry& entry) {
    return entry.found && entry.found->array->is_rounded;
  };
  std::ranges::copy_if(pairing.pairs, std::back_inserter(texts), [&](const Pair& pair) {
    return tolerance.options.rtol == 0 && tolerance.options.atol == 0 && !tolerance.ulps &&
           tolerance.max_mismatch_fraction == 0 && is_rounded(pair.a) && is_rounded(pair.b);
  });
  for (std::span<const Pair> rest = texts; !rest.empty();) {
    const size_t count = rest[0].a.is_table() && rest[0].b.is_table() ? rest.size() : 1;
    WARPFOLD_RETURN_IF_ERROR(CompareText(rest.first(count), comparison));
    rest = rest.subspan(count);
  }
  if (!pairing.pairs.empty()) {
    WARPFOLD_RETURN_IF_ERROR(CompareNumbers(pairing.pairs, flags, *session, comparison));
  } else if (pairing.texts.empty() && comparison.skipped.empty() && !comparison.differs()) {
    return NothingToDo(flags, sides);  // To compare nothing is not to find no difference.
  }
  return comparison;
}

}  // namespace warpfold::cli
