#include "client/cli/output/plot.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace warpfold::cli {
namespace {

constexpr size_t kSteps = 8;
using Glyphs = std::array<const char*, kSteps + 1>;
constexpr Glyphs kWidths = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
constexpr Glyphs kHeights = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
constexpr Glyphs kAsciiHeights = {" ", "_", ".", ":", "-", "=", "+", "*", "#"};

size_t Scale(double share, size_t steps) {
  if (!(share > 0)) return 0;
  return std::max<size_t>(std::lround(std::min(share, 1.0) * static_cast<double>(steps)), 1);
}

}  // namespace

std::string Bar(double share, size_t width, bool unicode) {
  if (!unicode) return std::string(Scale(share, width), '#');
  const size_t eighths = Scale(share, width * kSteps);
  std::string bar;
  for (size_t i = 0; i < eighths / kSteps; ++i) bar += kWidths.back();
  return bar + kWidths[eighths % kSteps];
}

std::string Sparkline(std::span<const int64_t> counts, bool unicode) {
  int64_t largest = 1;
  for (const int64_t count : counts) largest = std::max(largest, count);
  std::string line;
  for (const int64_t count : counts) {
    const double share = static_cast<double>(count) / static_cast<double>(largest);
    line += (unicode ? kHeights : kAsciiHeights)[Scale(share, kSteps)];
  }
  return line;
}

}  // namespace warpfold::cli
