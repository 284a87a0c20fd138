"""Arrays in this process, and how they become little-endian bytes in C order."""

import dataclasses
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from warpfold._errors import InvalidArgumentError

# The element types go by NumPy's names, or by those of ml_dtypes and PyTorch where it has none.
# Warpfold's short names would mislead: to NumPy, "i8" has 64 bits.
WIRE_TYPES = {
    "bool": "DATA_TYPE_BOOL",
    **{f"int{bits}": f"DATA_TYPE_I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"DATA_TYPE_U{bits}" for bits in (8, 16, 32, 64)},
    "float8_e4m3fn": "DATA_TYPE_F8E4M3",
    "float8_e5m2": "DATA_TYPE_F8E5M2",
    "bfloat16": "DATA_TYPE_BF16",
    **{f"float{bits}": f"DATA_TYPE_F{bits}" for bits in (16, 32, 64)},
}
# For each type that NumPy lacks, the integer type that carries its bits.
CARRIERS = {"float8_e4m3fn": "int8", "float8_e5m2": "int8", "bfloat16": "int16"}


def is_instance(value: object, module: str, *classes: str) -> bool:
    """As `isinstance`, with no import: whoever has such a value has imported its module."""
    loaded = sys.modules.get(module)
    return loaded is not None and any(isinstance(value, getattr(loaded, c, ())) for c in classes)


def type_name(dtype: DTypeLike) -> str:
    """The name of an element type that Warpfold has."""
    named = isinstance(dtype, str) and dtype in WIRE_TYPES
    return known(str(dtype) if named else np.dtype(dtype).name)


def known(name: str) -> str:
    """The name itself, if Warpfold has that element type."""
    if name not in WIRE_TYPES:
        raise InvalidArgumentError(
            f"the element type {name} is not one of {', '.join(WIRE_TYPES)}; convert it to one"
        )
    return name


def numpy_type(name: str) -> np.dtype[Any]:
    """The NumPy type of elements as they arrive."""
    if name not in CARRIERS:
        return np.dtype(name).newbyteorder("<")
    try:
        import ml_dtypes
    except ImportError as error:
        raise ImportError(f"NumPy needs the package ml_dtypes to hold {name}") from error
    scalar: type[np.generic] = getattr(ml_dtypes, name)
    _check_byte_order(scalar)
    return np.dtype(scalar)


def _check_byte_order(scalar: type[np.generic]) -> None:
    """Unpickling a big-endian type of ml_dtypes relabels the one that all native arrays share."""
    shared = np.dtype(scalar)
    if shared.itemsize > 1 and not shared.isnative:
        raise InvalidArgumentError(
            f"this process has unpickled a big-endian {shared.name} array, so the byte order of "
            "every such array is in doubt; restart it, and make them native before pickling"
        )


@dataclass(frozen=True)
class Local:
    """A view of the caller's array, in any layout. Only what is read of it is ever copied."""

    dtype: str
    data: NDArray[Any]
    nulls: NDArray[np.bool_] | None = None
    """True at the nulls, where `data` may hold anything. It has the shape of `data`."""
    fill: float = 0
    """What `read` gives in the place of a null."""

    @classmethod
    def of(cls, array: NDArray[Any]) -> "Local":
        """Views a NumPy array, which may be masked."""
        name, data = known(array.dtype.name), np.asarray(array)
        if name in CARRIERS:
            _check_byte_order(data.dtype.type)
            data = data.view(np.dtype(CARRIERS[name]).newbyteorder(data.dtype.byteorder))
        mask = getattr(array, "mask", np.ma.nomask)
        local = cls(name, data)
        return (
            local if mask is np.ma.nomask else local.with_nulls(np.broadcast_to(mask, data.shape))
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape

    def with_nulls(self, nulls: NDArray[np.bool_]) -> "Local":
        return dataclasses.replace(self, nulls=nulls if nulls.any() else None)

    def rows(self, rows: slice | NDArray[Any]) -> "Local":
        nulls = None if self.nulls is None else self.nulls[rows]
        return dataclasses.replace(self, data=self.data[rows], nulls=nulls)

    def reshape(self, shape: tuple[int, ...]) -> "Local":
        nulls = None if self.nulls is None else self.nulls.reshape(shape)
        return dataclasses.replace(self, data=self.data.reshape(shape), nulls=nulls)

    def present(self) -> NDArray[Any]:
        """The elements of `data` that are not null, in no particular shape."""
        return np.atleast_1d(self.data) if self.nulls is None else self.data[~self.nulls]

    def to_numpy(self) -> NDArray[Any]:
        """The array in its own element type, masked if it has nulls."""
        data = self.data
        if self.dtype in CARRIERS:
            data = np.asarray(data, data.dtype.newbyteorder("<")).view(numpy_type(self.dtype))
        return data if self.nulls is None else np.ma.MaskedArray(data, self.nulls, fill_value=0)

    def read(self, start: int, stop: int) -> bytes:
        """The elements from `start` up to `stop`, counted in C order."""
        stop = min(stop, self.data.size)
        if start >= stop:
            return b""
        packed = _pack(self.data, start, stop)
        if self.nulls is None:
            return packed
        values = np.frombuffer(packed, self.data.dtype.newbyteorder("<")).copy()
        values[np.frombuffer(_pack(self.nulls, start, stop), np.bool_)] = self.fill
        return values.tobytes()


def _pack(data: NDArray[Any], start: int, stop: int) -> bytes:
    data = data.reshape(-1) if data.flags.c_contiguous else data
    little = data.dtype.newbyteorder("<")
    return b"".join(np.ascontiguousarray(box, little).data for box in _boxes(data, start, stop))


def _boxes(data: NDArray[Any], start: int, stop: int) -> Iterator[NDArray[Any]]:
    """Cuts a non-empty range in C order into views: part of a row, whole rows, part of a row."""
    row = math.prod(data.shape[1:])
    first, last = -(-start // row), stop // row
    if first > last:
        yield from _boxes(data[last], start % row, stop % row)
        return
    if start % row:
        yield from _boxes(data[first - 1], start % row, row)
    if first < last:
        yield data[first:last]
    if stop % row:
        yield from _boxes(data[last], 0, stop % row)
