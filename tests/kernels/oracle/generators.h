// Seeded data that is hard to reduce exactly.

#ifndef WARPFOLD_TESTS_KERNELS_ORACLE_GENERATORS_H_
#define WARPFOLD_TESTS_KERNELS_ORACLE_GENERATORS_H_

#include <array>
#include <cstdint>
#include <optional>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/reducers/plan.h"
#include "kernels/types/dtypes.h"
#include "tests/kernels/oracle/oracle.h"

namespace warpfold::test {

using Random = std::mt19937_64;

// Uniform in [least, most].
int64_t Between(Random& random, int64_t least, int64_t most);

struct Array {
  DType dtype;
  std::vector<uint64_t> patterns;  // The bits of each element.

  // Writes the elements as they lie in memory.
  void Store(std::byte* out) const;
};

struct Filter {
  core::Where where;
  std::vector<uint64_t> patterns;  // One for each row.

  // For an index into the input.
  bool Keeps(int64_t index) const;
  std::string Describe() const;
};

// The input of one reduction.
struct Sample {
  std::string recipe;  // How it was made, for failure messages.
  Array a;
  std::optional<Array> b;
  std::optional<Filter> filter;

  int64_t size() const { return std::ssize(a.patterns); }

  // Whether the filter keeps an element, and the policy does not skip it.
  bool TakesPart(int64_t index, NanPolicy nan) const;

  // Adds what the filter keeps of elements [begin, end), each `weight` times, with the first of the
  // sample at `origin`.
  void AddTo(Oracle& oracle, int64_t begin, int64_t end, int64_t origin = 0,
             int64_t weight = 1) const;
};

// How the second array follows from the first.
enum class Relation : uint8_t {
  kIndependent,  // Another draw from the same generator.
  kNearlyEqual,  // Converted, and some elements moved by a few units in the last place.
  kMagnitude,    // |a|, so that the products cancel where the values do.
};
inline constexpr std::array kRelations = {Relation::kIndependent, Relation::kNearlyEqual,
                                          Relation::kMagnitude};

struct Recipe {
  std::string_view generator;  // One of Generators().
  DType a;
  std::optional<DType> b;
  Relation relation = Relation::kIndependent;
  int64_t size = 0;
};

// Each serves every type. Where a type lacks NaN or infinity, it has its largest value instead.
std::span<const std::string_view> Generators();

Sample Generate(const Recipe& recipe, uint64_t seed);

// These values, as Format::Encode() rounds them.
Sample Listed(DType dtype, const std::vector<double>& values);

// It has random values, with or without bounds, and keeps about two rows in three.
Filter AnyFilter(DType dtype, int64_t rows, int64_t columns, Random& random);

// The patterns of the elements nearest to a value, on both sides.
std::vector<uint64_t> Around(DType dtype, double value);

// ±0, ±the least, ±1, ±the largest, ±infinity and ±NaN, as far as the type has them.
std::vector<uint64_t> Landmarks(DType dtype);

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_KERNELS_ORACLE_GENERATORS_H_
