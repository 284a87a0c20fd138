// The functions that merge saved states.

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <string>
#include <string_view>
#include <vector>

#include "client/python/native/bindings.h"
#include "warpfold/compute.h"

namespace warpfold::python {
namespace {

std::vector<std::string_view> Views(const std::vector<nb::bytes>& states) {
  std::vector<std::string_view> views;
  views.reserve(states.size());
  for (const nb::bytes& state : states) views.emplace_back(state.c_str(), state.size());
  return views;
}

nb::bytes MergeStates(const std::vector<nb::bytes>& states, int64_t max_bytes) {
  const auto views = Views(states);
  const std::string state = CheckWithoutGil([&] { return compute::MergeStates(views, max_bytes); });
  return nb::bytes(state.data(), state.size());
}

nb::list FinishStates(const std::vector<nb::bytes>& states, int64_t max_bytes) {
  const auto views = Views(states);
  auto finished = CheckWithoutGil([&] { return compute::FinishStates(views, max_bytes); });
  nb::list results;
  for (compute::HostResult& each : finished) {
    const compute::HostResult result = std::move(each);  // Freed once Python has its copy.
    results.append(nb::make_tuple(Name(result.op), Name(result.dtype),
                                  nb::tuple(nb::cast(result.shape)),
                                  nb::bytearray(result.values.data(), result.values.size()),
                                  nb::bytearray(result.validity.data(), result.validity.size())));
  }
  return results;
}

}  // namespace

void BindStates(nb::module_& module) {
  using nb::literals::operator""_a;
  module.def("merge_states", &MergeStates, "states"_a, "max_bytes"_a);
  module.def("finish_states", &FinishStates, "states"_a, "max_bytes"_a);
}

}  // namespace warpfold::python
