// The arrays that a command's arguments name, and how each reaches the server.

#ifndef WARPFOLD_CLIENT_CLI_OPERAND_H_
#define WARPFOLD_CLIENT_CLI_OPERAND_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/array_file.h"
#include "warpfold/request.h"

namespace warpfold::cli {

// An array that has been found, and not yet read.
struct Entry {
  bool is_text() const { return found && found->file.is_text(); }
  bool is_readable() const { return !found || found->array->dtype.ok(); }
  int64_t missing_cells() const { return found ? found->array->missing : 0; }
  // "FILE", "FILE:NAME" or "@name".
  std::string label() const { return found ? found->file.LabelOf(*found->array) : "@" + name; }

  // Empty for the one array of a format that has no names.
  std::string name;
  // Absent for a resident array.
  std::optional<formats::FoundArray> found;
};

// Finds the one array that each of `inputs` names: FILE, FILE:NAME or @name.
absl::StatusOr<std::vector<Entry>> FindEntries(std::span<const std::string> inputs,
                                               const std::optional<formats::RawLayout>& raw);

// Fails if the file that -o names is that of `input`.
absl::Status CheckIsNoInput(const std::optional<std::string>& output, const Entry& input);

// One input of a request. That of a file is streamed, unless a Session finds a better way.
class Operand {
 public:
  static absl::StatusOr<Operand> Open(const Entry& entry);
  explicit Operand(std::unique_ptr<Source> source);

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

  // Copies a pipe to a temporary file, so that it can be read twice.
  absl::Status MakeRewindable();

 private:
  explicit Operand(Resident resident) : input_(std::move(resident)) {}

  std::unique_ptr<Source> source_;
  std::shared_ptr<const std::byte> mapping_;
  std::optional<formats::FileRange> range_;
  Input input_;
  DType dtype_ = DType::kF64;
  Shape shape_;
};

// A column of integers with missing cells as two inputs, so that its results stay integers.
struct MaskedOperand {
  Operand values;
  // The filter that leaves the missing cells out.
  Operand present;
};

bool HasGappedIntegers(const Entry& entry);
absl::StatusOr<MaskedOperand> OpenMasked(const Entry& entry);

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_OPERAND_H_
