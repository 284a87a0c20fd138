// What serves arrays that stay on the device: copies, sorted keys and the gather. The other grouped
// tests gather too, through their usual feeds.

#include <algorithm>
#include <cstring>
#include <limits>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/backend/transfer.h"
#include "tests/kernels/conformance/group_harness.h"
#include "tests/kernels/oracle/ties.h"

namespace warpfold::test {
namespace {

using core::ByKeys;

constexpr int64_t kMost = std::numeric_limits<int64_t>::max();

template <class T>
void ExpectEqual(const std::vector<T>& got, const std::vector<T>& expected, const char* what) {
  const auto [left, right] = std::ranges::mismatch(got, expected);
  if (left == got.end()) return;
  ADD_FAILURE() << what << " " << left - got.begin() << " of " << got.size() << ": expected "
                << +*right << ", got " << +*left;
}

class Resident : public GroupTest {
 protected:
  template <class T>
  std::vector<T> Fetch(core::Data from, int64_t count) {
    std::vector<T> values(count);
    EXPECT_EQ(core::CopyToHost(NextWorker(), std::as_writable_bytes(std::span(values)), from),
              absl::OkStatus());
    return values;
  }

  template <class T>
  std::vector<T> Fetch(const T* on_device, int64_t count) {
    return Fetch<T>(core::Data::OnDevice(reinterpret_cast<const std::byte*>(on_device)), count);
  }

  // The bytes on both sides of the target must stay as they were.
  void CheckCopies(int64_t bytes) {
    const Array source = Draw({.generator = "wide", .a = DType::kU8, .size = bytes}).a;
    const std::vector<uint8_t> expected(source.patterns.begin(), source.patterns.end());
    for (const Memory memory : kMemories) {
      const int64_t margin = Between(random(), 1, 16);
      SCOPED_TRACE(absl::StrCat(bytes, " bytes ", Memories(memory).Describe(), ", to +", margin));
      const PlacedArray placed(backend(), source, memory,
                               static_cast<int>(Between(random(), 0, 3)));
      ExpectEqual(Fetch<uint8_t>(placed.At(0), bytes), expected, "On the host, byte");

      std::vector<uint8_t> framed(bytes + 2 * margin, 0xa5);
      const auto buffer = backend().Upload(std::as_bytes(std::span(framed))).value();
      ASSERT_EQ(
          core::CopyToDevice(backend(), NextWorker(), buffer->data() + margin, placed.At(0), bytes),
          absl::OkStatus());
      std::ranges::copy(expected, framed.begin() + margin);
      ExpectEqual(Fetch<uint8_t>(core::Data::OnDevice(buffer->data()), std::ssize(framed)), framed,
                  "On the device, byte");
    }
  }

  void CheckGroupsFor(DType dtype, const std::vector<int64_t>& keys, int64_t expected) {
    for (const Memory memory : kMemories) {
      const PlacedArray placed(backend(), {dtype, {keys.begin(), keys.end()}}, memory,
                               memory == Memory::kDevice ? core::Info(dtype).bytes : 1);
      EXPECT_EQ(core::GroupsFor(NextWorker(), dtype, placed.At(0), std::ssize(keys)).value(),
                expected)
          << keys.size() << " " << core::Info(dtype).name << " keys "
          << Memories(memory).Describe();
    }
  }

  void CheckSortedForm(const Arrangement& input) {
    SCOPED_TRACE(input.Describe());
    const std::vector<int64_t>& keys = input.keys;
    const int64_t rows = std::ssize(keys);
    const int64_t groups = input.by_keys()->groups;
    std::vector<uint32_t> order(rows);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](uint32_t row) { return keys[row]; });
    std::vector<int64_t> offsets(groups + 1);
    for (const int64_t key : keys) ++offsets[key + 1];
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());

    const auto sorted = Sort(input).value();
    ASSERT_NE(sorted, nullptr);
    EXPECT_EQ(budget().used(), 0);
    EXPECT_EQ(sorted->rows(), rows);
    EXPECT_EQ(sorted->groups(), groups);
    EXPECT_GE(core::SortedKeys::Bytes(rows, groups), 8 * (groups + 1) + 4 * rows);
    ExpectEqual(Fetch(sorted->offsets(), groups + 1), offsets, "Offset");
    ExpectEqual(Fetch(sorted->order(), rows), order, "Sorted row");
  }

  // Shuffled keys for groups of these sizes.
  Arrangement Scattered(const std::vector<int64_t>& sizes, int64_t columns) {
    std::vector<int64_t> keys;
    for (int64_t key = 0; key < std::ssize(sizes); ++key) keys.insert(keys.end(), sizes[key], key);
    std::shuffle(keys.begin(), keys.end(), random());
    return Keyed(keys, std::ssize(sizes), columns,
                 sizes.size() < 128 ? AnyOf(kKeyTypes) : DType::kI32);
  }

  // A size for each generator. Some groups are empty, the first and the last among them.
  Arrangement Uneven(int64_t columns) {
    std::vector<int64_t> sizes = {0, 1, 2, 31, 0, 32, 33, 100};
    while (std::ssize(sizes) < GeneratorGroups() + 3) sizes.push_back(Between(random(), 1, 24));
    sizes.push_back(0);
    return Scattered(sizes, columns);
  }

  // The gather and the scatter must both give the oracle's bits.
  void CheckGather(const Arrangement& input, const Sample& sample, const OpSets& sets,
                   const core::ReducerOptions& options = {}) {
    ASSERT_NE(Sort(input).value(), nullptr) << input.Describe();
    Feed in_chunks = kGather;
    in_chunks.longest = input.size() / 2 + 1;
    Feed partly = in_chunks;
    partly.memory = AnyMemories();
    Check(input, sample, sets, options,
          {kGather, Between(random(), 0, 1) == 0 ? in_chunks : partly});
  }
};
using ResidentLarge = Resident;
WARPFOLD_ON_EACH_BACKEND(Resident);
WARPFOLD_ON_EACH_BACKEND(ResidentLarge);

TEST_P(Resident, Copies) {
  for (const int64_t bytes : {0, 1, 17, 4096, 70'001}) CheckCopies(bytes);
}

TEST_P(ResidentLarge, CopiesOfMoreThanAStagingBuffer) { CheckCopies((int64_t{9} << 20) + 5); }

TEST_P(Resident, GroupsForKeys) {
  for (const DType dtype : kKeyTypes) {
    const Format format(dtype);
    const auto largest = static_cast<int64_t>(std::min<uint64_t>(format.largest(), kMost - 1));
    CheckGroupsFor(dtype, {}, 0);
    CheckGroupsFor(dtype, {0}, 1);
    CheckGroupsFor(dtype, {3, largest, 5}, largest + 1);
    if (!format.is_unsigned() || dtype == DType::kU64) {
      CheckGroupsFor(dtype, {-1, 4, -100}, 5);
      CheckGroupsFor(dtype, {-3}, 0);
    }
    if (format.bits() == 64) CheckGroupsFor(dtype, {6, kMost}, 7);
  }
}

TEST_P(ResidentLarge, GroupsForManyKeys) {
  for (const int64_t count : {33, 257, 100'003, 1'200'007}) {
    for (const int64_t place : {int64_t{0}, Between(random(), 0, count - 1), count - 1}) {
      std::vector<int64_t> keys = AnyKeys(count, 100);
      keys[place] = 120;
      CheckGroupsFor(place == count - 1 ? DType::kI64 : AnyOf(kKeyTypes), keys, 121);
    }
  }
}

TEST_P(Resident, TheSortedForm) {
  for (const DType dtype : kKeyTypes) {
    const int64_t groups = dtype == DType::kI8 ? 128 : 256;
    std::vector<int64_t> keys = AnyKeys(Between(random(), 1, 3000), groups);
    keys.front() = groups - 1;
    CheckSortedForm(Keyed(keys, groups, 1, dtype));
  }
  CheckSortedForm(Keyed({0}, 1));
  CheckSortedForm(Keyed({70'000, 5, 65'536, 5}, 100'000));
  CheckSortedForm(Uneven(1));
}

TEST_P(ResidentLarge, TheSortedForm) {
  for (const int64_t groups : {4095, 4096, 4097, 65'537, 1'000'003}) {
    CheckSortedForm(Keyed(AnyKeys(300'001, groups), groups, 1, DType::kI32));
  }
}

TEST_P(Resident, KeysThatHaveNoSortedForm) {
  const auto expect_none = [&](const Arrangement& input) {
    EXPECT_EQ(Sort(input).value(), nullptr) << input.Describe();
    EXPECT_EQ(budget().used(), 0);
  };
  expect_none(Keyed({}, 3));
  expect_none(Keyed({0}, 0));
  for (const int64_t key : Shape{-1, 3, (int64_t{1} << 32) + 1, kMost}) {
    expect_none(Keyed({0, 2, key, 1}, 3));
  }
  expect_none(Keyed({0, -100}, 200, 1, DType::kI8));
}

TEST_P(Resident, SortingKeepsToTheBudget) {
  SetLimit(1001);
  ExpectExhausted(Sort(Keyed(AnyKeys(10'000, 1000), 1000)).status());
}

TEST_P(Resident, AGatherNeedsNoStates) {
  const Arrangement input = Keyed(AnyKeys(20'000, 20'000), 20'000);
  const Sample sample = Draw({.generator = "normal", .a = DType::kF64, .size = input.size()});
  const auto leased = [&](const Feed& feed) {
    const auto reduction = Reduce(input, sample, {Op::kVar}, {}, feed).value();
    return budget().used();
  };
  const PlacedInput placed(backend(), input, sample, 0, input.size(), Memory::kDevice, random());
  int64_t scatter = 0;
  {
    const auto reduction = Start(QueryFor(sample, {Op::kVar}, {}), input.shape, input.grouping,
                                 {.resident = placed.Chunk(0, input.size())})
                               .value();
    scatter = budget().used();
  }
  EXPECT_LT(leased(kGather), scatter / 4);
}

TEST_P(Resident, GathersForEveryOperation) {
  for (const DType dtype : kKernelTypes) {
    for (const int64_t columns : {1, 3}) {
      const Arrangement input = Uneven(columns);
      for (const bool paired : {false, true}) {
        const Sample sample =
            DrawGroups(input, {.a = dtype, .b = paired ? std::optional(dtype) : std::nullopt});
        CheckGather(input, sample,
                    {Everything(paired), paired ? OpSet{Op::kDot} : OpSet{Op::kSum}});
        CheckGather(input, Filtered(input, sample), {Everything(paired) + OpSet{Op::kProd}},
                    {.nan = NanPolicy::kSkip, .ddof = 1});
      }
    }
  }
}

// The keys of a mesh have two axes. Filters have fewer, as many, and more.
TEST_P(Resident, GathersOnAMesh) {
  const Arrangement input{{50, 4, 3}, ByKeys{DType::kI32, 2, 30}, AnyKeys(200, 29)};
  Sample sample = DrawGroups(input, {"cancelling wide", DType::kF64});
  const OpSets sets = {{Op::kSum}, {Op::kCount, Op::kArgmin, Op::kArgmax}};
  CheckGather(input, sample, sets);
  for (const int64_t columns : {600, 12, 3, 1}) {
    sample.filter = AnyFilter(DType::kI16, input.size() / columns, columns, random());
    CheckGather(input, sample, sets);
  }
}

TEST_P(Resident, AGatherNamesTheFirstNan) {
  for (const int64_t columns : {1, 3}) {
    const Arrangement input = Uneven(columns);
    const Sample sample = DrawGroups(input, {"half NaN", DType::kF32, DType::kF64});
    CheckGather(input, sample, {{Op::kSum}, {Op::kDot}}, {.nan = NanPolicy::kError});
    CheckGather(input, Filtered(input, sample), {{Op::kCount}}, {.nan = NanPolicy::kError});
  }
}

// Only exact arithmetic decides these, so the GPU gathers their groups a second time.
TEST_P(Resident, GathersTies) {
  for (const Op op : {Op::kSum, Op::kMean, Op::kVar, Op::kStd, Op::kL2}) {
    for (const DType dtype : {DType::kF32, DType::kF64}) {
      if (op == Op::kVar && dtype == DType::kF32) continue;
      const Arrangement input =
          Scattered({4, 4, 4, 8, 32, 32, 32, 64, 64, 64}, dtype == DType::kF32 ? 1 : 3);
      Sample sample{"ties", {dtype, std::vector<uint64_t>(input.size())}};
      FillGroups(input, sample, [&](int64_t group, int64_t size) {
        return GenerateShortTie({op, dtype, size, static_cast<int>(group % 3) - 1}, random()())
            .sample;
      });
      CheckGather(input, sample, {{op}});
    }
  }
}

TEST_P(ResidentLarge, GathersEveryType) {
  for (const auto& type : core::kDTypes) {
    for (const int64_t columns : {1, 2, 33}) {
      const Arrangement input = Uneven(columns);
      const Sample sample = DrawGroups(input, {.a = type.dtype, .b = AnyOf(core::kDTypes).dtype});
      CheckGather(input, columns == 2 ? Filtered(input, sample) : sample,
                  {Everything(true), AnyOf(AllSets(false))},
                  {.nan = kNanPolicies.at(Between(random(), 0, 1))});
    }
  }
}

TEST_P(ResidentLarge, GathersManyGroups) {
  constexpr int64_t kGroups = 70'001;
  const Arrangement input = Keyed(AnyKeys(4 * kGroups, kGroups), kGroups, 3, DType::kI32);
  CheckGather(input,
              DrawPeriodic({.generator = "normal", .a = DType::kF64, .size = input.size()}, 4),
              {{Op::kSum}, {Op::kMean, Op::kArgmax}});
}

}  // namespace
}  // namespace warpfold::test
