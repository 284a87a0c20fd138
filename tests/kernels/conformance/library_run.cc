#include "tests/kernels/conformance/library_run.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <variant>

#include "absl/strings/str_cat.h"
#include "kernels/types/status_macros.h"
#include "tests/kernels/conformance/harness.h"

namespace warpfold::test {
namespace {

using compute::Role;
using Use = compute::Plan::Use;

constexpr size_t kGuardBytes = 64;

Bound BoundOf(const std::optional<core::Where::Bound>& bound) {
  return bound ? std::visit([](auto value) { return Bound(value); }, *bound) : Bound();
}

// The double of the same value. A NaN stays the oracle's only if it is its type's one quiet NaN.
uint64_t Widen(DType dtype, uint64_t pattern) {
  if (!core::IsFloat(dtype) || dtype == DType::kF64) return pattern;
  const uint64_t quiet = dtype == DType::kF32    ? 0x7fc00000
                         : dtype == DType::kBF16 ? 0x7fc0
                                                 : 0x7e00;
  const double value = Format(dtype).Decode(pattern).rounded;
  return std::isnan(value) ? 0x7ff8000000000000 | (pattern ^ quiet)
                           : std::bit_cast<uint64_t>(value);
}

}  // namespace

LibraryRun::LibraryRun(core::Backend& backend, const Arrangement& input, const Sample& sample,
                       const core::Query& query, Random& random)
    : memory_(backend),
      random_(random),
      order_(query.order),
      may_scramble_(OneIn(sample.size() < 1 << 16 ? 2 : 6)),
      request_{
          .ops = {}, .operands = {}, .options = query.AllOptions(), .device = memory_.device()} {
  for (const Op op : query.ops) {
    if (std::ranges::count(request_.ops, op) == 0) request_.ops.push_back(op);
  }
  AddOperand(Role::kA, sample.a, input.shape);
  if (sample.b) AddOperand(Role::kB, *sample.b, input.shape);
  if (sample.filter && sample.size() > 0) AddMasks(*sample.filter, input.shape);
  AddGrouping(input);
  for (StridedArray& array : arrays_) {
    request_.operands.push_back(array.operand());
    absl::StrAppend(&label_, "; ", array.Describe());
  }
  status_ = Run();
}

compute::Operand& LibraryRun::AddOperand(Role role, const Array& array, const Shape& shape,
                                         bool bits) {
  const StridedArray::Form form{.scrambled = may_scramble_ && !OneIn(4),
                                .may_shrink = role == Role::kB || role >= Role::kFilter,
                                .bits = bits};
  return arrays_.emplace_back(memory_, role, array, shape, form, random_).operand();
}

// The filter itself, or what it drops as nulls, shared between bytes and bits.
void LibraryRun::AddMasks(Filter filter, const Shape& shape) {
  Shape leading = shape;
  while (Elements(leading) > std::ssize(filter.patterns)) leading.pop_back();
  if (Elements(leading) * filter.where.columns != Elements(shape)) {  // Its rows follow no axis.
    std::vector<uint64_t> each(Elements(shape));
    for (size_t i = 0; i < each.size(); ++i) each[i] = filter.patterns[i / filter.where.columns];
    filter.patterns = each;
    filter.where.columns = 1;
    leading = shape;
  }
  if (OneIn(2)) {
    compute::Operand& operand =
        AddOperand(Role::kFilter, {filter.where.dtype, filter.patterns}, leading);
    operand.min = BoundOf(filter.where.min);
    operand.max = BoundOf(filter.where.max);
    return;
  }
  std::vector<Array> masks(Between(random_, 1, 3),
                           {DType::kBool, std::vector<uint64_t>(filter.patterns.size(), 1)});
  for (int64_t row = 0; row < std::ssize(filter.patterns); ++row) {
    if (!filter.Keeps(row * filter.where.columns)) masks[row % masks.size()].patterns[row] = 0;
  }
  for (const Array& mask : masks) AddOperand(Role::kValidity, mask, leading, OneIn(2));
}

void LibraryRun::AddGrouping(const Arrangement& input) {
  if (const auto* by = std::get_if<ByAxes>(&input.grouping)) request_.axes = by->axes;
  if (const auto* by = std::get_if<ByBlock>(&input.grouping)) request_.block = by->size;
  if (const auto* by = std::get_if<core::ByOffsets>(&input.grouping)) {
    const DType dtype = OneIn(2) && by->offsets.back() <= INT32_MAX ? DType::kI32 : DType::kI64;
    AddOperand(Role::kOffsets, {dtype, {by->offsets.begin(), by->offsets.end()}},
               {std::ssize(by->offsets)});
  }
  if (const core::ByKeys* by = input.by_keys()) {
    const Shape leading(input.shape.begin(), input.shape.begin() + by->rank);
    AddOperand(Role::kKeys, {by->dtype, {input.keys.begin(), input.keys.end()}}, leading).constant =
        OneIn(3);
    const bool tight = !input.keys.empty() && std::ranges::max(input.keys) + 1 == by->groups;
    const bool nulls = std::ranges::count(arrays_, Role::kValidity, [](StridedArray& array) {
                         return array.operand().role;
                       }) > 0;
    if (!tight || nulls || OneIn(2)) request_.groups = by->groups;
  }
}

compute::Context LibraryRun::NewContext(const compute::Plan& plan, Use use) {
  compute::Context context;
  if (OneIn(2)) context.fault = memory_.Copy(std::vector<Fault>(1));
  if (OneIn(16)) return context;
  const int64_t misalignment = Between(random_, 0, 255);
  context.scratch_bytes = plan.scratch_bytes(use);
  uint8_t* const scratch =
      memory_.New<uint8_t>(misalignment + context.scratch_bytes + kGuardBytes) + misalignment;
  context.scratch = scratch;
  guard_ = scratch + context.scratch_bytes;
  guarded_ = memory_.Read(guard_, kGuardBytes);
  return context;
}

absl::Status LibraryRun::Run() {
  WARPFOLD_ASSIGN_OR_RETURN(const compute::Plan plan, compute::Plan::Make(request_));
  for (const Op op : request_.ops) {
    const DType dtype = plan.result_dtype(op);
    const int64_t count = plan.result_count(op);
    const bool masked = core::Info(op).yields == core::Yields::kElement || !OneIn(4);
    outputs_.emplace_back(memory_.New<uint8_t>(count * SizeOf(dtype)), dtype,
                          masked ? memory_.New<uint8_t>(count) : nullptr);
    shapes_.push_back(plan.result_shape(op));
  }
  const absl::StatusOr<int64_t> words = plan.word_count();
  Use use = !request_.operands[0].shape.empty() && OneIn(3) ? Use::kChunks : Use::kRun;
  if (words.ok() && *words < 1 << 22 && OneIn(4)) use = Use::kWords;
  // A state for each of very many groups would take more memory than the tests may.
  if (plan.scratch_bytes(use) > size_t{1} << 30) use = Use::kRun;
  absl::StrAppend(&label_, "; use ", static_cast<int>(use));

  const compute::Context context = NewContext(plan, use);
  std::vector<compute::Input> inputs;
  inputs.reserve(arrays_.size());
  for (const StridedArray& array : arrays_) inputs.push_back(array.From(0));
  if (use == Use::kRun) WARPFOLD_RETURN_IF_ERROR(plan.Run(inputs, outputs_, context));
  if (use == Use::kChunks) WARPFOLD_RETURN_IF_ERROR(RunInChunks(plan, context));
  if (use == Use::kWords) {
    auto* const summable = memory_.New<int64_t>(*words);
    WARPFOLD_RETURN_IF_ERROR(plan.RunToWords(inputs, summable, context));
    WARPFOLD_RETURN_IF_ERROR(plan.FinishWords(summable, outputs_, context));
  }
  return context.fault != nullptr ? plan.Explain(memory_.Read(context.fault)) : absl::OkStatus();
}

absl::Status LibraryRun::RunInChunks(const compute::Plan& plan, const compute::Context& context) {
  std::optional<compute::Input> offsets;
  if (request_.operands.back().role == Role::kOffsets) offsets = request_.operands.back().data;
  WARPFOLD_ASSIGN_OR_RETURN(compute::ChunkedRun run, plan.Begin(outputs_, context, offsets));
  const int64_t rows = request_.operands[0].shape[0];
  for (int64_t row = 0; row < rows;) {
    const int64_t count = std::min(Between(random_, 0, rows / 2 + 1), rows - row);
    std::vector<compute::Input> inputs;
    inputs.reserve(arrays_.size());
    for (size_t i = 0; i < arrays_.size() - (offsets ? 1 : 0); ++i)
      inputs.push_back(arrays_[i].From(row));
    WARPFOLD_RETURN_IF_ERROR(run.Add(inputs, count));
    row += count;
  }
  return run.Finish();
}

std::string LibraryRun::Compare(const Shape& groups,
                                const std::function<Expected(Op, int64_t)>& expected) {
  if (!status_.ok()) return "  failed: " + status_.ToString();
  if (guard_ != nullptr && memory_.Read(guard_, kGuardBytes) != guarded_)
    return "  it wrote beyond its scratch";
  std::string fault;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const Op op = request_.ops[i];
    const compute::Output& output = outputs_[i];
    if (shapes_[i] != ValueShape(op, groups, order_))
      return "  wrong shape " + ToString(shapes_[i]);
    const int64_t count = Elements(shapes_[i]);
    const size_t width = SizeOf(output.dtype);
    const auto bytes = memory_.Read(static_cast<const uint8_t*>(output.address), count * width);
    const auto valid = memory_.Read(output.validity, output.validity != nullptr ? count : 0);
    int wrong = 0;
    for (int64_t index = 0; index < count && wrong < 2; ++index) {
      uint64_t pattern = 0;
      std::memcpy(&pattern, &bytes[index * width], width);
      const Expected right = expected(op, index);
      const core::Result got{op, output.dtype, Widen(output.dtype, pattern),
                             valid.empty() ? right.result.valid : valid[index] != 0};
      const std::string difference =
          !valid.empty() && valid[index] > 1 ? "a bad validity byte" : CompareValue(got, right);
      if (difference.empty()) continue;
      ++wrong;
      absl::StrAppend(&fault, "  value ", index, ": ", difference, "\n");
    }
  }
  return fault;
}

}  // namespace warpfold::test
