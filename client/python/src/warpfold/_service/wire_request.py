"""Cuts a reduction into messages: one if it fits, or else a header and chunks."""

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass

from warpfold import _pb as pb
from warpfold._arrays.local import Local
from warpfold._reductions.inputs import Resident, shape_of
from warpfold._reductions.reduction import Reduction
from warpfold._service import framing
from warpfold._service.encoding import encode_input, encode_spec

CHUNK_BYTES = 1 << 20
"""The most data in a message, in either direction. gRPC's limit is four times that."""

# Bounds on what one group takes of a reply: a value with its validity, and a partial state.
_VALUE_BYTES = 9
_STATE_BYTES = 4096
_RESULT_HEADER_BYTES = 64


@dataclass(frozen=True)
class WireRequest:
    """A reduction on its way to a server. It asks for a state, a store, or else the results."""

    reduction: Reduction
    partial: pb.Partial | None = None
    store: pb.Store | None = None

    @property
    def input_bytes(self) -> int:
        """How much data has to be sent."""
        return sum(each.data.nbytes for each in self.reduction.local.values())

    @property
    def repeatable(self) -> bool:
        """False if it stores over one of its own inputs, so that a second run would differ."""
        sources = self.reduction.sources.values()
        read = {each.name for each in sources if isinstance(each, Resident)}
        return self.store is None or read.isdisjoint(self.store.names)

    def reply_bytes(self, *, state: bool) -> float:
        """A bound on the size of the results or the state; infinite if only the server knows."""
        spec = self.reduction.spec
        values = sum(max((1, *spec.last_axis(op))) for op in spec.ops) * _VALUE_BYTES
        each = values + _STATE_BYTES if state else values
        return self._groups() * each + len(spec.ops) * _RESULT_HEADER_BYTES

    def fits_one_message(self) -> bool:
        reply = self.reply_bytes(state=self.partial is not None)
        return max(self.input_bytes, reply) <= CHUNK_BYTES

    def message(self, *, inline: bool) -> pb.ReduceRequest:
        request = encode_spec(self.reduction.spec)
        if self.partial is not None:
            request.partial.CopyFrom(self.partial)
        if self.store is not None:
            request.store.CopyFrom(self.store)
        for role, source in self.reduction.sources.items():
            # An empty array is never streamed, so that the keys of empty rows can be by themselves.
            empty = isinstance(source, Local) and source.data.size == 0
            ahead = role == "b" and not inline and bool(self.reduction.repeated_axes)
            encode_input(source, _FIELDS[role](request), inline=inline or empty, ahead=ahead)
        return request

    def stream(self) -> Iterator[bytes]:
        """The serialized messages of a ReduceStream."""
        inline = self.input_bytes <= CHUNK_BYTES
        yield pb.ReduceStreamRequest(header=self.message(inline=inline)).SerializeToString()
        if not inline:
            yield from map(framing.chunk, self._chunks())

    def _chunks(self) -> Iterator[dict[str, memoryview]]:
        arrays = self.reduction.local
        shape = shape_of(self.reduction.sources["a"])
        # These come first, each by itself. With no elements, nothing ties the others together.
        first = ["offsets", "b"] if self.reduction.repeated_axes else ["offsets"]
        for role in first + ([*arrays] if 0 in shape else []):
            if (alone := arrays.pop(role, None)) is not None:
                yield from ({role: data} for data in pieces(alone, 0, alone.data.size))
        if not arrays:
            return
        # How many elements each value of an array stands for: one, or for keys and filters a row.
        spans = {role: math.prod(shape[each.data.ndim :]) for role, each in arrays.items()}
        spans |= {role: 1 for role in ("a", "b") if role in arrays}
        total = max(arrays[role].data.size * span for role, span in spans.items())
        # A chunk holds whole values of the array whose values span the least.
        unit = min(spans.values())
        unit_bytes = sum(arrays[role].data.itemsize * unit / span for role, span in spans.items())
        step = max(int(CHUNK_BYTES / unit_bytes), 1) * unit
        for start in range(0, total, step):
            stop = min(start + step, total)
            yield {
                role: arrays[role].read(start // span, -(-stop // span))
                for role, span in spans.items()
            }

    def _groups(self) -> float:
        """A bound on how many there are."""
        spec, sources, arrays = self.reduction.spec, self.reduction.sources, self.reduction.local
        if spec.axis is None and spec.block is None and not sources.keys() & {"keys", "offsets"}:
            return 1
        if len(arrays) < len(sources):
            return math.inf
        shape = arrays["a"].shape
        if spec.axis is not None:
            reduced = {axis % len(shape) for axis in spec.axis if shape}
            return math.prod(size for axis, size in enumerate(shape) if axis not in reduced)
        if spec.block is not None:
            return math.prod(shape) // max(spec.block, 1) + 1
        if "offsets" in arrays:
            return arrays["offsets"].data.size * math.prod(shape[1:])
        return max(spec.groups or 0, 0) * math.prod(shape[arrays["keys"].data.ndim :])


_FIELDS = {
    "a": operator.attrgetter("a"),
    "b": operator.attrgetter("b"),
    "keys": operator.attrgetter("grouping.keys.keys"),
    "offsets": operator.attrgetter("grouping.offsets"),
    "where": operator.attrgetter("where.values"),
}


def pieces(array: Local, start: int, stop: int) -> Iterator[memoryview]:
    """A range of elements, a message's worth at a time."""
    step = CHUNK_BYTES // array.data.itemsize
    return (array.read(first, min(first + step, stop)) for first in range(start, stop, step))
