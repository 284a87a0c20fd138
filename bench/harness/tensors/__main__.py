"""Prints the rows as JSON Lines, and a line for every case on the standard error.

The cases run in a child process, which is replaced if one of them breaks it or its GPU context. A
case that fails is left out of the summaries, and makes the exit status 1.
"""

import argparse
import multiprocessing
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

from harness.results import Row
from harness.tensors import summary
from harness.tensors.cases import FIXED, SUMMARIES, Case, select
from harness.tensors.library import LibraryError
from harness.tensors.measure import MismatchError, measure

# After this long a case counts as hung.
CASE_SECONDS = 20
# With more than these, the machine or the library is broken as a whole.
MOST_CHILDREN = 6
WORST_SHOWN = 12


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def attempt(options: argparse.Namespace, name: str, case: Case) -> Row | str:
    """In the child. Returns the reason of a failure that leaves it fit for the next case."""
    signal.alarm(CASE_SECONDS)
    try:
        return measure(options.library, name, case, options.device, options.shrink)
    except (LibraryError, MismatchError, torch.OutOfMemoryError) as error:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()  # It raises if the context is lost.
        return str(error)
    finally:
        signal.alarm(0)


def outcomes(
    options: argparse.Namespace, cases: dict[str, Case]
) -> Iterator[tuple[str, Row | str]]:
    names = iter(cases)
    for _ in range(MOST_CHILDREN):
        # A fork spares importing PyTorch again. It is safe, since this process never uses the GPU.
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
            for name in names:
                try:
                    yield name, child.submit(attempt, options, name, cases[name]).result()
                except Exception as error:
                    yield name, f"{type(error).__name__}: {error}".partition("\n")[0]
                    break
            else:
                return
    say(f"Too many cases broke their process, so {len(list(names))} more were not run")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m harness.tensors", description=__doc__)
    parser.add_argument("library", type=Path, help="the path of tensor_bench.so")
    parser.add_argument("prefixes", nargs="*", metavar="PREFIX", help="run the rows that begin so")
    parser.add_argument("--seed", type=int, default=1, help="of the drawn cases")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--shrink", type=int, default=1, help="divide the sizes, to try the code")
    options = parser.parse_intermixed_args()

    cases = select(options.prefixes, options.seed, options.shrink)
    rows, failures = [], []
    say(summary.HEADING)
    for name, outcome in outcomes(options, cases):
        if isinstance(outcome, str):
            failures.append(f"FAILED {name}: {cases[name]}: {outcome}")
            say(failures[-1])
            continue
        rows.append(outcome)
        say(summary.line(outcome, cases[name]))
        if name in FIXED or name in options.prefixes:
            print(outcome.line(), end="", flush=True)

    for row in summary.summaries(rows, cases, options.prefixes):
        print(row.line(), end="", flush=True)
    for family in SUMMARIES:
        if len(drawn := summary.worst_first(rows, family)) > WORST_SHOWN:
            say(f"The worst of {len(drawn)} drawn cases, with seed {options.seed}:")
            say("\n".join(summary.line(row, cases[row.id]) for row in drawn[:WORST_SHOWN]))
    if failures:
        say("\n".join([f"{len(failures)} cases failed:", *failures[:WORST_SHOWN]]))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
