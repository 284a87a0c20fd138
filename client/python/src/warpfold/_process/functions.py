"""The object whose methods are the package's functions, such as `warpfold.sum`."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from typing_extensions import Unpack

from warpfold._arrays.element_types import LONG_NAMES, numpy_type
from warpfold._errors import InvalidArgumentError
from warpfold._process import running
from warpfold._process.extension import native
from warpfold._process.libraries import borrow
from warpfold._reductions.inputs import Input, Metadata, as_int64
from warpfold._reductions.keywords import Operation, ReduceOptions
from warpfold._reductions.operations import Operations
from warpfold._reductions.reduction import Reduction
from warpfold._reductions.results import Results
from warpfold._reductions.states import check_place, listed

MERGE_BYTES = 4 << 30


class InProcess(Operations[Any]):
    """Takes the keywords of `Client`. With no server, `timeout` and `metadata` have no effect."""

    def __repr__(self) -> str:
        return "warpfold"

    def reduce(
        self,
        a: Input,
        ops: Operation | Sequence[Operation],
        *,
        b: Input | None = None,
        **options: Unpack[ReduceOptions],
    ) -> Results:
        """Computes several operations in one pass. Those on one array read `a`.

        The results are arrays of the library of `a`, on its device.
        """
        options.pop("timeout", None)
        options.pop("metadata", None)
        return running.results_of(Reduction.of(a, ops, b, options, read=borrow))

    def partial(
        self,
        a: Input,
        ops: Operation | Sequence[Operation],
        *,
        b: Input | None = None,
        global_shape: Sequence[int] | None = None,
        origin: Sequence[int] = (),
        **options: Unpack[ReduceOptions],
    ) -> bytes:
        """The exact state of a part, which lies at `origin` in a whole of `global_shape`.

        The grouping is that of the whole, so keys need `groups`. Any process or server can merge
        the state, which gives results of the `dtype` that is named here.
        """
        options.pop("timeout", None)
        options.pop("metadata", None)
        reduction = Reduction.of(a, ops, b, options, read=borrow, purpose="state")
        return running.state_of(reduction, *check_place(global_shape, origin))

    def merge(
        self,
        states: Iterable[bytes],
        *,
        max_bytes: int = MERGE_BYTES,
        timeout: float | None = None,
        metadata: Metadata | None = None,
    ) -> Results:
        """The very results of one request for the whole, in NumPy, from states that cover it.

        States that need more than `max_bytes` of memory are refused.
        """
        start = time.perf_counter()
        results = [
            running.result(
                op,
                np.frombuffer(values, numpy_type(LONG_NAMES[dtype])).reshape(shape),
                np.frombuffer(valid, np.bool_).reshape(shape),
            )
            for op, dtype, shape, values, valid in native.finish_states(
                listed(states), _limit(max_bytes)
            )
        ]
        return Results(results, running.execution(None, start))

    def merge_partial(
        self,
        states: Iterable[bytes],
        *,
        max_bytes: int = MERGE_BYTES,
        timeout: float | None = None,
        metadata: Metadata | None = None,
    ) -> bytes:
        """Combines states into one more state."""
        return native.merge_states(listed(states), _limit(max_bytes))


def _limit(max_bytes: int) -> int:
    try:
        if (limit := as_int64(max_bytes)) <= 0:
            raise ValueError("it must be positive")
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError(f"bad max_bytes: {error}") from None
    return limit


HERE = InProcess()
