// Billions of elements. They are a short pattern, repeated, so that the oracle only weights it.

#include <algorithm>
#include <cmath>
#include <memory>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/kernels/conformance/harness.h"
#include "tests/kernels/oracle/repeated.h"

namespace warpfold::test {
namespace {

constexpr int64_t kBeyond32Bits = (int64_t{1} << 32) + 1;

// The GPU keeps an accumulator for each run of 16 binades. One of them ends with this binade.
constexpr int kRunTop = 3;

// Fills one accumulator as fast as can be: nearly all values lie at the top of its run, and the
// rest set its lowest bit.
Sample OneRun(DType dtype) {
  const Format format(dtype);
  Sample sample{"all ones in one run of binades", {dtype}};
  for (int i = 0; i < kPeriod; ++i) {
    sample.a.patterns.push_back(format.AllOnes(i % 50 == 7 ? kRunTop - 15 : kRunTop));
  }
  return sample;
}

// The top and the bottom of every run, with tiny values between them.
Sample EveryRun(DType dtype) {
  const Format format(dtype);
  // For f64, only as far as the squares stay finite.
  const int reach = std::min(format.high(), 480);
  Sample sample{"all ones in every run of binades", {dtype}};
  for (int i = 0; i < kPeriod; ++i) {
    const int top = 16 * (i / 3 % (reach / 8)) - reach + 16 + kRunTop;
    const uint64_t x = i % 3 == 2 ? 1 : format.AllOnes(i % 3 == 0 ? top : top - 15);
    sample.a.patterns.push_back(format.Negate(x));
  }
  return sample;
}

// Ordinary values, then the largest, the least and (if the type has one) a NaN.
Sample Tail(DType dtype) {
  const Format format(dtype);
  const uint64_t one = format.Encode(1.0);
  return {"tail",
          {dtype,
           {one, format.largest(), one, format.Negate(format.largest()), one, format.Encode(NAN)}}};
}

// The state of `times` copies of the elements of another, all at the same positions.
core::State Multiply(core::State unit, int64_t times) {
  core::State total(unit.plan());
  for (; times > 0; times /= 2) {
    if (times % 2 == 1) total.Merge(unit.words());
    unit.Merge(core::State(unit).words());
  }
  return total;
}

class Huge : public ConformanceTest {
 protected:
  bool Fits(int64_t bytes) const { return bytes < backend().info().memory_bytes / 4 * 3; }

  // A GPU thread empties its accumulators after at most 4096 additions, and a launch has up to
  // about 270,000 threads. A CPU thread's turn comes much sooner.
  void CheckDrains(DType dtype) {
    const int64_t bytes = core::Info(dtype).bytes;
    const int64_t on_device = bytes == 8 ? int64_t{5} << 28 : int64_t{1} << 31;
    const int64_t size = on_gpu() ? on_device : int64_t{1} << 22;
    if (on_gpu() && !Fits(size * bytes)) GTEST_SKIP() << "The GPU has too little memory";
    for (const Sample& pattern : {OneRun(dtype), EveryRun(dtype)}) {
      const Repeated repeated(pattern.a, size, {dtype});
      const auto buffer = backend().Upload(repeated.bytes()).value();
      // The second array is the first, 8 elements on, which keeps it aligned.
      Array shifted = pattern.a;
      std::ranges::rotate(shifted.patterns, shifted.patterns.begin() + 8);
      const Sample pair{pattern.recipe, pattern.a, shifted};
      const core::BatchItem task{.a = core::Data::OnDevice(buffer->data()),
                                 .count = (repeated.repeats() - 1) * kPeriod};
      CheckRepeats(pattern, task, {{Op::kSum}, {Op::kL1}, {Op::kSumsq}, {Op::kArgmax}, Describe()});
      core::BatchItem paired = task;
      paired.b = task.a + 8 * bytes;
      CheckRepeats(pair, paired, {{Op::kDot}, {Op::kSse}, {Op::kMae}, {Op::kCorr, Op::kSse}});
    }
  }

 private:
  void CheckRepeats(const Sample& pattern, core::BatchItem task, const OpSets& sets) {
    const int64_t repeats = task.count / kPeriod;
    Oracle oracle(pattern.a.dtype, {});
    pattern.AddTo(oracle, 0, kPeriod, 0, repeats);
    const PlacedSample once(backend(), pattern);
    const std::string label = absl::StrCat(pattern.recipe, "; ", task.count, " elements");
    for (const OpSet& ops : sets) {
      Reduction all(pattern, ops, {});
      core::State unit(all.plan);
      task.state = &all.state;
      RunTasks({{task, once.Task(unit, 0, kPeriod)}});
      Expect(all.state, oracle, label);
      // A late drain loses low bits, which the rounding of the results would hide.
      ExpectSameWords(all.state, Multiply(unit, repeats), label);
    }
  }
};
using HugeLaunch = Huge;
WARPFOLD_ON_EACH_BACKEND(Huge);
WARPFOLD_ON_THE_GPU(HugeLaunch);

TEST_P(Huge, DrainsF32) { CheckDrains(DType::kF32); }
TEST_P(Huge, DrainsF64) { CheckDrains(DType::kF64); }
TEST_P(Huge, DrainsBf16) { CheckDrains(DType::kBF16); }
TEST_P(Huge, DrainsF16) { CheckDrains(DType::kF16); }

TEST_P(Huge, MoreThan32BitsOfElementsInManyTasks) {
  const Sample piece = Draw({.generator = "normal", .a = DType::kF32, .size = (1 << 21) + 3});
  const Sample tail = Tail(DType::kF32);
  const PlacedSample placed(backend(), piece, kOnDevice);
  const PlacedSample placed_tail(backend(), tail);
  const int64_t repeats = kBeyond32Bits / piece.size() + 1;
  const int64_t end = repeats * piece.size();

  Oracle oracle(DType::kF32, {});
  piece.AddTo(oracle, 0, piece.size(), 0, repeats);
  Reduction reduction(piece, {Op::kCount, Op::kSum, Op::kMean, Op::kArgmin, Op::kArgmax}, {});
  std::vector<core::BatchItem> tasks;
  for (int64_t origin = 0; origin < end; origin += piece.size()) {
    tasks.push_back(placed.Task(reduction.state, 0, piece.size(), origin));
  }
  RunTasks(tasks);
  Expect(reduction.state, oracle, placed.label());
  for (int64_t i = 0; i < tail.size(); ++i) {
    RunTasks({{placed_tail.Task(reduction.state, i, i + 1, end)}});
    tail.AddTo(oracle, i, i + 1, end);
    Expect(reduction.state, oracle, absl::StrCat(placed.label(), "; tail element ", i));
  }
}

TEST_P(HugeLaunch, MoreThan32BitsOfElementsInOneTask) {
  if (!Fits(2 * kBeyond32Bits)) GTEST_SKIP() << "The GPU has too little memory";
  for (const DType dtype : {DType::kF8E5M2, DType::kBF16}) {
    const Sample pattern = Draw({.generator = "normal", .a = dtype, .size = kPeriod});
    const Sample tail = Tail(dtype);
    const Repeated repeated(pattern.a, kBeyond32Bits, tail.a);
    const auto buffer = backend().Upload(repeated.bytes()).value();
    const int64_t end = repeated.repeats() * kPeriod;
    for (const NanPolicy nan : kNanPolicies) {
      Oracle oracle(dtype, {.nan = nan});
      pattern.AddTo(oracle, 0, kPeriod, 0, repeated.repeats());
      tail.AddTo(oracle, 0, tail.size(), end);
      for (const OpSet& ops : OpSets{{Op::kSum}, {Op::kArgmin}, {Op::kArgmax}, Describe()}) {
        Reduction reduction(pattern, ops, oracle.options());
        RunTasks({{core::BatchItem{.state = &reduction.state,
                                   .a = core::Data::OnDevice(buffer->data()),
                                   .count = end + tail.size()}}});
        Expect(reduction.state, oracle, absl::StrCat(pattern.recipe, "; repeated to ", end));
      }
    }
  }
}

}  // namespace
}  // namespace warpfold::test
