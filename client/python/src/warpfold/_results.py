"""Turns replies into NumPy values."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from warpfold import _pb as pb
from warpfold._arrays import numpy_type
from warpfold._enums import OPERATION_NAMES, TYPE_NAMES
from warpfold._errors import Error

Value: TypeAlias = NDArray[Any] | Any
"""A NumPy scalar for a whole array, and a NumPy array for groups. Either may be masked."""

_LISTS = {
    "float64": "float_values",
    "int64": "int_values",
    "uint64": "uint_values",
    "bool": "bool_values",
}


@dataclass(frozen=True, kw_only=True)
class Execution:
    """How a call was served. For a striped reduction, this describes the final merge."""

    backend: str
    instance: str
    batch_size: int
    queue_seconds: float
    compute_seconds: float


@dataclass
class _Result:
    op: str
    values: NDArray[Any]
    valid: NDArray[np.bool_] | None = None
    filled: int = 0

    def add(self, piece: pb.Result) -> None:
        values = np.asarray(getattr(piece, _LISTS[self.values.dtype.name]), self.values.dtype)
        span = slice(self.filled, self.filled + len(values))
        if piece.first != self.filled or span.stop > self.values.size:
            raise Error(f"the server sent a piece of {self.op} that is out of place")
        self.values.reshape(-1)[span] = values
        if piece.valid:
            if self.valid is None:
                self.valid = np.ones(self.values.shape, np.bool_)
            self.valid.reshape(-1)[span] = piece.valid
        self.filled = span.stop


@dataclass
class Reply:
    """The responses of one reducing call, joined."""

    execution: pb.Execution
    results: list[_Result] = field(default_factory=list)
    state: bytearray = field(default_factory=bytearray)
    stored: list[pb.Stored] = field(default_factory=list)


Response: TypeAlias = "pb.ReduceResponse | pb.ReduceStreamResponse | pb.MergeResponse"


def join(responses: Iterable[Response]) -> Reply:
    reply = Reply(pb.Execution())
    for response in responses:
        _add_results(reply, response.results)
        reply.state += response.state
        reply.stored += response.stored
        reply.execution = response.execution
    return _whole(reply)


def of_outcome(outcome: "pb.ReduceBatchResponse.Outcome", execution: pb.Execution) -> Reply:
    reply = Reply(execution)
    _add_results(reply, outcome.results)
    return _whole(reply)


def _add_results(reply: Reply, pieces: Iterable[pb.Result]) -> None:
    for piece in pieces:
        if piece.first == 0 or not reply.results:
            values = np.empty(tuple(piece.shape), TYPE_NAMES[piece.dtype])
            reply.results.append(_Result(OPERATION_NAMES[piece.operation], values))
        reply.results[-1].add(piece)


def _whole(reply: Reply) -> Reply:
    for result in reply.results:
        if result.filled != result.values.size:
            raise Error(f"the server sent only a part of {result.op}")
    return reply


def join_array(responses: Iterator[pb.GetArrayResponse]) -> NDArray[Any]:
    first = next(responses)
    dtype = numpy_type(TYPE_NAMES[first.array.dtype])
    array = np.empty(math.prod(first.array.shape), dtype)
    raw, filled = array.view(np.uint8), 0
    for response in itertools.chain([first], responses):
        data = np.frombuffer(response.data, np.uint8)
        raw[filled : filled + data.size] = data
        filled += data.size
    if filled != raw.size:
        raise Error(f"the server sent only a part of {first.array.name}")
    return array.reshape(tuple(first.array.shape))


class Results(Mapping[str, Value]):
    """The value of each operation, by name and in the order asked.

    An undefined (null) value, such as the mean of nothing, reads as NaN, or as -1 if it is a
    position. An integer `min`, `max` or `topk` has no such value, so one with a null is a masked
    array, or `numpy.ma.masked`.
    """

    def __init__(self, reply: Reply) -> None:
        self._results = {result.op: result for result in reply.results}
        served = reply.execution
        self.execution = Execution(
            backend=served.backend,
            instance=served.instance,
            batch_size=served.batch_size,
            queue_seconds=served.queue_seconds,
            compute_seconds=served.compute_seconds,
        )

    def valid(self, op: str) -> Value:
        """False where the operation's value is null."""
        result = self._results[op]
        valid = np.ones(result.values.shape, np.bool_) if result.valid is None else result.valid
        return _unwrap(valid)

    def __getitem__(self, op: str) -> Value:
        result = self._results[op]
        needs_mask = op in ("min", "max", "topk") and result.values.dtype.kind != "f"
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
