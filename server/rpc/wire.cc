#include "server/rpc/wire.h"

#include <fmt/core.h>
#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/unknown_field_set.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <string>
#include <tuple>

#include "kernels/types/status_macros.h"
#include "server/rpc/limits.h"

namespace warpfold::rpc {
namespace {

using google::protobuf::Message;

constexpr uint8_t TagOfMessage(int field) { return field << 3 | 2; }

absl::Status Malformed(const Message& message) {
  return absl::InvalidArgumentError(
      fmt::format("the message is not a valid {}", std::string(message.GetTypeName())));
}

// Passes over what follows a tag. The two ends of a group are tags with no value.
bool SkipValue(google::protobuf::io::CodedInputStream& input, uint32_t tag) {
  enum : uint8_t { kVarint, kFixed64, kLengthDelimited, kStartGroup, kEndGroup, kFixed32 };
  uint64_t value = 0;
  int length = 0;
  switch (tag & 7) {
    case kVarint:
      return input.ReadVarint64(&value);
    case kFixed32:
      return input.Skip(4);
    case kFixed64:
      return input.Skip(8);
    case kLengthDelimited:
      return input.ReadVarintSizeAsInt(&length) && input.Skip(length);
    case kStartGroup:
    case kEndGroup:
      return true;
    default:
      return false;
  }
}

}  // namespace

absl::Status CheckFields(const Message& message) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  const google::protobuf::Descriptor& type = *message.GetDescriptor();
  if (const auto& unknown = reflection.GetUnknownFields(message); !unknown.empty()) {
    return absl::InvalidArgumentError(
        fmt::format("{} has the unknown field {}; the client may be newer than this server",
                    std::string(type.full_name()), unknown.field(0).number()));
  }
  for (int i = 0; i < type.field_count(); ++i) {
    const google::protobuf::FieldDescriptor* const field = type.field(i);
    if (field->message_type() == nullptr || field->is_repeated() ||
        !reflection.HasField(message, field))
      continue;
    WARPFOLD_RETURN_IF_ERROR(CheckFields(reflection.GetMessage(message, field)));
  }
  return absl::OkStatus();
}

absl::Status Merge(grpc::ByteBuffer bytes, Message& message) {
  grpc::ProtoBufferReader reader(&bytes);
  if (reader.status().ok() &&
      message.MergeFromBoundedZeroCopyStream(&reader, static_cast<int>(bytes.Length()))) {
    return CheckFields(message);
  }
  return Malformed(message);
}

absl::Status Merge(engine::Payload bytes, Message& message) {
  std::string copy(bytes.size(), '\0');
  bytes.CopyTo(copy.data());
  return message.MergeFromString(copy) ? absl::OkStatus() : Malformed(message);
}

// It counts up to the first fault, which parsing will find too.
absl::StatusOr<int> CountRequests(grpc::ByteBuffer bytes, int max_requests) {
  grpc::ProtoBufferReader reader(&bytes);
  google::protobuf::io::CodedInputStream input(&reader);
  int count = 0;
  for (uint32_t tag = input.ReadTag(); tag != 0; tag = input.ReadTag()) {
    if (!SkipValue(input, tag)) break;
    if (tag == TagOfMessage(v1::ReduceBatchRequest::kRequestsFieldNumber)) ++count;
  }
  if (count <= max_requests) return count;
  return absl::ResourceExhaustedError(fmt::format(
      "the batch has {} requests; the limit is {} (--max-batch-requests)", count, max_requests));
}

absl::Status Serialize(const Message& message, grpc::ByteBuffer& bytes) {
  const size_t size = message.ByteSizeLong();
  if (size > kMaxMessageBytes) {
    return absl::ResourceExhaustedError(
        fmt::format("the reply needs {} bytes; the limit is {}. Ask for less in each call", size,
                    kMaxMessageBytes));
  }
  grpc_slice raw = grpc_slice_malloc(size);
  std::ignore = message.SerializeWithCachedSizesToArray(GRPC_SLICE_START_PTR(raw));
  const grpc::Slice slice(raw, grpc::Slice::STEAL_REF);
  grpc::ByteBuffer(&slice, 1).Swap(&bytes);
  return absl::OkStatus();
}

}  // namespace warpfold::rpc
