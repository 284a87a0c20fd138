// Fuzzes the way of a request: bytes, protobuf, the engine, the CPU back end, and the reply. Every
// call must end once, with results or a refusal, and return its memory. A request that is answered
// in one message must get the same bits when its array is streamed, and a state must merge.

#include <google/protobuf/text_format.h>

#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <fstream>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "kernels/core/status_macros.h"
#include "kernels/cpu/cpu_backend.h"
#include "server/engine/array_runs.h"
#include "server/engine/inline_job.h"
#include "server/engine/merge_run.h"
#include "server/engine/stream_job.h"
#include "server/log.h"
#include "server/rpc/codec.h"
#include "tests/fuzz/target.h"

namespace warpfold::fuzz {
namespace {

// The first byte of an input says what the rest is.
enum Form : char {
  kUnary,
  kBatch,
  kStream,  // Messages, each after a byte that holds its length.
  kPuts,    // The same, of PutArray.
};

// Small, so that no input takes long. Segments of unknown length need 16 MiB of scratch memory.
constexpr int64_t kMemoryBytes = 20 << 20;
constexpr engine::RequestLimits kLimits = {.max_groups = 4096};
constexpr int64_t kReplyBytes = 64 << 10;

// A data root with one file, "f", for as long as the process runs.
class Root {
 public:
  Root() {
    Require(mkdtemp(path_.data()) != nullptr, "a temporary folder can be made");
    std::ofstream(path_ + "/f") << std::string("\1\0\2\0\0\0\1\0", 8);
  }
  ~Root() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "warpfold-fuzz-XXXXXX";
};

// Lives until the process ends, as its threads do. Its slices are tiny, so that they get used.
engine::Engine& Engine() {
  static const Root root;
  static core::Backend* const backend = cpu::NewBackend({.threads = 1}).release();
  static engine::Engine* const engine =
      engine::Engine::Start(*backend, {.lanes = 3,
                                       .slices = {.outside_bytes = 64, .resident_bytes = 16},
                                       .memory_bytes = kMemoryBytes,
                                       .store = {.bytes = 1 << 20, .max_arrays = 16},
                                       .data_roots = {root.path()}})
          .value()
          .release();
  return *engine;
}

// Hands events from the lanes to the thread that plays the network.
template <typename T>
class Mailbox {
 public:
  void Put(T item) {
    const std::lock_guard lock(mutex_);
    items_.push_back(std::move(item));
    filled_.notify_one();
  }

  T Take() {
    std::unique_lock lock(mutex_);
    filled_.wait(lock, [this] { return !items_.empty(); });
    T item = std::move(items_.front());
    items_.pop_front();
    return item;
  }

 private:
  std::mutex mutex_;
  std::condition_variable filled_;
  std::deque<T> items_;
};

bool Accepted(const absl::Status& status) {
  Require(status.ok() || (engine::IsRefusal(status) && !absl::IsUnavailable(status) &&
                          !absl::IsAborted(status)),
          "a refusal blames the request: " + status.ToString());
  Require(status.ok() || !status.message().empty(), "a refusal has a reason");
  return status.ok();
}

// The values or the state of a call, however they were cut into pieces.
struct Answer {
  void Add(const engine::Reply& piece) {
    v1::ReduceResponse response;
    rpc::Encode(piece, response);
    for (const engine::Result& result : piece.results) {
      Require(result.verdicts.size() == result.values.size(), "each value has a verdict");
      bits.insert(bits.end(), result.values.begin(), result.values.end());
    }
    bytes += piece.bytes;
  }

  bool operator==(const Answer&) const = default;

  std::vector<uint64_t> bits;
  std::string bytes;
};

class InlineCall final : private engine::InlineJob::Caller {
 public:
  std::vector<engine::Outcome> Run(const v1::ReduceBatchRequest& batch) {
    for (const v1::ReduceRequest& request : batch.requests())
      job_.Add(rpc::Decode(request, kLimits));
    job_.Start();
    std::vector<engine::Outcome> outcomes = done_.Take();
    Require(std::ssize(outcomes) == batch.requests_size(), "each request has an outcome");
    return outcomes;
  }

 private:
  bool Cancelled() const override { return false; }

  void Complete(absl::StatusOr<std::vector<engine::Outcome>> outcomes,
                const engine::Execution& /*execution*/) override {
    Require(outcomes.ok(), "a bad request fails alone: " + outcomes.status().ToString());
    done_.Put(*std::move(outcomes));
  }

  Mailbox<std::vector<engine::Outcome>> done_;
  engine::InlineJob job_{Engine(), *this, kReplyBytes};
};

class StreamCall final : private engine::StreamJob::Caller {
 public:
  // A chunk that is absent stands for a message that is none.
  template <typename Start>
  absl::StatusOr<Answer> Run(Start start,
                             std::span<const std::optional<engine::Chunk>> chunks = {}) {
    job_.Start(std::move(start));
    for (Event event{}; (event = events_.Take()) != Event::kComplete;) {
      if (event == Event::kWrite) {
        // A small request may ask for any amount of results. This caller takes a few pieces.
        job_.Written(++writes_ < 3 ? absl::OkStatus()
                                   : absl::ResourceExhaustedError("the caller has had enough"));
      } else if (chunks.empty()) {
        job_.End();
      } else {
        const std::optional<engine::Chunk>& chunk = chunks.front();
        chunks = chunks.subspan(1);
        chunk ? job_.Push(*chunk) : job_.Fail(absl::InvalidArgumentError("not a chunk"));
      }
    }
    if (!status_.ok()) return status_;
    return answer_;
  }

 private:
  enum class Event : uint8_t { kRead, kWrite, kComplete };

  bool Cancelled() const override { return false; }
  void Read(int /*slot*/) override { events_.Put(Event::kRead); }
  void Write() override { events_.Put(Event::kWrite); }

  absl::Status Prepare(engine::Reply piece) override {
    answer_.Add(piece);
    return absl::OkStatus();
  }

  void Complete(engine::Outcome outcome, const engine::Execution& /*execution*/) override {
    Require(!std::exchange(complete_, true), "a call ends once");
    status_ = outcome.status();
    if (outcome.ok()) answer_.Add(*outcome);
    events_.Put(Event::kComplete);
  }

  Mailbox<Event> events_;
  int writes_ = 0;
  bool complete_ = false;
  absl::Status status_;
  Answer answer_;
  engine::StreamJob job_{Engine(), *this};
};

using Chunks = std::vector<std::optional<engine::Chunk>>;

engine::Chunk ChunkOf(std::string_view bytes) { return {.a = std::as_bytes(std::span(bytes))}; }

// There is at least a header.
absl::StatusOr<Answer> Reduce(std::span<const v1::ReduceStreamRequest> messages) {
  WARPFOLD_ASSIGN_OR_RETURN(engine::Request request, rpc::Decode(messages[0].header(), kLimits));
  Chunks chunks;
  for (const v1::ReduceStreamRequest& message : messages.subspan(1)) {
    chunks.emplace_back();
    if (message.has_chunk()) chunks.back() = rpc::Decode(message.chunk());
  }
  return StreamCall().Run(std::move(request), chunks);
}

void Remerge(const std::string& state) {
  const absl::StatusOr<Answer> merged = StreamCall().Run(
      NewMergeRun(Engine(), {.keep_state = true, .limits = kLimits}), Chunks{ChunkOf(state)});
  Require(merged.ok() || absl::IsResourceExhausted(merged.status()),
          "a state that was given out merges: " + merged.status().ToString());
}

// The same request, with the packed data of `a` in chunks of 24 bytes.
std::vector<v1::ReduceStreamRequest> AsStream(const v1::ReduceRequest& request) {
  constexpr size_t kChunkBytes = 24;
  std::vector<v1::ReduceStreamRequest> messages(1);
  *messages[0].mutable_header() = request;
  // These need a length that is known from the start.
  const bool closed =
      request.has_partial() || request.rows().start() < 0 || request.rows().stop() < 0;
  const auto& dims = request.a().shape().dims();
  const bool open = !request.a().has_shape() || (!dims.empty() && dims[0] < 0);
  if (!request.a().has_data() || (closed && open)) return messages;
  messages[0].mutable_header()->mutable_a()->mutable_streamed();
  const std::string& data = request.a().data();
  for (size_t at = 0; at < data.size(); at += kChunkBytes) {
    messages.emplace_back().mutable_chunk()->set_a(data.substr(at, kChunkBytes));
  }
  return messages;
}

bool TryInline(const v1::ReduceBatchRequest& batch, bool also_streamed) {
  const std::vector<engine::Outcome> outcomes = InlineCall().Run(batch);
  bool all_accepted = true;
  for (int i = 0; i < batch.requests_size(); ++i) {
    const v1::ReduceRequest& request = batch.requests(i);
    const bool accepted = Accepted(outcomes[i].status());
    all_accepted &= accepted;
    if (!accepted) continue;
    Answer answer;
    answer.Add(*outcomes[i]);
    if (request.has_partial()) Remerge(answer.bytes);
    // A stored result may have replaced an input.
    if (!also_streamed || request.has_store()) continue;
    const absl::StatusOr<Answer> streamed = Reduce(AsStream(request));
    // Groups that span chunks keep state, which may not fit.
    Require(streamed.ok() ? *streamed == answer : absl::IsResourceExhausted(streamed.status()),
            "a stream gives the same bits: " + streamed.status().ToString());
  }
  return all_accepted;
}

// A malformed message becomes an empty one, which is neither a header nor a chunk.
template <typename Message>
std::vector<Message> Split(std::string_view bytes) {
  std::vector<Message> messages;
  while (!bytes.empty()) {
    const std::string part(bytes.substr(1, static_cast<uint8_t>(bytes[0])));
    bytes.remove_prefix(1 + part.size());
    if (!messages.emplace_back().ParseFromString(part)) messages.back().Clear();
  }
  return messages;
}

// Each header begins a call, so that the steps of a striped upload can follow one another.
bool TryPuts(std::span<const v1::PutArrayRequest> messages) {
  // The engine remembers the ids of uploads that have ended, so each input gets ids of its own.
  static int64_t inputs = 0;
  const std::string suffix = std::to_string(inputs++);
  bool all_accepted = true;
  while (!messages.empty()) {
    auto request = rpc::Decode(messages[0].header(), kLimits);
    Chunks chunks;
    for (messages = messages.subspan(1); !messages.empty() && !messages[0].has_header();
         messages = messages.subspan(1)) {
      chunks.emplace_back(ChunkOf(messages[0].data()));
    }
    if (!Accepted(request.status())) return false;
    if (request->stripe) request->stripe->upload += suffix;
    all_accepted &= Accepted(StreamCall().Run(NewPutRun(Engine(), *request), chunks).status());
    Accepted(StreamCall().Run(NewGetRun(Engine(), request->name, false)).status());
  }
  return all_accepted;
}

bool TryForm(char form, const std::string& bytes) {
  if (form == kPuts) return TryPuts(Split<v1::PutArrayRequest>(bytes));
  if (form == kStream) {
    const auto messages = Split<v1::ReduceStreamRequest>(bytes);
    return !messages.empty() && Accepted(Reduce(messages).status());
  }
  v1::ReduceBatchRequest batch;
  if (form == kBatch) return batch.ParseFromString(bytes) && TryInline(batch, false);
  return batch.add_requests()->ParseFromString(bytes) && TryInline(batch, true);
}

// Every input finds the same two arrays, and nothing else: "v" is f16 [2, 2], and "k" is u8 [2].
void FillStore() {
  const auto put = [](const char* name, core::DType dtype, std::vector<int64_t> shape,
                      std::string_view data) {
    const engine::Input input = {.dtype = dtype, .shape = shape, .data = ChunkOf(data).a};
    Require(StreamCall().Run(NewPutRun(Engine(), {.name = name, .array = input})).ok(),
            "a small array can be put");
  };
  put("v", core::DType::kF16, {2, 2}, "a<b<c<d<");
  put("k", core::DType::kU8, {2}, "\2\1");
}

void EmptyStore() {
  engine::ArrayStore& store = Engine().store();
  Engine().uploads().DropIdle({});
  for (const engine::ArrayInfo& array : store.List("", "", SIZE_MAX).arrays) {
    store.Delete(array.name).IgnoreError();  // Its time may just have run out.
  }
  store.Expire();
  Require(store.used_bytes() == 0, "the store's memory has returned");
}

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
  const std::string stripe =
      "header {name: 'x' array {dtype: 3 shape {dims: 2} streamed {}} stripe {upload: 'u' ";
  seeds.push_back(PutSeed({stripe + "offset: 1}}", "data: 'bcd'", stripe + "offset: 0}}",
                           "data: 'ab'", stripe + "commit {}}}"}));
}

}  // namespace

bool Try(std::string_view input) {
  static std::once_flag once;
  std::call_once(once, [] { log::Configure(log::Level::kOff); });  // Protobuf logs bad text.
  FillStore();
  const bool accepted = !input.empty() && TryForm(input[0], std::string(input.substr(1)));
  Require(Engine().budget().used() == 0, "the call's memory has returned");
  EmptyStore();
  return accepted;
}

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
  AddPutSeeds(seeds);
  return seeds;
}

}  // namespace warpfold::fuzz
