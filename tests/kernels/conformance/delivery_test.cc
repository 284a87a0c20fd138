// The same bits however the data arrives: at any length and alignment, in any order, pieces or
// batch.

#include <algorithm>
#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/cuda/runtime/cuda_backend.h"
#include "tests/kernels/conformance/harness.h"

namespace warpfold::test {
namespace {

// -1, 0 and +1 around each power of two, and around some odd multiples of those.
std::set<int64_t> BoundarySizes(int64_t most) {
  std::set<int64_t> sizes;
  for (int64_t power = 1; power <= most; power *= 2) {
    for (const int64_t multiple : {1, 3, 5, 33}) {
      const int64_t size = power * multiple;
      if (multiple == 1 || size <= most / 8) sizes.insert({size - 1, size, size + 1});
    }
  }
  return sizes;
}

class Delivery : public ConformanceTest {
 protected:
  Sample DrawSame(std::string_view generator, DType dtype, bool paired, int64_t size) {
    return Draw({.generator = generator,
                 .a = dtype,
                 .b = paired ? std::optional(dtype) : std::nullopt,
                 .size = size});
  }

  // Reduces the first n elements for each n, in a run of its own. The oracle makes one pass.
  void CheckPrefixes(const Sample& sample, const std::set<int64_t>& sizes, const OpSets& sets) {
    const PlacedSample host(backend(), sample);
    const PlacedSample device(backend(), sample, kOnDevice);
    std::vector<const PlacedSample*> places = {&host};
    if (on_gpu()) places.push_back(&device);  // On the CPU the two are the same.
    Oracle oracle(sample.a.dtype, {});
    int64_t done = 0;
    for (const int64_t size : sizes) {
      sample.AddTo(oracle, done, size);
      done = size;
      for (const OpSet& ops : sets) {
        for (const PlacedSample* placed : places) {
          Reduction reduction(sample, ops, {});
          RunTasks({{placed->Task(reduction.state, 0, size)}});
          Expect(reduction.state, oracle, absl::StrCat(placed->label(), "; the first ", size));
        }
      }
    }
  }

  // Tasks that cover the sample in random order. Some are empty; none exceeds `longest`.
  std::vector<core::BatchItem> Cut(const PlacedSample& placed, core::State& state, int64_t size,
                                   int64_t longest) {
    std::vector<core::BatchItem> tasks;
    for (int64_t begin = 0; begin < size;) {
      const int64_t length = Between(random(), 0, longest >> (4 * Between(random(), 0, 2)));
      const int64_t end = std::min(begin + length, size);
      tasks.push_back(placed.Task(state, begin, end));
      begin = end;
    }
    std::shuffle(tasks.begin(), tasks.end(), random());
    return tasks;
  }

  // Runs unrelated requests together, and each again by itself. Returns the batch's figures.
  core::BatchStats CheckBatch(int requests, int64_t longest) {
    std::deque<Sample> samples;
    std::deque<PlacedSample> places;
    std::deque<Reduction> reductions;
    std::vector<core::BatchItem> tasks;
    for (int i = 0; i < requests; ++i) {
      Recipe recipe{AnyOf(Generators()), AnyOf(core::kDTypes).dtype};
      if (i % 3 == 0) recipe.b = i % 2 == 0 ? recipe.a : AnyOf(core::kDTypes).dtype;
      if (i % 10 != 0) recipe.size = Between(random(), 1, longest >> (3 * (i % 4)));
      const Sample& sample = samples.emplace_back(Draw(recipe));
      const Placement unaligned{.a_offset = i % 7, .b_offset = i % 5};
      places.emplace_back(backend(), sample, i % 11 == 1 ? kOnDevice : unaligned);
      reductions.emplace_back(sample, AnyOf(AllSets(recipe.b.has_value())),
                              core::ReducerOptions{.nan = AnyOf(kNanPolicies), .ddof = i % 2});
      tasks.push_back(places.back().Task(reductions.back().state, 0, sample.size()));
    }
    const core::BatchStats stats = RunTasks(tasks);
    for (int i = 0; i < requests; ++i) {
      const std::string label = absl::StrCat(places[i].label(), "; request ", i, " of a batch");
      Oracle oracle(samples[i].a.dtype, reductions[i].plan.layout.options);
      samples[i].AddTo(oracle, 0, samples[i].size());
      Expect(reductions[i].state, oracle, label);
      core::State alone(reductions[i].plan);
      RunTasks({{places[i].Task(alone, 0, samples[i].size())}});
      ExpectSameWords(reductions[i].state, alone, label);
    }
    return stats;
  }
};
using LargeDelivery = Delivery;
using LargeStaging = Delivery;
WARPFOLD_ON_EACH_BACKEND(Delivery);
WARPFOLD_ON_EACH_BACKEND(LargeDelivery);
WARPFOLD_ON_THE_GPU(LargeStaging);

TEST_P(Delivery, SmallRequestsShareOneLaunch) {
  EXPECT_EQ(CheckBatch(300, 1024).launches, on_gpu() ? 1 : 0);
}

TEST_P(Delivery, NoTasks) { EXPECT_EQ(RunTasks({}).launches, 0); }

TEST_P(Delivery, OperationsShareOneCopyOfTheData) {
  const Sample sample = DrawSame("normal", DType::kF32, true, 2 * kTunedSize);
  const PlacedSample placed(backend(), sample);
  Reduction reduction(sample, Everything(true), {});
  const core::BatchStats stats = RunTasks({{placed.Task(reduction.state, 0, sample.size())}});
  EXPECT_EQ(stats.staged_bytes, on_gpu() ? sample.size() * 2 * 4 : 0);
}

TEST_P(Delivery, UnalignedStarts) {
  for (const DType dtype : kTunedTypes) {
    const int bytes = core::Info(dtype).bytes;
    Check(DrawSame("heavy", dtype, false, kTunedSize + 21), {{Op::kSum}, {Op::kArgmax}}, {},
          {{Memory::kHost, 1}, {Memory::kDevice, bytes}});
    Check(DrawSame("heavy", dtype, true, kTunedSize + 21), {{Op::kSse}}, {},
          {{Memory::kDevice, bytes, bytes}, {Memory::kDevice, 0, bytes}});
  }
}

TEST_P(Delivery, PositionsCountFromTheOrigin) {
  constexpr int64_t kOrigin = (int64_t{1} << 40) + 12345;
  for (const DType dtype : {DType::kF8E5M2, DType::kBF16, DType::kF32, DType::kF64}) {
    for (const bool paired : {false, true}) {
      const Sample sample = DrawSame("few NaN", dtype, paired, kTunedSize + 7);
      const PlacedSample placed(backend(), sample);
      for (const NanPolicy nan : kNanPolicies) {
        Oracle oracle(dtype, {.nan = nan});
        sample.AddTo(oracle, 0, sample.size(), kOrigin);
        const OpSet ops = paired ? OpSet{Op::kArgmaxAbsDiff} : OpSet{Op::kArgmin, Op::kArgmax};
        Reduction reduction(sample, ops, oracle.options());
        RunTasks({{placed.Task(reduction.state, 0, sample.size(), kOrigin)}});
        Expect(reduction.state, oracle, placed.label());
      }
    }
  }
}

TEST_P(LargeDelivery, BatchesOfAnySize) {
  CheckBatch(3000, 1024);
  CheckBatch(200, 300'000);
}

TEST_P(LargeDelivery, EveryAlignment) {
  for (const DType dtype :
       {DType::kF32, DType::kF64, DType::kBF16, DType::kF16, DType::kI8, DType::kU64}) {
    const int bytes = core::Info(dtype).bytes;
    std::vector<Placement> single;
    std::vector<Placement> pairs;
    for (int offset = 0; offset <= 16; ++offset) {
      single.push_back({Memory::kHost, offset});
      pairs.push_back({Memory::kHost, offset, (3 * offset + 1) % 16});
      if (offset % bytes != 0) continue;
      single.push_back({Memory::kDevice, offset});
      pairs.push_back({Memory::kDevice, offset, offset});
      pairs.push_back({Memory::kDevice, offset, (3 * offset + bytes) % 16});
    }
    for (const int64_t size : {int64_t{5}, kTunedSize + 1, kTunedSize + 27}) {
      // The extremes of sorted data lie in the unaligned head and tail.
      Check(DrawSame("descending", dtype, false, size), MainSets(false), {}, single);
      Check(DrawSame("normal", dtype, false, size), {{Op::kSum}, Describe()}, {}, single);
      Check(DrawSame("normal", dtype, true, size), MainSets(true), {}, pairs);
    }
  }
}

TEST_P(LargeDelivery, SizesAroundEveryBoundary) {
  constexpr int64_t kMost = int64_t{1} << 17;
  for (const DType dtype :
       {DType::kF32, DType::kF64, DType::kBF16, DType::kF16, DType::kI8, DType::kI32}) {
    const std::set<int64_t> sizes = BoundarySizes(kMost);
    CheckPrefixes(DrawSame("normal", dtype, false, kMost + 1), sizes, MainSets(false));
    CheckPrefixes(DrawSame("normal", dtype, true, kMost + 1), sizes, MainSets(true));
    CheckPrefixes(DrawSame("ascending", dtype, false, kMost + 1), sizes, {{Op::kArgmax}});
  }
}

TEST_P(LargeDelivery, SizesUpToTheStagingBuffer) {
  for (const DType dtype : {DType::kF32, DType::kF64, DType::kBF16, DType::kF16, DType::kI8}) {
    const int64_t staged = cuda::BackendOptions{}.staging_bytes / core::Info(dtype).bytes;
    const int64_t most = std::max(staged, int64_t{1} << 21);
    const OpSets sets = on_gpu() ? MainSets(false) : OpSets{{Op::kSum, Op::kArgmax}};
    CheckPrefixes(DrawSame("normal", dtype, false, most + 1), BoundarySizes(most), sets);
    if (!core::IsFloat(dtype)) continue;
    CheckPrefixes(DrawSame("normal", dtype, true, staged / 2 + 1), BoundarySizes(staged / 2),
                  {{Op::kSse}});
  }
}

// The smallest staging buffer cuts every task, and every batch, many times.
TEST_P(LargeStaging, TheSmallestBuffer) {
  const auto small = cuda::NewBackend({.staging_bytes = cuda::kMinStagingBytes}).value();
  const auto worker = small->NewWorker().value();
  for (const auto& type : core::kDTypes) {
    const Sample sample =
        Draw({"wide", type.dtype, AnyOf(core::kDTypes).dtype, Relation::kIndependent, 150'001});
    const PlacedSample placed(*small, sample, {.a_offset = 3});
    Oracle oracle(type.dtype, {.as_float = true});
    sample.AddTo(oracle, 0, sample.size());
    for (const int64_t longest : {int64_t{1000}, 4 * sample.size()}) {
      Reduction reduction(sample, Everything(true), oracle.options());
      const auto stats = worker->ReduceBatch(Cut(placed, reduction.state, sample.size(), longest));
      ASSERT_TRUE(stats.ok()) << stats.status();
      Expect(reduction.state, oracle, placed.label());
    }
  }
}

TEST_P(LargeDelivery, ShuffledElements) {
  // Positions move with the elements; no other result may.
  OpSet ops = Everything(true);
  std::erase_if(ops, [](Op op) { return core::Info(op).name.starts_with("arg"); });
  for (const DType dtype : kTunedTypes) {
    for (const std::string_view generator : {"cancelling wide", "ascending", "outlier"}) {
      Sample sample = DrawSame(generator, dtype, true, 2 * kTunedSize);
      Oracle oracle(dtype, {});
      sample.AddTo(oracle, 0, sample.size());
      for (int round = 0; round < 3 && sample.b; ++round) {
        const uint64_t seed = random()();
        std::shuffle(sample.a.patterns.begin(), sample.a.patterns.end(), Random(seed));
        std::shuffle(sample.b->patterns.begin(), sample.b->patterns.end(), Random(seed));
        const Sample single{sample.recipe, sample.a};
        for (const auto& [input, set] : {std::pair<const Sample&, OpSet>(single, {Op::kSum}),
                                         {single, Describe()},
                                         {sample, {Op::kSse}},
                                         {sample, ops}}) {
          const PlacedSample placed(backend(), input);
          Reduction reduction(input, set, {});
          RunTasks({{placed.Task(reduction.state, 0, input.size())}});
          Expect(reduction.state, oracle, absl::StrCat(placed.label(), "; shuffle ", round));
        }
      }
    }
  }
}

// On the GPU the whole array takes a tuned kernel and its pieces the generic one, so this also
// holds each tuned kernel to the last bit of the exact sums.
TEST_P(LargeDelivery, AnyPiecesGiveTheSameState) {
  for (const DType dtype : kTunedTypes) {
    for (const std::string_view generator : Generators()) {
      for (const bool paired : {false, true}) {
        const Sample sample = DrawSame(generator, dtype, paired, kTunedSize + 999);
        const PlacedSample placed(backend(), sample, paired ? kOnDevice : Placement{});
        for (const OpSet& ops : MainSets(paired)) {
          Reduction whole(sample, ops, {.nan = NanPolicy::kSkip});
          RunTasks({{placed.Task(whole.state, 0, sample.size())}});
          core::State pieces(whole.plan);
          RunTasks(Cut(placed, pieces, sample.size(), 5000));
          ExpectSameWords(whole.state, pieces, placed.label() + "; whole and in pieces");
        }
      }
    }
  }
}

TEST_P(LargeDelivery, LanesOnSeveralThreadsMergeInAnyOrder) {
  constexpr size_t kThreads = 4;
  std::vector<std::unique_ptr<core::Worker>> workers(kThreads);
  for (auto& worker : workers) worker = backend().NewWorker().value();
  for (const DType dtype : {DType::kF32, DType::kF64, DType::kF16, DType::kI64}) {
    for (const bool paired : {false, true}) {
      const Sample sample = DrawSame(paired ? "few NaN" : "heavy", dtype, paired, 400'000);
      const PlacedSample placed(backend(), sample);
      Oracle oracle(dtype, {.nan = AnyOf(kNanPolicies), .as_float = true});
      sample.AddTo(oracle, 0, sample.size());
      for (const OpSet& ops : MainSets(paired)) {
        Reduction total(sample, ops, oracle.options());
        std::vector<core::BatchItem> tasks =
            Cut(placed, total.state, sample.size(), 3 * kTunedSize);
        std::deque<core::State> states(tasks.size(), total.state);
        for (size_t i = 0; i < tasks.size(); ++i) tasks[i].state = &states[i];
        std::vector<std::jthread> threads;
        threads.reserve(kThreads);
        for (size_t t = 0; t < kThreads; ++t) {
          threads.emplace_back([&, t] {
            for (size_t i = t; i < tasks.size(); i += kThreads) {
              EXPECT_EQ(workers[t]->ReduceBatch({&tasks[i], 1}).status(), absl::OkStatus());
            }
          });
        }
        threads.clear();
        // A random tree of merges.
        for (; states.size() > 1; states.pop_back()) {
          states[Between(random(), 0, std::ssize(states) - 2)].Merge(states.back().words());
        }
        Expect(states.front(), oracle, placed.label() + "; merged from several workers");
      }
    }
  }
}

}  // namespace
}  // namespace warpfold::test
