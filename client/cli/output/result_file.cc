#include "client/cli/output/result_file.h"

#include <array>
#include <cstddef>
#include <vector>

#include "absl/strings/ascii.h"
#include "client/cli/named_operations.h"
#include "client/formats/arrays/writers.h"
#include "client/formats/catalog.h"
#include "client/formats/io/output_file.h"
#include "client/formats/tables/table_writer.h"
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

// The array has the name of its operation.
absl::Status WriteSafetensors(const std::string& path, const Result& result) {
  WARPFOLD_ASSIGN_OR_RETURN(const std::string header,
                            formats::MakeSafetensorsHeader(std::string(Name(result.op())),
                                                           result.dtype(), result.shape()));
  return formats::WriteAtomically(
      path, std::array{std::as_bytes(std::span(header)), result.view().bytes()});
}

}  // namespace

bool HasExtension(const std::string& path, std::string_view extension) {
  return absl::AsciiStrToLower(path).ends_with(extension);
}

bool HoldsOneArray(const std::string& path) {
  return HasExtension(path, ".npy") || HasExtension(path, ".safetensors");
}

absl::Status CheckResultFile(const std::string& path, std::span<const Op> ops, DType floats) {
  if (floats == DType::kBF16 && (HasExtension(path, ".npy") || HasExtension(path, ".npz"))) {
    return Invalid("NumPy has no bf16; save the result as .safetensors or .parquet");
  }
  if (HoldsOneArray(path)) {
    if (const size_t arrays = WithParts(ops).size(); arrays > 1) {
      return Invalid("-o {} holds one array, and this gives {}; use .npz or a table", path, arrays);
    }
  } else if (formats::IsTablePath(path)) {
    if (!FitsOneTable(ops)) {
      return Invalid("topk and histogram each need a table of their own; or use .npz");
    }
  } else if (!HasExtension(path, ".npz")) {
    return Invalid(
        "-o takes @name, or a file that ends in .npy, .npz, .csv, .tsv, .parquet, .arrow or "
        ".safetensors, not '{}'",
        path);
  }
  return formats::CheckWritable(path);
}

absl::Status WriteResultFile(const std::string& path, const Answer& answer) {
  if (formats::IsTablePath(path)) return WriteTableFile(path, OneTable(answer));
  for (const Result& result : answer.reply.results) {
    if (const absl::Status plain = result.CheckPlain(); !plain.ok()) {
      return Invalid("{}: {}; save it as .csv or .parquet", path, std::string(plain.message()));
    }
  }
  if (HasExtension(path, ".npz")) return WriteNpz(path, answer);
  const Result& only = answer.reply.results.front();
  return HasExtension(path, ".npy") ? formats::WriteNpy(path, only.view())
                                    : WriteSafetensors(path, only);
}

absl::Status CheckTableFile(const std::string& path) {
  if (formats::IsTablePath(path)) return formats::CheckWritable(path);
  return Invalid("-o takes a file that ends in .csv, .tsv, .parquet or .arrow, not '{}'", path);
}

absl::Status WriteTableFile(const std::string& path, const Table& table) {
  std::vector<std::string> header;
  header.reserve(table.columns.size());
  for (const Column& column : table.columns) header.push_back(column.heading);
  return formats::WriteTable(path, header, table.rows, [&table](size_t row, size_t column) {
    return table.columns[column].cell(row);
  });
}

}  // namespace warpfold::cli
