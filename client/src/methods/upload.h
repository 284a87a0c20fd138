// The messages of a call that puts an array or a table.

#ifndef WARPFOLD_CLIENT_SRC_METHODS_UPLOAD_H_
#define WARPFOLD_CLIENT_SRC_METHODS_UPLOAD_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <random>
#include <span>
#include <string>
#include <utility>

#include "client/src/runtime/call.h"
#include "client/src/status.h"
#include "client/src/wire/chunker.h"
#include "client/src/wire/decoding.h"
#include "warpfold/v1/reduction.pb.h"

namespace warpfold::internal {

// For an upload or an append.
inline std::string RandomId() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

template <typename Response>
class Upload final : public Conversation {
 public:
  // `header` is an encoded request. `data` is sent if it is local, and then any array's `valid`.
  Upload(std::string header, const Input& data, Lender& lender, std::span<const uint8_t> valid = {})
      : header_(std::move(header)),
        request_{.a = data},
        lender_(&lender),
        chunker_(request_, lender),
        valid_(std::as_bytes(valid)) {}

  grpc::ByteBuffer Header() override { return ToMessage(header_); }

  absl::StatusOr<Data> Next() override {
    constexpr int kDataField = v1::PutArrayRequest::kDataFieldNumber;
    static_assert(kDataField == v1::PutTableRequest::kArrowFieldNumber);
    WARPFOLD_ASSIGN_OR_RETURN(const Chunk chunk, chunker_.Next());
    if (chunk.bytes() > 0) return Data{EncodeBytes(kDataField, chunk.a, *lender_), chunk.bytes()};
    const auto part =
        valid_.subspan(marked_, std::min<size_t>(valid_.size() - marked_, kChunkBytes));
    if (part.empty()) return Data{};
    marked_ += part.size();
    return Data{EncodeBytes(v1::PutArrayRequest::kValidFieldNumber, lender_->Lend(part), *lender_),
                std::ssize(part)};
  }

  absl::Status Receive(grpc::ByteBuffer& response) override { return Parse(response, response_); }

  bool Restart() override {
    marked_ = 0;
    return chunker_.Rewind();
  }

  const Response& response() const { return response_; }

 private:
  std::string header_;
  Request request_;
  Lender* lender_;
  Chunker chunker_;
  std::span<const std::byte> valid_;
  size_t marked_ = 0;
  Response response_;
};

}  // namespace warpfold::internal

#endif  // WARPFOLD_CLIENT_SRC_METHODS_UPLOAD_H_
