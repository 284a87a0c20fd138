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
  if (const auto* by = std::get_if<ByAxes>(&request.grouping)) {
    message.mutable_grouping()->mutable_axes()->mutable_axes()->Add(by->axes.begin(),
                                                                    by->axes.end());
  }
  if (const auto* by = std::get_if<ByBlock>(&request.grouping)) {
    message.mutable_grouping()->set_block(by->size);
  }
  return message.SerializeAsString();
}

absl::Status Parse(grpc::ByteBuffer& buffer, google::protobuf::MessageLite& message) {
  if (!buffer.Valid()) return Malformed("it has no message");
  grpc::ProtoBufferReader reader(&buffer);
  return message.ParseFromZeroCopyStream(&reader) ? absl::OkStatus()
                                                  : Malformed("it does not parse");
}

Execution DecodeExecution(const v1::Execution& execution) {
  return {.backend = execution.backend(),
          .instance = execution.instance(),
          .batch_size = execution.batch_size(),
          .queue_seconds = execution.queue_seconds(),
          .compute_seconds = execution.compute_seconds()};
}

absl::StatusOr<Reply> DecodeResults(const google::protobuf::RepeatedPtrField<v1::Result>& results,
                                    const v1::Execution& execution) {
  Joiner joiner;
  for (const v1::Result& result : results) WARPFOLD_TRY(joiner.Add(result));
  Reply reply = {.execution = DecodeExecution(execution)};
  WARPFOLD_TRY_ASSIGN(reply.results, std::move(joiner).Finish());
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

void EncodedRequest::EncodedInput::Nest(int number, const std::string& before) {
  std::string outer = before;
  AppendFieldHeader(outer, number, description.size() + data.size());
  description.insert(0, outer);
}

EncodedRequest::EncodedInput EncodedRequest::EncodeInput(const Input& input, Data data) {
  v1::Input message;
  message.set_dtype(static_cast<v1::DataType>(TypeOf(input)));
  message.mutable_shape()->mutable_dims()->Add(ShapeOf(input).begin(), ShapeOf(input).end());
  if (data == Data::kStreamed) message.mutable_streamed();
  EncodedInput encoded = {.description = message.SerializeAsString()};
  if (data == Data::kInline) {
    encoded.data = input.view()->bytes();
    AppendFieldHeader(encoded.description, v1::Input::kDataFieldNumber, encoded.data.size());
  }
  return encoded;
}

EncodedRequest::EncodedRequest(const Request& request, const Shape& result_shape, Data data)
    : settings_(EncodeSettings(request)) {
  const auto add = [&](const Input& input) -> EncodedInput& {
    return inputs_.emplace_back(EncodeInput(input, data));
  };
  add(request.a).Nest(v1::ReduceRequest::kAFieldNumber);
  if (request.b) add(*request.b).Nest(v1::ReduceRequest::kBFieldNumber);
  if (const Input* offsets = OffsetsOf(request)) {
    EncodedInput& encoded = add(*offsets);
    encoded.Nest(v1::Grouping::kOffsetsFieldNumber);
    encoded.Nest(v1::ReduceRequest::kGroupingFieldNumber);
  }
  if (const Input* keys = KeysOf(request)) {
    v1::Grouping::Keys groups;
    groups.set_groups(result_shape[0]);
    EncodedInput& encoded = add(*keys);
    encoded.Nest(v1::Grouping::Keys::kKeysFieldNumber, groups.SerializeAsString());
    encoded.Nest(v1::Grouping::kKeysFieldNumber);
    encoded.Nest(v1::ReduceRequest::kGroupingFieldNumber);
  }
}

size_t EncodedRequest::size() const {
  size_t size = settings_.size();
  for (const EncodedInput& input : inputs_) size += input.description.size() + input.data.size();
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
  for (const EncodedInput& input : inputs_) {
    message.Append(input.description);
    message.AppendBorrowed(input.data);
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

grpc::ByteBuffer EncodeChunk(const Chunk& chunk, Lender& lender) {
  const auto fields = std::to_array<std::pair<int, const grpc::Slice*>>(
      {{v1::Chunk::kAFieldNumber, &chunk.a},
       {v1::Chunk::kBFieldNumber, &chunk.b},
       {v1::Chunk::kKeysFieldNumber, &chunk.keys},
       {v1::Chunk::kOffsetsFieldNumber, &chunk.offsets}});
  size_t size = 0;
  for (const auto& [number, slice] : fields)
    size += slice->size() > 0 ? FieldSize(slice->size()) : 0;
  MessageBuilder message(lender);
  message.BeginField(v1::ReduceStreamRequest::kChunkFieldNumber, size);
  for (const auto& [number, slice] : fields) {
    if (slice->size() == 0) continue;
    message.BeginField(number, slice->size());
    message.AppendSlice(*slice);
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

absl::Status StreamDecoder::Add(grpc::ByteBuffer& message) {
  v1::ReduceStreamResponse response;
  WARPFOLD_TRY(Parse(message, response));
  for (const v1::Result& piece : response.results()) WARPFOLD_TRY(joiner_.Add(piece));
  if (response.has_execution()) execution_ = DecodeExecution(response.execution());
  return absl::OkStatus();
}

absl::StatusOr<Reply> StreamDecoder::Finish() && {
  Reply reply = {.execution = std::move(execution_)};
  WARPFOLD_TRY_ASSIGN(reply.results, std::move(joiner_).Finish());
  return reply;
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
                                .pinned_bytes = limits.pinned_bytes(),
                                .memory_bytes = limits.memory_bytes(),
                                .max_queued_requests = limits.max_queued_requests(),
                                .max_calls = limits.max_calls(),
                                .max_bytes_in_flight = limits.max_bytes_in_flight(),
                                .max_groups = limits.max_groups(),
                                .idle_seconds = limits.idle_seconds()}};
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

std::optional<int64_t> ResultBytes(std::span<const Op> ops, const Shape& shape) {
  constexpr int64_t kValueBytes = 9;  // With its validity.
  constexpr int64_t kExtentBytes = 10;
  constexpr int64_t kOtherBytes = 32;
  const int64_t count = ByteSize(DType::kU8, shape).value_or(-1);
  if (count < 0 || std::cmp_greater(count, kMessageLimit)) return std::nullopt;
  return std::ssize(ops) * (count * kValueBytes + std::ssize(shape) * kExtentBytes + kOtherBytes);
}

absl::StatusOr<Reply> CheckAnswers(absl::StatusOr<Reply> reply, std::span<const Op> ops,
                                   const Shape& shape) {
  if (!reply.ok()) return reply;
  if (!std::ranges::equal(reply->results, ops, {}, &Result::op)) {
    return Malformed("its results are not those asked for");
  }
  const auto suits = [](int64_t got, int64_t extent) {
    return got == extent || extent == kUnknownLength;
  };
  for (const Result& result : reply->results) {
    if (!std::ranges::equal(result.shape(), shape, suits) ||
        result.shape() != reply->results[0].shape()) {
      return Malformed(
          fmt::format("a result has shape {}, not {}", ToString(result.shape()), ToString(shape)));
    }
  }
  return reply;
}

}  // namespace warpfold::internal
