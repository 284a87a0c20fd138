// Rows are read many at a time, which must not show.

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/client/formats/reading.h"
#include "tests/client/support.h"

namespace warpfold::test {
namespace {

constexpr int kRows = 400;

absl::StatusOr<std::string> ReadRange(const std::string& text, const Rows& rows) {
  const Input input(text, /*as_pipe=*/false);
  const formats::ArrayFile file = formats::ArrayFile::Open(input.path()).value();
  EXPECT_TRUE(file.KeepRows(rows).ok());
  return ReadNamed(file, {});
}

std::string CountFrom(int start, int stop) {
  std::vector<int64_t> numbers(stop - start);
  std::iota(numbers.begin(), numbers.end(), start);
  return Packed(numbers);
}

std::string Table() {
  std::string text = "k,x\n";
  for (int row = 0; row < kRows; ++row)
    absl::StrAppend(&text, "a,", row, row % 50 == 7 ? "\n,\n# A,comment\nk,x\n" : "\n");
  return text;
}

TEST(RowsTest, ARangeMayStartAndStopAnywhere) {
  std::string list = "0.";
  for (int row = 1; row < kRows; ++row) absl::StrAppend(&list, ",", row);
  for (int start = 0; start < kRows - 3; ++start) {
    ASSERT_EQ(ReadRange(Table(), {start, start + 3}).value(), CountFrom(start, start + 3));
  }
  EXPECT_EQ(ReadRange(Table(), {100, -1}).value(), CountFrom(100, kRows - 1));
  EXPECT_EQ(ReadRange(list, {100, -1}).value(), CountFrom(100, kRows - 1));
}

TEST(RowsTest, RowsOfOtherWidthsMayComeAnywhere) {
  for (const char* gap : {"", " ", "# a note", ",,,", "k,x"}) {
    for (const int period : {1, 2, 3, 63, 64, 65}) {
      std::string text = "k,x\n";
      for (int row = 0; row < kRows; ++row) {
        absl::StrAppend(&text, "a,", row, row % 5 == 4 ? ",\n" : "\n");
        if (row % period == 0) absl::StrAppend(&text, gap, std::string(1 + row % 20, '\n'));
      }
      EXPECT_EQ(ReadRange(text, {}).value(), CountFrom(0, kRows)) << gap << period;
      const auto line = std::ranges::count(text, '\n') + 1;
      EXPECT_TRUE(Refused(ReadRange(text + "a,1,2", {}).status(), absl::StrCat("line ", line)));
    }
  }
}

TEST(RowsTest, AFaultBelowTheRangeDoesNotMatter) {
  for (const char* fault : {"# a,\"b\nc\"\n", "a,1,2\n", "# a,1\n", "\"a,1\nb\",2\n"}) {
    EXPECT_EQ(ReadRange(Table() + fault, {0, kRows}).value(), CountFrom(0, kRows));
    EXPECT_TRUE(Refused(ReadRange(Table() + fault, {}).status(), "line 426")) << fault;
  }
}

}  // namespace
}  // namespace warpfold::test
