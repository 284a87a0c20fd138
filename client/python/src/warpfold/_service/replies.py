"""Joins a server's responses into NumPy arrays, states and handles."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from warpfold import _pb as pb
from warpfold._arrays.element_types import FLOAT_RESULT_TYPES, narrow, numpy_type
from warpfold._errors import Error
from warpfold._reductions.inputs import Holder, Resident
from warpfold._reductions.reduction import Reduction
from warpfold._reductions.results import Execution, Result, Results
from warpfold._service.enums import OPERATION_NAMES, TYPE_NAMES

_LISTS = {
    "int64": "int_values",
    "uint64": "uint_values",
    "bool": "bool_values",
}


@dataclass
class _Arriving(Result):
    """A result that comes in pieces."""

    filled: int = 0

    def add(self, piece: pb.Result) -> None:
        name = TYPE_NAMES[piece.dtype]
        if name in FLOAT_RESULT_TYPES:
            values = narrow(np.asarray(piece.float_values, np.float64), name)
        else:
            values = np.asarray(getattr(piece, _LISTS[name]), name)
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
    results: list[_Arriving] = field(default_factory=list)
    state: bytearray = field(default_factory=bytearray)
    stored: list[pb.Stored] = field(default_factory=list)

    def check_floats(self, dtype: str | None) -> "Reply":
        """A server passes over an option that it does not know, so see that it heeded `dtype`."""
        if dtype is not None:
            given = {each.values.dtype.name for each in self.results}
            given |= {TYPE_NAMES[each.array.dtype] for each in self.stored}
            if others := given & {*FLOAT_RESULT_TYPES} - {dtype}:
                raise Error(f"the server gave {others.pop()} where dtype is {dtype}; upgrade it")
        return self

    def as_results(self, reduction: Reduction | None = None) -> Results:
        """A merge has no `reduction`."""
        execution = Execution(
            backend=self.execution.backend,
            instance=self.execution.instance,
            batch_size=self.execution.batch_size,
            queue_seconds=self.execution.queue_seconds,
            compute_seconds=self.execution.compute_seconds,
        )
        results = map(reduction.keep_axes, self.results) if reduction else self.results
        return Results(results, execution)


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
            values = np.empty(tuple(piece.shape), numpy_type(TYPE_NAMES[piece.dtype]))
            reply.results.append(_Arriving(OPERATION_NAMES[piece.operation], values))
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
    raw, filled, valid = array.view(np.uint8), 0, bytearray()
    for response in itertools.chain([first], responses):
        data = np.frombuffer(response.data, np.uint8)
        raw[filled : filled + data.size] = data
        filled += data.size
        valid += response.valid
    if filled != raw.size or len(valid) != (array.size if first.array.nulls else 0):
        raise Error(f"the server sent only a part of {first.array.name}")
    if valid:
        nulls = np.frombuffer(valid, np.uint8) == 0
        array = np.ma.MaskedArray(array, nulls, fill_value=array[nulls.argmax()])
    return array.reshape(tuple(first.array.shape))


def as_resident(client: Holder, info: pb.ArrayInfo, instance: str) -> Resident:
    return Resident(
        name=info.name,
        dtype=TYPE_NAMES[info.dtype],
        shape=tuple(info.shape),
        nbytes=info.bytes,
        sorted_bytes=info.sorted_bytes,
        ttl=info.ttl_seconds or None,
        instance=instance,
        nulls=info.nulls,
        _client=client,
    )
