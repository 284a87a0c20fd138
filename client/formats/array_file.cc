#include "client/formats/array_file.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "absl/strings/ascii.h"
#include "client/formats/file_source.h"
#include "client/src/names.h"
#include "client/src/status.h"

namespace warpfold::formats {
namespace {

using internal::Invalid;

constexpr size_t kNamesListed = 20;

bool HasExtension(const std::string& path, std::string_view extension) {
  return absl::AsciiStrToLower(path).ends_with(extension);
}

bool IsZip(std::string_view probe) {
  return probe.starts_with("PK\x03\x04") || probe.starts_with("PK\x05\x06");
}

bool IsJsonObject(std::string_view probe) {
  std::string start(probe);
  std::erase_if(start, absl::ascii_isspace);
  return start.starts_with("{\"") || start.starts_with("{}") || start == "{";
}

// Refuses a file in no binary format that is known, unless it may be text.
absl::Status CheckMayBeText(const std::string& path, std::string_view probe) {
  constexpr std::string_view kPickle = "a Python pickle, which is not supported";
  constexpr auto kSignatures = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"\x80\x02", kPickle},
      {"\x80\x03", kPickle},
      {"\x80\x04", kPickle},
      {"\x80\x05", kPickle},
      {"\x1f\x8b", "compressed with gzip; unpack it, or pipe it through zcat"},
      {"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it, or pipe it through zstdcat"},
      {"\x89HDF", "an HDF5 file, which is not supported"},
      {"PAR1\x15", "a Parquet file, which is not supported"},
      {"\xd0\xcf\x11\xe0", "an Office document; save the sheet as CSV"},
      {"version https://", "a Git LFS pointer; fetch the data with 'git lfs pull'"},
  });
  if (probe.empty()) return Invalid("it is empty");
  for (const auto& [signature, what] : kSignatures) {
    if (probe.starts_with(signature)) return Invalid("it is {}", what);
  }
  for (const std::string_view extension : {kNpy.extension, kSafetensors.extension, {".npz"}}) {
    if (!HasExtension(path, extension)) continue;
    if (probe.size() < kProbeBytes) {
      return Invalid("it is truncated: it has {} bytes", probe.size());
    }
    return Invalid("it does not start like a {} file", extension);
  }
  return absl::OkStatus();
}

std::string LabelOfPath(const std::string& path) {
  return IsStandardInput(path) ? "standard input" : path;
}

std::vector<std::string_view> NamesOf(std::span<const StoredArray> arrays) {
  std::vector<std::string_view> names;
  for (const StoredArray& array : arrays) names.push_back(array.name);
  return names;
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
  opened.label_ = LabelOfPath(path);
  WARPFOLD_TRY(Labelled(opened.label_, opened.OpenReader(path, raw)));
  return opened;
}

absl::Status ArrayFile::OpenReader(const std::string& path, const std::optional<RawLayout>& raw) {
  const auto keep = [this](Kind kind, const absl::StatusOr<std::shared_ptr<const Reader>>& reader) {
    kind_ = kind;
    reader_ = reader.value_or(nullptr);
    return reader.status();
  };
  WARPFOLD_TRY_ASSIGN(const std::shared_ptr<File> file, File::Open(path));
  file_ = file;
  WARPFOLD_TRY_ASSIGN(const std::span<const std::byte> start, file->Peek(kProbeBytes));
  const std::string probe(AsText(start));
  if (kNpy.matches(start)) return keep(Kind::kBinary, OpenWithHeader(file, kNpy));

  // Raw numbers can start like the other formats by chance, so then a name or a valid header tells.
  const bool may_be_raw =
      raw && std::ranges::none_of(std::array{".csv", ".tsv", ".json", ".npz", ".safetensors"},
                                  [&](const char* end) { return HasExtension(path, end); });
  if (IsZip(probe) || kSafetensors.matches(start)) {
    absl::Status status =
        keep(Kind::kBinary, IsZip(probe) ? OpenNpz(file) : OpenWithHeader(file, kSafetensors));
    if (status.ok() || !may_be_raw) return status;
  }
  if (may_be_raw) return keep(Kind::kRaw, OpenRaw(file, *raw));
  if (IsJsonObject(probe)) return keep(Kind::kBinary, OpenShards(*file, path));

  WARPFOLD_TRY(CheckMayBeText(path, probe));
  WARPFOLD_TRY_ASSIGN(std::unique_ptr<Text> text, Text::Open(file));
  if (text) return keep(Kind::kText, OpenTable(std::move(text)));
  return Invalid(
      "it is not .npy, .npz, .safetensors or text; if it is raw binary, give its --dtype");
}

std::string ArrayFile::LabelOf(const StoredArray& array) const {
  const bool is_plain_list = is_text() && arrays().size() == 1 && array.name == "1";
  return array.name.empty() || is_plain_list ? label_ : label_ + ":" + array.name;
}

absl::StatusOr<const StoredArray*> ArrayFile::Find(const std::optional<std::string>& name) const {
  if (arrays().empty()) return Invalid("{}: it holds no tensors", label_);
  if (!name) return Labelled(label_, FindOnly());
  if (is_text()) return Labelled(label_, FindColumn(*name));
  if (const auto found = std::ranges::find(arrays(), *name, &StoredArray::name);
      found != arrays().end()) {
    return &*found;
  }
  if (arrays().size() == 1 && arrays()[0].name.empty()) {
    return Invalid("{}: it holds one array with no name, so leave out ':{}'", label_, *name);
  }
  return Invalid("{}: it has no tensor '{}'; {}", label_, *name,
                 internal::SuggestName(*name, NamesOf(arrays()), kNamesListed));
}

absl::StatusOr<const StoredArray*> ArrayFile::FindOnly() const {
  // A line of words is a header, and the columns below it have no rows.
  if (is_text() && arrays()[0].shape[0] == 0) {
    return Invalid("it has no numbers; if it is raw binary, give its --dtype");
  }
  if (arrays().size() == 1) return arrays().data();
  const StoredArray* last = nullptr;
  std::vector<std::string_view> names;
  for (const StoredArray& array : arrays()) {
    if (array.words) continue;
    last = &array;
    names.push_back(array.name);
  }
  if (names.size() == 1) {
    // With no header, the other columns may be pieces of the numbers, as in $1,200 or [1, 2, 3].
    const bool has_header = std::ranges::any_of(arrays(), [this](const StoredArray& column) {
      return column.name != std::to_string(IndexOf(column) + 1);
    });
    if (has_header) return last;
    return Invalid(
        "it splits into {} columns with no header, and only column {} is numbers; add :{} if that "
        "is the one, or else remove any brackets, units and thousands separators",
        arrays().size(), last->name, last->name);
  }
  if (names.empty()) {
    return Invalid("it has no column of numbers: {}",
                   std::string(arrays().back().dtype.status().message()));
  }
  return Invalid("it holds {} {}, so add :NAME, one of {}", names.size(),
                 is_text() ? "columns of numbers" : "tensors",
                 internal::ListNames(names, kNamesListed));
}

absl::StatusOr<const StoredArray*> ArrayFile::FindColumn(const std::string& name) const {
  for (const bool exact : {true, false}) {
    const std::string wanted = exact ? name : FoldCase(name);
    const StoredArray* found = nullptr;
    for (const StoredArray& column : arrays()) {
      if ((exact ? column.name : FoldCase(column.name)) != wanted) continue;
      if (found != nullptr) {
        return Invalid("'{}' may be column {} ('{}') or {} ('{}'); give its number, as in :#{}",
                       name, IndexOf(*found) + 1, found->name, IndexOf(column) + 1, column.name,
                       IndexOf(column) + 1);
      }
      found = &column;
    }
    if (found != nullptr) return found;
  }
  size_t number = 0;
  const char* const end = name.data() + name.size();
  const auto parsed = std::from_chars(name.data() + (name.starts_with('#') ? 1 : 0), end, number);
  if (parsed.ec != std::errc() || parsed.ptr != end) {
    return Invalid("it has no column '{}'; {}", name,
                   internal::SuggestName(name, NamesOf(arrays()), kNamesListed));
  }
  if (number >= 1 && number <= arrays().size()) return &arrays()[number - 1];
  return Invalid("it has no column {}; they are numbered from 1 to {}", number, arrays().size());
}

absl::StatusOr<std::unique_ptr<Source>> ArrayFile::Read(const StoredArray& array) const {
  const std::string label = LabelOf(array);
  WARPFOLD_TRY(Labelled(label, array.dtype.status()));
  return Labelled(label, reader_->Read(IndexOf(array), label));
}

absl::StatusOr<Masked> ArrayFile::ReadMasked(const StoredArray& column) const {
  const std::string label = LabelOf(column);
  if (!column.gapped_integers) return Invalid("{}: it is not integers with missing cells", label);
  return Labelled(label, reader_->ReadMasked(IndexOf(column), label));
}

absl::StatusOr<Keys> ArrayFile::ReadKeys(const StoredArray& column) const {
  const std::string label = LabelOf(column);
  return Labelled(label, reader_->ReadKeys(IndexOf(column), label));
}

std::optional<FileRange> ArrayFile::Locate(const StoredArray& array) const {
  return array.dtype.ok() ? reader_->Locate(IndexOf(array)) : std::nullopt;
}

bool ArrayFile::IsAt(const std::string& path) const {
  const std::optional<struct stat> other = Stat(path);
  return other && (file_->Is(*other) || reader_->AlsoReads(*other));
}

absl::Status ArrayFile::KeepPipe() const { return Labelled(label_, reader_->KeepPipe()); }

InputName SplitInputName(const std::string& text) {
  if (Stat(text)) return {.path = text};
  for (size_t colon = text.size(); colon-- > 1;) {
    if (text[colon] == ':' && Stat(text.substr(0, colon))) {
      return {.path = text.substr(0, colon), .member = text.substr(colon + 1)};
    }
  }
  return {.path = text};
}

absl::StatusOr<std::vector<FoundArray>> FindInputs(std::span<const std::string> inputs,
                                                   const std::optional<RawLayout>& raw) {
  std::vector<InputName> names;
  std::vector<size_t> openers;  // For each input, the first that names its file.
  for (const std::string& input : inputs) {
    const InputName name = SplitInputName(input);
    const auto same = std::ranges::find_if(names, [&](const InputName& other) {
      return IsSamePipe(name, other) || (name.path == other.path && name.member && other.member);
    });
    if (same != names.end() && !(name.member && same->member)) {
      return Invalid("{}: a pipe can be only one of the inputs", LabelOfPath(name.path));
    }
    openers.push_back(same - names.begin());
    names.push_back(name);
  }
  std::vector<FoundArray> found;
  for (size_t i = 0; i < names.size(); ++i) {
    // Raw data has no members.
    WARPFOLD_TRY_ASSIGN(ArrayFile file,
                        openers[i] < i
                            ? found[openers[i]].file
                            : ArrayFile::Open(names[i].path, names[i].member ? std::nullopt : raw));
    if (openers[i] < i) WARPFOLD_TRY(file.KeepPipe());
    WARPFOLD_TRY_ASSIGN(const StoredArray* array, file.Find(names[i].member));
    found.push_back({std::move(file), array});
  }
  if (raw && !found.empty() &&
      std::ranges::none_of(found, [](const FoundArray& input) { return input.file.is_raw(); })) {
    return Invalid("{}: {}, and --dtype is for raw binary", found[0].file.label(),
                   found[0].file.is_text() ? "it is text" : "its header gives its type and shape");
  }
  return found;
}

}  // namespace warpfold::formats
