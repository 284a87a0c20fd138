"""Arrays in this process, and how they become little-endian bytes in C order."""

import math
import sys
from collections.abc import Iterator, Sequence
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
_CARRIERS = {"float8_e4m3fn": "int8", "float8_e5m2": "int8", "bfloat16": "int16"}
# Sequences that cannot hold an array.
_FLAT = (str, bytes, bytearray, memoryview, range)


def type_name(dtype: DTypeLike) -> str:
    """The name of an element type that Warpfold has."""
    named = isinstance(dtype, str) and dtype in WIRE_TYPES
    return _known(str(dtype) if named else np.dtype(dtype).name)


def _known(name: str) -> str:
    if name not in WIRE_TYPES:
        raise InvalidArgumentError(f"the element type {name} is not one of {', '.join(WIRE_TYPES)}")
    return name


def numpy_type(name: str) -> np.dtype[Any]:
    """The NumPy type of elements as they arrive."""
    if name not in _CARRIERS:
        return np.dtype(name).newbyteorder("<")
    try:
        import ml_dtypes
    except ImportError as error:
        raise ImportError(f"NumPy needs the package ml_dtypes to hold {name}") from error
    scalar: type[np.generic] = getattr(ml_dtypes, name)
    return np.dtype(scalar)


@dataclass(frozen=True)
class Local:
    """A view of the caller's array, in any layout. Only what is read of it is ever copied."""

    dtype: str
    data: NDArray[Any]

    @classmethod
    def of(cls, array: object) -> "Local":
        torch = sys.modules.get("torch")  # Whoever has a tensor has imported it.
        if torch is not None and isinstance(array, torch.Tensor):
            name = _known(str(array.dtype).removeprefix("torch."))
            if array.layout != torch.strided:
                raise InvalidArgumentError("a tensor must be dense; call its to_dense()")
            tensor = array.detach().cpu().resolve_neg()
            return cls(name, tensor.view(getattr(torch, _CARRIERS.get(name, name))).numpy())
        data = _as_ndarray(array)
        name = _known(data.dtype.name)
        return cls(name, data.view(_CARRIERS[name]) if name in _CARRIERS else data)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape

    def rows(self, rows: slice) -> "Local":
        return Local(self.dtype, self.data[rows])

    def read(self, start: int, stop: int) -> bytes:
        """The elements from `start` up to `stop`, counted in C order."""
        stop = min(stop, self.data.size)
        if start >= stop:
            return b""
        data = self.data.reshape(-1) if self.data.flags.c_contiguous else self.data
        little = data.dtype.newbyteorder("<")
        return b"".join(np.ascontiguousarray(box, little).data for box in _boxes(data, start, stop))


def _has_mask(array: object) -> bool:
    """Whether it is a masked array, or a sequence with one at any depth."""
    pending, seen = [array], set()
    while pending:
        item = pending.pop()
        if isinstance(item, np.ndarray) and hasattr(item, "mask"):
            return True
        if isinstance(item, Sequence) and not isinstance(item, _FLAT) and id(item) not in seen:
            seen.add(id(item))
            # A list of plain numbers is passed over without a loop in Python.
            if any(issubclass(kind, Sequence | np.ndarray) for kind in set(map(type, item))):
                pending.extend(item)
    return False


def _as_ndarray(array: object) -> NDArray[Any]:
    if _has_mask(array):
        raise InvalidArgumentError("a masked array would lose its mask; pass x.data, where=~x.mask")
    try:
        data = np.asarray(array)
    except ValueError as error:
        raise InvalidArgumentError(f"the input is not an array: {error}") from error
    # NumPy makes floats of a list that no integer type holds, and rounds large integers silently.
    if isinstance(array, list | tuple) and data.dtype == np.float64:
        large = np.abs(data) >= 2.0**53
        for value in np.asarray(array, object)[large] if large.any() else ():
            if isinstance(value, int | np.integer) and int(float(value)) != int(value):
                raise InvalidArgumentError(f"the list needs float64, which cannot hold its {value}")
    return data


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
