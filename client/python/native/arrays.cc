// What a library needs that shows neither the layout of its arrays nor its streams.

#include <nanobind/ndarray.h>

#include <memory>

#include "client/python/native/bindings.h"
#include "kernels/cuda/runtime/caller_stream.h"
#include "kernels/types/status_macros.h"

namespace warpfold::python {
namespace {

// An array that DLPack has handed over. Its memory lasts as long as this does.
struct Lease {
  nb::ndarray<nb::ro> array;
};

nb::tuple Strides(const Lease& lease) {
  nb::list strides;
  for (size_t axis = 0; axis < lease.array.ndim(); ++axis) strides.append(lease.array.stride(axis));
  return nb::tuple(strides);
}

void Wait(int gpu, Address stream) {
  CheckWithoutGil([&]() -> absl::Status {
    WARPFOLD_ASSIGN_OR_RETURN(const auto opened, cuda::OpenStream(gpu, At<CUstream_st*>(stream)));
    const core::CallerStream::Scope scope(*opened);
    return opened->worker().Wait();
  });
}

}  // namespace

void BindArrays(nb::module_& module) {
  using nb::literals::operator""_a;
  nb::class_<Lease>(module, "Lease")
      .def(nb::init<nb::ndarray<nb::ro>>(), "array"_a.noconvert())
      .def_prop_ro("address",
                   [](const Lease& self) { return reinterpret_cast<Address>(self.array.data()); })
      .def_prop_ro("strides", &Strides);
  module.def("wait", &Wait, "gpu"_a, "stream"_a = 0);
}

}  // namespace warpfold::python
