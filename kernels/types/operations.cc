#include "warpfold/operations.h"

#include <algorithm>
#include <string>

#include "kernels/types/invalid.h"
#include "kernels/types/names.h"

namespace warpfold {

using core::Info;
using core::kOps;

static_assert(std::ranges::all_of(kOps, [](const core::OpInfo& row) {
  return Info(row.op).name == row.name;
}));

std::span<const Op> AllOps() {
  static constexpr auto kAll = [] {
    std::array<Op, kOps.size()> all{};  // NOLINT(*-invalid-enum-default-initialization)
    std::ranges::transform(kOps, all.begin(), &core::OpInfo::op);
    return all;
  }();
  return kAll;
}

bool NeedsTwoArrays(Op op) { return core::IsKnown(op) && Info(op).arrays == 2; }

bool HasPartialState(Op op, const Options& options) {
  if (!core::IsKnown(op)) return false;
  const core::Method method = Info(op).method;
  return method == core::Method::kState || (method == core::Method::kHistogram && options.range);
}

std::string_view Name(Op op) { return core::IsKnown(op) ? Info(op).name : "unknown"; }

absl::StatusOr<Op> ParseOp(std::string_view name) {
  std::vector<std::string_view> names;
  for (const core::OpInfo& row : kOps) {
    if (row.name == name) return row.op;
    names.push_back(row.name);
  }
  return core::Invalid("unknown operation '%s'; %s", std::string(name),
                       core::SuggestName(name, names));
}

}  // namespace warpfold
