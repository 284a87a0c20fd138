"""The generated parts of the docs, as Markdown."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from harness import catalog, losses
from harness.results import Results, Row

_BLOCK = re.compile(r"(<!-- figures: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
# From this ratio to CUB's sum on, the page names a row as far from the memory's speed.
FAR_FROM_MEMORY = 4


@dataclass(frozen=True)
class Chart:
    sections: tuple[str, ...]
    baseline: str

    def rows(self, results: Results) -> list[Row]:
        """Those that have an aim, and a rival to show."""
        entries = ((row, catalog.entry(row.id)) for row in catalog.in_order(results))
        return [
            row
            for row, entry in entries
            if entry.section in self.sections
            and catalog.meets_aim(row) is not None
            and (entry.rival or "PyTorch" in row.peers)
        ]


CHARTS = {
    "scatter": Chart(("scatter",), "PyTorch's racy index_add_"),
    "shapes": Chart(("shapes",), "PyTorch's inexact call"),
    "kernels": Chart(("whole", "axes"), "CUB's inexact sum of as many bytes"),
}


def number(value: float | None) -> str:
    """Three digits, and no exponent."""
    if value is None:
        return ""
    exponent = int(f"{value:.2e}".partition("e")[2])
    return f"{round(value, 2 - exponent):,.{max(0, 2 - exponent)}f}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Leaves out the columns that are empty."""
    body = list(rows)
    if not body:
        return "This run has no such rows.\n"
    used = [i for i in range(len(header)) if any(row[i] for row in body)]
    lines = ["| " + " | ".join(row[i] for i in used) + " |\n" for row in (header, *body)]
    return "".join([lines[0], "|---" * len(used) + "|\n", *lines[1:]])


def _aim(row: Row) -> str:
    aim = catalog.entry(row.id).aim
    if aim is None:
        return ""
    return f"{aim:g}, **missed**" if catalog.meets_aim(row) is False else f"{aim:g}"


def _all_rows(results: Results) -> str:
    """Each section starts with a line for its title."""
    header = ["Row", "Work", "ms", "Baseline", "Ratio", "Aim", "Peers' ratios"]
    lines = []
    rows = catalog.in_order(results)
    for section, members in groupby(rows, lambda row: catalog.entry(row.id).section):
        lines.append(["", f"**{catalog.SECTIONS[section]['title']}**", *[""] * (len(header) - 2)])
        for row in members:
            entry = catalog.entry(row.id)
            work = f"{entry.work}: `{row.case}`" if row.case else entry.work
            peers = "; ".join(
                f"{name} {number(row.relative(ms))}" for name, ms in row.peers.items()
            )
            ours = [number(row.ms), entry.baseline, number(row.ratio), _aim(row)]
            lines.append([f"`{row.id}`", work, *ours, peers if row.baseline_ms else ""])
    return table(header, lines)


def _chart(name: str, results: Results) -> str:
    if not CHARTS[name].rows(results):
        return "The published run has no such rows.\n"
    return f"![Ratios to the time of {CHARTS[name].baseline}](charts/{name}.svg)\n"


def _score(results: Results) -> str:
    aimed = catalog.aimed_ids()
    verdicts = {i: catalog.meets_aim(results.rows[i]) if i in results.rows else None for i in aimed}
    text = f"{sum(map(bool, verdicts.values()))} of the {len(aimed)} rows with an aim meet it."
    for label, verdict in (("Missed", False), ("Not measured", None)):
        if ids := [f"`{row_id}`" for row_id in aimed if verdicts[row_id] is verdict]:
            text += f" {label}: {', '.join(ids)}."
    return text + "\n"


def _machine(results: Results) -> str:
    return "; ".join(f"{name}: {value}" for name, value in results.machine.items()) + ".\n"


def _named(ratios: Iterable[tuple[str, float]]) -> str:
    worst_first = sorted(ratios, key=lambda pair: -pair[1])
    return ", ".join(f"`{row_id}` ({number(ratio)})" for row_id, ratio in worst_first)


def _losses(results: Results) -> str:
    by_rival: dict[str, list[tuple[str, float]]] = {}
    far = []
    for row in catalog.in_order(results):
        if loss := losses.faster_rival(row):
            by_rival.setdefault(loss[0], []).append((row.id, loss[1]))
        if catalog.entry(row.id).baseline == "CUB's sum" and (row.ratio or 0) >= FAR_FROM_MEMORY:
            far.append((row.id, row.ratio or 0))
    items = [
        f"**Slower than {name}**, by a factor of {losses.MARGIN} or more: {_named(ratios)}."
        for name, ratios in by_rival.items()
    ]
    if far:
        items.append(
            f"**Far from the speed of memory**, at {FAR_FROM_MEMORY} or more times CUB's sum: "
            f"{_named(far)}."
        )
    sums = losses.sums_that_repay_an_upload(results)
    repaid = f"is repaid after {sums} sums of the resident array" if sums else "is never repaid"
    items.append(
        "**One sum of data in your own memory.** An inexact sum on your own cores takes less time "
        f"than sending the data. Even on loopback, an upload of 4 GiB {repaid}."
    )
    if small := losses.largest_better_local(results):
        size = small.id.removeprefix("size.")
        items.append(
            f"**Small arrays on a server.** Up to {size[:-3]} {size[-3:]}, a local sum ends before "
            "a call does, even if the array is resident."
        )
    return "".join(f"- {item}\n" for item in items)


def _headline(results: Results) -> str:
    def cells(row: Row) -> list[str]:
        entry = catalog.entry(row.id)
        # In those sections, PyTorch's call is the baseline itself.
        is_baseline = entry.section in ("scatter", "shapes", "torch")
        torch_ms = row.baseline_ms if is_baseline else row.peers.get("PyTorch")
        times = [row.ms, torch_ms, row.peers.get("PyTorch, deterministic")]
        return [entry.work, *map(number, times), number(torch_ms and row.ms / torch_ms)]

    rows = [row for row in catalog.in_order(results) if catalog.entry(row.id).headline]
    header = ["Work", "Warpfold", "PyTorch", "PyTorch, deterministic", "Warpfold ÷ PyTorch"]
    return table(header, map(cells, rows))


def blocks(results: Results) -> dict[str, str]:
    return {name: _chart(name, results) for name in CHARTS} | {
        "rows": _all_rows(results),
        "score": _score(results),
        "losses": _losses(results),
        "machine": _machine(results),
        "headline": _headline(results),
    }


def fill(pages: Sequence[str], parts: dict[str, str]) -> list[str]:
    """Puts each part between `<!-- figures: NAME -->` and `<!-- end -->`, which one page has."""
    marked = sorted(match[2] for page in pages for match in _BLOCK.finditer(page))
    if marked != sorted(parts):
        raise ValueError(f"the pages have places for {marked}, not for {sorted(parts)}")
    return [_BLOCK.sub(lambda m: m[1] + parts[m[2]] + m[3], page) for page in pages]
