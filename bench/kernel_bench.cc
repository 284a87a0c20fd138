// Times reductions of data in GPU memory, up to finalized results, against CUB's inexact sum of as
// many bytes.
//
// usage: kernel_bench [ID-PREFIX...]

#include <algorithm>
#include <cstdio>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bench/measure.h"
#include "bench/planned.h"
#include "bench/workbench.h"

namespace warpfold::bench {
namespace {

using compute::Role;

constexpr int kRepeats = 21;

struct Filter {
  DType dtype;
  Bound min;
};

struct Row {
  std::string_view id;
  std::vector<Op> ops;
  DType dtype;
  Spread spread = Spread::kNormal;
  Options options;
  std::optional<DType> b;  // If the operations take two arrays, the default is `dtype`.
  std::optional<Filter> where;
  int64_t start = 0;  // The elements to leave out, which moves the first off its alignment.
};

std::vector<Row> Rows() {
  const std::vector describe = {Op::kCount,        Op::kNanCount, Op::kInfCount,
                                Op::kCountNonzero, Op::kMin,      Op::kMax,
                                Op::kMean,         Op::kStd,      Op::kL2};
  const std::vector compare = {Op::kMaxAbsDiff, Op::kArgmaxAbsDiff, Op::kRmse, Op::kCosine,
                               Op::kMismatches};
  const Filter mask{.dtype = DType::kBool};
  const Filter range{.dtype = DType::kI64, .min = int64_t{0}};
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
      {"mean.f32.sorted", {Op::kMean}, DType::kF32, Spread::kSorted},
      {"mean.f32.sparse", {Op::kMean}, DType::kF32, Spread::kSparse},
      {"mean.f32.nans", {Op::kMean}, DType::kF32, Spread::kHalfNan, {NanPolicy::kSkip}},
      {.id = "mean.f32.unaligned", .ops = {Op::kMean}, .dtype = DType::kF32, .start = 1},
      {.id = "mean.f32.masked", .ops = {Op::kMean}, .dtype = DType::kF32, .where = mask},
      {.id = "mean.f64.ranged", .ops = {Op::kMean}, .dtype = DType::kF64, .where = range},
      {"mean.f8e4m3", {Op::kMean}, DType::kF8E4M3},
      {"mean.bool", {Op::kMean}, DType::kBool},
      {"mean.i8", {Op::kMean}, DType::kI8},
      {"mean.i16", {Op::kMean}, DType::kI16},
      {"mean.i32", {Op::kMean}, DType::kI32},
      {"mean.i64", {Op::kMean}, DType::kI64},
      {"prod.f32", {Op::kProd}, DType::kF32},
      {"argmax.f32.sorted", {Op::kArgmax}, DType::kF32, Spread::kSorted},
      {"argmax.f32", {Op::kArgmax}, DType::kF32},
      {"sse.f32", {Op::kSse}, DType::kF32},
      {"sse.f32.small", {Op::kSse}, DType::kF32, Spread::kSmall},
      {"sse.f64", {Op::kSse}, DType::kF64},
      {"sse.f64.heavy", {Op::kSse}, DType::kF64, Spread::kHeavy},
      {.id = "sse.f32.bf16", .ops = {Op::kSse}, .dtype = DType::kF32, .b = DType::kBF16},
      {.id = "sse.f64.f32", .ops = {Op::kSse}, .dtype = DType::kF64, .b = DType::kF32},
      {"compare.f32", compare, DType::kF32},
      {.id = "compare.f32.bf16", .ops = compare, .dtype = DType::kF32, .b = DType::kBF16},
      {"describe.f32", describe, DType::kF32},
      {"describe.f32.heavy", describe, DType::kF32, Spread::kHeavy},
      {"describe.f32.wide", describe, DType::kF32, Spread::kWide},
      {"describe.f32.nans", describe, DType::kF32, Spread::kHalfNan, {NanPolicy::kSkip}},
      {"describe.f32.sorted", describe, DType::kF32, Spread::kSorted},
      {"describe.f32.sparse", describe, DType::kF32, Spread::kSparse},
      {.id = "describe.f32.masked", .ops = describe, .dtype = DType::kF32, .where = mask},
      {"describe.f64", describe, DType::kF64},
      {"describe.f16", describe, DType::kF16},
      {"describe.f8e4m3", describe, DType::kF8E4M3},
      {"describe.i32", describe, DType::kI32},
      {"describe.i64", describe, DType::kI64},
      {"describe.bf16", describe, DType::kBF16},
  };
}

void Run(const Row& row, Workbench& bench) {
  std::optional<DType> b;
  if (core::Info(row.ops.front()).arrays == 2) b = row.b.value_or(row.dtype);
  const int64_t count =
      (row.id.starts_with("sum.") ? 4 * kGiB : kGiB) / core::Info(row.dtype).bytes;
  bench.Generate(row.dtype, row.spread, count);
  const int64_t b_offset = b ? bench.Append(*b, row.spread, count) : 0;
  const int64_t filter_offset =
      row.where ? bench.Append(row.where->dtype, Spread::kNormal, count) : 0;
  const Shape shape = {count - row.start};
  const auto request_on = [&](const Side& side) {
    compute::Request request{
        .ops = row.ops,
        .operands = {{Role::kA, side.At(row.start * core::Info(row.dtype).bytes, row.dtype),
                      shape}},
        .options = row.options,
        .device = side.device};
    if (b) request.operands.push_back({Role::kB, side.At(b_offset, *b), shape});
    if (row.where) {
      request.operands.push_back(
          {Role::kFilter, side.At(filter_offset, row.where->dtype), shape, {}, row.where->min});
    }
    return request;
  };
  absl::StatusOr<Timing> timing = MeasureChecked(
      request_on(bench.gpu()), request_on(bench.cpu()), [&] { bench.RunBaseline(); }, kRepeats);
  if (timing.ok() && (row.id.starts_with("sum.f32") || row.id.starts_with("sum.f64"))) {
    if (const absl::Status usable = bench.RunReproducibleSum(); usable.ok()) {
      timing->peers["CUB, reproducible"] =
          MeasureAlone([&] { OrDie(bench.RunReproducibleSum()); }, kRepeats).ms;
    } else if (row.spread == Spread::kNormal) {
      std::fprintf(stderr, "A peer is skipped: %s\n", usable.ToString().c_str());
    }
  }
  Report(row.id, timing);
}

// A sum of f32. Beyond a GiB the data repeats, so that the host need not hold it all.
void RunSize(const std::string& id, int64_t bytes, Workbench& bench) {
  constexpr int64_t kFloat = sizeof(float);
  const absl::StatusOr<cuda::DeviceMemory> all = cuda::AllocateDevice(0, bytes);
  if (!all.ok()) {
    std::fprintf(stderr, "%s is left out: %s\n", id.c_str(), all.status().ToString().c_str());
    return;
  }
  const int64_t period = std::min(bytes, kGiB);
  bench.Generate(DType::kF32, Spread::kNormal, period / kFloat);

  for (int64_t done = 0; done < bytes; done += period) {
    OrDie(cuda::Check(cudaMemcpy(all->get() + done, bench.gpu().data, period, cudaMemcpyDefault),
                      "repeat the data"));
  }
  OrDie(cuda::Check(cudaDeviceSynchronize(), "repeat the data"));
  const compute::Request on_gpu{
      .ops = {Op::kSum}, .operands = {{Role::kA, {all->get(), DType::kF32}, {bytes / kFloat}}}};
  // The sum of all the copies is the product of one copy with their number.
  const int64_t copies = bytes / period;
  const auto factor = static_cast<float>(copies);
  const compute::Request on_cpu{
      .ops = {Op::kDot},
      .operands = {{Role::kA, bench.cpu().At(0, DType::kF32), {period / kFloat}},
                   {Role::kB, &factor, {1}}},
      .device = bench.cpu().device};
  Report(id,
         MeasureChecked(on_gpu, on_cpu, [&] { bench.RunBaseline(all->get(), bytes); }, kRepeats));
}

void RunSizes(const Selection& selection, Workbench& bench) {
  int64_t unit = 1;
  for (const char* name : {"KiB", "MiB", "GiB"}) {
    unit *= 1024;
    for (const int units : {1, 4, 32, 128}) {
      const std::string id = "size." + std::to_string(units) + name;
      if (units * unit <= 32 * kGiB && selection.Has(id)) RunSize(id, units * unit, bench);
    }
  }
}

}  // namespace
}  // namespace warpfold::bench

int main(int argc, char** argv) {
  const warpfold::bench::Selection selection(argc, argv);
  warpfold::bench::Workbench bench;
  for (const auto& row : warpfold::bench::Rows()) {
    if (selection.Has(row.id)) Run(row, bench);
  }
  warpfold::bench::RunSizes(selection, bench);
  return warpfold::bench::ExitStatus();
}
