// Times the CPU back end, from data in memory to finalized results. Its baselines are NumPy's and
// PyTorch's sums, which run-benchmarks adds.
//
// usage: cpu_bench [ID-PREFIX...]

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bench/host_data.h"
#include "bench/measure.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/exact/long_sum.h"
#include "kernels/reducers/accumulator.h"
#include "kernels/reducers/device_chunk.h"
#include "kernels/reducers/plan.h"
#include "kernels/reducers/reducers.h"
#include "kernels/reducers/state.h"

namespace warpfold::bench {
namespace {

using core::Kind;

constexpr int kRepeats = 7;
constexpr int64_t kGiB = int64_t{1} << 30;
constexpr int kAllCores = 0;

struct Row {
  std::string_view id;
  std::vector<Op> ops;
  DType dtype;
  Content content = Content::kNormal;
  core::ReducerOptions options;
  int64_t count = int64_t{1} << 24;
  int threads = 1;
};

std::vector<Row> Rows() {
  const std::vector describe = {Op::kCount,        Op::kNanCount, Op::kInfCount,
                                Op::kCountNonzero, Op::kMin,      Op::kMax,
                                Op::kMean,         Op::kStd,      Op::kL2};
  const auto gibibyte = [](std::string_view id, DType dtype, int threads) {
    return Row{.id = id,
               .ops = {Op::kSum},
               .dtype = dtype,
               .count = kGiB / core::Info(dtype).bytes,
               .threads = threads};
  };
  return {
      gibibyte("cpu.sum.f32", DType::kF32, 1),
      gibibyte("cpu.sum.f64", DType::kF64, 1),
      gibibyte("cpu.cores.sum.f32", DType::kF32, kAllCores),
      {"cpu.16m.sum.f32", {Op::kSum}, DType::kF32},
      {"cpu.16m.sum.f32.heavy", {Op::kSum}, DType::kF32, Content::kHeavy},
      {"cpu.16m.sum.f32.wide", {Op::kSum}, DType::kF32, Content::kWide},
      {"cpu.16m.sum.f32.zeros", {Op::kSum}, DType::kF32, Content::kMostlyZeros},
      {"cpu.16m.sum.f32.nans", {Op::kSum}, DType::kF32, Content::kHalfNan},
      {"cpu.16m.sum.f32.skip", {Op::kSum}, DType::kF32, Content::kHalfNan, {NanPolicy::kSkip}},
      {"cpu.16m.sum.f64", {Op::kSum}, DType::kF64},
      {"cpu.16m.sum.f64.wide", {Op::kSum}, DType::kF64, Content::kWide},
      {"cpu.16m.sum.bf16", {Op::kSum}, DType::kBF16},
      {"cpu.16m.sum.f16", {Op::kSum}, DType::kF16},
      {"cpu.16m.mean.i8", {Op::kMean}, DType::kI8},
      {"cpu.16m.mean.i32", {Op::kMean}, DType::kI32},
      {"cpu.16m.mean.i64", {Op::kMean}, DType::kI64},
      {"cpu.16m.argmax.f32", {Op::kArgmax}, DType::kF32},
      {"cpu.16m.argmax.i64", {Op::kArgmax}, DType::kI64},
      {"cpu.16m.sse.f32", {Op::kSse}, DType::kF32},
      {"cpu.16m.sse.f64", {Op::kSse}, DType::kF64},
      {"cpu.16m.describe.f32", describe, DType::kF32},
      {"cpu.16m.describe.f32.nans", describe, DType::kF32, Content::kHalfNan},
      {"cpu.16m.describe.f64", describe, DType::kF64},
      {"cpu.16m.describe.i64", describe, DType::kI64},
  };
}

// The results for arrays that repeat `period`. Elements are taken one at a time, so this shares no
// loop with the back end's blocks.
std::vector<core::Result> Expected(const core::Plan& plan, const core::DeviceChunk& period,
                                   int64_t count) {
  const core::Layout& layout = plan.layout;
  std::vector<core::Word> words(layout.words);
  core::AllReducers::ForEach(layout.reducers, [&]<class R>(R) {
    const core::Slot slot = layout.slot(R::kId);
    core::Accumulator<R, core::LongSum<>> total{.sink = {{words.data()}, slot}};
    for (int64_t i = 0; i < period.count; ++i) {
      const core::Pair pair = LoadPair(layout, period, i);
      total.Add(pair.a, pair.b, i, layout.options);
    }
    if constexpr (R::kKind == Kind::kCounter) words[slot.offset] = total.count;
    if constexpr (R::kKind == Kind::kExtreme) total.extreme.MergeInto({&words[slot.offset]});
    if constexpr (R::kKind == Kind::kSum) total.sink.AddSpecials(total.specials);
  });
  core::State state(plan);
  for (int64_t done = 0; done < count; done += period.count) state.Merge(words);
  return OrDie(state.Finalize());
}

void Run(const Row& row) {
  const bool paired = core::Info(row.ops.front()).arrays == 2;
  const core::Plan plan = OrDie(core::MakePlan(
      {row.ops, row.dtype, paired ? std::optional(row.dtype) : std::nullopt, row.options}));
  const HostArray a(row.dtype, row.content, row.count, 1);
  std::optional<HostArray> second;
  const std::byte* const b =
      paired ? second.emplace(row.dtype, row.content, row.count, 2).data() : nullptr;
  const auto expected = Expected(plan, {a.data(), b, HostArray::kPeriod}, row.count);

  const auto backend = cpu::NewBackend({.threads = row.threads});
  const auto worker = OrDie(backend->NewWorker());
  const auto ours = [&] {
    core::State state(plan);
    const core::BatchItem task{.state = &state, .a = a.data(), .b = b, .count = row.count};
    OrDie(worker->ReduceBatch({&task, 1}));
    if (OrDie(state.Finalize()) != expected) Die(std::string(row.id) + ": a result is wrong");
  };
  Report(row.id, MeasureAlone(ours, kRepeats));
}

}  // namespace
}  // namespace warpfold::bench

int main(int argc, char** argv) {
  const warpfold::bench::Selection selection(argc, argv);
  for (const auto& row : warpfold::bench::Rows()) {
    if (selection.Has(row.id)) Run(row);
  }
}
