"""The generated parts of the docs, as Markdown."""

import re
from collections.abc import Iterable, Sequence

from harness import catalog, distance
from harness.results import Results, Row, size_of

_BLOCK = re.compile(r"(<!-- figures: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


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


def _ratios(rows: Sequence[Row]) -> str:
    """A column names the baselines only if they differ. The peers' figures are ratios too."""
    peers = list(dict.fromkeys(name for row in rows for name in row.peers))
    differ = len({catalog.entry(row.id).baseline for row in rows}) > 1

    def cells(row: Row) -> list[str]:
        entry = catalog.entry(row.id)
        theirs = [number(row.relative(row.peers[n])) if n in row.peers else "" for n in peers]
        baseline = entry.baseline if differ else ""
        ours = [number(row.ms), number(row.ratio), _aim(row)]
        return [f"`{row.id}`", entry.work, baseline, *ours, *theirs]

    return table(["Row", "Work", "Baseline", "ms", "Ratio", "Aim", *peers], map(cells, rows))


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


def _sizes(results: Results) -> str:
    def cells(size: distance.Size) -> list[str]:
        local = distance.local_ms(size.row)
        times = [size.row.ms, size.row.baseline_ms, size.remote_ms]
        times += [local.get(name) for name in distance.LOCAL_PEERS]
        return [size.label, *map(number, times), size.faster or ""]

    header = ["Size", "Kernel", "CUB", "Kernel and a call", *distance.LOCAL_PEERS, "Faster"]
    return table(header, map(cells, distance.sizes(results)))


def _upload(results: Results) -> str:
    upload = distance.Upload.of(results)
    return table(
        ["Local, inexact sum", "ms", "Sums that repay the upload"],
        (
            [name, number(ms), str(upload.repaid_after(name) or "Never")]
            for name, ms in upload.local_ms.items()
        ),
    )


def _headline(results: Results) -> str:
    def cells(row: Row) -> list[str]:
        entry = catalog.entry(row.id)
        torch = row.relative(row.peers["PyTorch"]) if "PyTorch" in row.peers else None
        return [entry.work, entry.baseline, number(row.ratio), number(torch)]

    rows = [row for row in results.rows.values() if catalog.entry(row.id).headline]
    return table(["Work", "Baseline", "Warpfold", "PyTorch"], map(cells, rows))


def blocks(results: Results) -> dict[str, str]:
    """Every row is in one of them."""
    sections: dict[str, list[Row]] = {name: [] for name in (*catalog.SECTIONS, "other-kernels")}
    for row in results.rows.values():
        entry = catalog.entry(row.id)
        other = entry.section == "kernels" and entry.aim is None
        if size_of(row.id) is None:
            sections["other-kernels" if other else entry.section].append(row)
    return {name: _ratios(rows) for name, rows in sections.items()} | {
        "score": _score(results),
        "machine": _machine(results),
        "sizes": _sizes(results),
        "upload": _upload(results),
        "headline": _headline(results),
    }


def fill(pages: Sequence[str], parts: dict[str, str]) -> list[str]:
    """Puts each part between `<!-- figures: NAME -->` and `<!-- end -->`, which one page has."""
    marked = sorted(match[2] for page in pages for match in _BLOCK.finditer(page))
    if marked != sorted(parts):
        raise ValueError(f"the pages have places for {marked}, not for {sorted(parts)}")
    return [_BLOCK.sub(lambda m: m[1] + parts[m[2]] + m[3], page) for page in pages]
