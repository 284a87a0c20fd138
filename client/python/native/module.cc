#include "client/python/native/bindings.h"

// NOLINTNEXTLINE: The macro's own names and casts are nanobind's.
NB_MODULE(_native, module) {
  // Plans stay in caches until the process ends.
  nanobind::set_leak_warnings(false);
  module.attr("has_cuda") = WARPFOLD_HAS_CUDA != 0;
  warpfold::python::BindArrays(module);
  warpfold::python::BindPlan(module);
  warpfold::python::BindStates(module);
}
