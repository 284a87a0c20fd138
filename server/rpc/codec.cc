#include "server/rpc/codec.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"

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

}  // namespace

absl::StatusOr<engine::Request> Decode(const v1::ReduceRequest& message) {
  if (message.operations_size() > kMaxOperations) {
    return absl::ResourceExhaustedError(
        fmt::format("the request has {} operations; the limit is {}", message.operations_size(),
                    kMaxOperations));
  }
  engine::Request request;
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
  return request;
}

engine::Chunk Decode(const v1::Chunk& message) {
  return {.a = std::as_bytes(View(message.a())), .b = std::as_bytes(View(message.b()))};
}

v1::Operation Encode(core::Op op) { return Operations().ToWire(op); }

void Encode(std::span<const core::Result> results,
            google::protobuf::RepeatedPtrField<v1::Result>& messages) {
  for (const core::Result& result : results) {
    v1::Result& message = *messages.Add();
    message.set_operation(Encode(result.op));
    message.set_dtype(DataTypes().ToWire(result.dtype));
    switch (result.dtype) {
      case core::DType::kF64:
        message.add_float_values(std::bit_cast<double>(result.bits));
        break;
      case core::DType::kU64:
        message.add_uint_values(result.bits);
        break;
      case core::DType::kBool:
        message.add_bool_values(result.bits != 0);
        break;
      default:
        message.add_int_values(std::bit_cast<int64_t>(result.bits));
    }
    if (!result.valid) message.add_valid(false);
  }
}

}  // namespace warpfold::rpc
