#include "client/src/wire.h"

#include <algorithm>
#include <array>
#include <utility>

#include "client/src/inputs.h"
#include "client/src/status.h"
#include "google/protobuf/empty.pb.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/unknown_field_set.h"
#include "grpcpp/support/proto_buffer_reader.h"
#include "warpfold/v1/reduction.pb.h"

namespace warpfold::internal {
namespace {

using google::protobuf::io::CodedOutputStream;

constexpr std::array kInputFields = {int{v1::ReduceRequest::kAFieldNumber},
                                     int{v1::ReduceRequest::kBFieldNumber}};
constexpr std::array kChunkFields = {int{v1::Chunk::kAFieldNumber}, int{v1::Chunk::kBFieldNumber}};

// Below this size, a slice of its own costs more than a copy.
constexpr size_t kMinBorrowedBytes = 2048;

void AppendFieldHeader(std::string& encoded, int number, size_t length) {
  constexpr uint32_t kLengthDelimited = 2;
  std::array<uint8_t, 16> header;
  uint8_t* end = CodedOutputStream::WriteTagToArray(number << 3 | kLengthDelimited, header.data());
  end = CodedOutputStream::WriteVarint64ToArray(length, end);
  encoded.append(reinterpret_cast<const char*>(header.data()), end - header.data());
}

// The size of a field with its header. Its number is below 16, so its tag is one byte.
size_t FieldSize(size_t length) { return 1 + CodedOutputStream::VarintSize64(length) + length; }

std::string EncodeSettings(const Request& request) {
  v1::ReduceRequest message;
  for (const Op op : request.ops) message.add_operations(static_cast<v1::Operation>(op));
  v1::Options& options = *message.mutable_options();
  options.set_nan_policy(static_cast<v1::NanPolicy>(request.options.nan));
  options.set_ddof(request.options.ddof);
  options.set_as_float(request.options.as_float);
  options.set_rtol(request.options.rtol);
  options.set_atol(request.options.atol);
  options.set_equal_nan(request.options.equal_nan);
  return message.SerializeAsString();
}

absl::Status Malformed(std::string_view what) {
  return absl::InternalError(fmt::format("the server's reply is malformed: {}", what));
}

absl::Status Parse(grpc::ByteBuffer& buffer, google::protobuf::MessageLite& message) {
  if (!buffer.Valid()) return Malformed("it has no message");
  grpc::ProtoBufferReader reader(&buffer);
  return message.ParseFromZeroCopyStream(&reader) ? absl::OkStatus()
                                                  : Malformed("it does not parse");
}

template <typename T, typename Repeated>
std::vector<T> ToVector(const Repeated& repeated) {
  return {repeated.begin(), repeated.end()};
}

absl::StatusOr<Result::Storage> DecodeValues(const v1::Result& result) {
  switch (result.dtype()) {
    case v1::DATA_TYPE_F64:
      return ToVector<double>(result.float_values());
    case v1::DATA_TYPE_I64:
      return ToVector<int64_t>(result.int_values());
    case v1::DATA_TYPE_U64:
      return ToVector<uint64_t>(result.uint_values());
    case v1::DATA_TYPE_BOOL:
      return ToVector<uint8_t>(result.bool_values());
    default:
      return Malformed("a result has an unknown type");
  }
}

absl::StatusOr<Reply> DecodeResults(const google::protobuf::RepeatedPtrField<v1::Result>& results,
                                    const v1::Execution& execution) {
  Reply reply = {.execution = {.backend = execution.backend(),
                               .instance = execution.instance(),
                               .batch_size = execution.batch_size(),
                               .queue_seconds = execution.queue_seconds(),
                               .compute_seconds = execution.compute_seconds()}};
  reply.results.reserve(results.size());
  for (const v1::Result& encoded : results) {
    WARPFOLD_TRY_ASSIGN(Result::Storage values, DecodeValues(encoded));
    const Result& result = reply.results.emplace_back(
        static_cast<Op>(encoded.operation()), ToVector<int64_t>(encoded.shape()), std::move(values),
        ToVector<bool>(encoded.valid()));
    const int64_t count = ByteSize(DType::kU8, result.shape()).value_or(-1);
    if (std::cmp_not_equal(result.size(), count) ||
        (encoded.valid_size() != 0 && encoded.valid_size() != count)) {
      return Malformed("a result does not fill its shape");
    }
  }
  return reply;
}

}  // namespace

grpc::Slice Lender::Lend(std::span<const std::byte> bytes) {
  lent_.fetch_add(1, std::memory_order_relaxed);
  const auto give_back = [](void* self) {
    static_cast<Lender*>(self)->lent_.fetch_sub(1, std::memory_order_release);
  };
  // gRPC only reads what it sends.
  return {const_cast<std::byte*>(bytes.data()), bytes.size(), give_back, this};
}

void MessageBuilder::BeginField(int number, size_t length) {
  AppendFieldHeader(tail_, number, length);
}

void MessageBuilder::AppendBorrowed(std::span<const std::byte> bytes) {
  if (bytes.size() >= kMinBorrowedBytes) {
    AppendSlice(lender_->Lend(bytes));
  } else if (!bytes.empty()) {
    tail_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
}

void MessageBuilder::AppendSlice(grpc::Slice slice) {
  FlushTail();
  slices_.push_back(std::move(slice));
}

void MessageBuilder::FlushTail() {
  if (!tail_.empty()) slices_.emplace_back(tail_);
  tail_.clear();
}

grpc::ByteBuffer MessageBuilder::Finish() && {
  FlushTail();
  const std::vector<grpc::Slice> slices = std::move(slices_);
  return {slices.data(), slices.size()};
}

EncodedRequest::EncodedRequest(const Request& request, Data data)
    : settings_(EncodeSettings(request)) {
  for (const Input* input : InputsOf(request)) {
    v1::Input message;
    message.set_dtype(static_cast<v1::DataType>(TypeOf(*input)));
    message.mutable_shape()->mutable_dims()->Add(ShapeOf(*input).begin(), ShapeOf(*input).end());
    if (data == Data::kStreamed) message.mutable_streamed();
    EncodedInput& encoded = inputs_.emplace_back();
    encoded.description = message.SerializeAsString();
    if (data == Data::kInline) {
      encoded.data = input->view()->bytes();
      AppendFieldHeader(encoded.description, v1::Input::kDataFieldNumber, encoded.data.size());
    }
  }
}

size_t EncodedRequest::size() const {
  size_t size = settings_.size();
  for (const EncodedInput& input : inputs_) {
    size += FieldSize(input.description.size() + input.data.size());
  }
  return size;
}

size_t EncodedRequest::field_size() const { return FieldSize(size()); }

int64_t EncodedRequest::data_bytes() const {
  int64_t bytes = 0;
  for (const EncodedInput& input : inputs_) bytes += std::ssize(input.data);
  return bytes;
}

void EncodedRequest::AppendTo(MessageBuilder& message) const {
  message.Append(settings_);
  for (size_t i = 0; i < inputs_.size(); ++i) {
    message.BeginField(kInputFields[i], inputs_[i].description.size() + inputs_[i].data.size());
    message.Append(inputs_[i].description);
    message.AppendBorrowed(inputs_[i].data);
  }
}

void EncodedRequest::AppendToBatch(MessageBuilder& message) const {
  message.BeginField(v1::ReduceBatchRequest::kRequestsFieldNumber, size());
  AppendTo(message);
}

void EncodedRequest::AppendToStream(MessageBuilder& message) const {
  message.BeginField(v1::ReduceStreamRequest::kHeaderFieldNumber, size());
  AppendTo(message);
}

grpc::ByteBuffer EncodeChunk(std::span<const grpc::Slice> slices, Lender& lender) {
  size_t size = 0;
  for (const grpc::Slice& slice : slices) size += FieldSize(slice.size());
  MessageBuilder message(lender);
  message.BeginField(v1::ReduceStreamRequest::kChunkFieldNumber, size);
  for (size_t i = 0; i < slices.size(); ++i) {
    message.BeginField(kChunkFields[i], slices[i].size());
    message.AppendSlice(slices[i]);
  }
  return std::move(message).Finish();
}

absl::StatusOr<Reply> DecodeReply(grpc::ByteBuffer& message) {
  v1::ReduceResponse response;
  WARPFOLD_TRY(Parse(message, response));
  return DecodeResults(response.results(), response.execution());
}

absl::StatusOr<BatchReply> DecodeBatchReply(grpc::ByteBuffer& message, size_t requests) {
  v1::ReduceBatchResponse response;
  WARPFOLD_TRY(Parse(message, response));
  if (std::cmp_not_equal(response.outcomes_size(), requests)) {
    return Malformed("it lacks an outcome for each request");
  }
  BatchReply replies;
  replies.reserve(requests);
  for (const auto& outcome : response.outcomes()) {
    if (outcome.code() == 0) {
      replies.push_back(DecodeResults(outcome.results(), response.execution()));
    } else {
      replies.emplace_back(
          absl::Status(static_cast<absl::StatusCode>(outcome.code()), outcome.message()));
    }
  }
  return replies;
}

absl::StatusOr<Reply> DecodeStreamReply(std::span<grpc::ByteBuffer> messages) {
  v1::ReduceStreamResponse joined;
  for (grpc::ByteBuffer& message : messages) {
    v1::ReduceStreamResponse response;
    WARPFOLD_TRY(Parse(message, response));
    joined.MergeFrom(response);
  }
  return DecodeResults(joined.results(), joined.execution());
}

absl::StatusOr<ServerInfo> DecodeServerInfo(grpc::ByteBuffer& message) {
  v1::GetServerInfoResponse response;
  WARPFOLD_TRY(Parse(message, response));
  const v1::Limits& limits = response.limits();
  ServerInfo info = {.version = response.version(),
                     .instance = response.instance(),
                     .backend = response.backend(),
                     .device = response.device(),
                     .device_memory_bytes = response.device_memory_bytes(),
                     .limits = {.max_message_bytes = limits.max_message_bytes(),
                                .max_batch_requests = limits.max_batch_requests(),
                                .max_rank = limits.max_rank(),
                                .streams = limits.streams(),
                                .pinned_bytes = limits.pinned_bytes()}};
  for (const Op op : AllOps()) {
    if (std::ranges::count(response.operations(), static_cast<int>(op)) > 0) info.ops.push_back(op);
  }
  return info;
}

absl::StatusOr<bool> DecodeHealth(grpc::ByteBuffer& message) {
  // Generated code for the health service would clash with the copy that a program may already
  // link, and the reply has just one field.
  constexpr int kStatusField = 1;
  constexpr uint64_t kServing = 1;
  google::protobuf::Empty response;
  WARPFOLD_TRY(Parse(message, response));
  const auto& fields = response.GetReflection()->GetUnknownFields(response);
  bool serving = false;
  for (int i = 0; i < fields.field_count(); ++i) {
    const auto& field = fields.field(i);
    if (field.number() == kStatusField &&
        field.type() == google::protobuf::UnknownField::TYPE_VARINT) {
      serving = field.varint() == kServing;
    }
  }
  return serving;
}

absl::StatusOr<Reply> CheckAnswers(absl::StatusOr<Reply> reply, std::span<const Op> ops) {
  if (reply.ok() && !std::ranges::equal(reply->results, ops, {}, &Result::op)) {
    return Malformed("its results are not those asked for");
  }
  return reply;
}

}  // namespace warpfold::internal
