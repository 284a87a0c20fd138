// What a token's line allows: its prefix, its access and its quota.

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <numeric>
#include <string>
#include <vector>

#include "server/rpc/tokens.h"
#include "tests/server/arrow_rows.h"
#include "tests/server/rpc/service_fixture.h"

namespace warpfold::test {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr grpc::StatusCode kDenied = grpc::StatusCode::PERMISSION_DENIED;
constexpr grpc::StatusCode kExhausted = grpc::StatusCode::RESOURCE_EXHAUSTED;

TEST(TokenFileTest, LineHasATokenAndItsFields) {
  const std::vector<rpc::Token> tokens =
      rpc::ParseTokens(
          "\xef\xbb\xbf"
          "a\r\n\n#old name=x\n  b/+= \nc quota-mib=2\taccess=read prefix=t/ name=team # "
          "access=write")
          .value();
  EXPECT_THAT(rpc::SecretsOf(tokens), ElementsAre("a", "b/+=", "c"));
  EXPECT_EQ(tokens[1].name, "line 4");
  EXPECT_EQ(tokens[1].rights, engine::Rights{});
  EXPECT_EQ(tokens[2].name, "team");
  EXPECT_EQ(tokens[2].rights, (engine::Rights{"team", 2 << 20, "t/", true}));
}

TEST(TokenFileTest, DoubtfulLineIsRefusedByItsNumberAlone) {
  for (const std::string line :
       {"open sesame", "sesame prefix=", "sesame prefix", "sesame Prefix=a",
        "sesame prefix=a prefix=b", "sesame prefix=\"a\"", "sesame access=readonly",
        "sesame quota-mib=0", "sesame quota-mib=1G", "name=sesame", "sesame\x7f",
        "first access=read", "sesame name=team quota-mib=2"}) {
    const std::string error = rpc::ParseTokens("first name=team\n" + line).status().ToString();
    EXPECT_THAT(error, HasSubstr("line 2: ")) << line;
    EXPECT_THAT(error, Not(HasSubstr("sesame")));
  }
  EXPECT_THAT(rpc::ParseTokens(" \n# none\n").status().ToString(), HasSubstr("no token"));
}

rpc::Security WithTokens(const std::string& more) {
  return {.tokens = rpc::ParseTokens("all\nreader access=read\n" + more).value()};
}

v1::PutArrayRequest PutOne(const std::string& name, const std::string& more = "") {
  return PutHeader("name: '" + name + "' array { ints { values: 0 } } " + more);
}

grpc::Status PutBytes(const Caller& caller, const std::string& name, int bytes) {
  return caller
      .Put({PutHeader("name: '" + name + "' array { dtype: DATA_TYPE_U8 streamed {} }"),
            PutData(std::string(bytes, 'x'))})
      .status;
}

class RightsTest : public ::testing::Test {
 protected:
  // Under each of a/ and b/ there is an array x, a table t, and a file x.
  void SetUp() override {
    for (const std::string team : {"a", "b"}) {
      ASSERT_TRUE(all_.Put({PutOne(team + "/x")}).status.ok());
      ASSERT_TRUE(all_.PutTable("name: '" + team + "/t'", rows_).ok());
      fs::create_directory(root_.path() / team);
      std::ofstream(root_.path() / team / "x") << Pack<int64_t>({0});
    }
  }

  Caller Bearing(const std::string& token) const {
    return Caller(server_.address(), {"Bearer " + token});
  }

  // Each way to read an input, in each place that takes one.
  static std::vector<grpc::Status> ReadAsInput(const Caller& caller, const std::string& input) {
    std::vector<grpc::Status> ends;
    const std::string one = "operations: OPERATION_SUM a { ints { values: 0 } } ";
    const std::vector<std::string> texts = {
        "operations: OPERATION_SUM a {" + input + "}",
        "operations: OPERATION_DOT a { ints { values: 0 } } b {" + input + "}",
        one + "grouping { keys { keys {" + input + "} } }",
        one + "grouping { offsets {" + input + "} }", one + "where { values {" + input + "} }"};
    for (const std::string& text : texts) {
      ends.push_back(caller.Reduce(Request(text)).status);
      ends.push_back(caller.Stream({Header(Request(text))}).status);
      ends.push_back(caller.Batch(std::vector(10, Request(text))).at(9).status);
    }
    return ends;
  }

  static std::vector<grpc::Status> ReadAll(const Caller& caller, const std::string& folder) {
    std::vector<grpc::Status> ends = {
        caller.Get(folder + "x").status, caller.Get(folder + "t/c", true).status,
        caller.GetTable("name: '" + folder + "t'"),
        caller.Query("table: '" + folder + "t' aggregates { operation: OPERATION_COUNT }")};
    for (const std::string& input : {"resident: '" + folder + "x'", "resident: '" + folder + "t/c'",
                                     "dtype: DATA_TYPE_I64 file { path: '" + folder + "x' }"}) {
      for (const grpc::Status& end : ReadAsInput(caller, input)) ends.push_back(end);
    }
    return ends;
  }

  std::vector<grpc::Status> WriteAll(const Caller& caller, const std::string& folder) const {
    v1::ReduceRequest stored = SumOf({1});
    stored.mutable_store()->add_names(folder + "x");
    v1::ReduceRequest part = SumOf({1});
    part.mutable_partial();
    const auto stripe = [&](const std::string& step) {
      return PutHeader(
          "name: '" + folder +
          "x' array { dtype: DATA_TYPE_U8 shape { dims: 1 } streamed {} } stripe { upload: 'u' " +
          step + "}");
    };
    return {caller.Put({PutOne(folder + "x")}).status,
            caller.Put({stripe("offset: 0"), PutData("x")}).status,
            caller.Put({stripe("commit {}")}).status,
            caller.Reduce(stored).status,
            caller.Stream({Header(stored)}).status,
            caller.Batch({stored}).at(0).status,
            caller.Merge("store { names: '" + folder + "x' }", {caller.Reduce(part).state}).status,
            caller.PutTable("name: '" + folder + "t'", rows_),
            caller.PutTable("name: '" + folder + "t' append: true append_id: 'i'", rows_),
            caller.Delete(folder + "x"),
            caller.Delete(folder + "t")};
  }

  static std::vector<std::string> Names(const Caller& caller, const std::string& request = "") {
    v1::ListArraysResponse page;
    EXPECT_TRUE(caller.List(request, page).ok());
    std::vector<std::string> names;
    for (const v1::ArrayInfo& array : page.arrays()) names.push_back(array.name());
    for (const v1::TableInfo& table : page.tables()) names.push_back(table.name());
    return names;
  }

  static void ExpectAllOk(const std::vector<grpc::Status>& ends) {
    for (size_t i = 0; i < ends.size(); ++i)
      EXPECT_TRUE(ends[i].ok()) << i << ": " << ends[i].error_message();
  }

  static void ExpectAllDenied(const std::vector<grpc::Status>& ends, const std::string& cause) {
    for (size_t i = 0; i < ends.size(); ++i) EXPECT_TRUE(Failed(ends[i], kDenied, cause)) << i;
  }

  const std::string rows_ = ArrowRows().Integers("c", {0}).Stream();
  SocketFolder root_;
  TestServer server_{{.engine = {.store = {.bytes = 3 << 20}, .data_roots = {root_.path()}},
                      .security = WithTokens("a name=a prefix=a/ quota-mib=1\nb prefix=b/")}};
  const Caller all_ = Bearing("all");
  const Caller a_ = Bearing("a");
};

TEST_F(RightsTest, PrefixBindsEveryUseOfANameWhetherOrNotItExists) {
  for (const char* folder : {"b/", "c/", "a", ""}) {
    SCOPED_TRACE(folder);
    ExpectAllDenied(ReadAll(a_, folder), "with 'a/'");
    ExpectAllDenied(WriteAll(a_, folder), "with 'a/'");
  }
  ExpectAllDenied(
      {a_.Put({PutHeader("name: 'a/y' array { resident: 'b/x' }")}).status,
       a_.Put({PutHeader("name: 'a/y' array { dtype: DATA_TYPE_U8 file { path: 'b/x' } }")}).status,
       a_.PutTable("name: 'a/y' parquet_path: 'b/x'", "")},
      "with 'a/'");
  ExpectAllOk(ReadAll(a_, "a/"));
  ExpectAllOk(WriteAll(a_, "a/"));
  EXPECT_THAT(Names(all_), ElementsAre("b/x", "b/t"));
}

TEST_F(RightsTest, ColumnOfATableOutsideThePrefixIsNotFound) {
  ASSERT_TRUE(all_.PutTable("name: 'a'", rows_).ok());
  EXPECT_TRUE(all_.Get("a/c").status.ok());
  EXPECT_EQ(a_.Get("a/c").status.error_code(), grpc::StatusCode::NOT_FOUND);
}

TEST_F(RightsTest, NoLinkOrAbsolutePathLeadsOutOfThePrefix) {
  fs::create_symlink("../b/x", root_.path() / "a/out");
  fs::create_symlink("x", root_.path() / "a/in");
  fs::create_directory_symlink("../b", root_.path() / "a/b");
  const auto read = [&](const std::string& path) {
    return ReadAsInput(a_, "dtype: DATA_TYPE_I64 file { path: '" + path + "' }");
  };
  const std::string root = root_.path();
  for (const std::string& path :
       std::vector<std::string>{"a/out", "a/b/x", "a/b/none", "a/../b/x", "./b/x", root + "/b/x"}) {
    ExpectAllDenied(read(path), "cannot read the file");
  }
  for (const std::string& path : std::vector<std::string>{"a/in", "./a//x", root + "/a/x"})
    ExpectAllOk(read(path));
}

TEST_F(RightsTest, ListingShowsOnlyThePrefix) {
  for (const char* request : {"", "prefix: 'a'", "prefix: 'a/'", "page_token: '0'"}) {
    EXPECT_THAT(Names(a_, request), ElementsAre("a/x", "a/t")) << request;
  }
  EXPECT_THAT(Names(a_, "prefix: 'a/x'"), ElementsAre("a/x"));
  EXPECT_THAT(Names(a_, "prefix: 'b'"), ElementsAre());
  EXPECT_THAT(Names(a_, "page_token: 'b'"), ElementsAre());
}

TEST_F(RightsTest, UploadsOfAnotherPrefixAreOutOfReach) {
  const auto step = [](const std::string& name, const std::string& kind) {
    return PutHeader(
        "name: '" + name +
        "' array { dtype: DATA_TYPE_U8 shape { dims: 1 } streamed {} } stripe { upload: 'u' " +
        kind + "}");
  };
  ASSERT_TRUE(a_.Put({step("a/y", "offset: 0"), PutData("x")}).status.ok());
  EXPECT_EQ(Bearing("b").Put({step("b/y", "abort {}")}).status.error_code(),
            grpc::StatusCode::NOT_FOUND);
  EXPECT_TRUE(a_.Put({step("a/y", "commit {}")}).status.ok());
}

TEST_F(RightsTest, ReaderChangesNothing) {
  const Caller reader = Bearing("reader");
  ExpectAllDenied(WriteAll(reader, "a/"), "may only read");
  ExpectAllOk(ReadAll(reader, "a/"));
  EXPECT_EQ(reader.Get("a/x").data, Pack<int64_t>({0}));
}

TEST_F(RightsTest, QuotaCountsWhatItsTokensStoreAndOutlastsAReload) {
  ASSERT_TRUE(PutBytes(a_, "a/1", 1 << 20).ok());
  v1::ReduceRequest stored = SumOf({1});
  stored.mutable_store()->add_names("a/2");
  for (const grpc::Status& end :
       {PutBytes(a_, "a/2", 1), a_.Reduce(stored).status, a_.PutTable("name: 'a/2'", rows_),
        a_.PutTable("name: 'a/t' append: true", rows_)}) {
    EXPECT_TRUE(Failed(end, kExhausted, "quota-mib"));
  }
  EXPECT_TRUE(PutBytes(Bearing("b"), "b/1", 1 << 20).ok());
  v1::ListArraysResponse page;
  v1::GetServerInfoResponse info;
  ASSERT_TRUE(a_.List("", page).ok() && a_.Info(info).ok());
  EXPECT_EQ(page.used_bytes(), 1 << 20);
  EXPECT_EQ(info.limits().store_bytes(), 1 << 20);

  ASSERT_TRUE(server_.Reload(WithTokens("next name=a prefix=a/ quota-mib=1")).ok());
  EXPECT_EQ(a_.Get("a/1").status.error_code(), grpc::StatusCode::UNAUTHENTICATED);
  const Caller next = Bearing("next");
  EXPECT_TRUE(Failed(PutBytes(next, "a/2", 1), kExhausted, "quota-mib"));
  ASSERT_TRUE(server_.Reload(WithTokens("next name=a prefix=a/ quota-mib=9")).ok());
  EXPECT_TRUE(PutBytes(next, "a/2", 1).ok());
  EXPECT_TRUE(Failed(PutBytes(next, "a/3", 1 << 20), kExhausted, "--store-mib"));
  ASSERT_TRUE(all_.Delete("a/1").ok());
  ASSERT_TRUE(next.List("", page).ok());
  EXPECT_EQ(page.used_bytes(), 1);
}

// A server with eight places for names, and as many for uploads.
class ShareTest : public ::testing::Test {
 protected:
  // How many times in a row `take` succeeds, with 0, 1, 2 and so on.
  template <class Take>
  static int CountTaken(Take take) {
    int taken = 0;
    grpc::Status end;
    while (taken < 20 && (end = take(std::to_string(taken))).ok()) ++taken;
    EXPECT_TRUE(Failed(end, kExhausted, "--max-arrays"));
    return taken;
  }

  static int PutMany(const Caller& caller, const std::string& start) {
    return CountTaken([&](const std::string& i) { return PutBytes(caller, start + i, 1); });
  }

  TestServer server_{{.engine = {.store = {.bytes = 3 << 20, .max_arrays = 8}},
                      .security = WithTokens("a name=a quota-mib=1\nb name=b quota-mib=1")}};
  const Caller all_{server_.address(), {"Bearer all"}};
  const Caller a_{server_.address(), {"Bearer a"}};
  const Caller b_{server_.address(), {"Bearer b"}};
};

TEST_F(ShareTest, TokenWithAQuotaLeavesNamesForOthers) {
  EXPECT_EQ(PutMany(a_, "a"), 4);
  EXPECT_EQ(PutMany(b_, "b"), 2);
  EXPECT_EQ(PutMany(all_, "c"), 2);
  EXPECT_TRUE(PutBytes(a_, "a0", 2).ok()) << "Replacing needs no new place";

  for (const char* name : {"b0", "b1", "c0", "c1", "a0"}) ASSERT_TRUE(all_.Delete(name).ok());
  ASSERT_TRUE(PutBytes(all_, "a1", 1).ok());
  ASSERT_TRUE(PutBytes(all_, "a2", 1).ok());
  EXPECT_EQ(PutMany(a_, "d"), 2) << "It has one name, and the others leave six";
}

TEST_F(ShareTest, TokenWithAQuotaLeavesUploadsForOthers) {
  const auto step = [](const Caller& caller, const std::string& upload, const std::string& kind) {
    const std::string array =
        "name: 'x' array { dtype: DATA_TYPE_U8 shape { dims: 1 } streamed {} }";
    return caller.Put({PutHeader(array + " stripe { upload: '" + upload + "' " + kind + " }")})
        .status;
  };
  const auto begin_many = [&](const Caller& caller, const std::string& start) {
    return CountTaken([&](const std::string& i) { return step(caller, start + i, "offset: 0"); });
  };
  EXPECT_EQ(begin_many(a_, "a"), 4);
  ASSERT_TRUE(step(a_, "a0", "abort {}").ok());
  EXPECT_EQ(begin_many(a_, "again"), 1);
  EXPECT_EQ(begin_many(b_, "b"), 2);
}

TEST_F(RightsTest, AppenderPaysForItsStrings) {
  ASSERT_TRUE(all_.PutTable("name: 'a/s'", ArrowRows().Strings("s", {"first"}).Stream()).ok());
  grpc::Status end;
  int appends = 0;
  for (; end.ok() && appends < 20; ++appends) {
    const std::string text(100'000, static_cast<char>('a' + appends));
    end = a_.PutTable("name: 'a/s' append: true", ArrowRows().Strings("s", {text}).Stream());
  }
  EXPECT_TRUE(Failed(end, kExhausted, "quota"));
  EXPECT_EQ(appends, 10);
}

TEST_F(RightsTest, ReaderSpendsNoOtherTokensQuota) {
  std::vector<int32_t> keys(20'000);
  std::iota(keys.begin(), keys.end(), 0);
  ASSERT_TRUE(a_.Put({PutHeader("name: 'a/k' array { dtype: DATA_TYPE_I32 streamed {} }"),
                      PutData(Pack(keys))})
                  .status.ok());
  ASSERT_TRUE(Bearing("reader")
                  .Reduce(Request("operations: OPERATION_SUM a { resident: 'a/k' } grouping { keys "
                                  "{ keys { resident: 'a/k' } } }"))
                  .status.ok());
  v1::ListArraysResponse page;
  ASSERT_TRUE(a_.List("prefix: 'a/k'", page).ok());
  EXPECT_GT(page.arrays(0).sorted_bytes(), 0);
  EXPECT_EQ(page.used_bytes(), 80'000);
}

}  // namespace
}  // namespace warpfold::test
