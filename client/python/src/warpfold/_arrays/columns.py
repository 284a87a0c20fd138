"""Reads the columns and frames of pandas, Arrow and Polars, with their nulls.

Their own conversions make floats of a column of integers that has a null. So each column is
converted without its nulls, and then spread out again.
"""

import sys
from typing import Any

import numpy as np

from warpfold._arrays.assembling import assemble, side_by_side, spread
from warpfold._arrays.element_types import known
from warpfold._arrays.libraries import is_instance
from warpfold._arrays.local import Local
from warpfold._errors import InvalidArgumentError


def read_columns(array: Any) -> Local | None:
    """None if it is not a column or a frame."""
    if is_instance(array, "pandas", "DataFrame"):
        return _pandas_frame(array)
    if is_instance(array, "pandas", "Series", "Index"):
        plain = isinstance(array.dtype, np.dtype)
        return Local.of(np.asarray(array)) if plain else _pandas_column(array.array)
    if is_instance(array, "pandas.api.extensions", "ExtensionArray"):
        return _pandas_column(array)
    if is_instance(array, "pyarrow", "Table", "RecordBatch"):
        return side_by_side(array.num_rows, map(_arrow_column, array.columns))
    if is_instance(array, "pyarrow", "Array", "ChunkedArray"):
        return _arrow_column(array)
    if is_instance(array, "pyarrow", "Scalar"):
        column = _arrow_column(sys.modules["pyarrow"].repeat(array, 1))
        return column.reshape(column.shape[1:])
    if is_instance(array, "polars", "DataFrame"):
        return side_by_side(array.height, map(_polars_column, array.get_columns()))
    if is_instance(array, "polars", "Series"):
        return _polars_column(array)
    return None


def _pandas_frame(frame: Any) -> Local:
    types = set(frame.dtypes)
    if len(types) == 1 and isinstance(types.pop(), np.dtype):
        return Local.of(frame.to_numpy())  # Often a view.
    return side_by_side(len(frame), (_pandas_column(column.array) for _, column in frame.items()))


def _pandas_column(column: Any) -> Local:
    """A NaN among NumPy's floats stays a NaN, though pandas calls it missing."""
    dtype = column.dtype
    if is_instance(column, "pandas.arrays", "ArrowExtensionArray"):
        return _arrow_column(column.__arrow_array__())
    if is_instance(column, "pandas", "Categorical"):
        nulls = column.codes < 0
        return spread(_pandas_column(column.categories.array).rows(column.codes[~nulls]), nulls)
    if is_instance(column, "pandas.arrays", "SparseArray"):
        if dtype.subtype.kind == "f" and isinstance(dtype.fill_value, float):
            return Local.of(np.asarray(column))
        element = dtype.subtype
    elif is_instance(column, "pandas.arrays", "IntegerArray", "FloatingArray", "BooleanArray"):
        element = dtype.numpy_dtype
    elif is_instance(column, "pandas.arrays", "NumpyExtensionArray", "PandasArray"):
        return Local.of(np.asarray(column))
    else:
        element = None
    nulls = np.asarray(column.isna())
    if not nulls.any():
        return Local.of(np.asarray(column, element))
    return spread(Local.of(np.asarray(column[~nulls], element)), nulls)


def _arrow_column(column: Any) -> Local:
    arrow = sys.modules["pyarrow"]
    kind = column.type
    if arrow.types.is_null(kind):
        return assemble((len(column),), [])
    if arrow.types.is_dictionary(kind):  # Its nulls may be among the indices or the values.
        return _arrow_column(column.cast(kind.value_type))
    if arrow.types.is_nested(kind) and not arrow.types.is_fixed_size_list(kind):
        raise InvalidArgumentError(f"its type {kind} is nested; pass a column of numbers")
    if column.null_count:
        return spread(_arrow_column(column.drop_null()), np.asarray(column.is_null()))
    if arrow.types.is_fixed_size_list(kind):
        whole = column.combine_chunks() if isinstance(column, arrow.ChunkedArray) else column
        items = _arrow_column(whole.flatten())
        return items.reshape((len(column), kind.list_size, *items.shape[1:]))
    values = Local.of(np.asarray(column))
    if not (arrow.types.is_primitive(kind) or values.dtype == "bool"):
        # An encoding or an extension may hold nulls that `null_count` leaves out.
        raise InvalidArgumentError(f"its type is {kind}; decode it, or cast it to plain numbers")
    return values


def _polars_column(column: Any) -> Local:
    polars = sys.modules["polars"]
    kind = column.dtype
    if kind == polars.Null:
        return assemble((len(column),), [])
    if column.null_count():
        return spread(_polars_column(column.drop_nulls()), column.is_null().to_numpy())
    if kind == polars.Struct:
        return side_by_side(len(column), map(_polars_column, column.struct.unnest().get_columns()))
    if kind == polars.Array:
        # Exploding no rows gives one null in some versions.
        items = _polars_column(column.arr.explode().head(len(column) * kind.size))
        return items.reshape((len(column), kind.size, *items.shape[1:]))
    if kind != polars.Boolean:
        known(str(kind).lower())
    return Local.of(column.to_numpy())
