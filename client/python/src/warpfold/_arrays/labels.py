"""Arrays are paired by position. This refuses those whose labels ask for another pairing."""

from collections.abc import Mapping, Sequence
from typing import Any

from warpfold._arrays.libraries import is_instance
from warpfold._errors import InvalidArgumentError


def check_labels(
    arrays: Mapping[str, Any], moved: Mapping[str, Sequence[int | None]] | None = None
) -> None:
    """Wherever two arguments both name an axis, or both label its places, they must agree.

    Axes pair up by number, unless `moved` gives an argument's axes other numbers, or None for no
    partner.
    """
    named: dict[int, tuple[str, tuple[Any, ...], Any]] = {}
    labelled: dict[int, tuple[str, Any]] = {}
    for argument, array in arrays.items():
        numbers = dict(enumerate((moved or {}).get(argument, ())))
        names = _axis_names(array)
        for own, name in enumerate(names):
            if (axis := numbers.get(own, own)) is None:
                continue
            other, others, expected = named.setdefault(axis, (argument, names, name))
            if name != expected:
                raise InvalidArgumentError(
                    f"{argument} has the axes {names}, but {other} has {others}; transpose or "
                    "rename them to match"
                )
        for own, labels in _labels(array).items():
            if (axis := numbers.get(own, own)) is None:
                continue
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
