"""The charts of the performance page. They have no background, and colours for any theme."""

import io
from collections.abc import Sequence

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from harness.results import Results, Row
from harness.tables import CHARTS

INK = "#768390"
OURS = {"color": "#2f81f7", "marker": "o"}
PEERS = {
    "PyTorch": {"color": "#db6d28", "marker": "s"},
    "PyTorch, deterministic": {"color": "#a371f7", "marker": "D"},
    "CUB, reproducible": {"color": "#2da44e", "marker": "^"},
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


def _ratios(rows: Sequence[Row], baseline: str) -> Axes:
    """A line for each row, with a mark for Warpfold and for each peer."""
    axes = Figure(figsize=(7.5, 1.1 + 0.21 * len(rows)), layout="constrained").add_subplot()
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


def _svg(axes: Axes) -> str:
    figure = axes.get_figure()
    figure.legend(loc="outside upper center", ncols=3)
    text = io.StringIO()
    metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(text, format="svg", transparent=True, metadata=metadata)
    return "".join(line.strip() + "\n" for line in text.getvalue().splitlines())


def draw(results: Results) -> dict[str, str]:
    """The text of each chart that has rows, by its file's name."""
    with matplotlib.rc_context(STYLE):
        return {
            f"{name}.svg": _svg(_ratios(rows, chart.baseline))
            for name, chart in CHARTS.items()
            if (rows := chart.rows(results))
        }
