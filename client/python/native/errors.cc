#include "client/python/native/errors.h"

#include <nanobind/stl/string.h>

#include <string>

namespace warpfold::python {

void Raise(const absl::Status& status) {
  const nb::object error = nb::module_::import_("warpfold._errors")
                               .attr("from_code")(absl::StatusCodeToString(status.code()),
                                                  std::string(status.message()));
  PyErr_SetObject(error.type().ptr(), error.ptr());
  throw nb::python_error();
}

}  // namespace warpfold::python
