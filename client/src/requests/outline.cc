#include "client/src/requests/outline.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "client/src/requests/inputs.h"
#include "client/src/requests/row_range.h"
#include "client/src/status.h"

namespace warpfold::internal {
namespace {

constexpr int64_t kScanBytes = 256 << 10;

// `groups`, then the axes of `shape` from `rank` on.
Shape WithTrailingAxes(int64_t groups, const Shape& shape, size_t rank) {
  Shape result = {groups};
  for (const int64_t extent : std::span(shape).subspan(rank)) result.push_back(extent);
  return result;
}

// The shape that is left when the axes are reduced.
absl::StatusOr<Shape> KeptShape(const ByAxes& by, const Shape& shape) {
  WARPFOLD_ASSIGN_OR_RETURN(const std::vector<bool> reduced,
                            core::ReducedAxes(by, std::ssize(shape)));
  Shape kept;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!reduced[axis]) kept.push_back(shape[axis]);
  }
  return kept;
}

// Finds the largest key plus one, from the keys' bytes piece by piece. A key that no number of
// groups could hold is an error, unless a filter may drop its row: the server then decides.
class GroupCounter {
 public:
  GroupCounter(DType dtype, bool filtered) : dtype_(dtype), filtered_(filtered) {}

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
    int64_t largest = -1;
    for (size_t i = 0; i < count; ++i) {
      Key key;
      std::memcpy(&key, &bytes[i * sizeof key], sizeof key);
      if (std::cmp_less(key, 0) ||
          std::cmp_greater_equal(key, std::numeric_limits<int64_t>::max())) {
        if (filtered_) continue;
        return Invalid("key {} at position {} is {}", key, position_ + i,
                       key > 0 ? "too large" : "negative");
      }
      largest = std::max(largest, static_cast<int64_t>(key));
    }
    groups_ = std::max(groups_, largest + 1);
    position_ += count;
    return absl::OkStatus();
  }

  DType dtype_;
  bool filtered_;
  size_t position_ = 0;
  int64_t groups_ = 0;
};

absl::Status RewindKeys(Source& keys) {
  if (keys.Rewind()) return absl::OkStatus();
  return Invalid("keys from a Source that cannot Rewind need the number of groups");
}

// The bytes of local keys that a row range leaves.
Interval BytesToScan(const Input& keys, const std::optional<Rows>& range) {
  constexpr int64_t kEnd = std::numeric_limits<int64_t>::max();
  const Shape& shape = *ShapeOf(keys);
  if (!range) return {0, kEnd};
  const Interval rows = Resolve(*range, shape[0]);
  const int64_t row =
      core::Product(std::span(shape).subspan(1)) * static_cast<int64_t>(SizeOf(TypeOf(keys)));
  return {core::SaturatingProduct(rows.start, row), core::SaturatingProduct(rows.stop, row)};
}

absl::StatusOr<int64_t> CountGroups(const Input& keys, const Request& request,
                                    const std::function<absl::Status()>& interruption) {
  const Interval bytes = BytesToScan(keys, request.rows);
  GroupCounter counter(TypeOf(keys), request.where.has_value());
  Source* source = keys.source();
  std::vector<std::byte> buffer;
  if (source != nullptr) {
    WARPFOLD_RETURN_IF_ERROR(RewindKeys(*source));  // Finds out before any key is lost.
    buffer.resize(kScanBytes);
  }
  for (int64_t offset = 0; offset < bytes.stop; offset += kScanBytes) {
    WARPFOLD_RETURN_IF_ERROR(interruption());
    std::span<const std::byte> piece;
    if (source != nullptr) {
      WARPFOLD_ASSIGN_OR_RETURN(const size_t filled, FillFrom(*source, offset, buffer));
      piece = std::span(buffer).first(filled);
    } else {
      piece = PieceOf(*keys.view(), offset, kScanBytes);
    }
    const auto within = [&](int64_t place) {
      return std::clamp<int64_t>(place - offset, 0, std::ssize(piece));
    };
    WARPFOLD_RETURN_IF_ERROR(
        counter.Add(piece.first(within(bytes.stop)).subspan(within(bytes.start))));
    if (std::ssize(piece) < kScanBytes) break;
  }
  if (source != nullptr) WARPFOLD_RETURN_IF_ERROR(RewindKeys(*source));
  return counter.groups();
}

// The shape of a grouped result, where `shape` is that of the rows that take part.
absl::StatusOr<std::optional<Shape>> GroupedShape(const Request& request, const Shape& shape,
                                                  std::optional<int64_t> groups) {
  if (const auto* by = std::get_if<ByAxes>(&request.grouping)) return KeptShape(*by, shape);
  if (const auto* by = std::get_if<ByBlock>(&request.grouping)) {
    if (core::IsOpen(shape)) return Shape{kUnknownLength};
    const int64_t elements = core::Product(shape);
    return Shape{elements / by->size + (elements % by->size != 0 ? 1 : 0)};
  }
  if (const Input* offsets = OffsetsOf(request)) {
    const Shape* count = ShapeOf(*offsets);
    const bool known = count != nullptr && !core::IsOpen(*count);
    return WithTrailingAxes(known ? count->front() - 1 : kUnknownLength, shape, 1);
  }
  const Shape* keys = ShapeOf(*KeysOf(request));
  if (keys == nullptr) return std::nullopt;
  return WithTrailingAxes(groups.value_or(kUnknownLength), shape, keys->size());
}

}  // namespace

const Input* KeysToScan(const Request& request) {
  const auto* by = std::get_if<ByKeys>(&request.grouping);
  return by != nullptr && !by->groups && IsLocal(by->keys) ? &by->keys : nullptr;
}

absl::StatusOr<Outline> MakeOutline(const Request& request,
                                    const std::function<absl::Status()>& interruption) {
  if (std::holds_alternative<std::monostate>(request.grouping)) return Outline{.shape = Shape{}};
  Outline outline;
  if (const Input* keys = KeysToScan(request)) {
    WARPFOLD_ASSIGN_OR_RETURN(outline.groups, CountGroups(*keys, request, interruption));
  } else if (const auto* by = std::get_if<ByKeys>(&request.grouping)) {
    outline.groups = by->groups;
  }
  if (ShapeOf(request.a) == nullptr) return outline;
  Shape shape = *ShapeOf(request.a);
  if (request.rows && !core::IsOpen(shape)) shape[0] = Resolve(*request.rows, shape[0]).size();
  WARPFOLD_ASSIGN_OR_RETURN(outline.shape, GroupedShape(request, shape, outline.groups));
  return outline;
}

}  // namespace warpfold::internal
