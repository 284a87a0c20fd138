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
#include "client/cli/session.h"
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
  // The names of what a whole checkpoint holds besides arrays, under --match and --exclude.
  std::vector<std::string> others;
  // Messages about those, and about scales that --dequantize would apply.
  std::vector<std::string> remarks;
};

// Opens each FILE, FILE:NAME or @name, with the flags for raw and text input. Fails if a glob
// of --match matches no name. The entries' names have lost the prefixes of --strip-prefix.
absl::StatusOr<std::vector<Selection>> Select(std::span<const std::string> inputs,
                                              const Flags& flags);

// Whether `name` matches a glob of --match, or there is none, and no glob of --exclude.
bool Matches(const Flags& flags, const std::string& name);

// The error for a command that is left with no array. It prints the remarks first.
absl::Status NothingToDo(const Flags& flags, std::span<const Selection> selections);

// Says why an array that may hold numbers is left out.
void ReportUnread(const Entry& entry);

// Says why the request for an array failed.
void ReportFailure(const Entry& entry, const absl::Status& error);

// Runs the requests at those `indices` again, and replaces their replies.
absl::Status ReduceAgain(Session& session, std::span<const Request> requests,
                         std::span<const size_t> indices, BatchReply& replies);

// One array, or one pair, and its results.
struct Row {
  std::string name;
  // From TypeName. The second is for a pair.
  std::string dtype;
  std::optional<std::string> dtype_b;
  Shape shape;
  Reply reply;
  // Where the array is, if that needs saying.
  std::optional<std::string> file;
  // With its file, as in FILE:NAME.
  std::string label;
  int64_t nulls = 0;
  // The position of a pair's worst mismatch, in C order.
  std::optional<int64_t> mismatch_at;
  // It holds a NaN or an infinity; or it is a pair that fails.
  bool is_bad = false;

  int64_t elements() const { return ByteSize(DType::kU8, shape).value_or(0); }
  Cell Get(Op op, size_t index = 0) const { return CellOf(*reply.Find(op), index); }
  // For an operation that counts.
  int64_t Count(Op op) const { return std::get<int64_t>(Get(op)); }
  void SetCount(Op op, int64_t count);
};

// The type in the file, such as "f4e2m1", or "i8*f32" for values and their scales. `array` is
// `entry`, opened.
std::string TypeName(const Entry& entry, const InputArray& array);

// The rows to show: all, or under --only-bad the bad ones.
std::vector<Row> RowsToShow(const std::vector<Row>& rows, const Flags& flags);

// Takes the place of an unknown first extent, now that the elements have been counted.
void CompleteShape(Shape& shape, int64_t elements);

// A table with the name, type and shape of each row, which highlights the bad ones. Like the
// columns, it refers to `rows`.
Table NamedTable(const std::vector<Row>& rows);
Column ResultColumn(const std::vector<Row>& rows, Op op, std::string heading);

// The index on each axis of a position in C order.
Shape IndexOf(int64_t position, const Shape& shape);

// An object with "arrays", which holds the results of the `named` operations.
Json JsonOf(const std::vector<Row>& rows, std::span<const Op> named);

// Flushes, and then says which columns a narrow terminal did not get.
absl::Status FinishTable(Printer& printer, std::span<const std::string> left_out);

// Flushes, and then prints the messages. Below a table they do not scroll away.
absl::Status PrintRemarks(Printer& printer, std::span<const std::string> remarks);

// The line that ends a report if some arrays were `skipped`. `verb` is such as "compared".
std::string Incomplete(const std::vector<std::string>& skipped, std::string_view verb);

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_COMMANDS_ARRAY_REPORT_H_
