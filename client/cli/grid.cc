#include "client/cli/grid.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

namespace warpfold::cli {
namespace {

// On a terminal, a table of more than kMostRows shows kEdgeRows at each end.
constexpr size_t kMostRows = 40;
constexpr size_t kEdgeRows = 10;
constexpr size_t kSpacing = 2;
constexpr size_t kGap = SIZE_MAX;

// The rows or columns that are shown: all `size` of them, or `edge` at each end and a gap between.
struct Shown {
  size_t size;
  size_t edge = size;

  bool whole() const { return size <= 2 * edge + 1; }
  size_t count() const { return whole() ? size : 2 * edge + 1; }
  // What stands in a place: an index, or kGap.
  size_t operator[](size_t place) const {
    if (whole() || place < edge) return place;
    return place == edge ? kGap : size - (count() - place);
  }
};

// Values under a line of headings, with a label before each row.
struct Grid {
  std::string corner;
  Shape row_axes;
  Shown rows;
  Shown columns;
  std::function<std::string(size_t column)> heading;
  std::function<Value(size_t row, size_t column)> value;
};

// "1,0,2" for a row's place along its axes.
void AppendLabel(std::string& text, std::span<const int64_t> axes, size_t row) {
  if (axes.size() > 1) {
    AppendLabel(text, axes.first(axes.size() - 1), row / axes.back());
    text += ',';
  }
  text += std::to_string(row % axes.back());
}

// Line 0 has the headings, and field 0 the labels.
void SetField(std::string& text, const Grid& grid, size_t line, size_t field) {
  const size_t row = line > 0 ? grid.rows[line - 1] : 0;
  const size_t column = field > 0 ? grid.columns[field - 1] : 0;
  text.clear();
  if (row == kGap || column == kGap) {
    text = "...";
  } else if (line == 0) {
    text = field == 0 ? grid.corner : grid.heading(column);
  } else if (field == 0) {
    AppendLabel(text, grid.row_axes, row);
  } else {
    AppendValue(text, grid.value(row, column), Style::kTable);
  }
}

// To format each value twice costs less than to hold millions of texts.
std::vector<size_t> FieldWidths(const Grid& grid) {
  std::vector<size_t> widths(grid.columns.count() + 1);
  std::string text;
  for (size_t line = 0; line <= grid.rows.count(); ++line) {
    for (size_t field = 0; field < widths.size(); ++field) {
      SetField(text, grid, line, field);
      widths[field] = std::max(widths[field], text.size() + (field > 0 ? kSpacing : 0));
    }
  }
  return widths;
}

void FitColumns(Grid& grid, size_t terminal_width) {
  grid.columns.edge = std::clamp<size_t>(terminal_width / (2 * kSpacing), 1, grid.columns.size);
  for (; grid.columns.edge > 1; --grid.columns.edge) {
    const std::vector<size_t> widths = FieldWidths(grid);
    if (std::accumulate(widths.begin(), widths.end(), size_t{0}) <= terminal_width) break;
  }
}

Shown RowsToShow(size_t rows, bool terminal) {
  return {.size = rows, .edge = terminal && rows > kMostRows ? kEdgeRows : rows};
}

// Returns whether anything was left out.
bool PrintGrid(const Grid& grid, Printer& printer) {
  const std::vector<size_t> widths = FieldWidths(grid);
  std::string text;
  for (size_t line = 0; line <= grid.rows.count() && printer.ok(); ++line) {
    for (size_t field = 0; field < widths.size(); ++field) {
      SetField(text, grid, line, field);
      // Labels keep to the left, and values to the right.
      text.insert(field == 0 ? text.size() : 0, widths[field] - text.size(), ' ');
      printer.Append(text);
    }
    printer.Append("\n");
  }
  return !grid.rows.whole() || !grid.columns.whole();
}

}  // namespace

bool PrintGrids(std::span<const Result> results, std::optional<size_t> terminal_width,
                Printer& printer) {
  const Shape& shape = results.front().shape();
  const size_t size = results.front().size();
  if (shape.size() == 1) {
    return PrintGrid(
        {.corner = "group",
         .row_axes = shape,
         .rows = RowsToShow(size, terminal_width.has_value()),
         .columns = {.size = results.size()},
         .heading = [&](size_t column) { return std::string(Name(results[column].op())); },
         .value = [&](size_t row, size_t column) { return results[column].value(row); }},
        printer);
  }
  bool abbreviated = false;
  for (const Result& result : results) {
    if (&result != results.data()) printer.Append("\n");
    printer.Append(std::string(Name(result.op())) + " " + ToString(shape) + "\n");
    if (size == 0) continue;
    const size_t columns = shape.back();
    Grid grid = {
        .row_axes = Shape(shape.begin(), shape.end() - 1),
        .rows = RowsToShow(size / columns, terminal_width.has_value()),
        .columns = {.size = columns},
        .heading = [](size_t column) { return std::to_string(column); },
        .value = [&](size_t row, size_t column) { return result.value(row * columns + column); }};
    if (terminal_width) FitColumns(grid, *terminal_width);
    abbreviated |= PrintGrid(grid, printer);
  }
  return abbreviated;
}

}  // namespace warpfold::cli
