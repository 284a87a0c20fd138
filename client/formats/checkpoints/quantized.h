// Tells quantized weights, and how each is laid out, from the names, types and shapes of tensors.

#ifndef WARPFOLD_CLIENT_FORMATS_CHECKPOINTS_QUANTIZED_H_
#define WARPFOLD_CLIENT_FORMATS_CHECKPOINTS_QUANTIZED_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/catalog.h"

namespace warpfold::formats {

inline constexpr int64_t kMaxScalesInRow = 1 << 20;

// A weight is a run of matrices, each cut into blocks that have a scale. Its elements are
// (value - zero point) * scale, multiplied or divided by any global scale.
struct Layout {
  // The indices of its tensors.
  size_t values = 0;
  size_t scales = 0;
  std::optional<size_t> zero_points;
  std::optional<size_t> global_scale;
  bool global_scale_divides = false;

  // A tensor of u8 holds the codes of these types.
  ElementType value_type;
  ElementType scale_type;
  Shape shape;

  // Of each matrix, and of each block but the last of a row or a column.
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t block_rows = 1;
  int64_t block_columns = 1;
  int64_t scale_columns = 1;
};

struct QuantizedWeight {
  std::string name;
  // The indices of its tensors, the values first.
  std::vector<size_t> parts;
  // Or an error that names those tensors.
  absl::StatusOr<Layout> layout;
};

// `block_sizes` settle which blocks are meant where the shapes allow several.
std::vector<QuantizedWeight> FindQuantizedWeights(std::span<const StoredArray> arrays,
                                                  std::span<const int64_t> block_sizes = {});

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_CHECKPOINTS_QUANTIZED_H_
