"""What differs between array libraries: how to read an array, make one, and order the work."""

import dataclasses
import sys
from typing import Any, ClassVar

import numpy as np

from warpfold._arrays.borrowed import Borrowed
from warpfold._arrays.element_types import known, numpy_type
from warpfold._arrays.libraries import is_instance
from warpfold._arrays.reading import naming, tensor_type, unwrap
from warpfold._errors import InvalidArgumentError, OutOfRangeError, ResourceExhaustedError
from warpfold._process.extension import native
from warpfold._reductions import results
from warpfold._reductions.inputs import File, Input, Resident, Source, as_source
from warpfold._reductions.spec import Spec

Shape = tuple[int, ...]

_DLPACK_HOST, _DLPACK_CUDA = (1, 3), 2  # Ordinary and pinned memory, and a GPU's.


class Library:
    """NumPy, which holds the results of whatever is not an array of the libraries below."""

    name: ClassVar[str] = "NumPy"

    def __init__(self, a: Source) -> None:
        """Results will lie beside `a`."""

    def adapt(self, spec: Spec, elements: str) -> Spec:
        """The request as it must be for this library to hold its results."""
        return spec

    def empty(self, shape: Shape, dtype: str) -> tuple[Any, int]:
        """A new packed array, and its address."""
        try:
            array = np.empty(shape, numpy_type(dtype))
        except MemoryError as error:
            raise ResourceExhaustedError(f"a result does not fit in memory: {error}") from None
        return array, array.ctypes.data

    def begin(self, inputs: list[Borrowed]) -> int:
        """The stream to work on. By then it has the inputs, and the arrays from `empty`."""
        return 0

    def end(self) -> None:
        """Follows the work, even if that failed."""

    def finish(self, array: Any, shape: Shape, dtype: str, op: str) -> Any:
        """The result that an array from `empty` holds."""
        return array

    @staticmethod
    def all_true(like: Any) -> Any:
        return results.all_true(like)


class PyTorch(Library):
    name = "PyTorch"

    def __init__(self, a: Borrowed) -> None:
        self._torch = sys.modules["torch"]
        self._device = a.owner.device

    @classmethod
    def borrow(cls, tensor: Any) -> Borrowed:
        dtype = tensor_type(tensor)
        if not (tensor.is_cuda or tensor.is_cpu):
            raise InvalidArgumentError(f"it is on {tensor.device}; move it to the CPU or to CUDA")
        tensor = tensor.detach().resolve_neg()
        if tensor.numel() and not tensor.data_ptr():
            raise InvalidArgumentError(
                f"a {type(tensor).__name__} has no memory of its own; pass a plain tensor"
            )
        return Borrowed(
            dtype=dtype,
            shape=tuple(tensor.shape),
            strides=tensor.stride(),
            address=tensor.data_ptr(),
            itemsize=tensor.element_size(),
            library=cls.name,
            gpu=tensor.device.index if tensor.is_cuda else None,
            owner=tensor,
        )

    def empty(self, shape: Shape, dtype: str) -> tuple[Any, int]:
        tensor = self._torch.empty(shape, dtype=getattr(self._torch, dtype), device=self._device)
        return tensor, tensor.data_ptr()

    def begin(self, inputs: list[Borrowed]) -> int:
        if self._device.type != "cuda":
            return 0
        stream = self._torch.cuda.current_stream(self._device)
        for each in inputs:  # One that was made on another stream may be dropped at once.
            each.owner.record_stream(stream)
        return int(stream.cuda_stream)

    @staticmethod
    def all_true(like: Any) -> Any:
        return like.new_ones(like.shape, dtype=sys.modules["torch"].bool)


class CuPy(Library):
    name = "CuPy"

    def __init__(self, a: Borrowed) -> None:
        self._cupy = sys.modules["cupy"]
        self._gpu = a.gpu

    @classmethod
    def borrow(cls, array: Any) -> Borrowed:
        dtype, size = known(array.dtype.name), array.itemsize
        if any(offset % size for offset in (array.data.ptr, *array.strides)):
            raise InvalidArgumentError("its elements are not aligned to their type")
        return Borrowed(
            dtype=dtype,
            shape=array.shape,
            strides=tuple(stride // size for stride in array.strides),
            address=array.data.ptr,
            itemsize=size,
            library=cls.name,
            gpu=array.device.id,
            owner=array,
        )

    def empty(self, shape: Shape, dtype: str) -> tuple[Any, int]:
        with self._cupy.cuda.Device(self._gpu):
            array = self._cupy.empty(shape, numpy_type(dtype))
        return array, array.data.ptr

    def begin(self, inputs: list[Borrowed]) -> int:
        with self._cupy.cuda.Device(self._gpu):
            return int(self._cupy.cuda.get_current_stream().ptr)

    @staticmethod
    def all_true(like: Any) -> Any:
        with like.device:
            return sys.modules["cupy"].ones(like.shape, np.bool_)


class Jax(Library):
    """JAX keeps its streams to itself, so the host waits before the work and after it.

    Unless its x64 is on, it has no 64-bit types. Floats are then rounded straight to float32.
    Integers arrive as pairs of halves, and the upper ones must say nothing.
    """

    name = "JAX"

    def __init__(self, a: Borrowed) -> None:
        self._jax = sys.modules["jax"]
        self._gpu = a.gpu
        [self._device] = a.owner[0].devices()
        self._narrow = self._jax.dtypes.canonicalize_dtype(np.float64) != np.float64

    @classmethod
    def borrow(cls, array: Any) -> Borrowed:
        if is_instance(array, "jax.core", "Tracer"):
            raise InvalidArgumentError("it has no values yet; call this outside jit, grad and vmap")
        dtype = known(array.dtype.name)
        if len(array.devices()) > 1:
            raise InvalidArgumentError(
                "it lies on several devices; take a partial state of each shard, and merge them"
            )
        kind, index = array.__dlpack_device__()
        if kind not in (*_DLPACK_HOST, _DLPACK_CUDA):
            raise InvalidArgumentError(f"it is on {array.device}; move it to the CPU or to CUDA")
        lease = native.Lease(array.block_until_ready())
        return Borrowed(
            dtype=dtype,
            shape=array.shape,
            strides=lease.strides,
            address=lease.address,
            itemsize=array.dtype.itemsize,
            library=cls.name,
            gpu=index if kind == _DLPACK_CUDA else None,
            owner=(array, lease),
        )

    def adapt(self, spec: Spec, elements: str) -> Spec:
        if not self._narrow or spec.dtype not in (None, "float64"):
            return spec
        if spec.dtype is not None:
            raise InvalidArgumentError("JAX cannot hold float64 unless jax_enable_x64 is set")
        if any(spec.result_type(op, elements) == "float64" for op in spec.ops):
            return dataclasses.replace(spec, dtype="float32")
        return spec

    def empty(self, shape: Shape, dtype: str) -> tuple[Any, int]:
        if self._in_halves(dtype):
            shape, dtype = (*shape, 2), dtype.replace("64", "32")
        # With an axis, it is computed, so no other array shares its memory.
        array = self._jax.numpy.zeros(shape or (1,), dtype, device=self._device)
        return array, array.block_until_ready().unsafe_buffer_pointer()

    def end(self) -> None:
        if self._gpu is not None:
            native.wait(self._gpu)

    def finish(self, array: Any, shape: Shape, dtype: str, op: str) -> Any:
        if not self._in_halves(dtype):
            return array.reshape(shape)
        low, high = array[..., 0], array[..., 1]
        if (high != (low >> 31 if dtype == "int64" else 0)).any():
            raise OutOfRangeError(
                f"the {op} does not fit in {low.dtype}, and JAX cannot hold {dtype} unless "
                "jax_enable_x64 is set"
            )
        return low

    def _in_halves(self, dtype: str) -> bool:
        return bool(self._narrow) and dtype in ("int64", "uint64")

    @staticmethod
    def all_true(like: Any) -> Any:
        return sys.modules["jax"].numpy.ones_like(like, np.bool_)


_BY_CLASS: dict[tuple[str, str], type[PyTorch | CuPy | Jax]] = {
    ("torch", "Tensor"): PyTorch,
    ("cupy", "ndarray"): CuPy,
    ("jax", "Array"): Jax,
}
_BY_NAME = {library.name: library for library in _BY_CLASS.values()}


def borrow(argument: str, array: Input) -> Source:
    """As `as_source`, but an array of these libraries stays where it is."""
    if isinstance(array, Resident | File):
        raise InvalidArgumentError(
            f"{argument} is a {type(array).__name__}, which only a server can read; use a Client"
        )
    inner = unwrap(array)
    for (module, kind), library in _BY_CLASS.items():
        if is_instance(inner, module, kind):
            with naming(argument):
                return library.borrow(inner)
    return as_source(argument, array)


def library_of(a: Source) -> Library:
    return _BY_NAME[a.library](a) if isinstance(a, Borrowed) else Library(a)
