// Reads a request's local inputs: in step and in chunks for a stream, or whole for one message.

#ifndef WARPFOLD_CLIENT_SRC_WIRE_CHUNKER_H_
#define WARPFOLD_CLIENT_SRC_WIRE_CHUNKER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "client/src/wire/encoding.h"
#include "grpcpp/support/slice.h"
#include "warpfold/request.h"

namespace warpfold::internal {

// Cuts the streamed inputs of a valid request into chunks of at most kChunkBytes, one key and one
// value of the filter. Offsets come first, and then all of `b` if `b_ahead` is set. The others
// follow the lead, which is the one with the most axes: a chunk holds whole rows of each, or else
// lies within one of its rows.
class Chunker {
 public:
  Chunker(const Request& request, Lender& lender, bool b_ahead = false);

  // Empty after the last. Fails if a Source does, or if it turns out to have the wrong length.
  absl::StatusOr<Chunk> Next();

  // Goes back to the first chunk. Returns false if a Source cannot, or has failed.
  bool Rewind();

 private:
  struct Track {
    const Input* input;
    grpc::Slice Chunk::* field;
    // How many of the lead's elements go with each of this input's.
    size_t row = 1;
    // A copy of the element whose row the last chunk split.
    grpc::Slice held;
  };

  // An input that is sent whole before the tracks, in chunks of its own.
  struct Preamble {
    const Input* input;
    grpc::Slice Chunk::* field;
    size_t elements_read = 0;
    bool ended = false;
  };

  void ChooseChunkSize();
  absl::StatusOr<Chunk> Read();
  absl::StatusOr<grpc::Slice> Follow(Track& track, size_t wanted, size_t elements);
  absl::Status LengthsDiffer(const Track& track, bool shorter, size_t length) const;
  absl::StatusOr<grpc::Slice> ReadInput(const Input& input, size_t first, size_t count);

  const Request* request_;
  Lender* lender_;
  std::vector<Preamble> preambles_;
  std::vector<Track> tracks_;  // The lead first.
  size_t chunk_elements_ = 0;
  size_t position_ = 0;  // In the lead's elements.
  bool started_ = false;
  bool ended_ = false;
  bool failed_ = false;
};

// A valid request of at most kChunkBytes, with its Sources read into memory.
class LoadedRequest {
 public:
  // `groups` is as for EncodedRequest.
  static absl::StatusOr<LoadedRequest> Load(const Request& request, std::optional<int64_t> groups);

  // Refers to this object's memory, which stays in place when it is moved, and to the views'.
  const EncodedRequest& encoded() const { return encoded_; }

 private:
  LoadedRequest(const Request& views, std::optional<int64_t> groups,
                std::vector<grpc::Slice> buffers)
      : buffers_(std::move(buffers)), encoded_(views, groups, EncodedRequest::Data::kInline) {}

  std::vector<grpc::Slice> buffers_;
  EncodedRequest encoded_;
};

}  // namespace warpfold::internal

#endif  // WARPFOLD_CLIENT_SRC_WIRE_CHUNKER_H_
