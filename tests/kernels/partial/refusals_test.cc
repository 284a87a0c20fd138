// Requests that cannot have a state, and states that cannot merge.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "kernels/cpu/cpu_backend.h"
#include "kernels/partial/header.h"
#include "tests/kernels/partial/parts.h"

namespace warpfold::test {
namespace {

MATCHER_P2(Fails, code, words, "") {
  *result_listener << arg.status();
  return arg.status().code() == code && arg.status().ToString().find(words) != std::string::npos;
}
auto Refused(const char* words) { return Fails(absl::StatusCode::kInvalidArgument, words); }
auto Exhausted(const char* words) { return Fails(absl::StatusCode::kResourceExhausted, words); }

absl::StatusOr<partial::Part> Place(const Extents& shape, const Partial& placement,
                                    core::Grouping grouping = {},
                                    core::Query query = {.ops = {Op::kSum}}) {
  static core::MemoryBudget budget(1 << 20);
  return partial::Part::Make(std::move(query), shape, std::move(grouping), placement, budget);
}

TEST(PlacementTest, RefusesOperationsWithNoState) {
  for (const Op op : {Op::kLogsumexp, Op::kMedian, Op::kQuantile, Op::kTopk, Op::kArgtopk}) {
    const std::string words = std::string(core::Info(op).name) + " has no partial state";
    EXPECT_THAT(Place({4}, {}, {}, {.ops = {Op::kSum, op}, .order = {.q = {0.5}, .k = 1}}),
                Refused(words.c_str()));
  }
  EXPECT_THAT(Place({4}, {}, {}, {.ops = {Op::kHistogram}}), Refused("only if its range is given"));
  EXPECT_THAT(Place({4}, {}, {}, {.ops = std::vector(1025, Op::kSum)}), Refused("at most 1024"));
}

TEST(PlacementTest, RefusesABoxThatIsNotInTheWhole) {
  EXPECT_THAT(Place({4}, {Extents{4, 1}, {}}),
              Refused("global shape [4, 1] does not have the rank"));
  EXPECT_THAT(Place({4}, {Extents{8}, {0, 0}}), Refused("origin [0, 0] does not have the rank"));
  EXPECT_THAT(Place({4}, {.origin = {1}}), Refused("needs a global shape"));
  EXPECT_THAT(Place({2, 4}, {Extents{2, 8}, {0, 5}}), Refused("on axis 1"));
  EXPECT_THAT(Place({4}, {Extents{8}, {-1}}), Refused("at origin -1"));
  EXPECT_THAT(Place({4}, {Extents{8}, {INT64_MAX}}), Refused("lies outside"));
  EXPECT_THAT(Place({1, 4}, {Extents{kUnknownLength, 4}, {INT64_MAX / 4, 0}}),
              Refused("lies outside"));
  EXPECT_THAT(Place({kUnknownLength}, {Extents{8}, {}}), Refused("needs a known shape"));
  EXPECT_THAT(Place({1, 1}, {Extents{8, -1}, {}}), Refused("negative extent"));
  EXPECT_THAT(Place({0, 1, 1}, {Extents{0, INT64_MAX / 2, 3}, {}}), Refused("too many elements"));
}

TEST(PlacementTest, RefusesAGroupingThatDoesNotSuit) {
  EXPECT_THAT(Place({2, 2}, {Extents{4, 4}, {}}, ByBlock{2}), Refused("consecutive"));
  EXPECT_THAT(Place({2}, {Extents{4}, {}}, core::ByOffsets{{0, 5}}), Refused("only 4 rows"));
  for (const core::Grouping& by : std::vector<core::Grouping>{ByBlock{2}, ByAxes{{1}}}) {
    EXPECT_THAT(Place({2, 2}, {Extents{kUnknownLength, 2}, {}}, by), Refused("cannot be -1"));
  }
  constexpr int64_t kHuge = int64_t{1} << 50;
  EXPECT_THAT(Place({kHuge}, {Extents{kHuge + 1}, {1}}, ByBlock{2}), Exhausted("memory"));
}

class RefusalTest : public ::testing::Test {
 protected:
  std::string Rows(int64_t first, int64_t count) {
    return reducer_.StateOf(CutOut(whole_, {first}, {count})).value();
  }

  // A state of all four elements of a type, with the right checksums and this one page.
  std::string Forged(Op op, DType dtype, std::initializer_list<int> page) {
    whole_.query.ops = {op};
    whole_.query.a = dtype;
    whole_.a.assign(size_t{4} * core::Info(dtype).bytes, '\0');
    return Seal(std::vector<std::string>{Payloads(Rows(0, 4))[0], {page.begin(), page.end()}, ""});
  }

  std::unique_ptr<core::Backend> cpu_ = cpu::NewBackend({.threads = 1});
  Reducer reducer_{*cpu_};
  Request whole_{.query = {.ops = {Op::kSum, Op::kHistogram},
                           .b = DType::kF64,
                           .order = {.range = Range{0, 5}}},
                 .shape = {4},
                 .grouping = core::ByOffsets{{0, 1, 4}},
                 .a = Pack<double>({1, 2, 3, 4}),
                 .b = Pack<double>({1, 2, 3, 4})};
};

TEST_F(RefusalTest, NamesWhatStatesDisagreeOn) {
  const std::string first = Rows(0, 2);
  const std::vector<std::pair<std::string, std::function<void(Request&)>>> changes = {
      {"operations: histogram,sum, not sum,histogram",
       [](Request& r) { std::swap(r.query.ops[0], r.query.ops[1]); }},
      {"element type: i64, not f64", [](Request& r) { r.query.a = DType::kI64; }},
      {"second array: none, not f64", [](Request& r) { r.query.b.reset(); }},
      {"NaN policy: skip", [](Request& r) { r.query.options.nan = NanPolicy::kSkip; }},
      {"ddof: 1, not 0", [](Request& r) { r.query.options.ddof = 1; }},
      {"as_float", [](Request& r) { r.query.options.as_float = true; }},
      {"rtol", [](Request& r) { r.query.options.rtol = 5e-324; }},
      {"atol", [](Request& r) { r.query.options.atol = 1; }},
      {"equal_nan", [](Request& r) { r.query.options.equal_nan = true; }},
      {"bins: 3, not 10", [](Request& r) { r.query.order.bins = 3; }},
      {"range", [](Request& r) { r.query.order.range = {0, std::nextafter(5.0, 6.0)}; }},
      {"global shape: [5], not [4]", [](Request& r) { r.placement.global_shape = Extents{5}; }},
      {"grouping: blocks of 2", [](Request& r) { r.grouping = ByBlock{2}; }},
      {"grouping: 2 segments", [](Request& r) { r.grouping = core::ByOffsets{{0, 2, 4}}; }}};
  for (const auto& [words, change] : changes) {
    Request other = CutOut(whole_, {2}, {2});
    change(other);
    const std::string all = "state 2 is refused: it differs from the first state in its " + words;
    EXPECT_THAT(MergeToState(first + reducer_.StateOf(other).value()), Refused(all.c_str()));
  }
}

TEST_F(RefusalTest, ResultsNeedEachElementOnce) {
  EXPECT_THAT(MergeToResults(""), Refused("no state"));
  EXPECT_THAT(MergeToResults(Rows(0, 3)), Refused("only 3 of the whole's 4 elements"));
  EXPECT_THAT(MergeToState(Rows(0, 3) + Rows(2, 2)), Refused("the whole has only 4"));
  EXPECT_THAT(MergeToResults(Rows(0, 2) + Rows(0, 2)), Refused("overlap"));
  EXPECT_THAT(MergeToResults(MergeToState(Rows(0, 2) + Rows(1, 1)).value() + Rows(3, 1)),
              Refused("overlap"));
}

TEST_F(RefusalTest, NoticesEveryCutAndEveryFlippedBit) {
  const std::string state = Rows(0, 4);
  for (size_t i = 0; i < state.size(); ++i) {
    EXPECT_THAT(MergeToState(state.substr(0, i)), Refused(i == 0 ? "no state" : "cut short"));
    for (int bit = 0; bit < 8; ++bit) {
      std::string damaged = state;
      damaged[i] = static_cast<char>(damaged[i] ^ 1 << bit);
      EXPECT_THAT(MergeToState(damaged), Refused("state 1 is"));
    }
  }
  EXPECT_THAT(MergeToState(state + "W"), Refused("state 2 is cut short"));
  EXPECT_THAT(MergeToState("\x93NUMPY\x01\x01"), Refused("does not begin as a Warpfold state"));
  EXPECT_THAT(MergeToState("WFSTATE\x02"), Refused("version 2"));
}

TEST_F(RefusalTest, NoticesALostOrMisplacedPage) {
  std::string state = Rows(0, 4);
  std::vector<std::string> payloads = Payloads(state);
  ASSERT_EQ(payloads.size(), 4);
  state.erase(8 + payloads[0].size() + 8, payloads[1].size() + 8);
  EXPECT_THAT(MergeToState(state), Refused("checksum"));
  std::swap(payloads[1], payloads[2]);
  EXPECT_THAT(MergeToState(Seal(payloads)), Refused("wrong table"));
}

TEST_F(RefusalTest, ChecksTheHeader) {
  const std::vector<std::string> payloads = Payloads(Rows(0, 4));
  const auto with = [&](const std::string& header) {
    std::vector<std::string> changed = payloads;
    changed[0] = header;
    return MergeToState(Seal(changed));
  };
  const auto changing = [&](const std::function<void(partial::Header&)>& change) {
    partial::Header header = partial::Header::Decode(payloads[0]).value();
    change(header);
    return with(header.Encode());
  };
  EXPECT_THAT(with(payloads[0] + '\0'), Refused("unknown result type"));
  EXPECT_THAT(with(payloads[0] + "\3f32" + '\0'), Refused("malformed"));
  EXPECT_THAT(with(payloads[0].substr(0, 30)), Refused("malformed"));
  EXPECT_THAT(with("\x01\x04mode"), Refused("unknown operation, \"mode\""));
  EXPECT_THAT(changing([](auto& h) { h.query.ops[0] = Op::kMedian; }), Refused("no partial state"));
  EXPECT_THAT(changing([](auto& h) { h.query.options.rtol = NAN; }), Refused("rtol"));
  EXPECT_THAT(changing([](auto& h) { h.covered = 5; }), Refused("holds 5 elements"));
  EXPECT_THAT(changing([](auto& h) { h.covered = 0; }), Refused("holds no elements"));
  EXPECT_THAT(changing([](auto& h) { h.shape = {}; }), Refused("rank"));
  EXPECT_THAT(changing([](auto& h) { h.parameters.pop_back(); }), Refused("malformed"));
  EXPECT_THAT(changing([](auto& h) { h.parameters[0] = INT64_MAX / 2; }), Refused("too many"));
  EXPECT_THAT(changing([](auto& h) { h.parameters[0] = int64_t{1} << 50; }), Exhausted("memory"));
}

// Each page is a table, a number of entries to skip, and a value.
TEST_F(RefusalTest, ChecksEachValue) {
  struct Case {
    Op op;
    DType dtype;
    std::initializer_list<int> page;
    const char* words;  // Null if the page is valid.
  };
  for (const auto& [op, dtype, page, words] : std::initializer_list<Case>{
           {Op::kCount, DType::kI8, {0, 1, 4}, nullptr},
           {Op::kCount, DType::kI8, {0, 1, 5}, "in group 1, the count is more than"},
           {Op::kCount, DType::kI8, {0, 2, 4}, "outside its table"},
           {Op::kCount, DType::kI8, {1, 0, 4}, "outside its table"},
           {Op::kCount, DType::kI8, {4, 0, 4}, "wrong table"},
           {Op::kCount, DType::kI8, {0, 0, 0}, "empty"},
           {Op::kCount, DType::kI8, {0, 0, 0x81, 0}, "malformed"},
           {Op::kHistogram, DType::kI8, {1, 19, 4}, nullptr},
           {Op::kHistogram, DType::kI8, {1, 19, 5}, "histogram's count"},
           {Op::kMax, DType::kI8, {0, 0, 4, 0xff, 1}, nullptr},
           {Op::kMax, DType::kI8, {0, 0, 5, 0}, "position outside"},
           {Op::kMax, DType::kI8, {0, 0, 4, 0x80, 2}, "not a value of its type"},
           {Op::kMin, DType::kBool, {0, 0, 1, 2}, "not a value of its type"},
           {Op::kMin, DType::kF64, {0, 0, 1, 1, 0, 0, 0, 0, 0, 0xf8, 0x7f}, "not a value"},
           {Op::kMin, DType::kF8E4M3, {0, 0, 1, 0, 0, 0, 0, 0, 0, 0xf0, 0x7f}, "not a value"},
           {Op::kMaxAbsDiff, DType::kF64, {0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0x80}, "is negative"},
           {Op::kSum, DType::kI32, {0, 0, 5, 8, 3}, nullptr},
           {Op::kSum, DType::kI32, {0, 0, 5, 8, 4}, "too large"},
           {Op::kSum, DType::kI32, {0, 0, 4, 24, 1}, "too large"},
           {Op::kSum, DType::kI32, {0, 0, 4, 1, 1}, "finer"},
           {Op::kSum, DType::kI32, {0, 0, 6, 0, 1, 0}, "malformed"},
           {Op::kSum, DType::kI32, {0, 0, 6, 0, 1}, "malformed"},
           {Op::kSum, DType::kI32, {0, 0, 1}, "not finite"},
           {Op::kSum, DType::kU32, {0, 0, 5, 0, 1}, "is negative"},
           {Op::kL2, DType::kF32, {0, 0, 5, 0, 1}, "is negative"},
           {Op::kL1, DType::kF32, {0, 0, 2}, "is negative"},
           {Op::kStd, DType::kF32, {0, 0, 2, 4, 0, 4, 4, 0, 8}, nullptr},
           {Op::kStd, DType::kF32, {0, 0, 2, 4, 0, 4, 4, 0, 7}, "negative variance"}}) {
    const auto results = MergeToResults(Forged(op, dtype, page));
    if (words == nullptr) {
      EXPECT_EQ(results.status(), absl::OkStatus());
    } else {
      EXPECT_THAT(results, Refused(words));
    }
  }
}

TEST_F(RefusalTest, KeepsToItsLimits) {
  whole_.a = Pack<double>({1, 1e300, 1e-300, 0});
  const std::string states = Rows(0, 2) + Rows(2, 2);
  EXPECT_TRUE(MergeToResults(states, {.memory = 600, .max_values = 20}).ok());
  EXPECT_THAT(MergeToResults(states, {.max_values = 19}),
              Exhausted("histogram of the whole has 20"));
  // The tables fit, and so does each part's sum, but not the long sum of the two.
  EXPECT_TRUE(MergeToState(Rows(0, 2), {.memory = 400}).ok());
  EXPECT_THAT(MergeToResults(states, {.memory = 400}), Exhausted("memory"));
}

}  // namespace
}  // namespace warpfold::test
