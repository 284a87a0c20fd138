#include "tests/kernels/oracle/arrangement.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace warpfold::test {
namespace {

struct Place {
  int64_t group = -1;  // Negative for an element outside every group.
  int64_t position = 0;
};

struct Places {
  Shape result_shape;
  std::vector<Place> of;  // By index.
};

Places Locate(const Arrangement& input, core::Whole /*by*/) {
  Places places{.of = std::vector<Place>(input.size())};
  for (int64_t i = 0; i < input.size(); ++i) places.of[i] = {0, i};
  return places;
}

Places Locate(const Arrangement& input, const ByAxes& by) {
  const int64_t rank = std::ssize(input.shape);
  std::vector<bool> reduced(rank);
  for (const int64_t axis : by.axes) reduced.at(axis < 0 ? axis + rank : axis) = true;
  // Each axis in turn multiplies the places found so far.
  Places places{.of = {{0, 0}}};
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t extent = input.shape[axis];
    if (!reduced[axis]) places.result_shape.push_back(extent);
    std::vector<Place> finer;
    finer.reserve(places.of.size() * extent);
    for (const auto [group, position] : places.of) {
      for (int64_t i = 0; i < extent; ++i) {
        finer.push_back(reduced[axis] ? Place{group, position * extent + i}
                                      : Place{group * extent + i, position});
      }
    }
    places.of = std::move(finer);
  }
  return places;
}

Places Locate(const Arrangement& input, const ByBlock& by) {
  const int64_t size = input.size();
  Places places{{size == 0 ? 0 : (size - 1) / by.size + 1}, std::vector<Place>(size)};
  for (int64_t i = 0; i < size; ++i) places.of[i] = {i / by.size, i};
  return places;
}

// The first `rank` axes number the rows, and each row has a key, which is out of range for none.
Places LocateRows(const Shape& shape, int rank, int64_t groups, std::span<const int64_t> keys) {
  Places places{{groups}, std::vector<Place>(Elements(shape))};
  places.result_shape.insert(places.result_shape.end(), shape.begin() + rank, shape.end());
  const int64_t columns = Elements(shape, rank);
  for (int64_t row = 0; row < std::ssize(keys); ++row) {
    if (keys[row] < 0 || keys[row] >= groups) continue;
    for (int64_t column = 0; column < columns; ++column) {
      places.of[row * columns + column] = {keys[row] * columns + column, row};
    }
  }
  return places;
}

Places Locate(const Arrangement& input, const core::ByOffsets& by) {
  const int64_t segments = std::ssize(by.offsets) - 1;
  std::vector<int64_t> keys(input.shape.at(0), -1);
  for (int64_t i = 0; i < segments; ++i) {
    std::fill(keys.begin() + by.offsets[i], keys.begin() + by.offsets[i + 1], i);
  }
  return LocateRows(input.shape, 1, segments, keys);
}

Places Locate(const Arrangement& input, const core::ByKeys& by) {
  return LocateRows(input.shape, by.rank, by.groups, input.keys);
}

std::string List(std::span<const int64_t> values) {
  constexpr size_t kMostShown = 12;
  return absl::StrCat("[", absl::StrJoin(values.first(std::min(values.size(), kMostShown)), ", "),
                      values.size() > kMostShown ? ", ...]" : "]");
}

std::string Name(core::Whole /*by*/) { return "nothing"; }
std::string Name(const ByAxes& by) { return "axes " + List(by.axes); }
std::string Name(const ByBlock& by) { return absl::StrCat("blocks of ", by.size); }
std::string Name(const core::ByOffsets& by) { return "offsets " + List(by.offsets); }
std::string Name(const core::ByKeys& by) {
  return absl::StrCat(std::string(core::Info(by.dtype).name), " keys of rank ", by.rank, " below ",
                      by.groups);
}

Shape Matrix(int64_t rows, int64_t columns) {
  return columns == 1 ? Shape{rows} : Shape{rows, columns};
}

}  // namespace

int64_t Elements(const Shape& shape, int first) {
  return std::accumulate(shape.begin() + first, shape.end(), int64_t{1}, std::multiplies<>());
}

std::string Arrangement::Describe() const {
  return absl::StrCat("shape ", List(shape), " by ",
                      std::visit([](const auto& by) { return Name(by); }, grouping));
}

Arrangement Ungrouped(int64_t size) { return {{size}, core::Whole{}}; }

Arrangement Keyed(std::vector<int64_t> keys, int64_t groups, int64_t columns, DType dtype) {
  return {Matrix(std::ssize(keys), columns), core::ByKeys{.dtype = dtype, .groups = groups},
          std::move(keys)};
}

Arrangement Segmented(const std::vector<int64_t>& lengths, int64_t columns, int64_t margin) {
  std::vector<int64_t> offsets = {margin};
  for (const int64_t length : lengths) offsets.push_back(offsets.back() + length);
  return {Matrix(offsets.back() + margin, columns), core::ByOffsets{std::move(offsets)}};
}

std::vector<Arrangement> EachGrouping(int64_t groups, int64_t length, Random& random) {
  const int64_t folds = length % 2 == 0 ? 2 : length % 3 == 0 ? 3 : 1;
  std::vector<Arrangement> all = {{{groups, length}, ByAxes{{1}}},
                                  {{length, groups}, ByAxes{{0}}},
                                  {{folds, groups, length / folds}, ByAxes{{0, 2}}},
                                  {{groups * length}, ByBlock{length}}};
  for (const int64_t columns : {1, 2}) {
    const int64_t count = groups / columns;
    all.push_back(Segmented(std::vector(count, length), columns, 3));
    std::vector<int64_t> keys(count * length);
    for (int64_t row = 0; row < count * length; ++row) keys[row] = row % count;
    std::shuffle(keys.begin(), keys.end(), random);
    all.push_back(Keyed(std::move(keys), count, columns));
  }
  return all;
}

Membership::Membership(const Arrangement& arrangement) {
  const Places places =
      std::visit([&](const auto& by) { return Locate(arrangement, by); }, arrangement.grouping);
  result_shape_ = places.result_shape;
  // A counting sort by group.
  starts_.resize(groups() + 1);
  for (const Place& place : places.of) {
    if (place.group >= 0) ++starts_.at(place.group);
  }
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  members_.resize(starts_.back());
  for (int64_t index = std::ssize(places.of) - 1; index >= 0; --index) {
    const auto [group, position] = places.of[index];
    if (group >= 0) members_[--starts_[group]] = {index, position};
  }
}

void FillGroups(const Arrangement& arrangement, Sample& sample,
                const std::function<Sample(int64_t group, int64_t size)>& make) {
  const Membership membership(arrangement);
  for (int64_t group = 0; group < membership.groups(); ++group) {
    const std::span<const Member> members = membership[group];
    const Sample values = make(group, std::ssize(members));
    for (size_t i = 0; i < members.size(); ++i) {
      sample.a.patterns[members[i].index] = values.a.patterns.at(i);
      if (sample.b && values.b) sample.b->patterns[members[i].index] = values.b->patterns.at(i);
    }
  }
}

}  // namespace warpfold::test
