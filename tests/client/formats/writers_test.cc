// The files that results are saved in.

#include "client/formats/arrays/writers.h"

#include "client/formats/tables/table_writer.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <filesystem>
#include <limits>

#include "client/formats/io/output_file.h"
#include "tests/client/formats/reading.h"
#include "tests/client/support.h"

namespace warpfold::test {
namespace {

namespace fs = std::filesystem;
using formats::ArrayFile;
using formats::Cell;
using Cells = std::vector<Cell>;
using Names = std::vector<std::string>;

class WritersTest : public testing::Test {
 protected:
  absl::Status WriteColumn(const std::string& heading, const Cells& cells) const {
    return formats::WriteTable(path_, Names{heading}, cells.size(),
                               [&](size_t row, size_t) { return cells[row]; });
  }

  int64_t CountFiles() const {
    return std::distance(fs::directory_iterator(folder_.path()), fs::directory_iterator());
  }

  ScratchFolder folder_;
  std::string path_ = folder_.path() / "out.csv";
};

TEST_F(WritersTest, CsvHoldsEachKindOfCell) {
  const std::vector<Cells> rows = {{"a b", -1.0, int64_t{-2}}, {Cell(), true, UINT64_MAX}};
  ASSERT_TRUE(formats::WriteTable(path_, Names{"k", "x,y", "n"}, 2, [&](size_t row, size_t column) {
                return rows[row][column];
              }).ok());
  EXPECT_EQ(folder_.Read("out.csv"), "\"k\",\"x,y\",\"n\"\na b,-1.0,-2\n,1,18446744073709551615\n");
}

TEST_F(WritersTest, CsvKeepsNamesAsText) {
  ASSERT_TRUE(WriteColumn("=A1", {"+1", "-1", "@SUM(A1)", " =1", "\t=1", "a;=1", "a\n=1", "\x1b[1m",
                                  "say \"x\"", "# x", "é", ""})
                  .ok());
  EXPECT_EQ(folder_.Read("out.csv"), R"csv('=A1
"'+1"
"'-1"
"'@SUM(A1)"
"' =1"
"\x09=1"
"a;=1"
"a\x0a=1"
"\x1b[1m"
"say ""x"""
"# x"
"é"
""
)csv");
}

TEST_F(WritersTest, CsvReadsBackExactly) {
  std::vector<double> values = {5e-324, -0.0, 1e22, -std::numeric_limits<double>::infinity()};
  for (int i = 1; i < 20000; ++i) values.push_back(1.0 / i);
  Cells cells(values.begin(), values.end());
  cells.emplace_back();
  values.push_back(std::numeric_limits<double>::quiet_NaN());
  ASSERT_TRUE(WriteColumn("x", cells).ok());
  EXPECT_TRUE(ReadNamed(ArrayFile::Open(path_).value(), "x").value() == Packed(values));
}

TEST_F(WritersTest, EachFormatOfTableReadsBack) {
  const std::vector<Cells> rows = {{"a, b", int64_t{9007199254740993}, 0.1, int64_t{2}, Cell()},
                                   {Cell(), int64_t{-1}, 1e300, 0.5, Cell()}};
  for (const char* end :
       {".csv", ".TSV", ".csv.gz", ".tsv.zst", ".csv.bz2", ".csv.lz4", ".parquet", ".arrow"}) {
    SCOPED_TRACE(end);
    const Names header = {"k", "n", "x", "mixed", "none"};
    ASSERT_TRUE(formats::WriteTable(path_ + end, header, 2, [&](size_t row, size_t column) {
                  return rows[row][column];
                }).ok());
    const ArrayFile file = ArrayFile::Open(path_ + end).value();
    EXPECT_EQ(NamesIn(file), header);
    EXPECT_EQ(file.ReadKeys(file.arrays()[0]).value().labels, (Cells{"a, b", Cell()}));
    EXPECT_EQ(ReadNamed(file, "n").value(), Packed<int64_t>({9007199254740993, -1}));
    EXPECT_EQ(ReadNamed(file, "x").value(), Packed<double>({0.1, 1e300}));
    EXPECT_EQ(ReadNamed(file, "mixed").value(), Packed<double>({2, 0.5}));
    EXPECT_EQ(file.ReadKeys(file.arrays()[4]).value().labels, Cells{Cell()});
  }
}

TEST_F(WritersTest, NpzHoldsArraysAndLabels) {
  const std::vector<double> sums = {1, 2, 3, 4};
  const std::vector<int64_t> none;
  const Cells years = {int64_t{2007}, int64_t{2008}};
  const Cells words = {"é😀", Cell(), int64_t{7}};
  const std::vector<formats::NpzMember> members = {
      {"sum", ArrayView(sums, {2, 2})}, {"none", ArrayView(none)}, {"years", years}, {"é", words}};
  ASSERT_TRUE(formats::WriteNpz(path_, members).ok());
  const ArrayFile file = ArrayFile::Open(path_).value();
  EXPECT_EQ(NamesIn(file), (Names{"sum", "none", "years", "é"}));
  EXPECT_EQ(file.arrays()[0].shape, (Shape{2, 2}));
  EXPECT_EQ(ReadNamed(file, "sum").value(), Packed(sums));
  EXPECT_EQ(ReadNamed(file, "none").value(), "");
  EXPECT_EQ(ReadNamed(file, "years").value(), Packed<int64_t>({2007, 2008}));
  const std::string saved = folder_.Read("out.csv");
  EXPECT_NE(saved.find("'<U2', 'fortran_order': False, 'shape': (3,)"), std::string::npos);
  EXPECT_NE(saved.find(Packed<char32_t>({U'é', U'😀', 0, 0, U'7', 0})), std::string::npos);
}

TEST_F(WritersTest, NpzRefusesWhatItCannotHold) {
  using Members = std::vector<formats::NpzMember>;
  EXPECT_TRUE(Refused(formats::WriteNpz(path_, {}), "no array"));
  EXPECT_TRUE(Refused(formats::WriteNpz(path_, Members{{"a", ArrayView(DType::kBF16, {0}, {})}}),
                      "out.csv: a .npy file cannot hold"));
  Cells labels(1000);
  labels[0] = std::string(300000, 'x');
  EXPECT_TRUE(Refused(formats::WriteNpz(path_, Members{{"a", labels}}), "over the limit"));
  EXPECT_EQ(CountFiles(), 0);
}

TEST_F(WritersTest, AFailedWriteLeavesTheOldFileAndNothingElse) {
  folder_.Write("out.csv", "old");
  const Cells cells(1000, 1.5);
  const std::vector<double> values(1000);
  rlimit limit = {};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &limit), 0);
  const rlimit small = {100, limit.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
  const std::vector<absl::Status> statuses = {
      WriteColumn("x", cells), formats::WriteNpy(path_, values),
      formats::WriteNpz(path_, std::vector<formats::NpzMember>{{"x", cells}})};
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
  for (const absl::Status& status : statuses) {
    EXPECT_TRUE(Refused(status, "out.csv: cannot write it: File too large"));
  }
  EXPECT_EQ(folder_.Read("out.csv"), "old");
  EXPECT_EQ(CountFiles(), 1);
}

TEST_F(WritersTest, AnOutputFileHasNoNameUntilItIsWhole) {
  if (formats::Descriptor(open(folder_.path().c_str(), O_WRONLY | O_TMPFILE, 0600)).get() < 0) {
    GTEST_SKIP() << "This file system has no nameless files";
  }
  formats::OutputFile file;
  ASSERT_TRUE(file.Open(path_).ok() && file.Append(BytesOf(std::string("ab"))).ok());
  EXPECT_EQ(CountFiles(), 0);
  ASSERT_TRUE(file.Commit().ok());
  EXPECT_EQ(folder_.Read("out.csv"), "ab");
  EXPECT_EQ(CountFiles(), 1);
}

}  // namespace
}  // namespace warpfold::test
