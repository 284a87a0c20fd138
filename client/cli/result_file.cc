#include "client/cli/result_file.h"

#include <array>
#include <cstddef>

#include "absl/strings/ascii.h"
#include "client/cli/output.h"
#include "client/formats/catalog.h"
#include "client/formats/output_file.h"
#include "client/src/status.h"

namespace warpfold::cli {
namespace {

using internal::Invalid;

// NaN and -1 stand out as nulls, but 0 is a likely minimum.
void WarnOfNullsAsZeros(const Result& result) {
  if ((result.op() != Op::kMin && result.op() != Op::kMax) || result.dtype() == DType::kF64) return;
  size_t nulls = 0;
  for (size_t i = 0; i < result.size(); ++i) nulls += result.is_null(i) ? 1 : 0;
  if (nulls == 0) return;
  PrintMessage(fmt::format("warning: {} is null for {} of {} values, which are written as 0",
                           Name(result.op()), nulls, result.size()));
}

absl::Status WriteNpy(const std::string& path, const Result& result) {
  const ArrayView array = result.view();
  WARPFOLD_TRY_ASSIGN(const std::string header,
                      formats::MakeNpyHeader(array.dtype(), array.shape()));
  const std::array parts = {std::as_bytes(std::span(header)), array.bytes()};
  WARPFOLD_TRY(formats::WriteAtomically(path, parts));
  WarnOfNullsAsZeros(result);
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckResultFile(const std::string& path, std::span<const Op> ops) {
  if (!absl::AsciiStrToLower(path).ends_with(formats::kNpy.extension)) {
    return Invalid("-o takes a file name that ends in .npy, not '{}'", path);
  }
  if (ops.size() > 1) {
    return Invalid(
        "a .npy file holds one array, so -o takes one operation, not {}; run each with "
        "its own -o, or use --json",
        ops.size());
  }
  return formats::CheckWritable(path);
}

absl::Status WriteResultFile(const std::string& path, std::span<const Result> results) {
  return WriteNpy(path, results.front());
}

}  // namespace warpfold::cli
