#include "client/formats/array_file.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "client/formats/file_source.h"
#include "client/src/names.h"
#include "client/src/status.h"

namespace warpfold::formats {
namespace {

using internal::Invalid;

constexpr std::array kFormats = {&kNpy, &kSafetensors};
constexpr size_t kNamesListed = 20;

// Says what a file in no known format seems to be.
absl::Status Unrecognized(const std::string& path, std::string_view probe) {
  constexpr std::string_view kPickle = "a Python pickle, which is not supported";
  constexpr auto kSignatures = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"PK\x03\x04", "a ZIP archive, such as .npz or .pt, which is not supported"},
      {"\x80\x02", kPickle},
      {"\x80\x03", kPickle},
      {"\x80\x04", kPickle},
      {"\x80\x05", kPickle},
      {"\x1f\x8b", "compressed with gzip; unpack it, or pipe it through zcat"},
      {"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it, or pipe it through zstdcat"},
      {"\x89HDF", "an HDF5 file, which is not supported"},
      {"version https://", "a Git LFS pointer; fetch the data with 'git lfs pull'"},
  });
  if (probe.empty()) return Invalid("it is empty");
  for (const auto& [signature, what] : kSignatures) {
    if (probe.starts_with(signature)) return Invalid("it is {}", what);
  }
  for (const Format* format : kFormats) {
    if (!absl::AsciiStrToLower(path).ends_with(format->extension)) continue;
    if (probe.size() < kProbeBytes)
      return Invalid("it is truncated: it has {} bytes", probe.size());
    return Invalid("it does not start like a {} file", format->extension);
  }
  return Invalid("it is not a .npy or .safetensors file; if it is raw binary, give its --dtype");
}

absl::StatusOr<Catalog> ReadHeader(const Format& format, File& file) {
  WARPFOLD_TRY_ASSIGN(std::span<const std::byte> bytes, file.Peek(kProbeBytes));
  WARPFOLD_TRY_ASSIGN(const size_t size, format.header_size(bytes));
  WARPFOLD_TRY_ASSIGN(bytes, file.Peek(size));
  return format.parse(bytes);
}

absl::StatusOr<Catalog> RawCatalog(const RawLayout& raw, std::optional<int64_t> file_size) {
  Shape shape = raw.shape;
  if (shape.empty() || shape[0] != kUnknownLength) {
    WARPFOLD_TRY_ASSIGN(file_size, ByteSize(raw.dtype, shape));
  } else {
    WARPFOLD_TRY_ASSIGN(const int64_t row, ByteSize(raw.dtype, std::span(shape).subspan(1)));
    if (row == 0) return Invalid("shape {} does not tell the number of rows", ToString(shape));
    if (file_size && *file_size % row != 0) {
      return Invalid("its {} bytes are not a multiple of the {} in each {} {}", *file_size, row,
                     Name(raw.dtype), shape.size() == 1 ? "element" : "row");
    }
    if (file_size) shape[0] = *file_size / row;
  }
  return Catalog{.arrays = {{.dtype = raw.dtype, .shape = std::move(shape)}},
                 .file_size = file_size};
}

std::string LabelOf(const std::string& path) {
  return IsStandardInput(path) ? "standard input" : path;
}

std::optional<struct stat> Stat(const std::string& path) {
  struct stat info = {};
  const int result = IsStandardInput(path) ? fstat(STDIN_FILENO, &info) : stat(path.c_str(), &info);
  return result == 0 ? std::optional(info) : std::nullopt;
}

bool IsSamePipe(const InputName& a, const InputName& b) {
  const std::optional<struct stat> left = Stat(a.path);
  const std::optional<struct stat> right = Stat(b.path);
  return left && right && (S_ISFIFO(left->st_mode) || S_ISSOCK(left->st_mode)) &&
         left->st_dev == right->st_dev && left->st_ino == right->st_ino;
}

}  // namespace

absl::StatusOr<ArrayFile> ArrayFile::Open(const std::string& path,
                                          const std::optional<RawLayout>& raw) {
  ArrayFile opened;
  opened.label_ = LabelOf(path);
  absl::StatusOr<std::shared_ptr<File>> file = File::Open(path);
  WARPFOLD_TRY(Labelled(opened.label_, file.status()));
  opened.file_ = *std::move(file);
  WARPFOLD_TRY(Labelled(opened.label_, opened.ReadCatalog(raw)));
  return opened;
}

absl::Status ArrayFile::ReadCatalog(const std::optional<RawLayout>& raw) {
  WARPFOLD_TRY_ASSIGN(const std::span<const std::byte> probe, file_->Peek(kProbeBytes));
  const auto* format =
      std::ranges::find_if(kFormats, [&](const Format* known) { return known->matches(probe); });
  absl::StatusOr<Catalog> catalog =
      format != kFormats.end() ? ReadHeader(**format, *file_) : Unrecognized(label_, AsText(probe));
  // Raw numbers can start like a .safetensors file by chance, but not with .npy's magic string.
  is_raw_ = raw && !catalog.ok() && (format == kFormats.end() || *format != &kNpy);
  if (raw && is_raw_) catalog = RawCatalog(*raw, file_->size());
  WARPFOLD_TRY_ASSIGN(catalog_, std::move(catalog));
  // A pipe's size is checked when it has been read.
  if (file_->size() && catalog_.file_size) return file_->CheckSize(*catalog_.file_size);
  return absl::OkStatus();
}

absl::StatusOr<const StoredArray*> ArrayFile::Find(const std::optional<std::string>& name) const {
  if (arrays().empty()) return Invalid("{}: it holds no tensors", label_);
  if (!name && arrays().size() == 1) return arrays().data();
  std::vector<std::string_view> names;
  for (const StoredArray& array : arrays()) {
    if (array.name == name) return &array;
    names.push_back(array.name);
  }
  if (!name) {
    return Invalid("{}: it holds {} tensors, so add :NAME, one of {}", label_, names.size(),
                   internal::ListNames(names, kNamesListed));
  }
  if (names.size() == 1 && names[0].empty()) {
    return Invalid("{}: it holds one array with no name, so leave out ':{}'", label_, *name);
  }
  return Invalid("{}: it has no tensor '{}'; {}", label_, *name,
                 internal::SuggestName(*name, names, kNamesListed));
}

absl::StatusOr<std::unique_ptr<Source>> ArrayFile::Read(const StoredArray& array) const {
  const std::string label = array.name.empty() ? label_ : label_ + ":" + array.name;
  absl::StatusOr<std::unique_ptr<Source>> source =
      MakeFileSource(file_, array, catalog_.file_size, label);
  WARPFOLD_TRY(Labelled(label, source.status()));
  return source;
}

InputName SplitInputName(const std::string& text) {
  if (Stat(text)) return {.path = text};
  for (size_t colon = text.size(); colon-- > 1;) {
    if (text[colon] == ':' && Stat(text.substr(0, colon))) {
      return {.path = text.substr(0, colon), .member = text.substr(colon + 1)};
    }
  }
  return {.path = text};
}

absl::StatusOr<std::vector<std::unique_ptr<Source>>> OpenInputs(
    std::span<const std::string> inputs, const std::optional<RawLayout>& raw) {
  std::vector<InputName> names;
  for (const std::string& input : inputs) {
    const InputName name = SplitInputName(input);
    if (std::ranges::any_of(names,
                            [&](const InputName& other) { return IsSamePipe(name, other); })) {
      return Invalid("{}: a pipe can be only one of the inputs", LabelOf(name.path));
    }
    names.push_back(name);
  }
  std::vector<std::unique_ptr<Source>> sources;
  bool any_raw = false;
  for (const InputName& name : names) {
    WARPFOLD_TRY_ASSIGN(const ArrayFile file, ArrayFile::Open(name.path, raw));
    WARPFOLD_TRY_ASSIGN(const StoredArray* array, file.Find(name.member));
    WARPFOLD_TRY_ASSIGN(sources.emplace_back(), file.Read(*array));
    any_raw |= file.is_raw();
  }
  if (raw && !any_raw && !names.empty()) {
    return Invalid("{}: its header gives its type and shape, and --dtype is for raw binary",
                   LabelOf(names[0].path));
  }
  return sources;
}

}  // namespace warpfold::formats
