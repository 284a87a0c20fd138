// Makes a request of the library from Python's plain values.

#ifndef WARPFOLD_CLIENT_PYTHON_NATIVE_REQUEST_H_
#define WARPFOLD_CLIENT_PYTHON_NATIVE_REQUEST_H_

#include <cstdint>
#include <string_view>
#include <tuple>
#include <vector>

#include "client/python/native/errors.h"
#include "warpfold/compute.h"

namespace warpfold::python {

// A role, an element type, a shape, and strides in elements.
using OperandTuple = std::tuple<std::string_view, std::string_view, Shape, std::vector<int64_t>>;

// _native.pyi lists the keywords. The operands have no addresses.
compute::Request MakeRequest(const std::vector<std::string_view>& ops,
                             const std::vector<OperandTuple>& operands, const nb::kwargs& keywords);

}  // namespace warpfold::python

#endif  // WARPFOLD_CLIENT_PYTHON_NATIVE_REQUEST_H_
