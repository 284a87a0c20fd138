"""Arrays of PyTorch, CuPy and JAX, which are read where they lie."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Borrowed:
    """A view of memory that may be a GPU's, so only the extension reads it. It has no nulls."""

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements."""
    address: int
    itemsize: int
    library: str
    gpu: int | None
    """The index of the GPU that holds it, or None for the host."""
    owner: Any = field(repr=False)
    """Keeps the memory alive."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def rows(self, rows: slice) -> "Borrowed":
        kept = range(self.shape[0])[rows]
        address = self.address + kept.start * self.strides[0] * self.itemsize
        return dataclasses.replace(self, shape=(len(kept), *self.shape[1:]), address=address)

    def with_rank(self, rank: int) -> "Borrowed":
        """Puts extents of 1 in front."""
        more = rank - len(self.shape)
        return dataclasses.replace(
            self, shape=(1,) * more + self.shape, strides=(0,) * more + self.strides
        )
