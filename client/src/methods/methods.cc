#include "client/src/methods/methods.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "client/src/methods/stripes.h"
#include "client/src/requests/inputs.h"
#include "client/src/requests/row_range.h"
#include "client/src/status.h"
#include "client/src/wire/chunker.h"
#include "client/src/wire/decoding.h"
#include "client/src/wire/encoding.h"

namespace warpfold::internal {
namespace {

constexpr const char* kReduce = "/warpfold.v1.ReductionService/Reduce";
constexpr const char* kReduceStream = "/warpfold.v1.ReductionService/ReduceStream";
constexpr const char* kMerge = "/warpfold.v1.ReductionService/Merge";
constexpr const char* kGetServerInfo = "/warpfold.v1.ReductionService/GetServerInfo";
constexpr const char* kHealthCheck = "/grpc.health.v1.Health/Check";

bool IsSmall(std::optional<int64_t> data_bytes) { return data_bytes && *data_bytes <= kChunkBytes; }

Coroutine<absl::StatusOr<Reply>> ReduceUnary(Call& call, const Request& request,
                                             const Outline& outline) {
  const absl::StatusOr<LoadedRequest> loaded = LoadedRequest::Load(request, outline.groups);
  if (!loaded.ok()) co_return loaded.status();
  grpc::ByteBuffer message;
  grpc::ByteBuffer response;
  const std::function attempt = [&] {
    MessageBuilder builder(call.lender());
    loaded->encoded().AppendTo(builder);
    message = std::move(builder).Finish();
    return call.Unary(kReduce, message, response, call.lender());
  };
  Coroutine<absl::Status> attempts = call.WithRetries(attempt, [&] { return MayRepeat(request); });
  const absl::Status status = co_await std::move(attempts);
  if (!status.ok()) co_return status;
  call.ReportSent(loaded->encoded().data_bytes());
  co_return CheckAnswers(DecodeReply(response), request, outline);
}

// One ReduceStream call.
class StreamedReduction final : public Conversation {
 public:
  StreamedReduction(const Request& request, const Outline& outline, bool b_ahead, Lender& lender)
      : request_(&request),
        lender_(&lender),
        header_(request, outline.groups,
                b_ahead ? EncodedRequest::Data::kStreamedBAhead : EncodedRequest::Data::kStreamed),
        chunker_(request, lender, b_ahead) {}

  grpc::ByteBuffer Header() override {
    MessageBuilder message(*lender_);
    header_.AppendToStream(message);
    return std::move(message).Finish();
  }

  absl::StatusOr<Data> Next() override {
    WARPFOLD_ASSIGN_OR_RETURN(const Chunk chunk, chunker_.Next());
    return Data{EncodeChunk(chunk, *lender_), chunk.bytes()};
  }

  absl::Status Receive(grpc::ByteBuffer& response) override {
    return decoder_.AddReduceResponse(response);
  }

  bool Restart() override {
    decoder_ = StreamDecoder();
    return MayRepeat(*request_) && chunker_.Rewind();
  }

  absl::StatusOr<Reply> Finish() && { return std::move(decoder_).Finish(); }

 private:
  const Request* request_;
  Lender* lender_;
  EncodedRequest header_;
  Chunker chunker_;
  StreamDecoder decoder_;
};

// Whether a stream must carry `b` ahead of the other arrays, as it does if `b` is repeated.
Coroutine<bool> SendsBAhead(Call& call, const Request& request) {
  if (!request.b || !IsStreamed(*request.b) || !MayBroadcast(request)) co_return false;
  if (ShapeOf(request.a) != nullptr || IsSmall(DataBytes(*request.b))) co_return true;
  // The server holds all of a `b` that comes ahead, so for a large one it pays to ask. If that
  // fails, the reduction will say why.
  const absl::StatusOr<ArrayInfo> a = co_await GetArray(call, request.a.resident()->name, nullptr);
  co_return !a.ok() || a->shape != *ShapeOf(*request.b);
}

// One Merge call.
class Merger final : public Conversation {
 public:
  Merger(std::span<const State> states, const MergeOutput& output, Lender& lender)
      : states_(states), output_(&output), lender_(&lender) {}

  grpc::ByteBuffer Header() override { return EncodeMergeHeader(*output_); }

  // Small states share a message.
  absl::StatusOr<Data> Next() override {
    std::vector<std::span<const std::byte>> pieces;
    int64_t bytes = 0;
    while (bytes < kChunkBytes && index_ < states_.size()) {
      const auto rest = std::as_bytes(std::span(states_[index_])).subspan(offset_);
      const int64_t size = std::min(std::ssize(rest), kChunkBytes - bytes);
      pieces.push_back(rest.first(size));
      bytes += size;
      offset_ += size;
      if (offset_ == states_[index_].size()) {
        ++index_;
        offset_ = 0;
      }
    }
    return Data{EncodeStates(pieces, *lender_), bytes};
  }

  absl::Status Receive(grpc::ByteBuffer& response) override {
    return decoder_.AddMergeResponse(response);
  }

  bool Restart() override {
    decoder_ = StreamDecoder();
    index_ = offset_ = 0;
    return true;
  }

  absl::StatusOr<Reply> Finish() && { return std::move(decoder_).Finish(); }

 private:
  std::span<const State> states_;
  const MergeOutput* output_;
  Lender* lender_;
  size_t index_ = 0;
  size_t offset_ = 0;
  StreamDecoder decoder_;
};

absl::Status ValidateMerge(std::span<const State> states, const MergeOutput& output) {
  if (states.empty()) return Invalid("there is no state to merge");
  // Laid end to end, it would vanish. The server's errors also count states from 1.
  if (const auto empty = std::ranges::find_if(states, &State::empty); empty != states.end()) {
    return Invalid("state {} is empty; a reply has one only if its output is a Partial",
                   empty - states.begin() + 1);
  }
  const auto* store = std::get_if<Store>(&output);
  return store != nullptr ? ValidateStore(*store) : absl::OkStatus();
}

}  // namespace

absl::StatusOr<Admitted> Admit(const Call& call, const Request& request) {
  WARPFOLD_RETURN_IF_ERROR(Validate(request));
  WARPFOLD_RETURN_IF_ERROR(call.Interruption());
  Admitted admitted = {.given = &request};
  if (std::optional<Request> sliced = ApplyRows(request)) {
    admitted.sliced = std::make_unique<Request>(*std::move(sliced));
  }
  WARPFOLD_ASSIGN_OR_RETURN(
      admitted.outline, MakeOutline(admitted.request(), [&call] { return call.Interruption(); }));
  return admitted;
}

bool MayBlock(const Request& request, const ClientOptions& options) {
  if (HasSource(request)) return true;
  if (options.connections > 1 && CountStripes(options, DataBytes(request).value_or(0)) > 1) {
    return true;
  }
  const Input* keys = KeysToScan(request);
  return keys != nullptr && !IsSmall(std::ssize(keys->view()->bytes()));
}

bool FitsOneMessage(const Admitted& admitted) {
  return IsSmall(DataBytes(admitted.request())) &&
         IsSmall(OutputBytes(admitted.request(), admitted.outline));
}

bool MayRepeat(const Request& request) {
  const auto* store = std::get_if<Store>(&request.output);
  return store == nullptr || std::ranges::none_of(InputsOf(request), [store](const Input* input) {
           return input->resident() != nullptr &&
                  std::ranges::count(store->names, input->resident()->name) > 0;
         });
}

absl::StatusOr<Reply> Conclude(Call& call, const Request& request, absl::StatusOr<Reply> reply) {
  const auto is_resident = [](const Input* input) { return input->resident() != nullptr; };
  if (reply.ok()) {
    if (!reply->stored.empty()) call.connection().NoteHolder(reply->execution.instance);
  } else if (std::ranges::any_of(InputsOf(request), is_resident)) {
    return call.connection().ExplainUnknownName(reply.status());
  }
  return reply;
}

Coroutine<absl::StatusOr<Reply>> Reduce(Call& call, const Request& request) {
  const absl::StatusOr<Admitted> admitted = Admit(call, request);
  if (!admitted.ok()) co_return admitted.status();
  call.SetTotalBytes(DataBytes(admitted->request()));
  absl::StatusOr<Reply> reply = co_await ReduceAlone(call, *admitted);
  co_return Conclude(call, request, std::move(reply));
}

Coroutine<absl::StatusOr<Reply>> ReduceAlone(Call& call, const Admitted& admitted) {
  const Request& request = admitted.request();
  const Outline& outline = admitted.outline;
  if (FitsOneMessage(admitted)) co_return co_await ReduceUnary(call, request, outline);
  const ClientOptions& options = call.connection().options();
  const std::vector<Request> stripes = CutIntoStripes(request, outline, options);
  if (!stripes.empty()) {
    const int64_t sent_before = call.sent_bytes();
    absl::StatusOr<Reply> reply = co_await ReduceStriped(call, request, outline, stripes);
    if (!DeservesOneConnection(reply.status(), options.retry)) co_return reply;
    call.RevertSent(sent_before);
  }
  co_return co_await ReduceStreamed(call, request, outline);
}

Coroutine<absl::StatusOr<Reply>> ReduceStreamed(Call& call, const Request& request,
                                                const Outline& outline) {
  const bool b_ahead = co_await SendsBAhead(call, request);
  StreamedReduction reduction(request, outline, b_ahead, call.lender());
  const absl::Status status = co_await call.Stream(kReduceStream, reduction);
  if (!status.ok()) co_return status;
  co_return CheckAnswers(std::move(reduction).Finish(), request, outline);
}

Coroutine<absl::StatusOr<Reply>> Merge(Call& call, std::span<const State> states,
                                       const MergeOutput& output) {
  absl::Status status = ValidateMerge(states, output);
  if (!status.ok()) co_return status;
  int64_t bytes = 0;
  for (const State& state : states) bytes += std::ssize(state);
  call.SetTotalBytes(bytes);
  Merger merger(states, output, call.lender());
  status = co_await call.Stream(kMerge, merger);
  if (!status.ok()) co_return status;
  absl::StatusOr<Reply> reply = CheckAnswers(std::move(merger).Finish(), output);
  if (reply.ok() && !reply->stored.empty()) call.connection().NoteHolder(reply->execution.instance);
  co_return reply;
}

Coroutine<absl::StatusOr<ServerInfo>> GetServerInfo(Call& call) {
  const std::string request;
  grpc::ByteBuffer response;
  const absl::Status status = co_await call.UnaryWithRetries(kGetServerInfo, request, response);
  if (!status.ok()) co_return status;
  co_return DecodeServerInfo(response);
}

Coroutine<absl::Status> CheckHealth(Call& call) {
  const std::string request;  // It asks about the server as a whole.
  grpc::ByteBuffer response;
  const absl::Status status = co_await call.UnaryWithRetries(kHealthCheck, request, response);
  if (!status.ok()) co_return status;
  const absl::StatusOr<bool> serving = DecodeHealth(response);
  if (!serving.ok()) co_return serving.status();
  co_return *serving ? absl::OkStatus() : absl::UnavailableError("the server is not serving");
}

}  // namespace warpfold::internal
