"""Reads the arguments of a call, and checks them against each other."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NoReturn

import numpy as np

from warpfold._arrays.borrowed import Borrowed
from warpfold._arrays.labels import check_labels
from warpfold._arrays.local import Local
from warpfold._errors import InvalidArgumentError
from warpfold._reductions.inputs import (
    INT64_MAX,
    File,
    Input,
    Resident,
    Source,
    as_source,
    shape_of,
    type_of,
)
from warpfold._reductions.keywords import Between, Operation, Options
from warpfold._reductions.results import Result
from warpfold._reductions.shapes import check_shapes, check_weights, paired_axes
from warpfold._reductions.spec import Spec

LookUp = Callable[[str], Resident]
Purpose = Literal["results", "state", "store"]


def _no_server(name: str) -> NoReturn:
    raise InvalidArgumentError(f"only a server has the resident array {name}")


@dataclass(frozen=True)
class Reduction:
    """A checked call.

    Its `b` has the rank of `a`, and `Local` keys have `groups`.
    """

    spec: Spec
    sources: dict[str, Source]
    """By role: "a", and any of "b", "keys", "offsets" and "where"."""

    @classmethod
    def of(
        cls,
        a: Input,
        ops: Operation | Sequence[Operation],
        b: Input | None,
        options: Options,
        *,
        read: Callable[[str, Input], Source] = as_source,
        look_up: LookUp = _no_server,
        purpose: Purpose = "results",
    ) -> "Reduction":
        """`read` takes in each array, given the name of its argument.

        A handle may be older than its array, so `look_up` is asked for a new one where the call
        depends on the array's type or shape.
        """
        spec, state = Spec.of(ops, options), purpose == "state"
        if spec.keepdims and purpose != "results":
            raise InvalidArgumentError(f"a {purpose} does not take keepdims")
        if state and options.get("keys") is not None and spec.groups is None:
            raise InvalidArgumentError("a partial state by keys needs groups")
        where = options.get("where")
        others = {
            "b": b,
            "keys": options.get("keys"),
            "offsets": options.get("offsets"),
            "where": where.values if isinstance(where, Between) else where,
        }
        given = {"a": a} | {role: array for role, array in others.items() if array is not None}
        sources = {role: read(role, array) for role, array in given.items()}
        for role in ("keys", "offsets"):
            if isinstance(source := sources.get(role), Local):
                sources[role] = as_integers_if_blank(source)
            elif isinstance(source, Borrowed) and not source.size:
                sources[role] = dataclasses.replace(source, dtype="int64")
        if isinstance(offsets := sources.get("offsets"), Local) and offsets.nulls is not None:
            raise InvalidArgumentError(
                "offsets has a null, which bounds no group; fill it or drop it"
            )
        # Local arrays are cut side by side, so they must agree. The server checks the others.
        here = {role: x.shape for role, x in sources.items() if isinstance(x, Local | Borrowed)}
        if "a" in here:
            check_shapes(here)
        if spec.keepdims:
            sources["a"] = _current(sources["a"], look_up)
        moved = {}
        if "b" in sources and shape_of(sources["b"]) != shape_of(sources["a"]):
            sources["a"], sources["b"] = _current_pair(sources["a"], sources["b"], look_up)
            check_weights(spec, {role: shape_of(each) for role, each in sources.items()})
            moved["b"] = paired_axes(shape_of(sources["a"]), shape_of(sources["b"]))
            sources["b"] = _with_rank(sources["b"], len(shape_of(sources["a"])))
        check_labels({role: array for role, array in given.items() if role != "offsets"}, moved)
        spec = _with_dtype(spec, sources["a"], look_up, state=state)
        return cls(_with_groups(spec, sources.get("keys")), sources)

    def keep_axes(self, result: Result) -> Result:
        """Applies `keepdims` to one of its results."""
        if not self.spec.keepdims:
            return result
        index = (*self.spec.kept_axes(result.op, len(shape_of(self.sources["a"]))), ...)
        valid = None if result.valid is None else result.valid[index]
        return Result(result.op, result.values[index], valid)

    @property
    def local(self) -> dict[str, Local]:
        return {role: each for role, each in self.sources.items() if isinstance(each, Local)}

    @property
    def repeated_axes(self) -> set[int]:
        """The axes of `a` along which `b` is repeated. One of open length counts if it may be."""
        if "b" not in self.sources:
            return set()
        paired = paired_axes(shape_of(self.sources["a"]), shape_of(self.sources["b"]))
        return {axis for axis, partner in enumerate(paired) if partner is None}


def _current(source: Source, look_up: LookUp) -> Source:
    if not isinstance(source, Resident):
        return source
    now = look_up(source.name)
    return dataclasses.replace(source, dtype=now.dtype) if source._reshaped else now


def _current_pair(a: Source, b: Source, look_up: LookUp) -> tuple[Source, Source]:
    """Shapes that differ matter here if `b` gains axes, or if its nulls are repeated."""
    has_nulls = isinstance(b, Local) and b.nulls is not None
    if len(shape_of(b)) < len(shape_of(a)) or has_nulls:
        return _current(a, look_up), _current(b, look_up)
    return a, b


def _with_rank(b: Source, rank: int) -> Source:
    """Puts extents of 1 in front."""
    own = shape_of(b)
    if len(own) >= rank:
        return b
    if isinstance(b, Borrowed):
        return b.with_rank(rank)
    shape = (1,) * (rank - len(own)) + own
    if not isinstance(b, File):
        return b.reshape(shape)
    if -1 in own:
        raise InvalidArgumentError(
            "b is a File with fewer axes than a, so it needs its whole shape"
        )
    return dataclasses.replace(b, shape=shape)


def _with_dtype(spec: Spec, a: Source, look_up: LookUp, *, state: bool) -> Spec:
    if spec.dtype is None:
        return spec
    if isinstance(a, Resident) and not state and spec.yields("float", "total"):
        # This spares a look-up: what suits integers gives the same results for floats.
        return spec.for_elements("int64")
    return spec.for_elements(type_of(_current(a, look_up)))


def _with_groups(spec: Spec, keys: Source | None) -> Spec:
    """Streamed keys must state their groups, and the size of the results depends on them."""
    if spec.groups is not None or not isinstance(keys, Local) or "int" not in keys.dtype:
        return spec
    used = keys.rows(spec.rows) if spec.rows and keys.shape else keys
    return dataclasses.replace(spec, groups=count_groups(used))


def as_integers_if_blank(keys: Local) -> Local:
    """Keys with no value, such as an empty list, are integers whatever type they came in."""
    if keys.data.size and (keys.nulls is None or not keys.nulls.all()):
        return keys
    return Local("int64", np.zeros(keys.shape, np.int64), keys.nulls)


def count_groups(keys: Local) -> int:
    """The largest key plus one."""
    used = keys.present()
    return min(max(int(used.max()) + 1, 0), INT64_MAX) if used.size else 0
