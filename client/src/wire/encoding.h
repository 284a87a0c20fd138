// From the library's types to the messages of the wire API.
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
#include "grpcpp/support/byte_buffer.h"
#include "grpcpp/support/slice.h"
#include "warpfold/request.h"

namespace warpfold::v1 {
class Input;
class Options;
}  // namespace warpfold::v1

namespace warpfold::internal {

// The most data in a unary call, each way, and in a chunk of a stream.
inline constexpr int64_t kChunkBytes = 1 << 20;
// Every message is smaller than this, gRPC's default limit.
inline constexpr size_t kMessageLimit = 4 << 20;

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

// Whether a stream carries an input in its chunks. An empty view goes in the header instead, so
// that the keys of rows with no elements can be streamed by themselves.
inline bool IsStreamed(const Input& input) {
  return input.source() != nullptr || (input.view() != nullptr && !input.view()->bytes().empty());
}

// A ReduceRequest message that refers to its inputs' data.
class EncodedRequest {
 public:
  enum class Data : uint8_t {
    kInline,
    kStreamed,
    kStreamedBAhead,  // All of `b` comes before the other arrays.
  };

  // `request` is valid, and for kInline it has no Source. `groups` takes the place of the keys'
  // own.
  EncodedRequest(const Request& request, std::optional<int64_t> groups, Data data);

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
    return static_cast<int64_t>(a.size() + b.size() + keys.size() + offsets.size() + where.size());
  }

  grpc::Slice a;
  grpc::Slice b;
  grpc::Slice keys;
  grpc::Slice offsets;
  grpc::Slice where;
};

// A ReduceStreamRequest that holds `chunk`.
grpc::ByteBuffer EncodeChunk(const Chunk& chunk, Lender& lender);

// A MergeRequest: its header, or the next `pieces` of its states.
grpc::ByteBuffer EncodeMergeHeader(const MergeOutput& output);
grpc::ByteBuffer EncodeStates(std::span<const std::span<const std::byte>> pieces, Lender& lender);

// A message whose one field is `bytes`.
grpc::ByteBuffer EncodeBytes(int number, const grpc::Slice& bytes, Lender& lender);

// A copy of a message that is encoded whole.
grpc::ByteBuffer ToMessage(const std::string& encoded);

// Sets all that a message says of an input, but for the source of a local one.
void Describe(const Input& input, v1::Input& message);

void EncodeOptions(const Options& options, v1::Options& message);

}  // namespace warpfold::internal

#endif  // WARPFOLD_CLIENT_SRC_WIRE_H_
