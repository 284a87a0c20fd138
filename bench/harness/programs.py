"""Finds and runs the benchmark programs, which check their own results."""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.catalog import SECTIONS
from harness.results import Row

# A shared object, which harness.tensors loads.
TENSOR_BENCH = "tensor_bench.so"
# The command, which harness.command times.
COMMAND = "warpfold"
# The server, which harness.python_client calls.
SERVER = "warpfold-server"
# The installed package, which harness.torch_calls times wherever there is a TENSOR_BENCH.
TORCH = "warpfold.torch"
# The module that times that server's tables.
TABLES = "harness.table_queries"
# The beginnings of the ids of these programs. All other rows belong to the GPU's programs.
FAMILIES = {
    "cpu_bench": SECTIONS["cpu"]["prefixes"],
    "service_bench": SECTIONS["service"]["prefixes"],
    "shipped_bench": SECTIONS["shipped"]["prefixes"],
    COMMAND: SECTIONS["command"]["prefixes"],
    SERVER: SECTIONS["python"]["prefixes"],
    TORCH: SECTIONS["torch"]["prefixes"],
    TABLES: SECTIONS["tables"]["prefixes"],
    TENSOR_BENCH: [
        *SECTIONS["scatter"]["prefixes"],
        *SECTIONS["shapes"]["prefixes"],
        "cpu.scatter.",
    ],
}


def _may_select(prefix: str, program: str) -> bool:
    if program in FAMILIES:
        return any(own.startswith(prefix) or prefix.startswith(own) for own in FAMILIES[program])
    # A family's name without its dot is also that family's alone.
    return not any(f"{prefix}.".startswith(own) for ids in FAMILIES.values() for own in ids)


def commands(folder: Path, prefixes: Sequence[str], seed: int) -> Iterator[tuple[str, list[str]]]:
    """The name and command of each program that may have a selected row. No prefix selects all."""
    executables = sorted(folder.glob("*_bench"), key=lambda p: (p.name != "kernel_bench", p.name))
    if (folder / "service_bench").exists():  # It is the sink.
        executables += folder.glob(SERVER)
    if (folder / TENSOR_BENCH).exists():
        executables.append(folder / TORCH)
    for path in [*folder.glob(TENSOR_BENCH), *executables, *folder.glob(COMMAND)]:
        own = [prefix for prefix in prefixes if _may_select(prefix, path.name)]
        if prefixes and not own:
            continue
        command = [str(path), *own]
        if path.name == TENSOR_BENCH:
            command = [sys.executable, "-m", "harness.tensors", f"--seed={seed}", *command]
        elif path.name == COMMAND:
            command = [sys.executable, "-m", "harness.command", str(path)]
        elif path.name == TORCH:
            command = [sys.executable, "-m", "harness.torch_calls", *own]
        elif path.name == SERVER:
            command = [sys.executable, "-m", "harness.python_client", str(folder)]
        yield path.name, command
    own = [prefix for prefix in prefixes if _may_select(prefix, TABLES)]
    if (folder / SERVER).exists() and (own or not prefixes):
        yield TABLES, [sys.executable, "-m", TABLES, str(folder / SERVER), *own]


def rows(command: Sequence[str]) -> Iterator[Row]:
    """Yields a program's rows as they come, and then raises CalledProcessError if it failed."""
    # Left to choose, a server without a GPU would be timed on its CPU back end.
    environment = {"WARPFOLD_BACKEND": "cuda", **os.environ}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as program:
        assert program.stdout is not None
        yield from map(Row.parse, program.stdout)
    if program.returncode != 0:
        raise subprocess.CalledProcessError(program.returncode, Path(command[0]).name)
