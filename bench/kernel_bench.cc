// Times reductions of data in GPU memory, up to finalized results, against CUB's inexact sum of as
// many bytes.
//
// usage: kernel_bench [ID-PREFIX...]

#include <string>
#include <string_view>
#include <vector>

#include "bench/measure.h"
#include "bench/workbench.h"
#include "kernels/core/plan.h"
#include "kernels/core/state.h"

namespace warpfold::bench {
namespace {

using core::DType;
using core::Op;

constexpr int kRepeats = 21;

struct Row {
  std::string_view id;
  std::vector<Op> ops;
  DType dtype;
  Spread spread = Spread::kNormal;
  core::Options options;
};

std::vector<Row> Rows() {
  const std::vector describe = {Op::kCount,        Op::kNanCount, Op::kInfCount,
                                Op::kCountNonzero, Op::kMin,      Op::kMax,
                                Op::kMean,         Op::kStd,      Op::kL2};
  const std::vector compare = {Op::kMaxAbsDiff, Op::kArgmaxAbsDiff, Op::kRmse, Op::kCosine,
                               Op::kMismatches};
  return {
      {"sum.f32", {Op::kSum}, DType::kF32},
      {"sum.f32.heavy", {Op::kSum}, DType::kF32, Spread::kHeavy},
      {"sum.f32.wide", {Op::kSum}, DType::kF32, Spread::kWide},
      {"sum.f64", {Op::kSum}, DType::kF64},
      {"sum.f64.heavy", {Op::kSum}, DType::kF64, Spread::kHeavy},
      {"sum.f64.wide", {Op::kSum}, DType::kF64, Spread::kWide},
      {"sum.bf16", {Op::kSum}, DType::kBF16},
      {"sum.bf16.small", {Op::kSum}, DType::kBF16, Spread::kSmall},
      {"sum.f16", {Op::kSum}, DType::kF16},
      {"mean.i8", {Op::kMean}, DType::kI8},
      {"mean.i32", {Op::kMean}, DType::kI32},
      {"mean.i64", {Op::kMean}, DType::kI64},
      {"argmax.f32", {Op::kArgmax}, DType::kF32},
      {"sse.f32", {Op::kSse}, DType::kF32},
      {"sse.f32.small", {Op::kSse}, DType::kF32, Spread::kSmall},
      {"sse.f64", {Op::kSse}, DType::kF64},
      {"compare.f32", compare, DType::kF32},
      {"describe.f32", describe, DType::kF32},
      {"describe.f32.heavy", describe, DType::kF32, Spread::kHeavy},
      {"describe.f32.wide", describe, DType::kF32, Spread::kWide},
      {"describe.f32.nans", describe, DType::kF32, Spread::kHalfNan, {core::NanPolicy::kSkip}},
      {"describe.f64", describe, DType::kF64},
      {"describe.bf16", describe, DType::kBF16},
  };
}

void Run(const Row& row, Workbench& bench) {
  const bool paired = Info(row.ops.front()).arrays == 2;
  const int64_t array_bytes = row.id.starts_with("sum.") ? 4 * kGiB : kGiB;
  bench.Generate(row.dtype, row.spread, paired ? 2 * array_bytes : array_bytes);
  const core::Plan plan = OrDie(core::MakePlan(
      {row.ops, row.dtype, paired ? std::optional(row.dtype) : std::nullopt, row.options}));

  const auto reduce = [&](const Side& side) {
    core::State state(plan);
    const core::Task task{.state = &state,
                          .a = side.At(0),
                          .b = paired ? side.At(array_bytes) : core::Data(),
                          .count = array_bytes / Info(row.dtype).bytes};
    OrDie(side.lane->Run({&task, 1}));
    return OrDie(state.Finalize());
  };
  const std::vector<core::Result> expected = reduce(bench.cpu());
  const auto ours = [&] {
    if (reduce(bench.gpu()) != expected) Die(std::string(row.id) + ": the back ends disagree");
  };
  Report(row.id, Measure(ours, [&] { bench.RunBaseline(); }, kRepeats));
}

}  // namespace
}  // namespace warpfold::bench

int main(int argc, char** argv) {
  const warpfold::bench::Selection selection(argc, argv);
  warpfold::bench::Workbench bench;
  for (const auto& row : warpfold::bench::Rows()) {
    if (selection.Has(row.id)) Run(row, bench);
  }
}
