// Files under a data root, and how the engine spreads large inputs over its workers.

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <cmath>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "tests/server/engine/engine_fixture.h"

namespace warpfold::engine {
namespace {

namespace fs = std::filesystem;
using absl::StatusCode;
using Doubles = std::vector<double>;

constexpr StatusCode kDenied = StatusCode::kPermissionDenied;
constexpr int kWorkers = 4;
constexpr int kSliceLength = 8;
constexpr int kLength = 100 * kSliceLength;

class FilesTest : public EngineFixture {
 protected:
  absl::StatusOr<Reply> Sum(const std::string& path) { return Reduce(SumOf(InFile(path))); }

  // Makes a file and a resident array, both "long", of 0, 1, 2 and so on. They are 100 slices.
  void MakeLong() {
    Start({.workers = kWorkers, .slices = {8 * kSliceLength, 8 * kSliceLength}});
    Doubles values(kLength);
    std::iota(values.begin(), values.end(), 0);
    WriteFile("long", View(values));
    ASSERT_TRUE(Put("long", InFile("long")).ok());
  }
};
WARPFOLD_ON_EACH_BACKEND(FilesTest);

TEST(DataRootsTest, ThereIsNoneByDefault) {
  const DataRoots roots = DataRoots::Create(Options().data_roots).value();
  EXPECT_TRUE(Failed(roots.Open("x").status(), kDenied, "it has no --data-root"));
}

TEST_P(FilesTest, InputIsARangeOfAFile) {
  std::vector<uint8_t> bytes = {9, 1, 0, 2, 0, 4, 0};  // The elements are not aligned.
  WriteFile("f", View(bytes));
  const auto sum = [&](int64_t offset, std::optional<int64_t> length, std::vector<int64_t> shape) {
    Input input = InFile("f", DType::kI16);
    input.shape = shape;
    input.offset = offset;
    input.length = length;
    return Reduce({.ops = {Op::kL1}, .a = input});
  };
  EXPECT_EQ(SumIn(sum(1, {}, {-1})), 7);
  EXPECT_EQ(SumIn(sum(1, 4, {-1})), 3);
  EXPECT_EQ(SumIn(sum(3, {}, {1})), 2);
  EXPECT_EQ(SumIn(sum(7, {}, {-1})), 0);

  constexpr StatusCode kInvalid = StatusCode::kInvalidArgument;
  EXPECT_TRUE(Failed(sum(0, {}, {-1}).status(), kInvalid, "7 bytes, which is not a whole number"));
  EXPECT_TRUE(Failed(sum(1, {}, {4}).status(), kInvalid, "needs 8 bytes from offset 1 on"));
  EXPECT_TRUE(Failed(sum(1, 6, {2}).status(), kInvalid, "3 elements, but shape [2] needs 2"));
  EXPECT_TRUE(Failed(sum(8, {}, {-1}).status(), kInvalid, "has only 7"));
  EXPECT_TRUE(Failed(sum(INT64_MAX, INT64_MAX, {-1}).status(), kInvalid, "has only 7"));
  EXPECT_TRUE(Failed(sum(-1, 2, {-1}).status(), kInvalid, "negative offset"));
  EXPECT_TRUE(Failed(sum(1, -2, {-1}).status(), kInvalid, "negative length"));
}

TEST_P(FilesTest, PathsThatStayInsideAreRead) {
  fs::create_directory(root() / "deep");
  WriteFile("deep/f", View(Doubles{5}));
  fs::create_symlink("../deep/f", root() / "deep/relative");
  fs::create_symlink(root() / "deep", root() / "absolute");
  fs::create_symlink("root", folder() / "alias");
  Start({.workers = 1, .data_roots = {folder() / "alias/"}});
  for (const fs::path& path :
       std::vector<fs::path>{"deep/f", "./deep//f", "deep/relative", "absolute/f",
                             root() / "deep/f", folder() / "alias/deep/f"}) {
    EXPECT_EQ(SumIn(Sum(path)), 5) << path;
  }
  for (const char* path : {"missing", "missing/f", "deep/f/g"}) {
    EXPECT_TRUE(Failed(Sum(path).status(), StatusCode::kNotFound, path));
  }
}

TEST_P(FilesTest, PathsThatLeadOutAreRefusedAlikeWhetherOrNotTheirFileExists) {
  fs::create_directory(folder() / "root2");
  fs::create_symlink("../root2", root() / "out");
  for (const std::string name : {"there", "missing"}) {
    if (name == "there") WriteFile("../root2/" + name, View(Doubles{1}));
    fs::create_symlink(folder() / "root2" / name, root() / ("to-" + name));
    EXPECT_TRUE(Failed(Sum("../root2/" + name).status(), kDenied, "may not have '..'"));
    for (const fs::path& path :
         std::vector<fs::path>{folder() / "root2" / name, "out/" + name, "to-" + name}) {
      EXPECT_TRUE(Failed(Sum(path).status(), kDenied, "does not lead to a file under a data root"))
          << path;
    }
  }
  fs::create_symlink("loop", root() / "loop");
  EXPECT_EQ(Sum("loop").status().code(), kDenied);
  for (const std::string& path : {std::string(), std::string("a\0b", 3), std::string(5000, 'a')}) {
    EXPECT_TRUE(Failed(Sum(path).status(), StatusCode::kInvalidArgument, "a file's path"));
  }
}

TEST_P(FilesTest, OnlyRegularFilesAreRead) {
  fs::create_directory(root() / "folder");
  ASSERT_EQ(mkfifo((root() / "fifo").c_str(), 0600), 0);  // It has no writer.
  std::vector<std::string> paths = {"folder", "folder/", ".", "fifo"};
  // A null device of the test's own, where it has the privilege.
  if (mknod((root() / "device").c_str(), S_IFCHR | 0600, makedev(1, 3)) == 0)
    paths.emplace_back("device");
  for (const std::string& path : paths) {
    EXPECT_TRUE(Failed(Sum(path).status(), kDenied, "not a regular file")) << path;
  }
}

TEST_P(FilesTest, FolderThatTurnsIntoALinkNeverLeadsOut) {
  fs::create_directory(root() / "d");
  fs::create_directory(folder() / "outside");
  WriteFile("d/f", View(Doubles{1}));
  WriteFile("../outside/f", View(Doubles{1, 2}));
  fs::create_symlink("../outside", root() / "link");
  const auto swap = [&] {
    return renameat2(AT_FDCWD, (root() / "d").c_str(), AT_FDCWD, (root() / "link").c_str(),
                     RENAME_EXCHANGE);
  };
  if (swap() != 0) GTEST_SKIP() << "this file system cannot exchange two names";
  const std::jthread swapper([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) swap();
  });
  for (int read = 0, refused = 0; read < 1000 || refused < 1000;) {
    const auto file = engine().data_roots().Open("d/f");
    ++(file.ok() ? read : refused);
    ASSERT_TRUE(file.ok() ? (*file)->size() == 8 : file.status().code() == kDenied)
        << file.status();
  }
}

TEST_P(FilesTest, FileThatShrinksFailsItsCallAlone) {
  MakeLong();
  fs::copy_file(root() / "long", root() / "other");
  gate().Close(0);
  UnaryCall cut(engine(), SumOf(InFile("long")));
  UnaryCall other(engine(), SumOf(InFile("other")));
  gate().AwaitHeld(2);
  fs::resize_file(root() / "long", 12);
  gate().Open();
  EXPECT_TRUE(Failed(cut.Await().status(), StatusCode::kAborted, "'long' shrank"));
  EXPECT_EQ(SumIn(other.Await()), kLength * (kLength - 1) / 2);
  EXPECT_TRUE(engine().scheduler().health().ok());
}

TEST_P(FilesTest, FileThatIsWrittenToFailsItsCallButOneThatIsReplacedDoesNot) {
  MakeLong();
  fs::copy_file(root() / "long", root() / "other");
  fs::copy_file(root() / "long", root() / "new");
  fs::resize_file(root() / "new", 8);
  // The clock of a file system may not have moved since the file was made.
  fs::last_write_time(root() / "long",
                      fs::last_write_time(root() / "long") - std::chrono::hours(1));
  gate().Close(0);
  UnaryCall written(engine(), SumOf(InFile("long")));
  UnaryCall replaced(engine(), SumOf(InFile("other")));
  gate().AwaitHeld(2);
  std::fstream(root() / "long") << "12345678";
  fs::rename(root() / "new", root() / "other");
  gate().Open();
  EXPECT_TRUE(Failed(written.Await().status(), StatusCode::kAborted, "'long' changed"));
  EXPECT_EQ(SumIn(replaced.Await()), kLength * (kLength - 1) / 2);
}

TEST_P(FilesTest, HeaderOfAKnownFormatIsNotTakenForElements) {
  MakeLong();
  std::fstream(root() / "long") << "\x93NUMPY";
  EXPECT_TRUE(Failed(Sum("long").status(), StatusCode::kInvalidArgument, "a .npy header"));
  Input input = InFile("long");
  input.offset = 8;
  EXPECT_EQ(SumIn(Reduce(SumOf(input))), kLength * (kLength - 1) / 2);
}

TEST_P(FilesTest, FileMustHaveTheChangeTimeThatItsCallerSaw) {
  MakeLong();
  struct stat facts = {};
  ASSERT_EQ(stat((root() / "long").c_str(), &facts), 0);
  Input input = InFile("long");
  input.change_time_ns = facts.st_ctim.tv_sec * 1'000'000'000 + facts.st_ctim.tv_nsec;
  EXPECT_EQ(SumIn(UnaryCall(engine(), SumOf(input)).Await()), kLength * (kLength - 1) / 2);
  --*input.change_time_ns;
  EXPECT_TRUE(Failed(UnaryCall(engine(), SumOf(input)).Await().status(), StatusCode::kAborted,
                     "'long' has changed or been replaced"));
}

TEST_P(FilesTest, SeveralWorkersShareALargeInputAndLeaveOneForSmallCalls) {
  MakeLong();
  for (const Input& input : {InFile("long"), Resident("long")}) {
    gate().Close();
    UnaryCall large(engine(), SumOf(input));
    gate().AwaitHeld(kWorkers - 1);
    const Doubles one = {1};
    UnaryCall small(engine(), SumOf({.data = View(one)}));
    gate().AwaitHeld(kWorkers);
    gate().Open();
    EXPECT_EQ(SumIn(small.Await()), 1);
    EXPECT_EQ(SumIn(large.Await()), kLength * (kLength - 1) / 2);
  }
}

TEST_P(FilesTest, CancelledCallStopsAfterTheSlicesThatAreRunning) {
  MakeLong();
  for (const Input& input : {InFile("long"), Resident("long")}) {
    const size_t before = gate().records().size();
    gate().Close();
    UnaryCall large(engine(), SumOf(input));
    gate().AwaitHeld(kWorkers - 1);
    large.Cancel();
    gate().Open();
    EXPECT_EQ(large.Await().status().code(), StatusCode::kCancelled);
    EXPECT_EQ(gate().records().size() - before, kWorkers - 1);
  }
}

TEST_P(FilesTest, CancelledGroupedCallStopsAfterTheSlicesThatAreRunning) {
  MakeLong();
  gate().Close();  // The search for the largest key passes it, slice by slice.
  UnaryCall large(
      engine(),
      {.ops = {Op::kSum}, .a = InFile("long"), .grouping = ByKeys{InFile("long", DType::kI64)}});
  gate().AwaitHeld(kWorkers - 1);
  large.Cancel();
  gate().Open();
  EXPECT_EQ(large.Await().status().code(), StatusCode::kCancelled);
  EXPECT_EQ(gate().records().size(), kWorkers - 1);
}

TEST_P(FilesTest, FirstNanIsNamedThoughALaterSliceEndsFirst) {
  MakeLong();
  Doubles values(kLength);
  values[3] = values[kSliceLength + 1] = NAN;
  WriteFile("nans", View(values));
  gate().Close(0);
  UnaryCall call(engine(),
                 {.ops = {Op::kSum}, .a = InFile("nans"), .options = {.nan = NanPolicy::kError}});
  while (gate().records().size() < 2) std::this_thread::yield();
  gate().Open();
  EXPECT_TRUE(Failed(call.Await().status(), StatusCode::kInvalidArgument, "position 3,"));
}

}  // namespace
}  // namespace warpfold::engine
