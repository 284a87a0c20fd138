// What the library promises about CUDA's streams, graphs and memory.

#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <cmath>
#include <latch>
#include <numeric>
#include <thread>
#include <vector>

#include "kernels/cuda/runtime/handles.h"
#include "tests/kernels/compute/fixture.h"

namespace warpfold::test {
namespace {

using compute::Plan;
using compute::Request;
using compute::Role;
using ::testing::Each;

constexpr int64_t kRows = 20'000;
constexpr int64_t kColumns = 4;

class Streams : public LibraryTest {
 protected:
  struct Case {
    Request request;
    Plan plan;
    std::vector<compute::Input> inputs;
    double* results;
    compute::Context context;

    absl::Status Run() const { return plan.Run(inputs, {results}, context); }
  };

  void Fill(float value) {
    const std::vector<float> values(kRows * kColumns, value);
    if (x_ == nullptr) x_ = memory().New<float>(values.size());
    ASSERT_EQ(cudaMemcpy(x_, values.data(), values.size() * sizeof(float), cudaMemcpyDefault),
              cudaSuccess);
    ASSERT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  }

  // Every way in which a run that does not wait can go, each with one operation on x.
  std::vector<Case> Cases(cudaStream_t stream) {
    std::vector<int32_t> numbers(kRows);
    for (int32_t row = 0; row < kRows; ++row) numbers[row] = row % 100;
    const compute::Operand a{Role::kA, x_, {kRows, kColumns}};
    const compute::Operand keys{Role::kKeys, memory().Copy(numbers), {kRows}};
    compute::Operand constant = keys;
    constant.constant = true;
    const compute::Operand offsets{Role::kOffsets, memory().Copy<int64_t>({0, 3, kRows}), {3}};
    const compute::Operand valid{
        Role::kValidity,
        compute::Input::Bits(memory().Copy(std::vector<uint8_t>(kRows, 0x7f))),
        {kRows}};
    std::vector<Case> cases;
    for (const Op op : {Op::kMean, Op::kLogsumexp}) {
      for (const Request& request : std::vector<Request>{
               {.ops = {op}, .operands = {a}},
               {.ops = {op}, .operands = {a}, .options = {.nan = NanPolicy::kError}},
               {.ops = {op}, .operands = {{Role::kA, x_, {kColumns, kRows}, {1, kColumns}}}},
               {.ops = {op}, .operands = {a, valid}, .axes = {{0}}},
               {.ops = {op}, .operands = {a}, .axes = {{1}}},
               {.ops = {op}, .operands = {a}, .block = 5000},
               {.ops = {op}, .operands = {a, keys}, .groups = 100},
               {.ops = {op}, .operands = {a, constant}},
               {.ops = {op}, .operands = {a, offsets}}}) {
        const Plan plan = Plan::Make(request, stream).value();
        EXPECT_FALSE(plan.waits());
        Case& added =
            cases.emplace_back(Case{request,
                                    plan,
                                    {},
                                    memory().New<double>(plan.result_count(op)),
                                    {stream, memory().New<char>(plan.scratch_bytes()),
                                     plan.scratch_bytes(), memory().Copy(std::vector<Fault>(1))}});
        for (const compute::Operand& operand : request.operands)
          added.inputs.push_back(operand.data);
      }
    }
    return cases;
  }

  std::vector<double> Results(const Case& one) {
    EXPECT_EQ(cudaStreamSynchronize(one.context.stream), cudaSuccess);
    return memory().Read(one.results, one.plan.result_count(one.request.ops[0]));
  }

  float* x_ = nullptr;
};

TEST_P(Streams, ACapturedGraphReplaysWithNewData) {
  const cuda::Stream stream = cuda::NewStream(0).value();
  Fill(0);
  std::vector<Case> cases = Cases(stream.get());
  cases[0].context.scratch = nullptr;  // The graph then allocates for it.
  cudaGraph_t graph = nullptr;
  ASSERT_EQ(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeGlobal), cudaSuccess);
  for (const Case& one : cases) EXPECT_THAT(one.Run(), IsOk());
  ASSERT_EQ(cudaStreamEndCapture(stream.get(), &graph), cudaSuccess);
  cudaGraphExec_t replay = nullptr;
  ASSERT_EQ(cudaGraphInstantiateWithFlags(&replay, graph, 0), cudaSuccess);

  for (const float value : {1.5F, -40.25F}) {
    Fill(value);
    ASSERT_EQ(cudaGraphLaunch(replay, stream.get()), cudaSuccess);
    for (const Case& one : cases) {
      const std::vector<double> replayed = Results(one);
      if (one.request.ops[0] == Op::kMean) {
        EXPECT_THAT(replayed, Each(value));
      }
      ASSERT_THAT(one.Run(), IsOk());
      EXPECT_EQ(Results(one), replayed);
    }
  }
  EXPECT_EQ(cudaGraphExecDestroy(replay), cudaSuccess);
  EXPECT_EQ(cudaGraphDestroy(graph), cudaSuccess);
}

TEST_P(Streams, AGraphMayAllocateTheArraysAndTheScratch) {
  const cuda::Stream stream = cuda::NewStream(0).value();
  Fill(2);
  auto* const results = memory().New<double>(2);
  const Plan plan = Plan::Make({.ops = {Op::kSum}, .operands = {{Role::kA, x_, {9}}}}).value();
  ASSERT_EQ(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeGlobal), cudaSuccess);
  void* copy = nullptr;
  ASSERT_EQ(cudaMallocAsync(&copy, 16, stream.get()), cudaSuccess);
  ASSERT_EQ(cudaMemcpyAsync(copy, x_, 16, cudaMemcpyDeviceToDevice, stream.get()), cudaSuccess);
  EXPECT_THAT(compute::Reduce(Op::kSum, {copy, DType::kF32}, 4, results, stream.get()), IsOk());
  ASSERT_EQ(cudaFreeAsync(copy, stream.get()), cudaSuccess);
  compute::ChunkedRun run = plan.Begin({results + 1}, {stream.get()}).value();
  EXPECT_THAT(run.Add({x_}, 9), IsOk());
  EXPECT_THAT(run.Finish(), IsOk());
  cudaGraph_t graph = nullptr;
  ASSERT_EQ(cudaStreamEndCapture(stream.get(), &graph), cudaSuccess);
  cudaGraphExec_t replay = nullptr;
  ASSERT_EQ(cudaGraphInstantiateWithFlags(&replay, graph, 0), cudaSuccess);
  for (int round = 0; round < 2; ++round)
    ASSERT_EQ(cudaGraphLaunch(replay, stream.get()), cudaSuccess);
  ASSERT_EQ(cudaStreamSynchronize(stream.get()), cudaSuccess);
  EXPECT_EQ(memory().Read(results, 2), (std::vector<double>{8, 18}));
  EXPECT_EQ(cudaGraphExecDestroy(replay), cudaSuccess);
  EXPECT_EQ(cudaGraphDestroy(graph), cudaSuccess);
}

TEST_P(Streams, WhatWouldWaitIsRefusedAndSpoilsNoCapture) {
  const cuda::Stream stream = cuda::NewStream(0).value();
  Fill(0);
  auto* const result = memory().New<double>();
  const Request strict{
      .ops = {Op::kSum}, .operands = {{Role::kA, x_, {9}}}, .options = {.nan = NanPolicy::kError}};
  ASSERT_EQ(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeGlobal), cudaSuccess);
  EXPECT_THAT(compute::Reduce(Op::kMedian, x_, 9, result, stream.get()),
              Fails(absl::StatusCode::kFailedPrecondition, "cannot be captured"));
  EXPECT_THAT(compute::Reduce(strict, {result}, {stream.get()}),
              Fails(absl::StatusCode::kFailedPrecondition, "Context::fault"));
  cudaGraph_t graph = nullptr;
  ASSERT_EQ(cudaStreamEndCapture(stream.get(), &graph), cudaSuccess);
  EXPECT_EQ(cudaGraphDestroy(graph), cudaSuccess);
}

// The stream is held up until every call has returned, so one that waited would never return.
TEST_P(Streams, RunsReturnWithoutWaiting) {
  const cuda::Stream stream = cuda::NewStream(0).value();
  Fill(0);
  const std::vector<Case> cases = Cases(stream.get());
  for (const Case& one : cases) ASSERT_THAT(one.Run(), IsOk());  // Loading a kernel may wait.
  ASSERT_EQ(cudaStreamSynchronize(stream.get()), cudaSuccess);
  Fill(3);
  for (const Case& one : cases) {
    std::latch gate(1);
    const auto hold = [](void* latch) { static_cast<std::latch*>(latch)->wait(); };
    ASSERT_EQ(cudaLaunchHostFunc(stream.get(), hold, &gate), cudaSuccess);
    EXPECT_THAT(one.Run(), IsOk());
    EXPECT_EQ(cudaStreamQuery(stream.get()), cudaErrorNotReady);
    gate.count_down();
    EXPECT_THAT(Results(one), Each(::testing::Ge(3)));
  }
}

TEST_P(Streams, TwoThreadsOnTwoStreamsDoNotDisturbEachOther) {
  const std::array streams = {cuda::NewStream(0).value(), cuda::NewStream(0).value()};
  std::vector<std::vector<Case>> cases;
  for (const cuda::Stream& stream : streams) {
    x_ = nullptr;
    Fill(static_cast<float>(cases.size() + 1));
    cases.push_back(Cases(stream.get()));
  }
  const auto work = [&](int which) {
    for (int round = 0; round < 20; ++round) {
      for (const Case& one : cases[which]) {
        if (one.request.ops[0] != Op::kMean) continue;
        std::vector<double> results(one.plan.result_count(Op::kMean));
        const size_t bytes = results.size() * sizeof(double);
        EXPECT_EQ(cudaMemsetAsync(one.results, 0, bytes, one.context.stream), cudaSuccess);
        EXPECT_THAT(one.Run(), IsOk());
        EXPECT_EQ(cudaMemcpyAsync(results.data(), one.results, bytes, cudaMemcpyDefault,
                                  one.context.stream),
                  cudaSuccess);
        EXPECT_EQ(cudaStreamSynchronize(one.context.stream), cudaSuccess);
        EXPECT_THAT(results, Each(which + 1));
      }
    }
  };
  const std::jthread other(work, 1);
  work(0);
}

TEST_P(Streams, AddressesChooseTheDeviceAndMustSuitIt) {
  Fill(2);
  const std::vector<float> on_host = {1, 2};
  double sum = 0;
  EXPECT_THAT(compute::Reduce(Op::kSum, on_host.data(), 2, &sum), IsOk());
  EXPECT_EQ(sum, 3);
  EXPECT_THAT(compute::Reduce(Op::kSum, x_, 2, &sum),
              IsRefused("the output of sum: its address is in ordinary host memory"));
  EXPECT_THAT(compute::Reduce(Op::kSum, on_host.data(), 2, memory().New<double>()),
              IsRefused("its address is on a GPU"));
  EXPECT_THAT(compute::Reduce(Op::kDot, on_host.data(), x_, 2, memory().New<double>()),
              IsRefused("operand 0 (a)"));
  EXPECT_THAT(Plan::Make({.ops = {Op::kSum},
                          .operands = {{Role::kA, x_, {2}}},
                          .device = compute::Device::Cuda(99)}),
              Fails(absl::StatusCode::kFailedPrecondition, "no GPU 99"));

  // A GPU can write to pinned memory, which spares a small result its copy.
  const cuda::PinnedMemory pinned = cuda::AllocatePinned(0, sizeof(double)).value();
  auto* const result = reinterpret_cast<double*>(pinned.get());
  ASSERT_THAT(compute::Reduce(Op::kSum, x_, 2, result), IsOk());
  ASSERT_EQ(cudaStreamSynchronize(nullptr), cudaSuccess);
  EXPECT_EQ(*result, 4);

  // With a stream, it is the GPU that reads host memory, so that it does so in the stream's order.
  const cuda::Stream stream = cuda::NewStream(0).value();
  auto* const copy = memory().New<double>();
  ASSERT_THAT(compute::Reduce(Op::kSum, result, 1, copy, stream.get()), IsOk());
  ASSERT_EQ(cudaStreamSynchronize(stream.get()), cudaSuccess);
  EXPECT_EQ(memory().Read(copy), 4);
  EXPECT_THAT(compute::Reduce(Op::kSum, on_host.data(), 2, &sum, stream.get()),
              IsRefused("in ordinary host memory"));
  const Plan for_host =
      Plan::Make({.ops = {Op::kSum}, .operands = {{Role::kA, result, {1}}}}).value();
  EXPECT_THAT(for_host.Run({result}, {&sum}, {stream.get()}), IsRefused("cannot keep to a stream"));
  // The address of an empty array chooses nothing.
  EXPECT_THAT(compute::Reduce(Op::kSum, on_host.data(), 0, copy), IsOk());
  EXPECT_EQ(memory().Read(copy), 0);
}

INSTANTIATE_TEST_SUITE_P(, Streams, ::testing::Values("cuda"),
                         [](const auto& named) { return named.param; });

}  // namespace
}  // namespace warpfold::test
