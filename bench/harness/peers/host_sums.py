"""The sums on the host that rows are compared with, for any array library."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from harness.peers.timing import REPEATS, Figure, median_ms
from harness.results import GIB, SERVICE_BYTES, size_of

PERIOD = 1 << 16
ITEM_BYTES = {"float32": 4, "float64": 8}


class Work(NamedTuple):
    dtype: str
    bytes: int

    @property
    def length(self) -> int:
        return self.bytes // ITEM_BYTES[self.dtype]


def work_of(row_id: str, *, cores: bool) -> Work | None:
    """The sum to time beside a row, on all cores or on one, if there is any."""
    size = SERVICE_BYTES if row_id == "resident.sum" else size_of(row_id)
    if size is not None:
        return Work("float32", size) if size <= SERVICE_BYTES else None
    if row_id.startswith("cpu.scatter."):
        return None
    if not row_id.startswith("cpu.") or row_id.startswith("cpu.cores.") != cores:
        return None
    if row_id.startswith("cpu.16m."):
        return Work("float32", 4 << 24)
    return Work("float64" if row_id.endswith(".f64") else "float32", GIB)


def measure_sums(
    peer: str, ids: Sequence[str], tile: Callable[[list[float], str, int], Any], *, cores: bool
) -> Iterator[Figure]:
    """`tile(values, dtype, copies)` makes the library's array of `values`, repeated."""
    draw = random.Random(1)
    period = [draw.gauss() for _ in range(PERIOD)]
    works = {row_id: work for row_id in ids if (work := work_of(row_id, cores=cores))}

    @cache
    def longest(dtype: str) -> Any:
        length = max(work.length for work in works.values() if work.dtype == dtype)
        return tile(period, dtype, math.ceil(length / PERIOD))

    @cache
    def time(work: Work) -> float:
        values = longest(work.dtype)[: work.length]
        copies, rest = divmod(work.length, PERIOD)
        expected = copies * math.fsum(period) + math.fsum(period[:rest])
        return median_ms(
            f"a sum of {work.length} {work.dtype}",
            values.sum,
            lambda total: abs(float(total) - expected) <= 1e-6 * work.length,
            REPEATS if work.bytes >= GIB else 31,
        )

    return (Figure(row_id, peer, time(work)) for row_id, work in works.items())
