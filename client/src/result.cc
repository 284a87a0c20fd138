#include "warpfold/result.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <type_traits>

#include "fmt/core.h"
#include "kernels/types/dtypes.h"
#include "kernels/types/float_mode.h"

namespace warpfold {
namespace {

DType TypeOf(const Result::Storage& values, DType floats) {
  return std::array{floats, DType::kI64, DType::kU64, DType::kBool}[values.index()];
}

// Whether the operation gives elements of its input, among which any integer may be.
bool YieldsElements(Op op) {
  return core::IsKnown(op) && core::Info(op).yields == core::Yields::kElement;
}

// Each takes a value that its type holds.
uint16_t BF16Bits(float value) { return std::bit_cast<uint32_t>(value) >> 16; }

uint16_t F16Bits(float value) {
  const uint32_t sign = std::signbit(value) ? 0x8000 : 0;
  if (!std::isfinite(value)) return sign | (std::isnan(value) ? 0x7e00 : 0x7c00);
  // The two exponents' biases differ by 112, and the fractions' lengths by 13 bits. That holds for
  // subnormals too.
  return sign | std::bit_cast<uint32_t>(std::abs(value) * 0x1p-112F) >> 13;
}

}  // namespace

Result::Result(Op op, Shape shape, Storage values, std::vector<bool> valid, DType floats)
    : op_(op),
      shape_(std::move(shape)),
      values_(std::move(values)),
      valid_(std::move(valid)),
      dtype_(TypeOf(values_, floats)),
      plain_(core::IsFloat(dtype_) || !YieldsElements(op) ||
             std::ranges::find(valid_, false) == valid_.end()) {
  if (!ReadsAs(DType::kF32)) return;
  const core::StandardFloatMode mode;  // The caller's may flush subnormals.
  const auto& doubles = std::get<std::vector<double>>(values_);
  floats_.assign(doubles.begin(), doubles.end());
  if (dtype_ == DType::kF32) return;
  halves_.resize(floats_.size());
  std::ranges::transform(floats_, halves_.begin(), dtype_ == DType::kF16 ? F16Bits : BF16Bits);
}

bool Result::ReadsAs(DType wanted) const {
  if (!core::IsFloat(dtype_)) return wanted == dtype_;
  return wanted == DType::kF64 || (wanted == DType::kF32 && dtype_ != DType::kF64);
}

size_t Result::size() const {
  // TakeValues may have emptied either copy.
  if (ReadsAs(DType::kF32) && floats_.empty()) return 0;
  return std::visit([](const auto& held) { return held.size(); }, values_);
}

Value Result::value(size_t index) const {
  if (is_null(index)) return {};
  return std::visit(
      [index]<typename T>(const std::vector<T>& held) -> Value {
        return static_cast<std::conditional_t<std::is_same_v<T, uint8_t>, bool, T>>(held[index]);
      },
      values_);
}

absl::Status Result::CheckPlain() const {
  if (plain_) return absl::OkStatus();
  return absl::FailedPreconditionError(fmt::format(
      "{} is null for {} of {} values, and an array of {} cannot hold a null", Name(op_),
      std::count(valid_.begin(), valid_.end(), false), size(), Name(dtype())));
}

ArrayView Result::view() const {
  const auto bytes = [](const auto& held) { return std::as_bytes(std::span(held)); };
  if (ReadsAs(DType::kF32)) {
    return {dtype_, shape_, dtype_ == DType::kF32 ? bytes(floats_) : bytes(halves_)};
  }
  return {dtype_, shape_, plain_ ? std::visit(bytes, values_) : std::span<const std::byte>()};
}

absl::Status Result::WhyNot(DType wanted, size_t index) const {
  if (index >= size()) {
    return absl::OutOfRangeError(fmt::format("{} has no value at index {}", Name(op_), index));
  }
  return absl::FailedPreconditionError(
      ReadsAs(wanted) ? fmt::format("{} is null: it is undefined for this input", Name(op_))
                      : fmt::format("{} is {}, not {}", Name(op_), Name(dtype()), Name(wanted)));
}

const Result* Reply::Find(Op op) const {
  const auto found = std::ranges::find(results, op, &Result::op);
  return found != results.end() ? &*found : nullptr;
}

}  // namespace warpfold
