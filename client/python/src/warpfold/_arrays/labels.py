"""Arrays are paired by position. This refuses those whose labels ask for another pairing."""

from collections.abc import Mapping
from typing import Any

from warpfold._arrays.libraries import is_instance
from warpfold._errors import InvalidArgumentError


def check_labels(arrays: Mapping[str, Any]) -> None:
    """Wherever two arguments both name an axis, or both label its places, they must agree."""
    named: dict[int, tuple[str, tuple[Any, ...]]] = {}
    labelled: dict[int, tuple[str, Any]] = {}
    for argument, array in arrays.items():
        names = _axis_names(array)
        for axis, name in enumerate(names):
            other, expected = named.setdefault(axis, (argument, names))
            if name != expected[axis]:
                raise InvalidArgumentError(
                    f"{argument} has the axes {names}, but {other} has {expected}; transpose or "
                    "rename them to match"
                )
        for axis, labels in _labels(array).items():
            other, first = labelled.setdefault(axis, (argument, labels))
            if not _same(first, labels):
                raise InvalidArgumentError(
                    f"{argument} and {other} have different labels along axis {axis}; reindex one "
                    "like the other, or to pair them by position, give them the same labels"
                )


def _axis_names(array: Any) -> tuple[Any, ...]:
    if is_instance(array, "xarray", "DataArray", "Variable"):
        return tuple(array.dims)
    return tuple(array.dimensions) if is_instance(array, "netCDF4", "Variable") else ()


def _labels(array: Any) -> dict[int, Any]:
    """By axis, an index of pandas or a list."""
    if is_instance(array, "pandas", "Series", "DataFrame"):
        return dict(enumerate(array.axes))
    if is_instance(array, "xarray", "DataArray"):
        indexes = array.xindexes
        return {
            axis: array[name].to_index() for axis, name in enumerate(array.dims) if name in indexes
        }
    if is_instance(array, "pyarrow", "Table", "RecordBatch"):
        return {1: array.schema.names}
    return {1: array.columns} if is_instance(array, "polars", "DataFrame") else {}


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, list) or isinstance(second, list):
        return list(first) == list(second)
    # To pandas, a nullable index differs from a plain one of the same labels.
    return bool(first.equals(second) or first.astype(object).equals(second.astype(object)))
