"""The kinds of input: an array of this process, a resident array, or a file beside the server."""

import contextlib
import dataclasses
import math
import operator
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from warpfold._arrays.borrowed import Borrowed
from warpfold._arrays.element_types import type_name
from warpfold._arrays.local import Local
from warpfold._arrays.reading import as_local
from warpfold._errors import InvalidArgumentError, NotFoundError

INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1

Metadata: TypeAlias = Mapping[str, str | bytes] | Sequence[tuple[str, str | bytes]]
"""gRPC metadata, such as {"x-request-id": "7"}. Keys that end in "-bin" take bytes."""

# The names of files that do not begin with packed elements.
_CONTAINERS = re.compile(
    r"\.(np[yz]|safetensors|gguf|onnx|pth?|ckpt|pkl|pickle|joblib|mat|fits|tiff?|wav"
    r"|h5|hdf5?|nc4?|cdf|grib2?|parquet|pq|arrows?|feather|ipc|orc|avro"
    r"|[ct]sv|txt|jsonl?|xlsx?|zip|tar|t?gz|bz2|xz|zst|lz4)$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class File:
    """Packed little-endian elements in C order, in a file under one of the server's data roots.

    `offset` and `length` are in bytes. With no `shape` the array has one axis, and the first
    extent may be -1; either then takes `length` bytes, or the rest of the file. A file that is
    named like a format with a header, such as .npy, needs the `offset` of its elements.
    """

    path: str | os.PathLike[str]
    dtype: DTypeLike
    shape: Sequence[int] | None = None
    offset: int = 0
    length: int | None = None


class Holder(Protocol):
    """What a `Resident` asks of the client that made it."""

    def get(
        self, name: str, *, timeout: float | None = None, metadata: Metadata | None = None
    ) -> NDArray[Any]: ...

    def delete(
        self, name: str, *, timeout: float | None = None, metadata: Metadata | None = None
    ) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Resident:
    """A handle on an array in a server's memory. Pass it wherever an array goes.

    It stands for the name, so it follows a later put; the other fields tell how things stood when
    it was made. Dropping it deletes nothing, but leaving a `with` block does.
    """

    name: str
    dtype: str
    shape: tuple[int, ...]
    nbytes: int
    sorted_bytes: int
    """The size of the sorted form that it keeps once it has served as keys."""
    ttl: float | None
    """The seconds that it has left."""
    instance: str
    """Names the server process that holds it."""
    nulls: int = 0
    """How many of its elements are null."""
    _client: Holder = field(repr=False, compare=False)
    _reshaped: bool = field(default=False, repr=False)

    def get(
        self, *, timeout: float | None = None, metadata: Metadata | None = None
    ) -> NDArray[Any]:
        """Reads the array back."""
        array = self._client.get(self.name, timeout=timeout, metadata=metadata)
        return array.reshape(self.shape) if self._reshaped else array

    def delete(self, *, timeout: float | None = None, metadata: Metadata | None = None) -> None:
        """Removes the array from the server."""
        self._client.delete(self.name, timeout=timeout, metadata=metadata)

    def reshape(self, *shape: int | Sequence[int]) -> "Resident":
        """A handle on the same elements in another shape. One extent may be -1.

        As in NumPy, the extents come one by one or as one sequence.
        """
        extents: Any = shape[0] if len(shape) == 1 else shape
        try:
            view = np.broadcast_to(False, math.prod(self.shape)).reshape(extents)
        except (TypeError, ValueError) as error:
            raise InvalidArgumentError(str(error)) from None
        return dataclasses.replace(self, shape=view.shape, _reshaped=True)

    def __enter__(self) -> "Resident":
        return self

    def __exit__(self, *exception: object) -> None:
        with contextlib.suppress(NotFoundError):  # It may have expired.
            self.delete()


Input: TypeAlias = ArrayLike | Resident | File
"""An array of NumPy, PyTorch, CuPy or JAX, a column or a frame, a list, or for a server, a
`Resident` or a `File`."""

Source: TypeAlias = Local | Borrowed | Resident | File


def as_source(argument: str, array: Input) -> Source:
    """Finds what is wrong with an input before any message, which others may share, is made."""
    if isinstance(array, File):
        try:
            _check_file(array)
        except (TypeError, ValueError) as error:
            raise InvalidArgumentError(f"bad File as {argument}: {error}") from None
    return array if isinstance(array, Resident | File) else as_local(argument, array)


def shape_of(source: Source) -> tuple[int, ...]:
    """The first extent is -1 for a file of open length."""
    return (-1,) if source.shape is None else tuple(source.shape)


def type_of(source: Source) -> str:
    """The name of its element type."""
    return type_name(source.dtype)


def as_int64(value: Any) -> int:
    number = operator.index(value)
    if not INT64_MIN <= number <= INT64_MAX:
        raise ValueError(f"{number} does not fit in 64 bits")
    return number


def _check_file(file: File) -> None:
    name = type_name(file.dtype)
    if file.dtype != name and np.dtype(file.dtype).byteorder == ">":
        raise ValueError("the server reads only little-endian files")
    for number in (*shape_of(file), file.offset, 0 if file.length is None else file.length):
        as_int64(number)
    path = os.fsdecode(file.path)
    path.encode()  # The server takes only UTF-8.
    if file.offset == 0 and (container := _CONTAINERS.search(path)):
        raise ValueError(
            f"a {container[0]} file does not begin with packed elements; load it and pass the "
            "array, or give the offset of its elements. If it is raw, rename it"
        )
