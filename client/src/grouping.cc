#include "client/src/grouping.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <numeric>
#include <span>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "client/src/inputs.h"
#include "client/src/status.h"

namespace warpfold::internal {
namespace {

constexpr size_t kScanBytes = 256 << 10;

int64_t Product(std::span<const int64_t> extents) {
  return std::accumulate(extents.begin(), extents.end(), int64_t{1}, std::multiplies());
}

// `groups`, then the axes of `shape` from `rank` on.
Shape WithTrailingAxes(int64_t groups, const Shape& shape, size_t rank) {
  Shape result = {groups};
  for (const int64_t extent : std::span(shape).subspan(rank)) result.push_back(extent);
  return result;
}

absl::Status CheckIntegers(std::string_view what, const Input& input) {
  const DType dtype = TypeOf(input);
  if (dtype >= DType::kI8 && dtype <= DType::kU64) return absl::OkStatus();
  return Invalid("{} must be integers, not {}", what, Name(dtype));
}

// The shape that is left when the axes are reduced.
absl::StatusOr<Shape> KeptAxes(const ByAxes& by, const Shape& shape) {
  const int64_t rank = std::ssize(shape);
  std::vector<bool> reduced(rank);
  for (const int64_t axis : by.axes) {
    if (axis < -rank || axis >= rank) {
      return Invalid("axis {} is out of range for shape {}", axis, ToString(shape));
    }
    const int64_t index = axis < 0 ? axis + rank : axis;
    if (reduced[index]) return Invalid("axis {} is named twice", index);
    reduced[index] = true;
  }
  Shape kept;
  for (int64_t i = 0; i < rank; ++i) {
    if (!reduced[i]) kept.push_back(shape[i]);
  }
  return kept;
}

absl::Status Check(std::monostate /*whole*/, const Input& /*a*/) { return absl::OkStatus(); }

absl::Status Check(const ByAxes& by, const Input& a) { return KeptAxes(by, ShapeOf(a)).status(); }

absl::Status Check(const ByBlock& by, const Input& /*a*/) {
  if (by.size > 0) return absl::OkStatus();
  return Invalid("a block must have 1 element or more, not {}", by.size);
}

absl::Status Check(const ByOffsets& by, const Input& a) {
  WARPFOLD_TRY(CheckIntegers("offsets", by.offsets));
  const Shape& shape = ShapeOf(by.offsets);
  if (shape.size() != 1 || shape[0] == 0) {
    return Invalid("offsets must have one axis and at least one element, not shape {}",
                   ToString(shape));
  }
  if (ShapeOf(a).empty()) return Invalid("offsets cut axis 0, but the array has no axes");
  return absl::OkStatus();
}

absl::Status Check(const ByKeys& by, const Input& a) {
  WARPFOLD_TRY(CheckIntegers("keys", by.keys));
  if (by.groups && *by.groups < 0) return Invalid("groups must be 0 or more, not {}", *by.groups);
  const Shape& keys = ShapeOf(by.keys);
  const Shape& shape = ShapeOf(a);
  const int unknown = HasUnknownLength(by.keys) || HasUnknownLength(a) ? 1 : 0;
  if (keys.size() > shape.size() || std::ssize(keys) < unknown ||
      !std::equal(keys.begin() + unknown, keys.end(), shape.begin() + unknown)) {
    return Invalid("the keys' shape {} is not that of the leading axes of {}", ToString(keys),
                   ToString(shape));
  }
  return absl::OkStatus();
}

// Finds the largest key plus one, from the keys' bytes piece by piece.
class GroupCounter {
 public:
  explicit GroupCounter(DType dtype) : dtype_(dtype) {}

  int64_t groups() const { return groups_; }

  // Only the last piece may end inside a key.
  absl::Status Add(std::span<const std::byte> bytes) {
    switch (dtype_) {
      case DType::kI8:
        return Scan<int8_t>(bytes);
      case DType::kI16:
        return Scan<int16_t>(bytes);
      case DType::kI32:
        return Scan<int32_t>(bytes);
      case DType::kI64:
        return Scan<int64_t>(bytes);
      case DType::kU8:
        return Scan<uint8_t>(bytes);
      case DType::kU16:
        return Scan<uint16_t>(bytes);
      case DType::kU32:
        return Scan<uint32_t>(bytes);
      default:
        return Scan<uint64_t>(bytes);
    }
  }

 private:
  template <typename Key>
  absl::Status Scan(std::span<const std::byte> bytes) {
    const size_t count = bytes.size() / sizeof(Key);
    Key largest = 0;
    for (size_t i = 0; i < count; ++i) {
      Key key;
      std::memcpy(&key, &bytes[i * sizeof key], sizeof key);
      if (std::cmp_less(key, 0) ||
          std::cmp_greater_equal(key, std::numeric_limits<int64_t>::max())) {
        return Invalid("key {} at position {} is {}", key, position_ + i,
                       key > 0 ? "too large" : "negative");
      }
      largest = std::max(largest, key);
    }
    if (count > 0) groups_ = std::max(groups_, static_cast<int64_t>(largest) + 1);
    position_ += count;
    return absl::OkStatus();
  }

  DType dtype_;
  size_t position_ = 0;
  int64_t groups_ = 0;
};

absl::Status RewindKeys(Source& keys) {
  if (keys.Rewind()) return absl::OkStatus();
  return Invalid("keys from a Source that cannot Rewind need the number of groups");
}

absl::StatusOr<int64_t> CountGroups(const Input& keys,
                                    const std::function<absl::Status()>& interruption) {
  GroupCounter counter(TypeOf(keys));
  std::vector<std::byte> buffer;
  if (keys.source() != nullptr) {
    WARPFOLD_TRY(RewindKeys(*keys.source()));  // Finds out before any key is lost.
    buffer.resize(kScanBytes);
  }
  for (size_t offset = 0;; offset += kScanBytes) {
    WARPFOLD_TRY(interruption());
    std::span<const std::byte> piece;
    if (keys.source() != nullptr) {
      WARPFOLD_TRY_ASSIGN(const size_t filled, FillFrom(keys, offset, buffer));
      piece = std::span(buffer).first(filled);
    } else {
      piece = PieceOf(*keys.view(), offset, kScanBytes);
    }
    WARPFOLD_TRY(counter.Add(piece));
    if (piece.size() < kScanBytes) break;
  }
  if (keys.source() != nullptr) WARPFOLD_TRY(RewindKeys(*keys.source()));
  return counter.groups();
}

}  // namespace

absl::Status ValidateGrouping(const Request& request) {
  return std::visit([&](const auto& by) { return Check(by, request.a); }, request.grouping);
}

int64_t ElementsPerKey(const Request& request) {
  return Product(std::span(ShapeOf(request.a)).subspan(ShapeOf(*KeysOf(request)).size()));
}

const Input* KeysToScan(const Request& request) {
  const auto* by = std::get_if<ByKeys>(&request.grouping);
  return by != nullptr && !by->groups ? &by->keys : nullptr;
}

absl::StatusOr<Shape> ResultShape(const Request& request,
                                  const std::function<absl::Status()>& interruption) {
  const Shape& shape = ShapeOf(request.a);
  if (const auto* by = std::get_if<ByAxes>(&request.grouping)) return KeptAxes(*by, shape);
  if (const auto* by = std::get_if<ByBlock>(&request.grouping)) {
    if (HasUnknownLength(request.a)) return Shape{kUnknownLength};
    const int64_t elements = Product(shape);
    return Shape{elements / by->size + (elements % by->size != 0 ? 1 : 0)};
  }
  if (const Input* offsets = OffsetsOf(request)) {
    const int64_t segments = HasUnknownLength(*offsets) ? kUnknownLength : ShapeOf(*offsets)[0] - 1;
    return WithTrailingAxes(segments, shape, 1);
  }
  if (const auto* by = std::get_if<ByKeys>(&request.grouping)) {
    WARPFOLD_TRY_ASSIGN(const int64_t groups, by->groups ? absl::StatusOr<int64_t>(*by->groups)
                                                         : CountGroups(by->keys, interruption));
    return WithTrailingAxes(groups, shape, ShapeOf(by->keys).size());
  }
  return Shape{};
}

}  // namespace warpfold::internal
