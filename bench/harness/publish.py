"""Redraws the charts and tables of the docs. scripts/publish-benchmarks runs this."""

import sys
from pathlib import Path

from harness import charts, tables
from harness.results import Results

ROOT = Path(__file__).parents[2]
PUBLISHED = ROOT / "bench/results"
PAGES = (ROOT / "README.md", ROOT / "docs/performance.md")
CHARTS = ROOT / "docs/charts"
# The page computes figures from these.
NEEDED = ("stream.8", "call.latency", "resident.sum")


def publish(folder: Path) -> None:
    """Writes nothing until all has been drawn."""
    results = Results.read(folder)
    if missing := [row_id for row_id in NEEDED if row_id not in results.rows]:
        raise ValueError(f"the page needs a whole run, but {folder} lacks {', '.join(missing)}")
    pages = [path.read_text(encoding="utf-8") for path in PAGES]
    files = dict(zip(PAGES, tables.fill(pages, tables.blocks(results)), strict=True))
    files |= {CHARTS / name: text for name, text in charts.draw(results).items()}

    results.write(PUBLISHED)
    CHARTS.mkdir(exist_ok=True)
    for path in CHARTS.glob("*.svg"):
        path.unlink()
    for path, text in files.items():
        path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    try:
        publish(Path(sys.argv[1]) if len(sys.argv) > 1 else PUBLISHED)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
