// warpfold compare.

#include <cmath>
#include <string>
#include <vector>

#include "client/cli/commands/commands.h"
#include "client/cli/commands/comparison.h"
#include "client/cli/output/result_file.h"
#include "client/src/status.h"

namespace warpfold::cli {
namespace {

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
  const bool passes = !comparison.differs() && comparison.skipped.empty();
  text += mismatches == 0 ? passes ? "no mismatch" : "these match"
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

// What has no row.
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
  for (const auto& [name, row] : comparison.different_text) {
    text += fmt::format("text differs: {}{}\n", Printable(name),
                        row ? fmt::format(", first in row {}", *row) : "");
  }
  if (!comparison.same_text.empty()) {
    text +=
        fmt::format("the same text in {}\n", Counted(std::ssize(comparison.same_text), "column"));
  }
  if (!comparison.skipped.empty()) {
    text += fmt::format("incomplete: {} could not be compared\n",
                        Counted(std::ssize(comparison.skipped), "array"));
  }
  return text;
}

Json JsonOf(const Comparison& comparison) {
  Json json = cli::JsonOf(comparison.rows, kComparisonOps);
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
  return json;
}

}  // namespace

absl::StatusOr<ExitStatus> RunCompare(const Flags& flags) {
  WARPFOLD_ASSIGN_OR_RETURN(const Comparison comparison, Compare(flags));
  if (flags.output)
    WARPFOLD_RETURN_IF_ERROR(WriteTableFile(*flags.output, TableOf(comparison.rows)));
  Printer printer;
  std::vector<std::string> left_out;
  if (flags.json) {
    printer.Append(Dump(JsonOf(comparison)) + "\n");
  } else {
    if (!comparison.rows.empty() && !flags.output) {
      const std::vector<std::string> spare = {"dtype", "shape"};
      left_out = PrintNamedRows(TableOf(comparison.rows), spare, printer);
      printer.Append("\n");
    }
    if (!comparison.rows.empty()) printer.Append(Summary(comparison, flags));
    printer.Append(ListOthers(comparison));
  }
  WARPFOLD_RETURN_IF_ERROR(Finish(printer, left_out));
  if (!comparison.skipped.empty()) return ExitStatus::kInputFault;
  return comparison.differs() ? ExitStatus::kDifferent : ExitStatus::kDone;
}

}  // namespace warpfold::cli
