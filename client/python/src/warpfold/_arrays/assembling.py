"""Gives the columns of a frame, or the items of a list, one element type that rounds none."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpfold._arrays.element_types import CARRIERS
from warpfold._arrays.local import Local
from warpfold._errors import InvalidArgumentError


def assemble(shape: tuple[int, ...], parts: Sequence[tuple[Any, Local]]) -> Local:
    """An array that has each part at its index. The places that no part covers are null."""
    name = _common_type([part for _, part in parts])
    data, nulls = np.zeros(shape, CARRIERS.get(name, name)), np.ones(shape, np.bool_)
    for index, part in parts:
        with np.errstate(invalid="ignore"):  # What lies under a null need not fit.
            data[index] = part.data if part.dtype == name else np.asarray(part.to_numpy())
        nulls[index] = False if part.nulls is None else part.nulls
    return Local(name, data).with_nulls(nulls)


def spread(values: Local, nulls: NDArray[np.bool_]) -> Local:
    """A column, from its rows that are not null and the places of those that are."""
    return assemble((len(nulls), *values.shape[1:]), [(~nulls, values)])


def side_by_side(rows: int, columns: Iterable[Local]) -> Local:
    """The matrix of a frame."""
    parts = [(np.s_[:, number], column) for number, column in enumerate(columns)]
    if any(column.shape != (rows,) for _, column in parts):
        raise InvalidArgumentError("a column of the frame is nested; pass it by itself")
    return assemble((rows, len(parts)), parts)


def integer_type(least: int, greatest: int) -> str:
    """The 64-bit type that holds both."""
    for name in ("int64", "uint64"):
        if np.iinfo(name).min <= least and greatest <= np.iinfo(name).max:
            return name
    raise InvalidArgumentError(
        f"neither int64 nor uint64 holds its integers from {least} to {greatest}; reduce the parts "
        "one by one, or convert them to floats if they may be rounded"
    )


def _common_type(parts: Sequence[Local]) -> str:
    names = {part.dtype for part in parts}
    if len(names) <= 1:
        # With no values, any type would do. This one gives way to every other.
        return names.pop() if names else "bool"
    # NumPy's promotion is exact, but for 64-bit integers and for the types of ml_dtypes.
    name = "float64" if names & CARRIERS.keys() else np.result_type(*names).name
    if name != "float64":
        return name
    integers = [part.present() for part in parts if "int" in part.dtype]
    if not any("float" in each for each in names):
        least = min(int(values.min(initial=0)) for values in integers)
        return integer_type(least, max(int(values.max(initial=0)) for values in integers))
    for values in integers:
        _check_float64_holds(values)
    return name


def _check_float64_holds(integers: NDArray[Any]) -> None:
    floats = integers.astype(np.float64)
    beyond = floats >= float(np.iinfo(integers.dtype).max + 1)
    floats[beyond] = 0  # Casting these back would be undefined. They differ from 0 as well.
    rounded = integers[floats.astype(integers.dtype) != integers]
    if rounded.size:
        raise InvalidArgumentError(
            f"it mixes integers and floats, and float64 cannot hold its {rounded[0]}; reduce the "
            "integers by themselves, or convert them to floats if they may be rounded"
        )
