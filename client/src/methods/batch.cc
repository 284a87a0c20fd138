// Packs the small requests of a batch into ReduceBatch calls.

#include <algorithm>
#include <deque>
#include <memory>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "client/src/methods/methods.h"
#include "client/src/requests/inputs.h"
#include "client/src/requests/row_range.h"
#include "client/src/status.h"
#include "client/src/wire/chunker.h"
#include "client/src/wire/decoding.h"
#include "client/src/wire/encoding.h"

namespace warpfold::internal {
namespace {

constexpr const char* kReduceBatch = "/warpfold.v1.ReductionService/ReduceBatch";

// The most that the outputs of one ReduceBatch call may take. The rest of the message is for
// errors.
constexpr int64_t kMaxOutputBytes = kMessageLimit / 2;

// A long batch goes in several calls at once, so that encoding, sending and computing overlap.
constexpr size_t kMaxPackBytes = kChunkBytes;
constexpr size_t kMaxPacksInFlight = 4;

// The small requests that share one ReduceBatch message.
class Pack {
 public:
  // A request that fits one message.
  struct Item {
    LoadedRequest loaded;
    const Request* request;
    Outline outline;
    int64_t output_bytes;
    // Where Send() will write the outcome.
    absl::StatusOr<Reply>* reply;
  };

  explicit Pack(Call& call) : call_(&call) {}

  bool empty() const { return items_.empty(); }

  // Whether the server needs little memory for it, beyond its message.
  bool IsLight() const {
    const auto is_local = [](const Input* input) { return input->view() || input->source(); };
    return std::ranges::all_of(items_, [&](const Item& item) {
      return std::holds_alternative<std::monostate>(item.request->grouping) &&
             std::ranges::all_of(InputsOf(*item.request), is_local);
    });
  }

  bool HasRoomFor(const Item& item) const {
    return items_.empty() || (items_.size() < call_->connection().max_batch_requests() &&
                              bytes_ + item.loaded.encoded().field_size() <= kMaxPackBytes &&
                              output_bytes_ + item.output_bytes <= kMaxOutputBytes);
  }

  void Add(Item item) {
    bytes_ += item.loaded.encoded().field_size();
    output_bytes_ += item.output_bytes;
    items_.push_back(std::move(item));
  }

  // Gives every request its outcome, and leaves the pack empty. Its result means nothing.
  Coroutine<bool> Send() {
    if (items_.empty()) co_return true;
    Coroutine<absl::Status> attempts = call_->WithRetries([this] { return Attempt(); });
    const absl::Status status = co_await std::move(attempts);
    bool too_many = false;
    if (absl::IsResourceExhausted(status)) too_many = co_await LearnLowerLimit();
    std::vector<Item> left = std::exchange(items_, {});
    bytes_ = 0;
    output_bytes_ = 0;
    for (Item& item : left) {
      if (!too_many) {
        *item.reply = status;
        continue;
      }
      if (!HasRoomFor(item)) co_await Send();
      Add(std::move(item));
    }
    co_return co_await Send();
  }

 private:
  // Whether the server takes fewer requests in a call than the pack has. Asking only after a
  // refusal spares every other batch a round trip.
  Coroutine<bool> LearnLowerLimit() {
    const absl::StatusOr<ServerInfo> info = co_await GetServerInfo(*call_);
    const int64_t limit = info.ok() ? info->limits.max_batch_requests : 0;
    if (limit < 1 || limit >= std::ssize(items_)) co_return false;
    call_->connection().set_max_batch_requests(limit);
    co_return true;
  }

  // Keeps only the requests that are still without an outcome. Fails if there are any.
  Coroutine<absl::Status> Attempt() {
    MessageBuilder message(lender_);
    for (const Item& item : items_) item.loaded.encoded().AppendToBatch(message);
    grpc::ByteBuffer request = std::move(message).Finish();
    grpc::ByteBuffer response;
    const absl::Status status = co_await call_->Unary(kReduceBatch, request, response, lender_);
    co_return status.ok() ? Settle(response) : status;
  }

  absl::Status Settle(grpc::ByteBuffer& response) {
    WARPFOLD_ASSIGN_OR_RETURN(BatchReply replies, DecodeBatchReply(response, items_.size()));
    absl::Status unavailable;
    std::vector<Item> again;
    int64_t settled_bytes = 0;
    for (size_t i = 0; i < items_.size(); ++i) {
      Item& item = items_[i];
      if (absl::IsUnavailable(replies[i].status())) {
        unavailable = replies[i].status();
        again.push_back(std::move(item));
      } else {
        settled_bytes += item.loaded.encoded().data_bytes();
        *item.reply = Conclude(*call_, *item.request,
                               CheckAnswers(std::move(replies[i]), *item.request, item.outline));
      }
    }
    items_ = std::move(again);
    call_->ReportSent(settled_bytes);
    return unavailable;
  }

  Call* call_;
  Lender lender_;
  std::vector<Item> items_;
  size_t bytes_ = 0;
  int64_t output_bytes_ = 0;
};

// Fills one pack while others are on their way. It must be drained before it is destroyed. The
// results of its coroutines mean nothing.
class Pipeline {
 public:
  explicit Pipeline(Call& call) : call_(&call), filling_(std::make_unique<Pack>(call)) {}

  Pack& filling() { return *filling_; }

  // Sends the pack that was being filled, and begins another.
  Coroutine<bool> Dispatch() {
    if (filling_->empty()) co_return true;
    // Requests of one batch should not have to compete for the server's memory.
    const bool light = filling_->IsLight();
    co_await Drain(light ? kMaxPacksInFlight - 1 : 0);
    Coroutine<bool> sending = filling_->Send();
    sending.Start();
    flights_.push_back(
        {std::exchange(filling_, std::make_unique<Pack>(*call_)), std::move(sending)});
    if (!light) co_await Drain();
    co_return true;
  }

  // Waits until at most `left` packs are on their way.
  Coroutine<bool> Drain(size_t left = 0) {
    for (; flights_.size() > left; flights_.pop_front()) {
      Coroutine<bool> sending = std::move(flights_.front().sending);
      co_await std::move(sending);
    }
    co_return true;
  }

 private:
  struct Flight {
    std::unique_ptr<Pack> pack;
    Coroutine<bool> sending;
  };

  Call* call_;
  std::unique_ptr<Pack> filling_;
  std::deque<Flight> flights_;
};

std::optional<int64_t> TotalBytes(std::span<const Request> requests) {
  int64_t total = 0;
  for (const Request& request : requests) {
    std::optional<int64_t> bytes = DataBytes(request);
    if (request.rows && Validate(request).ok()) {
      bytes = DataBytes(ApplyRows(request).value_or(request));
    }
    if (!bytes || __builtin_add_overflow(total, *bytes, &total)) return std::nullopt;
  }
  return total;
}

}  // namespace

Coroutine<BatchReply> ReduceBatch(Call& call, std::span<const Request> requests) {
  call.SetTotalBytes(TotalBytes(requests));
  BatchReply replies(requests.size());
  Pipeline pipeline(call);
  for (size_t i = 0; i < requests.size(); ++i) {
    const Request& request = requests[i];
    absl::StatusOr<Admitted> admitted = Admit(call, request);
    if (!admitted.ok()) {
      replies[i] = admitted.status();
      continue;
    }
    if (!FitsOneMessage(*admitted) || !MayRepeat(request)) {
      co_await pipeline.Drain();
      absl::StatusOr<Reply> reply = co_await ReduceAlone(call, *admitted);
      replies[i] = Conclude(call, request, std::move(reply));
      continue;
    }
    Outline& outline = admitted->outline;
    absl::StatusOr<LoadedRequest> loaded = LoadedRequest::Load(admitted->request(), outline.groups);
    if (!loaded.ok()) {
      replies[i] = loaded.status();
      continue;
    }
    const int64_t output_bytes = OutputBytes(request, outline).value_or(0);
    Pack::Item item = {*std::move(loaded), &request, std::move(outline), output_bytes, &replies[i]};
    if (!pipeline.filling().HasRoomFor(item)) co_await pipeline.Dispatch();
    pipeline.filling().Add(std::move(item));
  }
  co_await pipeline.Dispatch();
  co_await pipeline.Drain();
  co_return replies;
}

}  // namespace warpfold::internal
