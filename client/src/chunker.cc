#include "client/src/chunker.h"

#include <algorithm>
#include <bit>
#include <span>

#include "client/src/grouping.h"
#include "client/src/inputs.h"
#include "client/src/status.h"

namespace warpfold::internal {
namespace {

// Reads `wanted` bytes, or fewer at the end, of a Source that has given `offset` so far. gRPC frees
// the buffer when it is done with it.
absl::StatusOr<grpc::Slice> ReadSource(const Input& input, size_t offset, size_t wanted) {
  auto* data = new std::byte[wanted];
  const grpc::Slice slice(data, wanted, [](void* p) { delete[] static_cast<std::byte*>(p); });
  WARPFOLD_TRY_ASSIGN(const size_t filled, FillFrom(input, offset, {data, wanted}));
  return slice.sub(0, filled);
}

}  // namespace

Chunker::Chunker(const Request& request, Lender& lender) : request_(&request), lender_(&lender) {
  size_t element_bytes = 0;
  for (const Input* input : ArraysOf(request)) element_bytes += SizeOf(TypeOf(*input));
  chunk_elements_ = kChunkBytes / std::bit_ceil(element_bytes);
  const Input* keys = KeysOf(request);
  if (keys != nullptr) row_elements_ = ElementsPerKey(request);
  if (row_elements_ > 0 && row_elements_ <= chunk_elements_) {
    const size_t row_bytes = row_elements_ * element_bytes + SizeOf(TypeOf(*keys));
    chunk_elements_ = std::max<size_t>(kChunkBytes / row_bytes, 1) * row_elements_;
  }
}

absl::StatusOr<Chunk> Chunker::Next() {
  if (ended_) return Chunk{};
  started_ = true;
  absl::StatusOr<Chunk> chunk = Read();
  failed_ = !chunk.ok();
  return chunk;
}

absl::StatusOr<Chunk> Chunker::Read() {
  Chunk chunk;
  if (const Input* offsets = OffsetsOf(*request_); offsets != nullptr && !offsets_ended_) {
    const size_t size = SizeOf(TypeOf(*offsets));
    WARPFOLD_TRY_ASSIGN(chunk.offsets, ReadInput(*offsets, offsets_read_, kChunkBytes / size));
    offsets_read_ += chunk.offsets.size() / size;
    offsets_ended_ = chunk.bytes() < kChunkBytes;
    if (chunk.bytes() > 0) return chunk;
  }

  size_t wanted = chunk_elements_;
  if (row_elements_ > wanted) wanted = std::min(wanted, row_elements_ - position_ % row_elements_);
  WARPFOLD_TRY_ASSIGN(chunk.a, ReadInput(request_->a, position_, wanted));
  const size_t elements = chunk.a.size() / SizeOf(TypeOf(request_->a));
  if (const std::optional<Input>& b = request_->b) {
    WARPFOLD_TRY_ASSIGN(chunk.b, ReadInput(*b, position_, wanted));
    if (const size_t count = chunk.b.size() / SizeOf(TypeOf(*b)); count != elements) {
      return Invalid("the arrays differ in shape: the {} ends after {} elements",
                     elements < count ? "first" : "second", position_ + std::min(elements, count));
    }
  }
  if (row_elements_ > 0) {
    WARPFOLD_TRY_ASSIGN(chunk.keys, ReadKeys(wanted, elements));
  }
  position_ += elements;
  ended_ = elements < wanted;
  return chunk;
}

// The keys of the next `elements`. Reading those of all the `wanted` finds keys that run long.
absl::StatusOr<grpc::Slice> Chunker::ReadKeys(size_t wanted, size_t elements) {
  if (position_ % row_elements_ != 0) return row_key_;
  const auto rows_in = [this](size_t count) { return (count + row_elements_ - 1) / row_elements_; };
  const Input& keys = *KeysOf(*request_);
  const size_t first = position_ / row_elements_;
  WARPFOLD_TRY_ASSIGN(grpc::Slice slice, ReadInput(keys, first, rows_in(wanted)));
  const size_t rows = rows_in(elements);
  if (const size_t count = slice.size() / SizeOf(TypeOf(keys)); count != rows) {
    return Invalid("the keys and the array differ in length: the {} after {} rows",
                   count < rows ? "keys end" : "array ends", first + std::min(count, rows));
  }
  if (wanted < row_elements_) row_key_ = grpc::Slice(slice.begin(), slice.size());
  return slice;
}

absl::StatusOr<grpc::Slice> Chunker::ReadInput(const Input& input, size_t first, size_t count) {
  const size_t offset = first * SizeOf(TypeOf(input));
  const size_t wanted = count * SizeOf(TypeOf(input));
  if (input.source() != nullptr) return ReadSource(input, offset, wanted);
  return lender_->Lend(PieceOf(*input.view(), offset, wanted));
}

bool Chunker::Rewind() {
  if (failed_) return false;
  for (const Input* input : InputsOf(*request_)) {
    if (started_ && input->source() != nullptr && !input->source()->Rewind()) return false;
  }
  position_ = offsets_read_ = 0;
  started_ = offsets_ended_ = ended_ = false;
  return true;
}

absl::StatusOr<LoadedRequest> LoadedRequest::Load(const Request& request,
                                                  const Shape& result_shape) {
  if (!HasSource(request)) return LoadedRequest(request, result_shape, {});
  Request views = request;
  // A short slice holds its bytes in itself, so the slices must not move.
  std::vector<grpc::Slice> buffers;
  buffers.reserve(kMaxInputs);
  for (const Input* input : InputsOf(views)) {
    if (input->source() == nullptr) continue;
    WARPFOLD_TRY_ASSIGN(const size_t bytes, ByteSize(TypeOf(*input), ShapeOf(*input)));
    // Asking for one byte more finds a Source that runs long.
    WARPFOLD_TRY_ASSIGN(buffers.emplace_back(), ReadSource(*input, 0, bytes + 1));
    // It is a part of `views`, which is not const.
    *const_cast<Input*>(input) = ArrayView(TypeOf(*input), ShapeOf(*input),
                                           std::as_bytes(std::span(buffers.back().begin(), bytes)));
  }
  return LoadedRequest(views, result_shape, std::move(buffers));
}

}  // namespace warpfold::internal
