"""Runs the benchmarks and their peers, checks their results, and prints the rows as JSON Lines.

The exit status is 1 if a program or a peer failed, or gave a wrong result. A missed aim and a
missing Python package are only reported.
"""

import argparse
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from harness import catalog, machine, peers, programs
from harness.results import Results, Row, rounded


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def add_peer(row: Row, name: str, ms: float) -> None:
    if name != catalog.entry(row.id).baseline:
        row.peers[name] = rounded(ms)
    elif row.baseline_ms is None:
        row.baseline_ms = rounded(ms)


def summary(rows: dict[str, Row], prefixes: Sequence[str]) -> str:
    """Names the selected rows that meet their aims, those that miss, and those with no figure."""
    met, missed, absent = [], [], []
    for row_id in catalog.aimed_ids():
        if prefixes and not row_id.startswith(tuple(prefixes)):
            continue
        row = rows.get(row_id)
        if row is None or row.ratio is None:
            absent.append(row_id)
        elif catalog.meets_aim(row):
            met.append(row_id)
        else:
            missed.append(f"MISSED {row_id:<20} {row.ratio:g} > {catalog.entry(row_id).aim:g}")
    total = len(met) + len(missed) + len(absent)
    lines = [f"{len(met)} of {total} aims are met: {' '.join(met) or 'none'}", *missed]
    if absent:
        lines.append(f"Not measured: {' '.join(absent)}")
    return "\n".join(lines)


def run(folder: Path, prefixes: Sequence[str], output: Path, seed: int) -> int:
    results = Results(machine.describe(folder))
    results.write(output)  # A bad folder fails now, not after the first program.
    failures = []

    @contextmanager
    def stage(name: str) -> Iterator[None]:
        """A failure spares the later stages, and what has been measured is saved."""
        start = time.monotonic()
        try:
            yield
            say(f"{name}: {time.monotonic() - start:.0f} s")
        except peers.UnavailableError as reason:
            say(f"{name} is skipped: {reason}")
        except Exception as error:
            failures.append(f"FAILED {name}: {error}")
        results.write(output)

    for name, command in programs.commands(folder, prefixes, seed):
        with stage(name):
            if name == programs.TENSOR_BENCH:
                peers.require("torch")
                results.machine["seed"] = str(seed)
            elif name == programs.COMMAND:
                peers.require("torch")
                peers.require("safetensors")
            elif name == programs.TORCH:
                peers.require("torch")
                peers.require("warpfold")
            elif name == programs.SERVER:
                peers.require("warpfold")
            elif name == programs.TABLES:
                for package in ("warpfold", "pyarrow", "duckdb"):
                    peers.require(package)
            results.add(programs.rows(command))
    for peer in peers.PEERS:
        if ids := [row_id for row_id in results.rows if peer.serves(row_id)]:
            with stage(peer.title):
                for row_id, name, ms in peer.measure(ids):
                    add_peer(results.rows[row_id], name, ms)

    if not results.rows and not failures:
        failures.append(f"FAILED: no program in {folder} has such a row")
    print(results.lines(), end="", flush=True)
    say("\n".join([summary(results.rows, prefixes), *failures]))
    return 1 if failures else 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="run-benchmarks", description=__doc__)
    parser.add_argument("prefixes", nargs="*", metavar="PREFIX", help="run the rows that begin so")
    parser.add_argument(
        "--output",
        type=Path,
        default="results",
        metavar="DIR",
        help="the folder for rows.jsonl and machine.json (default: results)",
    )
    parser.add_argument(
        "--programs",
        type=Path,
        default=Path(__file__).parents[1] / "bin",
        metavar="DIR",
        help="the folder of the benchmark programs (default: the bundle's)",
    )
    parser.add_argument(
        "--seed",
        type=int,
        default=1,
        help="of the drawn cases (default: 1); a PREFIX such as shapes.17 runs one of them alone",
    )
    arguments = parser.parse_intermixed_args()
    try:
        return run(arguments.programs, arguments.prefixes, arguments.output, arguments.seed)
    except OSError as error:
        parser.error(str(error))


if __name__ == "__main__":
    sys.exit(main())
