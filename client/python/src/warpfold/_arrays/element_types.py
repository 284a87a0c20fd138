"""The element types, and the NumPy types that hold them."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from warpfold._errors import InvalidArgumentError

# The element types go by NumPy's names, or by those of ml_dtypes and PyTorch where it has none.
# Warpfold's short names would mislead: to NumPy, "i8" has 64 bits.
SHORT_NAMES = {
    "bool": "bool",
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
    "float8_e4m3fn": "f8e4m3",
    "float8_e5m2": "f8e5m2",
    "bfloat16": "bf16",
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
}
# For each type that NumPy lacks, the integer type that carries its bits.
CARRIERS = {"float8_e4m3fn": "int8", "float8_e5m2": "int8", "bfloat16": "int16"}


def type_name(dtype: DTypeLike) -> str:
    """The name of an element type that Warpfold has."""
    named = isinstance(dtype, str) and dtype in SHORT_NAMES
    return known(str(dtype) if named else np.dtype(dtype).name)


def known(name: str) -> str:
    """The name itself, if Warpfold has that element type."""
    if name not in SHORT_NAMES:
        raise InvalidArgumentError(
            f"the element type {name} is not one of {', '.join(SHORT_NAMES)}; convert it to one"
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
    check_byte_order(scalar)
    return np.dtype(scalar)


def check_byte_order(scalar: type[np.generic]) -> None:
    """Unpickling a big-endian type of ml_dtypes relabels the one that all native arrays share."""
    shared = np.dtype(scalar)
    if shared.itemsize > 1 and not shared.isnative:
        raise InvalidArgumentError(
            f"this process has unpickled a big-endian {shared.name} array, so the byte order of "
            "every such array is in doubt; restart it, and make them native before pickling"
        )
