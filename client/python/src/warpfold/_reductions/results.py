"""What a reduction gives back."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from warpfold._reductions.keywords import Operation
from warpfold._reductions.operations import TRAITS

Value: TypeAlias = NDArray[Any] | Any
"""A NumPy scalar for a whole array, and a NumPy array for groups. Either may be masked."""


@dataclass(frozen=True, kw_only=True)
class Execution:
    """How a call was served. For a striped reduction, this describes the final merge."""

    backend: str
    instance: str
    batch_size: int
    queue_seconds: float
    compute_seconds: float


@dataclass
class Result:
    """The values of one operation."""

    op: Operation
    values: NDArray[Any]
    valid: NDArray[np.bool_] | None = None
    """False at the nulls, or None if there are none."""


class Results(Mapping[str, Value]):
    """The value of each operation, by name and in the order asked.

    An undefined (null) value, such as the mean of nothing, reads as NaN, or as -1 if it is a
    position. An integer `min`, `max` or `topk` has no such value, so one with a null is a masked
    array, or `numpy.ma.masked`.
    """

    def __init__(self, results: Iterable[Result], execution: Execution) -> None:
        self._results = {result.op: result for result in results}
        self.execution = execution

    def valid(self, op: str) -> Value:
        """False where the operation's value is null."""
        result = self._results[op]
        valid = np.ones(result.values.shape, np.bool_) if result.valid is None else result.valid
        return _unwrap(valid)

    def __getitem__(self, op: str) -> Value:
        result = self._results[op]
        needs_mask = TRAITS[op].yields == "element" and result.values.dtype.kind in "iu"
        if needs_mask and result.valid is not None:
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


def _unwrap(array: NDArray[Any]) -> Value:
    return array if array.ndim else array[()]
