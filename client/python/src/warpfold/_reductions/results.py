"""What a reduction gives back."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from warpfold._reductions.keywords import Operation
from warpfold._reductions.operations import TRAITS

Value: TypeAlias = NDArray[Any] | Any
"""A NumPy scalar for a whole array, and a NumPy array for groups. Either may be masked. In the
caller's process, an input of PyTorch, CuPy or JAX gives an array of that library."""


@dataclass(frozen=True, kw_only=True)
class Execution:
    """How a call was served. For a striped reduction, this describes the final merge.

    In the caller's process `instance` is empty, and the time leaves out what a GPU does later.
    """

    backend: str
    instance: str
    batch_size: int
    queue_seconds: float
    compute_seconds: float


@dataclass
class Result:
    """The values of one operation."""

    op: Operation
    values: Any
    valid: Any = None
    """False at the nulls, or None if there are none. In NumPy, it is never all true."""


def all_true(like: Any) -> Any:
    return np.ones(like.shape, np.bool_)


class Results(Mapping[str, Value]):
    """The value of each operation, by name and in the order asked.

    An undefined (null) value, such as the mean of nothing, reads as NaN, or as -1 if it is a
    position. An integer `min`, `max` or `topk` has no such value, so one with a null is a masked
    array, or `numpy.ma.masked`.
    """

    def __init__(
        self,
        results: Iterable[Result],
        execution: Execution,
        all_true: Callable[[Any], Any] = all_true,
    ) -> None:
        self._all_true = all_true
        self._results = {result.op: result for result in results}
        self.execution = execution

    def valid(self, op: str) -> Value:
        """False where the operation's value is null."""
        result = self._results[op]
        return _unwrap(self._all_true(result.values) if result.valid is None else result.valid)

    def __getitem__(self, op: str) -> Value:
        result = self._results[op]
        has_nulls = isinstance(result.valid, np.ndarray)
        if has_nulls and TRAITS[op].yields == "element" and result.values.dtype.kind in "iu":
            return _unwrap(np.ma.MaskedArray(result.values, ~result.valid))
        return _unwrap(result.values)

    def __contains__(self, op: object) -> bool:
        return op in self._results

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def __repr__(self) -> str:
        return repr(dict(self))


def _unwrap(array: Any) -> Value:
    return array[()] if isinstance(array, np.ndarray) and not array.ndim else array
