#include "server/rpc/protocols.h"

#include <fmt/core.h>

#include <array>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>

#include "kernels/types/status_macros.h"
#include "server/engine/calls/array_jobs.h"
#include "server/engine/calls/driver.h"
#include "server/engine/calls/merge_job.h"
#include "server/engine/calls/reduce_job.h"
#include "server/engine/tables/table_jobs.h"
#include "server/rpc/codec.h"
#include "server/rpc/fields.h"
#include "server/rpc/raw_message.h"
#include "server/rpc/table_codec.h"
#include "server/rpc/wire.h"

namespace warpfold::rpc {
namespace {

// How the methods differ.

absl::StatusOr<std::unique_ptr<engine::Job>> JobFor(Call& call, const v1::ReduceRequest& header) {
  WARPFOLD_ASSIGN_OR_RETURN(engine::Request request, Decode(header, call.limits().request));
  call.touched().Note(call.engine().store(), request);
  return engine::NewReduceJob(call.engine(), std::move(request));
}

absl::StatusOr<std::unique_ptr<engine::Job>> JobFor(Call& call,
                                                    const v1::MergeRequest::Header& header) {
  WARPFOLD_ASSIGN_OR_RETURN(engine::MergeRequest request, Decode(header, call.limits().request));
  call.touched().Note(call.engine().store(), request.store);
  return engine::NewMergeJob(call.engine(), std::move(request));
}

absl::StatusOr<std::unique_ptr<engine::Job>> JobFor(Call& call,
                                                    const v1::PutArrayRequest::Header& header) {
  WARPFOLD_ASSIGN_OR_RETURN(engine::PutRequest request, Decode(header, call.limits().request));
  call.touched().Note(request.array);
  call.touched().Write(call.engine().store(), request.name);
  if (header.has_stripe()) {
    const v1::Stripe& stripe = header.stripe();
    call.touched().set_step(stripe.has_offset()   ? "stripe"
                            : stripe.has_commit() ? "commit"
                                                  : "abort");
  }
  return engine::NewPutJob(call.engine(), std::move(request));
}

absl::StatusOr<std::unique_ptr<engine::Job>> JobFor(Call& call,
                                                    const v1::PutTableRequest::Header& header) {
  if (!header.parquet_path().empty()) call.touched().ReadFile(header.parquet_path());
  call.touched().Write(call.engine().store(), header.name());
  if (header.append()) call.touched().set_step("append");
  return engine::NewPutTableJob(call.engine(), Decode(header));
}

absl::StatusOr<std::unique_ptr<engine::Job>> JobFor(Call& call,
                                                    const v1::GetArrayRequest& request) {
  call.touched().Read(request.name());
  return engine::NewGetJob(call.engine(), request.name(), request.info_only());
}

absl::StatusOr<std::unique_ptr<engine::Job>> JobFor(Call& call,
                                                    const v1::GetTableRequest& request) {
  call.touched().Read(request.name());
  return engine::NewGetTableJob(call.engine(), request.name(), request.info_only());
}

absl::StatusOr<std::unique_ptr<engine::Job>> JobFor(Call& call,
                                                    const v1::QueryTableRequest& message) {
  WARPFOLD_ASSIGN_OR_RETURN(engine::QueryRequest request, Decode(message, call.limits().request));
  call.touched().Read(request.table);
  return engine::NewQueryJob(call.engine(), std::move(request));
}

engine::ChunkMessage ChunkOf(const v1::ReduceStreamRequest& message) {
  return Decode(message.chunk());
}

engine::ChunkMessage ChunkOf(const v1::MergeRequest& message) {
  return {.a = std::as_bytes(std::span(message.states()))};
}

engine::ChunkMessage ChunkOf(const v1::PutArrayRequest& message) {
  return {.a = std::as_bytes(std::span(message.data())),
          .filter = std::as_bytes(std::span(message.valid()))};
}

engine::ChunkMessage ChunkOf(const v1::PutTableRequest& message) {
  return {.a = std::as_bytes(std::span(message.arrow()))};
}

// The same without parsing, if the message has the usual encoding.
template <typename Request>
std::optional<engine::ChunkMessage> FindChunkOf(engine::Payload message) {
  if constexpr (std::is_same_v<Request, v1::ReduceStreamRequest>) return FindChunk(message);
  constexpr int kField = v1::PutArrayRequest::kDataFieldNumber;
  static_assert(kField == v1::MergeRequest::kStatesFieldNumber);
  static_assert(kField == v1::PutTableRequest::kArrowFieldNumber);
  const std::optional<engine::Payload> data = FindOnlyField(message, kField);
  return data ? std::optional<engine::ChunkMessage>({.a = *data}) : std::nullopt;
}

template <typename Response>
void Fill(const Call& call, engine::Reply piece, const engine::Execution* execution,
          Response& response) {
  Encode(std::move(piece), response);
  if (execution != nullptr) Encode(call.engine(), *execution, *response.mutable_execution());
}

void Fill(const Call& call, const engine::Reply& piece, const engine::Execution* /*execution*/,
          v1::PutArrayResponse& response) {
  if (!piece.arrays.empty()) Encode(piece.arrays.front(), *response.mutable_array());
  response.set_instance(call.engine().instance());
}

void Fill(const Call& call, const engine::Reply& piece, const engine::Execution* /*execution*/,
          v1::PutTableResponse& response) {
  Encode(piece.tables.front(), *response.mutable_table());
  response.set_instance(call.engine().instance());
}

void Fill(const Call& call, engine::Reply piece, const engine::Execution* /*execution*/,
          v1::GetArrayResponse& response) {
  if (!piece.arrays.empty()) {
    Encode(piece.arrays.front(), *response.mutable_array());
    response.set_instance(call.engine().instance());
  }
  response.set_data(std::move(piece.bytes));
  response.set_valid(std::move(piece.valid));
}

void Fill(const Call& call, engine::Reply piece, const engine::Execution* /*execution*/,
          v1::GetTableResponse& response) {
  if (!piece.tables.empty()) {
    Encode(piece.tables.front(), *response.mutable_table());
    response.set_instance(call.engine().instance());
  }
  response.set_arrow(std::move(piece.bytes));
}

void Fill(const Call& call, engine::Reply piece, const engine::Execution* execution,
          v1::QueryTableResponse& response) {
  response.set_arrow(std::move(piece.bytes));
  for (const engine::PlainColumn& column : piece.columns) Encode(column, *response.add_columns());
  if (execution != nullptr) Encode(call.engine(), *execution, *response.mutable_execution());
}

// A header, then chunks.
template <typename Request, typename Response>
class Upstream final : public Protocol {
 public:
  explicit Upstream(Call& call) : call_(call) {}

  absl::StatusOr<std::unique_ptr<engine::Job>> NewJob(grpc::ByteBuffer& bytes) override {
    WARPFOLD_RETURN_IF_ERROR(Merge(bytes, first_));
    if (first_.has_header()) return JobFor(call_, first_.header());
    return absl::InvalidArgumentError("the stream's first message must be a header");
  }

  absl::StatusOr<engine::ChunkMessage> Parse(grpc::ByteBuffer& bytes, int slot) override {
    const engine::Payload raw = window_[slot].template emplace<RawMessage>(bytes).payload();
    if (const std::optional<engine::ChunkMessage> chunk = FindChunkOf<Request>(raw)) return *chunk;

    Request& message = window_[slot].template emplace<Request>();
    WARPFOLD_RETURN_IF_ERROR(Merge(bytes, message));
    if (message.has_header()) return absl::InvalidArgumentError("the stream has a second header");
    if (message.part_case() != Request::PART_NOT_SET) return ChunkOf(message);
    return absl::InvalidArgumentError("a message of the stream has neither a header nor a chunk");
  }

  void Vacate(int slot) override { window_[slot].template emplace<std::monostate>(); }

  absl::Status Serialize(engine::Reply piece, const engine::Execution* execution,
                         grpc::ByteBuffer& bytes) const override {
    Response response;
    Fill(call_, std::move(piece), execution, response);
    return rpc::Serialize(response, bytes);
  }

 private:
  Call& call_;
  Request first_;  // It holds the data of any inline input.
  std::array<std::variant<std::monostate, RawMessage, Request>, engine::Driver::kWindow> window_;
};

// One request, and a stream of responses.
template <typename Request, typename Response>
class Downstream final : public Protocol {
 public:
  explicit Downstream(Call& call) : call_(call) {}

  absl::StatusOr<std::unique_ptr<engine::Job>> NewJob(grpc::ByteBuffer& bytes) override {
    if (std::is_same_v<Request, v1::QueryTableRequest> && bytes.Length() > kMaxQueryBytes) {
      return absl::ResourceExhaustedError(
          fmt::format("the query has {} bytes; the limit is {}", bytes.Length(), kMaxQueryBytes));
    }
    Request request;
    WARPFOLD_RETURN_IF_ERROR(Merge(bytes, request));
    return JobFor(call_, request);
  }

  absl::StatusOr<engine::ChunkMessage> Parse(grpc::ByteBuffer& /*bytes*/, int /*slot*/) override {
    return absl::InvalidArgumentError("the method takes one message");
  }

  absl::Status Serialize(engine::Reply piece, const engine::Execution* execution,
                         grpc::ByteBuffer& bytes) const override {
    Response response;
    Fill(call_, std::move(piece), execution, response);
    return rpc::Serialize(response, bytes);
  }

 private:
  Call& call_;
};

}  // namespace

std::unique_ptr<Protocol> Protocol::For(Method method, Call& call) {
  switch (method) {
    case Method::kMerge:
      return std::make_unique<Upstream<v1::MergeRequest, v1::MergeResponse>>(call);
    case Method::kPutArray:
      return std::make_unique<Upstream<v1::PutArrayRequest, v1::PutArrayResponse>>(call);
    case Method::kGetArray:
      return std::make_unique<Downstream<v1::GetArrayRequest, v1::GetArrayResponse>>(call);
    case Method::kPutTable:
      return std::make_unique<Upstream<v1::PutTableRequest, v1::PutTableResponse>>(call);
    case Method::kGetTable:
      return std::make_unique<Downstream<v1::GetTableRequest, v1::GetTableResponse>>(call);
    case Method::kQueryTable:
      return std::make_unique<Downstream<v1::QueryTableRequest, v1::QueryTableResponse>>(call);
    default:
      return std::make_unique<Upstream<v1::ReduceStreamRequest, v1::ReduceStreamResponse>>(call);
  }
}

}  // namespace warpfold::rpc
