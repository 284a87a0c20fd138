"""The kinds of input: an array of this process, a resident array, or a file beside the server."""

import contextlib
import dataclasses
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from warpfold import _pb as pb
from warpfold._arrays import Local, type_name
from warpfold._conversion import as_local
from warpfold._enums import TYPE_NAMES, TYPES
from warpfold._errors import InvalidArgumentError, NotFoundError

if TYPE_CHECKING:
    from warpfold._client import Client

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
    """In a handle from `store` or `merge_store`, how many values stand for null."""
    _client: "Client" = field(repr=False, compare=False)
    _reshaped: bool = field(default=False, repr=False)

    def get(self, *, timeout: float | None = None) -> NDArray[Any]:
        """Reads the array back."""
        array = self._client.get(self.name, timeout=timeout)
        return array.reshape(self.shape) if self._reshaped else array

    def delete(self, *, timeout: float | None = None) -> None:
        """Removes the array from the server."""
        self._client.delete(self.name, timeout=timeout)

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
"""A NumPy array or memory map, a PyTorch tensor, a column or a frame, a list, a `Resident` or a
`File`."""

Source: TypeAlias = Local | Resident | File


def as_source(argument: str, array: Input) -> Source:
    """Finds what is wrong with an input before any message, which others may share, is made."""
    if isinstance(array, File):
        try:
            describe(array, pb.Input(), inline=False)
        except (TypeError, ValueError) as error:
            raise InvalidArgumentError(f"bad File as {argument}: {error}") from None
    return array if isinstance(array, Resident | File) else as_local(argument, array)


def as_resident(client: "Client", info: pb.ArrayInfo, instance: str, nulls: int = 0) -> Resident:
    return Resident(
        name=info.name,
        dtype=TYPE_NAMES[info.dtype],
        shape=tuple(info.shape),
        nbytes=info.bytes,
        sorted_bytes=info.sorted_bytes,
        ttl=info.ttl_seconds or None,
        instance=instance,
        nulls=nulls,
        _client=client,
    )


def shape_of(source: Source) -> tuple[int, ...]:
    """The first extent is -1 for a file of open length."""
    return (-1,) if source.shape is None else tuple(source.shape)


def describe(source: Source, out: pb.Input, *, inline: bool) -> None:
    """Fills in `out`. The elements of a local array go in it if `inline`, or else must follow."""
    if not isinstance(source, Resident) or source._reshaped:
        out.shape.SetInParent()
        out.shape.dims.extend(shape_of(source))
    if isinstance(source, Resident):
        out.resident = source.name
    elif isinstance(source, File):
        name = type_name(source.dtype)
        if source.dtype != name and np.dtype(source.dtype).byteorder == ">":
            raise InvalidArgumentError("the server reads only little-endian files")
        out.dtype = TYPES[name]
        out.file.path = os.fspath(source.path)
        out.file.offset = source.offset
        if source.offset == 0 and (container := _CONTAINERS.search(out.file.path)):
            raise InvalidArgumentError(
                f"a {container[0]} file does not begin with packed elements; load it and pass the "
                "array, or give the offset of its elements. If it is raw, rename it"
            )
        if source.length is not None:
            out.file.length = source.length
    else:
        out.dtype = TYPES[source.dtype]
        if inline:
            out.data = source.read(0, source.data.size)
        else:
            out.streamed.SetInParent()
