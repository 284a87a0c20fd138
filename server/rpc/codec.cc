#include "server/rpc/codec.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "kernels/types/status_macros.h"

namespace warpfold::rpc {
namespace {

static_assert(std::endian::native == std::endian::little, "wire data is used as it arrives");

// The numbers of operations and element types are those of the wire.
template <typename Enum>
std::optional<Enum> FromWire(int number) {
  const auto value = static_cast<Enum>(static_cast<uint8_t>(number));
  return static_cast<int>(value) == number && core::IsKnown(value) ? std::optional(value)
                                                                   : std::nullopt;
}

v1::DataType ToWire(DType dtype) { return static_cast<v1::DataType>(dtype); }

template <typename Container>
auto View(const Container& values) {
  return std::span(values.data(), values.size());
}

absl::StatusOr<engine::Input> DecodeInput(std::string_view name, const v1::Input& message) {
  engine::Input input;
  std::optional<DType> listed;  // The type that a list of numbers has.
  switch (message.source_case()) {
    case v1::Input::kData:
      input.data = std::as_bytes(View(message.data()));
      break;
    case v1::Input::kFloats:
      input.data = std::as_bytes(View(message.floats().values()));
      listed = DType::kF64;
      break;
    case v1::Input::kInts:
      input.data = std::as_bytes(View(message.ints().values()));
      listed = DType::kI64;
      break;
    case v1::Input::kStreamed:
      input.source = engine::Source::kStreamed;
      input.ahead = message.streamed().ahead();
      if (input.ahead && name != "b") {
        return absl::InvalidArgumentError(
            fmt::format("input {} is marked `ahead`, which only input b may be", name));
      }
      break;
    case v1::Input::kResident:
      input.source = engine::Source::kResident;
      input.name = message.resident();
      break;
    case v1::Input::kFile:
      input.source = engine::Source::kFile;
      input.name = message.file().path();
      input.offset = message.file().offset();
      if (message.file().has_length()) input.length = message.file().length();
      if (message.file().has_change_time_ns()) {
        input.change_time_ns = message.file().change_time_ns();
      }
      break;
    case v1::Input::SOURCE_NOT_SET:
      return absl::InvalidArgumentError(fmt::format(
          "input {} is missing: set its data, floats, ints, streamed, resident or file", name));
  }

  const int stated = message.dtype();
  const std::optional<DType> dtype = stated == 0 ? listed : FromWire<DType>(stated);
  if (!dtype && (stated != 0 || !message.has_resident())) {
    return absl::InvalidArgumentError(
        stated == 0 ? fmt::format("input {} has no dtype", name)
                    : fmt::format("input {} has the unknown dtype {}", name, stated));
  }
  if (listed && dtype && dtype != listed) {
    return absl::InvalidArgumentError(
        fmt::format("input {} has dtype {}, but its list of numbers is always {}", name,
                    core::Info(*dtype).name, core::Info(*listed).name));
  }
  input.dtype = dtype;
  if (message.has_shape()) input.shape = View(message.shape().dims());
  return input;
}

absl::StatusOr<NanPolicy> DecodeNanPolicy(int number) {
  switch (number) {
    case v1::NAN_POLICY_UNSPECIFIED:
    case v1::NAN_POLICY_PROPAGATE:
      return NanPolicy::kPropagate;
    case v1::NAN_POLICY_SKIP:
      return NanPolicy::kSkip;
    case v1::NAN_POLICY_ERROR:
      return NanPolicy::kError;
    default:
      return absl::InvalidArgumentError(fmt::format("unknown NaN policy {}", number));
  }
}

absl::StatusOr<engine::Grouping> DecodeGrouping(const v1::Grouping& message) {
  switch (message.kind_case()) {
    case v1::Grouping::kAxes:
      return ByAxes{{message.axes().axes().begin(), message.axes().axes().end()}};
    case v1::Grouping::kBlock:
      return ByBlock{message.block()};
    case v1::Grouping::kOffsets: {
      engine::ByOffsets by;
      WARPFOLD_ASSIGN_OR_RETURN(by.offsets, DecodeInput("offsets", message.offsets()));
      return by;
    }
    case v1::Grouping::kKeys: {
      engine::ByKeys by;
      WARPFOLD_ASSIGN_OR_RETURN(by.keys, DecodeInput("keys", message.keys().keys()));
      if (message.keys().has_groups()) by.groups = message.keys().groups();
      return by;
    }
    case v1::Grouping::KIND_NOT_SET:
      break;
  }
  return absl::InvalidArgumentError("the grouping is empty: set its axes, block, offsets or keys");
}

absl::StatusOr<engine::Filter> DecodeFilter(const v1::Filter& message) {
  engine::Filter filter;
  WARPFOLD_ASSIGN_OR_RETURN(filter.values, DecodeInput("where", message.values()));
  if (message.has_min()) filter.min = message.min();
  if (message.has_int_min()) filter.min = message.int_min();
  if (message.has_max()) filter.max = message.max();
  if (message.has_int_max()) filter.max = message.int_max();
  return filter;
}

engine::RowRange DecodeRows(const v1::RowRange& message) {
  return {message.start(), message.has_stop() ? std::optional(message.stop()) : std::nullopt};
}

void DecodePartial(const v1::Partial& message, engine::Request& request) {
  auto& placement = request.partial.emplace();
  placement.origin.assign(message.origin().begin(), message.origin().end());
  if (!message.has_global_shape()) return;
  const auto& dims = message.global_shape().dims();
  placement.global_shape.emplace(dims.begin(), dims.end());
}

absl::StatusOr<engine::StoreAs> DecodeStore(const v1::Store& message) {
  if (message.names_size() > kMaxOperations) {
    return absl::ResourceExhaustedError(fmt::format("there are {} names to store; the limit is {}",
                                                    message.names_size(), kMaxOperations));
  }
  return engine::StoreAs{{message.names().begin(), message.names().end()}, message.ttl_seconds()};
}

absl::StatusOr<engine::Stripe> DecodeStripe(const v1::Stripe& message) {
  using Kind = engine::Stripe::Kind;
  if (message.step_case() == v1::Stripe::STEP_NOT_SET) {
    return absl::InvalidArgumentError("the stripe has no step: set its offset, commit or abort");
  }
  engine::Stripe stripe = {.upload = message.upload(), .offset = message.offset()};
  if (!message.has_offset()) stripe.kind = message.has_commit() ? Kind::kCommit : Kind::kAbort;
  return stripe;
}

// Lengthens the list by `count` values, which the caller must set.
template <typename T>
T* Extend(google::protobuf::RepeatedField<T>& list, size_t count) {
  list.Reserve(list.size() + static_cast<int>(count));
  return list.AddNAlreadyReserved(static_cast<int>(count));
}

template <typename T>
void CopyBits(std::span<const uint64_t> values, google::protobuf::RepeatedField<T>& list) {
  static_assert(sizeof(T) == sizeof(uint64_t));
  std::memcpy(Extend(list, values.size()), values.data(), values.size_bytes());
}

}  // namespace

absl::StatusOr<Op> DecodeOperation(int number) {
  if (const std::optional<Op> op = FromWire<Op>(number)) return *op;
  return absl::InvalidArgumentError(fmt::format("unknown operation {}", number));
}

absl::Status DecodeOptions(const v1::Options& message, core::ReducerOptions& options,
                           core::OrderOptions& order) {
  WARPFOLD_ASSIGN_OR_RETURN(const NanPolicy nan, DecodeNanPolicy(message.nan_policy()));
  options = {.nan = nan,
             .ddof = message.ddof(),
             .as_float = message.as_float(),
             .rtol = message.rtol(),
             .atol = message.atol(),
             .equal_nan = message.equal_nan()};
  if (const int number = message.result_dtype(); number != 0) {
    const std::optional<DType> dtype = FromWire<DType>(number);
    if (!dtype) return absl::InvalidArgumentError(fmt::format("unknown result_dtype {}", number));
    options.result_dtype = *dtype;
  }
  order.q.assign(message.q().begin(), message.q().end());
  order.k = message.k();
  if (message.has_bins()) order.bins = message.bins();
  if (message.has_range()) order.range = Range{message.range().low(), message.range().high()};
  return absl::OkStatus();
}

absl::StatusOr<engine::Request> Decode(const v1::ReduceRequest& message,
                                       const engine::RequestLimits& limits) {
  if (message.operations_size() > kMaxOperations) {
    return absl::ResourceExhaustedError(
        fmt::format("the request has {} operations; the limit is {}", message.operations_size(),
                    kMaxOperations));
  }
  engine::Request request = {.limits = limits};
  request.ops.reserve(message.operations_size());
  for (const int number : message.operations()) {
    WARPFOLD_ASSIGN_OR_RETURN(request.ops.emplace_back(), DecodeOperation(number));
  }

  WARPFOLD_ASSIGN_OR_RETURN(request.a, DecodeInput("a", message.a()));
  if (message.has_b()) {
    WARPFOLD_ASSIGN_OR_RETURN(request.b, DecodeInput("b", message.b()));
  }
  WARPFOLD_RETURN_IF_ERROR(DecodeOptions(message.options(), request.options, request.order));
  if (message.has_grouping()) {
    WARPFOLD_ASSIGN_OR_RETURN(request.grouping, DecodeGrouping(message.grouping()));
  }
  if (message.has_rows()) request.rows = DecodeRows(message.rows());
  if (message.has_where()) {
    WARPFOLD_ASSIGN_OR_RETURN(request.where, DecodeFilter(message.where()));
  }
  if (message.has_partial()) DecodePartial(message.partial(), request);
  if (message.has_store()) {
    WARPFOLD_ASSIGN_OR_RETURN(request.store, DecodeStore(message.store()));
  }
  return request;
}

absl::StatusOr<engine::MergeRequest> Decode(const v1::MergeRequest::Header& message,
                                            const engine::RequestLimits& limits) {
  engine::MergeRequest request = {.keep_state = message.has_partial(), .limits = limits};
  if (message.has_store()) {
    WARPFOLD_ASSIGN_OR_RETURN(request.store, DecodeStore(message.store()));
  }
  return request;
}

absl::StatusOr<engine::PutRequest> Decode(const v1::PutArrayRequest::Header& message,
                                          const engine::RequestLimits& limits) {
  engine::PutRequest request = {
      .name = message.name(), .ttl_seconds = message.ttl_seconds(), .limits = limits};
  WARPFOLD_ASSIGN_OR_RETURN(request.array, DecodeInput("array", message.array()));
  if (message.has_stripe()) {
    WARPFOLD_ASSIGN_OR_RETURN(request.stripe, DecodeStripe(message.stripe()));
  }
  return request;
}

engine::ChunkMessage Decode(const v1::Chunk& message) {
  return {.a = std::as_bytes(View(message.a())),
          .b = std::as_bytes(View(message.b())),
          .keys = std::as_bytes(View(message.keys())),
          .offsets = std::as_bytes(View(message.offsets())),
          .filter = std::as_bytes(View(message.where()))};
}

v1::Operation Encode(Op op) { return static_cast<v1::Operation>(op); }

void Encode(const engine::Result& result, v1::Result& message) {
  message.set_operation(Encode(result.op));
  message.set_dtype(ToWire(result.dtype));
  message.mutable_shape()->Add(result.shape.begin(), result.shape.end());
  message.set_first(result.first);
  const size_t count = result.values.size();
  if (count == 0) return;
  switch (result.dtype) {
    case DType::kF16:
    case DType::kBF16:
    case DType::kF32:
    case DType::kF64:
      CopyBits(result.values, *message.mutable_float_values());
      break;
    case DType::kU64:
      CopyBits(result.values, *message.mutable_uint_values());
      break;
    case DType::kBool:
      std::ranges::transform(result.values, Extend(*message.mutable_bool_values(), count),
                             [](uint64_t bits) { return bits != 0; });
      break;
    default:
      CopyBits(result.values, *message.mutable_int_values());
  }
  if (!result.HasNull()) return;
  std::ranges::transform(result.verdicts, Extend(*message.mutable_valid(), count),
                         [](core::Verdict verdict) { return verdict != core::Verdict::kNull; });
}

void Encode(const engine::Engine& engine, const engine::Execution& execution,
            v1::Execution& message) {
  message.set_backend(engine.backend().name);
  message.set_instance(engine.instance());
  message.set_batch_size(execution.batch_size);
  message.set_queue_seconds(execution.queued.count());
  message.set_compute_seconds(execution.computing.count());
}

void Encode(const engine::ArrayInfo& info, v1::ArrayInfo& message) {
  message.set_name(info.name);
  message.set_dtype(ToWire(info.dtype));
  message.mutable_shape()->Add(info.shape.begin(), info.shape.end());
  message.set_bytes(info.bytes);
  message.set_sorted_bytes(info.sorted_bytes);
  message.set_ttl_seconds(info.ttl_seconds);
  message.set_nulls(info.nulls);
}

}  // namespace warpfold::rpc
