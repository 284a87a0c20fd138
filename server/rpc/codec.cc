#include "server/rpc/codec.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "kernels/core/status_macros.h"

namespace warpfold::rpc {
namespace {

static_assert(std::endian::native == std::endian::little, "wire data is used as it arrives");

// Pairs one of core's tables with a wire enum by name, so that a new row needs no code here.
template <typename Core, typename Wire, size_t kSize>
class EnumMap {
 public:
  template <typename Row>
  EnumMap(std::string_view prefix, const std::array<Row, kSize>& table) {
    const auto* descriptor = google::protobuf::GetEnumDescriptor<Wire>();
    for (size_t i = 0; i < kSize; ++i) {
      const auto* value = descriptor->FindValueByName(
          absl::AsciiStrToUpper(fmt::format("{}{}", prefix, table[i].name)));
      if (value != nullptr) numbers_[i] = value->number();
    }
  }

  Wire ToWire(Core value) const { return static_cast<Wire>(numbers_[static_cast<size_t>(value)]); }

  std::optional<Core> FromWire(int number) const {
    const auto found = std::ranges::find(numbers_, number);
    if (number == 0 || found == numbers_.end()) return std::nullopt;
    return static_cast<Core>(found - numbers_.begin());
  }

 private:
  std::array<int, kSize> numbers_{};  // 0, which is UNSPECIFIED, where the wire lacks the name.
};

const auto& Operations() {
  static const EnumMap<core::Op, v1::Operation, core::kOps.size()> map("operation_", core::kOps);
  return map;
}

const auto& DataTypes() {
  static const EnumMap<core::DType, v1::DataType, core::kDTypes.size()> map("data_type_",
                                                                            core::kDTypes);
  return map;
}

template <typename Container>
auto View(const Container& values) {
  return std::span(values.data(), values.size());
}

absl::StatusOr<engine::Input> DecodeInput(std::string_view name, const v1::Input& message) {
  engine::Input input;
  std::optional<core::DType> listed;  // The type that a list of numbers has.
  switch (message.source_case()) {
    case v1::Input::kData:
      input.data = std::as_bytes(View(message.data()));
      break;
    case v1::Input::kFloats:
      input.data = std::as_bytes(View(message.floats().values()));
      listed = core::DType::kF64;
      break;
    case v1::Input::kInts:
      input.data = std::as_bytes(View(message.ints().values()));
      listed = core::DType::kI64;
      break;
    case v1::Input::kStreamed:
      input.source = engine::Source::kStreamed;
      break;
    case v1::Input::kResident:
    case v1::Input::kFile:
      return absl::UnimplementedError(fmt::format("input {} is resident or a file", name));
    case v1::Input::SOURCE_NOT_SET:
      return absl::InvalidArgumentError(
          fmt::format("input {} is missing: set its data, floats, ints or streamed", name));
  }

  const int stated = message.dtype();
  const std::optional<core::DType> dtype = stated == 0 ? listed : DataTypes().FromWire(stated);
  if (!dtype) {
    return absl::InvalidArgumentError(
        stated == 0 ? fmt::format("input {} has no dtype", name)
                    : fmt::format("input {} has the unknown dtype {}", name, stated));
  }
  if (listed && dtype != listed) {
    return absl::InvalidArgumentError(
        fmt::format("input {} has dtype {}, but its list of numbers is always {}", name,
                    core::Info(*dtype).name, core::Info(*listed).name));
  }
  input.dtype = *dtype;
  if (message.has_shape()) input.shape = View(message.shape().dims());
  return input;
}

absl::StatusOr<core::NanPolicy> DecodeNanPolicy(int number) {
  switch (number) {
    case v1::NAN_POLICY_UNSPECIFIED:
    case v1::NAN_POLICY_PROPAGATE:
      return core::NanPolicy::kPropagate;
    case v1::NAN_POLICY_SKIP:
      return core::NanPolicy::kSkip;
    case v1::NAN_POLICY_ERROR:
      return core::NanPolicy::kError;
    default:
      return absl::InvalidArgumentError(fmt::format("unknown NaN policy {}", number));
  }
}

absl::StatusOr<engine::Grouping> DecodeGrouping(const v1::Grouping& message) {
  switch (message.kind_case()) {
    case v1::Grouping::kAxes:
      return core::ByAxes{{message.axes().axes().begin(), message.axes().axes().end()}};
    case v1::Grouping::kBlock:
      return core::ByBlock{message.block()};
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
    const std::optional<core::Op> op = Operations().FromWire(number);
    if (!op) return absl::InvalidArgumentError(fmt::format("unknown operation {}", number));
    request.ops.push_back(*op);
  }

  const absl::StatusOr<engine::Input> a = DecodeInput("a", message.a());
  if (!a.ok()) return a.status();
  request.a = *a;
  if (message.has_b()) {
    const absl::StatusOr<engine::Input> b = DecodeInput("b", message.b());
    if (!b.ok()) return b.status();
    request.b = *b;
  }

  const v1::Options& options = message.options();
  const absl::StatusOr<core::NanPolicy> nan = DecodeNanPolicy(options.nan_policy());
  if (!nan.ok()) return nan.status();
  request.options = {.nan = *nan,
                     .ddof = options.ddof(),
                     .as_float = options.as_float(),
                     .rtol = options.rtol(),
                     .atol = options.atol(),
                     .equal_nan = options.equal_nan()};
  if (message.has_grouping()) {
    WARPFOLD_ASSIGN_OR_RETURN(request.grouping, DecodeGrouping(message.grouping()));
  }
  return request;
}

engine::Chunk Decode(const v1::Chunk& message) {
  return {.a = std::as_bytes(View(message.a())),
          .b = std::as_bytes(View(message.b())),
          .keys = std::as_bytes(View(message.keys())),
          .offsets = std::as_bytes(View(message.offsets()))};
}

v1::Operation Encode(core::Op op) { return Operations().ToWire(op); }

void Encode(std::span<const engine::Result> results,
            google::protobuf::RepeatedPtrField<v1::Result>& messages) {
  for (const engine::Result& result : results) {
    v1::Result& message = *messages.Add();
    message.set_operation(Encode(result.op));
    message.set_dtype(DataTypes().ToWire(result.dtype));
    message.mutable_shape()->Add(result.shape.begin(), result.shape.end());
    message.set_first(result.first);
    const size_t count = result.values.size();
    if (count == 0) continue;
    switch (result.dtype) {
      case core::DType::kF64:
        CopyBits(result.values, *message.mutable_float_values());
        break;
      case core::DType::kU64:
        CopyBits(result.values, *message.mutable_uint_values());
        break;
      case core::DType::kBool:
        std::ranges::transform(result.values, Extend(*message.mutable_bool_values(), count),
                               [](uint64_t bits) { return bits != 0; });
        break;
      default:
        CopyBits(result.values, *message.mutable_int_values());
    }
    if (!result.HasNull()) continue;
    std::ranges::transform(result.verdicts, Extend(*message.mutable_valid(), count),
                           [](core::Verdict verdict) { return verdict != core::Verdict::kNull; });
  }
}

}  // namespace warpfold::rpc
