// A message, read where gRPC received it. Parsing would copy its array data once more
// before a worker copies it into a pinned buffer.

#ifndef WARPFOLD_SERVER_RPC_RAW_MESSAGE_H_
#define WARPFOLD_SERVER_RPC_RAW_MESSAGE_H_

#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/slice.h>

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/backend/data.h"
#include "server/engine/payload.h"

namespace warpfold::rpc {

// Keeps the message's buffers alive.
class RawMessage final : private core::Reader {
 public:
  explicit RawMessage(const grpc::ByteBuffer& bytes);
  RawMessage(const RawMessage&) = delete;
  RawMessage& operator=(const RawMessage&) = delete;

  // All its bytes, for as long as it lives.
  engine::Payload payload();

 private:
  void Read(int64_t offset, std::span<std::byte> to) override;
  bool MayWait() const override { return false; }

  std::vector<grpc::Slice> slices_;
  std::vector<int64_t> ends_;  // Of each slice, in the message.
};

}  // namespace warpfold::rpc

#endif  // WARPFOLD_SERVER_RPC_RAW_MESSAGE_H_
