// Which elements go together, by plain index arithmetic. Of kernels/ it uses only the descriptions
// of the groupings.

#ifndef WARPFOLD_TESTS_KERNELS_ORACLE_ARRANGEMENT_H_
#define WARPFOLD_TESTS_KERNELS_ORACLE_ARRANGEMENT_H_

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "kernels/plan/grouping.h"
#include "tests/kernels/oracle/generators.h"

namespace warpfold::test {

using Shape = std::vector<int64_t>;

// The product of the extents from axis `first` on.
int64_t Elements(const Shape& shape, int first = 0);

// A grouped input, without its values.
struct Arrangement {
  Shape shape;
  core::Grouping grouping;
  std::vector<int64_t> keys;  // In C order, if the grouping is by keys.

  int64_t size() const { return Elements(shape); }
  const core::ByKeys* by_keys() const { return std::get_if<core::ByKeys>(&grouping); }
  std::string Describe() const;
};

Arrangement Ungrouped(int64_t size);

// Row i of axis 0 has keys[i].
Arrangement Keyed(std::vector<int64_t> keys, int64_t groups, int64_t columns = 1,
                  DType dtype = DType::kI64);

// Segments of these lengths, with `margin` rows that none covers at each end.
Arrangement Segmented(const std::vector<int64_t>& lengths, int64_t columns = 1, int64_t margin = 0);

// Every kind of grouping, with an even number of groups that each have `length` elements.
std::vector<Arrangement> EachGrouping(int64_t groups, int64_t length, Random& random);

struct Member {
  int64_t index;     // In C order over the input.
  int64_t position;  // What argmin and argmax report for it.
};

// The groups of a valid arrangement.
class Membership {
 public:
  explicit Membership(const Arrangement& arrangement);

  const Shape& result_shape() const { return result_shape_; }
  int64_t groups() const { return Elements(result_shape_); }

  // In order of index, which is also that of position.
  std::span<const Member> operator[](int64_t group) const {
    return std::span(members_).subspan(starts_[group], starts_[group + 1] - starts_[group]);
  }

 private:
  Shape result_shape_;
  std::vector<int64_t> starts_;
  std::vector<Member> members_;
};

// Replaces the values of each group in `sample` with those that `make` returns for it.
void FillGroups(const Arrangement& arrangement, Sample& sample,
                const std::function<Sample(int64_t group, int64_t size)>& make);

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_KERNELS_ORACLE_ARRANGEMENT_H_
