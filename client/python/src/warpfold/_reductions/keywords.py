"""What a caller can say about a reduction."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypedDict

from numpy.typing import ArrayLike, DTypeLike
from typing_extensions import Unpack

from warpfold._reductions.inputs import Input, Metadata

Operation: TypeAlias = str
"""The name of a method of `Client`, such as "sum", or one of "argtopk", "histogram_edges",
"histogram_below" and "histogram_above"."""

NanPolicy: TypeAlias = Literal["propagate", "skip", "error"]


@dataclass(frozen=True)
class Between:
    """A filter that keeps the places where min <= values <= max. The comparison is exact."""

    values: Input
    min: float | None = None
    max: float | None = None


class _Common(TypedDict, total=False):
    axis: int | Sequence[int] | None
    """Reduces these axes. At most one of `axis`, `keys`, `offsets` and `block` may be given."""
    keepdims: bool
    """Leaves the reduced axes in the result, with an extent of 1."""
    keys: Input | None
    """The group of each row: integers shaped like the input's leading axes."""
    groups: int | None
    """How many groups the keys have; by default, the largest key plus one."""
    offsets: Input | None
    """Group i is the rows from offsets[i] up to offsets[i + 1]."""
    block: int | None
    """Groups are runs of this many elements in C order."""
    rows: slice | None
    """Slices axis 0 of the inputs, the keys and the filter first."""
    where: Input | Between | None
    """Keeps the places where it is non-zero. It is shaped like the input's leading axes."""
    nan: NanPolicy
    dtype: DTypeLike | Any
    """What float results are rounded to, once: float64, float32, float16 or bfloat16, as a name or
    a type of NumPy, ml_dtypes or PyTorch. It makes a sum of integers a float."""


class Options(_Common, total=False):
    """The keywords of a `Request`. Each operation reads those that concern it."""

    ddof: int
    as_float: bool
    rtol: float
    atol: float
    equal_nan: bool
    q: ArrayLike
    k: int
    bins: int
    range: tuple[float, float] | None


class CallOptions(_Common, total=False):
    """The keywords that every operation takes."""

    timeout: float | None
    """In seconds, for a whole call to a server with its retries; by default, the client's."""
    metadata: Metadata | None
    """Sent to a server with this call, beside the client's."""


class ReduceOptions(Options, CallOptions, total=False):
    """The keywords of `Client.reduce`."""


class Request:
    """The arguments of one `Client.reduce`, as an item of a batch."""

    def __init__(
        self,
        a: Input,
        ops: Operation | Sequence[Operation],
        *,
        b: Input | None = None,
        **options: Unpack[Options],
    ) -> None:
        self.a = a
        self.ops = ops
        self.b = b
        self.options = options


def check_keywords(given: Iterable[str], known: frozenset[str]) -> None:
    for name in given:
        if name not in known:
            raise TypeError(unknown("keyword", name, known))


def unknown(what: str, name: object, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(str(name), list(known), n=1)
    return f"unknown {what} {name!r}" + (f"; did you mean {close[0]!r}?" if close else "")
