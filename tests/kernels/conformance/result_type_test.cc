// Results of each narrow type, nulls and a repeated b, against the oracle.

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <vector>

#include "tests/kernels/conformance/order/order_harness.h"

namespace warpfold::test {
namespace {

constexpr std::array kNarrowTypes = {DType::kF32, DType::kBF16, DType::kF16};

class ResultTypes : public OrderTest {
 protected:
  // The doubles around which a type's rounding turns: midpoints among its subnormals, its ordinary
  // values and its largest, where the value below is even and where it is odd.
  static std::vector<double> Midpoints(DType dtype) {
    const Format format(dtype);
    const int bits = format.precision();
    std::vector<double> points;
    for (const int unit : {format.low(), 1 - bits, format.high() - bits}) {
      for (const double units :
           {std::ldexp(1, bits - 1), std::ldexp(1, bits) - 2, std::ldexp(1, bits) - 1}) {
        points.push_back(std::ldexp(units + 0.5, unit));
      }
    }
    for (const double units : {0.5, 1.5, 2.5}) points.push_back(std::ldexp(units, format.low()));
    return points;
  }
};

TEST_P(ResultTypes, EveryOperationAndGrouping) {
  for (const DType to : kNarrowTypes) {
    for (const Arrangement& input : GroupingsAndWhole(GeneratorGroups(), 6)) {
      const Sample sample =
          DrawGroups(input, {.a = AnyOf(core::kDTypes).dtype, .b = AnyOf(core::kDTypes).dtype});
      const core::ReducerOptions options{
          .nan = AnyOf(kNanPolicies), .as_float = true, .result_dtype = to};
      Check(input, sample, {Everything(true) + OrderOps()}, options, {}, AnyOrder());
    }
  }
}

// Each group is a midpoint, and a nudge that is far too small for a double to keep.
TEST_P(ResultTypes, TiesSubnormalsAndOverflow) {
  for (const DType to : kNarrowTypes) {
    std::vector<double> values;
    std::vector<double> doubled;  // Whose mean and median are the sum of the values.
    std::vector<double> others;
    for (const double point : Midpoints(to)) {
      for (const double sign : {1.0, -1.0}) {
        for (const double nudge : {0.0, 0x1p-80, -0x1p-80, 0x1p-600, -0x1p-600}) {
          values.insert(values.end(), {sign * point, nudge * point});
          doubled.insert(doubled.end(), {2 * sign * point, nudge * point});
          others.insert(others.end(), {nudge * point, nudge * point});
        }
      }
    }
    const Arrangement rows{{std::ssize(values) / 2, 2}, ByAxes{{1}}};
    std::vector<int64_t> keys(values.size());
    for (size_t i = 0; i < keys.size(); ++i) keys[i] = static_cast<int64_t>(i / 2);
    for (const std::vector<double>& listed : {values, doubled}) {
      Sample sample = Listed(DType::kF64, listed);
      sample.b = Listed(DType::kF64, others).a;
      for (const Arrangement& input : {rows, Keyed(keys, rows.shape[0])}) {
        Check(input, sample, {{Op::kSum}, Everything(true) + OrderOps()}, {.result_dtype = to}, {},
              {.q = {0, 0.5, 1}, .k = 2});
      }
      for (size_t i = 0; i < listed.size(); i += 2 * Between(random(), 1, 6)) {
        Check(Ungrouped(2), Listed(DType::kF64, {listed[i], listed[i + 1]}),
              {{Op::kSum, Op::kMean, Op::kL2, Op::kMedian}}, {.result_dtype = to}, {kResident});
      }
    }
  }
}

// A double is too short for these, and would round each to a tie.
TEST_P(ResultTypes, LargeIntegers) {
  for (const DType to : {DType::kF32, DType::kBF16}) {
    const uint64_t tie = (uint64_t{1} << 62) + (uint64_t{1} << (62 - Format(to).precision()));
    const Sample sample{.a = {DType::kI64, {tie - 1, tie, tie + 1, 0 - tie - 1, tie + 1, tie - 1}},
                        .b = Array{DType::kI64, {0, 0, 0, 0, 1, 0 - uint64_t{2}}}};
    Check({{6, 1}, ByAxes{{1}}}, sample, {Everything(true) + OpSet{Op::kMedian}},
          {.as_float = true, .result_dtype = to});
  }
}

TEST_P(ResultTypes, LongRowsOfFloats) {
  for (const DType to : kNarrowTypes) {
    const Arrangement rows{{GeneratorGroups(), 512}, ByAxes{{1}}};
    Check(rows, DrawGroups(rows, {.a = to}), {{Op::kSum}, {Op::kStd}}, {.result_dtype = to});
    const Sample pair =
        Draw({.generator = AnyOf(Generators()), .a = to, .b = to, .size = kTunedSize + 77});
    Check(Ungrouped(pair.size()), pair, {Everything(true)}, {.result_dtype = to});
  }
}

WARPFOLD_ON_EACH_BACKEND(ResultTypes);

using Operands = OrderTest;

// The library's runs find the axes along which b repeats, and give it no memory for them.
TEST_P(Operands, RepeatedB) {
  for (int round = 0; round < 6; ++round) {
    for (const Arrangement& input : GroupingsAndWhole(4, 6)) {
      Sample sample =
          DrawGroups(input, {.a = AnyOf(core::kDTypes).dtype, .b = AnyOf(core::kDTypes).dtype});
      std::vector<uint64_t>& b = sample.b->patterns;
      for (int axis = 0; axis < std::ssize(input.shape); ++axis) {
        if (Between(random(), 0, 2) == 0) continue;
        const int64_t step = Elements(input.shape, axis + 1);
        for (int64_t i = 0; i < sample.size(); ++i)
          b[i] = b[i - i / step % input.shape[axis] * step];
      }
      if (round % 2 == 1) sample = Filtered(input, sample);
      Check(input, sample, {{Op::kDot}, {Op::kWeightedMean}, Everything(true)}, {}, {kResident});
    }
  }
}

TEST_P(Operands, WeightsThatCancelOrAreNotFinite) {
  const std::vector<double> kinds = {0, 1, -1, 3, 0x1p-1074, 0x1p1023, INFINITY, -INFINITY, NAN};
  std::vector<double> values;
  std::vector<double> weights;
  for (const double value : kinds) {
    for (const double first : kinds) {
      for (const double second : kinds) {
        values.insert(values.end(), {value, 2});
        weights.insert(weights.end(), {first, second});
      }
    }
  }
  Sample sample = Listed(DType::kF64, values);
  sample.b = Listed(DType::kF64, weights).a;
  for (const NanPolicy nan : {NanPolicy::kPropagate, NanPolicy::kSkip}) {
    Check({{sample.size() / 2, 2}, ByAxes{{1}}}, sample, {{Op::kWeightedMean}}, {.nan = nan});
  }
}

WARPFOLD_ON_EACH_BACKEND(Operands);

}  // namespace
}  // namespace warpfold::test
