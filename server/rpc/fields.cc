#include "server/rpc/fields.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "warpfold/v1/reduction.pb.h"

namespace warpfold::rpc {
namespace {

using engine::ChunkMessage;
using engine::Payload;

struct Field {
  int number;
  std::optional<Payload> content;  // None for a varint.
};

// Takes a field off the front, if it is whole: a tag of one byte, then a varint of up to four that
// is its value or its length.
std::optional<Field> TakeField(Payload& rest) {
  constexpr uint8_t kMore = 0x80;
  constexpr int kVarint = 0;
  constexpr int kLengthDelimited = 2;
  std::array<uint8_t, 5> head{};
  const Payload start = rest.Part(0, std::min(rest.size(), std::ssize(head)));
  start.CopyTo(head.data());
  const int type = head[0] & (kMore | 7);
  if (type != kVarint && type != kLengthDelimited) return std::nullopt;

  int64_t value = 0;
  for (int64_t i = 1; i < start.size(); ++i) {
    value |= int64_t{head[i] & ~kMore} << 7 * (i - 1);
    if ((head[i] & kMore) != 0) continue;
    Field field = {.number = head[0] >> 3};
    const Payload after = rest.From(i + 1);
    const int64_t length = type == kVarint ? 0 : value;
    if (length > after.size()) break;
    if (type == kLengthDelimited) field.content = after.Part(0, length);
    rest = after.From(length);
    return field;
  }
  return std::nullopt;
}

Payload* PartOf(ChunkMessage& chunk, int number) {
  switch (number) {
    case v1::Chunk::kAFieldNumber:
      return &chunk.a;
    case v1::Chunk::kBFieldNumber:
      return &chunk.b;
    case v1::Chunk::kKeysFieldNumber:
      return &chunk.keys;
    case v1::Chunk::kOffsetsFieldNumber:
      return &chunk.offsets;
    case v1::Chunk::kWhereFieldNumber:
      return &chunk.filter;
    default:
      return nullptr;
  }
}

struct Range {
  int64_t start;
  int64_t size;
};

// Where the content of the last field with this number lies. As in protobuf, that one counts.
std::optional<Range> Locate(Payload message, int number) {
  std::optional<Range> last;
  for (Payload rest = message; !rest.empty();) {
    const std::optional<Field> field = TakeField(rest);
    if (!field) return std::nullopt;
    if (field->number != number || !field->content) continue;
    const int64_t size = field->content->size();
    last = Range{message.size() - rest.size() - size, size};
  }
  return last;
}

// The bytes of a request around its `a.data`.
class Frame {
 public:
  static std::optional<Frame> Of(Payload request) {
    const std::optional<Range> a = Locate(request, v1::ReduceRequest::kAFieldNumber);
    if (!a) return std::nullopt;
    const std::optional<Range> data =
        Locate(request.Part(a->start, a->size), v1::Input::kDataFieldNumber);
    if (!data || request.size() - data->size > kMaxBytes) return std::nullopt;
    return Frame(request, {a->start + data->start, data->size});
  }

  // The data of another request, if that has the same frame.
  std::optional<Payload> Match(Payload request) const {
    if (request.size() != size_ || Around(request) != bytes_) return std::nullopt;
    return request.Part(data_.start, data_.size);
  }

 private:
  static constexpr int kMaxBytes = 256;
  using Buffer = std::array<uint8_t, kMaxBytes>;

  Frame(Payload request, Range data) : size_(request.size()), data_(data) {
    bytes_ = Around(request);
  }

  Buffer Around(Payload request) const {
    Buffer bytes{};
    request.Part(0, data_.start).CopyTo(bytes.data());
    request.From(data_.start + data_.size).CopyTo(bytes.data() + data_.start);
    return bytes;
  }

  int64_t size_;
  Range data_;
  Buffer bytes_;
};

}  // namespace

std::optional<Payload> FindOnlyField(Payload message, int number) {
  const std::optional<Field> field = TakeField(message);
  if (!field || field->number != number || !message.empty()) return std::nullopt;
  return field->content;
}

std::optional<ChunkMessage> FindChunk(Payload message) {
  std::optional<Payload> rest = FindOnlyField(message, v1::ReduceStreamRequest::kChunkFieldNumber);
  if (!rest) return std::nullopt;
  ChunkMessage chunk;
  while (!rest->empty()) {
    const std::optional<Field> field = TakeField(*rest);
    if (!field || !field->content) return std::nullopt;
    Payload* const part = PartOf(chunk, field->number);
    if (part == nullptr) return std::nullopt;
    *part = *field->content;
  }
  return chunk;
}

std::vector<BatchEntry> FindRepeats(Payload message, int max_requests) {
  std::vector<BatchEntry> entries;
  std::optional<Frame> frame;
  bool repeats = false;
  while (!message.empty()) {
    const std::optional<Field> field = TakeField(message);
    if (!field || field->number != v1::ReduceBatchRequest::kRequestsFieldNumber ||
        !field->content || std::ssize(entries) == max_requests) {
      return {};
    }
    const std::optional<Payload> data = frame ? frame->Match(*field->content) : std::nullopt;
    if (!data) frame = Frame::Of(*field->content);
    repeats = repeats || data.has_value();
    entries.push_back({*field->content, data});
  }
  if (!repeats) entries.clear();
  return entries;
}

}  // namespace warpfold::rpc
