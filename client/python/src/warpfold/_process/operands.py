"""Turns a checked reduction's arrays into the operands of a plan."""

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from warpfold._arrays.borrowed import Borrowed
from warpfold._arrays.element_types import SHORT_NAMES
from warpfold._arrays.local import Local
from warpfold._errors import InvalidArgumentError
from warpfold._process.extension import check_cuda
from warpfold._reductions.spec import Bounds, Spec

Array: TypeAlias = Local | Borrowed


class Operands:
    """It keeps alive whatever its addresses point at."""

    def __init__(self, arrays: Mapping[str, Array], bounds: Bounds = (None, None)) -> None:
        self.described: list[tuple[str, str, tuple[int, ...], tuple[int, ...]]] = []
        self.addresses: list[int] = []
        self.bounds: list[Bounds] = []
        self.borrowed = [each for each in arrays.values() if isinstance(each, Borrowed)]
        self._held: list[NDArray[Any]] = []
        for role, array in arrays.items():
            self._add("filter" if role == "where" else role, array)
            if role == "where":
                self.bounds.append(bounds)
            if isinstance(array, Local) and array.nulls is not None:
                # A mask is true at the nulls, so as a filter it keeps what is at most 0.
                self._add("filter", Local("bool", array.nulls))
                self.bounds.append((None, 0))

    def _add(self, role: str, array: Array) -> None:
        if isinstance(array, Borrowed):
            address, strides = array.address, array.strides
        else:
            data = _readable(array.data)
            self._held.append(data)
            address = data.ctypes.data
            strides = tuple(stride // data.itemsize for stride in data.strides)
        self.described.append((role, SHORT_NAMES[array.dtype], array.shape, strides))
        self.addresses.append(address)

    def follow_memory(self, spec: Spec) -> Spec:
        """Puts the axes in the order that `a` has in memory, where that changes no result.

        The CPU reads a transposed array, such as a frame's, many times faster that way. It gives
        the request for the new axes.
        """
        _, _, shape, strides = self.described[0]
        rank = len(shape)
        order = sorted(range(rank), key=lambda axis: -abs(strides[axis]))
        # The other groupings, and the position of a refused NaN, count in C order.
        by_rows = any(role in ("keys", "offsets") for role, *_ in self.described)
        if order == sorted(order) or 0 in strides or by_rows:
            return spec
        if spec.block is not None or spec.nan == "error":
            return spec
        named = range(rank) if spec.axis is None else spec.axis
        reduced = {axis % rank for axis in named if -rank <= axis < rank}
        fixed = [[axis for axis in order if axis not in reduced]]
        if any(op.startswith("arg") for op in spec.ops):
            fixed.append([axis for axis in order if axis in reduced])
        if len(reduced) < len(named) or any(axes != sorted(axes) for axes in fixed):
            return spec

        def permuted(values: tuple[int, ...], missing: int) -> tuple[int, ...]:
            return tuple(values[axis] if axis < len(values) else missing for axis in order)

        self.described = [
            (role, dtype, permuted(extents, 1), permuted(steps, 0))
            for role, dtype, extents, steps in self.described
        ]
        if spec.axis is None:
            return spec
        return dataclasses.replace(spec, axis=tuple(map(order.index, reduced)))


def _readable(data: NDArray[Any]) -> NDArray[Any]:
    """The array itself, unless its bytes are swapped or unaligned. Repeats stay repeats."""
    if data.dtype.isnative and data.flags.aligned:
        return data
    once = data[(*(slice(None) if stride else slice(1) for stride in data.strides), ...)]
    return np.broadcast_to(once.astype(data.dtype.newbyteorder("=")), data.shape)


def common_gpu(arrays: Mapping[str, Array]) -> int | None:
    """The GPU that holds all the arrays, or None for the host."""
    a = arrays["a"]
    gpu = _gpu_of(a)
    for role, array in arrays.items():
        if _gpu_of(array) != gpu:
            raise InvalidArgumentError(
                f"{role} is on {_place(array)}, but a is on {_place(a)}; move them to one device"
            )
    if gpu is None:
        return None
    libraries = {each.library: None for each in arrays.values() if isinstance(each, Borrowed)}
    if len(libraries) > 1:
        raise InvalidArgumentError(
            f"the arrays are of {' and '.join(libraries)}, which do not share their streams; "
            "bring them into one library with its from_dlpack, which copies nothing"
        )
    check_cuda()
    return gpu


def _gpu_of(array: Array) -> int | None:
    return array.gpu if isinstance(array, Borrowed) else None


def _place(array: Array) -> str:
    gpu = _gpu_of(array)
    return "the host" if gpu is None else f"GPU {gpu}"


def slice_rows(arrays: Mapping[str, Array], rows: slice) -> dict[str, Array]:
    """Offsets count from the first row that is kept, and a `b` of one row serves all."""
    if any(not array.shape for role, array in arrays.items() if role != "offsets"):
        raise InvalidArgumentError(
            "a row range needs an axis to slice in the input, and in any keys and filter"
        )
    return {
        role: x if role == "offsets" or (role == "b" and x.shape[0] == 1) else x.rows(rows)
        for role, x in arrays.items()
    }
