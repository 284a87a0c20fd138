#include "warpfold/result.h"

#include <algorithm>
#include <array>
#include <type_traits>

#include "fmt/core.h"

namespace warpfold {

Result::Result(Op op, Shape shape, Storage values, std::vector<bool> valid)
    : op_(op),
      shape_(std::move(shape)),
      values_(std::move(values)),
      valid_(std::move(valid)),
      plain_(dtype() == DType::kF64 || (op != Op::kMin && op != Op::kMax && op != Op::kTopk) ||
             std::ranges::find(valid_, false) == valid_.end()) {}

DType Result::dtype() const {
  constexpr std::array kOfStorage = {DType::kF64, DType::kI64, DType::kU64, DType::kBool};
  return kOfStorage[values_.index()];
}

size_t Result::size() const {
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
  return {dtype(), shape_, plain_ ? std::visit(bytes, values_) : std::span<const std::byte>()};
}

absl::Status Result::WhyNot(DType wanted, size_t index) const {
  if (index >= size()) {
    return absl::OutOfRangeError(fmt::format("{} has no value at index {}", Name(op_), index));
  }
  return absl::FailedPreconditionError(
      wanted == dtype() ? fmt::format("{} is null: it is undefined for this input", Name(op_))
                        : fmt::format("{} is {}, not {}", Name(op_), Name(dtype()), Name(wanted)));
}

const Result* Reply::Find(Op op) const {
  const auto found = std::ranges::find(results, op, &Result::op);
  return found != results.end() ? &*found : nullptr;
}

}  // namespace warpfold
