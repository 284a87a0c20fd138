// Raises a status as one of the package's exceptions.

#ifndef WARPFOLD_CLIENT_PYTHON_NATIVE_ERRORS_H_
#define WARPFOLD_CLIENT_PYTHON_NATIVE_ERRORS_H_

#include <nanobind/nanobind.h>

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace warpfold::python {

namespace nb = nanobind;

// These need the GIL.
[[noreturn]] void Raise(const absl::Status& status);

inline void Check(const absl::Status& status) {
  if (!status.ok()) Raise(status);
}

template <class T>
T Check(absl::StatusOr<T> value) {
  if (!value.ok()) Raise(value.status());
  return *std::move(value);
}

// Calls body() with the GIL released, and then checks the status that it returns.
template <class Body>
auto CheckWithoutGil(Body body) {
  return Check([&] {
    const nb::gil_scoped_release released;
    return body();
  }());
}

}  // namespace warpfold::python

#endif  // WARPFOLD_CLIENT_PYTHON_NATIVE_ERRORS_H_
