#include "client/src/chunker.h"

#include <algorithm>
#include <bit>
#include <span>

#include "client/src/inputs.h"
#include "client/src/status.h"

namespace warpfold::internal {
namespace {

// Checks a Source that has given `bytes` so far against its shape.
absl::Status CheckLength(const Input& input, size_t bytes, bool ended) {
  const DType dtype = TypeOf(input);
  const Shape& shape = ShapeOf(input);
  if (HasUnknownLength(input)) {
    WARPFOLD_TRY_ASSIGN(const size_t row, ByteSize(dtype, std::span(shape).subspan(1)));
    if (!ended || bytes == 0 || (row != 0 && bytes % row == 0)) return absl::OkStatus();
    return Invalid("the data ends after {} bytes, which is not a multiple of the {} in each {} {}",
                   bytes, row, Name(dtype), shape.size() == 1 ? "element" : "row");
  }
  WARPFOLD_TRY_ASSIGN(const size_t needed, ByteSize(dtype, shape));
  if (bytes == needed || (bytes < needed && !ended)) return absl::OkStatus();
  return Invalid("shape {} of {} needs {} bytes, but the data has {}", ToString(shape), Name(dtype),
                 needed, bytes > needed ? "more" : std::to_string(bytes));
}

// Reads `wanted` bytes, or fewer at the end, of a Source that has given `offset` so far. gRPC frees
// the buffer when it is done with it.
absl::StatusOr<grpc::Slice> ReadSource(const Input& input, size_t offset, size_t wanted) {
  auto* data = new std::byte[wanted];
  const grpc::Slice slice(data, wanted, [](void* p) { delete[] static_cast<std::byte*>(p); });
  size_t filled = 0;
  while (filled < wanted) {
    WARPFOLD_TRY_ASSIGN(const size_t count, input.source()->Read({data + filled, wanted - filled}));
    if (count == 0) break;
    if (count > wanted - filled) return Invalid("a Source read more than its buffer holds");
    filled += count;
  }
  WARPFOLD_TRY(CheckLength(input, offset + filled, /*ended=*/filled < wanted));
  return slice.sub(0, filled);
}

}  // namespace

Chunker::Chunker(const Request& request, Lender& lender) : request_(&request), lender_(&lender) {
  size_t element_bytes = 0;
  for (const Input* input : InputsOf(request)) element_bytes += SizeOf(TypeOf(*input));
  chunk_elements_ = kChunkBytes / std::bit_ceil(element_bytes);
}

absl::StatusOr<Chunker::Chunk> Chunker::Next() {
  if (ended_) return Chunk{};
  started_ = true;
  absl::StatusOr<Chunk> chunk = Read();
  failed_ = !chunk.ok();
  return chunk;
}

absl::StatusOr<Chunker::Chunk> Chunker::Read() {
  Chunk chunk;
  size_t elements = 0;
  for (const Input* input : InputsOf(*request_)) {
    WARPFOLD_TRY_ASSIGN(grpc::Slice slice, ReadInput(*input));
    const size_t count = slice.size() / SizeOf(TypeOf(*input));
    if (!chunk.slices.empty() && count != elements) {
      return Invalid("the arrays differ in shape: the {} ends after {} elements",
                     elements < count ? "first" : "second", position_ + std::min(elements, count));
    }
    elements = count;
    chunk.bytes += static_cast<int64_t>(slice.size());
    chunk.slices.push_back(std::move(slice));
  }
  position_ += elements;
  ended_ = elements < chunk_elements_;
  return chunk;
}

absl::StatusOr<grpc::Slice> Chunker::ReadInput(const Input& input) {
  const size_t offset = position_ * SizeOf(TypeOf(input));
  const size_t wanted = chunk_elements_ * SizeOf(TypeOf(input));
  if (input.source() != nullptr) return ReadSource(input, offset, wanted);
  const std::span<const std::byte> rest = input.view()->bytes().subspan(offset);
  return lender_->Lend(rest.first(std::min(wanted, rest.size())));
}

bool Chunker::Rewind() {
  if (failed_) return false;
  for (const Input* input : InputsOf(*request_)) {
    if (started_ && input->source() != nullptr && !input->source()->Rewind()) return false;
  }
  position_ = 0;
  started_ = ended_ = false;
  return true;
}

absl::StatusOr<LoadedRequest> LoadedRequest::Load(const Request& request) {
  if (!HasSource(request)) return LoadedRequest(request, {});
  Request views = request;
  // A short slice holds its bytes in itself, so the slices must not move.
  std::vector<grpc::Slice> buffers;
  buffers.reserve(2);
  for (Input* input : {&views.a, views.b ? &*views.b : nullptr}) {
    if (input == nullptr || input->source() == nullptr) continue;
    WARPFOLD_TRY_ASSIGN(const size_t bytes, ByteSize(TypeOf(*input), ShapeOf(*input)));
    // Asking for one byte more finds a Source that runs long.
    WARPFOLD_TRY_ASSIGN(buffers.emplace_back(), ReadSource(*input, 0, bytes + 1));
    *input = ArrayView(TypeOf(*input), ShapeOf(*input),
                       std::as_bytes(std::span(buffers.back().begin(), bytes)));
  }
  return LoadedRequest(views, std::move(buffers));
}

}  // namespace warpfold::internal
