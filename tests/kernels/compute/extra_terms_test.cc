// Terms that do not lie in one array: initial values, and pieces. Each must give the bits of one
// array that holds them all, which the conformance suite checks.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>
#include <vector>

#include "kernels/exact/element.h"
#include "tests/kernels/compute/fixture.h"

namespace warpfold::test {
namespace {

using compute::Piece;
using compute::Plan;
using compute::Request;
using compute::Role;
using Bytes = std::vector<uint8_t>;

enum class Kind : uint8_t { kNearOne, kAnyFinite, kAnyBits };

double Widen(DType dtype, const uint8_t* element) {
  return core::VisitElement(dtype, [&]<class E>(E) -> double {
    return E::Widen(
        core::LoadStored<typename E::Stored>(reinterpret_cast<const std::byte*>(element), 0));
  });
}

// Values near one have few bits, so that their sums often tie or cancel.
Bytes Draw(std::mt19937_64& random, DType dtype, int64_t count, Kind kind) {
  const size_t size = SizeOf(dtype);
  Bytes bytes(count * size);
  for (uint8_t* element = bytes.data(); element < bytes.data() + bytes.size(); element += size) {
    do {
      uint64_t bits = random();
      if (kind == Kind::kNearOne && size > 1) {
        const size_t rest = 8 * size - 16;
        bits = ((bits & 0x81f1) | 0x3e00) << rest | (bits >> 63);
      }
      std::memcpy(element, &bits, size);
    } while (kind != Kind::kAnyBits && !std::isfinite(Widen(dtype, element)));
  }
  return bytes;
}

class ExtraTerms : public LibraryTest {
 protected:
  Bytes Results(Request request, DType to, int64_t count) {
    auto* const results = memory().New<uint8_t>(count * SizeOf(to));
    request.device = memory().device();
    EXPECT_THAT(compute::Reduce(request, {{results, to}}), IsOk());
    return memory().Read(results, count * SizeOf(to));
  }

  void CheckInitial(DType dtype, int64_t rows, int64_t width, int64_t groups, Kind kind) {
    SCOPED_TRACE(::testing::Message()
                 << Name(dtype) << " " << rows << " x " << width << " to " << groups);
    const Bytes all = Draw(random_, dtype, (rows + groups) * width, kind);
    std::vector<int64_t> keys(rows + groups);
    for (int64_t i = 0; i < rows + groups; ++i) {
      keys[i] = i >= rows ? i - rows : static_cast<int64_t>(random_() % 2 * (random_() % groups));
    }
    const uint8_t* const a = memory().Copy(all);
    const int64_t* const by = memory().Copy(keys);
    const uint8_t* const initial = a + rows * width * SizeOf(dtype);
    for (const auto& [op, to] :
         {std::pair{Op::kSum, dtype}, {Op::kMean, dtype}, {Op::kSum, DType::kF64}}) {
      const Request apart{.ops = {op},
                          .operands = {{Role::kA, {a, dtype}, {rows, width}},
                                       {Role::kKeys, by, {rows}},
                                       {Role::kInitial, {initial, dtype}, {groups, width}}},
                          .groups = groups};
      const Request together{.ops = {op},
                             .operands = {{Role::kA, {a, dtype}, {rows + groups, width}},
                                          {Role::kKeys, by, {rows + groups}}},
                             .groups = groups};
      EXPECT_TRUE(Results(apart, to, groups * width) == Results(together, to, groups * width))
          << Name(op) << " to " << Name(to);
    }
  }

  Plan PlanForPieces(Op op, DType to) {
    return Plan::Make({.ops = {op},
                       .operands = {{Role::kA, {nullptr, DType::kF64}, {0}}},
                       .options = {.result_dtype = to},
                       .device = memory().device()})
        .value();
  }

  void CheckPieces(const std::vector<DType>& types, int count, int64_t longest, Kind kind) {
    SCOPED_TRACE(::testing::Message() << count << " pieces of " << Name(types[0]) << " and others");
    std::vector<Piece> pieces;
    std::vector<double> all;
    for (int i = 0; i < count; ++i) {
      const DType dtype = types[random_() % types.size()];
      const auto length = static_cast<int64_t>(random_() % (longest + 1));
      const auto skipped = static_cast<int64_t>(random_() % 3);
      const Bytes bytes = Draw(random_, dtype, skipped + length + 1, kind);
      pieces.push_back({{memory().Copy(bytes) + skipped * SizeOf(dtype), dtype}, length});
      for (int64_t j = 0; j < length; ++j)
        all.push_back(Widen(dtype, &bytes[(skipped + j) * SizeOf(dtype)]));
    }
    const double* const whole = memory().Copy(all);
    for (const Op op : {Op::kL1, Op::kL2}) {
      const Plan plan = PlanForPieces(op, DType::kF64);
      auto* const words = memory().New<int64_t>(plan.word_count().value());
      auto* const result = memory().New<uint8_t>(sizeof(double));
      ASSERT_THAT(plan.PiecesToWords(pieces, words), IsOk());
      ASSERT_THAT(plan.FinishWords(words, {{result, DType::kF64}}), IsOk());
      const Request one{
          .ops = {op}, .operands = {{Role::kA, whole, {all.size()}}}, .device = memory().device()};
      EXPECT_EQ(memory().Read(result, sizeof(double)), Results(one, DType::kF64, 1)) << Name(op);

      // The words hold every bit of the sum, which the result cannot show.
      auto* const expected = memory().New<int64_t>(plan.word_count().value());
      ASSERT_THAT(Plan::Make(one).value().RunToWords({whole}, expected), IsOk());
      EXPECT_EQ(memory().Read(words, plan.word_count().value()),
                memory().Read(expected, plan.word_count().value()))
          << Name(op);
    }
  }

 private:
  std::mt19937_64 random_{19};
};

TEST_P(ExtraTerms, AnInitialValueIsOneMoreTerm) {
  for (const DType dtype : {DType::kF16, DType::kBF16, DType::kF32, DType::kF64}) {
    for (const Kind kind : {Kind::kNearOne, Kind::kAnyFinite, Kind::kAnyBits}) {
      for (const int64_t width : {1, 3, 8, 37, 264}) CheckInitial(dtype, 60, width, 9, kind);
      CheckInitial(dtype, 0, 5, 4, kind);
      CheckInitial(dtype, 5, 0, 4, kind);
      CheckInitial(dtype, 3, 512, 40, kind);
    }
    CheckInitial(dtype, 40'000, 4, 3, Kind::kNearOne);
    CheckInitial(dtype, 40'000, 2, 3, Kind::kAnyFinite);
  }
}

TEST_P(ExtraTerms, AnInitialValueDecidesALongSumThatCancels) {
  constexpr int64_t kRows = 50'000;
  std::vector<float> rows(kRows);
  for (int64_t i = 0; i < kRows; ++i)
    rows[i] = std::ldexp(i < kRows / 2 ? 1.0F : -1.0F, static_cast<int>(i % 200) - 100);
  auto* const sum = memory().New<float>();
  ASSERT_THAT(compute::Reduce(
                  {.ops = {Op::kSum},
                   .operands = {{Role::kA, memory().Copy(rows), {kRows}},
                                {Role::kKeys, memory().Copy(std::vector<int32_t>(kRows)), {kRows}},
                                {Role::kInitial, memory().Copy<float>({0x1p-120F}), {1}}},
                   .groups = 1},
                  {sum}),
              IsOk());
  EXPECT_EQ(memory().Read(sum), 0x1p-120F);
}

TEST_P(ExtraTerms, InitialValuesAreRefusedWhereTheyWouldBeLeftOut) {
  auto* const x = memory().Copy<float>({1, 2, 3, 4});
  const int32_t* const keys = memory().Copy<int32_t>({0, 1, 1, 0});
  const Request good{
      .ops = {Op::kSum},
      .operands = {{Role::kA, x, {4}}, {Role::kKeys, keys, {4}}, {Role::kInitial, x, {2}}},
      .groups = 2};
  const auto changed = [&](auto change) {
    Request request = good;
    change(request);
    return Plan::Make(request);
  };
  EXPECT_THAT(changed([](Request& r) { r.ops = {Op::kVar}; }), IsRefused("only sum and mean"));
  EXPECT_THAT(changed([](Request& r) { r.options.nan = NanPolicy::kSkip; }),
              IsRefused("NaN policy"));
  EXPECT_THAT(changed([](Request& r) { r.groups = 3; }), IsRefused("shape of the results, [3]"));
  EXPECT_THAT(changed([](Request& r) { r.groups.reset(); }), IsRefused("need keys and `groups`"));
  EXPECT_THAT(changed([](Request& r) { r.operands[2].strides = {2}; }), IsRefused("packed"));
  EXPECT_THAT(changed([&](Request& r) { r.operands[2].data = keys; }), IsRefused("f32 and i32"));

  const Plan plan = Plan::Make(good).value();
  EXPECT_THAT(plan.Run({x, keys, x}, {{x, DType::kF64}}), IsRefused("must not overlap"));
  EXPECT_THAT(plan.Begin({x + 2}), IsRefused("initial values"));
  EXPECT_THAT(plan.word_count(), IsRefused("initial values"));
  EXPECT_THAT(compute::SaveState(good), IsRefused("initial values"));
}

TEST_P(ExtraTerms, PiecesOfAnyTypesAreOneArray) {
  const std::vector<DType> narrow = {DType::kF32, DType::kBF16, DType::kF16, DType::kF8E4M3,
                                     DType::kF8E5M2};
  const std::vector<DType> any = {DType::kF64, DType::kF32, DType::kBF16};
  for (const Kind kind : {Kind::kNearOne, Kind::kAnyFinite, Kind::kAnyBits}) {
    for (const std::vector<DType>& types : {narrow, any}) {
      CheckPieces(types, 0, 0, kind);
      CheckPieces(types, 3, 20, kind);
      CheckPieces(types, 7, 30'000, kind);
    }
  }
  CheckPieces(narrow, 2'100, 40, Kind::kAnyFinite);
  CheckPieces(any, 2'100, 40, Kind::kNearOne);
}

// Enough for every warp of a large GPU to empty its bins on the way.
TEST_P(ExtraTerms, PiecesMayRepeatOneArray) {
  constexpr int64_t kLength = 1 << 20;
  const int64_t count = memory().device().cuda ? 1024 : 4;
  const std::vector<Piece> pieces(
      count, {memory().Copy(std::vector<float>(kLength, 0x1.fffffeP1F)), kLength});
  const Plan plan = PlanForPieces(Op::kL2, DType::kF64);
  auto* const words = memory().New<int64_t>(plan.word_count().value());
  auto* const norm = memory().New<double>();
  ASSERT_THAT(plan.PiecesToWords(pieces, words), IsOk());
  ASSERT_THAT(plan.FinishWords(words, {norm}), IsOk());
  EXPECT_EQ(memory().Read(norm), 0x1.fffffeP1 * std::sqrt(static_cast<double>(count * kLength)));
}

TEST_P(ExtraTerms, BadPiecesAreNamed) {
  const float* const x = memory().Copy<float>({1, 2});
  auto* const words = memory().New<int64_t>(200);
  const Plan plan = PlanForPieces(Op::kL2, DType::kF32);
  EXPECT_THAT(plan.PiecesToWords({{x, 2}, {words, 1}}, words),
              IsRefused("piece 1 is not of a float"));
  EXPECT_THAT(plan.PiecesToWords({{x, -1}}, words), IsRefused("piece 0 has -1 elements"));
  EXPECT_THAT(plan.PiecesToWords({{{nullptr, DType::kF32}, 1}}, words), IsRefused("piece 0"));
  EXPECT_THAT(PlanForPieces(Op::kMean, DType::kF32).PiecesToWords({{x, 2}}, words),
              IsRefused("l1, l2 or sumsq"));
}

WARPFOLD_ON_EACH_BACKEND(ExtraTerms);

}  // namespace
}  // namespace warpfold::test
