// A request has one filter and no nulls, so the missing cells of its inputs go into that filter.

#ifndef WARPFOLD_CLIENT_CLI_ROW_MASK_H_
#define WARPFOLD_CLIENT_CLI_ROW_MASK_H_

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "client/cli/input_array.h"
#include "warpfold/request.h"

namespace warpfold::cli {

// The rows of one request that take part.
class RowMask {
 public:
  // Opens a column with missing cells in its own type, and leaves out the rows of those.
  absl::StatusOr<InputArray> Open(const Entry& column);

  // Keeps only the rows where that column's cell is there, or only those where it is not.
  absl::Status Keep(const Entry& column, bool present);

  // A filter of bools; absent if every row takes part. It empties the mask.
  std::optional<InputArray> Take();

  // The user's own filter, which under the bounds then keeps no row that the mask or its own
  // missing cells leave out. It may clear the bounds, and it empties the mask.
  absl::StatusOr<InputArray> Apply(const Entry& filter, Bound& min, Bound& max);

 private:
  void Add(std::unique_ptr<Source> present, bool wanted);

  std::unique_ptr<Source> kept_;
};

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_ROW_MASK_H_
