// Data for the library's tests, and exact comparison of their results.

#ifndef WARPFOLD_TESTS_CLIENT_SAMPLES_H_
#define WARPFOLD_TESTS_CLIENT_SAMPLES_H_

#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <cstring>
#include <vector>

#include "absl/status/statusor.h"
#include "warpfold/result.h"

namespace warpfold::test {

using Doubles = std::vector<double>;
using Ints = std::vector<int64_t>;

// Whole numbers below `limit`, in no order. A plain loop sums them exactly.
template <typename T>
std::vector<T> Scattered(int64_t count, int64_t limit) {
  std::vector<T> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<T>((i * 7919 + i / 13) % limit);
  return values;
}

// Values of both signs over 100 binades, so that any rounding on the way shows. They repeat, so
// the least and the greatest are ties.
inline Doubles Rough(int64_t count) {
  Doubles values = Scattered<double>(count, 1001);
  for (double& x : values) x = std::ldexp(x - 500.3, static_cast<int>(x) * 37 % 100);
  return values;
}

template <typename T>
std::vector<T> ValuesOf(const Result& result) {
  return {result.values<T>().begin(), result.values<T>().end()};
}

inline bool SameBits(const ArrayView& a, const ArrayView& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() &&
         (a.bytes().empty() ||
          std::memcmp(a.bytes().data(), b.bytes().data(), a.bytes().size()) == 0);
}

// Whether both succeeded, with the same results bit for bit.
inline testing::AssertionResult SameResults(const absl::StatusOr<Reply>& got,
                                            const absl::StatusOr<Reply>& expected) {
  if (!got.ok() || !expected.ok()) {
    return testing::AssertionFailure() << got.status() << " and " << expected.status();
  }
  if (got->results.empty() || got->results.size() != expected->results.size()) {
    return testing::AssertionFailure() << "got " << got->results.size() << " results";
  }
  for (size_t i = 0; i < got->results.size(); ++i) {
    const Result& result = got->results[i];
    bool same = SameBits(result.view(), expected->results[i].view());
    for (size_t j = 0; same && j < result.size(); ++j) {
      const Result& other = expected->results[i];
      same = result.is_null(j) == other.is_null(j) &&
             (result.dtype() == DType::kF64 || result.value(j) == other.value(j));
    }
    if (!same) return testing::AssertionFailure() << Name(result.op()) << " differs";
  }
  return testing::AssertionSuccess();
}

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_CLIENT_SAMPLES_H_
