#include "client/cli/input_array.h"

#include <utility>

#include "client/formats/arrays/file_source.h"
#include "client/src/status.h"
#include "kernels/types/shapes.h"

namespace warpfold::cli {
namespace {

class Reshaped final : public Source {
 public:
  Reshaped(std::unique_ptr<Source> source, Shape shape)
      : Source(source->dtype(), std::move(shape)), source_(std::move(source)) {}

  absl::StatusOr<size_t> Read(std::span<std::byte> buffer) override {
    return source_->Read(buffer);
  }
  bool Rewind() override { return source_->Rewind(); }

 private:
  std::unique_ptr<Source> source_;
};

}  // namespace

absl::StatusOr<std::vector<Entry>> FindEntries(std::span<const std::string> inputs,
                                               const Flags& flags, std::optional<Rows> rows) {
  WARPFOLD_ASSIGN_OR_RETURN(const formats::ReadOptions options, ParseReadOptions(flags));
  std::vector<std::string> files;
  for (const std::string& input : inputs) {
    if (!input.starts_with('@')) files.push_back(input);
  }
  if (options.raw && files.empty()) {
    return internal::Invalid("--dtype is for raw files; a resident array keeps its own type");
  }
  if (rows && files.size() < inputs.size()) rows.reset();
  WARPFOLD_ASSIGN_OR_RETURN(const std::vector<formats::FoundArray> found,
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
  WARPFOLD_ASSIGN_OR_RETURN(std::unique_ptr<Source> source, file.Read(*array));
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
  WARPFOLD_ASSIGN_OR_RETURN(source_, formats::MakeRewindable(std::move(source_)));
  input_ = *source_;
  shape_ = source_->shape();
  return absl::OkStatus();
}

absl::Status InputArray::FindLength() {
  WARPFOLD_RETURN_IF_ERROR(core::CheckShape("the array", dtype_, shape_));
  WARPFOLD_ASSIGN_OR_RETURN(const int64_t row_bytes,
                            ByteSize(dtype_, std::span(shape_).subspan(1)));
  WARPFOLD_RETURN_IF_ERROR(MakeRewindable());
  std::vector<std::byte> buffer(64 << 10);
  int64_t bytes = 0;
  for (size_t count = 1; count > 0; bytes += static_cast<int64_t>(count)) {
    WARPFOLD_ASSIGN_OR_RETURN(count, source_->Read(buffer));
  }
  if (!source_->Rewind()) return internal::Invalid("an input could not be read a second time");
  Shape shape = shape_;
  shape[0] = bytes / row_bytes;
  Reshape(std::move(shape));
  return absl::OkStatus();
}

void InputArray::Reshape(Shape shape) {
  shape_ = std::move(shape);
  if (const Resident* resident = input_.resident()) {
    input_ = Resident{.name = resident->name, .shape = shape_};
  } else if (const ArrayView* view = input_.view()) {
    input_ = ArrayView(dtype_, shape_, view->bytes());
  } else if (input_.file() != nullptr) {
    LetServerRead();
  } else {
    source_ = std::make_unique<Reshaped>(std::move(source_), shape_);
    input_ = *source_;
  }
}

}  // namespace warpfold::cli
