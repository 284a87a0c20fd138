#include "client/src/wire/decoding.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "client/src/requests/inputs.h"
#include "client/src/status.h"
#include "client/src/wire/encoding.h"
#include "google/protobuf/arena.h"
#include "google/protobuf/empty.pb.h"
#include "google/protobuf/unknown_field_set.h"
#include "grpcpp/support/proto_buffer_reader.h"
#include "kernels/types/dtypes.h"
#include "kernels/types/options.h"
#include "warpfold/v1/reduction.pb.h"

namespace warpfold::internal {
namespace {

// The most that an extent takes in a message.
constexpr int64_t kExtentBytes = 10;

template <typename Response>
absl::StatusOr<Reply> DecodeWhole(const Response& response, const v1::Execution& execution) {
  StreamDecoder decoder;
  WARPFOLD_RETURN_IF_ERROR(decoder.Add(response, &execution));
  return std::move(decoder).Finish();
}

template <typename Response>
absl::Status AddResponse(grpc::ByteBuffer& message, StreamDecoder& decoder) {
  Response response;
  WARPFOLD_RETURN_IF_ERROR(Parse(message, response));
  return decoder.Add(response, response.has_execution() ? &response.execution() : nullptr);
}

Shape ShapeOfResult(Op op, const Options& options, const Shape& groups) {
  return core::ResultShape(op, groups,
                           core::LastAxis(op, std::ssize(options.q), options.k, options.bins));
}

absl::Status CheckState(const Reply& reply) {
  return reply.state.empty() ? Malformed("it has no state") : absl::OkStatus();
}

absl::Status CheckStored(const Reply& reply, const Store& store) {
  const auto name = [](const Stored& stored) -> const std::string& { return stored.array.name; };
  if (std::ranges::equal(reply.stored, store.names, {}, name)) return absl::OkStatus();
  return Malformed("its stored arrays are not those asked for");
}

// A server that does not know `result_dtype` ignores it.
absl::Status CheckFloatType(const Reply& reply, DType wanted) {
  const auto is_other = [wanted](DType dtype) { return core::IsFloat(dtype) && dtype != wanted; };
  if (std::ranges::none_of(reply.results, is_other, &Result::dtype) &&
      std::ranges::none_of(reply.stored, is_other,
                           [](const Stored& stored) { return stored.array.dtype; })) {
    return absl::OkStatus();
  }
  return absl::UnimplementedError(
      fmt::format("the server did not give its results as {}; it may be too old for result_dtype",
                  Name(wanted)));
}

absl::Status CheckResults(const Reply& reply, const Request& request, const Outline& outline) {
  if (!std::ranges::equal(reply.results, request.ops, {}, &Result::op)) {
    return Malformed("its results are not those asked for");
  }
  if (!outline.shape) return absl::OkStatus();
  Shape groups = *outline.shape;
  for (const Result& result : reply.results) {
    // The first result that has the groups' axes settles their number for the others.
    if (core::IsOpen(groups) && result.op() != Op::kHistogramEdges && !result.shape().empty()) {
      groups[0] = result.shape()[0];
    }
    const Shape shape = ShapeOfResult(result.op(), request.options, groups);
    if (result.shape() != shape) {
      return Malformed(
          fmt::format("a result has shape {}, not {}", ToString(result.shape()), ToString(shape)));
    }
  }
  return absl::OkStatus();
}

}  // namespace

Execution DecodeExecution(const v1::Execution& execution) {
  return {.backend = execution.backend(),
          .instance = execution.instance(),
          .batch_size = execution.batch_size(),
          .queue_seconds = execution.queue_seconds(),
          .compute_seconds = execution.compute_seconds()};
}

absl::Status Parse(grpc::ByteBuffer& buffer, google::protobuf::MessageLite& message) {
  if (!buffer.Valid()) return Malformed("it has no message");
  grpc::ProtoBufferReader reader(&buffer);
  return message.ParseFromZeroCopyStream(&reader) ? absl::OkStatus()
                                                  : Malformed("it does not parse");
}

template <typename Response>
absl::Status StreamDecoder::Add(const Response& response, const v1::Execution* execution) {
  if (execution != nullptr) reply_.execution = DecodeExecution(*execution);
  for (const v1::Result& piece : response.results()) WARPFOLD_RETURN_IF_ERROR(joiner_.Add(piece));
  reply_.state += response.state();
  for (const v1::Stored& stored : response.stored()) {
    WARPFOLD_ASSIGN_OR_RETURN(ArrayInfo array,
                              DecodeArrayInfo(stored.array(), reply_.execution.instance));
    reply_.stored.push_back({.array = std::move(array), .nulls = stored.nulls()});
  }
  return absl::OkStatus();
}

absl::Status StreamDecoder::AddReduceResponse(grpc::ByteBuffer& message) {
  return AddResponse<v1::ReduceStreamResponse>(message, *this);
}

absl::Status StreamDecoder::AddMergeResponse(grpc::ByteBuffer& message) {
  return AddResponse<v1::MergeResponse>(message, *this);
}

absl::StatusOr<Reply> StreamDecoder::Finish() && {
  WARPFOLD_ASSIGN_OR_RETURN(reply_.results, std::move(joiner_).Finish());
  return std::move(reply_);
}

absl::StatusOr<Reply> DecodeReply(grpc::ByteBuffer& message) {
  v1::ReduceResponse response;
  WARPFOLD_RETURN_IF_ERROR(Parse(message, response));
  return DecodeWhole(response, response.execution());
}

absl::StatusOr<BatchReply> DecodeBatchReply(grpc::ByteBuffer& message, size_t requests) {
  google::protobuf::Arena arena;
  v1::ReduceBatchResponse& response = *v1::ReduceBatchResponse::default_instance().New(&arena);
  WARPFOLD_RETURN_IF_ERROR(Parse(message, response));
  if (std::cmp_not_equal(response.outcomes_size(), requests)) {
    return Malformed("it lacks an outcome for each request");
  }
  BatchReply replies;
  replies.reserve(requests);
  for (const auto& outcome : response.outcomes()) {
    if (outcome.code() == 0) {
      replies.push_back(DecodeWhole(outcome, response.execution()));
    } else {
      absl::Status error(static_cast<absl::StatusCode>(outcome.code()), outcome.message());
      if (absl::IsNotFound(error))
        error.SetPayload(kInstancePayload, absl::Cord(response.execution().instance()));
      replies.emplace_back(std::move(error));
    }
  }
  return replies;
}

absl::StatusOr<ArrayInfo> DecodeArrayInfo(const v1::ArrayInfo& array, const std::string& instance) {
  ArrayInfo info = {.name = array.name(),
                    .dtype = static_cast<DType>(array.dtype()),
                    .shape = Shape(array.shape().begin(), array.shape().end()),
                    .bytes = array.bytes(),
                    .sorted_bytes = array.sorted_bytes(),
                    .ttl = TimeToLive(array.ttl_seconds()),
                    .instance = instance,
                    .nulls = array.nulls()};
  const absl::StatusOr<int64_t> bytes = ByteSize(info.dtype, info.shape);
  if (!v1::DataType_IsValid(array.dtype()) || !bytes.ok() || *bytes != info.bytes) {
    return Malformed("an array's type, shape and size do not agree");
  }
  return info;
}

TableInfo DecodeTableInfo(const v1::TableInfo& table, const std::string& instance) {
  TableInfo info = {.name = table.name(),
                    .rows = table.rows(),
                    .column_count = table.column_count(),
                    .bytes = table.bytes(),
                    .ttl = TimeToLive(table.ttl_seconds()),
                    .instance = instance};
  for (const v1::TableInfo::Column& column : table.columns()) {
    info.columns.push_back({column.name(), column.type(), column.nulls()});
  }
  return info;
}

absl::StatusOr<ServerInfo> DecodeServerInfo(grpc::ByteBuffer& message) {
  v1::GetServerInfoResponse response;
  WARPFOLD_RETURN_IF_ERROR(Parse(message, response));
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
                                .idle_seconds = limits.idle_seconds(),
                                .store_bytes = limits.store_bytes(),
                                .max_arrays = limits.max_arrays()},
                     .reads_files = response.reads_files()};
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
  WARPFOLD_RETURN_IF_ERROR(Parse(message, response));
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

std::optional<int64_t> ResultBytes(const Request& request, const Outline& outline) {
  constexpr int64_t kValueBytes = 9;  // With its validity.
  constexpr int64_t kOtherBytes = 32;
  if (!outline.shape) return std::nullopt;
  int64_t bytes = 0;
  for (const Op op : request.ops) {
    const Shape shape = ShapeOfResult(op, request.options, *outline.shape);
    const int64_t count = ByteSize(DType::kU8, shape).value_or(-1);
    if (count < 0 || std::cmp_greater(count, kMessageLimit)) return std::nullopt;
    bytes += count * kValueBytes + std::ssize(shape) * kExtentBytes + kOtherBytes;
  }
  return bytes;
}

std::optional<int64_t> OutputBytes(const Request& request, const Outline& outline) {
  // Generous for a name with 64 extents, and for every exact sum of one group.
  constexpr int64_t kStoredBytes = 512 + 64 * kExtentBytes;
  constexpr int64_t kStateBytes = 32 << 10;
  if (std::holds_alternative<Store>(request.output)) return std::ssize(request.ops) * kStoredBytes;
  const std::optional<int64_t> bytes = ResultBytes(request, outline);
  if (!std::holds_alternative<Partial>(request.output)) return bytes;
  if (!bytes || !std::holds_alternative<std::monostate>(request.grouping)) return std::nullopt;
  return kStateBytes + 2 * *bytes;
}

absl::StatusOr<Reply> CheckAnswers(absl::StatusOr<Reply> reply, const Request& request,
                                   const Outline& outline) {
  if (!reply.ok()) return reply;
  if (const auto* store = std::get_if<Store>(&request.output)) {
    WARPFOLD_RETURN_IF_ERROR(CheckStored(*reply, *store));
  } else if (std::holds_alternative<Partial>(request.output)) {
    WARPFOLD_RETURN_IF_ERROR(CheckState(*reply));
  } else {
    WARPFOLD_RETURN_IF_ERROR(CheckResults(*reply, request, outline));
  }
  WARPFOLD_RETURN_IF_ERROR(CheckFloatType(*reply, request.options.result_dtype));
  return reply;
}

absl::StatusOr<Reply> CheckAnswers(absl::StatusOr<Reply> reply, const MergeOutput& output) {
  if (!reply.ok()) return reply;
  if (const auto* store = std::get_if<Store>(&output)) {
    WARPFOLD_RETURN_IF_ERROR(CheckStored(*reply, *store));
  } else if (std::holds_alternative<KeepPartial>(output)) {
    WARPFOLD_RETURN_IF_ERROR(CheckState(*reply));
  } else if (reply->results.empty()) {
    return Malformed("it has no results");
  }
  return reply;
}

}  // namespace warpfold::internal
