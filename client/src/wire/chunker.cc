#include "client/src/wire/chunker.h"

#include <algorithm>
#include <bit>
#include <span>
#include <string_view>

#include "client/src/requests/inputs.h"
#include "client/src/status.h"

namespace warpfold::internal {
namespace {

// Reads `wanted` bytes, or fewer at the end, of a Source that has given `offset` so far. gRPC frees
// the buffer when it is done with it.
absl::StatusOr<grpc::Slice> ReadSource(Source& source, size_t offset, size_t wanted) {
  auto* data = new std::byte[wanted];
  const grpc::Slice slice(data, wanted, [](void* p) { delete[] static_cast<std::byte*>(p); });
  WARPFOLD_ASSIGN_OR_RETURN(const size_t filled, FillFrom(source, offset, {data, wanted}));
  return slice.sub(0, filled);
}

size_t RankOf(const Input& input) { return ShapeOf(input)->size(); }

}  // namespace

Chunker::Chunker(const Request& request, Lender& lender, bool b_ahead)
    : request_(&request), lender_(&lender) {
  const Input* b = request.b ? &*request.b : nullptr;
  for (const Preamble& preamble : {Preamble{OffsetsOf(request), &Chunk::offsets},
                                   Preamble{b_ahead ? b : nullptr, &Chunk::b}}) {
    if (preamble.input != nullptr && IsStreamed(*preamble.input)) preambles_.push_back(preamble);
  }
  const auto add = [this](const Input* input, grpc::Slice Chunk::* field) {
    if (input != nullptr && IsStreamed(*input)) tracks_.push_back({input, field});
  };
  add(&request.a, &Chunk::a);
  if (!b_ahead) add(b, &Chunk::b);
  add(KeysOf(request), &Chunk::keys);
  add(FilterOf(request), &Chunk::where);
  if (tracks_.empty()) return;
  std::ranges::stable_sort(tracks_, std::greater(),
                           [](const Track& track) { return RankOf(*track.input); });
  const Shape& lead = *ShapeOf(*tracks_[0].input);
  for (Track& track : tracks_)
    track.row = core::Product(std::span(lead).subspan(RankOf(*track.input)));
  // A chunk has keys only for the rows that its elements touch.
  std::erase_if(tracks_, [](const Track& track) { return track.row == 0; });
  ChooseChunkSize();
}

// Each track's row is a multiple of the one before, so whole rows of the last that fits a chunk are
// whole rows of those too.
void Chunker::ChooseChunkSize() {
  size_t row = 1;
  size_t row_bytes = 0;
  for (const Track& track : tracks_) {
    if (std::cmp_greater(track.row, kChunkBytes)) break;
    const size_t bytes = row_bytes * (track.row / row) + SizeOf(TypeOf(*track.input));
    if (std::cmp_greater(bytes, kChunkBytes)) break;
    row = track.row;
    row_bytes = bytes;
    chunk_elements_ = std::bit_floor(kChunkBytes / bytes) * row;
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
  for (auto& [input, field, elements_read, ended] : preambles_) {
    if (ended) continue;
    const size_t size = SizeOf(TypeOf(*input));
    WARPFOLD_ASSIGN_OR_RETURN(chunk.*field, ReadInput(*input, elements_read, kChunkBytes / size));
    elements_read += (chunk.*field).size() / size;
    ended = chunk.bytes() < kChunkBytes;
    if (chunk.bytes() > 0) return chunk;
  }
  if (tracks_.empty()) return chunk;

  size_t wanted = chunk_elements_;
  for (const Track& track : tracks_) {
    if (chunk_elements_ % track.row != 0) {
      wanted = std::min(wanted, track.row - position_ % track.row);
    }
  }
  const Track& lead = tracks_[0];
  WARPFOLD_ASSIGN_OR_RETURN(chunk.*lead.field, ReadInput(*lead.input, position_, wanted));
  const size_t elements = (chunk.*lead.field).size() / SizeOf(TypeOf(*lead.input));
  for (Track& track : std::span(tracks_).subspan(1)) {
    WARPFOLD_ASSIGN_OR_RETURN(chunk.*track.field, Follow(track, wanted, elements));
  }
  position_ += elements;
  ended_ = elements < wanted;
  return chunk;
}

// What goes with the lead's next `elements`. Reading for all the `wanted` finds an input that runs
// long.
absl::StatusOr<grpc::Slice> Chunker::Follow(Track& track, size_t wanted, size_t elements) {
  if (position_ % track.row != 0) return track.held;
  const auto rows_in = [&track](size_t count) { return (count + track.row - 1) / track.row; };
  const size_t first = position_ / track.row;
  WARPFOLD_ASSIGN_OR_RETURN(grpc::Slice slice, ReadInput(*track.input, first, rows_in(wanted)));
  const size_t rows = rows_in(elements);
  if (const size_t count = slice.size() / SizeOf(TypeOf(*track.input)); count != rows) {
    return LengthsDiffer(track, count < rows, first + std::min(count, rows));
  }
  if (wanted < track.row) track.held = grpc::Slice(slice.begin(), slice.size());
  return slice;
}

absl::Status Chunker::LengthsDiffer(const Track& track, bool shorter, size_t length) const {
  if (track.field == &Chunk::b) {
    return Invalid("the arrays differ in shape: the {} ends after {} elements",
                   shorter ? "second" : "first", length);
  }
  const auto name = [](const Track& of) -> std::string_view {
    if (of.field == &Chunk::keys) return "keys";
    return of.field == &Chunk::where ? "filter" : "array";
  };
  const std::string_view ended = name(shorter ? track : tracks_[0]);
  return Invalid("the {} and the {} differ in length: the {} {} after {} rows", name(track),
                 name(tracks_[0]), ended, ended == "keys" ? "end" : "ends", length);
}

absl::StatusOr<grpc::Slice> Chunker::ReadInput(const Input& input, size_t first, size_t count) {
  const size_t offset = first * SizeOf(TypeOf(input));
  const size_t wanted = count * SizeOf(TypeOf(input));
  if (input.source() != nullptr) return ReadSource(*input.source(), offset, wanted);
  return lender_->Lend(PieceOf(*input.view(), offset, wanted));
}

bool Chunker::Rewind() {
  if (failed_) return false;
  for (const Input* input : InputsOf(*request_)) {
    if (started_ && input->source() != nullptr && !input->source()->Rewind()) return false;
  }
  for (Preamble& preamble : preambles_) preamble = {preamble.input, preamble.field};
  position_ = 0;
  started_ = ended_ = false;
  return true;
}

absl::StatusOr<LoadedRequest> LoadedRequest::Load(const Request& request,
                                                  std::optional<int64_t> groups) {
  if (!HasSource(request)) return LoadedRequest(request, groups, {});
  Request views = request;
  // A short slice holds its bytes in itself, so the slices must not move.
  std::vector<grpc::Slice> buffers;
  buffers.reserve(kMaxInputs);
  for (const Input* input : InputsOf(views)) {
    Source* source = input->source();
    if (source == nullptr) continue;
    WARPFOLD_ASSIGN_OR_RETURN(const size_t bytes, ByteSize(source->dtype(), source->shape()));
    // Asking for one byte more finds a Source that runs long.
    WARPFOLD_ASSIGN_OR_RETURN(buffers.emplace_back(), ReadSource(*source, 0, bytes + 1));
    Within(views, input) = ArrayView(source->dtype(), source->shape(),
                                     std::as_bytes(std::span(buffers.back().begin(), bytes)));
  }
  return LoadedRequest(views, groups, std::move(buffers));
}

}  // namespace warpfold::internal
