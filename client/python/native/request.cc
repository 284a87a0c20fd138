#include "client/python/native/request.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <utility>
#include <variant>

namespace warpfold::python {
namespace {

using compute::Role;

template <class T>
struct Named {
  std::string_view name;
  T value;
};

constexpr std::array<Named<Role>, 7> kRoles = {{{"a", Role::kA},
                                                {"b", Role::kB},
                                                {"keys", Role::kKeys},
                                                {"offsets", Role::kOffsets},
                                                {"filter", Role::kFilter},
                                                {"validity", Role::kValidity},
                                                {"initial", Role::kInitial}}};

constexpr std::array<Named<NanPolicy>, 3> kNanPolicies = {{{"propagate", NanPolicy::kPropagate},
                                                           {"skip", NanPolicy::kSkip},
                                                           {"error", NanPolicy::kError}}};

template <class T, size_t kCount>
T Find(const std::array<Named<T>, kCount>& known, const std::string& what, std::string_view name) {
  const auto found = std::ranges::find(known, name, &Named<T>::name);
  if (found == known.end())
    Raise(absl::InvalidArgumentError("unknown " + what + " '" + std::string(name) + "'"));
  return found->value;
}

// Reads each keyword once, and finds those that are left over.
class Keywords {
 public:
  explicit Keywords(const nb::kwargs& given) { left_.update(given); }

  // None stands for the default.
  template <class T>
  std::optional<T> Take(const char* name) {
    if (!left_.contains(name)) return std::nullopt;
    std::optional<T> value;
    if (!nb::try_cast(left_[name], value))
      nb::raise_type_error("bad %s: %s", name, nb::repr(left_[name]).c_str());
    nb::del(left_[name]);  // The caller's dictionary keeps any text alive.
    return value;
  }

  template <class T>
  void Take(const char* name, T& field) {
    if (std::optional<T> value = Take<T>(name)) field = *std::move(value);
  }

  void CheckNoneLeft() const {
    if (left_.size() > 0)
      nb::raise_type_error("unknown keyword %s", nb::repr(left_.keys()[0]).c_str());
  }

 private:
  nb::dict left_;
};

Options TakeOptions(Keywords& keywords) {
  Options options;
  if (const auto name = keywords.Take<std::string_view>("nan"))
    options.nan = Find(kNanPolicies, "NaN policy", *name);
  keywords.Take("ddof", options.ddof);
  keywords.Take("as_float", options.as_float);
  keywords.Take("rtol", options.rtol);
  keywords.Take("atol", options.atol);
  keywords.Take("equal_nan", options.equal_nan);
  keywords.Take("q", options.q);
  keywords.Take("k", options.k);
  keywords.Take("bins", options.bins);
  if (const auto range = keywords.Take<std::pair<double, double>>("range"))
    options.range = Range{range->first, range->second};
  if (const auto name = keywords.Take<std::string_view>("result_dtype"))
    options.result_dtype = Check(ParseDType(*name));
  return options;
}

// Integers come first, so that none is rounded.
using Number = std::optional<std::variant<int64_t, double>>;

Bound BoundOf(const Number& number) {
  return number ? std::visit([](auto value) { return Bound(value); }, *number) : Bound();
}

void TakeBounds(Keywords& keywords, std::vector<compute::Operand>& operands) {
  std::vector<std::pair<Number, Number>> bounds;
  keywords.Take("bounds", bounds);
  auto filter = operands.begin();
  for (const auto& [min, max] : bounds) {
    filter = std::ranges::find(filter, operands.end(), Role::kFilter, &compute::Operand::role);
    if (filter == operands.end())
      Raise(absl::InvalidArgumentError("there are more pairs of bounds than filters"));
    filter->min = BoundOf(min);
    filter->max = BoundOf(max);
    ++filter;
  }
}

}  // namespace

compute::Request MakeRequest(const std::vector<std::string_view>& ops,
                             const std::vector<OperandTuple>& operands,
                             const nb::kwargs& keywords) {
  compute::Request request;
  for (const std::string_view name : ops) request.ops.push_back(Check(ParseOp(name)));
  for (const auto& [role, dtype, shape, strides] : operands) {
    request.operands.push_back(
        {Find(kRoles, "role", role), {nullptr, Check(ParseDType(dtype))}, shape, strides});
  }
  Keywords rest(keywords);
  const std::optional<int> gpu = rest.Take<int>("cuda");
  const int threads = rest.Take<int>("threads").value_or(0);
  request.device = gpu ? compute::Device::Cuda(*gpu) : compute::Device::Cpu(threads);
  request.axes = rest.Take<std::vector<int64_t>>("axes");
  request.block = rest.Take<int64_t>("block");
  request.groups = rest.Take<int64_t>("groups");
  request.options = TakeOptions(rest);
  TakeBounds(rest, request.operands);
  rest.CheckNoneLeft();
  return request;
}

}  // namespace warpfold::python
