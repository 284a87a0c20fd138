// Between the library's types and the messages of the wire API.
//
// Generated protobuf classes would copy array data twice: into a message, and out of it. So only
// the small fields go through them, and the data joins as slices that point at the caller's memory.

#ifndef WARPFOLD_CLIENT_SRC_WIRE_H_
#define WARPFOLD_CLIENT_SRC_WIRE_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "client/src/joiner.h"
#include "grpcpp/support/byte_buffer.h"
#include "grpcpp/support/slice.h"
#include "warpfold/client.h"

namespace warpfold::internal {

// The most data in a unary call, each way, and in a chunk of a stream.
inline constexpr int64_t kChunkBytes = 1 << 20;
// Every message is smaller than this, gRPC's default limit.
inline constexpr size_t kMessageLimit = 4 << 20;
// The server's limit on the requests in one ReduceBatch call.
inline constexpr size_t kMaxBatchRequests = 4096;

// Counts the slices of the caller's memory that gRPC still holds. It must outlive them.
class Lender {
 public:
  grpc::Slice Lend(std::span<const std::byte> bytes);
  bool all_returned() const { return lent_.load(std::memory_order_acquire) == 0; }

 private:
  std::atomic<int64_t> lent_ = 0;
};

// Joins the encoded fields of one message.
class MessageBuilder {
 public:
  explicit MessageBuilder(Lender& lender) : lender_(&lender) {}

  // Writes the tag and length of a field of bytes or of a message. Its content comes next.
  void BeginField(int number, size_t length);
  // Appends a copy.
  void Append(const std::string& encoded) { tail_ += encoded; }
  // Appends memory of the caller's: by reference, unless a copy is cheaper.
  void AppendBorrowed(std::span<const std::byte> bytes);
  void AppendSlice(grpc::Slice slice);

  grpc::ByteBuffer Finish() &&;

 private:
  void FlushTail();

  Lender* lender_;
  std::vector<grpc::Slice> slices_;
  std::string tail_;  // What follows the last slice.
};

// A ReduceRequest message that refers to its inputs' data.
class EncodedRequest {
 public:
  enum class Data : uint8_t { kInline, kStreamed };

  // `request` is valid, and for kInline its inputs are views. Keys get their number of groups from
  // `result_shape`.
  EncodedRequest(const Request& request, const Shape& result_shape, Data data);

  // Its size as a field of another message.
  size_t field_size() const;
  // The size of the array data in it.
  int64_t data_bytes() const;

  // Appends it as the whole message, as a request of a batch, or as the header of a stream.
  void AppendTo(MessageBuilder& message) const;
  void AppendToBatch(MessageBuilder& message) const;
  void AppendToStream(MessageBuilder& message) const;

 private:
  struct EncodedInput {
    // Makes it the content of field `number`, and puts the encoded fields `before` in front.
    void Nest(int number, const std::string& before = "");

    std::string description;  // A whole field of the request up to the data, which ends it.
    std::span<const std::byte> data;
  };

  static EncodedInput EncodeInput(const Input& input, Data data);
  size_t size() const;

  std::string settings_;  // Every field but the inputs.
  absl::InlinedVector<EncodedInput, 2> inputs_;
};

// The fields of a Chunk message.
struct Chunk {
  int64_t bytes() const {
    return static_cast<int64_t>(a.size() + b.size() + keys.size() + offsets.size());
  }

  grpc::Slice a;
  grpc::Slice b;
  grpc::Slice keys;
  grpc::Slice offsets;
};

// A ReduceStreamRequest that holds `chunk`.
grpc::ByteBuffer EncodeChunk(const Chunk& chunk, Lender& lender);

// Builds a reply from the responses of a stream as they come. It fails as the decoders below do.
class StreamDecoder {
 public:
  absl::Status Add(grpc::ByteBuffer& message);
  absl::StatusOr<Reply> Finish() &&;

 private:
  Joiner joiner_;
  Execution execution_;
};

// Each of these consumes `message`, and fails with INTERNAL if it breaks the wire API's rules.
absl::StatusOr<Reply> DecodeReply(grpc::ByteBuffer& message);
absl::StatusOr<BatchReply> DecodeBatchReply(grpc::ByteBuffer& message, size_t requests);
absl::StatusOr<ServerInfo> DecodeServerInfo(grpc::ByteBuffer& message);
// Whether a grpc.health.v1.HealthCheckResponse says SERVING.
absl::StatusOr<bool> DecodeHealth(grpc::ByteBuffer& message);

// No less than the size of the results of `ops` in a message; absent if it is unknown or huge.
std::optional<int64_t> ResultBytes(std::span<const Op> ops, const Shape& shape);

// Passes `reply` on, unless it lacks a result of that shape for each of `ops`, in order.
absl::StatusOr<Reply> CheckAnswers(absl::StatusOr<Reply> reply, std::span<const Op> ops,
                                   const Shape& shape);

}  // namespace warpfold::internal

#endif  // WARPFOLD_CLIENT_SRC_WIRE_H_
