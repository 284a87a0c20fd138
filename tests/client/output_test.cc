// How results are laid out.

#include "client/cli/output.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace warpfold::test {
namespace {

using cli::Style;

// It ends with "(abbreviated)" if it is.
std::string Printed(const std::vector<Result>& results, Style style,
                    std::optional<size_t> terminal_width = std::nullopt) {
  std::string text;
  cli::Printer printer([&text](std::string_view piece) {
    text += piece;
    return absl::OkStatus();
  });
  const bool abbreviated =
      cli::PrintReply({results, {.backend = "\""}}, style, terminal_width, printer);
  EXPECT_TRUE(printer.Flush().ok());
  return abbreviated ? text + "(abbreviated)" : text;
}

// 0, 1, 2 and so on.
Result Counting(const Shape& shape) {
  std::vector<int64_t> values(ByteSize(DType::kU8, shape).value());
  std::iota(values.begin(), values.end(), 0);
  return {Op::kSum, shape, values};
}

TEST(OutputTest, ArraysAreNestedLists) {
  const Result sums(Op::kSum, {2, 2}, std::vector<double>{1, NAN, 3, 4}, {true, true, false, true});
  EXPECT_EQ(Printed({sums}, Style::kJson),
            R"({"backend": "\"", "results": {"sum": [[1.0, "NaN"], [null, 4.0]]}})"
            "\n");
  EXPECT_TRUE(Printed({Counting({2, 0})}, Style::kJson).ends_with("\"sum\": [[], []]}}\n"));
}

TEST(OutputTest, ResultsOfOneAxisShareATable) {
  const Result means(Op::kMean, {2}, std::vector<double>{-12.5, NAN}, {true, false});
  const Result any(Op::kAny, {2}, std::vector<uint8_t>{1, 0});
  EXPECT_EQ(Printed({means, any}, Style::kTable),
            "group   mean    any\n"
            "0      -12.5   true\n"
            "1       null  false\n");
  EXPECT_EQ(Printed({Counting({0})}, Style::kTable), "group  sum\n");
}

TEST(OutputTest, ResultsOfMoreAxesHaveATableEach) {
  EXPECT_EQ(Printed({Counting({1, 2}), Counting({1, 2})}, Style::kTable),
            "sum [1, 2]\n   0  1\n0  0  1\n\nsum [1, 2]\n   0  1\n0  0  1\n");
  EXPECT_EQ(Printed({Counting({2, 2, 3})}, Style::kTable, 80),
            "sum [2, 2, 3]\n"
            "     0   1   2\n"
            "0,0  0   1   2\n"
            "0,1  3   4   5\n"
            "1,0  6   7   8\n"
            "1,1  9  10  11\n");
  EXPECT_EQ(Printed({Counting({5, 0})}, Style::kTable, 80), "sum [5, 0]\n");
}

TEST(OutputTest, OnlyATableOnATerminalIsAbbreviated) {
  EXPECT_EQ(Printed({Counting({1, 100})}, Style::kTable, 24),
            "sum [1, 100]\n"
            "   0  1  ...  98  99\n"
            "0  0  1  ...  98  99\n(abbreviated)");
  const Result result = Counting({50000});
  const std::string shown = Printed({result}, Style::kTable, 80);
  EXPECT_EQ(std::ranges::count(shown, '\n'), 22);
  EXPECT_NE(shown.find("9          9\n...      ...\n49990  49990\n"), std::string::npos) << shown;
  EXPECT_TRUE(shown.ends_with("49999  49999\n(abbreviated)"));
  EXPECT_EQ(std::ranges::count(Printed({result}, Style::kTable), '\n'), 50001);
  EXPECT_EQ(std::ranges::count(Printed({result}, Style::kJson, 80), ','), 50000);
}

TEST(OutputTest, PrintingStopsAtTheFirstError) {
  int writes = 0;
  cli::Printer printer([&writes](std::string_view) {
    return ++writes == 1 ? absl::DataLossError("full") : absl::OkStatus();
  });
  cli::PrintReply({{Counting({50000})}}, Style::kJson, std::nullopt, printer);
  EXPECT_TRUE(absl::IsDataLoss(printer.Flush()));
  EXPECT_EQ(writes, 1);
}

}  // namespace
}  // namespace warpfold::test
