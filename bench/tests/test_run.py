"""Runs the command on stand-ins for the benchmark programs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from harness import programs
from harness.peers.host_sums import measure_sums
from harness.peers.timing import WrongResultError
from harness.results import Results


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "versions.json").write_text('{"gRPC": "1.2.3"}')
    return tmp_path


def add_program(folder, name, *rows, status=0):
    lines = [f"echo '{json.dumps(row)}'" for row in rows]
    (folder / name).write_text("\n".join(["#!/bin/sh", *lines, f"exit {status}\n"]))
    (folder / name).chmod(0o755)


def run(folder, *prefixes, packages=False):
    python = [sys.executable] if packages else [sys.executable, "-S"]
    options = ["--programs", folder, "--output", folder / "out"]
    return subprocess.run(
        [*python, "-m", "harness.run", *options, *prefixes],
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])},
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize(
    ("prefixes", "expected"),
    [
        ([], {"kernel_bench": [], "cpu_bench": [], "service_bench": []}),
        (["sum.f32"], {"kernel_bench": ["sum.f32"]}),
        (["cpu", "stream.8"], {"cpu_bench": ["cpu"], "service_bench": ["stream.8"]}),
        (["s"], {"kernel_bench": ["s"], "service_bench": ["s"]}),
    ],
)
def test_prefixes_reach_only_the_programs_that_may_have_them(folder, prefixes, expected):
    for name in ("kernel_bench", "cpu_bench", "service_bench", "warpfold-server"):
        add_program(folder, name)
    commands = programs.commands(folder, prefixes, 1)
    python = {} if prefixes else {programs.SERVER: ["-m", "harness.python_client", str(folder)]}
    if not prefixes:
        python[programs.TABLES] = ["-m", programs.TABLES, f"{folder}/warpfold-server"]
    assert {name: command[1:] for name, command in commands} == expected | python


def test_the_seed_and_a_drawn_case_reach_only_the_tensors(folder):
    for name in ("kernel_bench", "shipped_bench", programs.TENSOR_BENCH):
        add_program(folder, name)
    [(_, command)] = programs.commands(folder, ["shapes.17"], 5)
    assert command[2:] == ["harness.tensors", "--seed=5", f"{folder}/tensor_bench.so", "shapes.17"]


def test_the_command_is_timed_only_for_its_own_rows(folder):
    for name in ("kernel_bench", programs.COMMAND):
        add_program(folder, name)
    [(_, command)] = programs.commands(folder, ["cli"], 1)
    assert command[2:] == ["harness.command", f"{folder}/warpfold"]
    assert [name for name, _ in programs.commands(folder, ["sum"], 1)] == ["kernel_bench"]


def test_the_summary_sorts_rows_by_their_aims(folder):
    met = {"id": "sum.f64", "ms": 2.1, "baseline_ms": 2.0}
    missed = {"id": "sum.f64.heavy", "ms": 2.102, "baseline_ms": 2.0}
    add_program(folder, "kernel_bench", met, missed)
    done = run(folder, "sum.f64")
    assert done.returncode == 0
    assert json.loads(done.stdout.splitlines()[0]) == {**met, "ratio": 1.05}
    assert [line.split() for line in done.stderr.splitlines()[-3:]] == [
        ["1", "of", "3", "aims", "are", "met:", "sum.f64"],
        ["MISSED", "sum.f64.heavy", "1.051", ">", "1.05"],
        ["Not", "measured:", "sum.f64.wide"],
    ]
    saved = Results.read(folder / "out")
    assert saved.lines() == done.stdout
    assert saved.machine["gRPC"] == "1.2.3"


def test_a_failed_program_fails_the_run_but_spares_the_others(folder):
    add_program(folder, "kernel_bench", {"id": "first", "ms": 1, "baseline_ms": 1}, status=1)
    add_program(folder, "group_bench", {"id": "second", "ms": 1, "baseline_ms": 1})
    done = run(folder)
    assert done.returncode == 1
    assert "FAILED kernel_bench" in done.stderr
    assert list(Results.read(folder / "out").rows) == ["first", "second"]


def test_selecting_no_row_fails(folder):
    add_program(folder, "kernel_bench")
    assert run(folder, "misspelt").returncode == 1


def test_numpy_is_the_baseline_of_the_cpu_and_a_peer_of_the_gpu(folder):
    add_program(folder, "cpu_bench", {"id": "cpu.16m.sum.f32", "ms": 5})
    add_program(folder, "kernel_bench", {"id": "size.1KiB", "ms": 3, "baseline_ms": 2})
    assert run(folder, packages=True).returncode == 0
    rows = Results.read(folder / "out").rows
    assert rows["cpu.16m.sum.f32"].ratio is not None
    assert rows["cpu.16m.sum.f32"].peers == {}
    assert rows["size.1KiB"].ratio == 1.5
    assert "NumPy" in rows["size.1KiB"].peers


def test_a_missing_package_skips_its_peer(folder):
    add_program(folder, "cpu_bench", {"id": "cpu.sum.f32", "ms": 5})
    done = run(folder)
    assert done.returncode == 0
    assert "NumPy is skipped" in done.stderr
    assert json.loads(done.stdout)["ratio"] is None


def test_a_peer_with_a_wrong_sum_gives_no_figure():
    numpy = pytest.importorskip("numpy")

    def tile(values, dtype, copies):
        return numpy.tile(numpy.array(values, dtype), copies) + 0.001

    with pytest.raises(WrongResultError):
        list(measure_sums("NumPy", ["size.1MiB"], tile, cores=False))
