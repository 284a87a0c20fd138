"""Checks the operations and keywords of a call, and tells what results they give."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from warpfold._arrays.element_types import float_result_type
from warpfold._errors import InvalidArgumentError
from warpfold._reductions.inputs import INT64_MAX, INT64_MIN, as_int64
from warpfold._reductions.keywords import (
    Between,
    NanPolicy,
    Operation,
    Options,
    check_keywords,
    unknown,
)
from warpfold._reductions.operations import TRAITS

Bounds = tuple[float | None, float | None]


@dataclass(frozen=True, kw_only=True)
class Spec:
    """Everything of a reduction but its arrays, in plain values. The fields are the keywords."""

    ops: tuple[Operation, ...]
    axis: tuple[int, ...] | None = None
    keepdims: bool = False
    groups: int | None = None
    block: int | None = None
    rows: slice | None = None
    bounds: Bounds = (None, None)
    """The least and greatest values that a `Between` keeps. Each is an int64 or a float64."""
    nan: NanPolicy = "propagate"
    ddof: int = 0
    as_float: bool = False
    rtol: float = 0.0
    atol: float = 0.0
    equal_nan: bool = False
    q: tuple[float, ...] = ()
    k: int = 0
    bins: int = 10
    range: tuple[float, float] | None = None
    dtype: str | None = None

    @classmethod
    def of(cls, ops: Operation | Sequence[Operation], options: Options) -> "Spec":
        """An operation that is named twice counts once."""
        check_keywords(options, Options.__optional_keys__)
        names = tuple(dict.fromkeys([ops] if isinstance(ops, str) else ops))
        for name in names:
            if name not in TRAITS:
                raise InvalidArgumentError(unknown("operation", name, TRAITS))
        given = {name: value for name, value in options.items() if value is not None}
        kinds = [kind for kind in ("axis", "keys", "offsets", "block") if kind in given]
        if len(kinds) > 1:
            raise InvalidArgumentError(f"{' and '.join(kinds)} cannot be used together")
        if "groups" in given and kinds != ["keys"]:
            raise InvalidArgumentError("groups needs keys")
        fields: dict[str, Any] = {}
        for name, value in given.items():
            try:
                if name == "where":
                    fields["bounds"] = _bounds(value)
                elif name not in ("keys", "offsets"):
                    fields[name] = _plain(name, value)
            except (TypeError, ValueError, OverflowError) as error:
                raise InvalidArgumentError(f"bad {name}: {error}") from None
        if fields.get("keepdims") and kinds not in ([], ["axis"]):
            raise InvalidArgumentError(f"keepdims and {kinds[0]} cannot be used together")
        return cls(ops=names, **fields)

    def for_elements(self, elements: str) -> "Spec":
        """Applies `dtype` to an `a` of this element type, or raises an error if it cannot."""
        if self.dtype is None or not self.ops:
            return self
        types = {op: self.result_type(op, elements) for op in self.ops}
        if self.dtype not in types.values():
            given = ", ".join(f"{op} gives {name}" for op, name in types.items())
            raise InvalidArgumentError(
                f"dtype applies only to float results, but of {elements} elements, {given}"
            )
        # A state records `as_float`, so it is set only where it changes a result.
        if "float" not in elements and self.yields("total"):
            return dataclasses.replace(self, as_float=True)
        return self

    def plain_options(self) -> dict[str, Any]:
        """The options that a plan and the wire API both take as they are, under these names."""
        return {
            "ddof": self.ddof,
            "as_float": self.as_float,
            "rtol": self.rtol,
            "atol": self.atol,
            "equal_nan": self.equal_nan,
            "q": self.q,
            "k": self.k,
            "bins": self.bins,
        }

    def yields(self, *kinds: str) -> bool:
        """Whether some operation has a result of one of these kinds."""
        return any(TRAITS[op].yields in kinds for op in self.ops)

    def result_type(self, op: Operation, elements: str) -> str:
        """The type of an operation's result, given the element type of `a`."""
        yields = TRAITS[op].yields
        if yields in ("integer", "bool"):
            return "int64" if yields == "integer" else "bool"
        floats = yields == "float" or "float" in elements
        if floats or (yields == "total" and (self.as_float or self.dtype)):
            return self.dtype or "float64"
        return "uint64" if elements.startswith("uint") else "int64"

    def last_axis(self, op: Operation) -> tuple[int, ...]:
        """The extent of the axis that an operation adds to its groups, if it adds one."""
        extents = {"q": len(self.q), "k": self.k, "bins": self.bins, "edges": self.bins + 1}
        name = TRAITS[op].last_axis
        return (extents[name],) if name else ()

    def kept_axes(self, op: Operation, rank: int) -> tuple[slice | None, ...]:
        """The index that gives an operation's result the reduced axes of an `a` of this rank."""
        if TRAITS[op].last_axis == "edges":
            return (slice(None),)
        reduced = range(rank) if self.axis is None else [axis % rank for axis in self.axis]
        return tuple(None if axis in reduced else slice(None) for axis in range(rank))

    def without_state(self) -> list[Operation]:
        """Those of the operations that have no partial state."""
        lacking = ("never",) if self.range else ("never", "with a range")
        return [op for op in self.ops if TRAITS[op].state in lacking]


def _plain(name: str, value: Any) -> Any:
    """The value of a keyword as its field holds it."""
    if np.ma.is_masked(value):
        raise ValueError("it is masked")
    match name:
        case "axis":
            return tuple(map(as_int64, value if np.ndim(value) else [value]))
        case "rows":
            if not isinstance(value, slice) or value.step not in (None, 1):
                raise ValueError(f"{value!r} is not a slice with a step of 1")
            stop = None if value.stop is None else as_int64(value.stop)
            return slice(as_int64(value.start or 0), stop)
        case "nan":
            if not isinstance(value, str) or value not in get_args(NanPolicy):
                raise ValueError(f"{value!r} is not one of {', '.join(get_args(NanPolicy))}")
            return value
        case "q":
            if np.ndim(value) > 1:
                raise ValueError("it has more than one axis")
            return tuple(np.atleast_1d(np.asarray(value, np.float64)).tolist())
        case "range":
            low, high = map(float, value)
            return low, high
        case "dtype":
            return float_result_type(value)
        case "rtol" | "atol":
            return float(value)
        case "as_float" | "equal_nan" | "keepdims":
            return bool(value)
        case _:
            return as_int64(value)


def _bounds(where: object) -> Bounds:
    if not isinstance(where, Between):
        return None, None
    if where.min is None and where.max is None:
        raise ValueError("Between needs a min or a max")
    return _bound("min", where.min), _bound("max", where.max)


def _bound(name: str, bound: Any) -> float | None:
    if bound is None:
        return None
    if np.ma.is_masked(bound):
        raise ValueError(f"the {name} is masked")
    # NumPy would compare a large integer with its float as two floats.
    exact = bound.item() if hasattr(bound, "item") else bound
    if isinstance(exact, int) and INT64_MIN <= exact <= INT64_MAX:
        return int(exact)
    if float(exact) == exact or math.isnan(exact):
        return float(exact)
    raise ValueError(f"neither an int64 nor a float64 holds the {name} {bound!r}")
