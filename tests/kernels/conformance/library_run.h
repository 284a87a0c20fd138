// Reduces a sample through the library's public header. Each run draws how: the strides of each
// operand, the form of the filter, the kind of call, and where its scratch and its fault go.

#ifndef WARPFOLD_TESTS_KERNELS_CONFORMANCE_LIBRARY_RUN_H_
#define WARPFOLD_TESTS_KERNELS_CONFORMANCE_LIBRARY_RUN_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "tests/kernels/conformance/strided.h"
#include "tests/kernels/oracle/order_oracle.h"

namespace warpfold::test {

class LibraryRun {
 public:
  LibraryRun(core::Backend& backend, const Arrangement& input, const Sample& sample,
             const core::Query& query, Random& random);

  // The plan's, the run's, or that of the fault that the run reported.
  const absl::Status& status() const { return status_; }
  // What was drawn, for failure messages.
  const std::string& label() const { return label_; }

  // Says what is wrong with the results, or nothing. The arguments are as in CompareResults().
  std::string Compare(const Shape& groups, const std::function<Expected(Op, int64_t)>& expected);

 private:
  bool OneIn(int64_t odds) { return Between(random_, 1, odds) == 1; }
  compute::Operand& AddOperand(compute::Role role, const Array& array, const Shape& shape,
                               bool bits = false);
  void AddMasks(Filter filter, const Shape& shape);
  void AddGrouping(const Arrangement& input);
  compute::Context NewContext(const compute::Plan& plan, compute::Plan::Use use);
  absl::Status Run();
  absl::Status RunInChunks(const compute::Plan& plan, const compute::Context& context);

  LibraryMemory memory_;
  Random& random_;
  const core::OrderOptions order_;
  bool may_scramble_;
  std::deque<StridedArray> arrays_;
  compute::Request request_;
  std::vector<compute::Output> outputs_;
  std::vector<Shape> shapes_;
  const uint8_t* guard_ = nullptr;  // Follows the scratch.
  std::vector<uint8_t> guarded_;    // What it held before the run.
  absl::Status status_;
  std::string label_ = "through the library";
};

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_KERNELS_CONFORMANCE_LIBRARY_RUN_H_
