// The seeds of fuzz_requests. They may name the arrays "v" and "k", and the file "f".

#include <google/protobuf/text_format.h>

#include <string>
#include <vector>

#include "tests/fuzz/request_forms.h"
#include "tests/fuzz/table_data.h"
#include "tests/fuzz/target.h"
#include "warpfold/v1/reduction.pb.h"

namespace warpfold::fuzz {
namespace {

template <typename Message>
std::string Wire(const std::string& text) {
  Message message;
  Require(google::protobuf::TextFormat::ParseFromString(text, &message), "this parses: " + text);
  return message.SerializeAsString();
}

template <typename Message>
std::string Framed(const std::string& text) {
  const std::string message = Wire<Message>(text);
  return static_cast<char>(message.size()) + message;
}

std::string StreamSeed(const std::string& header, const std::vector<std::string>& chunks) {
  std::string seed =
      static_cast<char>(kStream) + Framed<v1::ReduceStreamRequest>("header {" + header + "}");
  for (const std::string& chunk : chunks) {
    seed += Framed<v1::ReduceStreamRequest>("chunk {" + chunk + "}");
  }
  return seed;
}

std::string PutSeed(const std::vector<std::string>& messages) {
  std::string seed(1, kPuts);
  for (const std::string& message : messages) seed += Framed<v1::PutArrayRequest>(message);
  return seed;
}

void AddPutSeeds(std::vector<std::string>& seeds) {
  for (const char* array :
       {"resident: 'v' shape {dims: 4}", "dtype: 3 file {path: 'f' offset: 2}"}) {
    seeds.push_back(
        PutSeed({std::string("header {name: 'v' ttl_seconds: 99 array {") + array + "}}"}));
  }
  seeds.push_back(
      PutSeed({"header {name: 'x' array {dtype: 3 streamed {}}}", "data: 'abc'", "data: 'd'"}));
  seeds.push_back(PutSeed({"header {name: 'x' array {dtype: 3 shape {dims: 2} streamed {}}}",
                           "data: 'abcd'", R"(valid: '\1\0')"}));
  const std::string stripe =
      "header {name: 'x' array {dtype: 3 shape {dims: 2} streamed {}} stripe {upload: 'u' ";
  seeds.push_back(PutSeed({stripe + "offset: 1}}", "data: 'bcd'", stripe + "offset: 0}}",
                           "data: 'ab'", stripe + "commit {}}}"}));
}

void AddTableSeeds(std::vector<std::string>& seeds) {
  for (const bool compressed : {false, true}) {
    seeds.push_back(static_cast<char>(kArrow) + ArrowSample(compressed));
  }
  seeds.push_back(static_cast<char>(kParquet) + ParquetSample());
  const auto add = [&seeds](const std::string& query) {
    seeds.push_back(static_cast<char>(kQuery) + Wire<v1::QueryTableRequest>(query));
  };
  add("aggregates {operation: 1} aggregates {operation: 8 columns: 'd'} by: ['c', 'b', 't']");
  add("aggregates {operation: 23 columns: 'd' options {q: [0.1, 1]}} by: ['n', 'f'] plain: true");
  add("aggregates {operation: 72 columns: ['d', 'f'] options {ddof: 1 nan_policy: 2}} "
      "where {column: 'd' comparison: 3 values {float_value: 1.5}} "
      "where {column: 'f' comparison: 8 values {decimal: '-1.5e-3'} values {uint_value: 9}}");
  add("aggregates {operation: 28 columns: 'n' options {k: 2}} by: ['s', 't', 'd'] plain: true "
      "where {column: 't' comparison: 6 values {text: '1970-01-01T00:00:00.001'}} "
      "where {column: 'c' comparison: 4 values {text: 'z'}} where {column: 'b' comparison: 10}");
  add("aggregates {operation: 25 columns: 'f' options {bins: 2} name: 'x'} by: 'c' "
      "where {column: 'n' comparison: 7 values {int_value: -1} values {} values {text: '5e9'}}");
}

}  // namespace

std::vector<std::string> Seeds() {
  const std::string one =
      "operations: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 19] ";
  const std::string two = "operations: [18, 64, 65, 66, 67, 68, 69, 70, 71, 72, 73, 74] ";
  const std::string data = R"(data: "\0\0\0\0\0\0\370\177\0\0\200\177\0\0\0\0abcdefg\0ABCDEFG\0")";
  const std::vector<std::string> groupings = {
      "",
      "grouping {axes {axes: [0]}}",
      "grouping {axes {axes: [-1]}}",
      "grouping {block: 3}",
      "grouping {offsets {ints {values: [0, 0, 2]}}}",
      R"(grouping {keys {keys {dtype: 6 data: "\2\0"} groups: 3}})"};
  const std::string pair = two + R"(a {dtype: 15 shape {dims: [2, 2]} )" + data + R"(}
      b {shape {dims: [2, 2]} floats {values: [1e308, -inf, 5e-324, 2]}}
      options {nan_policy: 2 ddof: 1 as_float: true rtol: 0.5 atol: 1 equal_nan: true})";

  std::vector<std::string> seeds;
  std::string batch;
  const auto add = [&seeds](const std::string& text) {
    seeds.push_back(static_cast<char>(kUnary) + Wire<v1::ReduceRequest>(text));
  };
  // The sums of the 64-bit integers would overflow.
  const auto typed = [&](int dtype) {
    return one + "a {dtype: " + std::to_string(dtype) + " shape {dims: [-1, 2]} " + data +
           "} options {as_float: " + (dtype == 5 || dtype == 9 ? "true}" : "false}");
  };
  for (int dtype = 1; dtype <= v1::DataType_MAX; ++dtype) add(typed(dtype) + groupings[dtype % 4]);
  for (const std::string& grouping : groupings) {
    const std::string text = pair + grouping;
    add(text);
    batch.append("requests {").append(text).append("}");
  }
  add(one + "a {shape {dims: [0, 100, 1]} ints {}} grouping {axes {axes: [0, 2]}}");
  const std::string order =
      "operations: [20, 21, 22, 23, 24, 25, 26, 27, 28, 29] options {q: [0, 0.3] k: 3 bins: 2} ";
  const std::string resident = "a {resident: 'v'} ";
  const std::string some = "a {dtype: 12 shape {dims: [2, 2]} data: 'a<b<c<d<'} ";
  for (const std::string& grouping : groupings) {
    add((order + some).append(grouping));
    add((one + some + "partial {} where {values {resident: 'k'} int_min: 2} ").append(grouping));
  }
  add(one + resident + "grouping {keys {keys {resident: 'k'}}}");
  add(two + resident +
      "b {dtype: 3 shape {dims: [2, 2]} file {path: 'f' length: 8}} rows {start: -1}");
  add(one + some + "partial {global_shape {dims: [5, 2]} origin: [1, 0]} grouping {block: 3}");
  add("operations: [8, 5] store {names: ['v', 'w'] ttl_seconds: 99} grouping {block: 3} " +
      resident);
  seeds.push_back(static_cast<char>(kBatch) + Wire<v1::ReduceBatchRequest>(batch));

  const std::string a = "a {dtype: 12 shape {dims: [-1, 2]} streamed {}} ";
  for (const std::string& grouping : groupings) {
    seeds.push_back(StreamSeed((one + a).append(grouping), {"a: 'ab'", "a: 'cdef'", "a: 'gh'"}));
  }
  seeds.push_back(StreamSeed(two + a + "b {dtype: 2 shape {dims: [-1, 2]} streamed {}}",
                             {"a: 'ab' b: 'c'", "a: 'de' b: 'f'"}));
  seeds.push_back(StreamSeed(one + a + "grouping {keys {keys {dtype: 2 streamed {}} groups: 4}}",
                             {R"(a: 'abcdef' keys: '\3\1')", R"(a: 'gh' keys: '\1')"}));
  seeds.push_back(StreamSeed(one + a + "grouping {offsets {dtype: 6 streamed {}}}",
                             {R"(offsets: '\0\1')", R"(offsets: '\2')", "a: 'abcdefgh'"}));
  seeds.push_back(StreamSeed(
      one + a + "rows {start: 1 stop: 9} where {values {dtype: 2 streamed {}} min: 0.5 max: 3}",
      {R"(a: 'abcdef' where: '\3\1')", R"(a: 'gh' where: '\1')"}));
  const std::string row = "b {dtype: 2 shape {dims: [1, 2]} ";
  const std::string from_file = two + some + row + "file {path: 'f' offset: 2}} rows {stop: 2}";
  for (const std::string& grouping : groupings) {
    add(from_file + grouping);
  }
  add("operations: 75 store {names: 'w'} options {result_dtype: 13} " + resident +
      "b {resident: 'k' shape {dims: [2, 1]}} grouping {block: 3}");
  seeds.push_back(StreamSeed(two + a + row + "streamed {ahead: true}}",
                             {"b: 'a'", "b: 'b'", "a: 'abcdef'", "a: 'gh'"}));
  AddPutSeeds(seeds);
  AddTableSeeds(seeds);
  return seeds;
}

}  // namespace warpfold::fuzz
