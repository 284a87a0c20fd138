"""Spreads one large upload or reduction over several connections."""

import contextlib
import itertools
import secrets
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from warpfold import _pb as pb
from warpfold._arrays.local import Local
from warpfold._errors import AccessError, Error
from warpfold._reductions.reduction import Reduction
from warpfold._service import calls
from warpfold._service.connection import Call, Connection, Retry
from warpfold._service.replies import Reply
from warpfold._service.wire_request import WireRequest

T = TypeVar("T")

STRIPE_BYTES = 4 << 20
"""The least that is worth a connection of its own."""

_ABORT_SECONDS = 2.0
# What a server answers if it does not know an upload, or is asked to commit one that has gaps.
_UPLOAD_IS_LOST = ("NOT_FOUND", "FAILED_PRECONDITION")


def put(
    connections: Sequence[Connection], header: pb.PutArrayRequest, array: Local, call: Call
) -> pb.PutArrayResponse:
    """If the server lacks stripes that were sent, the array goes again on the first connection.

    Either the server has restarted, or the connections lead to different servers.
    """
    stripes = _split(array.data.size, min(len(connections), array.data.nbytes // STRIPE_BYTES))
    if len(stripes) > 1 and array.nulls is None:
        upload = pb.PutArrayRequest(header=header.header)
        upload.header.stripe.upload = secrets.token_hex(16)
        try:
            return _put_stripes(connections, upload, array, stripes, call)
        except AccessError:
            raise  # An abort would be denied too.
        except BaseException as error:
            lost = isinstance(error, Error) and error.code in _UPLOAD_IS_LOST
            # Until a server drops the stripes they take up the quota, which a new start needs.
            retry = call.retry if lost else Retry(max_attempts=1)
            _abort(connections[: len(stripes)], upload, Call(_ABORT_SECONDS, retry, call.metadata))
            if not lost:
                raise
    return calls.put(connections[0], header, call, array, range(array.data.size))


def _put_stripes(
    connections: Sequence[Connection],
    upload: pb.PutArrayRequest,
    array: Local,
    stripes: Sequence[range],
    call: Call,
) -> pb.PutArrayResponse:
    def send(connection: Connection, elements: range, branch: Call) -> None:
        step = pb.PutArrayRequest(header=upload.header)
        step.header.stripe.offset = elements.start * array.data.itemsize
        calls.put(connection, step, branch, array, elements)

    _side_by_side(send, connections, stripes, call)
    commit = pb.PutArrayRequest(header=upload.header)
    commit.header.stripe.commit.SetInParent()
    return calls.put(connections[0], commit, call)


def _abort(connections: Sequence[Connection], upload: pb.PutArrayRequest, call: Call) -> None:
    """On every connection, since a load balancer may have led them to different servers."""
    step = pb.PutArrayRequest(header=upload.header)
    step.header.stripe.abort.SetInParent()
    for connection in connections:
        with contextlib.suppress(Error, ValueError):  # gRPC raises that once a client is closed.
            calls.put(connection, step, call)


def reduce(connections: Sequence[Connection], request: WireRequest, call: Call) -> Reply:
    """Reduces ranges of rows to states and merges them, where that pays. The bits are the same."""
    count = _stripe_count(request, len(connections))
    if count < 2:
        return calls.reduce(connections[0], request, call)
    arrays = request.reduction.local
    shape, shared = arrays["a"].shape, _shared_roles(request.reduction)

    def state_of(connection: Connection, rows: range, branch: Call) -> bytes:
        origin = [rows.start] + [0] * (len(shape) - 1)
        place = pb.Partial(global_shape=pb.Shape(dims=shape), origin=origin)
        cut = slice(rows.start, rows.stop)
        part = {role: x if role in shared else x.rows(cut) for role, x in arrays.items()}
        stripe = WireRequest(Reduction(request.reduction.spec, {**part}), place)
        return bytes(calls.reduce(connection, stripe, branch).state)

    states = _side_by_side(state_of, connections, _split(shape[0], count), call)
    header = pb.MergeRequest().header
    if request.store is not None:
        header.store.CopyFrom(request.store)
    return calls.merge(connections[0], header, states, call)


def _stripe_count(request: WireRequest, connections: int) -> int:
    if connections == 1:
        return 1
    reduction = request.reduction
    spec, arrays = reduction.spec, reduction.local
    if len(arrays) < len(reduction.sources) or any(each.data.ndim == 0 for each in arrays.values()):
        return 1
    if request.partial is not None or spec.rows is not None or spec.without_state():
        return 1
    # A stripe must also outweigh its state, which travels back and forth, and what each repeats.
    shared = sum(arrays[role].data.nbytes for role in _shared_roles(reduction))
    least = max(STRIPE_BYTES, request.reply_bytes(state=True), shared)
    return min(connections, arrays["a"].shape[0], int((request.input_bytes - shared) / least))


def _shared_roles(reduction: Reduction) -> set[str]:
    """The arrays that every stripe needs whole."""
    roles = {"offsets", "b"} if 0 in reduction.repeated_axes else {"offsets"}
    return roles & reduction.sources.keys()


def _split(size: int, count: int) -> list[range]:
    count = max(count, 1)
    return [
        range(*ends) for ends in itertools.pairwise(size * i // count for i in range(count + 1))
    ]


def _side_by_side(
    work: Callable[[Connection, range, Call], T],
    connections: Sequence[Connection],
    stripes: Sequence[range],
    call: Call,
) -> list[T]:
    """Raises the error of the first stripe that has one, so that it names the first bad element."""
    branch = call.branch()
    with ThreadPoolExecutor(len(stripes), "warpfold-stripe") as pool:
        try:
            return list(pool.map(work, connections, stripes, itertools.repeat(branch)))
        except BaseException:
            branch.cancel()
            raise
