"""The results of a run: a folder with `rows.jsonl` and `machine.json`."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

ROWS = "rows.jsonl"
MACHINE = "machine.json"

GIB = 1 << 30
UNITS = {"KiB": 1 << 10, "MiB": 1 << 20, "GiB": GIB}
# The array of the rows `stream.*`, `file.sum` and `resident.sum`.
SERVICE_BYTES = 4 * GIB


def rounded(value: float) -> float:
    return float(f"{value:.4g}")


def size_of(row_id: str) -> int | None:
    """The bytes of a row such as `size.32MiB`, or None for a row of another kind."""
    family, _, size = row_id.partition(".")
    count, unit = size[:-3], size[-3:]
    if family != "size" or not count.isdigit() or unit not in UNITS:
        return None
    return int(count) * UNITS[unit]


@dataclass
class Row:
    id: str
    ms: float
    baseline_ms: float | None = None  # None if the baseline's library is missing.
    peers: dict[str, float] = field(default_factory=dict)  # Milliseconds for the same work.
    case: str = ""  # For the worst of some drawn cases, which one it is.

    @property
    def ratio(self) -> float | None:
        return self.relative(self.ms)

    def relative(self, ms: float) -> float | None:
        return None if self.baseline_ms is None else rounded(ms / self.baseline_ms)

    @staticmethod
    def parse(line: str) -> "Row":
        fields = json.loads(line)
        fields.pop("ratio", None)
        return Row(**fields)

    def line(self) -> str:
        fields = {"id": self.id, "ms": self.ms, "baseline_ms": self.baseline_ms}
        peers = {"peers": self.peers} if self.peers else {}
        case = {"case": self.case} if self.case else {}
        return json.dumps({**fields, "ratio": self.ratio, **peers, **case}) + "\n"


@dataclass
class Results:
    machine: dict[str, str]
    rows: dict[str, Row] = field(default_factory=dict)  # By id, in the order of the run.

    def add(self, rows: Iterable[Row]) -> None:
        self.rows.update((row.id, row) for row in rows)

    def lines(self) -> str:
        return "".join(row.line() for row in self.rows.values())

    @staticmethod
    def read(folder: Path) -> "Results":
        results = Results(json.loads((folder / MACHINE).read_text(encoding="utf-8")))
        results.add(map(Row.parse, (folder / ROWS).read_text(encoding="utf-8").splitlines()))
        return results

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / MACHINE).write_text(json.dumps(self.machine, indent=2) + "\n", encoding="utf-8")
        (folder / ROWS).write_text(self.lines(), encoding="utf-8")
