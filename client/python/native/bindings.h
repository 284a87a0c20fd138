// The parts of the module warpfold._native. Each adds its classes and functions, and
// src/warpfold/_native.pyi describes them.

#ifndef WARPFOLD_CLIENT_PYTHON_NATIVE_BINDINGS_H_
#define WARPFOLD_CLIENT_PYTHON_NATIVE_BINDINGS_H_

#include <cstdint>

#include "client/python/native/errors.h"

namespace warpfold::python {

// Python passes pointers and streams as integers.
using Address = uintptr_t;

template <class Pointer = void*>
Pointer At(Address address) {
  return reinterpret_cast<Pointer>(address);
}

void BindArrays(nb::module_& module);
void BindPlan(nb::module_& module);
void BindStates(nb::module_& module);

}  // namespace warpfold::python

#endif  // WARPFOLD_CLIENT_PYTHON_NATIVE_BINDINGS_H_
