"""The element types, and the NumPy types that hold them."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from warpfold._arrays.libraries import is_instance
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
LONG_NAMES = {short: name for name, short in SHORT_NAMES.items()}
# For each type that NumPy lacks, the integer type that carries its bits.
CARRIERS = {"float8_e4m3fn": "int8", "float8_e5m2": "int8", "bfloat16": "int16"}

FLOAT_RESULT_TYPES = ("float64", "float32", "float16", "bfloat16")


def type_name(dtype: DTypeLike) -> str:
    """The name of an element type that Warpfold has."""
    named = isinstance(dtype, str) and dtype in SHORT_NAMES
    return known(str(dtype) if named else np.dtype(dtype).name)


def float_result_type(dtype: Any) -> str:
    """The name of a type that float results can have, given as NumPy or PyTorch would take it."""
    if is_instance(dtype, "torch", "dtype"):
        name = str(dtype).removeprefix("torch.")
    elif isinstance(dtype, str) and (
        dtype in SHORT_NAMES or dtype in ("f16", "f32", "f64", "bf16")
    ):
        name = dtype  # NumPy may not know it, and takes "f16" for a float of 16 bytes.
    else:
        name = str(np.dtype(dtype))  # This shows a foreign byte order.
    if name not in FLOAT_RESULT_TYPES:
        raise InvalidArgumentError(f"{name} is not one of {', '.join(FLOAT_RESULT_TYPES)}")
    return name


def narrow(doubles: NDArray[np.float64], name: str) -> NDArray[Any]:
    """The same values in a float type that holds them, even if this thread flushes subnormals."""
    with np.errstate(under="ignore"):
        if name in ("float64", "float16"):  # No float16 is subnormal in a wider type.
            return doubles.astype(name, copy=False)
        bits = doubles.astype(np.float32).view(np.uint32)
    # The bits of a subnormal count multiples of the least one. The cast has kept its sign.
    tiny = np.abs(doubles) < 2.0**-126
    bits[tiny] |= (np.abs(doubles[tiny]) * 2.0**149).astype(np.uint32)
    if name == "float32":
        return bits.view(np.float32)
    return (bits >> 16).astype(np.uint16).view(numpy_type(name))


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
