// CSV, TSV and plain lists, on regular files and on pipes.

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "tests/client/formats/reading.h"
#include "tests/client/support.h"

namespace warpfold::test {
namespace {

using formats::ArrayFile;
using formats::Cell;
using formats::TextOptions;
using Names = std::vector<std::string>;
using Pairs = std::vector<std::pair<std::string, std::string>>;
using namespace std::string_literals;  // NOLINT(google-build-using-namespace)

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInf = std::numeric_limits<double>::infinity();

std::string Floats(const std::vector<double>& values) { return Packed(values); }
std::string Integers(const std::vector<int64_t>& values) { return Packed(values); }

std::string Utf16(std::u16string_view text, bool big_endian) {
  const std::string bytes(formats::AsText(BytesOf(text)));
  return big_endian ? Swapped(bytes, 2) : bytes;
}

class TextTest : public InputTest {
 protected:
  absl::StatusOr<std::string> Read(const std::string& text,
                                   const std::optional<std::string>& name = {},
                                   const TextOptions& options = {}) {
    const absl::StatusOr<ArrayFile> file = OpenWhole(text, options);
    return file.ok() ? ReadNamed(*file, name) : file.status();
  }

  // The column's bytes, or the message, so that a failure shows it.
  std::string Column(const std::string& text, const std::optional<std::string>& name = {},
                     const TextOptions& options = {}) {
    const absl::StatusOr<std::string> bytes = Read(text, name, options);
    return bytes.ok() ? *bytes : bytes.status().ToString();
  }

  absl::StatusOr<formats::Keys> KeysOf(const std::string& text, const std::string& name,
                                       const TextOptions& options = {}) {
    const ArrayFile file = OpenWhole(text, options).value();
    return file.ReadKeys(*file.Find(name).value());
  }
};

INSTANTIATE_TEST_SUITE_P(, TextTest, testing::Bool(), InputTest::Name);

TEST_P(TextTest, EachWayOfSavingATableGivesTheCleanResult) {
  const std::string clean = "kind,mass,n\nemu,NA,1\nkiwi,2.5,-2\nemu,4,3\n";
  const auto with = [&](const char* from, const char* to) {
    return absl::StrReplaceAll(clean, {{from, to}});
  };
  const std::u16string wide(clean.begin(), clean.end());
  const std::u32string wider(clean.begin(), clean.end());
  const std::string rows = clean.substr(clean.find('\n') + 1);
  for (const std::string& text : {
           clean,
           "\xef\xbb\xbf" + clean,
           Utf16(u"\ufeff" + wide, false),
           Utf16(u"\ufeff" + wide, true),
           std::string(formats::AsText(BytesOf(U"\ufeff" + wider))),
           with("\n", "\r\n"),
           with("\n", "\r"),
           clean.substr(0, clean.size() - 1),
           '"' + absl::StrReplaceAll(clean, {{",", "\",\""}, {"\n", "\"\n\""}}) + "\",,",
           with(",", "\t"),
           with(",", "|"),
           with(",", ";"),
           with(",", "   "),
           absl::StrReplaceAll(clean, {{",", ";"}, {".", ","}}),
           with("2.5", "\"2,5\""),
           with(",", " , "),
           with(",", ",\t"),
           with("NA", ""),
           with("2.5", "\u00a02.5\u00a0"),
           "Birds, 2020\n" + clean,
           "Birds, by weight, in kg\n" + clean,
           with("\n", ",\n"),
           with("\n", "\n\n  \n,,\n"),
           with("\n", "\n# a comment, with 1 comma\n"),
           "kind,mass,n,\n" + rows,
           "kind,mass,n\n" + absl::StrReplaceAll(rows, {{"\n", ",\n"}}),
           "kind,mass,n\n-----,---,--:\n" + rows,
           "sep=,\n" + clean,
           absl::StrReplaceAll(clean, {{"kind,", "\"kind\" , "}, {"2.5", "  \"2,5\" "}}),
           absl::StrReplaceAll(clean, {{"kiwi", "kind,mass,n\nkiwi"}}),
           absl::StrReplaceAll(clean, {{"kiwi", "kind, mass, n\nkiwi"}, {",", ", "}}),
           with("\n", "\r\r\n"),
           "Birds of 2020\n" + clean,
           "\"Birds\" by weight, 2020\n\n" + clean,
           "Birds,,\n,,\n" + clean,
           "Birds,of,Oceania\n\n" + clean,
           "# Exported: 2020-09-01\n#by me\n" + clean,
       }) {
    SCOPED_TRACE(text);
    const absl::StatusOr<ArrayFile> file = OpenWhole(text);
    ASSERT_TRUE(file.ok()) << file.status();
    EXPECT_TRUE(file->is_text());
    Names names = NamesIn(*file);
    if (names.back() == "4") names.pop_back();  // Separators at the ends of rows make that one.
    ASSERT_EQ(names, (Names{"kind", "mass", "n"}));
    EXPECT_EQ(ReadNamed(*file, "mass").value(), Floats({kNan, 2.5, 4}));
    EXPECT_EQ(file->arrays()[1].missing, 1);
    EXPECT_EQ(ReadNamed(*file, "n").value(), Integers({1, -2, 3}));
    EXPECT_EQ(file->ReadKeys(file->arrays()[0]).value().labels, (std::vector<Cell>{"emu", "kiwi"}));
  }
}

TEST_P(TextTest, ReadsATableWithNoHeader) {
  EXPECT_EQ(Column("Birds\n1,2,3\n4,5,6\n", "3"), Integers({3, 6}));
  EXPECT_EQ(Column("2020-01-05,\n2020-01-06,\n2020-01-07,3\n", "2", {.header = false}),
            Floats({kNan, kNan, 3}));
  EXPECT_EQ(Column("2020-01-05,4\n2020-01-07,3\n", "2"), Integers({4, 3}));
  EXPECT_EQ(Column("1,5 2,5\n3,5 4,5\n", "2"), Floats({2.5, 4.5}));
  EXPECT_EQ(Column("1,5\t2020-01-10\t2020-01-11\n2,5\t2020-01-12\t2020-01-13\n", "1"),
            Floats({1.5, 2.5}));
  EXPECT_EQ(Column("1 200\n2 345\n", "1"), Integers({1, 2}));
  EXPECT_EQ(Column("0,-1,-2\n5,6,7\n", "2"), Integers({-1, 6}));
  EXPECT_EQ(Column("1,\n2,\n"), Integers({1, 2}));
  EXPECT_EQ(Column("emu,inf\nkiwi,2\n", "2", {.header = false}), Floats({kInf, 2}));
}

TEST_P(TextTest, LeavesOutATitleThatIsAsWideAsTheTable) {
  for (const char* text :
       {"Sales, 2024\n\nk,x\n1,5\n2,6\n", "Sales, 2024\n\nk\tx\n1\t5\n2\t6\n",
        "Run 7 of 9\n\nk x\n1 5\n2 6\n", "My birds\nk, x\n1, 5\n2, 6\n",
        "Mauna Loa, Hawaii\nday,x\n1,5\n2,6\n", "| k | x |\n|:--|--:|\n| a | 5 |\n| b | 6 |\n",
        " k | x\n---+---\n a | 5\n b | 6\n", "# k,x\nemu,5\nkiwi,6\n", "day,x\n\n1,5\n\n2,6\n",
        "Date,today\n\nday,x\n\n1,5\n2,6\n"}) {
    EXPECT_EQ(Column(text, "x"), Integers({5, 6})) << text;
  }
}

TEST_P(TextTest, ReadsPlainLists) {
  for (const char* text : {"1\n2\n3\n", " 1\n\n+2\n3", "1 2 3\n", "1,2,3", "1; 2; 3;", "x\n1\n2\n3",
                           "body mass\n1\n2\n3\n", "A title, 1 of 2\n\nData: Y\n1\n2\n3\n"}) {
    EXPECT_EQ(Column(text), Integers({1, 2, 3})) << text;
  }
  EXPECT_EQ(Column("x,k\n,emu\n5,kiwi\n"), Floats({kNan, 5}));
  EXPECT_EQ(Column("7"), Integers({7}));
  EXPECT_EQ(Column("1,,,4,\n# a,b,c\n"), Floats({1, kNan, kNan, 4}));
  EXPECT_EQ(Column("#N/A\n\"\"\n1.5\n"), Floats({kNan, kNan, 1.5}));
  EXPECT_EQ(Column("sep=;\nx\n1,5\n2\n"), Floats({1.5, 2}));
}

TEST_P(TextTest, TakesNumbersForHeadingsWhereThatIsPlainOrOneIsAskedFor) {
  EXPECT_EQ(Column(",0,1\n0,5,6\n1,7,8\n", "#3"), Integers({6, 8}));
  EXPECT_EQ(Column(",name\n0,emu\n1,kiwi\n", "1"), Integers({0, 1}));
  EXPECT_EQ(Column("id,2019,2020\n1,5,6\n", "2020"), Integers({6}));
  EXPECT_EQ(Column("x,inf\n1,2\n3,4\n", "inf"), Integers({2, 4}));
  EXPECT_EQ(Column("# name,2019,2020\nemu,5,6\n", "2020"), Integers({6}));
  EXPECT_EQ(Column("# t x\n1 5\n2 6\n", "2", {.header = true}), Integers({5, 6}));
  EXPECT_EQ(Column(",0\n0,5\n1,6\n", "2"), Integers({5, 6}));
  EXPECT_EQ(Column("0,1\n5,6\n0,1\n", "0"), Integers({5, 0}));
  EXPECT_TRUE(Refused(Read("x,10,4\ny,20,6\n", "4").status(), "--no-header"));
  EXPECT_EQ(Column("# t x\n1 5\n2 6\n", "x"), Integers({5, 6}));
}

TEST_P(TextTest, ReadsNumbersExactly) {
  EXPECT_EQ(Column("-0\n0.1\n1e-999\n-inf\nInfinity\n.5\n5.\n+1E3\n4.9e-324\n"
                   "9007199254740993\n9007199254740993.0000001\n100000000000000000000\n"),
            Floats({-0.0, 0.1, 0, -kInf, kInf, 0.5, 5, 1000, 4.9e-324, 9007199254740992.0,
                    9007199254740994.0, 1e20}));
  EXPECT_EQ(Column("9007199254740993\n-9223372036854775808\n9223372036854775807\n"),
            Integers({9007199254740993, INT64_MIN, INT64_MAX}));
  const ArrayFile file = OpenWhole("1\n18446744073709551615\n").value();
  EXPECT_EQ(ReadNamed(file, {}).value(), Packed<uint64_t>({1, UINT64_MAX}));
  EXPECT_EQ(file.arrays()[0].dtype.value(), DType::kU64);
  EXPECT_EQ(Column("k;x\na;1,234\nb;0,5\n"), Floats({1.234, 0.5}));
  EXPECT_EQ(Column("k;x\na;1.234\nb;-1.234.567\n"), Integers({1234, -1234567}));
  EXPECT_EQ(Column("k;x\na;1 234,5\nb;\u22121\u202f000\nc;2'000\n"), Floats({1234.5, -1000, 2000}));
  EXPECT_EQ(Column("k,x\na,\"1,234\"\nb,\"2,000.25\"\n"), Floats({1234, 2000.25}));
  EXPECT_EQ(Column("k;x\na;3.009.000,25\nb;-1.200.000.000\n"), Floats({3009000.25, -1.2e9}));
  EXPECT_EQ(Column("ok\nTrue\nFALSE\ntrue\n"), "\1\0\1"s);
  EXPECT_EQ(Column("a,b\n1.234,5\n", "a"), Floats({1.234}));
}

TEST_P(TextTest, KeepsIntegersWithMissingCellsExact) {
  const ArrayFile file = OpenWhole("small,big\n1,9007199254740993\n,n/a\nNaN,-1\n").value();
  const formats::StoredArray& big = file.arrays()[1];
  EXPECT_EQ(ReadNamed(file, "small").value(), Floats({1, kNan, kNan}));
  EXPECT_EQ(file.arrays()[0].missing, 2);
  EXPECT_TRUE(Refused(file.Read(big).status(), "input:big: line 2: '9007199254740993' may be"));
  const formats::Masked masked = file.ReadMasked(big).value();
  EXPECT_EQ(masked.values->dtype(), DType::kI64);
  EXPECT_EQ(ReadAll(*masked.values).value(), Integers({9007199254740993, 0, -1}));
  EXPECT_EQ(ReadAll(*masked.present).value(), "\1\0\1"s);
}

TEST_P(TextTest, NamesTheLineOfWhatIsStray) {
  for (const auto& [text, words] : Pairs{
           {"a,x\n1,2\r\n\n3,oops\n", "input:x: line 4: 'oops' is not a number"},
           {"a,x\n\"two\r\nlines\",2\n3,4\n5,1e999\n", "line 5: '1e999'"},
           {"k x w\na 1 2\nb   3 \nc 4 5\n", "line 3 has 2 cell(s)"},
           {"x y\n1 2\n# a \"wide\n3 4\n# gap\"\n7 8\n", "line 3: a comment opens a quote"},
           {"k,x\na,1\nb,192.168.100.200\n", "line 3: '192.168.100.200' is not a number"},
           {"a,x\n1,2\n3,0x10\n", "line 3: '0x10'"},
           {"a,x\n1,2\n3,--4\n", "line 3: '--4'"},
           {"a,x\n1,2\n3,True\n", "line 3: 'True' is among numbers"},
           {"a;x\n1;2\n3;1.23.456\n", "line 3: '1.23.456'"},
           {"a,x\n1,2\n3,\"4\"5\n", "line 3: text follows a closing quote"},
           {"a;x\n1;1,5\n2;2.5\n", "line 3: '2.5' does not fit the column's decimal mark"},
           {"x\n1\n18446744073709551616\n", "line 3: '18446744073709551616' does not"},
           {"x\n1\n-9223372036854775809\n", "line 3: '-9223372036854775809' does not"},
           {"x\n-1\n9223372036854775808\n", "line 3: '9223372036854775808' does not"},
           {"a,x\n1,2\n3\n4,5\n", "line 3 has 1 cell(s), not 2"},
           {"a,x\n1,2\n3,4,5\n6,7\n", "line 3 has 3 cell(s)"},
           {"a,x,c\n1,2\n3,4,5\n6,7,8\n", "line 2 has 2 cell(s)"},
           {"a,x\n1,2\n3,\"4\n5,6\n", "line 3: a quote is not closed"},
           {"a,x\nb,1\n\"c,2\n\"d\",3\n", "line 3: text follows a closing quote"},
           {"a,x\n1,2\n3,\xa0"
            "4\n",
            "--encoding"},
           {Utf16(u"\ufeffx\n1\n2", false) + "x", "line 3: '2\xff' is not valid text"},
           {"\n# nothing\n", "empty"},
       }) {
    EXPECT_TRUE(Refused(Read(text, "x").status(), words)) << text;
  }
}

TEST_P(TextTest, WhatCanBeReadInTwoWaysNamesTheFlagThatSettlesIt) {
  struct Case {
    std::string text;
    std::string words;
    TextOptions settle;
    std::string expected = Integers({5, 6});
    std::string column = "2";
  };
  for (const auto& [text, words, settle, expected, column] : std::vector<Case>{
           {"emu,5\nkiwi,6\n", "line 1 may be the header or data", {.header = false}},
           {"emu,NA\nkiwi,6\n", "--no-header", {.header = false}, Floats({kNan, 6})},
           {"emu,\nkiwi,6\n", "line 1 may belong", {.header = false}, Floats({kNan, 6})},
           {",2021,7\n1,5,0\n2,6,0\n", "--header", {.header = true}},
           {",0\n1.5,6\n", "--no-header", {.header = false}, Integers({0, 6})},
           {"$12\n5\n6\n", "--header", {.header = true}, Integers({5, 6}), "1"},
           {"Birds, 2020\nkind,x\nemu,5\nkiwi,6\n", "--skip-rows", {.skip_rows = 1}},
           {"k, v\nx, 100\n\nk, v, w\nc, 5, 1\nd, 6, 1\n", "--skip-rows 3", {.skip_rows = 3}},
           {"k,x\n# of users,5\nb,6\n", "line 2 may be a comment", {.comments = false}},
           {"k,x\na,5\n# b,9\nc,6\n", "--comments", {.comments = true}},
           {"k,x\na,5\nTotal,6\n", "--with-totals", {.with_totals = true}},
           {"x,2\n3,5\n4,6\n", "--header", {.header = true}},
           {"2019,2020\n3,5\n4,6\n", "--header", {.header = true}},
           {"0,1\n3,5\n4,6\n", "--header", {.header = true}, Integers({5, 6}), "#2"},
           {"0\n0.5\n0.25\n", "--header", {.header = true}, Floats({0.5, 0.25}), "1"},
           {"1 2 3\n5\n6\n", "line 1 may be the header", {.skip_rows = 1}, Integers({5, 6}), "1"},
           {"Station,12\nDate,today\n\nday,x\n1,5\n2,6\n", "--skip-rows", {.skip_rows = 3}},
           {"a,b\n1,2\n\nx,y,z\n1,5,3\n4,6,6\n", "--skip-rows 3", {.skip_rows = 3}},
           {"1;2\n\nk,x\n4,5\n5,6\n", "--skip-rows 2", {.skip_rows = 2}},
           {"Birds,Measured,\nk,x,y\na,5,0\nb,6,0\n", "--skip-rows 1", {.skip_rows = 1}},
           {"x\ty\n\"a\"\t5\t1\n\"b\"\t6\t2\n", "--skip-rows 1", {.header = false, .skip_rows = 1}},
           {"k,x\na,5\nb,?\n", "--na", {.na = {"?"}}, Floats({5, kNan})},
           {"k,x\na,\"1,234\"\n",
            "--thousands ,",
            {.decimal = '.', .thousands = ','},
            Integers({1234})},
           {"k;x\n0,5;1,234\n", "--decimal ,", {.decimal = ','}, Floats({1.234})},
           {"k;x\na;1.234\n", "--decimal .", {.decimal = '.'}, Floats({1.234})},
           {"k\tx\n1,5\t1.234\n", "--thousands .", {.decimal = ','}, Integers({1234})},
           {"k;x\na;1,5\nb;1.234\n", "--thousands .", {.decimal = ','}, Floats({1.5, 1234})},
           {"x\n1,5\n2,5\n", "--decimal", {.decimal = ','}, Floats({1.5, 2.5}), "1"},
           {"x\n1\n2,5\n3\n", "--decimal", {.decimal = ','}, Floats({1, 2.5, 3}), "1"},
           {"x\n1 000\n2 000\n", "--thousands", {.thousands = ' '}, Integers({1000, 2000}), "1"},
           {"k,x\n\"a,5\nb\",6\n", "--no-quotes", {.quotes = false}},
           {"k\tx\n\"\t5\n\"\t6\n", "--no-quotes", {.quotes = false}},
           {"k,x\n\"a,4\nb\",5\nc,6\n", "--quotes", {.quotes = true}},
           {Utf16(u"k,x\na,5\nb,6\n", true), "--encoding", {.encoding = "UTF-16BE"}},
       }) {
    EXPECT_TRUE(Refused(Read(text, column).status(), words)) << text;
    EXPECT_EQ(Column(text, column, settle), expected) << text;
  }
  EXPECT_EQ(Column("k,x\n100,200\n300,400\n", "x", {.decimal = '.', .thousands = ','}),
            Integers({200, 400}));
  EXPECT_TRUE(
      Refused(Read("x,y\n1,10,2\n2,20,3\n", "2", {.header = true}).status(), "line 1 may belong"));
  std::string late = "x\ty\n";
  for (int row = 0; row < 300; ++row) late += "1.200\t1\n";
  EXPECT_TRUE(Refused(Read(late + "950\t2,5\n", "x").status(), "--thousands ."));
  EXPECT_EQ(Column("k:x\na:5\nb:6\n", "x", {.delimiter = ':'}), Integers({5, 6}));
}

TEST_P(TextTest, NeverLeavesOutARowOfNumbers) {
  for (const char* text :
       {"1 2 3 4 5 6 7 8 9 10\n11\n", "1\t2\t3\n4\n", "1|NA|3\n4\n", "\"1\";\"2,5\"\n4\n",
        "1 2 3\n4 5 6\n\n7 8 9\n1\n", "a;b;c\n1;2;3\n4;5;6\n7", "k;x\nemu;1\nkiwi;2\n3",
        "1 2 3\n4\n5\n6\n", "1;2\n\nx\n4\n5\n6\n", "1 2\n\n3,4\n5,6\n7,8\n",
        "a, 1\nb,2,3\nc,4,5\n"}) {
    EXPECT_TRUE(Refused(Read(text, "1").status(), "line")) << text;
  }
  EXPECT_EQ(KeysOf("name,city\n\nAnn,Rome\n\nBob,Oslo\n\nname,city\n", "city")->labels,
            (std::vector<Cell>{"Rome", "Oslo", "city"}));
}

TEST_P(TextTest, AsksForTheColumnOfATableWithNoHeader) {
  for (const char* text : {"[1, 2, 3]\n", "[[1 2 3]\n [4 5 6]\n [7 8 9]]\n", "$1,200\n$3,400\n",
                           "1,5%\n2,5%\n", "emu,1\nkiwi,2\n"}) {
    EXPECT_TRUE(Refused(Read(text).status(), "header")) << text;
  }
  EXPECT_EQ(Column("k,x,ok\nemu,1,True\nkiwi,2,False\n"), Integers({1, 2}));
}

TEST_P(TextTest, AsksWhetherARowIsATotal) {
  const std::string table = "a,b,x\nemu,m,1\nTotal eclipse,f,2\n";
  for (const char* row : {"Total:,,9", "TOTAL (EUR),,9", "Grand totals,,9", "2,Subtotal,9",
                          "Total sales,,3", "SUM,,3", ",,3"}) {
    EXPECT_TRUE(Refused(Read(table + row, "x").status(), "line 4 may be a total; give --rows :-1"))
        << row;
    const ArrayFile file = OpenWhole(table + row).value();
    ASSERT_TRUE(file.KeepRows({.stop = -1}).ok());
    EXPECT_EQ(ReadNamed(file, "x").value(), Integers({1, 2}));
  }
  EXPECT_TRUE(
      Refused(Read(table + "Total,,3\nMean,,1.5\n", "x").status(), "line 4 may be a total"));
  for (const char* text :
       {"k,n,x\na,10,1.5\nb,30,2.5\nTotal sales,40,2.25\n",
        "k,x\na,33\nb,33\nc,33\nTotal share,100\n", "k;x\na;1,250\nb;0,500\nGesamtergebnis;1,750\n",
        "k,x\na,1\nb,2\na Total,3\nc,4\n", "k,x\nAll,3\na,1\nb,2\n"}) {
    EXPECT_TRUE(Refused(Read(text, "x").status(), "may be a total")) << text;
  }
  const ArrayFile noted = OpenWhole("k,x\na,1\nb,2\nTotal,3\nA note\n").value();
  ASSERT_TRUE(noted.KeepRows({.stop = 3}).ok());
  EXPECT_TRUE(Refused(ReadNamed(noted, "x").status(), "line 4 may be a total"));
  for (const char* label : {"Summer,", "total_bill,", "kiwi,"}) {
    EXPECT_EQ(Column(table + label + ",3", "x"), Integers({1, 2, 3})) << label;
  }
  EXPECT_EQ(Column(table + "Total Widgets,,2", "x"), Integers({1, 2, 2}));
}

TEST_P(TextTest, ARandomTableReadsBackHoweverItIsSaved) {
  std::mt19937 random(16);
  const auto any = [&](const Names& choices) { return choices[random() % choices.size()]; };
  for (int round = 0; round < 150; ++round) {
    const std::string delimiter = any({",", ";", "\t", "|"});
    const std::string end = any({"\n", "\r\n", "\r"});
    const std::string mark = any({".", ","});
    const std::string padding = any({"", "", " "});
    const bool quote_all = random() % 3 == 0;
    const auto cell = [&](const std::string& text) {
      const bool plain = !quote_all && text.find_first_of(delimiter + "\"\n") == std::string::npos;
      return plain ? text : '"' + absl::StrReplaceAll(text, {{"\"", "\"\""}}) + '"';
    };
    const auto row = [&](const Names& cells) {
      return absl::StrCat(cell(cells[0]), delimiter, padding, cell(cells[1]), delimiter,
                          cell(cells[2]), end);
    };
    std::string text = any({"", "\ufeff", absl::StrCat("A title", end, end), "# A comment" + end}) +
                       row({"k", "x", "n"});
    std::vector<double> floats;
    std::vector<int64_t> integers;
    for (size_t rows = round == 0 ? 20000 : 1 + random() % 20; rows > 0; --rows) {
      const auto whole = static_cast<int>(random() % 2000) - 1000;
      floats.push_back(whole + (whole < 0 ? -0.25 : 0.25));
      integers.push_back(static_cast<int64_t>(random()) << 30 | 1);
      text += row({any({"emu", "a, b; c", "5\" nail", "two\nlines", "é", "NA"}),
                   std::to_string(whole) + mark + "25", std::to_string(integers.back())}) +
              any({"", "", "", end});
    }
    const ArrayFile file = OpenWhole(text).value();
    ASSERT_EQ(ReadNamed(file, "x").value_or("refused"), Floats(floats)) << text;
    ASSERT_EQ(ReadNamed(file, "n").value_or("refused"), Integers(integers)) << text;
  }
}

TEST_P(TextTest, AStrayWordStopsOnlyItsColumn) {
  const ArrayFile file = OpenWhole("a,b\n1,2\n3,4\n5,oops\n").value();
  EXPECT_EQ(ReadNamed(file, "a").value(), Integers({1, 3, 5}));
  const ArrayFile codes = OpenWhole("tel,x\n601 234 567,1\n22 123 45 67,2\n").value();
  EXPECT_EQ(ReadNamed(codes, {}).value(), Integers({1, 2}));
  EXPECT_TRUE(Refused(file.Find({}).status(), "2 columns of numbers, so add :NAME, one of a, b"));
}

TEST_P(TextTest, FindsAColumnByNameOrNumber) {
  const ArrayFile file =
      OpenWhole("Mass,ab,AB,Gr\xf6\xdf\x65 \x80,d,d,\"say \"\"1\"\"\"\n1,2,3,4,5,6,7\n",
                {.encoding = "WINDOWS-1252"})
          .value();
  for (const auto& [name, value] : {std::pair{"Mass", 1},
                                    {"mass", 1},
                                    {"ab", 2},
                                    {"AB", 3},
                                    {"Größe €", 4},
                                    {"GRÖSSE €", 4},
                                    {"5", 5},
                                    {"#6", 6},
                                    {"say \"1\"", 7}}) {
    EXPECT_EQ(ReadNamed(file, name).value_or(name), Integers({value}));
  }
  for (const auto& [name, words] : Pairs{{"Ab", "may be column 2 ('ab') or 3 ('AB')"},
                                         {"d", "may be column 5"},
                                         {"Mas", "did you mean 'Mass'?"},
                                         {"0", "from 1 to 7"},
                                         {"8", "from 1 to 7"}}) {
    EXPECT_TRUE(Refused(file.Find(name).status(), words));
  }
}

TEST_P(TextTest, GroupsByLabelsAsWrittenInOrderOfFirstAppearance) {
  const formats::Keys keys =
      KeysOf("k,x\nNo,1\n,2\n\"a, \"\"b\"\"\nc\",3\n No ,4\nNA,5\né,7\ne\u0301\u00a0,8\n", "k")
          .value();
  EXPECT_EQ(keys.labels, (std::vector<Cell>{"No", Cell(), "a, \"b\"\nc", "NA", "é"}));
  EXPECT_EQ(ReadAll(*keys.keys).value(), Packed<int32_t>({0, 1, 2, 0, 3, 4, 4}));
  EXPECT_EQ(keys.warning, "");
  for (const auto& [one, other] : Pairs{{"emu", "EMU"},
                                        {"emu", "emu."},
                                        {"emu", "ｅｍｕ"},
                                        {"410.1", "410.10"},
                                        {"7", "007"},
                                        {"7", "7.0"}}) {
    const formats::Keys near =
        KeysOf(absl::StrCat("k,x\n", one, ",1\n", other, ",2\n"), "k").value();
    EXPECT_EQ(near.labels, (std::vector<Cell>{one, other}));
    EXPECT_NE(near.warning.find(absl::StrCat("line 3: '", other, "' looks like '", one)),
              std::string::npos);
  }
  EXPECT_EQ(KeysOf("x,k\n1,abc\n2,abc", "k", {.encoding = "WINDOWS-1258"})->labels,
            std::vector<Cell>{"abc"});
  const std::string text = "i,f,k\n9007199254740993,1.5,\xe9\n,2,\x81\n";
  EXPECT_EQ(KeysOf(text, "i")->labels, (std::vector<Cell>{int64_t{9007199254740993}, Cell()}));
  EXPECT_EQ(KeysOf(text, "f", {.encoding = "CP1252"})->labels, (std::vector<Cell>{1.5, 2.0}));
  EXPECT_TRUE(Refused(KeysOf(text, "k").status(), "line 2: '\xe9' is not valid text; give"));
  EXPECT_TRUE(Refused(KeysOf(text, "k", {.encoding = "CP1252"}).status(), "line 3: "));
}

TEST_P(TextTest, ReadsATableLargerThanItsBuffers) {
  std::u16string text = u"\ufeffk,i,x\r\n";
  std::vector<int64_t> integers;
  std::vector<int32_t> keys;
  for (int row = 0; row < 300000; ++row) {
    const std::string number = std::to_string(integers.emplace_back(row));
    text += keys.emplace_back(row % 7 == 0 ? 0 : 1) == 0 ? u"\"\U0001f600\r\n\"\"\"" : u"b";
    for (int twice = 0; twice < 2; ++twice) text.append(u",").append(number.begin(), number.end());
    text += row == 299999 ? u".0\r\n" : u"\r\n";
  }
  const ArrayFile file = OpenWhole(Utf16(text, false)).value();
  EXPECT_TRUE(ReadNamed(file, "i").value() == Integers(integers));
  EXPECT_TRUE(ReadNamed(file, "x").value() == Floats({integers.begin(), integers.end()}));
  const formats::Keys grouped = file.ReadKeys(file.arrays()[0]).value();
  EXPECT_TRUE(ReadAll(*grouped.keys).value() == Packed(keys));
  EXPECT_TRUE(grouped.keys->Rewind() && ReadAll(*grouped.keys).value() == Packed(keys));
  EXPECT_TRUE(Refused(Read(Utf16(text + u"b,1,?", false), "x").status(), "line 342860: "));
}

TEST_P(TextTest, HasLimitsOnLinesAndColumns) {
  constexpr size_t kLimit = 4 << 20;
  EXPECT_EQ(Column("1\r\n" + std::string(kLimit - 1, ' ') + "2\r\n3"), Integers({1, 2, 3}));
  EXPECT_TRUE(Refused(Read("1\n" + std::string(kLimit + 1, 'x') + "2").status(),
                      "line 2 is over the limit of 4194304 bytes"));
  EXPECT_TRUE(Refused(Read("1\n\"" + std::string(kLimit, '\n')).status(), "not closed"));
  std::string row = "1";
  for (int i = 1; i < 65536; ++i) row += ",1";
  EXPECT_EQ(Column(row + "\n" + row, "65536"), Integers({1, 1}));
  // Empty lines must not take the room of wide rows.
  EXPECT_EQ(Column("\"a\nb\"" + row.substr(1) + std::string(20000, '\n'), "2", {.header = false}),
            Integers({1}));
  EXPECT_TRUE(Refused(Read(row + ",1\n" + row + ",1").status(), "limit of 65536 columns"));
  EXPECT_TRUE(Column(row + ",1") == Integers(std::vector<int64_t>(65537, 1)));
}

TEST_P(TextTest, GivesSeveralColumnsOfOneInput) {
  const Input input("a,b\n1,2\n", GetParam());
  const auto sources = OpenInputs(Names{input.path() + ":b", input.path() + ":a"}).value();
  EXPECT_EQ(ReadAll(*sources[0]).value() + ReadAll(*sources[1]).value(), Integers({2, 1}));
}

TEST(TextFileTest, IsNotTakenForRawBinary) {
  const ScratchFolder folder;
  const formats::ReadOptions raw = {formats::RawLayout{DType::kU8}};
  EXPECT_TRUE(Refused(formats::FindInputs(Names{folder.Write("a.csv", "1\n")}, raw).status(),
                      "it is text, and --dtype is for raw binary"));
  const auto found =
      formats::FindInputs(Names{folder.Write("a", "x\n1\n") + ":x", folder.Write("b", "1")}, raw);
  EXPECT_TRUE(found.value()[0].file.is_text() && found.value()[1].file.needs_type());
}

}  // namespace
}  // namespace warpfold::test
