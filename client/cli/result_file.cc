#include "client/cli/result_file.h"

#include <cstddef>
#include <vector>

#include "absl/strings/ascii.h"
#include "client/cli/operations.h"
#include "client/formats/output_file.h"
#include "client/formats/writers.h"
#include "client/src/status.h"

namespace warpfold::cli {
namespace {

using internal::Invalid;

absl::Status WriteNpz(const std::string& path, const Answer& answer) {
  std::vector<formats::NpzMember> members;
  if (answer.labels) members.push_back({"groups", std::span(answer.labels->cells)});
  for (const Result& result : answer.reply.results) {
    members.push_back({std::string(Name(result.op())), result.view()});
  }
  return formats::WriteNpz(path, members);
}

}  // namespace

bool HasExtension(const std::string& path, std::string_view extension) {
  return absl::AsciiStrToLower(path).ends_with(extension);
}

absl::Status CheckResultFile(const std::string& path, std::span<const Op> ops) {
  if (HasExtension(path, ".npy")) {
    if (const size_t arrays = WithParts(ops).size(); arrays > 1) {
      return Invalid("a .npy file holds one array, and this gives {}; use .npz", arrays);
    }
  } else if (HasExtension(path, ".csv")) {
    if (!FitsOneTable(ops)) {
      return Invalid("topk and histogram each need a .csv file of their own; or use .npz");
    }
  } else if (!HasExtension(path, ".npz")) {
    return Invalid("-o takes @name, or a file that ends in .npy, .npz or .csv, not '{}'", path);
  }
  return formats::CheckWritable(path);
}

absl::Status WriteResultFile(const std::string& path, const Answer& answer) {
  if (HasExtension(path, ".csv")) return WriteTableFile(path, OneTable(answer));
  WARPFOLD_TRY(HasExtension(path, ".npz")
                   ? WriteNpz(path, answer)
                   : formats::WriteNpy(path, answer.reply.results.front().view()));
  for (const Result& result : answer.reply.results) {
    int64_t nulls = 0;
    for (size_t i = 0; i < result.size(); ++i) nulls += result.is_null(i) ? 1 : 0;
    WarnOfNullsAsZeros(result.op(), result.dtype(), nulls, static_cast<int64_t>(result.size()));
  }
  return absl::OkStatus();
}

void WarnOfNullsAsZeros(Op op, DType dtype, int64_t nulls, int64_t values) {
  // NaN and -1 stand out as nulls, but 0 is a likely minimum.
  const bool holds_elements = op == Op::kMin || op == Op::kMax || op == Op::kTopk;
  if (nulls == 0 || !holds_elements || dtype == DType::kF64) return;
  PrintMessage(fmt::format("warning: {} is null for {} of {} values, which are written as 0",
                           Name(op), nulls, values));
}

absl::Status CheckTableFile(const std::string& path) {
  if (HasExtension(path, ".csv")) return formats::CheckWritable(path);
  return Invalid("-o takes a file that ends in .csv, not '{}'", path);
}

absl::Status WriteTableFile(const std::string& path, const Table& table) {
  std::vector<std::string> header;
  header.reserve(table.columns.size());
  for (const Column& column : table.columns) header.push_back(column.heading);
  return formats::WriteCsv(path, header, table.rows, [&table](size_t row, size_t column) {
    return table.columns[column].cell(row);
  });
}

}  // namespace warpfold::cli
