"""Reads whatever a caller passes as an array, and keeps the nulls and types that NumPy drops."""

import contextlib
import itertools
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from warpfold._arrays.assembling import assemble, integer_type
from warpfold._arrays.columns import read_columns
from warpfold._arrays.element_types import CARRIERS, known
from warpfold._arrays.labels import check_labels
from warpfold._arrays.libraries import is_instance
from warpfold._arrays.local import Local
from warpfold._errors import InvalidArgumentError

_NUMBERS = (int, float, np.generic)
_MAX_RANK = 32  # NumPy 1's. It also ends the descent into a list that holds itself.


def as_local(argument: str, array: object) -> Local:
    """An error names the argument."""
    if array is None:  # It is a null only among the items of a list.
        raise InvalidArgumentError(f"{argument} is None, but must be an array")
    with naming(argument):
        return _read(array, 0)


@contextlib.contextmanager
def naming(argument: str) -> Iterator[None]:
    """Blames an argument for what goes wrong in reading it."""
    try:
        yield
    except (TypeError, ValueError, NotImplementedError) as error:
        raise InvalidArgumentError(f"bad {argument}: {error}") from None


def unwrap(array: Any) -> Any:
    """The array inside one of xarray's, which may be lazy or nullable. Any other is itself."""
    return array.data if is_instance(array, "xarray", "DataArray", "Variable") else array


def _read(array: Any, depth: int) -> Local:
    array = unwrap(array)
    kind = type(array)
    if kind in _null_types():
        return assemble((), [])
    if isinstance(array, np.ndarray):
        return Local.of(array)
    if isinstance(array, list | tuple):
        return _read_sequence(array, depth)
    if is_instance(array, "torch", "Tensor"):
        return _read_tensor(array)
    if is_instance(array, "cupy", "ndarray"):
        return Local.of(array.get())
    if (columns := read_columns(array)) is not None:
        return columns
    if hasattr(kind, "__dask_graph__") and not isinstance(array, Mapping):
        return _read(array.compute(), depth)
    if hasattr(kind, "__arrow_c_array__") or hasattr(kind, "__arrow_c_stream__"):
        raise InvalidArgumentError(
            f"a {kind.__name__} could lose its nulls; convert it to Arrow, pandas or Polars"
        )
    if hasattr(kind, "__dlpack__") and not hasattr(kind, "__array__"):
        return _read_dlpack(array)
    if _is_only_a_sequence(array):
        return _read_sequence(list(array), depth)
    return Local.of(np.asanyarray(array))  # A netCDF variable gives a masked array.


def _null_types() -> set[type]:
    missing = getattr(sys.modules.get("pandas"), "NA", None)
    return {type(None), type(np.ma.masked), type(missing)}


def _is_only_a_sequence(array: Any) -> bool:
    """Whether NumPy would read it item by item, as it does a list."""
    kind = type(array)
    protocols = ("__array__", "__array_interface__", "__array_struct__")
    if isinstance(array, str | Mapping) or any(hasattr(array, name) for name in protocols):
        return False
    try:
        memoryview(array)
    except TypeError:
        return hasattr(kind, "__len__") and hasattr(kind, "__getitem__")
    return False


def _read_dlpack(array: Any) -> Local:
    try:
        return Local.of(np.from_dlpack(array))
    except (BufferError, RuntimeError) as error:
        raise InvalidArgumentError(
            f"NumPy cannot view it ({error}); pass it through from_dlpack of PyTorch, CuPy or JAX"
        ) from None


def tensor_type(tensor: Any) -> str:
    """The element type of a PyTorch tensor, if it is one that can be read."""
    if tensor.layout != sys.modules["torch"].strided or tensor.is_nested:
        raise InvalidArgumentError("a tensor must be dense and not nested; call its to_dense()")
    return known(str(tensor.dtype).removeprefix("torch."))


def _read_tensor(tensor: Any) -> Local:
    torch, name = sys.modules["torch"], tensor_type(tensor)
    tensor = tensor.detach().cpu().resolve_neg()
    return Local(name, tensor.view(getattr(torch, CARRIERS.get(name, name))).numpy())


def _read_sequence(items: Sequence[Any], depth: int) -> Local:
    if depth == _MAX_RANK:
        raise InvalidArgumentError(f"it is nested more than {_MAX_RANK} deep")
    kinds = set(map(type, items))
    if not kinds:
        return Local.of(np.zeros(0))
    if all(issubclass(kind, _NUMBERS) for kind in kinds - _null_types()):
        return _read_scalars(items, kinds)
    if kinds <= {list, tuple} and len(set(map(len, items))) == 1:
        # Nested lists are read a level at a time, with no loop in Python.
        flat = _read_sequence([*itertools.chain.from_iterable(items)], depth + 1)
        return flat.reshape((len(items), len(items[0]), *flat.shape[1:]))
    parts = [_read(item, depth + 1) for item in items]
    if len({part.shape for part in parts}) > 1:
        raise InvalidArgumentError("it is not an array, because its items differ in shape")
    check_labels({f"item {number}": item for number, item in enumerate(items)})
    return assemble((len(parts), *parts[0].shape), [*enumerate(parts)])


def _read_scalars(items: Sequence[Any], kinds: set[type]) -> Local:
    present = kinds - _null_types()
    if len(kinds) == len(present) == 1:
        return _read_alike(items)
    codes = {kind: code for code, kind in enumerate(kinds)}
    coded = np.fromiter(map(codes.get, map(type, items)), np.intp, len(items))
    places = [coded == codes[kind] for kind in present]
    parts = [(at, _read_alike([*itertools.compress(items, at.tolist())])) for at in places]
    return assemble((len(items),), parts)


def _read_alike(numbers: Sequence[Any]) -> Local:
    """Numbers of one class. Only Python's integers need more than that to tell their type."""
    values = np.asarray(numbers)
    if isinstance(numbers[0], int) and values.dtype.kind not in "biu":
        values = np.asarray(numbers, integer_type(min(numbers), max(numbers)))
    return Local.of(values)
