"""The operations. Each is a method, whose decorator says all else that the package knows of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import NamedTuple, Unpack

from warpfold._reductions.inputs import Input
from warpfold._reductions.keywords import CallOptions, Operation, ReduceOptions

R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Traits:
    """The type and the shape of an operation's result, and whether parts of it can be merged."""

    yields: Literal["float", "integer", "bool", "element", "total"]
    """An element is a float or a 64-bit integer, as the input is. So is a total, unless it is
    asked for as a float."""
    state: Literal["always", "with a range", "never"] = "always"
    """When it has a partial state."""
    last_axis: Literal["q", "k", "bins", "edges"] | None = None
    """What the axis that it adds has a value for. All groups share one axis of edges."""
    nullable: bool = False
    """Whether a result can be undefined."""


TRAITS: dict[Operation, Traits] = {}
"""Every operation, by name."""


def _operation(traits: Traits, **parts: Traits) -> Callable[[F], F]:
    """Enters a method in `TRAITS`. The parts are related operations that have no method."""

    def enter(method: F) -> F:
        TRAITS.update({method.__name__: traits}, **parts)
        return method

    return enter


class Histogram(NamedTuple, Generic[R]):
    """The counts along a last axis, and the edges that all groups share."""

    counts: R
    edges: R


class TopK(NamedTuple, Generic[R]):
    """The greatest elements along a last axis, greatest first, and their positions."""

    values: R
    indices: R


class Operations(ABC, Generic[R]):
    """Each result is the exact value rounded once, but for those of `prod` and `logsumexp`."""

    @abstractmethod
    def reduce(
        self,
        a: Input,
        ops: Operation | Sequence[Operation],
        *,
        b: Input | None = None,
        **options: Unpack[ReduceOptions],
    ) -> Mapping[str, R]:
        """Computes several operations in one pass."""

    @_operation(Traits("integer"))
    def count(self, a: Input, **options: Unpack[CallOptions]) -> R:
        """The number of elements that take part."""
        return self.reduce(a, "count", **options)["count"]

    @_operation(Traits("integer"))
    def nan_count(self, a: Input, **options: Unpack[CallOptions]) -> R:
        """The number of NaNs, skipped or not."""
        return self.reduce(a, "nan_count", **options)["nan_count"]

    @_operation(Traits("integer"))
    def inf_count(self, a: Input, **options: Unpack[CallOptions]) -> R:
        """The number of infinities."""
        return self.reduce(a, "inf_count", **options)["inf_count"]

    @_operation(Traits("integer"))
    def count_nonzero(self, a: Input, **options: Unpack[CallOptions]) -> R:
        """The number of non-zero elements. NaN is non-zero."""
        return self.reduce(a, "count_nonzero", **options)["count_nonzero"]

    @_operation(Traits("bool"))
    def any(self, a: Input, **options: Unpack[CallOptions]) -> R:
        """Whether some element is non-zero."""
        return self.reduce(a, "any", **options)["any"]

    @_operation(Traits("bool"))
    def all(self, a: Input, **options: Unpack[CallOptions]) -> R:
        """Whether every element is non-zero."""
        return self.reduce(a, "all", **options)["all"]

    @_operation(Traits("bool"))
    def any_zero(self, a: Input, **options: Unpack[CallOptions]) -> R:
        """Whether some element is zero."""
        return self.reduce(a, "any_zero", **options)["any_zero"]

    @_operation(Traits("total"))
    def sum(self, a: Input, *, as_float: bool = False, **options: Unpack[CallOptions]) -> R:
        """The sum. Integers give int64, or uint64 if unsigned, unless `as_float` or `dtype`."""
        return self.reduce(a, "sum", as_float=as_float, **options)["sum"]

    @_operation(Traits("float"))
    def prod(self, a: Input, **options: Unpack[CallOptions]) -> R:
        """The product as a float, within one ulp."""
        return self.reduce(a, "prod", **options)["prod"]

    @_operation(Traits("float", nullable=True))
    def mean(self, a: Input, **options: Unpack[CallOptions]) -> R:
        """The arithmetic mean."""
        return self.reduce(a, "mean", **options)["mean"]

    @_operation(Traits("float", nullable=True))
    def var(self, a: Input, *, ddof: int = 0, **options: Unpack[CallOptions]) -> R:
        """The variance, with the divisor n - ddof."""
        return self.reduce(a, "var", ddof=ddof, **options)["var"]

    @_operation(Traits("float", nullable=True))
    def std(self, a: Input, *, ddof: int = 0, **options: Unpack[CallOptions]) -> R:
        """The square root of the exact variance."""
        return self.reduce(a, "std", ddof=ddof, **options)["std"]

    @_operation(Traits("float"))
    def sumsq(self, a: Input, **options: Unpack[CallOptions]) -> R:
        """The sum of squares."""
        return self.reduce(a, "sumsq", **options)["sumsq"]

    @_operation(Traits("float"))
    def l1(self, a: Input, **options: Unpack[CallOptions]) -> R:
        """The sum of magnitudes."""
        return self.reduce(a, "l1", **options)["l1"]

    @_operation(Traits("float"))
    def l2(self, a: Input, **options: Unpack[CallOptions]) -> R:
        """The square root of the exact sum of squares."""
        return self.reduce(a, "l2", **options)["l2"]

    @_operation(Traits("float"))
    def absmax(self, a: Input, **options: Unpack[CallOptions]) -> R:
        """The largest magnitude."""
        return self.reduce(a, "absmax", **options)["absmax"]

    @_operation(Traits("element", nullable=True))
    def min(self, a: Input, **options: Unpack[CallOptions]) -> R:
        """The least element. -0.0 orders below +0.0."""
        return self.reduce(a, "min", **options)["min"]

    @_operation(Traits("element", nullable=True))
    def max(self, a: Input, **options: Unpack[CallOptions]) -> R:
        """The greatest element."""
        return self.reduce(a, "max", **options)["max"]

    @_operation(Traits("integer", nullable=True))
    def argmin(self, a: Input, **options: Unpack[CallOptions]) -> R:
        """The first position of the least element."""
        return self.reduce(a, "argmin", **options)["argmin"]

    @_operation(Traits("integer", nullable=True))
    def argmax(self, a: Input, **options: Unpack[CallOptions]) -> R:
        """The first position of the greatest element."""
        return self.reduce(a, "argmax", **options)["argmax"]

    @_operation(Traits("float", "never"))
    def logsumexp(self, a: Input, **options: Unpack[CallOptions]) -> R:
        """The natural logarithm of the sum of exponentials."""
        return self.reduce(a, "logsumexp", **options)["logsumexp"]

    @_operation(Traits("float", "never", nullable=True))
    def median(self, a: Input, **options: Unpack[CallOptions]) -> R:
        """The quantile at 0.5."""
        return self.reduce(a, "median", **options)["median"]

    @_operation(Traits("float", "never", "q", nullable=True))
    def quantile(self, a: Input, q: ArrayLike, **options: Unpack[CallOptions]) -> R:
        """The linearly interpolated quantiles. A sequence of `q` adds a last axis."""
        values: Any = self.reduce(a, "quantile", q=q, **options)["quantile"]
        result: R = values if np.ndim(q) else values[(slice(None),) * (values.ndim - 1) + (0,)]
        return result

    @_operation(
        Traits("integer", "with a range", "bins"),
        histogram_edges=Traits("float", "with a range", "edges"),
        histogram_below=Traits("integer", "with a range"),
        histogram_above=Traits("integer", "with a range"),
    )
    def histogram(
        self,
        a: Input,
        bins: int = 10,
        range: tuple[float, float] | None = None,
        **options: Unpack[CallOptions],
    ) -> Histogram[R]:
        """Counts in equal bins, by default between the least and greatest finite elements."""
        ops = ["histogram", "histogram_edges"]
        return Histogram(*self.reduce(a, ops, bins=bins, range=range, **options).values())

    @_operation(
        Traits("element", "never", "k", nullable=True),
        argtopk=Traits("integer", "never", "k", nullable=True),
    )
    def topk(self, a: Input, k: int, **options: Unpack[CallOptions]) -> TopK[R]:
        """The `k` greatest elements. Equal ones come in order of position."""
        return TopK(*self.reduce(a, ["topk", "argtopk"], k=k, **options).values())

    @_operation(Traits("float"))
    def dot(self, a: Input, b: Input, **options: Unpack[CallOptions]) -> R:
        """The sum of a * b, as `numpy.vdot`. With a matrix, a vector and axis=1, their product."""
        return self.reduce(a, "dot", b=b, **options)["dot"]

    @_operation(Traits("float", nullable=True))
    def weighted_mean(self, a: Input, b: Input, **options: Unpack[CallOptions]) -> R:
        """The sum of a * b divided by that of the weights b. It is null if they add up to zero."""
        return self.reduce(a, "weighted_mean", b=b, **options)["weighted_mean"]

    @_operation(Traits("float"))
    def sse(self, a: Input, b: Input, **options: Unpack[CallOptions]) -> R:
        """The sum of the squared differences."""
        return self.reduce(a, "sse", b=b, **options)["sse"]

    @_operation(Traits("float", nullable=True))
    def mse(self, a: Input, b: Input, **options: Unpack[CallOptions]) -> R:
        """The mean of the squared differences."""
        return self.reduce(a, "mse", b=b, **options)["mse"]

    @_operation(Traits("float", nullable=True))
    def rmse(self, a: Input, b: Input, **options: Unpack[CallOptions]) -> R:
        """The square root of the exact mean of the squared differences."""
        return self.reduce(a, "rmse", b=b, **options)["rmse"]

    @_operation(Traits("float", nullable=True))
    def mae(self, a: Input, b: Input, **options: Unpack[CallOptions]) -> R:
        """The mean of |a - b|."""
        return self.reduce(a, "mae", b=b, **options)["mae"]

    @_operation(Traits("float"))
    def max_abs_diff(self, a: Input, b: Input, **options: Unpack[CallOptions]) -> R:
        """The largest |a - b|."""
        return self.reduce(a, "max_abs_diff", b=b, **options)["max_abs_diff"]

    @_operation(Traits("integer", nullable=True))
    def argmax_abs_diff(self, a: Input, b: Input, **options: Unpack[CallOptions]) -> R:
        """The first position of the largest |a - b|."""
        return self.reduce(a, "argmax_abs_diff", b=b, **options)["argmax_abs_diff"]

    @_operation(Traits("float", nullable=True))
    def cosine(self, a: Input, b: Input, **options: Unpack[CallOptions]) -> R:
        """The cosine of the angle between the arrays."""
        return self.reduce(a, "cosine", b=b, **options)["cosine"]

    @_operation(Traits("float", nullable=True))
    def cov(self, a: Input, b: Input, *, ddof: int = 0, **options: Unpack[CallOptions]) -> R:
        """The covariance, with the divisor n - ddof."""
        return self.reduce(a, "cov", b=b, ddof=ddof, **options)["cov"]

    @_operation(Traits("float", nullable=True))
    def corr(self, a: Input, b: Input, **options: Unpack[CallOptions]) -> R:
        """Pearson's correlation coefficient."""
        return self.reduce(a, "corr", b=b, **options)["corr"]

    @_operation(Traits("integer"))
    def mismatches(
        self,
        a: Input,
        b: Input,
        *,
        rtol: float = 0.0,
        atol: float = 0.0,
        equal_nan: bool = False,
        **options: Unpack[CallOptions],
    ) -> R:
        """The number of pairs for which |a - b| <= atol + rtol * |b| does not hold."""
        return self.reduce(
            a, "mismatches", b=b, rtol=rtol, atol=atol, equal_nan=equal_nan, **options
        )["mismatches"]
