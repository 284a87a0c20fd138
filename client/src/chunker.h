// Reads a request's inputs: in step and in chunks for a stream, or whole for one message.

#ifndef WARPFOLD_CLIENT_SRC_CHUNKER_H_
#define WARPFOLD_CLIENT_SRC_CHUNKER_H_

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "client/src/wire.h"
#include "grpcpp/support/slice.h"
#include "warpfold/request.h"

namespace warpfold::internal {

// Cuts the inputs of a valid request into chunks of at most kChunkBytes and one key. Offsets come
// first. With keys, a chunk holds whole rows, or else a part of one row that is wider than a chunk.
class Chunker {
 public:
  Chunker(const Request& request, Lender& lender);

  // Empty after the last. Fails if a Source does, or if it turns out to have the wrong length.
  absl::StatusOr<Chunk> Next();

  // Goes back to the first chunk. Returns false if a Source cannot, or has failed.
  bool Rewind();

 private:
  absl::StatusOr<Chunk> Read();
  absl::StatusOr<grpc::Slice> ReadKeys(size_t wanted, size_t elements);
  absl::StatusOr<grpc::Slice> ReadInput(const Input& input, size_t first, size_t count);

  const Request* request_;
  Lender* lender_;
  size_t chunk_elements_;
  size_t row_elements_ = 0;  // How many share a key; 0 if no keys are sent.
  size_t position_ = 0;      // In elements.
  size_t offsets_read_ = 0;
  grpc::Slice row_key_;  // A copy of the key of the row that the last chunk split.
  bool offsets_ended_ = false;
  bool started_ = false;
  bool ended_ = false;
  bool failed_ = false;
};

// A valid request of at most kChunkBytes, with its Sources read into memory.
class LoadedRequest {
 public:
  static absl::StatusOr<LoadedRequest> Load(const Request& request, const Shape& result_shape);

  // Refers to this object's memory, which stays in place when it is moved, and to the views'.
  const EncodedRequest& encoded() const { return encoded_; }

 private:
  LoadedRequest(const Request& views, const Shape& result_shape, std::vector<grpc::Slice> buffers)
      : buffers_(std::move(buffers)),
        encoded_(views, result_shape, EncodedRequest::Data::kInline) {}

  std::vector<grpc::Slice> buffers_;
  EncodedRequest encoded_;
};

}  // namespace warpfold::internal

#endif  // WARPFOLD_CLIENT_SRC_CHUNKER_H_
