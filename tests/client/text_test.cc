// CSV, TSV and plain lists, on regular files and on pipes.

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "absl/strings/str_replace.h"
#include "tests/client/reading.h"
#include "tests/client/support.h"

namespace warpfold::test {
namespace {

using formats::ArrayFile;
using formats::Cell;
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
  static absl::StatusOr<std::string> Read(const std::string& text,
                                          const std::optional<std::string>& name = {}) {
    const absl::StatusOr<ArrayFile> file = OpenWhole(text);
    return file.ok() ? ReadNamed(*file, name) : file.status();
  }

  // The column's bytes, or the message, so that a failure shows it.
  static std::string Column(const std::string& text, const std::optional<std::string>& name = {}) {
    const absl::StatusOr<std::string> bytes = Read(text, name);
    return bytes.ok() ? *bytes : bytes.status().ToString();
  }

  static formats::Keys KeysOf(const std::string& text, const std::string& name) {
    const ArrayFile file = OpenWhole(text).value();
    return file.ReadKeys(*file.Find(name).value()).value();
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
           Utf16(wide, false),
           Utf16(wide, true),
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
           with("2.5", "\u00a02.5\xa0"),
           "Birds, by weight, 2020\n" + clean,
           with("\n", ",\n"),
           with("\n", "\n\n  \n,,\n"),
           with("\n", "\n# a comment, with 1 comma\n"),
           "kind,mass,n,\n" + rows,
           "kind,mass,n\n" + absl::StrReplaceAll(rows, {{"\n", ",\n"}}),
           "kind,mass,n\n-----,---,--\n" + rows,
           "# kind,mass,n\n" + rows,
           "sep=,\n" + clean,
           "Birds of 2020\n" + clean,
           "\"Birds\" by weight, 2020\n\n" + clean,
           "Birds,,\n,,\n" + clean,
           "Birds,Measured,\n" + clean,
           "Birds,of,Oceania\n\n" + clean,
           "Year,2020,\nCount,3,\n" + clean,
           "# Exported: 2020-09-01\n#by me\n" + clean,
       }) {
    SCOPED_TRACE(text);
    const absl::StatusOr<ArrayFile> file = OpenWhole(text);
    ASSERT_TRUE(file.ok()) << file.status();
    EXPECT_TRUE(file->is_text());
    ASSERT_EQ(NamesIn(*file), (Names{"kind", "mass", "n"}));
    EXPECT_TRUE(file->arrays()[0].words);
    EXPECT_EQ(file->arrays()[1].missing, 1);
    EXPECT_EQ(ReadNamed(*file, "mass").value(), Floats({kNan, 2.5, 4}));
    EXPECT_EQ(ReadNamed(*file, "n").value(), Integers({1, -2, 3}));
    EXPECT_EQ(file->ReadKeys(file->arrays()[0]).value().labels, (std::vector<Cell>{"emu", "kiwi"}));
  }
}

TEST_P(TextTest, ReadsATableWithNoHeader) {
  for (const char* text : {"emu,NA\nkiwi,2.5\n", "Birds\n\nemu;\nkiwi;2,5\n", "emu NA\nkiwi 2.5"}) {
    EXPECT_EQ(NamesIn(OpenWhole(text).value()), (Names{"1", "2"})) << text;
    EXPECT_EQ(Column(text, "2"), Floats({kNan, 2.5})) << text;
  }
  EXPECT_EQ(Column("Birds\n1,2,3\n4,5,6\n", "3"), Integers({3, 6}));
  EXPECT_EQ(Column("Jan 5 2020,\nJan 6 2020,\nJan 7 2020,3\n", "2"), Floats({kNan, kNan, 3}));
  EXPECT_EQ(Column("0,1\n2,3\n", "1"), Integers({0, 2}));
  EXPECT_EQ(Column("#f00,1\n#0f0,2\n", "2"), Integers({1, 2}));
  EXPECT_EQ(Column("1,5 2,5\n3,5 4,5\n", "2"), Floats({2.5, 4.5}));
}

TEST_P(TextTest, LeavesOutATitleThatIsAsWideAsTheTable) {
  for (const char* text :
       {"Mauna Loa, Hawaii\nday,x\n1,5\n2,6\n", "Birds, 2020\nkind,x\nemu,5\nkiwi,6\n",
        "Station,12\nDate,today\n\nday,x\n1,5\n2,6\n", "Run 7\nday x\n1 5\n2 6\n"}) {
    EXPECT_EQ(Column(text, "x"), Integers({5, 6})) << text;
  }
}

TEST_P(TextTest, ReadsPlainLists) {
  for (const char* text :
       {"1\n2\n3\n", " 1\n\n+2\n3", "1 2 3\n", "1,2,3", "1; 2; 3;", "x\n1\n2\n3",
        "body mass\n1\n2\n3\n", "A title, 1 of 2\n\nData: Y\n-----\n1\n2\n3\n"}) {
    EXPECT_EQ(Column(text), Integers({1, 2, 3})) << text;
  }
  EXPECT_EQ(Column("7"), Integers({7}));
  EXPECT_EQ(Column("#N/A\n\"\"\n1.5\n"), Floats({kNan, kNan, 1.5}));
  EXPECT_EQ(Column("sep=;\nx\n1,5\n2\n"), Floats({1.5, 2}));
}

TEST_P(TextTest, TakesNumbersForHeadingsOnlyWhereThatIsPlain) {
  EXPECT_EQ(NamesIn(OpenWhole(",0,1\n0,5,6\n1,7,8\n").value()), (Names{"#1", "0", "1"}));
  EXPECT_EQ(Column("id,2019,2020\n1,5,6\n", "2020"), Integers({6}));
  EXPECT_EQ(Column("# name,2019,2020\nemu,5,6\n", "2020"), Integers({6}));
}

TEST_P(TextTest, ReadsNumbersExactly) {
  EXPECT_EQ(Column("-0\n0.1\n1e-999\n-inf\nInfinity\n.5\n5.\n+1E3\n4.9e-324\n"
                   "9007199254740993\n9007199254740993.0000001\n100000000000000000000\n"),
            Floats({-0.0, 0.1, 0, -kInf, kInf, 0.5, 5, 1000, 4.9e-324, 9007199254740992.0,
                    9007199254740994.0, 1e20}));
  EXPECT_EQ(Column("9007199254740993\n-9223372036854775808\n9223372036854775807\n"),
            Integers({9007199254740993, INT64_MIN, INT64_MAX}));
  const ArrayFile file = OpenWhole("1\n18446744073709551615\n").value();
  EXPECT_EQ(file.arrays()[0].dtype.value(), DType::kU64);
  EXPECT_EQ(ReadNamed(file, {}).value(), Packed<uint64_t>({1, UINT64_MAX}));
  EXPECT_EQ(Column("a;b\n1,234;0,5\n", "a"), Floats({1.234}));
  EXPECT_EQ(Column("a;b\n1.234;0.5\n", "a"), Floats({1.234}));
  EXPECT_EQ(Column("a,b\n1.234,5\n", "a"), Floats({1.234}));
}

TEST_P(TextTest, KeepsIntegersWithMissingCellsExact) {
  const ArrayFile file = OpenWhole("small,big\n1,9007199254740993\n,n/a\nNaN,-1\n").value();
  const formats::StoredArray& big = file.arrays()[1];
  EXPECT_TRUE(big.gapped_integers);
  EXPECT_EQ(file.arrays()[0].missing, 2);
  EXPECT_EQ(ReadNamed(file, "small").value(), Floats({1, kNan, kNan}));
  EXPECT_TRUE(Refused(file.Read(big).status(), "line 2, column 2: '9007199254740993' would be"));
  const formats::Masked masked = file.ReadMasked(big).value();
  EXPECT_EQ(masked.values->dtype(), DType::kI64);
  EXPECT_EQ(ReadAll(*masked.values).value(), Integers({9007199254740993, 0, -1}));
  EXPECT_EQ(ReadAll(*masked.present).value(), "\1\0\1"s);
}

TEST_P(TextTest, NamesTheLineAndColumnOfWhatIsStrayOrAmbiguous) {
  for (const auto& [text, words] : Pairs{
           {"a,x\n1,2\r\n\n3,oops\n", "input:x: line 4, column 2: 'oops' is not a number"},
           {"a,x\n\"two\nlines\",2\n3,4\n5,1e999\n", "line 5, column 2: '1e999'"},
           {"a,x\n1,2\n3,0x10\n", "line 3, column 2"},
           {"a,x\n1,2\n3,--4\n", "line 3, column 2"},
           {"a,x\n1,2\n3,\"4\"5\n", "line 3, column 2"},
           {"a,x\n1,2\n3,\"1,234.5\"\n", "line 3, column 2: '1,234.5' is not a number; remove any"},
           {"a,x\n1,\"1,234\"\n", "line 2, column 2: '1,234' may have decimals or thousands"},
           {"a;x\n1;1,234\n", "line 2, column 2: '1,234' may have"},
           {"a;x\n1;1.234\n", "line 2, column 2: '1.234' may have"},
           {"a\tx\n1,5\t1.234\n", "line 2, column 2: '1.234' may have"},
           {"a;x\n1;1,5\n2;2.5\n", "line 3, column 2: '2.5' and '1,5' in line 2 differ"},
           {"x\n1\n18446744073709551616\n", "line 3, column 1: '18446744073709551616' does not"},
           {"x\n-1\n9223372036854775808\n", "line 3, column 1: '9223372036854775808' does not"},
           {"a,x\n1,2\n3\n4,5\n", "line 3, column 2: the row has 1 cell, but the table has 2"},
           {"a,x\n1,2\n3,4,5\n6,7\n", "line 3, column 3: the row has 3 cells"},
           {"a,x,c\n1,2\n3,4,5\n6,7,8\n", "line 3, column 3: the row has 3 cells, but line 2 has"},
           {"a,x,c\n1,2\n\n3,4,5\n6,7,8\n", "line 2, column 3: the row has 2 cells"},
           {"a,b\n1,2\n\nx,y,z\n1,2,3\n4,5,6\n", "line 2, column 3: the row has 2 cells"},
           {"a,x\n1,2\na,x\n3,4\n", "line 3, column 2: 'x' is not a number"},
           {"x\n1,5\n2,5\n", "line 2, column 2: the row has 2 cells, but line 1 has 1; if the com"},
           {"x\n1\n2,5\n3\n", "line 3, column 2: the row has 2 cells, but the table has 1 column;"},
           {"a,x\ns,kg\n1,2\n", "line 2, column 1: 's' is not a number; if that row is the header"},
           {"k,x\nemu,oops\nkiwi,2\n", "line 2, column 2: 'oops' is not a number"},
           {"k,x\nemu,1\nkiwi,oops\n3,4\n", "line 3, column 2: 'oops' is not a number"},
           {"x,2\n3,4\n5,6\n", "line 1, column 1: the row may be a header or data"},
           {"name,2019,2020\nemu,5,6\n", "line 1, column 2: the row may be a header or data"},
           {"0,1\n0.5,0.25\n", "line 1, column 1: the row may be a header or data"},
           {"a,x\nemu,1\nkiwi,2\nTotal,3\n", "line 4, column 1: the last row may be a total"},
           {"a,x\n1,2\n3,\"4\n5,6\n", "line 3, column 2: its opening quote is not closed"},
           {"a,x\nb,1\n\"c,2\n\"d\",3\n", "line 3, column 1: its opening quote is not closed"},
       }) {
    EXPECT_TRUE(Refused(Read(text, "x").status(), words)) << text;
  }
  EXPECT_TRUE(Refused(Read("1 2 x 4").status(), "input: line 1, column 3: 'x' is not a number"));
  EXPECT_TRUE(Refused(Read("emu;1.234,5\nkiwi;2.345,5\n").status(), "line 2, column 2"));
  EXPECT_TRUE(Refused(Read("emu\t1,234.5\nkiwi\t2,345.5\n").status(), "line 2, column 2"));
  EXPECT_TRUE(Refused(Read(Utf16(u"\ufeff1\n2\n", false) + "x").status(), "not valid UTF-16LE"));
  EXPECT_TRUE(Refused(Read("\n# nothing\n").status(), "empty"));
}

TEST_P(TextTest, NeverTakesARowOfNumbersForAHeading) {
  for (const auto& [text, words] : Pairs{
           {"1 2 3 4 5 6 7 8 9 10\n11\n", "line 2, column 2: the row has 1 cell"},
           {"1\t2\t3\n4\n", "line 2, column 2: the row has 1 cell"},
           {"1|NA|3\n4\n", "line 2, column 2: the row has 1 cell"},
           {"\"1\";\"2,5\"\n4\n", "line 2, column 2: the row has 1 cell"},
           {"1 2 3\n4 5 6\n\n7 8 9\n1\n", "line 5, column 2: the row has 1 cell"},
           {"a;b;c\n1;2;3\n4;5;6\n7", "line 4, column 2: the row has 1 cell"},
           {"k;x\nemu;1\nkiwi;2\n3", "line 4, column 2: the row has 1 cell"},
           {"1 2 3\n4\n5\n6\n", "line 1, column 1: the row is all numbers"},
           {"1;2\n\nx\n4\n5\n6\n", "line 1, column 1: the row is all numbers"},
           {"1 2\n\n3,4\n5,6\n7,8\n", "line 1, column 1: the row is all numbers"},
       }) {
    EXPECT_TRUE(Refused(OpenWhole(text).status(), words)) << text;
  }
}

TEST_P(TextTest, AsksForTheColumnOfATableWithNoHeader) {
  for (const char* text : {"[1, 2, 3]\n", "[[1 2 3]\n [4 5 6]\n [7 8 9]]\n", "$1,200\n$3,400\n",
                           "1,5%\n2,5%\n", "emu,1\nkiwi,2\n"}) {
    EXPECT_TRUE(Refused(Read(text).status(), "columns with no header")) << text;
  }
  EXPECT_EQ(Column("k,x\nemu,1\nkiwi,2\n"), Integers({1, 2}));
}

TEST_P(TextTest, RefusesALastRowThatMayBeATotal) {
  const std::string table = "a,b,x\nemu,m,1\nTotal eclipse,f,2\n";
  for (const char* label : {"Total:,", "TOTAL (EUR),", "Total sales,", "Grand totals,"}) {
    EXPECT_TRUE(Refused(OpenWhole(table + label + ",3").status(), "line 4, column 1: the last"));
  }
  for (const char* label : {",Total", "2,Total", "NA,totals"}) {
    EXPECT_TRUE(Refused(OpenWhole(table + label + ",3").status(), "line 4, column 2: the last"));
  }
  for (const char* label : {"Totally,", "total_bill,", "kiwi,total", "Total eclipse,"}) {
    EXPECT_EQ(Column(table + label + ",3", "x"), Integers({1, 2, 3})) << label;
  }
}

TEST_P(TextTest, TakesInfForAHeadingOnlyBesideAWordAboveNumbers) {
  EXPECT_EQ(Column("x,inf\n1,2\n3,4\n", "inf"), Integers({2, 4}));
  EXPECT_EQ(Column("Counts\nInfinity nan x\n1 2 3\n", "Infinity"), Integers({1}));
  EXPECT_EQ(Column("emu,inf\nkiwi,2\n", "2"), Floats({kInf, 2}));
  EXPECT_EQ(Column("k,x\nemu,inf\nkiwi,2\n"), Floats({kInf, 2}));
  EXPECT_EQ(Column("inf\n2\n"), Floats({kInf, 2}));
}

TEST_P(TextTest, AStrayWordStopsOnlyItsColumn) {
  const ArrayFile file = OpenWhole("a,b\n1,2\n3,4\n5,oops\n").value();
  EXPECT_EQ(ReadNamed(file, "a").value(), Integers({1, 3, 5}));
  EXPECT_FALSE(file.arrays()[1].words);
  EXPECT_TRUE(Refused(file.Find({}).status(), "2 columns of numbers, so add :NAME, one of a, b"));
}

TEST_P(TextTest, FindsAColumnByNameOrNumber) {
  const ArrayFile file =
      OpenWhole("Mass,ab,AB,Gr\xf6\xdf\x65 \x80,d,d,\"say \"\"1\"\"\"\n1,2,3,4,5,6,7\n").value();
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

TEST_P(TextTest, GroupsByWordsInOrderOfFirstAppearance) {
  const formats::Keys keys = KeysOf(
      "k,x\nNa,1\n,2\n\"a, \"\"b\"\"\nc\",3\n Na ,4\nNA,5\n\xe9,6\né,7\ne\u0301\u00a0,8\n", "k");
  EXPECT_EQ(keys.labels, (std::vector<Cell>{"Na", Cell(), "a, \"b\"\nc", "é"}));
  EXPECT_EQ(ReadAll(*keys.keys).value(), Packed<int32_t>({0, 1, 2, 0, 1, 3, 3, 3}));
  EXPECT_EQ(keys.warning, "");
  for (const std::string other : {"EMU", "emu.", "ｅｍｕ"}) {
    const formats::Keys near = KeysOf("k,x\nemu,1\n" + other + ",2\n", "k");
    EXPECT_EQ(near.labels, (std::vector<Cell>{"emu", other}));
    EXPECT_NE(near.warning.find("line 3, column 1: '" + other + "' looks like 'emu'"),
              std::string::npos);
  }
}

TEST_P(TextTest, GroupsByNumbersByValueUnlessTheyAreCodes) {
  const std::string text = "i,f,zip\n9007199254740993,1.50,007\n,1.5,7\n-2,-0,007\n-2,0,7\n";
  EXPECT_EQ(KeysOf(text, "i").labels,
            (std::vector<Cell>{int64_t{9007199254740993}, Cell(), int64_t{-2}}));
  EXPECT_EQ(KeysOf(text, "f").labels, (std::vector<Cell>{1.5, 0.0}));
  EXPECT_EQ(KeysOf(text, "zip").labels, (std::vector<Cell>{"007", "7"}));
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
  EXPECT_TRUE(Refused(Read(Utf16(text + u"b,1,?", false), "x").status(), "line 342860, column 3"));
}

TEST_P(TextTest, HasLimitsOnLinesAndColumns) {
  constexpr size_t kLimit = 4 << 20;
  EXPECT_EQ(Column("1\r\n" + std::string(kLimit - 1, ' ') + "2\r\n3"), Integers({1, 2, 3}));
  EXPECT_TRUE(Refused(Read("1\n" + std::string(kLimit, ' ') + "2").status(),
                      "line 2 is over the limit of 4194304 bytes"));
  EXPECT_TRUE(Refused(Read("1\n\"" + std::string(kLimit, '\n')).status(), "not closed within"));
  std::string row = "1";
  for (int i = 1; i < 65536; ++i) row += ",1";
  EXPECT_EQ(Column(row + "\n" + row, "65536"), Integers({1, 1}));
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
  const formats::RawLayout raw = {DType::kU8};
  EXPECT_TRUE(Refused(formats::FindInputs(Names{folder.Write("a.csv", "1\n")}, raw).status(),
                      "it is text, and --dtype is for raw binary"));
  const auto found =
      formats::FindInputs(Names{folder.Write("a", "x\n1\n") + ":x", folder.Write("b", "1")}, raw);
  EXPECT_TRUE(found.value()[0].file.is_text() && found.value()[1].file.is_raw());
}

}  // namespace
}  // namespace warpfold::test
