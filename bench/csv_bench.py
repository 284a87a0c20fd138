"""Times the sum of a CSV column at two sizes, with `warpfold reduce` and with pandas.

Usage: python3 bench/csv_bench.py build/bin/warpfold [ROWS]

It needs pandas. The files have ROWS rows (a million by default) and ten times as many. Each figure
is from the best of five runs, which the two take in turns: user plus system CPU time, and peak
resident memory. Warpfold's time is that of the whole command, and pandas' leaves out its import.
Their ratio is `csv.sum`.
"""

import json
import math
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

BLOCK_ROWS = 100_000
PANDAS = """
import pandas, sys, time
start = time.process_time()
print(pandas.read_csv(sys.argv[1])["price"].sum(), time.process_time() - start)
"""


class Run(NamedTuple):
    seconds: float
    mebibytes: float
    output: str


def write_table(path: Path, blocks: int) -> None:
    """Writes a word, an integer and two floats to a row. One price in a hundred is missing."""
    draw = random.Random(1)
    regions = ("north", "south", "east", "west")
    block = "".join(
        f"{draw.choice(regions)},{draw.randrange(10**6)},"
        f"{'' if row % 100 == 50 else round(draw.uniform(0, 1000), 2)},{draw.gauss(0, 1)}\n"
        for row in range(BLOCK_ROWS)
    )
    with path.open("w", encoding="ascii") as file:
        file.write("region,units,price,score\n")
        file.writelines(block for _ in range(blocks))


def run_once(command: Sequence[str]) -> Run:
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as messages:
        child = subprocess.Popen(command, stdout=out, stderr=messages)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        messages.seek(0)
        if child.returncode != 0:
            sys.exit(f"{command[0]} failed: {messages.read()}")
        return Run(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, out.read())


def run_warpfold(program: str, path: Path) -> Run:
    flags = ("--nan", "skip", "--backend", "cpu", "--json")
    run = run_once((program, "reduce", "sum", f"{path}:price", *flags))
    return run._replace(output=str(json.loads(run.output)["results"]["sum"]))


def run_pandas(path: Path) -> Run:
    run = run_once((sys.executable, "-c", PANDAS, str(path)))
    total, seconds = run.output.split()
    return Run(float(seconds), run.mebibytes, total)


def main() -> None:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    blocks = math.ceil(int(sys.argv[2]) / BLOCK_ROWS) if len(sys.argv) == 3 else 10
    print(f"{'rows':>10} {'MB':>5} {'warpfold s':>10} {'MiB':>5} {'pandas s':>9} {'MiB':>5} ratio")
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for count in (blocks, 10 * blocks):
            write_table(path, count)
            turns = [(run_warpfold(sys.argv[1], path), run_pandas(path)) for _ in range(5)]
            ours, theirs = (min(runs) for runs in zip(*turns, strict=True))
            if not math.isclose(float(ours.output), float(theirs.output)):
                sys.exit(f"the sums differ: {ours.output} and {theirs.output}")
            seconds.append(ours.seconds)
            print(
                f"{count * BLOCK_ROWS:10} {path.stat().st_size / 1e6:5.0f} {ours.seconds:10.2f} "
                f"{ours.mebibytes:5.0f} {theirs.seconds:9.2f} {theirs.mebibytes:5.0f} "
                f"{ours.seconds / theirs.seconds:5.2f}"
            )
    print(f"ten times the rows take {seconds[1] / seconds[0]:.1f} times as long")


if __name__ == "__main__":
    main()
