"""Finds and runs the benchmark programs, which check their own results."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.catalog import SECTIONS
from harness.results import Row

# The beginnings of the ids of these programs. All other rows belong to the GPU's programs.
FAMILIES = {
    "cpu_bench": SECTIONS["cpu"]["prefixes"],
    "service_bench": SECTIONS["service"]["prefixes"],
}
FLAGS = {"service_bench": ["--full"]}


def _may_select(prefix: str, program: str) -> bool:
    if program in FAMILIES:
        return any(own.startswith(prefix) or prefix.startswith(own) for own in FAMILIES[program])
    # A family's name without its dot is also that family's alone.
    return not any(f"{prefix}.".startswith(own) for ids in FAMILIES.values() for own in ids)


def commands(folder: Path, prefixes: Sequence[str]) -> Iterator[list[str]]:
    """One for each program that may have a selected row. No prefix selects every row."""
    # Whole arrays come first, as in the docs.
    for path in sorted(folder.glob("*_bench"), key=lambda p: (p.name != "kernel_bench", p.name)):
        own = [prefix for prefix in prefixes if _may_select(prefix, path.name)]
        if own or not prefixes:
            yield [str(path), *FLAGS.get(path.name, []), *own]


def rows(command: Sequence[str]) -> Iterator[Row]:
    """Yields a program's rows as they come, and then raises CalledProcessError if it failed."""
    # Left to choose, a server without a GPU would be timed on its CPU back end.
    environment = {"WARPFOLD_BACKEND": "cuda", **os.environ}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as program:
        assert program.stdout is not None
        yield from map(Row.parse, program.stdout)
    if program.returncode != 0:
        raise subprocess.CalledProcessError(program.returncode, Path(command[0]).name)
