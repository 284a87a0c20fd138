// From the messages of the wire API to the library's types. A message that breaks the API's rules
// gives INTERNAL.

#ifndef WARPFOLD_CLIENT_SRC_WIRE_DECODING_H_
#define WARPFOLD_CLIENT_SRC_WIRE_DECODING_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "client/src/requests/outline.h"
#include "client/src/wire/result_joiner.h"
#include "grpcpp/support/byte_buffer.h"
#include "warpfold/client.h"

namespace google::protobuf {
class MessageLite;
}  // namespace google::protobuf

namespace warpfold::v1 {
class ArrayInfo;
class Execution;
class TableInfo;
}  // namespace warpfold::v1

namespace warpfold::internal {

absl::Status Parse(grpc::ByteBuffer& buffer, google::protobuf::MessageLite& message);

// Builds a reply from the responses of a stream as they come.
class StreamDecoder {
 public:
  absl::Status AddReduceResponse(grpc::ByteBuffer& message);
  absl::Status AddMergeResponse(grpc::ByteBuffer& message);
  absl::StatusOr<Reply> Finish() &&;

  // Takes the output of any kind of response. `execution` is null until the last.
  template <typename Response>
  absl::Status Add(const Response& response, const v1::Execution* execution);

 private:
  ResultJoiner joiner_;
  Reply reply_;
};

absl::StatusOr<Reply> DecodeReply(grpc::ByteBuffer& message);
absl::StatusOr<BatchReply> DecodeBatchReply(grpc::ByteBuffer& message, size_t requests);
absl::StatusOr<ArrayInfo> DecodeArrayInfo(const v1::ArrayInfo& array, const std::string& instance);
TableInfo DecodeTableInfo(const v1::TableInfo& table, const std::string& instance);
Execution DecodeExecution(const v1::Execution& execution);
absl::StatusOr<ServerInfo> DecodeServerInfo(grpc::ByteBuffer& message);
// Whether a grpc.health.v1.HealthCheckResponse says SERVING.
absl::StatusOr<bool> DecodeHealth(grpc::ByteBuffer& message);

// No less than the size of a request's results in a message; absent if it is unknown or huge.
std::optional<int64_t> ResultBytes(const Request& request, const Outline& outline);
// The same for whatever output it asks for.
std::optional<int64_t> OutputBytes(const Request& request, const Outline& outline);

// Each passes `reply` on, unless it lacks what was asked for.
absl::StatusOr<Reply> CheckAnswers(absl::StatusOr<Reply> reply, const Request& request,
                                   const Outline& outline);
absl::StatusOr<Reply> CheckAnswers(absl::StatusOr<Reply> reply, const MergeOutput& output);

}  // namespace warpfold::internal

#endif  // WARPFOLD_CLIENT_SRC_WIRE_DECODING_H_
