// warpfold reduce.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "client/cli/commands/broadcast.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/resident_arrays.h"
#include "client/cli/input_array.h"
#include "client/cli/named_operations.h"
#include "client/cli/output/answer.h"
#include "client/cli/output/result_file.h"
#include "client/cli/row_mask.h"
#include "client/cli/session.h"
#include "client/src/status.h"
#include "kernels/types/shapes.h"

namespace warpfold::cli {
namespace {

using internal::Invalid;

bool Stores(const Flags& flags) { return flags.output && flags.output->starts_with('@'); }

bool Has(std::span<const Op> ops, Op op) { return std::ranges::count(ops, op) > 0; }

absl::Status CheckFlags(const Flags& flags, std::span<const Op> ops) {
  std::vector<std::string_view> given;
  if (flags.axis) given.emplace_back("--axis");
  if (flags.block) given.emplace_back("--block");
  if (flags.offsets) given.emplace_back("--offsets");
  if (flags.keys) given.emplace_back("--keys");
  if (flags.by) given.emplace_back("--by");
  if (given.size() > 1) {
    return Invalid("{} and {} exclude each other: give one grouping", given[0], given[1]);
  }
  if (flags.groups && !flags.keys) {
    return Invalid("--groups counts the groups of keys, so it needs --keys");
  }
  if ((flags.where_min || flags.where_max) && !flags.where) {
    return Invalid(
        "--where-min and --where-max bound the values of a filter, so they need --where");
  }
  if (flags.ttl && !Stores(flags)) return Invalid("--ttl is for a result that -o @name keeps");
  if (Has(ops, Op::kQuantile) && !flags.q) return Invalid("quantile needs --q, as in --q 0.5,0.99");
  if (Has(ops, Op::kTopk) && !flags.k) return Invalid("topk needs --k, as in --k 5");
  if (!flags.output || Stores(flags)) return absl::OkStatus();
  WARPFOLD_ASSIGN_OR_RETURN(const Options options, ParseOptions(flags, NanPolicy::kPropagate));
  return CheckResultFile(*flags.output, ops, options.result_dtype);
}

// One result has the name itself, and each of several has ".OP" after it.
absl::StatusOr<Output> ParseOutput(const Flags& flags, std::span<const Op> ops) {
  if (!Stores(flags)) return Output();
  Store store;
  WARPFOLD_ASSIGN_OR_RETURN(store.ttl, ParseTimeToLive(flags));
  const std::string name = flags.output->substr(1);
  if (name.empty()) return Invalid("-o @ needs a name after the @");
  for (const Op op : ops) {
    store.names.push_back(ops.size() == 1 ? name : fmt::format("{}.{}", name, Name(op)));
  }
  return store;
}

// Makes the request that the flags describe, and owns what it reads.
class RequestBuilder {
 public:
  RequestBuilder(const Flags& flags, std::span<const Op> named)
      : flags_(flags), ops_(WithParts(named)) {}

  absl::Status Open() {
    std::vector<std::string> names;
    for (const Flags::Text& name :
         {flags_.a, flags_.b, flags_.offsets, flags_.keys, flags_.where}) {
      if (name) names.push_back(*name);
    }
    WARPFOLD_ASSIGN_OR_RETURN(rows_, ParseRows(flags_));
    // Where it can, text is sliced as it is read, so that the other rows need not be numbers.
    const bool may_slice = rows_ && !flags_.offsets;
    WARPFOLD_ASSIGN_OR_RETURN(entries_,
                              FindEntries(names, flags_, may_slice ? rows_ : std::nullopt));
    sliced_as_read_ = may_slice && std::ranges::all_of(entries_, &Entry::is_text);
    if (sliced_as_read_) rows_.reset();
    for (const Entry& entry : entries_) {
      if (!Stores(flags_)) WARPFOLD_RETURN_IF_ERROR(CheckIsNoInput(flags_.output, entry));
    }
    const bool text = std::ranges::any_of(arrays(), &Entry::is_text);
    WARPFOLD_ASSIGN_OR_RETURN(
        options_, ParseOptions(flags_, text ? NanPolicy::kSkip : NanPolicy::kPropagate));
    RowMask mask;
    for (const Entry& entry : arrays()) {
      std::optional<InputArray>& opened = a_ ? b_ : a_;
      WARPFOLD_ASSIGN_OR_RETURN(opened,
                                IsMasked(entry) ? mask.Open(entry) : InputArray::Open(entry));
    }
    if (flags_.offsets || flags_.keys) {
      const Entry& entry = entries_[arrays().size()];
      WARPFOLD_ASSIGN_OR_RETURN(index_, flags_.keys && entry.missing_cells() > 0
                                            ? mask.Open(entry)
                                            : InputArray::Open(entry));
    }
    if (flags_.keys && !flags_.groups) WARPFOLD_RETURN_IF_ERROR(index_->MakeRewindable());
    if (flags_.by) WARPFOLD_RETURN_IF_ERROR(OpenLabels());
    WARPFOLD_ASSIGN_OR_RETURN(min_, ParseBound("--where-min", flags_.where_min));
    WARPFOLD_ASSIGN_OR_RETURN(max_, ParseBound("--where-max", flags_.where_max));
    if (flags_.where) {
      WARPFOLD_ASSIGN_OR_RETURN(filter_, mask.Apply(entries_.back(), min_, max_));
    } else {
      filter_ = mask.Take();
    }
    return b_ && entries_[0].found && entries_[1].found ? FitB() : absl::OkStatus();
  }

  // Readies a second array to be repeated, if its shape asks for that. It needs both shapes, and
  // only a Session can tell those of resident arrays. A second call changes nothing.
  absl::Status FitB() {
    if (!b_) return absl::OkStatus();
    const Shape& a = a_->shape();
    const bool fewer_axes = b_->shape().size() < a.size();
    // Only an array of known length can be repeated.
    if (core::IsOpen(b_->shape()) && (fewer_axes || !core::CheckBroadcast(a, b_->shape()).ok())) {
      WARPFOLD_RETURN_IF_ERROR(b_->FindLength());
    }
    if (fewer_axes) {
      WARPFOLD_ASSIGN_OR_RETURN(const Grouping grouping, MakeGrouping());
      WARPFOLD_ASSIGN_OR_RETURN(Shape shape, AddLeadingAxes(a, b_->shape(), grouping));
      b_->Reshape(std::move(shape));
    }
    WARPFOLD_ASSIGN_OR_RETURN(const bool repeated, core::CheckBroadcast(a, b_->shape()));
    if (repeated && sliced_as_read_) {
      return Invalid("--rows leaves {} of A and 1 of B; text that it slices is not repeated",
                     Counted(a[0], "row"));
    }
    if (repeated && IsMasked(entries_[1])) {
      return Invalid("{} has missing cells, so it cannot be repeated to fill A",
                     entries_[1].label());
    }
    return absl::OkStatus();
  }

  std::vector<InputArray*> inputs() {
    std::vector<InputArray*> all;
    for (std::optional<InputArray>* opened : {&a_, &b_, &index_, &filter_}) {
      if (*opened) all.push_back(&**opened);
    }
    return all;
  }

  // With each input of the kind that it now has.
  absl::StatusOr<Request> MakeRequest() const {
    Request request = {.ops = ops_, .a = a_->input(), .options = options_, .rows = rows_};
    if (b_) request.b = b_->input();
    WARPFOLD_ASSIGN_OR_RETURN(request.grouping, MakeGrouping());
    WARPFOLD_ASSIGN_OR_RETURN(request.output, ParseOutput(flags_, ops_));
    if (filter_) request.where = Where{.values = filter_->input(), .min = min_, .max = max_};
    WARPFOLD_RETURN_IF_ERROR(Validate(request));
    return request;
  }

  const std::optional<Labels>& labels() const { return labels_; }

  // What the user should know about missing cells, and an array that serves no operation.
  std::vector<std::string> Notes() const {
    std::vector<std::string> notes;
    const auto note = [&notes](const Entry& entry, std::string_view what) {
      if (entry.missing_cells() == 0 || !entry.is_text()) return;
      notes.push_back(fmt::format("{}: {}; the column has {}", entry.label(), what,
                                  Grouped(entry.missing_cells())));
    };
    if (flags_.b && std::ranges::none_of(ops_, NeedsTwoArrays)) {
      notes.push_back(fmt::format(
          "warning: no operation takes two arrays, so the values of {} are in no result",
          entries_[1].label()));
    }
    if (options_.nan == NanPolicy::kSkip) {
      for (const Entry& entry : arrays()) note(entry, "missing cells are skipped");
    }
    if (flags_.keys) note(entries_[arrays().size()], "rows whose key is missing are left out");
    if (flags_.where) note(entries_.back(), "the filter keeps no row where it is missing");
    return notes;
  }

 private:
  std::span<const Entry> arrays() const { return std::span(entries_).first(flags_.b ? 2 : 1); }

  // In text a missing cell is a NaN. To skip those by a filter keeps integers so.
  bool IsMasked(const Entry& entry) const {
    const bool resident_filter = flags_.where && !entries_.back().found;
    return entry.has_nulls() || (entry.has_gapped_integers() && options_.nan == NanPolicy::kSkip &&
                                 !resident_filter && !Has(ops_, Op::kNanCount));
  }

  absl::Status OpenLabels() {
    const Entry& a = entries_.front();
    if (!a.found) return Invalid("--by reads a file; for a table on a server, use warpfold query");
    if (!a.is_table()) {
      return Invalid("--by names a column of a table, and {} is none; use --keys", a.label());
    }
    WARPFOLD_ASSIGN_OR_RETURN(const formats::StoredArray* column, a.found->file.Find(flags_.by));
    // Rows are sliced first, so only the labels that appear in them are groups, in that order.
    const internal::Interval rows = internal::Resolve(rows_.value_or(Rows()), a_->shape()[0]);
    WARPFOLD_ASSIGN_OR_RETURN(formats::Keys keys, a.found->file.ReadKeys(*column, rows));
    if (!keys.warning.empty()) PrintMessage("warning: " + keys.warning);
    labels_ = Labels{.column = column->name, .cells = std::move(keys.labels)};
    index_ = InputArray(std::move(keys.keys));
    return absl::OkStatus();
  }

  absl::StatusOr<Grouping> MakeGrouping() const {
    if (flags_.axis) {
      WARPFOLD_ASSIGN_OR_RETURN(std::vector<int64_t> axes, ParseIntegers("--axis", *flags_.axis));
      if (axes.empty()) return Invalid("--axis needs at least one axis");
      return ByAxes{std::move(axes)};
    }
    if (flags_.block) {
      WARPFOLD_ASSIGN_OR_RETURN(const int64_t size, ParseInteger("--block", *flags_.block));
      return ByBlock{size};
    }
    if (labels_) return ByKeys{index_->input(), std::ssize(labels_->cells)};
    if (flags_.offsets) return ByOffsets{index_->input()};
    if (!flags_.keys) return Grouping();
    ByKeys by_keys = {index_->input()};
    if (flags_.groups) {
      WARPFOLD_ASSIGN_OR_RETURN(by_keys.groups, ParseInteger("--groups", *flags_.groups));
    }
    return by_keys;
  }

  const Flags& flags_;
  const std::vector<Op> ops_;
  // The arrays, then any offsets or keys, then any filter.
  std::vector<Entry> entries_;
  Options options_;
  std::optional<Rows> rows_;
  // Whether the inputs are text that holds only the rows of --rows.
  bool sliced_as_read_ = false;
  // `index_` is the offsets or the keys.
  std::optional<InputArray> a_, b_, index_, filter_;
  Bound min_, max_;
  std::optional<Labels> labels_;
};

absl::StatusOr<Answer> Compute(const Flags& flags) {
  WARPFOLD_ASSIGN_OR_RETURN(const std::unique_ptr<Session> session, Session::Begin(flags));
  WARPFOLD_ASSIGN_OR_RETURN(std::vector<Op> ops, ParseOps(*flags.ops));
  WARPFOLD_RETURN_IF_ERROR(CheckFlags(flags, ops));
  RequestBuilder builder(flags, ops);
  WARPFOLD_RETURN_IF_ERROR(builder.Open());
  // What is wrong with it shows before any server is started.
  WARPFOLD_ASSIGN_OR_RETURN(const Request draft, builder.MakeRequest());

  const bool is_light =
      std::holds_alternative<std::monostate>(draft.grouping) &&
      std::ranges::all_of(draft.ops, [&](Op op) { return HasPartialState(op, draft.options); });
  WARPFOLD_RETURN_IF_ERROR(
      session->Connect(Stores(flags) ? Session::Server::kShared : Session::Server::kAny,
                       builder.inputs(), is_light ? Session::Work::kLight : Session::Work::kHeavy));
  WARPFOLD_RETURN_IF_ERROR(builder.FitB());
  WARPFOLD_ASSIGN_OR_RETURN(const Request request, builder.MakeRequest());
  absl::StatusOr<Reply> reply = session->client().Reduce(request, session->options());
  if (flags.keys && !flags.groups && absl::IsResourceExhausted(reply.status())) {
    reply = absl::ResourceExhaustedError(
        std::string(reply.status().message()) +
        ". --keys gives a result for every number up to the largest key; for sparse keys such as "
        "ids, use warpfold query TABLE --by COLUMN");
  }
  WARPFOLD_RETURN_IF_ERROR(session->Explain(reply.status()));
  for (const std::string& note : builder.Notes()) PrintMessage(note);
  return Answer{.ops = std::move(ops),
                .q = request.options.q,
                .labels = builder.labels(),
                .reply = *std::move(reply)};
}

absl::Status ReportStored(const Flags& flags, const Answer& answer) {
  const std::vector<Stored>& stored = answer.reply.stored;
  Json json = {{"backend", answer.reply.execution.backend}};
  if (answer.labels) json["groups"] = JsonLabels(*answer.labels);
  std::string names;
  for (const auto& [array, nulls] : stored) {
    json["stored"].emplace_back(JsonOf(array))["nulls"] = nulls;
    names += (names.empty() ? "@" : ", @") + array.name;
  }
  if (flags.json) return Print(Dump(json) + "\n");
  if (stored.size() > 1) PrintMessage("kept as " + names);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ExitStatus> RunReduce(const Flags& flags) {
  WARPFOLD_ASSIGN_OR_RETURN(const Answer answer, Compute(flags));
  if (answer.labels && !flags.json && flags.output &&
      (Stores(flags) || HoldsOneArray(*flags.output))) {
    PrintMessage(
        fmt::format("{} has no room for the groups' labels; --json prints them", *flags.output));
  }
  if (Stores(flags)) return DoneIf(ReportStored(flags, answer));
  if (flags.json) WARPFOLD_RETURN_IF_ERROR(CheckPrintsAsJson(answer.reply));
  if (flags.output) WARPFOLD_RETURN_IF_ERROR(WriteResultFile(*flags.output, answer));
  Printer printer;
  if (flags.json) PrintJson(answer, printer);
  const bool abbreviated = !flags.json && !flags.output && PrintTables(answer, printer);
  WARPFOLD_RETURN_IF_ERROR(printer.Flush());
  if (abbreviated) PrintMessage("some values are left out; for all, use -o, --json or a pipe");
  return ExitStatus::kDone;
}

}  // namespace warpfold::cli
