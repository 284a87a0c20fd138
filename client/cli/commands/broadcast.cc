#include "client/cli/commands/broadcast.h"

#include <cstdint>
#include <variant>
#include <vector>

#include "client/src/status.h"
#include "kernels/types/shapes.h"

namespace warpfold::cli {

absl::StatusOr<Shape> AddLeadingAxes(const Shape& a, const Shape& b, const Grouping& grouping) {
  const int64_t added = std::ssize(a) - std::ssize(b);
  Shape along_last(added, 1);
  along_last.insert(along_last.end(), b.begin(), b.end());
  Shape along_first = b;
  along_first.resize(a.size(), 1);
  const bool suits_first = along_first != along_last && core::CheckBroadcast(a, along_first).ok();
  if (!core::CheckBroadcast(a, along_last).ok()) {
    return internal::Invalid(
        "B has shape {}, which does not suit the last axes of A, of shape {}{}", ToString(b),
        ToString(a),
        suits_first ? "; for the first axes it needs shape " + ToString(along_first) : "");
  }
  if (!suits_first) return along_last;
  if (const auto* by = std::get_if<ByAxes>(&grouping)) {
    WARPFOLD_ASSIGN_OR_RETURN(const std::vector<bool> reduced,
                              core::ReducedAxes(*by, std::ssize(a)));
    std::vector<bool> last(added, false);
    last.resize(a.size(), true);
    if (reduced == last) return along_last;
  }
  return internal::Invalid(
      "B has shape {}, which suits both the first and the last axes of A, of shape {}; give it "
      "shape {} or {}",
      ToString(b), ToString(a), ToString(along_first), ToString(along_last));
}

}  // namespace warpfold::cli
