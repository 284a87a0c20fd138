// Resident arrays over the wire: puts, stripes, gets, lists, deletes and stored results.

#include <chrono>
#include <cmath>
#include <numeric>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "tests/server/rpc/service_fixture.h"

namespace warpfold::test {
namespace {

constexpr grpc::StatusCode kExhausted = grpc::StatusCode::RESOURCE_EXHAUSTED;
constexpr grpc::StatusCode kInvalid = grpc::StatusCode::INVALID_ARGUMENT;
constexpr grpc::StatusCode kNotFound = grpc::StatusCode::NOT_FOUND;
constexpr grpc::StatusCode kTooSlow = grpc::StatusCode::DEADLINE_EXCEEDED;

// Of streamed u16.
v1::PutArrayRequest Streamed(const std::string& name, const std::string& dims,
                             const std::string& rest = "") {
  return PutHeader("name: '" + name + "' array { dtype: DATA_TYPE_U16 streamed {} shape { dims: [" +
                   dims + "] } } " + rest);
}

// A step of the upload "u" of 6 bytes to "x".
v1::PutArrayRequest Step(const std::string& step) {
  return Streamed("x", "3", "stripe { upload: 'u' " + step + " }");
}

std::string Text(const v1::ArrayInfo& array) {
  std::string text = array.name() + " " + v1::DataType_Name(array.dtype()).substr(10);
  for (const int64_t extent : array.shape()) text += " " + std::to_string(extent);
  return text + ": " + std::to_string(array.bytes());
}

// A put that a test drives step by step.
struct OpenPut {
  OpenPut(const Caller& caller, const Puts& parts)
      : call(caller.stub().PutArray(&context, &response)) {
    for (const v1::PutArrayRequest& part : parts) call->Write(part);
  }

  grpc::ClientContext context;
  v1::PutArrayResponse response;
  std::unique_ptr<grpc::ClientWriter<v1::PutArrayRequest>> call;
};

class ArraysTest : public ServiceTest {
 protected:
  grpc::Status Put(const std::string& name, const std::string& bytes) {
    return caller().Put({Streamed(name, std::to_string(bytes.size() / 2)), PutData(bytes)}).status;
  }

  std::string DataOf(const std::string& name) { return caller().Get(name).data; }

  void AwaitUsed(int64_t bytes) {
    while (store().used_bytes() != bytes) std::this_thread::yield();
  }
};
WARPFOLD_ON_EACH_BACKEND(ArraysTest);

TEST_P(ArraysTest, LargeArrayComesBackHoweverItWasCut) {
  std::vector<uint16_t> values(1'200'003);
  std::iota(values.begin(), values.end(), 0);
  const std::string bytes = Pack(values);
  for (const char* dims : {"400001, 3", "-1, 3"}) {
    Puts parts = {Streamed("a/b:c_d-e.f", dims), PutData("")};
    for (size_t at = 0, size = 1; at < bytes.size(); at += size, size = size * 7 % 300'007) {
      parts.push_back(PutData(bytes.substr(at, size)));
    }
    const ArrayReply put = caller().Put(parts);
    const ArrayReply got = caller().Get("a/b:c_d-e.f");
    const ArrayReply info = caller().Get("a/b:c_d-e.f", true);
    for (const ArrayReply* reply : {&put, &got, &info}) {
      EXPECT_EQ(Text(reply->array), "a/b:c_d-e.f U16 400001 3: 2400006")
          << reply->status.error_message();
      EXPECT_EQ(reply->instance, store().instance());
    }
    EXPECT_TRUE(got.data == bytes);
    EXPECT_EQ(info.data, "");
    EXPECT_EQ(store().used_bytes(), std::ssize(bytes));
  }
}

TEST_P(ArraysTest, AnyKindOfInputCanBePut) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"ints { values: [1, 2] }", "x I64 2: 16"},
      {"resident: 'x' shape { dims: [-1, 1] }", "x I64 2 1: 16"},
      {"resident: 'x'", "x I64 2 1: 16"},
      {"floats { values: 1 } shape {}", "x F64: 8"},
      {"dtype: DATA_TYPE_BOOL streamed {}", "x BOOL 0: 0"},
      {"dtype: DATA_TYPE_BF16 data: '' shape { dims: [2, 0] }", "x BF16 2 0: 0"}};
  for (const auto& [array, text] : cases) {
    EXPECT_TRUE(caller().Put({PutHeader("name: 'x' array {" + array + "}")}).status.ok()) << array;
    const ArrayReply got = caller().Get("x");
    EXPECT_EQ(Text(got.array), text);
    if (got.array.bytes() == 16) {
      EXPECT_EQ(got.data, Pack<int64_t>({1, 2}));
    }
  }
}

TEST_P(ArraysTest, FailedPutLeavesTheOldArray) {
  ASSERT_TRUE(Put("x", "old!").ok());
  const std::vector<std::pair<Puts, std::string>> cases = {
      {{}, "ended before its header"},
      {{PutData("ab")}, "first message must be a header"},
      {{Streamed("x", "1"), Streamed("x", "1")}, "second header"},
      {{Streamed("x", "-1"), PutData("ab"), {}}, "neither a header nor a chunk"},
      {{PutHeader("name: 'x'")}, "input array is missing"},
      {{Streamed("x", "2"), PutData("ab")}, "1 elements, but shape [2] needs 2"},
      {{Streamed("x", "1"), PutData("ab"), PutData("c")}, "runs long"},
      {{Streamed("x", "-1"), PutData("abc")}, "3 bytes, which is not a whole number"},
      {{Streamed("x", "-1, 2"), PutData("ab")}, "needs a multiple of 2"},
      {{Streamed("x", "0", "ttl_seconds: nan")}, "time to live"},
      {{PutHeader("name: 'x' array { ints {} }"), PutData("ab")}, "not mark the array as streamed"},
      {{PutHeader("name: 'x' array { dtype: DATA_TYPE_I8 resident: 'x' }")}, "'x' is u16"},
      {{Streamed("", "0")}, "1 to 255 characters, not 0"},
      {{Streamed(std::string(256, 'x'), "0")}, "1 to 255 characters, not 256"},
      {{Streamed("@x", "0")}, "only ASCII letters"},
      {{Step("")}, "the stripe has no step"},
      {{Step("offset: -1")}, "offset is -1"},
      {{Step("offset: 7")}, "offset is 7, but the array has 6 bytes"},
      {{Streamed("x", "3", "stripe { offset: 0 }")}, "an upload's id must have 1 to 64"},
      {{Streamed("x", "-1", "stripe { upload: 'u' offset: 0 }")}, "a shape that is not open"},
      {{PutHeader("name: 'x' array { ints {} } stripe { upload: 'u' offset: 0 }")},
       "must be streamed"},
  };
  for (const auto& [parts, cause] : cases)
    EXPECT_TRUE(Failed(caller().Put(parts).status, kInvalid, cause));
  const std::string method = "/warpfold.v1.ReductionService/PutArray";
  EXPECT_TRUE(Failed(caller().Raw(method, {Streamed("x", "-1").SerializeAsString(), "\xff"}),
                     kInvalid, "not a valid"));
  EXPECT_EQ(DataOf("x"), "old!");
  EXPECT_EQ(store().used_bytes(), 4);
}

TEST_P(ArraysTest, PutThatIsCancelledNeverAppears) {
  ASSERT_TRUE(Put("x", "old!").ok());
  for (const char* dims : {"1", "-1"}) {  // Either would be complete if it ended here.
    OpenPut put(caller(), {Streamed("x", dims), PutData("ab")});
    while (store().used_bytes() + budget().used() == 4) std::this_thread::yield();
    EXPECT_EQ(DataOf("x"), "old!");
    put.context.TryCancel();
    EXPECT_EQ(put.call->Finish().error_code(), grpc::StatusCode::CANCELLED);
    server().AwaitIdle();
    EXPECT_EQ(DataOf("x"), "old!");
    EXPECT_EQ(store().used_bytes(), 4);
  }
}

TEST_P(ArraysTest, FullStoreRefusesAtTheHeaderAndEvictsNothing) {
  StartWith({.engine = {.memory_bytes = 3, .store = {.bytes = 10, .max_arrays = 2}}});
  ASSERT_TRUE(Put("x", "123456").ok());
  for (const char* name : {"x", "y"}) {
    EXPECT_TRUE(Failed(OpenPut(caller(), {Streamed(name, "3")}).call->Finish(), kExhausted,
                       "no room for 6 more bytes: 6 of its 10 are in use (--store-mib)"));
  }
  EXPECT_TRUE(Failed(OpenPut(caller(), {Streamed("y", "-1"), PutData("123456")}).call->Finish(),
                     kExhausted, "--store-mib"));
  EXPECT_TRUE(Failed(caller().Put({Streamed("y", "-1"), PutData("1234")}).status, kExhausted,
                     "--memory-mib"));
  EXPECT_TRUE(Failed(caller().Put({Step("offset: 0")}).status, kExhausted, "--store-mib"));
  EXPECT_TRUE(Put("y", "").ok());
  EXPECT_TRUE(
      Failed(OpenPut(caller(), {Streamed("z", "0")}).call->Finish(), kExhausted, "--max-arrays"));
  EXPECT_TRUE(Put("y", "1234").ok());
  EXPECT_EQ(DataOf("x"), "123456");
  EXPECT_TRUE(caller().Delete("x").ok());
  EXPECT_TRUE(Put("z", "123456").ok());
}

TEST_P(ArraysTest, UnknownNameNamesTheInstance) {
  const std::string cause = "no resident array 'x' on the server instance " + store().instance();
  const v1::ReduceRequest request = Request("operations: OPERATION_SUM a { resident: 'x' }");
  for (const grpc::Status& status :
       {caller().Get("x").status, caller().Delete("x"), caller().Reduce(request).status,
        caller().Stream({Header(request)}).status,
        caller().Batch({SumOf({}), request}).at(1).status}) {
    EXPECT_TRUE(Failed(status, kNotFound, cause));
  }
}

TEST_P(ArraysTest, ListComesInPagesInOrderOfName) {
  std::vector<v1::ReduceRequest> batch(1002, SumOf({1}));
  for (int i = 0; i < 1002; ++i)
    batch[i].mutable_store()->add_names("m" + std::to_string(9999 - i));
  caller().Batch(batch);
  ASSERT_TRUE(Put("a", "12").ok() && Put("z", "12").ok());

  v1::ListArraysResponse page;
  ASSERT_TRUE(caller().List("prefix: 'm'", page).ok());
  ASSERT_EQ(page.arrays_size(), 1000);
  EXPECT_EQ(Text(page.arrays(0)), "m8998 F64: 8");
  EXPECT_EQ(page.used_bytes(), 8 * 1002 + 4);
  EXPECT_EQ(page.instance(), store().instance());
  ASSERT_TRUE(caller().List("prefix: 'm' page_token: '" + page.next_page_token() + "'", page).ok());
  ASSERT_EQ(page.arrays_size(), 2);
  EXPECT_EQ(page.arrays(0).name(), "m9998");
  EXPECT_EQ(page.next_page_token(), "");
  ASSERT_TRUE(caller().List("prefix: 'm9'", page).ok());
  EXPECT_EQ(page.arrays_size(), 1000);
  EXPECT_EQ(page.next_page_token(), "");
}

TEST_P(ArraysTest, StripesMayOverlapAndAppearOnlyAtTheCommit) {
  ASSERT_TRUE(Put("x", "old!").ok());
  const Caller other(server().address());
  EXPECT_TRUE(Failed(caller().Put({Step("commit {}")}).status, kNotFound, "no upload 'u'"));
  const ArrayReply tail = other.Put({Step("offset: 3"), PutData("d"), PutData("ef")});
  EXPECT_TRUE(tail.status.ok());
  EXPECT_EQ(tail.array.name(), "");
  EXPECT_TRUE(caller().Put({Step("offset: 0"), PutData("a")}).status.ok());
  EXPECT_TRUE(Failed(caller().Put({Step("commit {}")}).status,
                     grpc::StatusCode::FAILED_PRECONDITION, "lacks the bytes from 1 up to 3"));
  EXPECT_TRUE(
      Failed(caller().Put({Step("offset: 5"), PutData("XY")}).status, kInvalid, "runs long"));
  EXPECT_TRUE(
      Failed(caller().Put({Streamed("x", "3, 1", "stripe { upload: 'u' offset: 0 }")}).status,
             kInvalid, "is of 'x', u16 [3], but this step has 'x', u16 [3, 1]"));
  EXPECT_TRUE(other.Put({Step("offset: 0"), PutData("abcd")}).status.ok());
  EXPECT_TRUE(
      Failed(caller().Put({Step("commit {}"), PutData("X")}).status, kInvalid, "takes no data"));
  EXPECT_EQ(DataOf("x"), "old!");

  EXPECT_EQ(Text(caller().Put({Step("commit {}")}).array), "x U16 3: 6");
  EXPECT_TRUE(Failed(other.Put({Step("offset: 0"), PutData("X")}).status, kNotFound, "has ended"));
  EXPECT_EQ(DataOf("x"), "abcdef");
  EXPECT_EQ(store().used_bytes(), 6);
  EXPECT_TRUE(
      caller().Put({Streamed("empty", "0", "stripe { upload: 'v' commit {} }")}).status.ok());
}

TEST_P(ArraysTest, AbortedUploadReturnsItsMemoryThoughAStripeIsOpen) {
  OpenPut stripe(caller(), {Step("offset: 0"), PutData("a")});
  AwaitUsed(6);
  EXPECT_TRUE(caller().Put({Step("abort {}")}).status.ok());
  EXPECT_EQ(store().used_bytes(), 0);
  stripe.call->Write(PutData("ab"));
  EXPECT_TRUE(Failed(stripe.call->Finish(), kNotFound, "no upload 'u'"));
}

TEST_P(ArraysTest, ServerFreesWhatIsIdleOrExpiredUnasked) {
  StartWith({.limits = {.idle = std::chrono::milliseconds(500)}});
  EXPECT_EQ(caller()
                .Put({Streamed("brief", "1", "ttl_seconds: 0.25"), PutData("ab")})
                .array.ttl_seconds(),
            0.25);
  ASSERT_TRUE(caller().Put({Step("offset: 0")}).status.ok());
  const OpenPut stalled(caller(), {Streamed("y", "2"), PutData("ab")});
  grpc::ClientContext context;
  const auto merge = caller().stub().Merge(&context);
  EXPECT_TRUE(Failed(stalled.call->Finish(), kTooSlow, "--idle-seconds"));
  EXPECT_TRUE(Failed(merge->Finish(), kTooSlow, "--idle-seconds"));
  AwaitUsed(0);
}

TEST_P(ArraysTest, GetOutlivesADeleteAndAStalledOneLetsGo) {
  // Far more than the buffers on the way hold.
  v1::ReduceRequest request = Sparse(8'000'000);
  request.mutable_store()->add_names("x");
  for (const bool stall : {false, true}) {
    if (stall) StartWith({.limits = {.idle = std::chrono::milliseconds(500)}});
    ASSERT_TRUE(caller().Reduce(request).status.ok());
    grpc::ClientContext context;
    const auto get = caller().stub().GetArray(&context, Parse<v1::GetArrayRequest>("name: 'x'"));
    v1::GetArrayResponse response;
    ASSERT_TRUE(get->Read(&response));
    ASSERT_TRUE(Caller(server().address()).Delete("x").ok());
    if (stall) AwaitUsed(0);
    size_t bytes = response.data().size();
    while (get->Read(&response)) bytes += response.data().size();
    EXPECT_EQ(get->Finish().error_code(), stall ? kTooSlow : grpc::StatusCode::OK);
    EXPECT_EQ(bytes == 64'000'000, !stall);
    EXPECT_EQ(store().used_bytes(), 0);
  }
}

TEST_P(ArraysTest, ResultsAreStoredInEveryKindOfCall) {
  const std::string asked =
      "operations: [OPERATION_MEAN, OPERATION_ANY, OPERATION_ARGTOPK] options { k: 2 } "
      "a { ints { values: [1, 4] } } store { names: ['mean', 'any', 'top'] ttl_seconds: 900 } ";
  const v1::ReduceRequest request =
      Request(asked + "grouping { offsets { ints { values: [0, 0, 2] } } }");
  for (const Reply& reply : {caller().Reduce(request), caller().Batch({request}).at(0),
                             caller().Stream({Header(request)})}) {
    ASSERT_EQ(reply.stored.size(), 3) << reply.status.error_message();
    EXPECT_TRUE(reply.results.empty());
    EXPECT_EQ(Text(reply.stored[2].array()), "top I64 2 2: 32");
    EXPECT_EQ(reply.stored[2].array().ttl_seconds(), 900);
    EXPECT_EQ(
        (std::vector{reply.stored[0].nulls(), reply.stored[1].nulls(), reply.stored[2].nulls()}),
        (std::vector<int64_t>{1, 0, 2}));
  }
  EXPECT_EQ(DataOf("mean"), Pack<double>({NAN, 2.5}));
  EXPECT_EQ(DataOf("any"), Pack<uint8_t>({0, 1}));
  EXPECT_EQ(DataOf("top"), Pack<int64_t>({-1, -1, 1, 0}));

  // A whole array's result may replace its own input.
  const v1::ReduceRequest twice =
      Request("operations: OPERATION_SUMSQ a { resident: 'mean' } store { names: 'mean' }");
  EXPECT_EQ(Text(caller().Reduce(twice).stored.at(0).array()), "mean F64: 8");
  EXPECT_EQ(caller().Stream({Header(twice)}).stored.size(), 1);
  EXPECT_EQ(DataOf("mean"), Pack<double>({39.0625}));  // The null took no part.
}

TEST_P(ArraysTest, ANullIntegerIsNeverStoredAsZero) {
  const std::string store = " store { names: ['count', 'old'] }";
  const std::string segments = " grouping { offsets { ints { values: [0, 2, 2] } } }";
  const auto ask = [&](const std::string& op, const std::string& rest) {
    return Request("operations: [OPERATION_COUNT, OPERATION_" + op + "] " + rest + store);
  };
  const std::string ints = "a { ints { values: [4, 7] } }";
  const v1::ReduceRequest count = Request("operations: OPERATION_COUNT a { resident: 'old' }");
  // Each has one null, and this many other values.
  const std::vector<std::pair<v1::ReduceRequest, int64_t>> cases = {
      {ask("MIN", "a { ints {} }"), 0},
      {ask("MAX", ints + segments), 1},
      {ask("MAX", "a { dtype: DATA_TYPE_U8 data: 'ab' }" + segments), 1},
      {ask("TOPK", ints + " options { k: 3 }"), 2}};
  for (const auto& [request, others] : cases) {
    for (const Reply& reply : {caller().Reduce(request), caller().Batch({request}).at(0),
                               caller().Stream({Header(request)})}) {
      EXPECT_EQ(reply.stored.at(1).array().nulls(), 1);
    }
    EXPECT_EQ(caller().Reduce(count).results.at(0).int_values(0), others);
  }

  ASSERT_TRUE(
      caller().Reduce(ask("MAX", "a { floats { values: [4, 7] } }" + segments)).status.ok());
  EXPECT_EQ(DataOf("old"), Pack<double>({7, NAN}));
}

TEST_P(ArraysTest, LargeResultsAreStoredWhole) {
  std::string bytes(1'100'000, 0);
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(i % 3);
  v1::ReduceRequest request = Request(
      "operations: [OPERATION_ANY, OPERATION_SUM] a { dtype: DATA_TYPE_U8 } grouping { block: 1 } "
      "store { names: ['any', 'sum'] }");
  request.mutable_a()->set_data(bytes);
  ASSERT_TRUE(caller().Reduce(request).status.ok());
  EXPECT_TRUE(DataOf("sum") == Pack(std::vector<uint64_t>(bytes.begin(), bytes.end())));
  for (char& byte : bytes) byte = static_cast<char>(byte != 0);
  EXPECT_TRUE(DataOf("any") == bytes);
}

TEST_P(ArraysTest, ResultsAreStoredAllOrNone) {
  StartWith({.engine = {.store = {.bytes = 19, .max_arrays = 2}}});
  ASSERT_TRUE(Put("x", "old!").ok());
  const auto ask = [](const std::string& rest) {
    return Request("operations: [OPERATION_MIN, OPERATION_SUM] " + rest);
  };
  const std::string one = "a { ints { values: 1 } } ";
  EXPECT_TRUE(Failed(caller().Reduce(ask(one + "store { names: ['x', 'y'] }")).status, kExhausted,
                     "--store-mib"));
  EXPECT_TRUE(Failed(caller().Reduce(ask(one + "store { names: ['y', 'z'] }")).status, kExhausted,
                     "--max-arrays"));
  const v1::ReduceRequest streamed =
      ask("a { dtype: DATA_TYPE_U8 shape { dims: 1 } streamed {} } grouping { block: 1 } store { "
          "names: ['x', 'y'] }");
  EXPECT_TRUE(
      Failed(OpenStream(caller().stub(), {Header(streamed)}).Finish(), kExhausted, "--store-mib"));
  EXPECT_EQ(DataOf("x"), "old!");
  EXPECT_EQ(store().used_bytes(), 4);
}

}  // namespace
}  // namespace warpfold::test
