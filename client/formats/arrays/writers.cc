#include "client/formats/arrays/writers.h"

#include <algorithm>
#include <array>
#include <deque>
#include <limits>
#include <optional>
#include <string_view>
#include <type_traits>
#include <vector>

#include "client/formats/catalog.h"
#include "client/formats/io/output_file.h"
#include "client/formats/io/printing.h"
#include "client/formats/io/source.h"
#include "client/formats/io/unicode.h"
#include "client/formats/io/zip_archive.h"
#include "client/src/status.h"

namespace warpfold::formats {
namespace {

std::span<const std::byte> BytesOf(std::string_view text) { return std::as_bytes(std::span(text)); }

// The .npy file of the cells, if all are a T. A missing double is NaN.
template <typename T>
std::optional<std::string> NpyOfNumbers(std::span<const Cell> cells) {
  std::string file = *MakeNpyHeader(DTypeOf<T>(), {std::ssize(cells)});
  for (const Cell& cell : cells) {
    const T* held = std::get_if<T>(&cell);
    const bool is_nan = std::is_same_v<T, double> && std::holds_alternative<std::monostate>(cell);
    if (held == nullptr && !is_nan) return std::nullopt;
    const T value = is_nan ? std::numeric_limits<T>::quiet_NaN() : *held;
    file += AsText(std::as_bytes(std::span(&value, 1)));
  }
  return file;
}

absl::StatusOr<std::string> NpyOfCells(std::span<const Cell> cells) {
  for (const auto of_numbers :
       {NpyOfNumbers<double>, NpyOfNumbers<int64_t>, NpyOfNumbers<uint64_t>, NpyOfNumbers<bool>}) {
    if (std::optional<std::string> file = of_numbers(cells)) return *std::move(file);
  }
  std::vector<std::u32string> strings;
  size_t width = 1;
  for (const Cell& cell : cells) {
    std::string text;
    AppendCell(text, cell);
    width = std::max(width, strings.emplace_back(CodePoints(text)).size());
  }
  // NumPy pads every string to the longest, so one long label among many would fill the memory.
  constexpr size_t kMaxBytes = 1 << 30;
  if (width * sizeof(char32_t) > kMaxBytes / cells.size()) {
    return internal::Invalid("{} labels of up to {} characters are over the limit of {} bytes",
                             cells.size(), width, kMaxBytes);
  }
  std::string file = MakeNpyStringsHeader(width, std::ssize(cells));
  for (std::u32string& string : strings) {
    string.resize(width);
    file += AsText(std::as_bytes(std::span(string)));
    string = std::u32string();
  }
  return file;
}

}  // namespace

absl::Status WriteNpy(const std::string& path, const ArrayView& array) {
  WARPFOLD_ASSIGN_OR_RETURN(const std::string header,
                            Labelled(path, MakeNpyHeader(array.dtype(), array.shape())));
  return WriteAtomically(path, std::array{BytesOf(header), array.bytes()});
}

absl::Status WriteNpz(const std::string& path, std::span<const NpzMember> members) {
  if (members.empty()) return internal::Invalid("{}: there is no array to save", path);
  std::deque<std::string> made;
  std::vector<NewZipMember> files;
  for (const NpzMember& member : members) {
    const auto* array = std::get_if<ArrayView>(&member.content);
    WARPFOLD_ASSIGN_OR_RETURN(
        made.emplace_back(),
        Labelled(path, array != nullptr
                           ? MakeNpyHeader(array->dtype(), array->shape())
                           : NpyOfCells(std::get<std::span<const Cell>>(member.content))));
    files.push_back({member.name + std::string(kNpy.extension), {BytesOf(made.back())}});
    if (array != nullptr) files.back().parts.push_back(array->bytes());
  }
  OutputFile file;
  WARPFOLD_RETURN_IF_ERROR(file.Open(path));
  WARPFOLD_RETURN_IF_ERROR(Labelled(path, WriteZip(file.descriptor(), files)));
  return file.Commit();
}

}  // namespace warpfold::formats
