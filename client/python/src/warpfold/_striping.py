"""Spreads one large upload or reduction over several connections."""

import contextlib
import itertools
import secrets
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from warpfold import _calls
from warpfold import _pb as pb
from warpfold._arrays import Local
from warpfold._connection import Call, Connection, Retry
from warpfold._errors import Error
from warpfold._plan import Plan, without_state
from warpfold._results import Reply

T = TypeVar("T")

STRIPE_BYTES = 4 << 20
"""The least that is worth a connection of its own."""

_ABORT_SECONDS = 2.0


def put(
    connections: Sequence[Connection], header: pb.PutArrayRequest, array: Local, call: Call
) -> pb.PutArrayResponse:
    stripes = _split(array.data.size, min(len(connections), array.data.nbytes // STRIPE_BYTES))
    if len(stripes) == 1:
        return _calls.put(connections[0], header, call, array, stripes[0])
    header.header.stripe.upload = secrets.token_hex(16)

    def send(connection: Connection, elements: range) -> None:
        step = pb.PutArrayRequest(header=header.header)
        step.header.stripe.offset = elements.start * array.data.itemsize
        _calls.put(connection, step, call, array, elements)

    last = pb.PutArrayRequest(header=header.header)
    try:
        _side_by_side(send, connections, stripes, call)
        last.header.stripe.commit.SetInParent()
        return _calls.put(connections[0], last, call)
    except BaseException:
        # The server would drop it in time, but until then it takes up the quota.
        last.header.stripe.abort.SetInParent()
        with contextlib.suppress(Error):
            _calls.put(connections[0], last, Call(_ABORT_SECONDS, Retry(max_attempts=1)))
        raise


def reduce(connections: Sequence[Connection], plan: Plan, call: Call) -> Reply:
    """Reduces ranges of rows to states and merges them, where that pays. The bits are the same."""
    count = _stripe_count(plan, len(connections))
    if count < 2:
        return _calls.reduce(connections[0], plan, call)
    arrays = plan.local
    shape = arrays["a"].shape

    def state_of(connection: Connection, rows: range) -> bytes:
        header = pb.ReduceRequest()
        header.CopyFrom(plan.header)
        header.partial.global_shape.dims.extend(shape)
        header.partial.origin.extend([rows.start] + [0] * (len(shape) - 1))
        cut = slice(rows.start, rows.stop)
        part = {role: x if role == "offsets" else x.rows(cut) for role, x in arrays.items()}
        return bytes(_calls.reduce(connection, Plan(header, {**part}), call).state)

    states = _side_by_side(state_of, connections, _split(shape[0], count), call)
    header = pb.MergeRequest().header
    if plan.header.HasField("store"):
        header.store.CopyFrom(plan.header.store)
    return _calls.merge(connections[0], header, states, call)


def _stripe_count(plan: Plan, connections: int) -> int:
    if connections == 1:
        return 1
    header, arrays = plan.header, plan.local
    if len(arrays) < len(plan.sources) or any(each.data.ndim == 0 for each in arrays.values()):
        return 1
    if header.HasField("partial") or header.HasField("rows") or without_state(header):
        return 1
    # A stripe must also outweigh its state, which travels back and forth.
    least = max(STRIPE_BYTES, plan.reply_bytes(state=True))
    return min(connections, arrays["a"].shape[0], int(plan.input_bytes / least))


def _split(size: int, count: int) -> list[range]:
    count = max(count, 1)
    return [
        range(*ends) for ends in itertools.pairwise(size * i // count for i in range(count + 1))
    ]


def _side_by_side(
    work: Callable[[Connection, range], T],
    connections: Sequence[Connection],
    stripes: Sequence[range],
    call: Call,
) -> list[T]:
    """Raises the error of the first stripe that has one, so that it names the first bad element."""
    with ThreadPoolExecutor(len(stripes), "warpfold-stripe") as pool:
        try:
            return list(pool.map(work, connections, stripes))
        except BaseException:
            call.cancel()
            raise
