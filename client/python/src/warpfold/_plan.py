"""Checks a request and turns it into messages."""

import difflib
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from warpfold import _pb as pb
from warpfold._arrays import Local
from warpfold._enums import NAN_POLICIES, OPERATION_NAMES, OPERATIONS
from warpfold._errors import InvalidArgumentError
from warpfold._inputs import Input, Resident, Source, as_source, describe, shape_of
from warpfold._labels import check_labels
from warpfold._nulls import filter_out_nulls
from warpfold._options import Between, Operation, Options

CHUNK_BYTES = 1 << 20
"""The most data in a message, in either direction. gRPC's limit is four times that."""

_INT64_MAX = 2**63 - 1
# Bounds on what one group takes of a reply: a value with its validity, and a partial state.
_VALUE_BYTES = 9
_STATE_BYTES = 4096
_RESULT_HEADER_BYTES = 64

_STATELESS = frozenset({"logsumexp", "median", "quantile", "topk", "argtopk"})


@dataclass(frozen=True)
class Plan:
    """A request without its inputs, and the inputs under the names of their fields in a Chunk."""

    header: pb.ReduceRequest
    sources: dict[str, Source]

    @classmethod
    def of(
        cls, a: Input, ops: Operation | Sequence[Operation], b: Input | None, options: Options
    ) -> "Plan":
        header = encode_header(ops, options)
        where = options.get("where")
        others = {
            "b": b,
            "keys": options.get("keys"),
            "offsets": options.get("offsets"),
            "where": where.values if isinstance(where, Between) else where,
        }
        given = {"a": a} | {role: array for role, array in others.items() if array is not None}
        sources = {role: as_source(role, array) for role, array in given.items()}
        for role in ("keys", "offsets"):
            if isinstance(source := sources.get(role), Local):
                sources[role] = as_integers_if_blank(source)
        plan = cls(header, sources)
        plan._check_shapes()
        check_labels({role: array for role, array in given.items() if role != "offsets"})
        plan._count_groups(options.get("rows") or slice(None))
        filter_out_nulls(header, sources)
        return plan

    @property
    def local(self) -> dict[str, Local]:
        return {role: each for role, each in self.sources.items() if isinstance(each, Local)}

    @property
    def input_bytes(self) -> int:
        """How much data has to be sent."""
        return sum(each.data.nbytes for each in self.local.values())

    @property
    def repeatable(self) -> bool:
        """False if it stores over one of its own inputs, so that a second run would differ."""
        read = {each.name for each in self.sources.values() if isinstance(each, Resident)}
        return read.isdisjoint(self.header.store.names)

    def reply_bytes(self, *, state: bool) -> float:
        """A bound on the size of the results or the state; infinite if only the server knows."""
        options = self.header.options
        width = max(options.k, len(options.q), bins_of(options) + 1 if self._has_bins() else 1)
        values = len(self.header.operations) * width * _VALUE_BYTES
        each = values + _STATE_BYTES if state else values
        return self._groups() * each + len(self.header.operations) * _RESULT_HEADER_BYTES

    def fits_one_message(self) -> bool:
        reply = self.reply_bytes(state=self.header.HasField("partial"))
        return max(self.input_bytes, reply) <= CHUNK_BYTES

    def message(self, *, inline: bool) -> pb.ReduceRequest:
        request = pb.ReduceRequest()
        request.CopyFrom(self.header)
        for role, source in self.sources.items():
            # An empty array is never streamed, so that the keys of empty rows can be by themselves.
            empty = isinstance(source, Local) and source.data.size == 0
            describe(source, _FIELDS[role](request), inline=inline or empty)
        return request

    def stream(self) -> Iterator[pb.ReduceStreamRequest]:
        inline = self.input_bytes <= CHUNK_BYTES
        yield pb.ReduceStreamRequest(header=self.message(inline=inline))
        if not inline:
            for fields in self._chunks():
                message = pb.ReduceStreamRequest()
                for role, data in fields.items():
                    setattr(message.chunk, role, data)
                yield message

    def _chunks(self) -> Iterator[dict[str, bytes]]:
        arrays = self.local
        shape = shape_of(self.sources["a"])
        # Offsets come first. With no elements, nothing ties the other arrays together either.
        for role in sorted(arrays, key=lambda role: role != "offsets"):
            if role == "offsets" or 0 in shape:
                alone = arrays.pop(role)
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

    def _check_shapes(self) -> None:
        """Local arrays are cut side by side, so they must agree. The server checks the others."""
        arrays = self.local
        if "a" in arrays:
            check_shapes({role: each.shape for role, each in arrays.items()})

    def _count_groups(self, rows: slice) -> None:
        """Streamed keys must state their groups, and the size of the reply depends on them."""
        keys, grouping = self.sources.get("keys"), self.header.grouping.keys
        if isinstance(keys, Local) and "int" in keys.dtype and not grouping.HasField("groups"):
            grouping.groups = count_groups(keys.rows(rows) if keys.shape else keys)

    def _has_bins(self) -> bool:
        return any("histogram" in OPERATION_NAMES[op] for op in self.header.operations)

    def _groups(self) -> float:
        """A bound on how many there are."""
        grouping, arrays = self.header.grouping, self.local
        kind = grouping.WhichOneof("kind")
        if kind is None:
            return 1
        if len(arrays) < len(self.sources):
            return math.inf
        shape = arrays["a"].shape
        if kind == "axes":
            reduced = {axis % len(shape) for axis in grouping.axes.axes if shape}
            return math.prod(size for axis, size in enumerate(shape) if axis not in reduced)
        if kind == "block":
            return math.prod(shape) // max(grouping.block, 1) + 1
        if kind == "offsets":
            return arrays["offsets"].data.size * math.prod(shape[1:])
        return max(grouping.keys.groups, 0) * math.prod(shape[arrays["keys"].data.ndim :])


_FIELDS = {
    "a": operator.attrgetter("a"),
    "b": operator.attrgetter("b"),
    "keys": operator.attrgetter("grouping.keys.keys"),
    "offsets": operator.attrgetter("grouping.offsets"),
    "where": operator.attrgetter("where.values"),
}


def pieces(array: Local, start: int, stop: int) -> Iterator[bytes]:
    """A range of elements, a message's worth at a time."""
    step = CHUNK_BYTES // array.data.itemsize
    return (array.read(first, min(first + step, stop)) for first in range(start, stop, step))


def as_integers_if_blank(keys: Local) -> Local:
    """Keys with no value, such as an empty list, are integers whatever type they came in."""
    if keys.data.size and (keys.nulls is None or not keys.nulls.all()):
        return keys
    return Local("int64", np.zeros(keys.shape, np.int64), keys.nulls)


def count_groups(keys: Local) -> int:
    """The largest key plus one."""
    used = keys.present()
    return min(max(int(used.max()) + 1, 0), _INT64_MAX) if used.size else 0


def check_shapes(shapes: dict[str, tuple[int, ...]]) -> None:
    shape = shapes["a"]
    if shapes.get("b", shape) != shape:
        raise InvalidArgumentError(f"the arrays differ in shape: {shape} and {shapes['b']}")
    for role in ("keys", "where"):
        if role in shapes and shapes[role] != shape[: len(shapes[role])]:
            raise InvalidArgumentError(
                f"{role} has the shape {shapes[role]}, which is not that of the leading axes of "
                f"the input's {shape}"
            )


def bins_of(options: pb.Options) -> int:
    return options.bins if options.HasField("bins") else 10


def without_state(header: pb.ReduceRequest) -> list[str]:
    """Those of its operations that have no partial state."""
    ranged = header.options.HasField("range")
    names = [OPERATION_NAMES[op] for op in header.operations]
    return [name for name in names if name in _STATELESS or ("histogram" in name and not ranged)]


def encode_header(ops: Operation | Sequence[Operation], options: Options) -> pb.ReduceRequest:
    """Everything of a request but its inputs."""
    check_keywords(options, Options.__optional_keys__)
    header = pb.ReduceRequest()
    for name in dict.fromkeys([ops] if isinstance(ops, str) else ops):
        if name not in OPERATIONS:
            raise InvalidArgumentError(_unknown("operation", name, OPERATIONS))
        header.operations.append(OPERATIONS[name])
    kinds = [kind for kind in ("axis", "keys", "offsets", "block") if options.get(kind) is not None]
    if len(kinds) > 1:
        raise InvalidArgumentError(f"{' and '.join(kinds)} cannot be used together")
    if options.get("groups") is not None and kinds != ["keys"]:
        raise InvalidArgumentError("groups needs keys")
    for name, value in options.items():
        try:
            if value is not None:
                _encode(name, value, header)
        except (TypeError, ValueError, OverflowError) as error:
            raise InvalidArgumentError(f"bad {name}: {error}") from None
    return header


def _encode(name: str, value: Any, header: pb.ReduceRequest) -> None:
    if name not in _FIELDS and np.ma.is_masked(value):
        raise ValueError("it is masked")
    match name:
        case "axis":
            header.grouping.axes.SetInParent()
            header.grouping.axes.axes.extend(
                map(operator.index, value if np.ndim(value) else [value])
            )
        case "block":
            header.grouping.block = operator.index(value)
        case "groups":
            header.grouping.keys.groups = operator.index(value)
        case "rows":
            if not isinstance(value, slice) or value.step not in (None, 1):
                raise ValueError(f"{value!r} is not a slice with a step of 1")
            header.rows.start = operator.index(value.start or 0)
            if value.stop is not None:
                header.rows.stop = operator.index(value.stop)
        case "where" if isinstance(value, Between):
            if value.min is None and value.max is None:
                raise ValueError("Between needs a min or a max")
            _encode_bound("min", value.min, header.where)
            _encode_bound("max", value.max, header.where)
        case "nan":
            if value not in NAN_POLICIES:
                raise ValueError(f"{value!r} is not one of {', '.join(NAN_POLICIES)}")
            header.options.nan_policy = NAN_POLICIES[value]
        case "q":
            if np.ndim(value) > 1:
                raise ValueError("it has more than one axis")
            header.options.q.extend(np.atleast_1d(np.asarray(value, np.float64)).tolist())
        case "range":
            header.options.range.low, header.options.range.high = map(float, value)
        case "ddof" | "k" | "bins":
            setattr(header.options, name, operator.index(value))
        case "rtol" | "atol":
            setattr(header.options, name, float(value))
        case "as_float" | "equal_nan":
            setattr(header.options, name, bool(value))


def _encode_bound(name: str, bound: Any, where: pb.Filter) -> None:
    if bound is None:
        return
    if np.ma.is_masked(bound):
        raise ValueError(f"the {name} is masked")
    # NumPy would compare a large integer with its float as two floats.
    exact = bound.item() if hasattr(bound, "item") else bound
    exact = int(exact) if isinstance(exact, bool) else exact
    if isinstance(exact, int) and -_INT64_MAX - 1 <= exact <= _INT64_MAX:
        setattr(where, f"int_{name}", exact)
    elif float(exact) == exact or math.isnan(exact):
        setattr(where, name, float(exact))
    else:
        raise ValueError(f"neither an int64 nor a float64 holds the {name} {bound!r}")


def check_keywords(given: Iterable[str], known: frozenset[str]) -> None:
    for name in given:
        if name not in known:
            raise TypeError(_unknown("keyword", name, known))


def _unknown(what: str, name: object, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(str(name), list(known), n=1)
    return f"unknown {what} {name!r}" + (f"; did you mean {close[0]!r}?" if close else "")
