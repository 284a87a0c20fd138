// Times grouped reductions and order statistics of data in GPU memory, up to finalized
// results: on the host for a whole array, and in GPU memory for groups. The baseline is CUB's
// inexact sum of as many bytes, or for keys, a racy scatter-add.
//
// usage: group_bench [ID-PREFIX...]

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "bench/measure.h"
#include "bench/planned.h"
#include "bench/workbench.h"

namespace warpfold::bench {
namespace {

using compute::Role;

constexpr int kRepeats = 11;
constexpr int64_t kFloats = kGiB / sizeof(float);
constexpr int64_t kKeyed = int64_t{1} << 26;
constexpr int64_t kTetrahedra = int64_t{1} << 22;
constexpr int32_t kGridSide = 90;  // In nodes. The cubes between them hold just over kTetrahedra.
constexpr int32_t kNodes = kGridSide * kGridSide * kGridSide;

struct Offsets {
  std::vector<int64_t> offsets;
};

struct Keys {
  int rank;
  int64_t groups;
  bool constant = false;  // Whether the plan sorts them, before the timing.
};

struct Row {
  std::string_view id;
  std::vector<Op> ops;
  std::vector<int64_t> shape;
  std::variant<std::monostate, ByAxes, ByBlock, Offsets, Keys> grouping;
  DType dtype = DType::kF32;
  Spread spread = Spread::kNormal;
  Options options;
  KeySpread key_spread = KeySpread::kEven;
  bool masked = false;    // Whether a filter keeps a random half of the elements.
  bool gathered = false;  // Whether the baseline first adds in shared memory.
};

// Lengths from 0 to 2^24, where k - 1 has a probability that falls as k^-1.5. Four in ten are 0 or
// 1, and half of the elements lie in segments of millions.
Offsets ZipfOffsets(int64_t rows) {
  std::mt19937_64 random(1);  // NOLINT(cert-*): the same segments in every run.
  std::uniform_real_distribution<double> uniform(0x1p-12, 1);
  Offsets by{{0}};
  while (by.offsets.back() < rows) {
    const auto length = static_cast<int64_t>(std::pow(uniform(random), -2)) - 1;
    by.offsets.push_back(std::min(by.offsets.back() + length, rows));
  }
  return by;
}

// The four nodes of each tetrahedron. A cube has six: one for each order in which a path from its
// first corner to its last can take the axes.
std::vector<int32_t> MeshKeys() {
  constexpr int32_t kCubes = kGridSide - 1;
  std::array<int32_t, 3> steps = {1, kGridSide, kGridSide * kGridSide};
  std::vector<int32_t> keys;
  for (int32_t i = 0; i < kTetrahedra; ++i) {
    const int32_t cube = i / 6;
    keys.push_back(cube % kCubes +
                   (cube / kCubes % kCubes + cube / kCubes / kCubes * kGridSide) * kGridSide);
    for (const int32_t step : steps) keys.push_back(keys.back() + step);
    std::ranges::next_permutation(steps);
  }
  return keys;
}

std::vector<Row> Rows() {
  const ByAxes rows{{1}};
  const ByAxes columns{{0}};
  const auto keys = [](int64_t groups) { return Keys{1, groups}; };
  const auto whole = [](std::string_view id, std::vector<Op> ops, Options options = {},
                        Spread spread = Spread::kNormal) {
    return Row{.id = id,
               .ops = std::move(ops),
               .shape = {kFloats},
               .grouping = std::monostate{},
               .spread = spread,
               .options = std::move(options)};
  };
  const std::vector histogram = {Op::kHistogram, Op::kHistogramEdges, Op::kHistogramBelow,
                                 Op::kHistogramAbove};
  const Options bins{.bins = 256, .range = Range{-4, 4}};
  return {
      {"any_zero.block512", {Op::kAnyZero}, {kFloats}, ByBlock{512}},
      {"rows.8", {Op::kSum}, {kFloats / 8, 8}, rows},
      {"rows.64", {Op::kSum}, {kFloats / 64, 64}, rows},
      {"rows.512", {Op::kSum}, {kFloats / 512, 512}, rows},
      {"rows.512.f64", {Op::kSum}, {kFloats / 1024, 512}, rows, DType::kF64},
      {"rows.512.bf16", {Op::kSum}, {kFloats / 256, 512}, rows, DType::kBF16},
      {"rows.512.i8", {Op::kSum}, {kFloats / 128, 512}, rows, DType::kI8},
      {"rows.512.i64", {Op::kMean}, {kFloats / 1024, 512}, rows, DType::kI64},
      {"rows.512.heavy", {Op::kSum}, {kFloats / 512, 512}, rows, DType::kF32, Spread::kHeavy},
      {"rows.512.nans", {Op::kSum}, {kFloats / 512, 512}, rows, DType::kF32, Spread::kHalfNan},
      {.id = "rows.512.masked",
       .ops = {Op::kSum},
       .shape = {kFloats / 512, 512},
       .grouping = rows,
       .masked = true},
      {"rows.huge", {Op::kSum}, {16, kFloats / 16}, rows},
      {"rows.var.512", {Op::kVar}, {kFloats / 512, 512}, rows},
      {"rows.argmax.512", {Op::kArgmax}, {kFloats / 512, 512}, rows},
      {"rows.median.512", {Op::kMedian}, {kFloats / 512 / 64, 512}, rows},
      {"rows.logsumexp.512", {Op::kLogsumexp}, {kFloats / 512 / 8, 512}, rows},
      {"columns.4", {Op::kSum}, {kFloats / 4, 4}, columns},
      {"columns.512", {Op::kSum}, {kFloats / 512, 512}, columns},
      {"columns.512.heavy", {Op::kSum}, {kFloats / 512, 512}, columns, DType::kF32, Spread::kHeavy},
      {"columns.var.512", {Op::kVar}, {kFloats / 512, 512}, columns},
      {"columns.short", {Op::kSum}, {64, kFloats / 64}, columns},
      {"channels.64", {Op::kSum}, {kFloats / 64 / 1024, 64, 1024}, ByAxes{{0, 2}}},
      {"segments.skewed", {Op::kSum}, {kFloats}, ZipfOffsets(kFloats)},
      {"keys.16", {Op::kSum}, {kKeyed}, keys(16)},
      {.id = "keys.16.shared",
       .ops = {Op::kSum},
       .shape = {kKeyed},
       .grouping = keys(16),
       .gathered = true},
      {"keys.4096", {Op::kSum}, {kKeyed}, keys(4096)},
      {.id = "keys.4096.shared",
       .ops = {Op::kSum},
       .shape = {kKeyed},
       .grouping = keys(4096),
       .gathered = true},
      {"keys.4096.i64", {Op::kMean}, {kKeyed}, keys(4096), DType::kI64},
      {.id = "keys.4096.masked",
       .ops = {Op::kSum},
       .shape = {kKeyed},
       .grouping = keys(4096),
       .masked = true},
      {"keys.var.4096", {Op::kVar}, {kKeyed}, keys(4096)},
      {"keys.argmax.4096", {Op::kArgmax}, {kKeyed}, keys(4096)},
      {"keys.argmax.4096.sorted",
       {Op::kArgmax},
       {kKeyed},
       keys(4096),
       DType::kF32,
       Spread::kSorted},
      {"keys.4m", {Op::kSum}, {kKeyed}, keys(1 << 22)},
      {"keys.4m.heavy", {Op::kSum}, {kKeyed}, keys(1 << 22), DType::kF32, Spread::kHeavy},
      {"keys.4m.f64", {Op::kSum}, {kKeyed}, keys(1 << 22), DType::kF64},
      {.id = "keys.4m.sorted",
       .ops = {Op::kSum},
       .shape = {kKeyed},
       .grouping = keys(1 << 22),
       .key_spread = KeySpread::kSorted},
      {.id = "keys.4m.zipf",
       .ops = {Op::kSum},
       .shape = {kKeyed},
       .grouping = keys(1 << 22),
       .key_spread = KeySpread::kZipf},
      {"keys.mesh", {Op::kSum}, {kTetrahedra, 4, 3}, Keys{2, kNodes, true}, DType::kF64},
      {"keys.mesh.sorting", {Op::kSum}, {kTetrahedra, 4, 3}, Keys{2, kNodes}, DType::kF64},
      whole("median.f32", {Op::kMedian}),
      whole("median.f32.sorted", {Op::kMedian}, {}, Spread::kSorted),
      whole("median.f32.sparse", {Op::kMedian}, {}, Spread::kSparse),
      whole("histogram.f32", histogram, bins),
      whole("histogram.f32.sorted", histogram, bins, Spread::kSorted),
      whole("histogram.f32.sparse", histogram, bins, Spread::kSparse),
      whole("topk.f32", {Op::kTopk, Op::kArgtopk}, {.k = 100}),
      whole("topk.f32.sorted", {Op::kTopk, Op::kArgtopk}, {.k = 100}, Spread::kSorted),
      whole("logsumexp.f32", {Op::kLogsumexp}),
      whole("logsumexp.f32.heavy", {Op::kLogsumexp}, {}, Spread::kHeavy),
  };
}

void Run(const Row& row, Workbench& bench) {
  int64_t count = 1;
  for (const int64_t extent : row.shape) count *= extent;
  bench.Generate(row.dtype, row.spread, count);
  const int64_t mask_offset = row.masked ? bench.Append(DType::kBool, Spread::kNormal, count) : 0;
  const auto* const offsets = std::get_if<Offsets>(&row.grouping);
  const int64_t offsets_at = offsets != nullptr ? bench.Append(offsets->offsets) : 0;
  const auto* const keys = std::get_if<Keys>(&row.grouping);
  if (row.id.starts_with("keys.mesh")) {
    bench.SetKeys(MeshKeys(), kNodes);
  } else if (keys != nullptr) {
    bench.GenerateKeys(static_cast<int32_t>(keys->groups), row.key_spread);
  }

  const auto request_on = [&](const Side& side) {
    compute::Request request{.ops = row.ops,
                             .operands = {{Role::kA, side.At(0, row.dtype), row.shape}},
                             .options = row.options,
                             .device = side.device};
    std::vector<compute::Operand>& operands = request.operands;
    if (row.masked)
      operands.push_back({Role::kFilter, side.At(mask_offset, DType::kBool), row.shape});
    if (const auto* const by = std::get_if<ByAxes>(&row.grouping)) request.axes = by->axes;
    if (const auto* const by = std::get_if<ByBlock>(&row.grouping)) request.block = by->size;
    if (offsets != nullptr) {
      operands.push_back(
          {Role::kOffsets, side.At(offsets_at, DType::kI64), {std::ssize(offsets->offsets)}});
    }
    if (keys != nullptr) {
      operands.push_back({.role = Role::kKeys,
                          .data = side.At(Workbench::kKeysOffset, DType::kI32),
                          .shape = Shape(row.shape.begin(), row.shape.begin() + keys->rank),
                          .constant = keys->constant && side.device.cuda});
      request.groups = keys->groups;
    }
    return request;
  };
  const auto baseline = [&] {
    if (keys == nullptr) return bench.RunBaseline();
    return row.gathered ? bench.RunGatheredBaseline() : bench.RunScatterBaseline();
  };
  Report(row.id,
         MeasureChecked(request_on(bench.gpu()), request_on(bench.cpu()), baseline, kRepeats));
}

}  // namespace
}  // namespace warpfold::bench

int main(int argc, char** argv) {
  const warpfold::bench::Selection selection(argc, argv);
  warpfold::bench::Workbench bench;
  for (const auto& row : warpfold::bench::Rows()) {
    if (selection.Has(row.id)) Run(row, bench);
  }
  return warpfold::bench::ExitStatus();
}
