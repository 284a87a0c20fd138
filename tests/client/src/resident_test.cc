// Resident arrays and files beside the server, through the library.

#include "warpfold/resident.h"

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <cmath>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "tests/client/files.h"
#include "tests/client/src/samples.h"
#include "tests/client/support.h"
#include "tests/server/test_server.h"
#include "warpfold/client.h"

namespace warpfold::test {
namespace {

using absl::StatusCode;

constexpr int64_t kQuota = 32 << 20;

class ResidentTest : public testing::Test {
 protected:
  rpc::ServerOptions ServerOptions() const {
    rpc::ServerOptions options;
    options.engine.store.bytes = kQuota;
    options.engine.data_roots = {root_.path()};
    return options;
  }

  void Put(std::string_view name, const Input& array) const {
    ASSERT_EQ(client_.PutArray(name, array).status(), absl::OkStatus());
  }

  const std::vector<float> six_ = {1, 2, 3, 4, 5, 6};
  const ScratchFolder root_;
  TestServer server_{ServerOptions()};
  const Client client_ = Client::Connect(server_.address()).value();
};

TEST_F(ResidentTest, AnArrayComesBackAsItWasPut) {
  for (const int64_t rows : {0, 2, 131072, 400001}) {
    const auto values = Scattered<int32_t>(rows * 2, 1 << 30);
    const ArrayView view(values, {rows, 2});
    root_.Write("x.bin", "skip" + Packed(values));
    PieceSource source(DType::kI32, {kUnknownLength, 2}, BytesOf(values), {});
    const ServerFile file = {"x.bin", DType::kI32, {kUnknownLength, 2}, 4};
    for (const Input& input : {Input(view), Input(source), Input(file), Input(Resident{"x"})}) {
      const ArrayInfo info = client_.PutArray("x", input).value();
      EXPECT_EQ(info.name, "x");
      EXPECT_EQ(info.shape, view.shape());
      EXPECT_EQ(info.bytes, rows * 8);
      EXPECT_TRUE(SameBits(client_.GetArray("x").value().view(), view)) << rows;
    }
  }
}

TEST_F(ResidentTest, ListsAndDeletes) {
  constexpr int kCount = 1002;  // More than a page.
  std::vector<Request> requests(kCount, {.ops = {Op::kSum}, .a = six_});
  for (int i = 0; i < kCount; ++i) requests[i].output = Store{{"n/" + std::to_string(1000 + i)}};
  for (const auto& reply : client_.ReduceBatch(requests))
    ASSERT_EQ(reply.status(), absl::OkStatus());
  Put("other", six_);

  const ArrayList list = client_.ListArrays("n/").value();
  ASSERT_EQ(std::ssize(list.arrays), kCount);
  EXPECT_EQ(list.arrays.back().name, "n/2001");
  EXPECT_GE(list.used_bytes, kCount * 8 + 24);
  const ServerInfo server = client_.GetServerInfo().value();
  EXPECT_EQ(list.instance, server.instance);
  EXPECT_EQ(client_.GetArrayInfo("other").value().instance, server.instance);
  EXPECT_EQ(server.limits.store_bytes, kQuota);
  EXPECT_GT(server.limits.max_arrays, kCount);
  EXPECT_TRUE(server.reads_files);

  EXPECT_EQ(client_.DeleteArray("other"), absl::OkStatus());
  EXPECT_TRUE(Fails(client_.DeleteArray("other"), StatusCode::kNotFound, "other"));
  EXPECT_TRUE(Fails(client_.GetArray("other").status(), StatusCode::kNotFound, "other"));
  EXPECT_EQ(std::ssize(client_.ListArrays().value().arrays), kCount);
}

TEST_F(ResidentTest, AnArrayEndsWithItsTimeToLive) {
  const ArrayInfo info = client_.PutArray("long", six_, {.ttl = std::chrono::hours(1)}).value();
  EXPECT_GT(info.ttl, std::chrono::minutes(30));
  EXPECT_LE(info.ttl, std::chrono::hours(1));
  const std::chrono::milliseconds brief(1);
  ASSERT_TRUE(client_.PutArray("put", six_, {.ttl = brief}).ok());
  ASSERT_TRUE(client_.Reduce({.ops = {Op::kSum}, .a = six_, .output = Store{{"sum"}, brief}}).ok());
  std::this_thread::sleep_for(2 * brief);
  EXPECT_EQ(client_.ListArrays().value().arrays.size(), 1U);
}

TEST_F(ResidentTest, AFailedPutLeavesTheOldArray) {
  Put("x", six_);
  const std::vector<uint8_t> large(kQuota + 1);
  EXPECT_TRUE(Fails(client_.PutArray("x", large).status(), StatusCode::kResourceExhausted));
  const auto part = BytesOf(large).first(3 << 20);
  PieceSource broken(DType::kU8, {kUnknownLength}, part, {.error = absl::DataLossError("disk")});
  EXPECT_TRUE(Fails(client_.PutArray("x", broken).status(), StatusCode::kDataLoss, "disk"));
  PieceSource too_short(DType::kU8, {4 << 20}, part, {});
  EXPECT_TRUE(Refused(client_.PutArray("x", too_short).status(), "needs 4194304 bytes"));
  EXPECT_TRUE(Refused(client_.PutArray("x y", six_).status(), "'x y' is not a name"));
  EXPECT_TRUE(Refused(client_.PutArray("x", six_, {.ttl = TimeToLive(-1)}).status(), "to live"));
  server_.AwaitIdle();
  EXPECT_EQ(client_.Sum(Resident{"x"}).value(), 21);
}

TEST_F(ResidentTest, ASinkTakesAnArrayInPiecesAndMayStop) {
  struct Counter final : Sink {
    absl::Status Begin(const ArrayInfo& info) override {
      left = info.bytes;
      return absl::OkStatus();
    }
    absl::Status Write(std::span<const std::byte> bytes) override {
      left -= std::ssize(bytes);
      ++pieces;
      return answer;
    }
    absl::Status answer;
    int64_t left = -1;
    int pieces = 0;
  };
  const std::vector<uint8_t> values(9 << 20);
  Put("x", values);
  Counter whole;
  Progress last;
  EXPECT_EQ(client_.GetArray("x", whole, {.progress = [&](Progress now) { last = now; }}),
            absl::OkStatus());
  EXPECT_EQ(whole.left, 0);
  EXPECT_GT(whole.pieces, 2);
  EXPECT_EQ(last.done_bytes, 9 << 20);
  EXPECT_EQ(last.total_bytes, 9 << 20);
  Counter full;
  full.answer = absl::UnavailableError("disk full");  // Not even this one is retried.
  EXPECT_EQ(client_.GetArray("x", full), full.answer);
  EXPECT_EQ(full.pieces, 1);
}

// Every mix of the four inputs being local or at the server, in one message and as a stream.
TEST_F(ResidentTest, InputsOfAllKindsMix) {
  for (const int64_t rows : {5, 150001}) {
    const Doubles a = Rough(rows * 6);
    const auto b = Scattered<int16_t>(rows * 6, 999);
    const auto keys = Scattered<int64_t>(rows * 2, 7);
    const auto filter = Scattered<double>(rows, 3);
    const std::vector<ArrayView> views = {
        {a, {rows, 2, 3}}, {b, {rows, 2, 3}}, {keys, {rows, 2}}, {filter, {rows}}};
    const auto reduce = [&](const std::vector<Input>& inputs) {
      return client_.Reduce({.ops = {Op::kDot, Op::kArgmax},
                             .a = inputs[0],
                             .b = inputs[1],
                             .grouping = ByKeys{inputs[2]},
                             .where = Where{inputs[3]}});
    };
    const absl::StatusOr<Reply> expected = reduce({views.begin(), views.end()});
    const std::vector<std::string> names = {"a", "b", "keys", "filter"};
    for (int i = 0; i < 4; ++i) {
      Put(names[i], views[i]);
      const std::span<const std::byte> bytes = views[i].bytes();
      root_.Write(names[i], {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    }
    for (int remote = 1; remote < 16; ++remote) {
      std::vector<Input> inputs(views.begin(), views.end());
      for (int i = 0; i < 4; ++i) {
        if ((remote >> i & 1) == 0) continue;
        inputs[i] = (remote + i) % 3 != 0
                        ? Input(Resident{names[i]})
                        : Input(ServerFile{names[i], views[i].dtype(), views[i].shape()});
      }
      EXPECT_TRUE(SameResults(reduce(inputs), expected)) << rows << " rows, mix " << remote;
    }
  }
}

TEST_F(ResidentTest, GroupsResidentArrays) {
  const Ints offsets = {0, 1, 3};
  Put("x", ArrayView(six_, {3, 2}));
  Put("offsets", offsets);
  const Resident x = {"x"};
  PieceSource source(DType::kI64, {kUnknownLength}, BytesOf(offsets), {});
  const Doubles segments = {1, 2, 8, 10};
  EXPECT_EQ(client_.Sums(x, ByOffsets{source}).value(), segments);
  EXPECT_EQ(client_.Sums(x, ByOffsets{Resident{"offsets"}}).value(), segments);
  EXPECT_EQ(client_.Sums(ArrayView(six_, {3, 2}), ByOffsets{Resident{"offsets"}}).value(),
            segments);
  EXPECT_EQ(client_.Sums(x, ByAxes{{1}}).value(), (Doubles{3, 7, 11}));
  EXPECT_EQ(client_.Sums(Resident{"x", Shape{2, 3}}, ByAxes{{1}}).value(), (Doubles{6, 15}));
}

TEST_F(ResidentTest, StoredResultsServeAsInputs) {
  const Ints keys = {0, 2, 0, 2, 0, 2};
  const Reply reply = client_
                          .Reduce({.ops = {Op::kSum, Op::kMean},
                                   .a = six_,
                                   .grouping = ByKeys{keys},
                                   .output = Store{{"sums", "means"}}})
                          .value();
  EXPECT_TRUE(reply.results.empty());
  ASSERT_EQ(reply.stored.size(), 2U);
  EXPECT_EQ(reply.stored[0].array.shape, Shape{3});
  EXPECT_EQ(reply.stored[0].array.instance, reply.execution.instance);
  EXPECT_EQ(reply.stored[0].nulls, 0);
  EXPECT_EQ(reply.stored[1].nulls, 1);
  const Doubles sums = {9, 0, 12};
  EXPECT_TRUE(SameBits(client_.GetArray("sums").value().view(), sums));
  EXPECT_EQ(client_.Sum(Resident{"sums"}).value(), 21);
}

TEST_F(ResidentTest, ReadsOnlyFilesUnderADataRoot) {
  const std::string path = root_.Write("six", Packed(six_));
  EXPECT_EQ(client_.Sum(ServerFile{path, DType::kF32}).value(), 21);
  EXPECT_EQ(client_.Sum(ServerFile{.path = "six", .dtype = DType::kF32, .offset = 4, .length = 8})
                .value(),
            5);
  const ScratchFolder outside;
  EXPECT_TRUE(Fails(client_.Sum(ServerFile{outside.Write("six", "1234"), DType::kU8}).status(),
                    StatusCode::kPermissionDenied));
  EXPECT_TRUE(Fails(client_.Sum(ServerFile{"none", DType::kU8}).status(), StatusCode::kNotFound));
}

TEST_F(ResidentTest, AMissingFileIsNotBlamedOnARestart) {
  Put("x", six_);
  const absl::Status status =
      client_.Reduce({.ops = {Op::kDot}, .a = Resident{"x"}, .b = ServerFile{"none", DType::kU8}})
          .status();
  EXPECT_TRUE(Fails(status, StatusCode::kNotFound, "none"));
  EXPECT_FALSE(Fails(status, StatusCode::kNotFound, "last stored"));
}

TEST_F(ResidentTest, TextThatIsNotUtf8FailsAlone) {
  const std::string good = root_.Write("\u00e9\u20ac\U0001f600", Packed(six_));
  // Latin-1, a stray tail, a cut, an overlong form, a surrogate, and beyond Unicode.
  for (const char* bad :
       {"\xe9.x", "\x80", "\xe2\x82", "\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xff"}) {
    const std::vector<Request> requests = {{.ops = {Op::kSum}, .a = ServerFile{good, DType::kF32}},
                                           {.ops = {Op::kSum}, .a = ServerFile{bad, DType::kF32}}};
    const BatchReply replies = client_.ReduceBatch(requests);
    EXPECT_EQ(replies[0].value().Get<double>(Op::kSum).value(), 21);
    EXPECT_TRUE(Refused(replies[1].status(), "is not UTF-8"));
    EXPECT_TRUE(Refused(client_.ListArrays(bad).status(), "is not UTF-8"));
  }
}

TEST_F(ResidentTest, QueriesSeeWholeArraysWhileOthersPutAndDelete) {
  constexpr int64_t kLength = 300000;
  std::atomic<bool> done = false;
  std::jthread writer([&] {
    for (int i = 1; i <= 20; ++i) {
      const std::vector<float> values(kLength, static_cast<float>(i));
      Put("x", values);
      if (i % 5 == 2) {
        EXPECT_EQ(client_.DeleteArray("x"), absl::OkStatus());
      }
    }
    done = true;
  });
  for (bool last = false; !last;) {
    last = done;
    const auto reply = client_.Reduce({.ops = {Op::kMin, Op::kMax}, .a = Resident{"x"}});
    if (!last && absl::IsNotFound(reply.status())) continue;
    EXPECT_EQ(reply.value().results[0].value(), reply->results[1].value());
  }
}

TEST(UnknownNameTest, NamesBothInstancesAfterARestart) {
  const SocketFolder folder;
  std::optional<TestServer> server(rpc::ServerOptions{.listen = {folder.address()}});
  const Client client = Client::Connect(folder.address(), {.retry = {.max_attempts = 20}}).value();
  const Ints one = {1};
  const std::string first = client.PutArray("x", one).value().instance;
  const absl::Status typo = client.Sum(Resident{"y"}).status();
  EXPECT_TRUE(Fails(typo, StatusCode::kNotFound, first));
  EXPECT_FALSE(Fails(typo, StatusCode::kNotFound, "last stored"));

  server.emplace(rpc::ServerOptions{.listen = {folder.address()}});
  const std::string second = client.GetServerInfo().value().instance;
  const std::vector<Request> batch = {{.ops = {Op::kSum}, .a = Resident{"x"}}};
  for (const absl::Status& status :
       {client.Reduce(batch[0]).status(), client.ReduceBatch(batch)[0].status(),
        client.GetArrayInfo("x").status(), client.PutArray("y", Resident{"x"}).status(),
        client.DeleteArray("x")}) {
    EXPECT_TRUE(Fails(status, StatusCode::kNotFound, second));
    EXPECT_TRUE(Fails(status, StatusCode::kNotFound, "last stored an array on instance " + first));
  }
}

}  // namespace
}  // namespace warpfold::test
