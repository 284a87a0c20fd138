// Reads a request's inputs: in step and in chunks for a stream, or whole for one message.

#ifndef WARPFOLD_CLIENT_SRC_CHUNKER_H_
#define WARPFOLD_CLIENT_SRC_CHUNKER_H_

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "client/src/wire.h"
#include "grpcpp/support/slice.h"
#include "warpfold/request.h"

namespace warpfold::internal {

// Cuts the inputs of a valid request into chunks of at most kChunkBytes.
class Chunker {
 public:
  struct Chunk {
    // The same number of elements of each input.
    absl::InlinedVector<grpc::Slice, 2> slices;
    // Their size together; 0 after the last chunk.
    int64_t bytes = 0;
  };

  Chunker(const Request& request, Lender& lender);

  // Fails if a Source does, or if it turns out to have the wrong length.
  absl::StatusOr<Chunk> Next();

  // Goes back to the first chunk. Returns false if a Source cannot, or has failed.
  bool Rewind();

 private:
  absl::StatusOr<Chunk> Read();
  absl::StatusOr<grpc::Slice> ReadInput(const Input& input);

  const Request* request_;
  Lender* lender_;
  size_t chunk_elements_;
  size_t position_ = 0;  // In elements.
  bool started_ = false;
  bool ended_ = false;
  bool failed_ = false;
};

// A valid request of at most kChunkBytes, with its Sources read into memory.
class LoadedRequest {
 public:
  static absl::StatusOr<LoadedRequest> Load(const Request& request);

  // Refers to this object's memory, which stays in place when it is moved, and to the views'.
  const EncodedRequest& encoded() const { return encoded_; }

 private:
  LoadedRequest(const Request& views, std::vector<grpc::Slice> buffers)
      : buffers_(std::move(buffers)), encoded_(views, EncodedRequest::Data::kInline) {}

  std::vector<grpc::Slice> buffers_;
  EncodedRequest encoded_;
};

}  // namespace warpfold::internal

#endif  // WARPFOLD_CLIENT_SRC_CHUNKER_H_
