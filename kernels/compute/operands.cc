#include "kernels/compute/operands.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <variant>

#include "absl/strings/str_format.h"
#include "kernels/types/invalid.h"
#include "kernels/types/status_macros.h"

namespace warpfold::compute {
namespace {

using core::Invalid;

// In the order of the enum.
constexpr std::array kRoleNames = {"a", "b", "keys", "offsets", "filter", "validity", "initial"};

bool IsMask(Role role) { return role == Role::kFilter || role == Role::kValidity; }

std::optional<core::Where::Bound> BoundOf(const Bound& bound) {
  if (const auto* whole = std::get_if<int64_t>(&bound)) return *whole;
  if (const auto* real = std::get_if<double>(&bound)) return *real;
  return std::nullopt;
}

absl::Status CheckStrides(const std::string& name, const Operand& operand) {
  if (operand.strides.empty()) return absl::OkStatus();
  if (operand.strides.size() != operand.shape.size()) {
    return Invalid("%s has %d axes, but %d strides", name, operand.shape.size(),
                   operand.strides.size());
  }
  int64_t span = 0;
  for (size_t axis = 0; axis < operand.shape.size(); ++axis) {
    const int64_t stride = std::abs(std::max(operand.strides[axis], -INT64_MAX));
    span = core::SaturatingSum(
        span, core::SaturatingProduct(stride, std::max<int64_t>(operand.shape[axis] - 1, 0)));
  }
  if (core::SaturatingProduct(span, core::Info(operand.data.dtype).bytes) < INT64_MAX)
    return absl::OkStatus();
  return Invalid("the strides of %s reach beyond 2^63 bytes", name);
}

absl::Status CheckAlone(const std::string& name, const Operand& operand) {
  if (std::ssize(operand.shape) > core::kMaxRank) {
    return Invalid("%s has %d axes; the limit is %d", name, operand.shape.size(), core::kMaxRank);
  }
  if (std::ranges::any_of(operand.shape, [](int64_t extent) { return extent < 0; })) {
    return Invalid("%s has shape %s: no axis may be negative", name, ToString(operand.shape));
  }
  WARPFOLD_RETURN_IF_ERROR(core::CheckShape(name, operand.data.dtype, operand.shape));
  if (operand.role != Role::kFilter && (BoundOf(operand.min) || BoundOf(operand.max))) {
    return Invalid("%s has a bound, which only a filter takes", name);
  }
  if (operand.role != Role::kValidity && operand.data.bit) {
    return Invalid("%s has a bit for each element, which only a validity array may", name);
  }
  if (operand.role != Role::kKeys && operand.constant) {
    return Invalid("%s is marked constant, which only keys can be", name);
  }
  return CheckStrides(name, operand);
}

// The operand's elements, repeated to fill a shape of at least its rank.
core::View ViewOf(const Operand& operand, core::Extents filled) {
  Shape shape = operand.shape;
  Shape strides = operand.strides.empty() ? core::View::PackedStrides(shape) : operand.strides;
  shape.resize(filled.size(), 1);
  strides.resize(filled.size());
  return core::View::Of(nullptr, operand.data.dtype, filled, shape, strides);
}

}  // namespace

std::vector<Input> InputsOf(const Request& request) {
  std::vector<Input> inputs;
  inputs.reserve(request.operands.size());
  for (const Operand& operand : request.operands) inputs.push_back(operand.data);
  return inputs;
}

std::string Operands::NameOf(size_t operand) const {
  return absl::StrFormat("operand %d (%s)", operand,
                         kRoleNames.at(static_cast<size_t>(operands_[operand].role)));
}

std::optional<size_t> Operands::Find(Role role) const {
  const auto found = std::ranges::find(operands_, role, &Checked::role);
  return found != operands_.end() ? std::optional<size_t>(found - operands_.begin()) : std::nullopt;
}

absl::StatusOr<Operands> Operands::Check(const Request& request) {
  Operands operands;
  WARPFOLD_RETURN_IF_ERROR(operands.CheckEach(request));
  const std::optional<size_t> a = operands.Find(Role::kA);
  if (!a) return Invalid("the request has no operand with the role a");
  operands.shape_ = request.operands[*a].shape;
  if (!operands.operands_[*a].in_place) operands.strides_ = request.operands[*a].strides;
  operands.query_ = {.ops = request.ops, .a = request.operands[*a].data.dtype};
  operands.query_.SetOptions(request.options);
  if (const std::optional<size_t> b = operands.Find(Role::kB)) {
    WARPFOLD_RETURN_IF_ERROR(operands.CheckB(request.operands[*b], operands.operands_[*b]));
  }
  WARPFOLD_RETURN_IF_ERROR(operands.CheckMasks(request));
  WARPFOLD_RETURN_IF_ERROR(operands.CheckGrouping(request));
  WARPFOLD_RETURN_IF_ERROR(operands.CheckInitial(request));
  for (auto op = request.ops.begin(); op != request.ops.end(); ++op) {
    if (std::find(request.ops.begin(), op, *op) != op)
      return Invalid("the request names %s twice", Name(*op).data());
  }
  return operands;
}

absl::Status Operands::CheckEach(const Request& request) {
  for (const Operand& operand : request.operands) {
    const size_t index = operands_.size();
    if (operand.role > Role::kInitial) return Invalid("operand %d has an unknown role", index);
    const bool repeats = !IsMask(operand.role) && Find(operand.role);
    Checked& checked = operands_.emplace_back(Checked{.role = operand.role});
    if (repeats) return Invalid("%s has the role of an earlier one", NameOf(index));
    WARPFOLD_RETURN_IF_ERROR(CheckAlone(NameOf(index), operand));
    checked.empty = core::Product(operand.shape) == 0;
    checked.mask = {.view = ViewOf(operand, operand.shape), .bits = operand.data.bit.has_value()};
    checked.in_place = checked.mask.view.packed();
  }
  return absl::OkStatus();
}

absl::Status Operands::CheckB(const Operand& b, Checked& checked) {
  WARPFOLD_RETURN_IF_ERROR(core::CheckBroadcast(shape_, b.shape).status());
  query_.b = b.data.dtype;
  checked.mask.view = ViewOf(b, shape_);
  checked.in_place = checked.mask.view.packed();
  return absl::OkStatus();
}

// One packed mask serves as the kernels' filter. Any others are combined into one.
absl::Status Operands::CheckMasks(const Request& request) {
  size_t rank = 0;
  int masks = 0;
  for (const Operand& operand : request.operands) {
    if (!IsMask(operand.role)) continue;
    Shape filled = operand.shape;
    for (size_t axis = 0; axis < std::min(filled.size(), shape_.size()); ++axis) {
      if (filled[axis] == 1) filled[axis] = shape_[axis];
    }
    WARPFOLD_RETURN_IF_ERROR(core::CheckLeadingAxes(
        operand.role == Role::kFilter ? "filter value" : "validity value", filled, shape_));
    rank = std::max(rank, filled.size());
    ++masks;
  }
  const int64_t columns = core::Product(std::span(shape_).subspan(rank));
  for (size_t i = 0; i < operands_.size(); ++i) {
    const Operand& operand = request.operands[i];
    if (!IsMask(operand.role)) continue;
    const core::Where where{operand.data.dtype, columns, BoundOf(operand.min),
                            BoundOf(operand.max)};
    core::Mask& mask = operands_[i].mask;
    WARPFOLD_ASSIGN_OR_RETURN(mask.filter, core::MakeFilter(where));
    mask.view = ViewOf(operand, std::span(shape_).first(rank));
    operands_[i].in_place = masks == 1 && !mask.bits && mask.view.packed();
    query_.where = operands_[i].in_place ? where : core::Where{.columns = columns};
  }
  return absl::OkStatus();
}

absl::Status Operands::CheckGrouping(const Request& request) {
  const std::optional<size_t> keys = Find(Role::kKeys);
  const std::optional<size_t> offsets = Find(Role::kOffsets);
  const std::array ways = {keys.has_value(), offsets.has_value(), request.axes.has_value(),
                           request.block.has_value()};
  if (std::ranges::count(ways, true) > 1)
    return Invalid("a request takes only one of keys, offsets, axes and a block");
  if (request.groups && !keys) return Invalid("`groups` is for keys, but the request has none");
  if (request.axes) grouping_ = ByAxes{*request.axes};
  if (request.block) grouping_ = ByBlock{*request.block};
  if (keys) {
    const Operand& by = request.operands[*keys];
    WARPFOLD_RETURN_IF_ERROR(core::CheckIntegers("keys", by.data.dtype));
    WARPFOLD_RETURN_IF_ERROR(core::CheckLeadingAxes("key", by.shape, shape_));
    grouping_ =
        core::ByKeys{by.data.dtype, static_cast<int>(by.shape.size()), request.groups.value_or(0)};
  }
  if (offsets) {
    const Operand& by = request.operands[*offsets];
    WARPFOLD_RETURN_IF_ERROR(core::CheckIntegers("offsets", by.data.dtype));
    WARPFOLD_RETURN_IF_ERROR(core::CheckOffsetsShape(by.shape, shape_));
    grouping_ = core::ByOffsets{.on_device = by.shape[0]};
  }
  return absl::OkStatus();
}

absl::Status Operands::CheckInitial(const Request& request) const {
  const std::optional<size_t> index = Find(Role::kInitial);
  if (!index) return absl::OkStatus();
  const auto* const by = std::get_if<core::ByKeys>(&grouping_);
  if (by == nullptr || !request.groups) return Invalid("initial values need keys and `groups`");
  const auto adds = [](Op op) { return op == Op::kSum || op == Op::kMean; };
  if (!std::ranges::all_of(request.ops, adds) || operands_.size() != 3 ||
      request.options.nan != NanPolicy::kPropagate) {
    return Invalid(
        "initial values serve only sum and mean, with no b, filter, validity array or NaN policy");
  }
  const Operand& initial = request.operands[*index];
  const DType dtype = initial.data.dtype;
  if (dtype != query_.a || !core::IsFloat(dtype) || SizeOf(dtype) < 2) {
    return Invalid(
        "a and its initial values must both be f16, bf16, f32 or f64, but they are %s and %s",
        Name(query_.a).data(), Name(dtype).data());
  }
  Shape results(shape_.begin() + by->rank, shape_.end());
  results.insert(results.begin(), by->groups);
  if (initial.shape != results || !(operands_[*index].in_place || operands_[*index].empty)) {
    return Invalid("%s must be packed in the shape of the results, %s", NameOf(*index),
                   ToString(results));
  }
  return absl::OkStatus();
}

absl::StatusOr<Placed> Operands::Place(absl::Span<const Input> inputs) const {
  if (inputs.size() != operands_.size()) {
    return Invalid("the plan has %d operands, but there are %d inputs", operands_.size(),
                   inputs.size());
  }
  Placed placed;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Input& input = inputs[i];
    const Checked& operand = operands_[i];
    core::View view = operand.mask.view;
    if (input.dtype != view.dtype || input.bit.has_value() != operand.mask.bits) {
      return Invalid("the plan has %s as %s, but its input is %s", NameOf(i),
                     operand.mask.bits ? "bits" : Name(view.dtype).data(),
                     input.bit ? "bits" : Name(input.dtype).data());
    }
    view.data = static_cast<const std::byte*>(input.address);
    const auto put = [&](core::Data& packed, std::optional<core::View>& other) {
      if (operand.in_place) {
        packed = core::Data::OnDevice(view.data);
      } else {
        other = view;
      }
    };
    if (operand.role == Role::kA) put(placed.packed.a, placed.views.a);
    if (operand.role == Role::kB) put(placed.packed.b, placed.views.b);
    if (operand.role == Role::kKeys) put(placed.packed.keys, placed.views.keys);
    if (operand.role == Role::kOffsets) placed.offsets = view;
    if (operand.role == Role::kInitial) placed.initial = view.data;
    if (!IsMask(operand.role)) continue;
    if (operand.in_place) {
      placed.packed.filter = core::Data::OnDevice(view.data);
    } else {
      placed.views.masks.push_back(
          {view, operand.mask.filter, operand.mask.bits, input.bit.value_or(0)});
    }
  }
  return placed;
}

std::vector<Input> Operands::NullInputs() const {
  std::vector<Input> inputs;
  inputs.reserve(operands_.size());
  for (const Checked& operand : operands_) {
    inputs.push_back(operand.mask.bits ? Input::Bits(nullptr)
                                       : Input(nullptr, operand.mask.view.dtype));
  }
  return inputs;
}

}  // namespace warpfold::compute
