// Saves arrays, each whole or not at all, as output_file.h says.

#ifndef WARPFOLD_CLIENT_FORMATS_ARRAYS_WRITERS_H_
#define WARPFOLD_CLIENT_FORMATS_ARRAYS_WRITERS_H_

#include <span>
#include <string>
#include <variant>

#include "absl/status/status.h"
#include "client/formats/cell.h"
#include "warpfold/array.h"

namespace warpfold::formats {

absl::Status WriteNpy(const std::string& path, const ArrayView& array);

struct NpzMember {
  // Without ".npy", and unlike every other member's.
  std::string name;
  // Cells become numbers if all are numbers of one type, and otherwise NumPy strings.
  std::variant<ArrayView, std::span<const Cell>> content;
};

// The members are stored, not deflated, and need no pickle to load.
absl::Status WriteNpz(const std::string& path, std::span<const NpzMember> members);

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_ARRAYS_WRITERS_H_
