"""Where Warpfold is slower than what a user could run instead."""

import math

from harness import catalog
from harness.results import Results, Row, size_of

# A rival counts as faster from this ratio on.
MARGIN = 1.25
GPU_RIVALS = ("PyTorch", "PyTorch, deterministic", "CUB, reproducible")
LOCAL_SUMS = ("PyTorch on all cores", "NumPy")


def _times(row: Row) -> dict[str, float]:
    """Of the baseline and the peers, by their names."""
    baseline = {} if row.baseline_ms is None else {catalog.entry(row.id).baseline: row.baseline_ms}
    return baseline | row.peers


def faster_rival(row: Row) -> tuple[str, float] | None:
    """The fastest rival and our time over its own, if that is at least the margin."""
    entry = catalog.entry(row.id)
    rivals = (*GPU_RIVALS, entry.baseline) if entry.rival else GPU_RIVALS
    times = [(ms, name) for name, ms in _times(row).items() if name in rivals]
    if not times:
        return None
    ms, name = min(times)
    return (name, row.ms / ms) if row.ms >= MARGIN * ms else None


def _local_ms(row: Row) -> float | None:
    return min((ms for name, ms in _times(row).items() if name in LOCAL_SUMS), default=None)


def sums_that_repay_an_upload(results: Results) -> int | None:
    """Against the fastest local sum, if any number does. An upload lasts as long as `stream.8`."""
    resident = results.rows["resident.sum"]
    saved = (_local_ms(resident) or 0) - resident.ms
    return math.ceil(results.rows["stream.8"].ms / saved) if saved > 0 else None


def largest_better_local(results: Results) -> Row | None:
    """The largest `size.*` row whose local sum ends before its kernel and a small call do."""
    call_ms = results.rows["call.latency"].ms
    better = [
        row
        for row in results.rows.values()
        if size_of(row.id) and (_local_ms(row) or math.inf) < row.ms + call_ms
    ]
    return max(better, key=lambda row: size_of(row.id) or 0, default=None)
