"""What every peer times and reports with."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

REPEATS = 7

T = TypeVar("T")


class Figure(NamedTuple):
    row: str
    peer: str
    ms: float


class UnavailableError(Exception):
    """This host lacks something that a peer needs."""


class WrongResultError(Exception):
    """A peer's result is beyond its tolerance, so its time means nothing."""


def median_ms(
    name: str, work: Callable[[], T], is_right: Callable[[T], bool], repeats: int = REPEATS
) -> float:
    """The median wall time of `work`, after one call to warm up. The checks are not timed."""
    times = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
        if not is_right(result):
            raise WrongResultError(f"the result of {name} is wrong")
    return 1000 * statistics.median(times[1:])
