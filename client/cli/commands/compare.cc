// warpfold compare.

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/comparison.h"
#include "client/cli/commands/prefixes.h"
#include "client/cli/output/result_file.h"
#include "client/src/status.h"

namespace warpfold::cli {
namespace {

// Where the worst mismatch is, or else the largest difference, as in "[3, 17]".
Cell PlaceOf(const Row& row) {
  if (row.mismatch_at) return ToString(IndexOf(*row.mismatch_at, row.shape));
  if (row.Get(Op::kMaxAbsDiff) == Cell(0.0)) return {};
  return ToString(IndexOf(row.Count(Op::kArgmaxAbsDiff), row.shape));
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
    const Row& row = rows[i];
    return row.dtype_b == row.dtype ? row.dtype : row.dtype + "/" + *row.dtype_b;
  };
  table.columns.push_back(ResultColumn(rows, Op::kMaxAbsDiff, "max_diff"));
  table.columns.push_back(
      {"at", [&rows](size_t i) { return PlaceOf(rows[i]); }, FormatOrDash, true});
  table.columns.push_back(ResultColumn(rows, Op::kRmse, "rmse"));
  table.columns.push_back(ResultColumn(rows, Op::kCosine, "cosine"));
  table.columns.back().format = FormatCosine;
  table.columns.push_back(ResultColumn(rows, Op::kMismatches, "mismatches"));
  return table;
}

absl::Status PrintRows(const std::vector<Row>& rows, bool is_repeat, Printer& printer) {
  const std::vector<std::string> spare = {"dtype", "shape"};
  const std::vector<std::string> left_out = PrintNamedRows(TableOf(rows), spare, printer);
  if (!is_repeat) WARPFOLD_RETURN_IF_ERROR(FinishTable(printer, left_out));
  printer.Append("\n");
  return absl::OkStatus();
}

std::string DescribeMismatches(const Comparison& comparison, const Flags& flags) {
  int64_t mismatches = 0;
  int64_t differing = 0;
  for (const Row& row : comparison.rows) {
    mismatches += row.Count(Op::kMismatches);
    differing += row.Count(Op::kMismatches) > 0 ? 1 : 0;
  }
  const bool passes = !comparison.differs() && comparison.skipped.empty();
  std::string text = mismatches == 0 ? passes ? "no mismatch" : "these match"
                                     : fmt::format("{} mismatched, in {}", Grouped(mismatches),
                                                   Counted(differing, "pair"));
  text += " at";
  if (!flags.ulps || flags.rtol || flags.atol)
    text += fmt::format(" --rtol {} --atol {}", flags.rtol.value_or("0"), flags.atol.value_or("0"));
  if (flags.ulps) text += " --ulps " + *flags.ulps;
  if (flags.max_mismatch_fraction)
    text += " --max-mismatch-fraction " + *flags.max_mismatch_fraction;
  return text;
}

std::string DescribeCosines(const Comparison& comparison, const Flags& flags) {
  double least = 1;
  int64_t zeroed = 0;
  for (const Row& row : comparison.rows) {
    const Cell cosine = row.Get(Op::kCosine);
    if (cosine == Cell() && row.Get(Op::kMaxAbsDiff) != Cell(0.0)) ++zeroed;
    if (cosine != Cell() && !std::isnan(least) && !(std::get<double>(cosine) >= least))
      least = std::get<double>(cosine);
  }
  std::string text =
      fmt::format("least cosine {} at --min-cosine {}", FormatCosine(least), *flags.min_cosine);
  if (zeroed > 0) text += fmt::format("\none side is all zeros in {}", Counted(zeroed, "pair"));
  return text;
}

std::string Summary(const Comparison& comparison, const Flags& flags) {
  int64_t elements = 0;
  for (const Row& row : comparison.rows) elements += row.elements();
  std::vector<std::string> findings;
  if (comparison.tolerance.max_mismatch_fraction)
    findings.push_back(DescribeMismatches(comparison, flags));
  if (comparison.tolerance.min_cosine) findings.push_back(DescribeCosines(comparison, flags));
  return fmt::format("{}, {}: {}\n", Counted(std::ssize(comparison.rows), "pair"),
                     Counted(elements, "element"), absl::StrJoin(findings, "\n"));
}

std::string Verdict(const Comparison& comparison) {
  std::vector<std::string> faults;
  const auto add = [&faults](size_t count, std::string_view noun, std::string_view fault) {
    if (count > 0)
      faults.push_back(fmt::format("{} {}", Counted(static_cast<int64_t>(count), noun), fault));
  };
  add(std::ranges::count_if(comparison.rows, &Row::is_bad), "pair", "out of tolerance");
  add(comparison.unlike.size(), "pair", "of different shapes");
  add(comparison.different_text.size(), "pair", "of different text");
  if (comparison.lacks_names()) {
    add(comparison.only_in_a.size(), "name", "only in A");
    add(comparison.only_in_b.size(), "name", "only in B");
  }
  std::string text = faults.empty() ? "" : fmt::format("FAIL: {}\n", absl::StrJoin(faults, ", "));
  text += Incomplete(comparison.skipped, "compared");
  return text.empty() ? "PASS\n" : text;
}

std::string DescribePrefixes(const PrefixDifference& difference) {
  std::vector<std::string> places, hints;
  for (const auto& [prefix, side] :
       {std::pair(difference.in_a, "A"), std::pair(difference.in_b, "B")}) {
    if (prefix.empty()) continue;
    places.push_back(fmt::format("'{}' in {}", prefix, side));
    hints.push_back("--strip-prefix " + prefix);
  }
  return Printable(fmt::format("{} apart only by a prefix, {}; try {}",
                               Counted(difference.names, "name"), absl::StrJoin(places, " and "),
                               absl::StrJoin(hints, " "))) +
         "\n";
}

// What has no row. It lists up to `most` of each kind.
std::string ListOthers(const Comparison& comparison, size_t most) {
  std::string text;
  const auto list = [&](std::string_view kind, const auto& items, const auto& describe) {
    const size_t count = std::min(items.size(), most);
    for (size_t i = 0; i < count; ++i) text += fmt::format("{}: {}\n", kind, describe(items[i]));
    if (count < items.size())
      text += fmt::format("{}: {} more, which a pipe gets\n", kind, items.size() - count);
  };
  std::vector<std::string> only_in_a = comparison.only_in_a;
  std::vector<std::string> only_in_b = comparison.only_in_b;
  const std::optional<PrefixDifference> prefixes = TakePrefixDifference(only_in_a, only_in_b);
  list("only in A", only_in_a, Printable);
  list("only in B", only_in_b, Printable);
  if (prefixes) text += DescribePrefixes(*prefixes);
  list("shapes differ", comparison.unlike, [](const Comparison::Unlike& pair) {
    return fmt::format("{} is {} in A and {} in B", Printable(pair.name), ToString(pair.a),
                       ToString(pair.b));
  });
  list("text differs", comparison.different_text, [](const Comparison::TextDifference& pair) {
    return Printable(pair.name) + (pair.row ? fmt::format(", first in row {}", *pair.row) : "");
  });
  if (!comparison.same_text.empty()) {
    text +=
        fmt::format("the same text in {}\n", Counted(std::ssize(comparison.same_text), "column"));
  }
  return text;
}

// The worst rows and the verdict come last, where the reader is.
absl::Status PrintReport(const Comparison& comparison, const std::vector<Row>& shown,
                         const Flags& flags, Printer& printer) {
  constexpr size_t kListedOnTerminal = 5;
  constexpr size_t kRowsInSight = 10;
  constexpr size_t kWorstRows = 5;
  const std::string others =
      ListOthers(comparison, printer.terminal().width ? kListedOnTerminal : SIZE_MAX);
  const bool has_table = !shown.empty() && !flags.output;
  if (has_table) WARPFOLD_RETURN_IF_ERROR(PrintRows(shown, false, printer));
  printer.Append(others);
  if (has_table && shown.size() + std::ranges::count(others, '\n') > kRowsInSight) {
    std::vector<Row> worst;
    for (const Row& row : std::span(shown).first(std::min(kWorstRows, shown.size()))) {
      if (row.is_bad == shown[0].is_bad && PlaceOf(row) != Cell()) worst.push_back(row);
    }
    if (!worst.empty()) {
      printer.Append(fmt::format("{}worst:\n", others.empty() ? "" : "\n"));
      WARPFOLD_RETURN_IF_ERROR(PrintRows(worst, true, printer));
    }
  }
  WARPFOLD_RETURN_IF_ERROR(PrintRemarks(printer, comparison.remarks));
  if (!comparison.rows.empty()) printer.Append(Summary(comparison, flags));
  printer.Append(Verdict(comparison));
  return absl::OkStatus();
}

Json JsonOf(const Comparison& comparison, const std::vector<Row>& shown) {
  Json json = cli::JsonOf(shown, kComparisonOps);
  json["only_in_a"] = comparison.only_in_a;
  json["only_in_b"] = comparison.only_in_b;
  json["different_shapes"] = Json::array();
  for (const auto& [name, a, b] : comparison.unlike) {
    json["different_shapes"].push_back({{"name", name}, {"shape_a", a}, {"shape_b", b}});
  }
  json["different_text"] = Json::array();
  for (const auto& [name, row] : comparison.different_text) {
    json["different_text"].push_back({{"name", name}, {"row", row ? Json(*row) : Json()}});
  }
  json["skipped"] = comparison.skipped;
  if (!comparison.others.empty()) json["not_tensors"] = comparison.others;
  json["passes"] = !comparison.differs() && comparison.skipped.empty();
  return json;
}

}  // namespace

absl::StatusOr<ExitStatus> RunCompare(const Flags& flags) {
  WARPFOLD_ASSIGN_OR_RETURN(const Comparison comparison, Compare(flags));
  const std::vector<Row> shown = RowsToShow(comparison.rows, flags);
  if (flags.output) WARPFOLD_RETURN_IF_ERROR(WriteTableFile(*flags.output, TableOf(shown)));
  Printer printer;
  if (flags.json) {
    WARPFOLD_RETURN_IF_ERROR(PrintRemarks(printer, comparison.remarks));
    printer.Append(Dump(JsonOf(comparison, shown)) + "\n");
  } else {
    WARPFOLD_RETURN_IF_ERROR(PrintReport(comparison, shown, flags, printer));
  }
  WARPFOLD_RETURN_IF_ERROR(printer.Flush());
  if (!comparison.skipped.empty()) return ExitStatus::kInputFault;
  return comparison.differs() ? ExitStatus::kCheckFailed : ExitStatus::kDone;
}

}  // namespace warpfold::cli
