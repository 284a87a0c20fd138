#include "client/formats/array_file.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "absl/strings/ascii.h"
#include "client/formats/checkpoints/model_folder.h"
#include "client/formats/io/source.h"
#include "client/formats/io/unicode.h"
#include "client/formats/refusals.h"
#include "client/formats/tables/keys.h"
#include "client/src/status.h"
#include "kernels/types/names.h"

namespace warpfold::formats {
namespace {

using internal::Invalid;

constexpr size_t kNamesListed = 20;

bool HasExtension(const std::string& path, std::string_view extension) {
  return absl::AsciiStrToLower(path).ends_with(extension);
}

// The formats that a file's first bytes name.
enum class Signature : uint8_t { kNone, kNpy, kZip, kSafetensors, kArrowStream, kTypedTable };

Signature SignatureOf(std::string_view probe) {
  const std::span<const std::byte> bytes = std::as_bytes(std::span(probe));
  if (kNpy.matches(bytes)) return Signature::kNpy;
  if (probe.starts_with("PK\x03\x04") || probe.starts_with("PK\x05\x06")) return Signature::kZip;
  if (kSafetensors.matches(bytes)) return Signature::kSafetensors;
  if (probe.starts_with("\xff\xff\xff\xff")) return Signature::kArrowStream;
  // Parquet's first page or its footer starts with a 32-bit field.
  if (probe.starts_with("PAR1\x15") || probe.starts_with({"ARROW1\0\0", 8}))
    return Signature::kTypedTable;
  return Signature::kNone;
}

bool IsJsonObject(std::string_view probe) {
  std::string start(probe);
  std::erase_if(start, absl::ascii_isspace);
  return start.starts_with("{\"") || start.starts_with("{}") || start == "{";
}

// Fails if it is binary. A tenth of random bytes are control characters, and exports leave the odd
// one in text.
absl::StatusOr<std::string> StartOfText(const Content& content, const std::string& encoding) {
  WARPFOLD_ASSIGN_OR_RETURN(const Decoder decode, Decode(content, encoding));
  std::string start;
  WARPFOLD_RETURN_IF_ERROR(decode(start).status());
  const auto is_control = [](char c) {
    return absl::ascii_iscntrl(c) && !absl::ascii_isspace(c) && c != '\x1a' && c != '\x1b';
  };
  if (std::ranges::count_if(start, is_control) * 50 <= std::ssize(start)) return start;
  return Invalid(
      "its format is unknown; if it is raw binary, give its --dtype, and if it is text, its "
      "--encoding, such as UTF-16LE");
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

absl::StatusOr<ArrayFile> ArrayFile::Open(const std::string& path, const ReadOptions& options) {
  ArrayFile opened;
  opened.label_ = LabelOfPath(path);
  WARPFOLD_ASSIGN_OR_RETURN(const std::string weights, Labelled(path, FindWeights(path)));
  const std::string label = LabelOfPath(weights);
  WARPFOLD_ASSIGN_OR_RETURN(opened.file_, Labelled(label, File::Open(weights)));
  WARPFOLD_RETURN_IF_ERROR(Labelled(label, opened.OpenReader(opened.file_, weights, options)));
  if (options.dequantize && opened.kind_ == Kind::kBinary) {
    WARPFOLD_ASSIGN_OR_RETURN(
        opened.reader_, Labelled(label, Dequantize(opened.reader_, StatedBlockSizes(weights))));
  }
  return opened;
}

absl::Status ArrayFile::OpenReader(const std::shared_ptr<File>& file, const std::string& path,
                                   const ReadOptions& options) {
  const auto keep = [this](Kind kind, const absl::StatusOr<std::shared_ptr<Reader>>& reader) {
    kind_ = kind;
    reader_ = reader.value_or(nullptr);
    return reader.status();
  };
  const auto named = [&](std::initializer_list<std::string_view> ends) {
    return std::ranges::any_of(ends, [&](std::string_view end) { return HasExtension(path, end); });
  };
  WARPFOLD_ASSIGN_OR_RETURN(const std::span<const std::byte> start, file->Peek(kProbeBytes));
  std::string probe(AsText(start));
  const Signature signature = SignatureOf(probe);
  if (signature == Signature::kNpy)
    return keep(Kind::kBinary, OpenWithHeader(file, kNpy, options.opaque));
  WARPFOLD_RETURN_IF_ERROR(RefuseEvenAsRaw(probe));

  // Raw numbers can start like the other formats by chance, so then a name or a valid header tells.
  const bool may_be_raw =
      options.raw && !named({".csv", ".tsv", ".json", ".npz", ".safetensors", ".pt", ".pth",
                             ".parquet", ".arrow", ".arrows", ".feather"});
  if (signature == Signature::kZip || signature == Signature::kSafetensors) {
    absl::Status status =
        keep(Kind::kBinary, signature == Signature::kZip ? OpenZip(file, options.opaque)
                                                         : OpenWithHeader(file, kSafetensors));
    if (status.ok() || !may_be_raw) return status;
  } else if (signature == Signature::kTypedTable ||
             (signature == Signature::kArrowStream && !may_be_raw)) {
    absl::Status status = keep(Kind::kTypedTable, OpenTypedTable(file));
    if (status.ok() || !may_be_raw) return status;
  }
  const bool inflates = file == file_ && IsCompressed(probe) &&
                        (!may_be_raw || named({".gz", ".zst", ".bz2", ".lz4"}));
  if (may_be_raw && !inflates) return keep(Kind::kRaw, OpenRaw(file, *options.raw));
  if (IsJsonObject(probe)) return keep(Kind::kBinary, OpenShards(*file, path));

  WARPFOLD_ASSIGN_OR_RETURN(Content content, ContentOf(file));
  if (inflates) {
    // Text is inflated each time it is read, and other formats once, to a temporary file.
    const std::string inner = path.substr(0, path.rfind('.'));
    WARPFOLD_ASSIGN_OR_RETURN(std::unique_ptr<Source> source, content());
    probe.resize(kProbeBytes);
    WARPFOLD_ASSIGN_OR_RETURN(const size_t size,
                              source->Read(std::as_writable_bytes(std::span(probe))));
    probe.resize(size);
    if (SignatureOf(probe) != Signature::kNone ||
        (may_be_raw && !HasExtension(inner, ".csv") && !HasExtension(inner, ".tsv"))) {
      WARPFOLD_ASSIGN_OR_RETURN(source, content());
      WARPFOLD_ASSIGN_OR_RETURN(const std::shared_ptr<File> copy, File::CopyOf(*source));
      return OpenReader(copy, inner, options);
    }
  }
  WARPFOLD_RETURN_IF_ERROR(RefuseUnlessText(path, probe));
  WARPFOLD_ASSIGN_OR_RETURN(const std::string text, StartOfText(content, options.text.encoding));
  // Such as the message that a failed download leaves in place of pytorch_model.bin.
  if (named({".bin"}))
    return Invalid("it is text, not a checkpoint; if it is raw binary, give its --dtype");
  return keep(Kind::kText, OpenText(std::move(content), text, options.text));
}

bool ArrayFile::needs_type() const {
  return kind_ == Kind::kRaw || std::ranges::any_of(arrays(), [](const StoredArray& array) {
           return array.opaque_bytes > 0;
         });
}

std::string ArrayFile::LabelOf(const StoredArray& array) const {
  const bool is_plain_list = is_text() && arrays().size() == 1 && array.name == "1";
  return array.name.empty() || is_plain_list ? label_ : label_ + ":" + array.name;
}

absl::StatusOr<const StoredArray*> ArrayFile::Find(const std::optional<std::string>& name) const {
  if (arrays().empty()) return Invalid("{}: it holds no tensors", label_);
  if (!name) {
    std::vector<const StoredArray*> all;
    for (const StoredArray& array : arrays()) all.push_back(&array);
    WARPFOLD_RETURN_IF_ERROR(Load(all));
    return Labelled(label_, FindOnly());
  }
  if (is_table()) return Labelled(label_, FindColumn(*name));
  if (const auto found = std::ranges::find(arrays(), *name, &StoredArray::name);
      found != arrays().end()) {
    return &*found;
  }
  if (arrays().size() == 1 && arrays()[0].name.empty()) {
    return Invalid("{}: it holds one array with no name, so leave out ':{}'", label_, *name);
  }
  return Invalid("{}: it has no tensor '{}'; {}", label_, *name,
                 core::SuggestName(*name, NamesOf(arrays()), kNamesListed));
}

absl::StatusOr<const StoredArray*> ArrayFile::FindOnly() const {
  // A line of words is a header, and the columns below it have no rows.
  if (is_text() && arrays()[0].shape[0] == 0) {
    return Invalid("it has no numbers; if it is raw binary, give its --dtype");
  }
  if (arrays().size() == 1) return arrays().data();
  const auto is_bool = [this](const StoredArray& array) {
    return is_table() && array.dtype.value_or(DType::kF64) == DType::kBool;
  };
  const auto is_idle = [this](const StoredArray& array) {
    return array.is_padding || !array.tied_to.empty() || (is_table() && array.words);
  };
  const bool only_bools = std::ranges::all_of(
      arrays(), [&](const StoredArray& array) { return is_bool(array) || is_idle(array); });
  const StoredArray* last = nullptr;
  std::vector<std::string_view> names;
  for (const StoredArray& array : arrays()) {
    if (is_idle(array) || (is_bool(array) && !only_bools)) continue;
    last = &array;
    names.push_back(array.name);
  }
  if (names.size() == 1) {
    // With no header, the other columns may be pieces of the numbers, as in $1,200 or [1, 2, 3].
    const bool has_header = std::ranges::any_of(arrays(), [this](const StoredArray& column) {
      return column.name != std::to_string(IndexOf(column) + 1);
    });
    if (has_header || std::ranges::none_of(arrays(), &StoredArray::words)) return last;
    return Invalid(
        "it splits into {} columns with no header, and only column {} is numbers; add :{} if that "
        "is the one",
        arrays().size(), last->name, last->name);
  }
  if (names.empty()) {
    const auto words = std::ranges::find_if(arrays(), &StoredArray::words);
    return Invalid(
        "it has no column of numbers{}",
        words == arrays().end() ? "" : ": " + std::string(words->dtype.status().message()));
  }
  return Invalid("it holds {} {}, so add :NAME, one of {}", names.size(),
                 is_table() ? "columns of numbers" : "tensors",
                 core::ListNames(names, kNamesListed));
}

absl::StatusOr<const StoredArray*> ArrayFile::FindColumn(const std::string& name) const {
  size_t number = 0;
  const char* const end = name.data() + name.size();
  const auto parsed = std::from_chars(name.data() + (name.starts_with('#') ? 1 : 0), end, number);
  const bool is_number = parsed.ec == std::errc() && parsed.ptr == end;
  const bool is_place = is_number && number >= 1 && number <= arrays().size();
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
    if (found == nullptr) continue;
    // Whoever names a heading says that there is a header, unless it may be a slip for a column's
    // number.
    constexpr size_t kLeastYear = 1000;
    if (!is_place && (!is_number || number == 0 || number >= kLeastYear))
      reader_->doubt = absl::OkStatus();
    return found;
  }
  if (is_place) return &arrays()[number - 1];
  if (!is_number) {
    WARPFOLD_RETURN_IF_ERROR(Labelled(fmt::format("it has no column '{}'", name), reader_->doubt));
    const std::vector<std::string_view> names = NamesOf(arrays());
    const auto invalid = std::ranges::find_if_not(names, IsUtf8);
    return Invalid("it has no column '{}'; {}", name,
                   invalid != names.end()
                       ? fmt::format("the heading '{}' {}", Abridge(*invalid), kNotUtf8)
                       : core::SuggestName(name, names, kNamesListed));
  }
  return Invalid("it has no column {}; they are numbered from 1 to {}", number, arrays().size());
}

std::vector<size_t> ArrayFile::IndicesOf(std::span<const StoredArray* const> arrays) const {
  std::vector<size_t> indices;
  for (const StoredArray* array : arrays) indices.push_back(IndexOf(*array));
  return indices;
}

absl::Status ArrayFile::KeepRows(const Rows& rows) const {
  return Labelled(label_, reader_->KeepRows(rows));
}

absl::Status ArrayFile::Load(std::span<const StoredArray* const> columns) const {
  WARPFOLD_RETURN_IF_ERROR(Labelled(label_, reader_->doubt));
  return Labelled(label_, reader_->Load(IndicesOf(columns)));
}

absl::StatusOr<std::unique_ptr<Source>> ArrayFile::Read(const StoredArray& array) const {
  const std::string label = LabelOf(array);
  WARPFOLD_RETURN_IF_ERROR(Load(std::array{&array}));
  WARPFOLD_RETURN_IF_ERROR(Labelled(label, array.dtype.status()));
  return Labelled(label, reader_->Read(IndexOf(array), label));
}

std::unique_ptr<Source> ArrayFile::ReadScales(const StoredArray& array) const {
  return reader_->ReadScales(IndexOf(array), LabelOf(array));
}

absl::StatusOr<Masked> ArrayFile::ReadMasked(const StoredArray& column) const {
  const std::string label = LabelOf(column);
  WARPFOLD_RETURN_IF_ERROR(Labelled(label, column.dtype.status()));
  return Labelled(label, reader_->ReadMasked(IndexOf(column), label));
}

absl::StatusOr<Cursor> ArrayFile::ReadText(std::span<const StoredArray* const> columns) const {
  WARPFOLD_ASSIGN_OR_RETURN(Cursor cursor, Labelled(label_, reader_->ReadText(IndicesOf(columns))));
  return [cursor = std::move(cursor), label = label_](TextRow& row) {
    return Labelled(label, cursor(row));
  };
}

absl::StatusOr<Keys> ArrayFile::ReadKeys(const StoredArray& column, internal::Interval rows) const {
  const std::string label = LabelOf(column);
  WARPFOLD_ASSIGN_OR_RETURN(const Cursor cursor,
                            Labelled(label, reader_->ReadText({IndexOf(column)})));
  return Labelled(label, MakeKeys(cursor, rows, is_text() || !column.words, label));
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
                                                   const ReadOptions& options,
                                                   const std::optional<Rows>& rows) {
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
    ReadOptions own = options;
    if (names[i].member) own.raw.reset();
    WARPFOLD_ASSIGN_OR_RETURN(ArrayFile file, openers[i] < i ? found[openers[i]].file
                                                             : ArrayFile::Open(names[i].path, own));
    if (openers[i] < i) WARPFOLD_RETURN_IF_ERROR(file.KeepPipe());
    found.push_back({std::move(file)});
  }
  const bool all_text =
      std::ranges::all_of(found, [](const FoundArray& input) { return input.file.is_text(); });
  std::vector<std::vector<const StoredArray*>> wanted(found.size());
  for (size_t i = 0; i < found.size(); ++i) {
    if (rows && all_text && openers[i] == i)
      WARPFOLD_RETURN_IF_ERROR(found[i].file.KeepRows(*rows));
    WARPFOLD_ASSIGN_OR_RETURN(found[i].array, found[i].file.Find(names[i].member));
    wanted[openers[i]].push_back(found[i].array);
  }
  for (size_t i = 0; i < found.size(); ++i) WARPFOLD_RETURN_IF_ERROR(found[i].file.Load(wanted[i]));
  if (options.raw && !found.empty() && std::ranges::none_of(found, [](const FoundArray& input) {
        return input.file.needs_type();
      })) {
    return Invalid("{}: {}, and --dtype is for raw binary", found[0].file.label(),
                   found[0].file.is_text() ? "it is text" : "its header gives its type and shape");
  }
  return found;
}

}  // namespace warpfold::formats
