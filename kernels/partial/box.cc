#include "kernels/partial/box.h"

#include <algorithm>
#include <cstddef>

#include "kernels/exact/portable.h"

namespace warpfold::partial {

uint64_t Mix(uint64_t bits) {  // One step of SplitMix64.
  bits += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

Box Box::Around(std::span<const int64_t> shape) {
  Box box;
  for (const int64_t extent : shape) box.axes.push_back({.whole = extent, .extent = extent});
  return box;
}

int64_t Box::InWhole(int64_t index) const {
  if (axes.empty()) return index;
  int64_t inner = 0;
  int64_t stride = 1;
  for (size_t i = axes.size() - 1; i > 0; --i) {
    inner += (axes[i].origin + index % axes[i].extent) * stride;
    index /= axes[i].extent;
    stride *= axes[i].whole;
  }
  return (axes[0].origin + index) * stride + inner;
}

bool Box::Consecutive() const {
  if (std::ranges::count(axes, 0, &Axis::extent) > 0) return true;
  bool spread = false;  // Whether an outer axis has several indices.
  for (const Axis& axis : axes) {
    if (spread && axis.extent != axis.whole) return false;
    spread = spread || axis.extent > 1;
  }
  return true;
}

Box Box::Select(const std::vector<bool>& flags, bool wanted) const {
  Box box;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (flags[i] == wanted) box.axes.push_back(axes[i]);
  }
  return box;
}

// An element's number is a product over the axes of mark(index + 1) - mark(index), so the sum over
// a box is a product of sums that telescope.
uint64_t Box::Signature() const {
  __uint128_t signature = 1;
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto mark = [i](int64_t index) { return Mix(Mix(i) + index) % kSignatureModulus; };
    signature *= kSignatureModulus + mark(axes[i].origin + axes[i].extent) - mark(axes[i].origin);
    signature %= kSignatureModulus;
  }
  return static_cast<uint64_t>(signature);
}

}  // namespace warpfold::partial
