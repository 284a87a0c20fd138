// Rows and columns, aligned for people to read.

#ifndef WARPFOLD_CLIENT_CLI_OUTPUT_ALIGNED_TABLE_H_
#define WARPFOLD_CLIENT_CLI_OUTPUT_ALIGNED_TABLE_H_

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "client/cli/output/formatting.h"
#include "client/cli/output/terminal.h"

namespace warpfold::cli {

struct Column {
  std::string heading;
  std::function<Cell(size_t row)> cell;
  std::string (*format)(const Cell&) = FormatValue;
  // Names and labels keep to the left, and numbers to the right.
  bool left = false;
};

// Cells are made on demand: to format each twice costs less than to hold millions of texts.
struct Table {
  size_t rows = 0;
  std::vector<Column> columns;
  // Which rows to highlight. It may be null.
  std::function<bool(size_t row)> alarming;
};

// Stands for rows or columns that are left out.
inline constexpr const char* kGap = "...";

// The width of a table's lines.
size_t WidthOf(const Table& table);

// Leaves out the middle rows of a long table, and returns whether it did.
bool Shorten(Table& table);

void PrintTable(const Table& table, Printer& printer);

// Prints a table whose first column holds names, which are never cut. Where a terminal is too
// narrow, it leaves out columns with the `spare` headings, in that order, and returns those
// headings. If that is not enough, a long name gets a line of its own.
std::vector<std::string> PrintNamedRows(Table table, std::span<const std::string> spare,
                                        Printer& printer);

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_OUTPUT_ALIGNED_TABLE_H_
