// The calls on resident arrays.

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "client/src/methods/methods.h"
#include "client/src/methods/stripes.h"
#include "client/src/methods/upload.h"
#include "client/src/requests/inputs.h"
#include "client/src/status.h"
#include "client/src/wire/decoding.h"
#include "warpfold/v1/reduction.pb.h"

namespace warpfold::internal {
namespace {

constexpr const char* kPutArray = "/warpfold.v1.ReductionService/PutArray";
constexpr const char* kGetArray = "/warpfold.v1.ReductionService/GetArray";
constexpr const char* kListArrays = "/warpfold.v1.ReductionService/ListArrays";
constexpr const char* kDeleteArray = "/warpfold.v1.ReductionService/DeleteArray";

// How long a failed upload waits for the server to drop its stripes. A server that does not hear of
// it drops them when they have been idle.
constexpr std::chrono::seconds kAbortTimeout(1);

using ArrayUpload = Upload<v1::PutArrayResponse>;

Coroutine<absl::StatusOr<ArrayInfo>> Put(Call& call, const v1::PutArrayRequest& header,
                                         const Input& data, std::span<const uint8_t> valid = {}) {
  ArrayUpload upload(header.SerializeAsString(), data, call.lender(), valid);
  const absl::Status status = co_await call.Stream(kPutArray, upload);
  if (!status.ok()) co_return status;
  co_return DecodeArrayInfo(upload.response().array(), upload.response().instance());
}

ArrayView AsBytes(std::span<const std::byte> bytes) {
  return {DType::kU8, {std::ssize(bytes)}, bytes};
}

// A step may be repeated, since a stripe that is sent again overwrites itself.
Coroutine<absl::Status> PutStripe(Call& call, v1::PutArrayRequest header, const ArrayView& array,
                                  Interval bytes) {
  header.mutable_header()->mutable_stripe()->set_offset(bytes.start);
  ArrayUpload upload(header.SerializeAsString(),
                     AsBytes(array.bytes().subspan(bytes.start, bytes.size())), call.lender());
  co_return co_await call.Stream(kPutArray, upload);
}

// It never fails, so that one connection's failure does not stop the others' aborts.
Coroutine<absl::Status> AbortStripes(Call& call, v1::PutArrayRequest header) {
  header.mutable_header()->mutable_stripe()->mutable_abort();
  ArrayUpload upload(header.SerializeAsString(), AsBytes({}), call.lender());
  (co_await call.Stream(kPutArray, upload)).IgnoreError();
  co_return absl::OkStatus();
}

Coroutine<absl::StatusOr<ArrayInfo>> PutStriped(Call& call, v1::PutArrayRequest header,
                                                const ArrayView& array, int count) {
  v1::Stripe& stripe = *header.mutable_header()->mutable_stripe();
  stripe.set_upload(RandomId());
  absl::Status status = RunStripes(call, count, [&](Call& part, int index) {
    return PutStripe(part, header, array, StripeOf(std::ssize(array.bytes()), index, count));
  });
  if (status.ok()) {
    stripe.mutable_commit();
    const Input nothing = AsBytes({});
    absl::StatusOr<ArrayInfo> info = co_await Put(call, header, nothing);
    if (info.ok()) co_return info;
    status = info.status();
  }
  if (IsDenial(status)) co_return status;  // An abort would be denied too.
  // On every connection, since a load balancer may have led them to different servers.
  const CallOptions brief = {.timeout = kAbortTimeout, .metadata = call.metadata()};
  Call abort(call.connection(), call.queue(), brief, Call::Clock::now());
  RunStripes(abort, count, [&](Call& part, int /*index*/) {
    return AbortStripes(part, header);
  }).IgnoreError();
  co_return status;
}

// One GetArray call.
class Download final : public Conversation {
 public:
  Download(Call& call, std::string_view name, Sink* sink) : call_(&call), sink_(sink) {
    request_.set_name(std::string(name));
    request_.set_info_only(sink == nullptr);
  }

  grpc::ByteBuffer Header() override { return ToMessage(request_.SerializeAsString()); }

  absl::Status Receive(grpc::ByteBuffer& message) override {
    WARPFOLD_RETURN_IF_ERROR(Parse(message, response_));
    if (!info_) {
      WARPFOLD_ASSIGN_OR_RETURN(info_, DecodeArrayInfo(response_.array(), response_.instance()));
      if (sink_ == nullptr) return absl::OkStatus();
      left_ = info_->bytes;
      unmarked_ = info_->nulls > 0 ? left_ / static_cast<int64_t>(SizeOf(info_->dtype)) : 0;
      call_->SetTotalBytes(left_);
      WARPFOLD_RETURN_IF_ERROR(sink_->Begin(*info_));
    }
    if (!response_.valid().empty() && sink_ != nullptr) {
      unmarked_ -= std::ssize(response_.valid());
      if (unmarked_ < 0) return Malformed("an array's validity overflows its shape");
      WARPFOLD_RETURN_IF_ERROR(sink_->WriteValidity(std::as_bytes(std::span(response_.valid()))));
    }
    const std::span data = std::as_bytes(std::span(response_.data()));
    if (data.empty()) return absl::OkStatus();
    if (std::ssize(data) > left_) return Malformed("an array overflows its shape");
    left_ -= std::ssize(data);
    WARPFOLD_RETURN_IF_ERROR(sink_->Write(data));
    call_->ReportSent(std::ssize(data));
    return absl::OkStatus();
  }

  // The array may have been replaced since, so the rest cannot be fetched later.
  bool Restart() override { return !begun(); }

  bool begun() const { return info_.has_value(); }

  absl::StatusOr<ArrayInfo> Finish() && {
    if (!info_ || left_ > 0 || unmarked_ > 0) return Malformed("an array does not fill its shape");
    return *std::move(info_);
  }

 private:
  Call* call_;
  Sink* sink_;
  v1::GetArrayRequest request_;
  v1::GetArrayResponse response_;
  std::optional<ArrayInfo> info_;
  int64_t left_ = 0;
  int64_t unmarked_ = 0;  // The bytes of validity that are yet to come.
};

absl::StatusOr<v1::PutArrayRequest> PutHeader(std::string_view name, const Input& array,
                                              const PutOptions& options) {
  WARPFOLD_RETURN_IF_ERROR(ValidateName(name));
  WARPFOLD_RETURN_IF_ERROR(ValidateInput("the array", array));
  WARPFOLD_RETURN_IF_ERROR(ValidateTimeToLive(options.ttl));
  v1::PutArrayRequest request;
  v1::PutArrayRequest::Header& header = *request.mutable_header();
  header.set_name(std::string(name));
  header.set_ttl_seconds(options.ttl.count());
  Describe(array, *header.mutable_array());
  if (IsLocal(array)) header.mutable_array()->mutable_streamed();
  return request;
}

// Adds a page to `list`, and returns the token of the next.
absl::StatusOr<std::string> AddPage(grpc::ByteBuffer& message, ArrayList& list) {
  v1::ListArraysResponse page;
  WARPFOLD_RETURN_IF_ERROR(Parse(message, page));
  if (!list.instance.empty() && list.instance != page.instance()) {
    return absl::AbortedError(fmt::format("the list began on instance {}, but went on on {}",
                                          list.instance, page.instance()));
  }
  list.instance = page.instance();
  list.used_bytes = page.used_bytes();
  for (const v1::ArrayInfo& array : page.arrays()) {
    WARPFOLD_ASSIGN_OR_RETURN(list.arrays.emplace_back(), DecodeArrayInfo(array, page.instance()));
  }
  for (const v1::TableInfo& table : page.tables()) {
    list.tables.push_back(DecodeTableInfo(table, page.instance()));
  }
  return page.next_page_token();
}

}  // namespace

Coroutine<absl::StatusOr<ArrayInfo>> PutArray(Call& call, std::string_view name, const Input& array,
                                              const PutOptions& options) {
  const absl::StatusOr<v1::PutArrayRequest> header = PutHeader(name, array, options);
  if (!header.ok()) co_return header.status();
  const std::optional<int64_t> bytes = DataBytes(array);
  call.SetTotalBytes(bytes ? std::optional(*bytes + std::ssize(options.valid)) : std::nullopt);
  Connection& connection = call.connection();
  const ArrayView* view = array.view();
  const int stripes = view != nullptr && options.valid.empty()
                          ? CountStripes(connection.options(), std::ssize(view->bytes()))
                          : 1;
  absl::StatusOr<ArrayInfo> info;
  if (stripes > 1) {
    Coroutine<absl::StatusOr<ArrayInfo>> striped = PutStriped(call, *header, *view, stripes);
    info = co_await std::move(striped);
  }
  if (stripes == 1 || DeservesOneConnection(info.status(), connection.options().retry)) {
    call.RevertSent(0);
    info = co_await Put(call, *header, array, options.valid);
  }
  if (info.ok()) connection.NoteHolder(info->instance);
  if (info.ok() || array.resident() == nullptr) co_return info;
  co_return connection.ExplainUnknownName(info.status());
}

Coroutine<absl::StatusOr<ArrayInfo>> GetArray(Call& call, std::string_view name, Sink* sink) {
  absl::Status status = ValidateName(name);
  if (!status.ok()) co_return status;
  Download download(call, name, sink);
  status = co_await call.Stream(kGetArray, download);
  if (status.ok()) co_return std::move(download).Finish();
  co_return download.begun() ? status : call.connection().ExplainUnknownName(status);
}

Coroutine<absl::StatusOr<ArrayList>> ListArrays(Call& call, std::string_view prefix) {
  const absl::Status valid = ValidateText("the prefix", prefix);
  if (!valid.ok()) co_return valid;
  ArrayList list;
  v1::ListArraysRequest request;
  request.set_prefix(std::string(prefix));
  while (true) {
    const std::string encoded = request.SerializeAsString();
    grpc::ByteBuffer response;
    const absl::Status status = co_await call.UnaryWithRetries(kListArrays, encoded, response);
    if (!status.ok()) co_return status;
    const absl::StatusOr<std::string> token = AddPage(response, list);
    if (!token.ok()) co_return token.status();
    if (token->empty()) co_return list;
    if (*token == request.page_token()) co_return Malformed("its list of arrays does not advance");
    request.set_page_token(*token);
  }
}

// It is not retried: after a lost reply, a second attempt would report the name as unknown.
Coroutine<absl::Status> DeleteArray(Call& call, std::string_view name) {
  absl::Status status = ValidateName(name);
  if (!status.ok()) co_return status;
  v1::DeleteArrayRequest request;
  request.set_name(std::string(name));
  grpc::ByteBuffer message = ToMessage(request.SerializeAsString());
  grpc::ByteBuffer response;
  status = co_await call.Unary(kDeleteArray, message, response, call.lender());
  co_return call.connection().ExplainUnknownName(status);
}

}  // namespace warpfold::internal
