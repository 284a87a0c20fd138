// Times grouped reductions of data in GPU memory, from the plan to finalized results in GPU memory.
// The baseline is CUB's inexact sum of as many bytes, or for keys, a racy scatter-add.
//
// usage: group_bench [ID-PREFIX...]

#include <cmath>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "bench/measure.h"
#include "bench/workbench.h"
#include "kernels/core/grouped_reduction.h"

namespace warpfold::bench {
namespace {

using core::DType;
using core::Op;

constexpr int kRepeats = 11;
constexpr int64_t kFloats = kGiB / sizeof(float);
constexpr int64_t kKeyed = int64_t{1} << 26;

struct Row {
  std::string_view id;
  Op op;
  std::vector<int64_t> shape;
  core::Grouping grouping;
  DType dtype = DType::kF32;
  Spread spread = Spread::kNormal;
};

// Lengths from 0 to 2^24, where k - 1 has a probability that falls as k^-1.5. Four in ten are 0 or
// 1, and half of the elements lie in segments of millions.
core::ByOffsets ZipfOffsets(int64_t rows) {
  std::mt19937_64 random(1);  // NOLINT(cert-*): the same segments in every run.
  std::uniform_real_distribution<double> uniform(0x1p-12, 1);
  core::ByOffsets by{{0}};
  while (by.offsets.back() < rows) {
    const auto length = static_cast<int64_t>(std::pow(uniform(random), -2)) - 1;
    by.offsets.push_back(std::min(by.offsets.back() + length, rows));
  }
  return by;
}

std::vector<Row> Rows() {
  const core::ByAxes rows{{1}};
  const core::ByAxes columns{{0}};
  const auto keys = [](int64_t groups) { return core::ByKeys{DType::kI32, 1, groups}; };
  return {
      {"any_zero.block512", Op::kAnyZero, {kFloats}, core::ByBlock{512}},
      {"rows.8", Op::kSum, {kFloats / 8, 8}, rows},
      {"rows.64", Op::kSum, {kFloats / 64, 64}, rows},
      {"rows.512", Op::kSum, {kFloats / 512, 512}, rows},
      {"rows.512.f64", Op::kSum, {kFloats / 1024, 512}, rows, DType::kF64},
      {"rows.512.bf16", Op::kSum, {kFloats / 256, 512}, rows, DType::kBF16},
      {"rows.huge", Op::kSum, {16, kFloats / 16}, rows},
      {"rows.var.512", Op::kVar, {kFloats / 512, 512}, rows},
      {"rows.argmax.512", Op::kArgmax, {kFloats / 512, 512}, rows},
      {"columns.4", Op::kSum, {kFloats / 4, 4}, columns},
      {"columns.512", Op::kSum, {kFloats / 512, 512}, columns},
      {"columns.short", Op::kSum, {64, kFloats / 64}, columns},
      {"channels.64", Op::kSum, {kFloats / 64 / 1024, 64, 1024}, core::ByAxes{{0, 2}}},
      {"segments.skewed", Op::kSum, {kFloats}, ZipfOffsets(kFloats)},
      {"keys.16", Op::kSum, {kKeyed}, keys(16)},
      {"keys.4096", Op::kSum, {kKeyed}, keys(4096)},
      {"keys.argmax.4096", Op::kArgmax, {kKeyed}, keys(4096)},
      {"keys.4m", Op::kSum, {kKeyed}, keys(1 << 22)},
      {"keys.4m.heavy", Op::kSum, {kKeyed}, keys(1 << 22), DType::kF32, Spread::kHeavy},
      {"keys.4m.f64", Op::kSum, {kKeyed}, keys(1 << 22), DType::kF64},
  };
}

void Run(const Row& row, Workbench& bench) {
  int64_t count = 1;
  for (const int64_t extent : row.shape) count *= extent;
  bench.Generate(row.dtype, row.spread, count * Info(row.dtype).bytes);
  const auto* const keys = std::get_if<core::ByKeys>(&row.grouping);
  if (keys != nullptr) bench.GenerateKeys(static_cast<int32_t>(keys->groups));

  core::MemoryBudget budget(16 * kGiB);
  const auto reduce = [&](const Side& side) {
    auto reduction = OrDie(core::GroupedReduction::Create(
        *side.backend, budget,
        OrDie(core::GroupedPlan::Make({{row.op}, row.dtype}, row.shape, row.grouping))));
    OrDie(reduction->Add(*side.lane, {.a = side.data,
                                      .keys = side.data + Workbench::kKeysOffset,
                                      .count = count,
                                      .memory = core::Memory::kDevice}));
    OrDie(reduction->Finish(*side.lane));
    return reduction;
  };
  const auto results = [&](const Side& side) {
    const auto reduction = reduce(side);
    std::vector<uint64_t> values(reduction->plan().Groups(count));
    std::vector<core::Verdict> verdicts(values.size());
    OrDie(reduction->Read(*side.lane, row.op, 0, values, verdicts));
    return std::pair(std::move(values), std::move(verdicts));
  };
  if (results(bench.gpu()) != results(bench.cpu())) {
    Die(std::string(row.id) + ": the back ends disagree");
  }
  const auto baseline = [&] { keys != nullptr ? bench.RunScatterBaseline() : bench.RunBaseline(); };
  Report(row.id, Measure([&] { reduce(bench.gpu()); }, baseline, kRepeats));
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
