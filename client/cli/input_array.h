// The arrays that a command's arguments name, and how each reaches the server.

#ifndef WARPFOLD_CLIENT_CLI_INPUT_ARRAY_H_
#define WARPFOLD_CLIENT_CLI_INPUT_ARRAY_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/flags.h"
#include "client/formats/array_file.h"
#include "warpfold/request.h"

namespace warpfold::cli {

// An array that has been found, and not yet read.
struct Entry {
  bool is_text() const { return found && found->file.is_text(); }
  bool is_table() const { return found && found->file.is_table(); }
  // It holds text or dates, and no numbers.
  bool has_words() const { return found && found->array->words; }
  bool is_readable() const { return !found || found->array->dtype.ok(); }
  // It is a second name of another array of its file.
  bool is_tied() const { return found && !found->array->tied_to.empty(); }
  int64_t missing_cells() const { return found ? found->array->missing : 0; }
  // Unlike the missing cells of text, these are never NaN.
  bool has_nulls() const { return missing_cells() > 0 && !is_text(); }
  // Whether NaN for its missing cells would change its type.
  bool has_gapped_integers() const {
    return missing_cells() > 0 && found->array->dtype.value_or(DType::kF64) != DType::kF64;
  }
  // "FILE", "FILE:NAME" or "@name".
  std::string label() const { return found ? found->file.LabelOf(*found->array) : "@" + name; }

  // Empty for the one array of a format that has no names.
  std::string name;
  // Absent for a resident array.
  std::optional<formats::FoundArray> found;
};

// Finds the one array that each of `inputs` names: FILE, FILE:NAME or @name. If all are text they
// hold only `rows`.
absl::StatusOr<std::vector<Entry>> FindEntries(std::span<const std::string> inputs,
                                               const Flags& flags, std::optional<Rows> rows);

// The error for --rows where it has no text to slice.
absl::Status RowsNeedText();

// Fails if the file that -o names is that of `input`.
absl::Status CheckIsNoInput(const std::optional<std::string>& output, const Entry& input);

// One input of a request. That of a file is streamed, unless a Session finds a better way.
class InputArray {
 public:
  static absl::StatusOr<InputArray> Open(const Entry& entry);
  explicit InputArray(std::unique_ptr<Source> source);

  // It is valid while this object lives, even if that moves.
  const Input& input() const { return input_; }

  // Those of a resident array are known only after Describe.
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  void Describe(const ArrayInfo& info);

  // Where a file holds its very bytes, if one does.
  const std::optional<formats::FileRange>& range() const { return range_; }
  // These two need a range. `file` is the whole file in memory.
  void LetServerRead();
  void UseMapping(std::shared_ptr<const std::byte> file);

  // Its elements, even if the server reads them itself. Null for a resident array, until it is
  // given a copy.
  Source* source() const { return source_.get(); }
  void KeepCopy(std::unique_ptr<Source> copy) { source_ = std::move(copy); }
  // Call it before the array is read.
  bool IsFromPipe() const { return source_ && !source_->Rewind(); }

  // Copies a pipe to a temporary file, so that it can be read twice.
  absl::Status MakeRewindable();

  // Settles an open length, by reading the data once more.
  absl::Status FindLength();

  // Reads the same elements in another shape. If they turn out not to fill it, the request fails.
  void Reshape(Shape shape);

 private:
  explicit InputArray(Resident resident) : input_(std::move(resident)) {}

  std::unique_ptr<Source> source_;
  std::shared_ptr<const std::byte> mapping_;
  std::optional<formats::FileRange> range_;
  Input input_;
  DType dtype_ = DType::kF64;
  Shape shape_;
};

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_INPUT_ARRAY_H_
