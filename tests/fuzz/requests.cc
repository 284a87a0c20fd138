// Fuzzes the way of a request: bytes, protobuf, the engine, the CPU back end, and the reply. Every
// call must end once, with results or a refusal, and return its memory. A request that is answered
// in one message must get the same bits when its array is streamed, and a state must merge.
// A table that is taken must read back as a stream that is taken too.

#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "kernels/types/status_macros.h"
#include "server/engine/calls/array_jobs.h"
#include "server/engine/calls/merge_job.h"
#include "server/engine/calls/reduce_job.h"
#include "server/engine/tables/table_jobs.h"
#include "server/log.h"
#include "server/rpc/codec.h"
#include "server/rpc/table_codec.h"
#include "tests/fuzz/calls.h"
#include "tests/fuzz/request_forms.h"
#include "tests/fuzz/table_data.h"
#include "tests/fuzz/target.h"

namespace warpfold::fuzz {
namespace {

bool Accepted(const absl::Status& status) {
  // No file changes here, so only a request's own `change_time_ns` can abort it.
  const bool aborted_in_error =
      absl::IsAborted(status) && !absl::EndsWith(status.message(), "since the caller opened it");
  Require(status.ok() ||
              (engine::IsRefusal(status) && !absl::IsUnavailable(status) && !aborted_in_error),
          "a refusal blames the request: " + status.ToString());
  Require(status.ok() || !status.message().empty(), "a refusal has a reason");
  return status.ok();
}

engine::ChunkMessage ChunkOf(std::string_view bytes) {
  return {.a = std::as_bytes(std::span(bytes))};
}

// There is at least a header.
absl::StatusOr<Answer> Reduce(std::span<const v1::ReduceStreamRequest> messages) {
  WARPFOLD_ASSIGN_OR_RETURN(engine::Request request, rpc::Decode(messages[0].header(), kLimits));
  Chunks chunks;
  for (const v1::ReduceStreamRequest& message : messages.subspan(1)) {
    chunks.emplace_back();
    if (message.has_chunk()) chunks.back() = rpc::Decode(message.chunk());
  }
  return CallStream(NewReduceJob(Engine(), std::move(request)), chunks);
}

void Remerge(const std::string& state) {
  const absl::StatusOr<Answer> merged = CallStream(
      NewMergeJob(Engine(), {.keep_state = true, .limits = kLimits}), Chunks{ChunkOf(state)});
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
  const std::vector<absl::StatusOr<engine::Reply>> outcomes = CallInline(batch);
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
      chunks.emplace_back(engine::ChunkMessage{.a = ChunkOf(messages[0].data()).a,
                                               .filter = ChunkOf(messages[0].valid()).a});
    }
    if (!Accepted(request.status())) return false;
    if (request->stripe) request->stripe->upload += suffix;
    all_accepted &= Accepted(CallStream(NewPutJob(Engine(), *request), chunks).status());
    Accepted(CallStream(NewGetJob(Engine(), request->name, false)).status());
  }
  return all_accepted;
}

absl::Status AppendRows(std::string_view stream) {
  const size_t half = stream.size() / 2;
  return CallStream(NewPutTableJob(Engine(), {.name = "t", .append = true}),
                    {ChunkOf(stream.substr(0, half)), ChunkOf(stream.substr(half))})
      .status();
}

bool TryTable(char form, const std::string& bytes) {
  if (form == kParquet) WriteFile("p", bytes);
  const absl::Status put =
      form == kArrow
          ? AppendRows(bytes)
          : CallStream(NewPutTableJob(Engine(), {.name = "t", .parquet_path = "p"})).status();
  if (!Accepted(put)) return false;
  const absl::StatusOr<Answer> copy = CallStream(NewGetTableJob(Engine(), "t", false));
  const absl::Status again = copy.ok() ? AppendRows(copy->bytes) : copy.status();
  Require(again.ok() || absl::IsResourceExhausted(again),
          "a table reads back: " + again.ToString());
  return true;
}

bool TryQuery(const std::string& bytes) {
  static const std::string rows = ArrowSample(false);
  v1::QueryTableRequest message;
  if (!message.ParseFromString(bytes)) return false;
  absl::StatusOr<engine::QueryRequest> request = rpc::Decode(message, kLimits);
  if (!Accepted(request.status())) return false;
  request->table = "t";
  Require(AppendRows(rows).ok(), "a small table can be put");
  const absl::StatusOr<Answer> answer = CallStream(NewQueryJob(Engine(), *request));
  if (!Accepted(answer.status())) return false;
  const absl::StatusOr<Answer> again = CallStream(NewQueryJob(Engine(), *request));
  Require(again.ok() && *again == *answer, "a query gives the same bytes each time");
  return true;
}

bool TryForm(char form, const std::string& bytes) {
  if (form == kArrow || form == kParquet) return TryTable(form, bytes);
  if (form == kQuery) return TryQuery(bytes);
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
  const auto put = [](const char* name, DType dtype, std::vector<int64_t> shape,
                      std::string_view data) {
    const engine::Input input = {
        .dtype = dtype, .shape = shape, .data = std::as_bytes(std::span(data))};
    Require(CallStream(NewPutJob(Engine(), {.name = name, .array = input})).ok(),
            "a small array can be put");
  };
  put("v", DType::kF16, {2, 2}, "a<b<c<d<");
  put("k", DType::kU8, {2}, "\2\1");
}

void EmptyStore() {
  engine::ArrayStore& store = Engine().store();
  Engine().uploads().DropIdle({});
  for (const engine::ArrayInfo& array : store.List("", "", SIZE_MAX).arrays) {
    store.Delete(array.name).IgnoreError();  // Its time may just have run out.
  }
  store.Delete("t").IgnoreError();
  store.Expire();
  Require(store.used_bytes() == 0, "the store's memory has returned");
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

}  // namespace warpfold::fuzz
