#include "client/src/wire/encoding.h"

#include <array>
#include <utility>
#include <variant>

#include "client/src/requests/inputs.h"
#include "google/protobuf/io/coded_stream.h"
#include "warpfold/v1/reduction.pb.h"

namespace warpfold::internal {
namespace {

using google::protobuf::io::CodedOutputStream;

// Below this size, a slice of its own costs more than a copy.
constexpr size_t kMinBorrowedBytes = 2048;

void AppendFieldHeader(std::string& encoded, int number, size_t length) {
  constexpr uint32_t kLengthDelimited = 2;
  std::array<uint8_t, 16> header;
  uint8_t* end = CodedOutputStream::WriteTagToArray(number << 3 | kLengthDelimited, header.data());
  end = CodedOutputStream::WriteVarint64ToArray(length, end);
  encoded.append(reinterpret_cast<const char*>(header.data()), end - header.data());
}

// The size of a field with its header. Its number is below 16, so its tag is one byte.
size_t FieldSize(size_t length) { return 1 + CodedOutputStream::VarintSize64(length) + length; }

void Encode(const Shape& shape, v1::Shape& message) {
  message.mutable_dims()->Add(shape.begin(), shape.end());
}

void Encode(const Store& store, v1::Store& message) {
  for (const std::string& name : store.names) message.add_names(name);
  message.set_ttl_seconds(store.ttl.count());
}

void Encode(const Partial& partial, v1::Partial& message) {
  if (partial.global_shape) Encode(*partial.global_shape, *message.mutable_global_shape());
  message.mutable_origin()->Add(partial.origin.begin(), partial.origin.end());
}

std::string EncodeBounds(const Where& where) {
  v1::Filter message;
  if (const auto* min = std::get_if<double>(&where.min)) message.set_min(*min);
  if (const auto* min = std::get_if<int64_t>(&where.min)) message.set_int_min(*min);
  if (const auto* max = std::get_if<double>(&where.max)) message.set_max(*max);
  if (const auto* max = std::get_if<int64_t>(&where.max)) message.set_int_max(*max);
  return message.SerializeAsString();
}

std::string EncodeSettings(const Request& request) {
  v1::ReduceRequest message;
  for (const Op op : request.ops) message.add_operations(static_cast<v1::Operation>(op));
  EncodeOptions(request.options, *message.mutable_options());
  if (request.rows) {
    message.mutable_rows()->set_start(request.rows->start);
    if (request.rows->stop) message.mutable_rows()->set_stop(*request.rows->stop);
  }
  if (const auto* partial = std::get_if<Partial>(&request.output)) {
    Encode(*partial, *message.mutable_partial());
  }
  if (const auto* store = std::get_if<Store>(&request.output)) {
    Encode(*store, *message.mutable_store());
  }
  if (const auto* by = std::get_if<ByAxes>(&request.grouping)) {
    message.mutable_grouping()->mutable_axes()->mutable_axes()->Add(by->axes.begin(),
                                                                    by->axes.end());
  }
  if (const auto* by = std::get_if<ByBlock>(&request.grouping)) {
    message.mutable_grouping()->set_block(by->size);
  }
  return message.SerializeAsString();
}

}  // namespace

void EncodeOptions(const Options& options, v1::Options& message) {
  message.set_nan_policy(static_cast<v1::NanPolicy>(options.nan));
  message.set_ddof(options.ddof);
  message.set_as_float(options.as_float);
  message.set_rtol(options.rtol);
  message.set_atol(options.atol);
  message.set_equal_nan(options.equal_nan);
  message.mutable_q()->Add(options.q.begin(), options.q.end());
  message.set_k(options.k);
  message.set_bins(options.bins);
  // A server refuses a field that it does not know, so the default goes unsaid.
  if (options.result_dtype != DType::kF64)
    message.set_result_dtype(static_cast<v1::DataType>(options.result_dtype));
  if (options.range) {
    message.mutable_range()->set_low(options.range->low);
    message.mutable_range()->set_high(options.range->high);
  }
}

grpc::Slice Lender::Lend(std::span<const std::byte> bytes) {
  lent_.fetch_add(1, std::memory_order_relaxed);
  const auto give_back = [](void* self) {
    static_cast<Lender*>(self)->lent_.fetch_sub(1, std::memory_order_release);
  };
  // gRPC only reads what it sends.
  return {const_cast<std::byte*>(bytes.data()), bytes.size(), give_back, this};
}

void MessageBuilder::BeginField(int number, size_t length) {
  AppendFieldHeader(tail_, number, length);
}

void MessageBuilder::AppendBorrowed(std::span<const std::byte> bytes) {
  if (bytes.size() >= kMinBorrowedBytes) {
    AppendSlice(lender_->Lend(bytes));
  } else if (!bytes.empty()) {
    tail_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
}

void MessageBuilder::AppendSlice(grpc::Slice slice) {
  FlushTail();
  slices_.push_back(std::move(slice));
}

void MessageBuilder::FlushTail() {
  if (!tail_.empty()) slices_.emplace_back(tail_);
  tail_.clear();
}

grpc::ByteBuffer MessageBuilder::Finish() && {
  FlushTail();
  const std::vector<grpc::Slice> slices = std::move(slices_);
  return {slices.data(), slices.size()};
}

void EncodedRequest::EncodedInput::Nest(int number, const std::string& before) {
  std::string outer = before;
  AppendFieldHeader(outer, number, description.size() + data.size());
  description.insert(0, outer);
}

EncodedRequest::EncodedInput EncodedRequest::EncodeInput(const Input& input, Data data) {
  v1::Input message;
  Describe(input, message);
  const bool streamed = data != Data::kInline && IsStreamed(input);
  if (streamed) message.mutable_streamed()->set_ahead(data == Data::kStreamedBAhead);
  EncodedInput encoded = {.description = message.SerializeAsString()};
  if (!streamed && input.view() != nullptr) {
    encoded.data = input.view()->bytes();
    AppendFieldHeader(encoded.description, v1::Input::kDataFieldNumber, encoded.data.size());
  }
  return encoded;
}

EncodedRequest::EncodedRequest(const Request& request, std::optional<int64_t> groups, Data data)
    : settings_(EncodeSettings(request)) {
  const auto add = [&](const Input& input) -> EncodedInput& {
    const bool is_b = request.b && &input == &*request.b;
    return inputs_.emplace_back(
        EncodeInput(input, is_b || data == Data::kInline ? data : Data::kStreamed));
  };
  add(request.a).Nest(v1::ReduceRequest::kAFieldNumber);
  if (request.b) add(*request.b).Nest(v1::ReduceRequest::kBFieldNumber);
  if (const Input* offsets = OffsetsOf(request)) {
    EncodedInput& encoded = add(*offsets);
    encoded.Nest(v1::Grouping::kOffsetsFieldNumber);
    encoded.Nest(v1::ReduceRequest::kGroupingFieldNumber);
  }
  if (const Input* keys = KeysOf(request)) {
    v1::Grouping::Keys count;
    if (groups) count.set_groups(*groups);
    EncodedInput& encoded = add(*keys);
    encoded.Nest(v1::Grouping::Keys::kKeysFieldNumber, count.SerializeAsString());
    encoded.Nest(v1::Grouping::kKeysFieldNumber);
    encoded.Nest(v1::ReduceRequest::kGroupingFieldNumber);
  }
  if (request.where) {
    EncodedInput& encoded = add(request.where->values);
    encoded.Nest(v1::Filter::kValuesFieldNumber, EncodeBounds(*request.where));
    encoded.Nest(v1::ReduceRequest::kWhereFieldNumber);
  }
}

size_t EncodedRequest::size() const {
  size_t size = settings_.size();
  for (const EncodedInput& input : inputs_) size += input.description.size() + input.data.size();
  return size;
}

size_t EncodedRequest::field_size() const { return FieldSize(size()); }

int64_t EncodedRequest::data_bytes() const {
  int64_t bytes = 0;
  for (const EncodedInput& input : inputs_) bytes += std::ssize(input.data);
  return bytes;
}

void EncodedRequest::AppendTo(MessageBuilder& message) const {
  message.Append(settings_);
  for (const EncodedInput& input : inputs_) {
    message.Append(input.description);
    message.AppendBorrowed(input.data);
  }
}

void EncodedRequest::AppendToBatch(MessageBuilder& message) const {
  message.BeginField(v1::ReduceBatchRequest::kRequestsFieldNumber, size());
  AppendTo(message);
}

void EncodedRequest::AppendToStream(MessageBuilder& message) const {
  message.BeginField(v1::ReduceStreamRequest::kHeaderFieldNumber, size());
  AppendTo(message);
}

grpc::ByteBuffer EncodeChunk(const Chunk& chunk, Lender& lender) {
  const auto fields = std::to_array<std::pair<int, const grpc::Slice*>>(
      {{v1::Chunk::kAFieldNumber, &chunk.a},
       {v1::Chunk::kBFieldNumber, &chunk.b},
       {v1::Chunk::kKeysFieldNumber, &chunk.keys},
       {v1::Chunk::kOffsetsFieldNumber, &chunk.offsets},
       {v1::Chunk::kWhereFieldNumber, &chunk.where}});
  size_t size = 0;
  for (const auto& [number, slice] : fields)
    size += slice->size() > 0 ? FieldSize(slice->size()) : 0;
  MessageBuilder message(lender);
  message.BeginField(v1::ReduceStreamRequest::kChunkFieldNumber, size);
  for (const auto& [number, slice] : fields) {
    if (slice->size() == 0) continue;
    message.BeginField(number, slice->size());
    message.AppendSlice(*slice);
  }
  return std::move(message).Finish();
}

grpc::ByteBuffer EncodeMergeHeader(const MergeOutput& output) {
  v1::MergeRequest message;
  v1::MergeRequest::Header& header = *message.mutable_header();
  if (std::holds_alternative<KeepPartial>(output)) header.mutable_partial();
  if (const auto* store = std::get_if<Store>(&output)) Encode(*store, *header.mutable_store());
  return ToMessage(message.SerializeAsString());
}

grpc::ByteBuffer EncodeStates(std::span<const std::span<const std::byte>> pieces, Lender& lender) {
  size_t size = 0;
  for (const std::span<const std::byte> piece : pieces) size += piece.size();
  MessageBuilder message(lender);
  message.BeginField(v1::MergeRequest::kStatesFieldNumber, size);
  for (const std::span<const std::byte> piece : pieces) message.AppendBorrowed(piece);
  return std::move(message).Finish();
}

grpc::ByteBuffer EncodeBytes(int number, const grpc::Slice& bytes, Lender& lender) {
  MessageBuilder message(lender);
  message.BeginField(number, bytes.size());
  message.AppendSlice(bytes);
  return std::move(message).Finish();
}

grpc::ByteBuffer ToMessage(const std::string& encoded) {
  const grpc::Slice slice(encoded);
  return {&slice, 1};
}

void Describe(const Input& input, v1::Input& message) {
  if (const Shape* shape = ShapeOf(input)) Encode(*shape, *message.mutable_shape());
  if (const Resident* resident = input.resident()) return message.set_resident(resident->name);
  message.set_dtype(static_cast<v1::DataType>(TypeOf(input)));
  if (const ServerFile* file = input.file()) {
    message.mutable_file()->set_path(file->path);
    message.mutable_file()->set_offset(file->offset);
    if (file->length) message.mutable_file()->set_length(*file->length);
    if (file->change_time_ns) message.mutable_file()->set_change_time_ns(*file->change_time_ns);
  }
}

}  // namespace warpfold::internal
