"""What is printed of each case, and the rows that sum up the drawn ones."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import geometric_mean

from harness.results import Row, rounded
from harness.tensors.cases import FIXED, SUMMARIES, Case, wants

# About what an H100's memory moves in a millisecond.
BYTES_A_MS = 3e9
HEADING = f"{'case':<18} {'ours, ms':>9} {'PyTorch':>9} {'ratio':>7} {'÷ 3 TB/s':>8}"


def line(row: Row, case: Case) -> str:
    over_memory = row.ms * BYTES_A_MS / case.moved_bytes
    figures = f"{row.ms:9.3f} {row.baseline_ms:9.3f} {row.ratio:7.2f} {over_memory:8.2f}"
    return f"{row.id:<18} {figures}  {case}"


def worst_first(rows: Sequence[Row], family: str) -> list[Row]:
    """The drawn cases of one family."""
    drawn = [row for row in rows if row.id not in FIXED and row.id.startswith(f"{family}.")]
    return sorted(drawn, key=lambda row: -(row.ratio or 0))


def summaries(rows: Sequence[Row], cases: Mapping[str, Case], prefixes: Sequence[str]) -> list[Row]:
    found = []
    for family, row_ids in SUMMARIES.items():
        drawn = worst_first(rows, family)
        for row_id in row_ids:
            if not drawn or not wants(prefixes, row_id):
                continue
            if row_id.endswith(".worst"):
                found.append(replace(drawn[0], id=row_id, case=str(cases[drawn[0].id])))
            else:  # The ratio of two geometric means is the geometric mean of the ratios.
                ms = geometric_mean(row.ms for row in drawn)
                baseline_ms = geometric_mean(row.baseline_ms or 0 for row in drawn)
                found.append(Row(row_id, rounded(ms), rounded(baseline_ms)))
    return found
