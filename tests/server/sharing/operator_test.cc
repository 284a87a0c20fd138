// What the operator of a shared server sees: the access log, SIGHUP and --preload.

#include <gmock/gmock.h>

#include <chrono>
#include <csignal>
#include <future>
#include <string>
#include <utility>
#include <vector>

#include "server/outbox.h"
#include "tests/server/arrow_rows.h"
#include "tests/server/program_fixture.h"
#include "tests/server/rpc/service_fixture.h"

namespace warpfold::test {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

class OperatorTest : public ProgramTest {
 protected:
  void Serve(Strings arguments, const Strings& variables = {}) {
    arguments.insert(arguments.end(), {"--ready-fd", "1"});
    Spawn(arguments, variables);
    ASSERT_EQ(ready_.Drain(), folder_.address() + "\n") << log_.Drain();
  }

  Caller Bearing(const std::string& token) const {
    return Caller(folder_.address(), {"Bearer " + token});
  }

  std::string NextAccess() { return log_.AwaitLine(" access "); }

  std::string WriteNpy(const std::vector<double>& values) const {
    const std::string header = "{'descr': '<f8', 'fortran_order': False, 'shape': (" +
                               std::to_string(values.size()) + ",), }\n";
    return WriteFile("x.npy", std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) +
                                  '\0' + header + Pack(values));
  }
};

TEST_F(OperatorTest, ChangesAreLoggedByDefault) {
  Serve({"--log-level", "error", "--token-file",
         WriteFile("tokens", "sesame name=etl prefix=a/\nbare-one")});
  const Caller caller = Bearing("sesame");
  ASSERT_TRUE(caller.Put({PutHeader("name: 'a/x' array { ints { values: 7 } }")}).status.ok());
  EXPECT_THAT(
      NextAccess(),
      AllOf(
          HasSubstr(R"(access token="etl" peer=)"),
          ContainsRegex(
              R"(method="PutArray" status="OK" writes=."a/x". received_bytes=[1-9][0-9]* sent_bytes=[1-9][0-9]* seconds=[0-9])")));

  const std::string sum = "operations: OPERATION_SUM a { resident: 'a/x' } ";
  ASSERT_TRUE(caller.Reduce(Request(sum)).status.ok());
  EXPECT_FALSE(Bearing("wrong").Delete("a/x").ok());
  caller.Batch({Request(sum + "store { names: 'a/y' }"), Request(sum + "store { names: 'b' }")});
  EXPECT_THAT(
      NextAccess(),
      HasSubstr(
          R"(method="ReduceBatch" status="OK" failed_requests=1 reads=["a/x"] writes=["a/y","b"])"));

  EXPECT_FALSE(caller.PutTable("name: 'a/t' append: true parquet_path: 'p'", "").ok());
  EXPECT_THAT(NextAccess(),
              HasSubstr(R"(status="PERMISSION_DENIED" step="append" files=["p"] writes=["a/t"])"));
  ASSERT_TRUE(Bearing("bare-one").Delete("a/x").ok());
  EXPECT_THAT(NextAccess(), AllOf(HasSubstr(R"(token="line 2")"),
                                  HasSubstr(R"(method="DeleteArray" status="OK" writes=["a/x"])")));
}

TEST_F(OperatorTest, EndOfATimeToLiveIsLoggedByDefault) {
  Serve({"--idle-seconds", "1"});
  const Caller caller(folder_.address());
  const std::string put = "name: 'brief' ttl_seconds: 0.01 array { ints { values: 7 } }";
  ASSERT_TRUE(caller.Put({PutHeader(put)}).status.ok());
  EXPECT_THAT(log_.AwaitLine(" expired "), EndsWith(R"(expired name="brief")"));
}

TEST_F(OperatorTest, CallersTextStaysTextInEveryField) {
  Serve({"--access-log", "all", "--log-format", "json", "--token-file",
         WriteFile("tokens", "sesame")});
  grpc::ClientContext context;
  context.AddMetadata("authorization", "Bearer sesame");
  context.AddMetadata("traceparent", "00-ab-cd-01");
  context.AddMetadata("x-request-id", R"(a","status":"OK\ sesame)" + std::string(1000, 'z'));
  v1::ReduceResponse response;
  const v1::ReduceRequest request = Request(R"(operations: OPERATION_SUM a { resident: 'x\n"]' })");
  EXPECT_FALSE(Caller(folder_.address()).stub().Reduce(&context, request, &response).ok());
  const std::string line = log_.AwaitLine("\"access\"");
  EXPECT_THAT(line, HasSubstr(R"("message":"access","token":"line 1",)"));
  EXPECT_THAT(line, HasSubstr(R"("status":"INVALID_ARGUMENT","reads":["x\\x0a\"]"],)"));
  EXPECT_THAT(
      line,
      HasSubstr(R"("traceparent":"00-ab-cd-01","request_id":"a\",\"status\":\"OK\\ [redacted]zz)"));
  EXPECT_THAT(line, EndsWith(R"(zz..."})"));

  EXPECT_FALSE(Bearing("wrong").Get("x").status.ok());
  EXPECT_THAT(log_.AwaitLine("\"access\""),
              AllOf(HasSubstr(R"("token":"")"), HasSubstr("UNAUTHENTICATED")));
}

TEST_F(OperatorTest, LogThatNobodyReadsHoldsUpNoCallAndLosesNoLine) {
  Serve({});
  const Caller caller(folder_.address());
  const std::string name(250, 'x');  // So that the lines overflow the pipe.
  for (int i = 0; i < 500; ++i) ASSERT_FALSE(caller.Delete(name + std::to_string(i)).ok());
  for (int i = 0; i < 500; ++i) ASSERT_THAT(NextAccess(), HasSubstr(name + std::to_string(i)));
}

TEST_F(OperatorTest, NamesThatCannotBeWrittenDoNotFloodTheLog) {
  Serve({"--token-file", WriteFile("tokens", "sesame access=read")});
  std::vector<v1::ReduceRequest> batch(100, SumOf({1}));
  for (size_t i = 0; i < batch.size(); ++i) batch[i].mutable_store()->add_names(std::to_string(i));
  Bearing("sesame").Batch(batch);
  EXPECT_THAT(NextAccess(), AllOf(HasSubstr("unlisted=68"), HasSubstr(R"("30","31"])")));
}

TEST(OutboxTest, DropsWhatDoesNotFitAndSaysHowMuch) {
  std::promise<void> blocked;
  std::promise<void> release;
  std::promise<int64_t> reported;
  int written = 0;
  log::Outbox outbox(10, [&](int64_t dropped) { reported.set_value(dropped); });
  outbox.Post(1, [&] {
    blocked.set_value();
    release.get_future().wait();
  });
  blocked.get_future().wait();
  for (int i = 0; i < 5; ++i) outbox.Post(6, [&] { ++written; });
  outbox.Flush(std::chrono::milliseconds(1));
  outbox.Flush(std::chrono::hours(1));  // It knows that the writer is stuck.
  release.set_value();
  EXPECT_EQ(reported.get_future().get(), 3);
  EXPECT_EQ(written, 2);
}

TEST_F(OperatorTest, HangupReloadsTokensAndKeepsTheStore) {
  Serve({"--token-file", WriteFile("tokens", "first-secret")});
  ASSERT_TRUE(Bearing("first-secret")
                  .Put({PutHeader("name: 'x' array { ints { values: 7 } }")})
                  .status.ok());

  for (const char* bad : {"", "second-secret access=all"}) {
    WriteFile("tokens", bad);
    Signal(SIGHUP);
    EXPECT_THAT(log_.AwaitLine("keeping the old tokens"),
                AllOf(HasSubstr("--token-file"), Not(HasSubstr("secret"))));
    EXPECT_TRUE(Bearing("first-secret").Get("x").status.ok());
  }

  WriteFile("tokens", "second-secret");
  Signal(SIGHUP);
  ASSERT_NE(log_.AwaitLine("reloaded"), "");
  EXPECT_EQ(Bearing("first-secret").Get("x").status.error_code(),
            grpc::StatusCode::UNAUTHENTICATED);
  EXPECT_EQ(Bearing("second-secret").Get("x").data, Pack<int64_t>({7}));
  EXPECT_FALSE(Bearing("second-secret").Delete("second-secret").ok());
  EXPECT_THAT(NextAccess(), HasSubstr(R"(writes=["[redacted]"])"));
  Signal(SIGTERM);
  EXPECT_EQ(AwaitExit(), 0);
}

TEST_F(OperatorTest, PreloadedArraysAndTablesAreThereOnceItIsReady) {
  const std::vector<double> values(300'000, 0.5);  // Several chunks.
  const std::string csv = WriteFile("t.csv", "shop,qty\na,1\nb,\na,5\n");
  const std::string arrow = WriteFile("t.arrows", ArrowRows().Integers("n", {3, -1, 4}).Stream());
  Serve({}, {"WARPFOLD_PRELOAD=x=" + WriteNpy(values) + ",t=" + csv + ",qty=" + csv +
             ":qty,u=" + arrow});
  const Caller caller(folder_.address());
  EXPECT_EQ(caller.Get("x").data, Pack(values));
  EXPECT_TRUE(caller.Query("table: 't' aggregates { operation: OPERATION_COUNT } by: 'shop'").ok());
  const auto mean = [&](const std::string& name) {
    return caller.Reduce(Request("operations: OPERATION_MEAN a { resident: '" + name + "' }"))
        .value();
  };
  EXPECT_EQ(mean("t/qty"), 3);
  EXPECT_EQ(mean("qty"), 3);
  EXPECT_EQ(mean("u/n"), 3.5);
}

TEST_F(OperatorTest, FileThatCannotBeLoadedStopsTheStart) {
  const std::string npy = WriteNpy(std::vector(200'000, 1.0));
  for (const auto& [input, status] : {std::pair("x=" + npy, 1), std::pair("y=" + npy + ".none", 1),
                                      std::pair(npy, 2), std::pair("a b=" + npy, 2)}) {
    Spawn({"--preload", input, "--store-mib", "1", "--ready-fd", "1"});
    EXPECT_EQ(AwaitExit(), status) << input;
  }
  EXPECT_EQ(ready_.Drain(), "");
  EXPECT_THAT(log_.Drain(),
              AllOf(HasSubstr("--preload x: the store has no room"),
                    HasSubstr("need none): " + npy + ".none"), HasSubstr("is not NAME=PATH"),
                    HasSubstr("a name may have only")));
}

}  // namespace
}  // namespace warpfold::test
