// What describe and compare share: they take whole files, and give a row for each array.

#ifndef WARPFOLD_CLIENT_CLI_COMMANDS_ARRAY_REPORT_H_
#define WARPFOLD_CLIENT_CLI_COMMANDS_ARRAY_REPORT_H_

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/flags.h"
#include "client/cli/input_array.h"
#include "client/cli/output/aligned_table.h"
#include "client/cli/output/json.h"
#include "warpfold/result.h"

namespace warpfold::cli {

// The arrays that one argument names.
struct Selection {
  // The file's label, or "@name".
  std::string label;
  // Whether the argument itself means one array: FILE:NAME, @name, or a format without names.
  bool single = false;
  // In the file's order, with those that cannot be read. Those that --match takes are loaded, and
  // any number of them can be opened.
  std::vector<Entry> entries;
};

// Opens each FILE, FILE:NAME or @name, with the flags for raw and text input. Fails if a glob
// of --match matches no name.
absl::StatusOr<std::vector<Selection>> Select(std::span<const std::string> inputs,
                                              const Flags& flags);

// Whether `name` matches a glob of --match, or there is none.
bool Matches(const Flags& flags, const std::string& name);

// The error for a command that is left with no array.
absl::Status NothingToDo(const Flags& flags, std::span<const Selection> selections);

// Says why an array that may hold numbers is left out.
void ReportUnread(const Entry& entry);

// Says why the request for an array failed.
void ReportFailure(const Entry& entry, const absl::Status& error);

// One array, or one pair, and its results.
struct Row {
  std::string name;
  DType dtype = DType::kF64;
  // Of the second array of a pair.
  std::optional<DType> dtype_b;
  Shape shape;
  Reply reply;
  // Where the array is, if that needs saying.
  std::optional<std::string> file;
  int64_t nulls = 0;

  Cell Get(Op op, size_t index = 0) const { return CellOf(*reply.Find(op), index); }
  // For an operation that counts.
  int64_t Count(Op op) const { return std::get<int64_t>(Get(op)); }
};

// Takes the place of an unknown first extent, now that the elements have been counted.
void CompleteShape(Shape& shape, int64_t elements);

// A table with the name, type and shape of each row. Like the columns, it refers to `rows`.
Table NamedTable(const std::vector<Row>& rows);
Column ResultColumn(const std::vector<Row>& rows, Op op, std::string heading);

// An object with "arrays", which holds the results of the `named` operations.
Json JsonOf(const std::vector<Row>& rows, std::span<const Op> named);

// Flushes, and then says which columns a narrow terminal did not get.
absl::Status Finish(Printer& printer, std::span<const std::string> left_out);

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_COMMANDS_ARRAY_REPORT_H_
