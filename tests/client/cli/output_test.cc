// How results are laid out.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "client/cli/output/answer.h"
#include "client/cli/output/plot.h"
#include "client/cli/output/progress.h"

namespace warpfold::test {
namespace {

enum class Style { kTable, kJson };

template <typename Print>
std::string Captured(const cli::Terminal& terminal, Print print) {
  std::string text;
  const auto keep = [&text](std::string_view piece) {
    text += piece;
    return absl::OkStatus();
  };
  cli::Printer printer(keep, terminal);
  print(printer);
  EXPECT_TRUE(printer.Flush().ok());
  return text;
}

// It ends with "(abbreviated)" if it is.
std::string Printed(const cli::Answer& answer, Style style, std::optional<size_t> terminal_width) {
  return Captured({.width = terminal_width}, [&](cli::Printer& printer) {
    if (style == Style::kJson) return cli::PrintJson(answer, printer);
    if (cli::PrintTables(answer, printer)) printer.Append("(abbreviated)");
  });
}

std::string Printed(const std::vector<Result>& results, Style style,
                    std::optional<size_t> terminal_width = std::nullopt) {
  cli::Answer answer = {.reply = {results, {.backend = "\""}}};
  for (const Result& result : results) answer.ops.push_back(result.op());
  return Printed(answer, style, terminal_width);
}

// 0, 1, 2 and so on.
Result Counting(const Shape& shape) {
  std::vector<int64_t> values(ByteSize(DType::kU8, shape).value());
  std::iota(values.begin(), values.end(), 0);
  return {Op::kSum, shape, values};
}

TEST(OutputTest, FloatsAreShortestAndLookLikeFloats) {
  const std::vector<std::pair<double, std::string>> cases = {
      {6, "6.0"},         {-0.0, "-0.0"},  {0.1, "0.1"}, {1e5, "100000.0"},       {1e23, "1e+23"},
      {5e-324, "5e-324"}, {1e-7, "1e-07"}, {NAN, "NaN"}, {-INFINITY, "-Infinity"}};
  for (const auto& [value, text] : cases) EXPECT_EQ(cli::FormatValue(value), text);
}

TEST(OutputTest, OnlyFloatsAreRoundedForBrevity) {
  EXPECT_EQ(cli::FormatBriefly(0.123456), "0.1235");
  EXPECT_EQ(cli::FormatBriefly(2.0), "2.0");
  EXPECT_EQ(cli::FormatBriefly(12345.678), "12345.7");
  EXPECT_EQ(cli::FormatBriefly(-1.23456e30), "-1.235e+30");
  EXPECT_EQ(cli::FormatBriefly(INT64_MAX), "9223372036854775807");
}

TEST(OutputTest, TextCannotControlTheTerminal) {
  EXPECT_EQ(cli::Printable("größe 重み"), "größe 重み");
  EXPECT_EQ(cli::Printable("\x1b[2J\n\x7f"), R"(\x1b[2J\x0a\x7f)");
  EXPECT_EQ(cli::Printable("\xc2\x9b \x9b \xc0\x9b \xe2\x80"),
            R"(\xc2\x9b \x9b \xc0\x9b \xe2\x80)");
  EXPECT_EQ(cli::Printable(std::string{'\xe2', '\x80', '\xae'}), R"(\xe2\x80\xae)");
  EXPECT_EQ(cli::Dump("\x1b\"\\ ö,\n"), R"("\u001b\"\\ ö,\n")");
  EXPECT_EQ(cli::Dump("\xc2\x9b \xe2\x80\xa8 \xff"), R"("\u009b \u2028 \ufffd")");
  EXPECT_EQ(cli::DisplayWidth("重e\u0301"), 3);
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

TEST(OutputTest, LabelsAreAlignedByTheirWidth) {
  const cli::Answer answer = {
      .ops = {Op::kSum},
      .labels = cli::Labels{"k\a", {std::string("重み"), std::string("größe"), cli::Cell()}},
      .reply = {{Counting({3})}}};
  EXPECT_EQ(Printed(answer, Style::kTable, std::nullopt),
            "k\\x07  sum\n重み     0\ngröße    1\nnull     2\n");
}

TEST(OutputTest, AHistogramHasBarsOnlyOnATerminal) {
  const cli::Answer answer = {
      .ops = {Op::kHistogram},
      .reply = {{{Op::kHistogramEdges, {3}, std::vector<double>{0, 1.0 / 3, 1}},
                 {Op::kHistogram, {2}, std::vector<int64_t>{1000, 500}},
                 {Op::kHistogramBelow, {}, std::vector<int64_t>{0}},
                 {Op::kHistogramAbove, {}, std::vector<int64_t>{1}}}}};
  EXPECT_EQ(Printed(answer, Style::kTable, 36),
            "  from        to  count\n"
            "   0.0    0.3333   1000  ##########\n"
            "0.3333       1.0    500  #####\n"
            "   1.0  Infinity      1  #\n");
  EXPECT_TRUE(
      Printed(answer, Style::kTable, std::nullopt).ends_with("1.0            Infinity      1\n"));
}

TEST(OutputTest, ANarrowTerminalLosesSpareColumnsButNoPartOfAName) {
  const auto constant = [](const char* text) {
    return [text](size_t) { return std::string(text); };
  };
  const auto name = [](size_t row) { return std::string(row == 0 ? "a.rather.long.name" : "w"); };
  const cli::Table table = {
      .rows = 2,
      .columns = {
          {"name", name, cli::FormatValue, true}, {"x", constant("111")}, {"y", constant("222")}}};
  const std::vector<std::string> spare = {"x"};
  const auto printed = [&](size_t width) {
    return Captured({.width = width}, [&](cli::Printer& printer) {
      for (const std::string& heading : cli::PrintNamedRows(table, spare, printer)) {
        printer.Append("without " + heading);
      }
    });
  };
  EXPECT_EQ(
      printed(28),
      "name                  x    y\na.rather.long.name  111  222\nw                   111  222\n");
  EXPECT_EQ(printed(27),
            "name                  y\na.rather.long.name  222\nw                   222\nwithout x");
  EXPECT_EQ(printed(15), "name     x    y\na.rather.long.name\n       111  222\nw      111  222\n");
}

TEST(OutputTest, PlotsShowTheRarestValues) {
  const std::vector<int64_t> counts = {0, 1, 500, 1000};
  EXPECT_EQ(cli::Sparkline(counts, true), " ▁▄█");
  EXPECT_EQ(cli::Sparkline(counts, false), " _-#");
  EXPECT_EQ(cli::Bar(0.625, 4, true), "██▌");
  EXPECT_EQ(cli::Bar(1e-9, 4, true), "▏");
  EXPECT_EQ(cli::Bar(0, 4, true), "");
}

TEST(OutputTest, ProgressHasTheRateAndTheTimeLeft) {
  constexpr int64_t kGiB = 1 << 30;
  EXPECT_EQ(cli::FormatProgress(kGiB, 4 * kGiB, 32, {.width = 80}),
            "[######                  ] 25% of 4.0 GiB  32.0 MiB/s  1m 36s left");
  EXPECT_EQ(cli::FormatProgress(kGiB, 4 * kGiB, 32, {.width = 15}), "25% of 4.0 GiB");
  EXPECT_EQ(cli::FormatProgress(kGiB, std::nullopt, 2, {.width = 80}), "1.0 GiB  512.0 MiB/s");
  EXPECT_EQ(cli::FormatProgress(kGiB, kGiB, 2, {.width = 80}), "working, 2s");
}

TEST(OutputTest, PrintingStopsAtTheFirstError) {
  int writes = 0;
  const auto fail_once = [&writes](std::string_view) {
    return ++writes == 1 ? absl::DataLossError("full") : absl::OkStatus();
  };
  cli::Printer printer(fail_once, {});
  cli::PrintJson({.ops = {Op::kSum}, .reply = {{Counting({50000})}}}, printer);
  EXPECT_TRUE(absl::IsDataLoss(printer.Flush()));
  EXPECT_EQ(writes, 1);
}

}  // namespace
}  // namespace warpfold::test
