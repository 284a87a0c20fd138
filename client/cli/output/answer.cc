#include "client/cli/output/answer.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <utility>

#include "client/cli/named_operations.h"
#include "client/cli/output/plot.h"
#include "kernels/types/options.h"
#include "kernels/types/sizes.h"

namespace warpfold::cli {
namespace {

bool HasOwnTable(Op op) { return op == Op::kTopk || op == Op::kHistogram; }

Shape GroupShape(const Answer& answer) {
  const Op op = answer.ops.front();
  Shape shape = answer.reply.Find(op)->shape();
  if (core::LastAxis(op, 0, 0, 0).has_value()) shape.pop_back();
  return shape;
}

// A table with a column for each axis of the groups, which says where each row belongs.
Table GroupTable(const Answer& answer, size_t rows_per_group) {
  const Shape shape = GroupShape(answer);
  Table table = {.rows = core::Product(shape) * rows_per_group};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const size_t stride = rows_per_group * core::Product(std::span(shape).subspan(axis + 1));
    const size_t extent = shape[axis];
    const Labels* labels = answer.labels && axis == 0 ? &*answer.labels : nullptr;
    std::string heading = shape.size() == 1 ? "group" : "group_" + std::to_string(axis);
    table.columns.push_back({.heading = labels != nullptr ? labels->column : heading,
                             .cell =
                                 [=](size_t row) {
                                   const uint64_t index = row / stride % extent;
                                   return labels != nullptr ? labels->cells[index] : Cell(index);
                                 },
                             .left = true});
  }
  return table;
}

Column ColumnOf(std::string heading, const Result& result, size_t stride = 1, size_t first = 0) {
  return {.heading = std::move(heading), .cell = [&result, stride, first](size_t row) {
            return CellOf(result, row * stride + first);
          }};
}

// The results that have one value for each group. Each quantile is one.
std::vector<Column> ValueColumns(const Answer& answer) {
  std::vector<Column> columns;
  for (const Op op : answer.ops) {
    const Result& result = *answer.reply.Find(op);
    if (op == Op::kQuantile) {
      for (size_t i = 0; i < answer.q.size(); ++i) {
        columns.push_back(ColumnOf("q" + FormatValue(answer.q[i]), result, answer.q.size(), i));
      }
    } else if (!HasOwnTable(op)) {
      columns.push_back(ColumnOf(std::string(Name(op)), result));
    }
  }
  return columns;
}

Table ValueTable(const Answer& answer) {
  Table table = GroupTable(answer, 1);
  for (Column& column : ValueColumns(answer)) table.columns.push_back(std::move(column));
  return table;
}

Table TopkTable(const Answer& answer) {
  const Result& values = *answer.reply.Find(Op::kTopk);
  const size_t k = values.shape().back();
  Table table = GroupTable(answer, k);
  table.columns.push_back(
      {.heading = "rank", .cell = [k](size_t row) { return Cell(uint64_t{row % k + 1}); }});
  table.columns.push_back(ColumnOf("value", values));
  table.columns.push_back(ColumnOf("index", *answer.reply.Find(Op::kArgtopk)));
  return table;
}

// Its last columns are from, to and count. If any value lies below the edges, or above them, each
// group has a row for those.
Table HistogramTable(const Answer& answer) {
  const auto counts_of = [&](Op op) { return answer.reply.Find(op)->values<int64_t>(); };
  const std::span<const int64_t> counts = counts_of(Op::kHistogram);
  const std::span<const int64_t> below = counts_of(Op::kHistogramBelow);
  const std::span<const int64_t> above = counts_of(Op::kHistogramAbove);
  const Result* edges = answer.reply.Find(Op::kHistogramEdges);
  const int64_t bins = edges->shape()[0] - 1;
  const int64_t first = std::ranges::any_of(below, std::identity()) ? -1 : 0;
  const int64_t rows = bins - first + (std::ranges::any_of(above, std::identity()) ? 1 : 0);

  const auto bin_of = [=](size_t row) { return static_cast<int64_t>(row % rows) + first; };
  const auto edge = [=](int64_t i) -> Cell {
    if (i >= 0 && i <= bins) return CellOf(*edges, i);
    const float beyond = i < 0 ? -HUGE_VALF : HUGE_VALF;
    return edges->dtype() == DType::kF64 ? Cell(double{beyond})
                                         : NarrowFloat{beyond, edges->dtype()};
  };
  const auto count = [=](size_t row) -> Cell {
    const size_t group = row / rows;
    const int64_t bin = bin_of(row);
    return bin < 0 ? below[group] : bin == bins ? above[group] : counts[group * bins + bin];
  };
  Table table = GroupTable(answer, rows);
  table.columns.push_back({"from", [=](size_t row) { return edge(bin_of(row)); }});
  table.columns.push_back({"to", [=](size_t row) { return edge(bin_of(row) + 1); }});
  table.columns.push_back({"count", count});
  return table;
}

// Gives a histogram's table its bars, and rounds the edges if that keeps them apart.
void DrawHistogram(const Answer& answer, const Terminal& terminal, Table& table) {
  const Result& edges = *answer.reply.Find(Op::kHistogramEdges);
  bool apart = true;
  for (size_t i = 1; apart && i < edges.size(); ++i) {
    apart = FormatBriefly(CellOf(edges, i - 1)) != FormatBriefly(CellOf(edges, i));
  }
  if (apart) {
    for (Column& column : std::span(table.columns).last(3).first(2)) column.format = FormatBriefly;
  }
  const auto count = [cell = table.columns.back().cell](size_t row) {
    return static_cast<double>(std::get<int64_t>(cell(row)));
  };
  double largest = 1;
  for (size_t row = 0; row < table.rows; ++row) largest = std::max(largest, count(row));
  constexpr size_t kLeastWidth = 10;
  constexpr size_t kMostWidth = 60;
  const size_t room = *terminal.width - std::min(*terminal.width, WidthOf(table) + 3);
  const size_t width = std::clamp(room, kLeastWidth, kMostWidth);
  const auto bar = [=](size_t row) -> Cell {
    return Bar(count(row) / largest, width, terminal.unicode);
  };
  table.columns.push_back({.cell = bar, .left = true});
}

// "1,0,2" for a row's place along its axes.
std::string PlaceOf(std::span<const int64_t> axes, size_t row) {
  std::string last = std::to_string(row % axes.back());
  if (axes.size() == 1) return last;
  return PlaceOf(axes.first(axes.size() - 1), row / axes.back()) + "," + last;
}

// Lays values out with their last axis as columns: all of them, or `edge` at each end.
Table Matrix(const Column& values, const Shape& shape, size_t edge) {
  const std::span<const int64_t> row_axes = std::span(shape).first(shape.size() - 1);
  const size_t columns = shape.back();
  Table table = {.rows = static_cast<size_t>(core::Product(row_axes))};
  table.columns.push_back(
      {.cell = [row_axes](size_t row) { return Cell(PlaceOf(row_axes, row)); }, .left = true});
  for (size_t i = 0; i < columns; ++i) {
    if (i == edge && columns > 2 * edge + 1) {
      table.columns.push_back({kGap, [](size_t) { return Cell(std::string(kGap)); }});
      i = columns - edge;
    }
    table.columns.push_back({std::to_string(i), [&values, columns, i](size_t row) {
                               return values.cell(row * columns + i);
                             }});
  }
  return table;
}

// Each of these returns whether it left anything out.
bool PrintMatrix(const Column& values, const Shape& shape, Printer& printer) {
  printer.Append(values.heading + " " + ToString(shape) + "\n");
  if (core::Product(shape) == 0) return false;
  const size_t columns = shape.back();
  const std::optional<size_t> room = printer.terminal().width;
  // No column is narrower than three characters.
  for (size_t edge = room ? std::clamp<size_t>(*room / 6, 1, columns) : columns;; --edge) {
    Table table = Matrix(values, shape, edge);
    const bool shortened = room && Shorten(table);
    if (room && edge > 1 && WidthOf(table) > *room) continue;
    PrintTable(table, printer);
    return shortened || columns > 2 * edge + 1;
  }
}

bool PrintGroups(Table table, Printer& printer) {
  const bool shortened = printer.terminal().width && Shorten(table);
  PrintTable(table, printer);
  return shortened;
}

bool PrintValues(const Answer& answer, Printer& printer) {
  const Shape shape = GroupShape(answer);
  if (shape.size() == 1) return PrintGroups(ValueTable(answer), printer);
  const std::vector<Column> columns = ValueColumns(answer);
  if (shape.empty()) {
    Fields fields;
    for (const Column& column : columns) {
      fields.emplace_back(column.heading, FormatValue(column.cell(0)));
    }
    printer.Append(ListFields(fields));
    return false;
  }
  bool abbreviated = false;
  for (const Column& column : columns) {
    if (&column != columns.data()) printer.Append("\n");
    abbreviated |= PrintMatrix(column, shape, printer);
  }
  return abbreviated;
}

}  // namespace

bool FitsOneTable(std::span<const Op> ops) {
  return ops.size() == 1 || std::ranges::none_of(ops, HasOwnTable);
}

Table OneTable(const Answer& answer) {
  if (answer.ops.front() == Op::kTopk) return TopkTable(answer);
  return answer.ops.front() == Op::kHistogram ? HistogramTable(answer) : ValueTable(answer);
}

Json JsonLabels(const Labels& labels) {
  Json list = Json::array();
  for (const Cell& label : labels.cells) list.push_back(ToJson(label));
  return list;
}

void PrintJson(const Answer& answer, Printer& printer) {
  printer.Append(R"({"backend": )" + Dump(answer.reply.execution.backend));
  if (answer.labels) {
    printer.Append(R"(, "groups": )" + Dump(JsonLabels(*answer.labels)));
  }
  printer.Append(R"(, "results": )");
  PrintJsonResults(answer.ops, answer.reply, printer);
  printer.Append("}\n");
}

bool PrintTables(const Answer& answer, Printer& printer) {
  bool first = std::ranges::all_of(answer.ops, HasOwnTable);
  bool abbreviated = !first && PrintValues(answer, printer);
  for (const Op op : answer.ops) {
    if (!HasOwnTable(op)) continue;
    if (!std::exchange(first, false)) printer.Append("\n");
    Table table = op == Op::kTopk ? TopkTable(answer) : HistogramTable(answer);
    if (op == Op::kHistogram && printer.terminal().width) {
      DrawHistogram(answer, printer.terminal(), table);
    }
    // Whoever asks for many bins of a few groups wants to see them.
    constexpr int64_t kFewGroups = 10;
    if (core::Product(GroupShape(answer)) <= kFewGroups) {
      PrintTable(table, printer);
    } else {
      abbreviated |= PrintGroups(std::move(table), printer);
    }
  }
  return abbreviated;
}

}  // namespace warpfold::cli
