"""What it costs to have the data at a server rather than in the caller's memory."""

import math
from dataclasses import dataclass

from harness import catalog
from harness.results import Results, Row, size_of

LOCAL_PEERS = ("PyTorch on all cores", "NumPy")


def local_ms(row: Row) -> dict[str, float]:
    """The times of the libraries on the caller's host, whether a baseline or peers."""
    times = {catalog.entry(row.id).baseline: row.baseline_ms, **row.peers}
    return {name: ms for name in LOCAL_PEERS if (ms := times.get(name)) is not None}


@dataclass(frozen=True)
class Upload:
    """Repeated sums of one array, which is uploaded once."""

    upload_ms: float
    query_ms: float
    local_ms: dict[str, float]

    @staticmethod
    def of(results: Results) -> "Upload":
        """An upload is taken to last as long as the streamed sum of the same array."""
        resident = results.rows["resident.sum"]
        return Upload(results.rows["stream.8"].ms, resident.ms, local_ms(resident))

    def total_ms(self, queries: int) -> float:
        return self.upload_ms + queries * self.query_ms

    def repaid_after(self, peer: str) -> int | None:
        """The fewest queries that take no longer than the peer's, if any number does."""
        saved = self.local_ms[peer] - self.query_ms
        return math.ceil(self.upload_ms / saved) if saved > 0 else None


@dataclass(frozen=True)
class Size:
    """One sum of an array that is already where it is summed."""

    row: Row
    bytes: int
    remote_ms: float  # The kernel's time, and that of a small call.

    @property
    def label(self) -> str:
        return f"{self.row.id.removeprefix('size.')[:-3]} {self.row.id[-3:]}"

    @property
    def faster(self) -> str | None:
        """The side that answers first, or None where no local sum was timed."""
        if not (times := local_ms(self.row)):
            return None
        return "Local CPU" if min(times.values()) < self.remote_ms else "Warpfold"


def sizes(results: Results) -> list[Size]:
    """From the smallest up."""
    call_ms = results.rows["call.latency"].ms
    found = [
        Size(row, size, row.ms + call_ms)
        for row in results.rows.values()
        if (size := size_of(row.id)) is not None
    ]
    return sorted(found, key=lambda size: size.bytes)
