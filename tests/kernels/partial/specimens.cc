#include "tests/kernels/partial/specimens.h"

#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

namespace warpfold::test {
namespace {

Request Plain(std::vector<Op> ops) {
  return {.query = {.ops = std::move(ops),
                    .a = DType::kF64,
                    .b = DType::kI16,
                    .order = {.bins = 4, .range = Range{-2, 6}}},
          .shape = {4, 3},
          .a = Pack<double>({1.5, -2.25, 0.1, 7, 3, -0.7, 1e-3, 5.5, 7, -9, 2, 4}),
          .b = Pack<int16_t>({1, -2, 0, 7, 300, -1, 0, 5, 8, -9, 2, -4})};
}

void AddGroupings(std::map<std::string, Request>& all) {
  const std::map<std::string, core::Grouping> groupings = {
      {"axes", ByAxes{{-2}}},
      {"block", ByBlock{5}},
      {"offsets", core::ByOffsets{{0, 2, 2, 3}}},
      {"keys", core::ByKeys{.dtype = DType::kU8, .rank = 1, .groups = 200}}};
  for (const auto& [name, grouping] : groupings) {
    Request& request = all["by-" + name] =
        Plain({Op::kSum, Op::kArgmax, Op::kHistogram, Op::kHistogramAbove});
    request.grouping = grouping;
    request.keys = Pack<uint8_t>({199, 0, 199, 2});
  }
}

void AddTypes(std::map<std::string, Request>& all) {
  for (const core::DTypeInfo& type : core::kDTypes) {
    Request& request = all["of-" + std::string(type.name)] =
        Plain({Op::kMean, Op::kMin, Op::kMax, Op::kProd});
    request.query.a = type.dtype;
    request.query.b.reset();
    request.a.resize(size_t{12} * type.bytes);
    for (size_t i = 0; i < request.a.size(); ++i) {  // Both signs, and no NaN in any type.
      request.a[i] = static_cast<char>(0x31 + i * 7 % 23 + (i / type.bytes % 3 == 1 ? 0x80 : 0));
    }
  }
}

void AddSpecialValues(std::map<std::string, Request>& all) {
  const double inf = INFINITY;
  for (const auto& [name, policy] : {std::pair{"propagate", NanPolicy::kPropagate},
                                     {"skip", NanPolicy::kSkip},
                                     {"error", NanPolicy::kError}}) {
    Request& request = all[std::string("nan-") + name] =
        Plain({Op::kNanCount, Op::kInfCount, Op::kSum, Op::kMin, Op::kProd, Op::kMaxAbsDiff});
    request.grouping = ByAxes{{1}};
    request.query.options.nan = policy;
    const double nan = policy == NanPolicy::kError ? 1 : NAN;
    request.a = Pack<double>({1e30, -0.0, 1e-30, inf, 1, 2, 3, -inf, 5e-324, 4, nan, 0});
  }
}

}  // namespace

std::map<std::string, Request> Specimens() {
  std::map<std::string, Request> all;
  for (const Op op : MergingOps(true)) all[std::string(core::Info(op).name)] = Plain({op});
  Request& everything = all["everything"] =
      Plain({Op::kCorr, Op::kCov, Op::kNanCount, Op::kInfCount, Op::kAny, Op::kProd, Op::kAbsmax,
             Op::kL1, Op::kSse, Op::kMae, Op::kMaxAbsDiff, Op::kMismatches, Op::kHistogramAbove,
             Op::kHistogramBelow, Op::kHistogram});
  everything.query.options = {.ddof = 1, .as_float = true, .rtol = 0.25, .atol = 0.5};
  AddGroupings(all);
  AddTypes(all);
  AddSpecialValues(all);
  return all;
}

}  // namespace warpfold::test
