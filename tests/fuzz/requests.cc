// Fuzzes the way of a request: bytes, protobuf, the engine, the CPU back end, and the reply. Every
// call must end once, with results or a refusal, and return its memory. A request that is answered
// in one message must get the same bits when its array is streamed.

#include <google/protobuf/text_format.h>

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <utility>

#include "kernels/cpu/cpu_backend.h"
#include "server/engine/inline_job.h"
#include "server/engine/stream_job.h"
#include "server/rpc/codec.h"
#include "tests/fuzz/target.h"

namespace warpfold::fuzz {
namespace {

// The first byte of an input says what the rest is.
enum Form : char {
  kUnary,
  kBatch,
  kStream,  // Messages, each after a byte that holds its length.
};

// Small, so that no input takes long. Segments of unknown length need 16 MiB of scratch memory.
constexpr int64_t kMemoryBytes = 20 << 20;
constexpr engine::RequestLimits kLimits = {.max_groups = 4096};
constexpr int64_t kReplyBytes = 64 << 10;

// Lives until the process ends, as its threads do.
engine::Engine& Engine() {
  static core::Backend* const backend = cpu::NewBackend({.threads = 1}).release();
  static engine::Engine* const engine =
      engine::Engine::Start(*backend, {.lanes = 2, .memory_bytes = kMemoryBytes}).value().release();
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
  Require(status.ok() || absl::IsInvalidArgument(status) || absl::IsOutOfRange(status) ||
              absl::IsResourceExhausted(status),
          "a refusal blames the request: " + status.ToString());
  Require(status.ok() || !status.message().empty(), "a refusal has a reason");
  return status.ok();
}

// The values of a call's results, however they were cut into pieces.
class Answer {
 public:
  void Add(std::span<const engine::Result> piece) {
    v1::ReduceResponse response;
    rpc::Encode(piece, *response.mutable_results());
    for (const engine::Result& result : piece) {
      Require(result.verdicts.size() == result.values.size(), "each value has a verdict");
      bits_.insert(bits_.end(), result.values.begin(), result.values.end());
    }
  }

  bool operator==(const Answer&) const = default;

 private:
  std::vector<uint64_t> bits_;
};

class InlineCall final : private engine::InlineJob::Caller {
 public:
  std::vector<engine::Outcome> Run(const v1::ReduceBatchRequest& batch) {
    for (const v1::ReduceRequest& request : batch.requests())
      job_.Add(rpc::Decode(request, kLimits));
    job_.Start(Engine());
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
  engine::InlineJob job_{*this, kReplyBytes};
};

class StreamCall final : private engine::StreamJob::Caller {
 public:
  // There is at least a header.
  absl::StatusOr<Answer> Run(std::span<const v1::ReduceStreamRequest> messages) {
    job_.Start(rpc::Decode(messages[0].header(), kLimits));
    for (Event event{}; (event = events_.Take()) != Event::kComplete;) {
      if (event == Event::kWrite) {
        // A small request may ask for any amount of results. This caller takes one piece.
        job_.Written(absl::ResourceExhaustedError("the caller has had enough"));
      } else if (messages = messages.subspan(1); messages.empty()) {
        job_.End();
      } else if (messages[0].has_chunk()) {
        job_.Push(rpc::Decode(messages[0].chunk()));
      } else {
        job_.Fail(absl::InvalidArgumentError("not a chunk"));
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

  absl::Status Prepare(std::span<const engine::Result> piece) override {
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
  bool complete_ = false;
  absl::Status status_;
  Answer answer_;
  engine::StreamJob job_{Engine(), *this};
};

// The same request, with the packed data of `a` in chunks of 24 bytes.
std::vector<v1::ReduceStreamRequest> AsStream(const v1::ReduceRequest& request) {
  constexpr size_t kChunkBytes = 24;
  std::vector<v1::ReduceStreamRequest> messages(1);
  *messages[0].mutable_header() = request;
  if (!request.a().has_data()) return messages;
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
    const bool accepted = Accepted(outcomes[i].status());
    all_accepted &= accepted;
    if (!accepted) continue;
    Answer answer;
    answer.Add(*outcomes[i]);
    if (!also_streamed) continue;
    const absl::StatusOr<Answer> streamed = StreamCall().Run(AsStream(batch.requests(i)));
    // Groups that span chunks keep state, which may not fit.
    Require(streamed.ok() ? *streamed == answer : absl::IsResourceExhausted(streamed.status()),
            "a stream gives the same bits: " + streamed.status().ToString());
  }
  return all_accepted;
}

bool TryStream(std::string_view bytes) {
  std::vector<v1::ReduceStreamRequest> messages;
  while (!bytes.empty()) {
    const std::string part(bytes.substr(1, static_cast<uint8_t>(bytes[0])));
    bytes.remove_prefix(1 + part.size());
    // The job hears of a malformed message as of any other that is no chunk.
    if (!messages.emplace_back().ParseFromString(part)) messages.back().Clear();
  }
  return !messages.empty() && Accepted(StreamCall().Run(messages).status());
}

bool TryForm(char form, const std::string& bytes) {
  if (form == kStream) return TryStream(bytes);
  v1::ReduceBatchRequest batch;
  if (form == kBatch) return batch.ParseFromString(bytes) && TryInline(batch, false);
  return batch.add_requests()->ParseFromString(bytes) && TryInline(batch, true);
}

template <typename Message>
std::string Wire(const std::string& text) {
  Message message;
  Require(google::protobuf::TextFormat::ParseFromString(text, &message), "this parses: " + text);
  return message.SerializeAsString();
}

std::string StreamSeed(const std::string& header, const std::vector<std::string>& chunks) {
  std::string seed(1, kStream);
  const auto add = [&seed](const std::string& field, const std::string& text) {
    const std::string message = Wire<v1::ReduceStreamRequest>(field + " {" + text + "}");
    seed += static_cast<char>(message.size()) + message;
  };
  add("header", header);
  for (const std::string& chunk : chunks) add("chunk", chunk);
  return seed;
}

}  // namespace

bool Try(std::string_view input) {
  const bool accepted = !input.empty() && TryForm(input[0], std::string(input.substr(1)));
  Require(Engine().budget().used() == 0, "the call's memory has returned");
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
  return seeds;
}

}  // namespace warpfold::fuzz
