// What a file's header says: the common form into which each format is parsed.

#ifndef WARPFOLD_CLIENT_FORMATS_CATALOG_H_
#define WARPFOLD_CLIENT_FORMATS_CATALOG_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/elements.h"
#include "warpfold/array.h"

namespace warpfold::formats {

// The most axes of an array in a file, as in NumPy.
inline constexpr size_t kMaxRank = 64;

// The most columns of a table in text.
inline constexpr size_t kMaxColumns = 65536;

// One array of a file, or one column of a table. Of a column, only the name is known until it has
// been loaded.
struct StoredArray {
  struct Factors {
    ElementType value;
    ElementType scale;
  };

  // For a good dtype.
  ElementType type() const { return {*dtype, encoding}; }

  // Empty in a format that holds one array and does not name it. A column with no heading is named
  // by its number, from 1.
  std::string name;
  // Its type, or why it cannot be read. That does not keep the file's other arrays
  // from being read.
  absl::StatusOr<DType> dtype;
  // The first extent is kUnknownLength for raw data in a pipe.
  Shape shape;

  // The array whose elements it shares, if the file's metadata gives it as a second name of that.
  std::string tied_to;
  // Of a dequantized weight: the types of what its elements are the products of.
  std::optional<Factors> factors;
  // The size of an element, if the file gives only that and leaves the type to --dtype.
  int opaque_bytes = 0;

  // Of a column: how many cells are missing or null.
  int64_t missing = 0;
  // It holds text or dates, so its dtype is an error but no numbers go unread.
  bool words = false;
  // It holds decimals with more digits than its f64 keeps.
  bool is_rounded = false;
  // It has neither a heading nor a value, as the one that separators at the end of rows make.
  bool is_padding = false;

  // Where and how it lies in its file, shard or archive member.
  int64_t offset = 0;
  bool big_endian = false;
  bool fortran_order = false;
  Encoding encoding = Encoding::kPlain;
  // Of a view that is not in C order. They count elements, or bytes where those are smaller.
  std::vector<int64_t> strides;
};

struct Catalog {
  // In the header's order.
  std::vector<StoredArray> arrays;
  // The size that the file must have; absent if any will do.
  std::optional<int64_t> file_size;
};

// Gives an array of opaque elements that type, if it has their size.
inline void SettleOpaque(StoredArray& array, const std::optional<ElementType>& type) {
  if (!type || BitsOf(*type) != 8 * array.opaque_bytes) return;
  array.dtype = type->dtype;
  array.encoding = type->encoding;
}

inline std::string_view AsText(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Reads at most eight bytes.
inline uint64_t ReadLittleEndian(std::span<const std::byte> bytes) {
  uint64_t value = 0;
  for (size_t i = 0; i < bytes.size(); ++i) value |= std::to_integer<uint64_t>(bytes[i]) << 8 * i;
  return value;
}

// How many of a file's first bytes tell its format and the size of its header.
inline constexpr size_t kProbeBytes = 16;

// A format whose header lists its arrays. The functions take any bytes at all, and do no I/O.
struct Format {
  std::string_view extension;
  // Whether the first kProbeBytes, or all of a shorter file, look like this format.
  bool (*matches)(std::span<const std::byte> probe);
  // From those bytes, how many the parser needs. Fails if that is over the format's limit.
  absl::StatusOr<size_t> (*header_size)(std::span<const std::byte> probe);
  // Parses the header at the start of `bytes`.
  absl::StatusOr<Catalog> (*parse)(std::span<const std::byte> bytes);
};

// NumPy's .npy, versions 1 to 3. Its header may have up to 1 MiB.
extern const Format kNpy;
// .safetensors. Its header may have up to 32 MiB.
extern const Format kSafetensors;

// What comes before the data in a .npy file of a little-endian array in C order. Fails for a type
// that NumPy lacks, or for more than kMaxRank axes.
absl::StatusOr<std::string> MakeNpyHeader(DType dtype, const Shape& shape);

// The same for a list of strings, each of `width` UTF-32 characters.
std::string MakeNpyStringsHeader(size_t width, int64_t count);

// The same for a .safetensors file of one tensor, which may be of any type.
absl::StatusOr<std::string> MakeSafetensorsHeader(const std::string& name, DType dtype,
                                                  const Shape& shape);

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_CATALOG_H_
