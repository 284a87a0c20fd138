// Bars and sparklines, in block characters or in ASCII.

#ifndef WARPFOLD_CLIENT_CLI_PLOT_H_
#define WARPFOLD_CLIENT_CLI_PLOT_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace warpfold::cli {

// Fills `share`, from 0 to 1, of `width` columns. Any share above 0 shows.
std::string Bar(double share, size_t width, bool unicode);

// A column for each count, as high as its share of the largest. Only 0 is blank.
std::string Sparkline(std::span<const int64_t> counts, bool unicode);

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_PLOT_H_
