"""Arrays in this process, and how they become little-endian bytes in C order."""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpfold._arrays.element_types import CARRIERS, check_byte_order, known, numpy_type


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
            check_byte_order(data.dtype.type)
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

    def read(self, start: int, stop: int) -> memoryview:
        """The bytes of the elements from `start` up to `stop`, counted in C order.

        Where the array has them in that form, they are not copied.
        """
        stop = min(stop, self.data.size)
        if start >= stop:
            return memoryview(b"")
        packed = _pack(self.data, start, stop)
        if self.nulls is None:
            return packed
        values = np.frombuffer(packed, self.data.dtype.newbyteorder("<")).copy()
        values[np.frombuffer(_pack(self.nulls, start, stop), np.bool_)] = self.fill
        return values.view(np.uint8).data


def _pack(data: NDArray[Any], start: int, stop: int) -> memoryview:
    little = data.dtype.newbyteorder("<")
    if data.flags.c_contiguous:
        return np.asarray(data.reshape(-1)[start:stop], little).view(np.uint8).data
    boxes = _boxes(data, start, stop)
    return memoryview(b"".join(np.ascontiguousarray(box, little).data for box in boxes))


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
