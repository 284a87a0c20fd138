"""Leaves the nulls of a reduction's arrays out by means of its filter.

A filter only masks, so groups and positions still refer to the input.
"""

import dataclasses
import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpfold._arrays.element_types import CARRIERS
from warpfold._arrays.local import Local
from warpfold._errors import InvalidArgumentError
from warpfold._reductions.inputs import shape_of
from warpfold._reductions.reduction import Reduction
from warpfold._reductions.shapes import Shape, check_broadcast
from warpfold._reductions.spec import Bounds


def filter_out_nulls(reduction: Reduction) -> Reduction:
    """The same reduction with a filter, changed or added, that keeps no place with a null."""
    spec, sources = reduction.spec, reduction.sources
    masks = {
        role: each.nulls
        for role, each in sources.items()
        if isinstance(each, Local) and each.nulls is not None
    }
    if not masks:
        return reduction
    if "b" in masks:
        masks["b"] = _repeat(masks["b"], shape_of(sources["a"]))
    everything = Local("bool", np.array(True))
    where = sources.get("where", everything)
    if not isinstance(where, Local):
        raise InvalidArgumentError(
            f"{next(iter(masks))} has nulls, which the server cannot add to a resident or File "
            "filter; pass where as a local array"
        )
    shapes = {role: each.shape for role, each in masks.items()} | {"where": where.shape}
    longest, shape = max(shapes.items(), key=lambda item: len(item[1]))
    for role, each in shapes.items():
        if each != shape[: len(each)]:
            raise InvalidArgumentError(f"{role} has the shape {each}, but {longest} has {shape}")

    rejected = _rejected_value(where.dtype, spec.bounds)
    if rejected is None:
        spec = dataclasses.replace(spec, bounds=(None, None))
        where, rejected = everything, 0
    nulls = functools.reduce(np.logical_or, (_extend(mask, shape) for mask in masks.values()))
    where = Local(where.dtype, _extend(where.data, shape), np.asarray(nulls), rejected)
    sources = sources | {"where": where}
    for role in ("a", "b"):  # What lies under their nulls can go as it is.
        if isinstance(source := sources.get(role), Local):
            sources[role] = Local(source.dtype, source.data)
    return Reduction(spec, sources)


def _repeat(nulls: NDArray[np.bool_], a: Shape) -> NDArray[np.bool_]:
    """The nulls of `b` as a view with as few of the leading axes of `a` as will do."""
    if a[:1] == (-1,) and nulls.ndim:
        if len(nulls) == 1:
            raise InvalidArgumentError(
                "b has nulls and one row, so the File a needs its whole shape"
            )
        a = (len(nulls), *a[1:])
    check_broadcast(a, nulls.shape)
    while nulls.ndim > 1 and nulls.shape[-1] != a[nulls.ndim - 1]:
        nulls = nulls[..., 0]
    return np.broadcast_to(nulls, a[: nulls.ndim])


def _extend(array: NDArray[Any], shape: Shape) -> NDArray[Any]:
    """A view that repeats each element along the trailing axes."""
    return np.broadcast_to(array.reshape(array.shape + (1,) * (len(shape) - array.ndim)), shape)


def _rejected_value(dtype: str, bounds: Bounds) -> float | None:
    """An element that the filter does not keep, or None if it keeps every one of the type."""
    lower, upper = bounds
    if lower is None and upper is None:
        return 0
    if "float" in dtype:  # NaN is within no bounds. With every bit set, each carried type is NaN.
        return -1 if dtype in CARRIERS else math.nan
    least, greatest = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if lower is not None and not lower <= least:
        return least
    return greatest if upper is not None and not greatest <= upper else None
