// Help for a mistyped name.

#ifndef WARPFOLD_KERNELS_TYPES_NAMES_H_
#define WARPFOLD_KERNELS_TYPES_NAMES_H_

#include <span>
#include <string>
#include <string_view>

namespace warpfold::core {

// "a, b, c". Past `limit` names, it says how many more there are.
std::string ListNames(std::span<const std::string_view> names, size_t limit = 64);

// "did you mean 'x'?" if one of `names` is close to `typed`, and otherwise a list of them.
std::string SuggestName(std::string_view typed, std::span<const std::string_view> names,
                        size_t limit = 64);

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_TYPES_NAMES_H_
