"""The charts of the performance page. They have no background, and colours for any theme."""

import io
from collections.abc import Sequence

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from harness import catalog, distance
from harness.results import Results, Row

INK = "#768390"
OURS = {"color": "#2f81f7", "marker": "o"}
PEERS = {
    "PyTorch": {"color": "#db6d28", "marker": "s"},
    "PyTorch on all cores": {"color": "#db6d28", "marker": "s"},
    "PyTorch, deterministic": {"color": "#a371f7", "marker": "D"},
    "NumPy": {"color": "#2da44e", "marker": "^"},
}
STYLE = {
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans", "Arial"],
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": INK,
    "xtick.color": INK,
    "ytick.color": INK,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": INK,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "lines.markersize": 5,
    "svg.fonttype": "none",
    "svg.hashsalt": "warpfold",  # The same figures give the same file.
}
PLAIN = FuncFormatter(lambda value, _position: f"{value:,g}")


def _axes(height: float) -> Axes:
    return Figure(figsize=(7.5, height), layout="constrained").add_subplot()


def _ratios(rows: Sequence[Row], baseline: str) -> Axes:
    """A line for each row, with a mark for Warpfold and for each peer."""
    axes = _axes(1.1 + 0.21 * len(rows))
    for name in dict.fromkeys(name for row in rows for name in row.peers):
        marks = [(r.relative(r.peers[name]), y) for y, r in enumerate(rows) if name in r.peers]
        axes.plot(*zip(*marks, strict=True), linestyle="", label=name, **PEERS[name])
    ratios = [row.ratio for row in rows]
    axes.plot(ratios, range(len(rows)), linestyle="", label="Warpfold, exact", **OURS)
    axes.axvline(1, color=INK, linewidth=1, zorder=1)
    axes.set_yticks(range(len(rows)), [row.id for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(
        FuncFormatter(lambda x, _: f"{x:g}" if x >= 1 else f"1/{1 / x:g}")
    )
    axes.set_xlabel(f"Time ÷ that of {baseline} (left is faster)")
    return axes


def _sizes(sizes: Sequence[distance.Size]) -> Axes:
    axes = _axes(3.6)
    axes.set(xscale="log", yscale="log", xlabel="Size of the array", ylabel="One sum, ms")
    remote = [size.remote_ms for size in sizes]
    axes.plot([size.bytes for size in sizes], remote, label="Warpfold, resident", **OURS)
    for name in distance.LOCAL_PEERS:
        marks = [(s.bytes, ms) for s in sizes if (ms := distance.local_ms(s.row).get(name))]
        if marks:
            axes.plot(*zip(*marks, strict=True), label=name, **PEERS[name])
    labelled = sizes[:: 1 + len(sizes) // 10]
    axes.set_xticks([size.bytes for size in labelled], [size.label for size in labelled])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(PLAIN)
    return axes


def _upload(upload: distance.Upload) -> Axes:
    axes = _axes(3.2)
    repaid = {name: upload.repaid_after(name) for name in upload.local_ms}
    last = 2 * max([5, *filter(None, repaid.values())])
    ours = [upload.total_ms(0), upload.total_ms(last)]
    axes.plot([0, last], ours, color=OURS["color"], label="Warpfold, with the upload")
    for name, ms in upload.local_ms.items():
        axes.plot([0, last], [0, last * ms], color=PEERS[name]["color"], label=name)
        if queries := repaid[name]:
            point = (queries, upload.total_ms(queries))
            axes.plot(*point, **PEERS[name])
            axes.annotate(f"{queries}", point, (6, -14), textcoords="offset points")
    axes.set(xlim=(0, last), ylim=(0, 2 * ours[-1]))
    axes.set(xlabel="Sums of the same 4 GiB", ylabel="Total time, ms")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PLAIN)
    return axes


def _svg(axes: Axes) -> str:
    figure = axes.get_figure()
    figure.legend(loc="outside upper center", ncols=3)
    text = io.StringIO()
    metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(text, format="svg", transparent=True, metadata=metadata)
    return "".join(line.strip() + "\n" for line in text.getvalue().splitlines())


def draw(results: Results) -> dict[str, str]:
    """The text of each chart, by its file's name."""

    def aimed(section: str) -> list[Row]:
        rows = (results.rows[i] for i in catalog.aimed_ids() if i in results.rows)
        return [row for row in rows if catalog.entry(row.id).section == section]

    with matplotlib.rc_context(STYLE):
        return {
            "kernels.svg": _svg(_ratios(aimed("kernels"), "CUB's inexact sum")),
            "keys.svg": _svg(_ratios(aimed("keys"), "atomicAdd")),
            "sizes.svg": _svg(_sizes(distance.sizes(results))),
            "upload.svg": _svg(_upload(distance.Upload.of(results))),
        }
