// Keys out of range, in rows that a filter drops.

#include <array>
#include <limits>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/kernels/conformance/order/order_harness.h"

namespace warpfold::test {
namespace {

constexpr int64_t kGroups = 5;

// Each set reaches the keys in its own way: by states, a sort, a sweep, and a second reduction.
OpSets EachWay() {
  return {{Op::kCount, Op::kMean, Op::kArgmax},
          {Op::kMedian, Op::kTopk},
          {Op::kHistogram},
          {Op::kLogsumexp}};
}

const core::OrderOptions kOrder = {.k = 2, .bins = 3, .range = {{-1, 1}}};

class Padding : public OrderTest {
 protected:
  struct Padded {
    Arrangement input;
    Sample sample;
  };

  // About a third of the rows are padding. The filter has `parts` values for each row, and also
  // drops some parts of the other rows.
  Padded Pad(int64_t rows, int64_t columns, int64_t parts, DType values, DType key_type) {
    using Limits = std::numeric_limits<int64_t>;
    const bool wide = core::Info(key_type).bytes == 8;
    const std::array<int64_t, 4> bad = {-1, kGroups, wide ? Limits::min() : -128,
                                        wide ? Limits::max() : 127};
    std::vector<int64_t> keys = AnyKeys(rows, kGroups);
    Filter filter{.where = {.columns = columns / parts}};
    for (int64_t& key : keys) {
      const bool padding = Between(random(), 0, 2) == 0;
      if (padding) key = AnyOf(bad);
      for (int64_t part = 0; part < parts; ++part) {
        filter.patterns.push_back(padding || Between(random(), 0, 4) == 0 ? 0 : 1);
      }
    }
    Padded padded{Keyed(keys, kGroups, columns, key_type),
                  Values("normal", values, rows * columns)};
    padded.sample.filter = filter;
    return padded;
  }

  Feeds EachFeed(const Arrangement& input) {
    return {kResident,
            kGather,
            {.memory = Memory::kReader},
            {.memory = AnyMemories(), .longest = input.size() / 3 + 1, .open = true}};
  }

  // The padding before `row` is no fault, but that row is, once its last part is kept.
  void CheckKeptKeyIsNamed(Padded& padded, int64_t row, int64_t parts) {
    padded.input.keys[row] = 77;
    padded.sample.filter.value().patterns.at((row + 1) * parts - 1) = 1;
    for (const Feed& feed : EachFeed(padded.input)) {
      for (const OpSet& ops : EachWay()) {
        const core::Query query = QueryFor(padded.sample, ops, {}, kOrder);
        EXPECT_EQ(Reduce(padded.input, padded.sample, query, feed).status(),
                  absl::InvalidArgumentError(absl::StrCat("the key at position ", row,
                                                          " is 77, which is outside [0, 5)")));
      }
    }
  }

  void CheckRows(int64_t rows, int64_t columns, int64_t parts, DType values, DType key_type) {
    Padded padded = Pad(rows, columns, parts, values, key_type);
    Check(padded.input, padded.sample, EachWay(), {}, EachFeed(padded.input), kOrder);
    CheckKeptKeyIsNamed(padded, Between(random(), rows / 4, rows / 2), parts);
  }
};
WARPFOLD_ON_EACH_BACKEND(Padding);

TEST_P(Padding, OnlyAKeptRowNeedsAGoodKey) {
  for (const DType values : kKernelTypes) {
    CheckRows(60, 1, 1, values, AnyOf(kKeyTypes));
    CheckRows(60, 4, 1, values, AnyOf(kKeyTypes));
    CheckRows(60, 4, 2, values, AnyOf(kKeyTypes));
  }
}

// The GPU reads these keys by a loop of their own, where they fill a tile.
TEST_P(Padding, InLongRunsOfTheUsualKeys) {
  for (const DType keys : {DType::kI32, DType::kI64}) CheckRows(20'000, 1, 1, DType::kF32, keys);
}

TEST_P(Padding, OneValueOfTheFilterMayDropSeveralKeys) {
  const Arrangement input{{3, 2, 2}, core::ByKeys{.rank = 2, .groups = 2}, {0, 1, -1, 9, 1, 1}};
  Sample sample = Values("normal", DType::kF64, input.size());
  sample.filter = {{.columns = 4}, {1, 0, 1}};
  Check(input, sample, EachWay(), {}, EachFeed(input), kOrder);
}

TEST_P(Padding, MayBeAllThereIs) {
  for (const int64_t groups : {0, 2}) {
    const Arrangement input = Keyed({-1, -1, -1}, groups);
    Sample sample = Values("normal", DType::kF32, input.size());
    sample.filter = {{}, {0, 0, 0}};
    Check(input, sample, EachWay(), {}, EachFeed(input), kOrder);
  }
}

}  // namespace
}  // namespace warpfold::test
