#include "client/cli/output/aligned_table.h"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <string_view>
#include <utility>

namespace warpfold::cli {
namespace {

constexpr size_t kSpacing = 2;
constexpr std::string_view kBold = "\x1b[1m";
constexpr std::string_view kRed = "\x1b[31m";
constexpr std::string_view kPlain = "\x1b[0m";

// Line 0 has the headings.
std::string TextAt(const Column& column, size_t line) {
  return line == 0 ? Printable(column.heading) : column.format(column.cell(line - 1));
}

std::vector<size_t> Widths(const Table& table) {
  std::vector<size_t> widths(table.columns.size());
  for (size_t i = 0; i < widths.size(); ++i) {
    for (size_t line = 0; line <= table.rows; ++line) {
      widths[i] = std::max(widths[i], DisplayWidth(TextAt(table.columns[i], line)));
    }
  }
  return widths;
}

size_t LineWidth(std::span<const size_t> widths) {
  return std::accumulate(widths.begin(), widths.end(), kSpacing * (widths.size() - 1));
}

// A text that is wider than its column ends the line, and the rest follows on the next.
void PrintLines(const Table& table, std::span<const size_t> widths, Printer& printer) {
  std::string out;
  for (size_t line = 0; line <= table.rows && printer.ok(); ++line) {
    out.clear();
    for (size_t i = 0; i < widths.size(); ++i) {
      const std::string text = TextAt(table.columns[i], line);
      const size_t width = DisplayWidth(text);
      if (i > 0) out.append(kSpacing, ' ');
      if (width > widths[i]) {
        out.append(text).append("\n").append(widths[i], ' ');
      } else if (table.columns[i].left) {
        out.append(text).append(widths[i] - width, ' ');
      } else {
        out.append(widths[i] - width, ' ').append(text);
      }
    }
    out.erase(out.find_last_not_of(' ') + 1);
    if (printer.terminal().color && (line == 0 || (table.alarming && table.alarming(line - 1)))) {
      out.insert(0, line == 0 ? kBold : kRed).append(kPlain);
    }
    printer.Append(out.append("\n"));
  }
}

}  // namespace

size_t WidthOf(const Table& table) { return LineWidth(Widths(table)); }

bool Shorten(Table& table) {
  constexpr size_t kMostRows = 40;
  constexpr size_t kEdgeRows = 10;
  if (table.rows <= kMostRows) return false;
  const size_t skipped = table.rows - (2 * kEdgeRows + 1);
  table.rows -= skipped;
  for (Column& column : table.columns) {
    column.cell = [skipped, cell = std::move(column.cell)](size_t row) {
      return row == kEdgeRows ? Cell(std::string(kGap))
                              : cell(row < kEdgeRows ? row : row + skipped);
    };
  }
  table.alarming = nullptr;
  return true;
}

void PrintTable(const Table& table, Printer& printer) { PrintLines(table, Widths(table), printer); }

std::vector<std::string> PrintNamedRows(Table table, std::span<const std::string> spare,
                                        Printer& printer) {
  std::vector<size_t> widths = Widths(table);
  const size_t room = printer.terminal().width.value_or(SIZE_MAX);
  const auto place_of = [&](const std::string& heading) -> size_t {
    return std::ranges::find(table.columns, heading, &Column::heading) - table.columns.begin();
  };
  size_t narrowest = LineWidth(widths);
  for (const std::string& heading : spare) narrowest -= widths.at(place_of(heading)) + kSpacing;
  // Once names need lines of their own, the numbers may as well use the room.
  const size_t longest_name = widths[0];
  if (narrowest > room) widths[0] = table.columns[0].heading.size();

  std::vector<std::string> left_out;
  for (const std::string& heading : spare) {
    if (LineWidth(widths) <= room) break;
    const size_t place = place_of(heading);
    widths.erase(widths.begin() + place);
    table.columns.erase(table.columns.begin() + place);
    left_out.push_back(heading);
  }
  widths[0] += std::min(longest_name - widths[0], room - std::min(room, LineWidth(widths)));
  PrintLines(table, widths, printer);
  return left_out;
}

}  // namespace warpfold::cli
