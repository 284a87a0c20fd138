// Inputs of every kind side by side, with row ranges and filters.

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <random>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "server/engine/calls/batch_job.h"
#include "tests/server/rpc/service_fixture.h"

namespace warpfold::test {
namespace {

constexpr grpc::StatusCode kInvalid = grpc::StatusCode::INVALID_ARGUMENT;

// The arrays have the leading axes of [kRows, 4, 3].
constexpr int64_t kRows = 9;
constexpr int64_t kElements = kRows * 12;

enum Kind : uint8_t { kInline, kStreamed, kResident, kFile };

struct Array {
  const char* name;
  v1::DataType dtype;
  int64_t width;
  int rank;
  std::string bytes;

  int64_t columns() const { return std::array{12, 3, 1}[rank - 1]; }

  // Those that the elements from `begin` up to `end` touch.
  std::string Values(int64_t begin, int64_t end) const {
    const int64_t first = begin / columns();
    return begin == end ? ""
                        : bytes.substr(first * width, ((end - 1) / columns() - first + 1) * width);
  }

  void Describe(v1::Input& input, int64_t rows) const {
    input.set_dtype(dtype);
    for (int axis = 0; axis < rank; ++axis)
      input.mutable_shape()->add_dims(axis == 0 ? rows : 5 - axis);
  }
};

template <typename T>
Array Random(const char* name, v1::DataType dtype, int rank, int values) {
  std::mt19937 random(name[0]);
  Array array = {name, dtype, sizeof(T), rank};
  for (int64_t i = 0; i < kElements / array.columns(); ++i) {
    array.bytes += Pack<T>({static_cast<T>(random() % values)});
  }
  return array;
}

std::array<v1::Input*, 4> InputsOf(v1::ReduceRequest& request) {
  return {request.mutable_a(), request.mutable_b(), request.mutable_where()->mutable_values(),
          request.grouping().has_keys() ? request.mutable_grouping()->mutable_keys()->mutable_keys()
                                        : nullptr};
}

class InputsTest : public ServiceTest {
 protected:
  void SetUp() override {
    ServiceTest::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    // Slices end in the middle of rows.
    StartWith({.engine = {.workers = 3, .slices = {200, 200}, .data_roots = {folder_.path()}}});
  }

  // Makes it both a file and a resident array.
  void Keep(const std::string& name, v1::DataType dtype, const std::string& bytes) {
    std::ofstream(folder_.path() / name) << bytes;
    v1::PutArrayRequest put =
        PutHeader("name: '" + name + "' array { file { path: '" + name + "' } }");
    put.mutable_header()->mutable_array()->set_dtype(dtype);
    ASSERT_TRUE(caller().Put({put}).status.ok());
  }

  // Sends array i as the base-4 digit i of `kinds` says, in every call that can carry that.
  std::vector<Reply> SendAs(v1::ReduceRequest request, const std::array<Array, 4>& arrays,
                            int kinds) {
    const std::array<v1::Input*, 4> inputs = InputsOf(request);
    std::vector<int> streamed;
    int64_t step = kElements;
    for (int i = 0; i < 4 && inputs[i] != nullptr; ++i) {
      const int kind = kinds >> 2 * i & 3;
      arrays[i].Describe(*inputs[i], kinds % 3 == 0 ? kRows : -1);
      if (kind == kInline) inputs[i]->set_data(arrays[i].bytes);
      if (kind == kResident) inputs[i]->set_resident(arrays[i].name);
      if (kind == kFile) inputs[i]->mutable_file()->set_path(arrays[i].name);
      if (kind != kStreamed) continue;
      inputs[i]->mutable_streamed();
      streamed.push_back(i);
      step = std::min(step, arrays[i].columns());
    }
    Parts parts = {Header(request)};
    if (streamed.empty())
      return {caller().Reduce(request), caller().Batch({request}).at(0), caller().Stream(parts)};
    for (int64_t at = 0; at < kElements; at += 7 * step) {
      v1::Chunk& chunk = *parts.emplace_back().mutable_chunk();
      const std::array fields = {chunk.mutable_a(), chunk.mutable_b(), chunk.mutable_where(),
                                 chunk.mutable_keys()};
      for (const int i : streamed)
        *fields[i] = arrays[i].Values(at, std::min(at + 7 * step, kElements));
    }
    return {caller().Stream(parts)};
  }

  SocketFolder folder_;
};
WARPFOLD_ON_EACH_BACKEND(InputsTest);

TEST_P(InputsTest, AnyMixOfInputsWithARowRangeIsTheSameAsThoseRowsInline) {
  Keep("offsets", v1::DATA_TYPE_I16, Pack<int16_t>({0, 1, 1, 4}));
  const std::vector<std::string> groupings = {
      "",
      "grouping { axes { axes: [0, 2] } }",
      "grouping { block: 5 }",
      "grouping { offsets { resident: 'offsets' } }",
      "grouping { offsets { dtype: DATA_TYPE_I16 file { path: 'offsets' } } }",
      "grouping { keys { groups: 6 } }",
      "grouping { keys { groups: 5 } }"};
  struct Rows {
    const char* text;
    int64_t start, stop;
  };
  const std::array<Rows, 3> ranges = {{{"", 0, kRows},
                                       {"rows { start: 2 stop: 7 }", 2, 7},
                                       {"rows { start: 5 stop: 99 }", 5, kRows}}};

  std::mt19937 random(1);
  for (int round = 0; round < 42; ++round) {
    const std::array<Array, 4> arrays = {
        Random<float>("a", v1::DATA_TYPE_F32, 3, 1000),
        Random<int8_t>("b", v1::DATA_TYPE_I8, 3, 100),
        Random<double>("where", v1::DATA_TYPE_F64, 1 + round / 3 % 3, 4),
        Random<uint16_t>("keys", v1::DATA_TYPE_U16, 2, 5)};
    for (const Array& array : arrays) Keep(array.name, array.dtype, array.bytes);
    const Rows& rows = ranges[round % 3];
    const std::string text = "operations: [OPERATION_DOT, OPERATION_ARGMAX, OPERATION_COUNT] " +
                             groupings[round % 7] +
                             (round % 2 == 0 ? "" : " operations: OPERATION_MEDIAN ");

    v1::ReduceRequest plain = Request(text);
    const std::array<v1::Input*, 4> inputs = InputsOf(plain);
    for (int i = 0; i < 4 && inputs[i] != nullptr; ++i) {
      arrays[i].Describe(*inputs[i], rows.stop - rows.start);
      inputs[i]->set_data(arrays[i].Values(12 * rows.start, 12 * rows.stop));
    }
    const Reply wanted = caller().Reduce(plain);

    // All of one kind, then the keys and the filter alone in a stream, then any mix.
    std::vector<int> mixes = {0, 0b01010101, 0b10101010, 0b11111111, 0b01011110};
    while (mixes.size() < 12) mixes.push_back(static_cast<int>(random() % 256));
    for (const int kinds : mixes) {
      for (const Reply& reply : SendAs(Request(text + rows.text), arrays, kinds)) {
        ASSERT_TRUE(SameResults(reply, wanted)) << "round " << round << ", kinds " << kinds;
      }
    }
  }
}

TEST_P(InputsTest, RowsAreSlicedAsInPython) {
  const std::string asked = "operations: OPERATION_L1 a { ints { values: [1, 2, 4, 8] } } rows {";
  const std::vector<std::pair<std::string, double>> cases = {
      {"", 15},        {"start: -1", 8},
      {"stop: -1", 7}, {"start: -9 stop: 2", 3},
      {"stop: 0", 0},  {"start: 3 stop: 1", 0},
      {"start: 9", 0}, {"start: -9223372036854775808 stop: 9223372036854775807", 15}};
  for (const auto& [rows, sum] : cases) {
    EXPECT_EQ(caller().Reduce(Request(asked + rows + "}")).value(), sum) << rows;
  }
  v1::ReduceStreamRequest open = SumHeader();
  open.mutable_header()->mutable_rows()->set_start(INT64_MAX);
  EXPECT_EQ(caller().Stream({open, Chunk(Pack<double>({1}))}).value(), 0);
  open.mutable_header()->mutable_rows()->set_stop(-1);
  EXPECT_TRUE(Failed(caller().Stream({open}).status, kInvalid, "cannot count from the end"));
}

TEST_P(InputsTest, DefaultGroupsComeFromTheRowsButNotFromTheFilter) {
  Keep("keys", v1::DATA_TYPE_I8, Pack<int8_t>({-1, 0, 2, 99}));
  for (const std::string source : {"resident: 'keys'", "file { path: 'keys' }"}) {
    const Reply reply = caller().Reduce(Request(
        "operations: OPERATION_COUNT a { ints { values: [1, 1, 1, 1] } } rows { start: 1 stop: 3 } "
        "where { values { ints { values: [1, 1, 0, 1] } } } "
        "grouping { keys { keys { dtype: DATA_TYPE_I8 " +
        source + " } } }"));
    const auto& counts = reply.results.at(0).int_values();
    EXPECT_EQ(std::vector(counts.begin(), counts.end()), (std::vector<int64_t>{1, 0, 0}));
  }
}

TEST_P(InputsTest, KeysOfDroppedRowsAreNotCheckedWhereverTheyComeFrom) {
  const Array where = Random<uint8_t>("where", v1::DATA_TYPE_U8, 2, 2);
  const Array good = Random<int8_t>("keys", v1::DATA_TYPE_I8, 2, 5);
  Array padded = good;
  for (size_t i = 0; i < where.bytes.size(); ++i) {
    if (where.bytes[i] == 0) padded.bytes[i] = i % 2 == 0 ? '\xff' : '\5';
  }
  std::array arrays = {Random<float>("a", v1::DATA_TYPE_F32, 3, 9),
                       Random<int8_t>("b", v1::DATA_TYPE_I8, 3, 9), where, padded};
  for (const Array& array : arrays) Keep(array.name, array.dtype, array.bytes);
  const auto send = [&](const std::string& asked, const Array& keys, int kinds) {
    arrays[3] = keys;
    return SendAs(Request(asked + " grouping { keys { groups: 5 } }"), arrays, kinds);
  };
  const std::string sums = "operations: [OPERATION_SUM, OPERATION_DOT]";
  const std::string order = "operations: [OPERATION_MEDIAN, OPERATION_LOGSUMEXP]";
  for (const int kinds : {0, 0b01010101, 0b10101010, 0b11111111}) {
    for (const std::string& asked : {sums, order}) {
      for (const Reply& reply : send(asked, padded, kinds)) {
        EXPECT_TRUE(SameResults(reply, send(asked, good, 0).at(0))) << asked << kinds;
      }
    }
    const std::string state = send(sums + " partial {}", padded, kinds).back().state;
    EXPECT_TRUE(SameResults(caller().Merge("", {state}), send(sums, good, 0).at(0))) << kinds;
  }
}

TEST_P(InputsTest, AFilterKeepsNothingOfAnEmptyRow) {
  Keep("keys", v1::DATA_TYPE_I8, "\xff\1");
  for (const std::string source : {"resident: 'keys'", "file { path: 'keys' }", "streamed {}"}) {
    const v1::ReduceRequest request = Request(
        "operations: OPERATION_SUM a { ints {} shape { dims: [2, 0] } } "
        "where { values { ints { values: [0, 1] } } } "
        "grouping { keys { groups: 2 keys { dtype: DATA_TYPE_I8 " +
        source + " } } }");
    const Reply reply =
        caller().Stream({Header(request), KeysChunk(source == "streamed {}" ? "\xff\1" : "")});
    EXPECT_TRUE(reply.status.ok()) << reply.status.error_message();
  }
}

TEST_P(InputsTest, KeysOfEmptyRowsAreCheckedWithinTheRowRange) {
  Keep("keys", v1::DATA_TYPE_U8, "\7\1\7");
  const auto ask = [](const std::string& source, const std::string& rows) {
    return Header(Request("operations: OPERATION_SUM a { ints {} shape { dims: [3, 0] } } rows {" +
                          rows + "} grouping { keys { groups: 2 keys { dtype: DATA_TYPE_U8 " +
                          source + " } } }"));
  };
  for (const std::string source : {"resident: 'keys'", "file { path: 'keys' }", "streamed {}"}) {
    const v1::ReduceStreamRequest keys = KeysChunk(source == "streamed {}" ? "\7\1\7" : "");
    EXPECT_TRUE(caller().Stream({ask(source, "start: 1 stop: 2"), keys}).status.ok()) << source;
    EXPECT_TRUE(
        Failed(caller().Stream({ask(source, "start: 1"), keys}).status, kInvalid, "position 1"))
        << source;
  }
}

TEST_P(InputsTest, EachBoundOfAFilterCrossesTheWire) {
  const std::string asked =
      "operations: OPERATION_L1 a { ints { values: [1, 2, 4, 8] } } "
      "where { values { ints { values: [-1, 0, 9007199254740992, 9007199254740993] } } ";
  const std::vector<std::pair<std::string, double>> cases = {
      {"", 13},
      {"min: 0", 14},
      {"max: 0", 3},
      {"min: -0.5 max: 0.5", 2},
      {"int_min: 9007199254740993", 8},
      {"int_min: 0 int_max: 9007199254740992", 6}};
  for (const auto& [bounds, sum] : cases) {
    EXPECT_EQ(caller().Reduce(Request(asked + bounds + "}")).value(), sum) << bounds;
  }
}

TEST_P(InputsTest, BadStreamsOfAFilter) {
  const auto header = [](const std::string& source) {
    return Header(
        Request("operations: OPERATION_SUM where { values { dtype: DATA_TYPE_U8 streamed {} } } "
                "a { dtype: DATA_TYPE_U8 shape { dims: [2, 2] } " +
                source + " }"));
  };
  const auto chunk = [](const std::string& where, const std::string& a = "") {
    v1::ReduceStreamRequest part = Chunk(a);
    part.mutable_chunk()->set_where(where);
    return part;
  };
  const std::vector<std::pair<Parts, std::string>> cases = {
      {{SumHeader(), chunk("1")}, "input where has 1 bytes, but the header does not mark"},
      {{header("streamed {}"), chunk("1", "abc")},
       "1 filter values, but its elements touch 2 rows"},
      {{header("streamed {}"), chunk("1", "a"), chunk("2", "b")}, "value at position 0 differs"},
      {{header("data: 'abcd'"), chunk("1")}, "ended early: it had 1 filter values"},
      {{header("data: 'abcd'"), chunk("123")}, "runs long: it has reached 3 filter values"}};
  for (const auto& [parts, cause] : cases)
    EXPECT_TRUE(Failed(caller().Stream(parts).status, kInvalid, cause));
}

TEST_P(InputsTest, BatchReadsManyFilesAndABadOneFailsAlone) {
  constexpr int kCount = 3 * engine::BatchJob::kWave + 1;
  std::vector<v1::ReduceRequest> batch;
  for (int i = 0; i < kCount; ++i) {
    const std::string name = std::to_string(i);
    if (i % 10 != 0) std::ofstream(folder_.path() / name) << Pack(std::vector<double>(i, 1));
    batch.push_back(Request("operations: OPERATION_SUM a { dtype: DATA_TYPE_F64 file { path: '" +
                            name + "' } }"));
    if (i % 7 == 0) batch.back().mutable_grouping()->set_block(kCount);
  }
  const std::vector<Reply> replies = caller().Batch(batch);
  ASSERT_EQ(replies.size(), kCount);
  for (int i = 0; i < kCount; ++i) {
    if (i % 10 != 0) {
      EXPECT_EQ(replies[i].value(), i);
    } else {
      EXPECT_TRUE(
          Failed(replies[i].status, grpc::StatusCode::NOT_FOUND, "'" + std::to_string(i) + "'"));
    }
  }
  EXPECT_EQ(caller().Stream({Header(batch[0])}).status.error_code(), grpc::StatusCode::NOT_FOUND);
}

TEST_P(InputsTest, RefusalOfALongPathArrivesWhole) {
  v1::ReduceRequest request = Request("operations: OPERATION_SUM a { dtype: DATA_TYPE_U8 }");
  for (int i = 0; i < 1300; ++i) *request.mutable_a()->mutable_file()->mutable_path() += "€";
  EXPECT_TRUE(Failed(caller().Reduce(request).status, grpc::StatusCode::NOT_FOUND, "'...€"));
  EXPECT_TRUE(Failed(caller().Batch({request}).at(0).status, grpc::StatusCode::NOT_FOUND, "'...€"));
}

TEST_P(InputsTest, FileThatShrinksUnderAStreamFailsItAndStoresNothing) {
  const std::filesystem::path path = std::filesystem::canonical(folder_.path()) / "b";
  const auto is_open = [&] {
    std::error_code ignored;
    return std::ranges::any_of(
        std::filesystem::directory_iterator("/proc/self/fd"),
        [&](const auto& entry) { return std::filesystem::read_symlink(entry, ignored) == path; });
  };
  for (const std::string rest :
       {"", "grouping { block: 1 }", "operations: OPERATION_MEDIAN store { names: 'y' }"}) {
    std::ofstream(path) << "abcd";
    const v1::ReduceRequest request = Request(
        "operations: OPERATION_DOT a { dtype: DATA_TYPE_U8 streamed {} } store { names: 'x' } "
        "b { dtype: DATA_TYPE_U8 file { path: 'b' } }");
    v1::ReduceStreamRequest header = Header(request);
    header.mutable_header()->MergeFrom(Request(rest));
    const OpenStream stream(caller().stub(), {header});
    while (!is_open()) std::this_thread::yield();
    while (server().server().engine().scheduler().busy() > 0) std::this_thread::yield();
    std::filesystem::resize_file(path, 3);
    stream.call->Write(Chunk("abcd"));
    stream.call->WritesDone();
    EXPECT_TRUE(Failed(stream.Finish(), grpc::StatusCode::ABORTED, "'b' shrank")) << rest;
    EXPECT_FALSE(is_open());
    EXPECT_EQ(store().used_bytes(), 0);
  }
}

}  // namespace
}  // namespace warpfold::test
