#include "client/src/methods.h"

#include <optional>
#include <utility>
#include <vector>

#include "client/src/chunker.h"
#include "client/src/grouping.h"
#include "client/src/inputs.h"
#include "client/src/status.h"
#include "client/src/wire.h"

namespace warpfold::internal {
namespace {

constexpr const char* kReduce = "/warpfold.v1.ReductionService/Reduce";
constexpr const char* kReduceBatch = "/warpfold.v1.ReductionService/ReduceBatch";
constexpr const char* kReduceStream = "/warpfold.v1.ReductionService/ReduceStream";
constexpr const char* kGetServerInfo = "/warpfold.v1.ReductionService/GetServerInfo";
constexpr const char* kHealthCheck = "/grpc.health.v1.Health/Check";

// The most that the results of one ReduceBatch call may take. The rest of the message is for
// errors.
constexpr int64_t kMaxBatchResultBytes = kMessageLimit / 2;

bool IsSmall(std::optional<int64_t> data_bytes) { return data_bytes && *data_bytes <= kChunkBytes; }

bool FitsOneMessage(const Request& request, const Shape& result_shape) {
  return IsSmall(DataBytes(request)) && IsSmall(ResultBytes(request.ops, result_shape));
}

// The shape of a request's results, if it should be started at all.
absl::StatusOr<Shape> Admit(const Call& call, const Request& request) {
  WARPFOLD_TRY(Validate(request));
  WARPFOLD_TRY(call.Interruption());
  return ResultShape(request, [&call] { return call.Interruption(); });
}

// Calls a unary method, with retries. The request is `encoded`, or an empty message if that is
// null.
Task<absl::Status> CallUnary(Call& call, const char* method, const EncodedRequest* encoded,
                             grpc::ByteBuffer& response) {
  grpc::ByteBuffer request;
  const std::function attempt = [&] {
    MessageBuilder message(call.lender());
    if (encoded != nullptr) encoded->AppendTo(message);
    request = std::move(message).Finish();
    return call.Unary(method, request, response);
  };
  Task<absl::Status> attempts = call.WithRetries(attempt);
  co_return co_await std::move(attempts);
}

Task<absl::StatusOr<Reply>> ReduceUnary(Call& call, const Request& request,
                                        const Shape& result_shape) {
  const absl::StatusOr<LoadedRequest> loaded = LoadedRequest::Load(request, result_shape);
  if (!loaded.ok()) co_return loaded.status();
  grpc::ByteBuffer response;
  const absl::Status status = co_await CallUnary(call, kReduce, &loaded->encoded(), response);
  if (!status.ok()) co_return status;
  call.ReportSent(loaded->encoded().data_bytes());
  co_return CheckAnswers(DecodeReply(response), request.ops, result_shape);
}

Task<absl::StatusOr<Reply>> ReduceStreamed(Call& call, const Request& request,
                                           const Shape& result_shape) {
  const EncodedRequest encoded(request, result_shape, EncodedRequest::Data::kStreamed);
  Chunker chunker(request, call.lender());
  grpc::ByteBuffer header;
  StreamDecoder decoder;
  const std::function attempt = [&] {
    MessageBuilder message(call.lender());
    encoded.AppendToStream(message);
    header = std::move(message).Finish();
    decoder = StreamDecoder();
    return call.Stream(kReduceStream, header, chunker, decoder);
  };
  Task<absl::Status> attempts = call.WithRetries(attempt, [&] { return chunker.Rewind(); });
  const absl::Status status = co_await std::move(attempts);
  if (!status.ok()) co_return status;
  co_return CheckAnswers(std::move(decoder).Finish(), request.ops, result_shape);
}

// The small requests that share one ReduceBatch message.
class Pack {
 public:
  bool empty() const { return items_.empty(); }

  // A request that fits one message.
  struct Item {
    int64_t result_bytes() const { return ResultBytes(ops, result_shape).value_or(0); }

    LoadedRequest request;
    std::span<const Op> ops;
    Shape result_shape;
    // Where Send() will write the outcome.
    absl::StatusOr<Reply>* reply;
  };

  bool HasRoomFor(const Item& item) const {
    return items_.size() < kMaxBatchRequests &&
           bytes_ + item.request.encoded().field_size() < kMessageLimit &&
           result_bytes_ + item.result_bytes() <= kMaxBatchResultBytes;
  }

  void Add(Item item) {
    bytes_ += item.request.encoded().field_size();
    result_bytes_ += item.result_bytes();
    items_.push_back(std::move(item));
  }

  // Gives every request its outcome, and leaves the pack empty.
  Task<absl::Status> Send(Call& call) {
    Task<absl::Status> attempts = call.WithRetries([this, &call] { return Attempt(call); });
    const absl::Status status = co_await std::move(attempts);
    for (const Item& item : items_) *item.reply = status;
    items_.clear();
    bytes_ = 0;
    result_bytes_ = 0;
    co_return status;
  }

 private:
  // Keeps only the requests that are still without an outcome. Fails if there are any.
  Task<absl::Status> Attempt(Call& call) {
    MessageBuilder message(call.lender());
    for (const Item& item : items_) item.request.encoded().AppendToBatch(message);
    grpc::ByteBuffer request = std::move(message).Finish();
    grpc::ByteBuffer response;
    const absl::Status status = co_await call.Unary(kReduceBatch, request, response);
    co_return status.ok() ? Settle(call, response) : status;
  }

  absl::Status Settle(Call& call, grpc::ByteBuffer& response) {
    WARPFOLD_TRY_ASSIGN(BatchReply replies, DecodeBatchReply(response, items_.size()));
    absl::Status unavailable;
    std::vector<Item> again;
    int64_t settled_bytes = 0;
    for (size_t i = 0; i < items_.size(); ++i) {
      if (absl::IsUnavailable(replies[i].status())) {
        unavailable = replies[i].status();
        again.push_back(std::move(items_[i]));
      } else {
        settled_bytes += items_[i].request.encoded().data_bytes();
        *items_[i].reply =
            CheckAnswers(std::move(replies[i]), items_[i].ops, items_[i].result_shape);
      }
    }
    items_ = std::move(again);
    call.ReportSent(settled_bytes);
    return unavailable;
  }

  std::vector<Item> items_;
  size_t bytes_ = 0;
  int64_t result_bytes_ = 0;
};

std::optional<int64_t> TotalBytes(std::span<const Request> requests) {
  int64_t total = 0;
  for (const Request& request : requests) {
    const std::optional<int64_t> bytes = DataBytes(request);
    if (!bytes || __builtin_add_overflow(total, *bytes, &total)) return std::nullopt;
  }
  return total;
}

}  // namespace

bool MayBlock(const Request& request) {
  if (HasSource(request)) return true;
  const Input* keys = KeysToScan(request);
  return keys != nullptr && !IsSmall(std::ssize(keys->view()->bytes()));
}

Task<absl::StatusOr<Reply>> Reduce(Call& call, const Request& request) {
  const absl::StatusOr<Shape> shape = Admit(call, request);
  if (!shape.ok()) co_return shape.status();
  call.SetTotalBytes(DataBytes(request));
  if (FitsOneMessage(request, *shape)) co_return co_await ReduceUnary(call, request, *shape);
  co_return co_await ReduceStreamed(call, request, *shape);
}

Task<BatchReply> ReduceBatch(Call& call, std::span<const Request> requests) {
  call.SetTotalBytes(TotalBytes(requests));
  BatchReply replies(requests.size());
  Pack pack;
  for (size_t i = 0; i < requests.size(); ++i) {
    const Request& request = requests[i];
    absl::StatusOr<Shape> shape = Admit(call, request);
    if (!shape.ok()) {
      replies[i] = shape.status();
      continue;
    }
    if (!FitsOneMessage(request, *shape)) {
      replies[i] = co_await ReduceStreamed(call, request, *shape);
      continue;
    }
    absl::StatusOr<LoadedRequest> loaded = LoadedRequest::Load(request, *shape);
    if (!loaded.ok()) {
      replies[i] = loaded.status();
      continue;
    }
    Pack::Item item = {*std::move(loaded), request.ops, *std::move(shape), &replies[i]};
    if (!pack.empty() && !pack.HasRoomFor(item)) (co_await pack.Send(call)).IgnoreError();
    pack.Add(std::move(item));
  }
  if (!pack.empty()) (co_await pack.Send(call)).IgnoreError();
  co_return replies;
}

Task<absl::StatusOr<ServerInfo>> GetServerInfo(Call& call) {
  grpc::ByteBuffer response;
  const absl::Status status = co_await CallUnary(call, kGetServerInfo, nullptr, response);
  if (!status.ok()) co_return status;
  co_return DecodeServerInfo(response);
}

Task<absl::Status> CheckHealth(Call& call) {
  // The empty request asks about the server as a whole.
  grpc::ByteBuffer response;
  const absl::Status status = co_await CallUnary(call, kHealthCheck, nullptr, response);
  if (!status.ok()) co_return status;
  const absl::StatusOr<bool> serving = DecodeHealth(response);
  if (!serving.ok()) co_return serving.status();
  co_return *serving ? absl::OkStatus() : absl::UnavailableError("the server is not serving");
}

}  // namespace warpfold::internal
