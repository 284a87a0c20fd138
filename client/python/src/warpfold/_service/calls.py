"""The calls that carry arrays and states, each over one connection and with its retries."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np

from warpfold import _pb as pb
from warpfold._arrays.local import Local
from warpfold._errors import Error
from warpfold._service import framing
from warpfold._service.connection import Call, Connection
from warpfold._service.replies import Reply, join, of_outcome
from warpfold._service.statuses import from_status
from warpfold._service.wire_request import CHUNK_BYTES, WireRequest, pieces

T = TypeVar("T")


def reduce(connection: Connection, request: WireRequest, call: Call) -> Reply:
    retry = request.repeatable
    if request.fits_one_message():
        message = request.message(inline=True)
        return join([connection.unary("Reduce", message, pb.ReduceResponse, call, retry=retry)])
    response = pb.ReduceStreamResponse
    return connection.stream("ReduceStream", request.stream, response, join, call, retry=retry)


def reduce_batch(
    connection: Connection, requests: Sequence[WireRequest], most_requests: int, call: Call
) -> Iterator[Reply | Error]:
    """The outcome of each request. Each must fit one message, and they share as few as will do."""
    for batch in _pack(requests, most_requests):
        response = connection.unary("ReduceBatch", batch, pb.ReduceBatchResponse, call)
        for outcome in response.outcomes:
            if outcome.code:
                yield from_status(outcome.code, outcome.message)
            else:
                yield of_outcome(outcome, response.execution)


def _pack(requests: Sequence[WireRequest], most_requests: int) -> Iterator[pb.ReduceBatchRequest]:
    batch, size = pb.ReduceBatchRequest(), 0.0
    for request in requests:
        message = request.message(inline=True)
        needed = max(message.ByteSize(), request.reply_bytes(state=False))
        if batch.requests and (len(batch.requests) == most_requests or size + needed > CHUNK_BYTES):
            yield batch
            batch, size = pb.ReduceBatchRequest(), 0.0
        batch.requests.append(message)
        size += needed
    if batch.requests:
        yield batch


def merge(
    connection: Connection, header: "pb.MergeRequest.Header", states: Sequence[bytes], call: Call
) -> Reply:
    def messages() -> Iterator[pb.MergeRequest]:
        yield pb.MergeRequest(header=header)
        pending = bytearray()  # Small states share a message.
        for state in states:
            for start in range(0, len(state), CHUNK_BYTES):
                pending += state[start : start + CHUNK_BYTES]
                if len(pending) >= CHUNK_BYTES:
                    yield pb.MergeRequest(states=bytes(pending))
                    pending.clear()
        if pending:
            yield pb.MergeRequest(states=bytes(pending))

    return connection.stream("Merge", messages, pb.MergeResponse, join, call)


def put(
    connection: Connection,
    header: pb.PutArrayRequest,
    call: Call,
    array: Local | None = None,
    elements: range = range(0),
) -> pb.PutArrayResponse:
    """Sends the header, and then those elements of the array. One with nulls must go whole."""

    def messages() -> Iterator[pb.PutArrayRequest | bytes]:
        yield header
        if array:
            yield from map(framing.put_data, pieces(array, elements.start, elements.stop))
        if array and array.nulls is not None:
            for nulls in pieces(Local("bool", array.nulls), elements.start, elements.stop):
                yield pb.PutArrayRequest(valid=np.logical_not(nulls).tobytes())

    return connection.stream("PutArray", messages, pb.PutArrayResponse, only, call)


def only(responses: Iterator[T]) -> T:
    [response] = responses
    return response
