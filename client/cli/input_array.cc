#include "client/cli/input_array.h"

#include <utility>

#include "client/formats/arrays/file_source.h"
#include "client/src/status.h"

namespace warpfold::cli {

absl::StatusOr<std::vector<Entry>> FindEntries(std::span<const std::string> inputs,
                                               const Flags& flags, std::optional<Rows> rows) {
  WARPFOLD_TRY_ASSIGN(const formats::ReadOptions options, ParseReadOptions(flags));
  std::vector<std::string> files;
  for (const std::string& input : inputs) {
    if (!input.starts_with('@')) files.push_back(input);
  }
  if (options.raw && files.empty()) {
    return internal::Invalid("--dtype is for raw files; a resident array keeps its own type");
  }
  if (rows && files.size() < inputs.size()) rows.reset();
  WARPFOLD_TRY_ASSIGN(const std::vector<formats::FoundArray> found,
                      formats::FindInputs(files, options, rows));
  std::vector<Entry> entries;
  auto next = found.begin();
  for (const std::string& input : inputs) {
    if (input.starts_with('@')) {
      entries.push_back({.name = input.substr(1)});
    } else {
      entries.push_back({.name = next->array->name, .found = *next});
      ++next;
    }
  }
  return entries;
}

absl::Status RowsNeedText() {
  return internal::Invalid("--rows takes rows of a text file here, and no input is one");
}

absl::Status CheckIsNoInput(const std::optional<std::string>& output, const Entry& input) {
  if (!output || !input.found || !input.found->file.IsAt(*output)) return absl::OkStatus();
  return internal::Invalid("-o {} would replace the input {}; save to another file", *output,
                           input.found->file.label());
}

absl::StatusOr<InputArray> InputArray::Open(const Entry& entry) {
  if (!entry.found) return InputArray(Resident{.name = entry.name});
  const auto& [file, array] = *entry.found;
  WARPFOLD_TRY_ASSIGN(std::unique_ptr<Source> source, file.Read(*array));
  InputArray opened(std::move(source));
  opened.range_ = file.Locate(*array);
  return opened;
}

InputArray::InputArray(std::unique_ptr<Source> source)
    : source_(std::move(source)),
      input_(*source_),
      dtype_(source_->dtype()),
      shape_(source_->shape()) {}

void InputArray::Describe(const ArrayInfo& info) {
  dtype_ = info.dtype;
  shape_ = info.shape;
}

void InputArray::LetServerRead() {
  input_ = ServerFile{.path = *range_->file->real_path(),
                      .dtype = dtype_,
                      .shape = shape_,
                      .offset = range_->offset,
                      .length = range_->length,
                      .change_time_ns = range_->file->change_time_ns()};
}

void InputArray::UseMapping(std::shared_ptr<const std::byte> file) {
  mapping_ = std::move(file);
  input_ = ArrayView(dtype_, shape_, std::span(mapping_.get() + range_->offset, range_->length));
}

absl::Status InputArray::MakeRewindable() {
  if (!source_) return absl::OkStatus();
  WARPFOLD_TRY_ASSIGN(source_, formats::MakeRewindable(std::move(source_)));
  input_ = *source_;
  shape_ = source_->shape();
  return absl::OkStatus();
}

}  // namespace warpfold::cli
