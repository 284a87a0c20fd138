"""Runs the examples of the manual against the tests' own server."""

import doctest
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from servers import PROGRAM, REPOSITORY


def blocks(page, language, server):
    text = (REPOSITORY / page).read_text().replace("127.0.0.1:50051", server.address)
    found = re.findall(rf"^```{language}\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)
    assert found
    return found


def run_console(blocks, folder):
    """A command starts with "$ " and goes on while a quote is open. In output, ... is any text."""
    steps = re.findall(r"^\$ ((?:[^'\n]|'[^']*')*)\n((?:(?!\$ ).*\n)*)", "".join(blocks), re.M)
    script = f'python3() {{ {shlex.quote(sys.executable)} "$@"; }}\n'
    script += "".join(f"{command}\nprintf '\\0'\n" for command, _ in steps)
    done = subprocess.run(
        ["bash", "-c", script], cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    printed = done.stdout.decode().split("\0")[:-1]
    assert steps
    for (command, want), got in zip(steps, printed, strict=True):
        assert doctest.OutputChecker().check_output(want, got, doctest.ELLIPSIS), (
            f"{command}\n{got}"
        )


@pytest.mark.skipif(np.__version__.startswith("1."), reason="NumPy 1 prints scalars differently")
@pytest.mark.usefixtures("client")
def test_the_python_page(server):
    for needed in ("dask", "xarray", "warpfold._native"):
        pytest.importorskip(needed, reason=f"{needed} is not installed")
    text = "".join(blocks("docs/python.md", "pycon", server))
    test = doctest.DocTestParser().get_doctest(
        text, {"data_root": server.root}, "python.md", None, 0
    )
    failed, tried = doctest.DocTestRunner(verbose=False).run(test)
    assert (failed, tried) == (0, text.count(">>> "))


@pytest.mark.usefixtures("client")
def test_the_python_of_the_tables_page(server):
    text = "".join(blocks("docs/tables.md", "pycon", server))
    test = doctest.DocTestParser().get_doctest(text, {}, "tables.md", None, 0)
    assert doctest.DocTestRunner(verbose=False).run(test) == (0, text.count(">>> "))


@pytest.mark.skipif(not Path(PROGRAM).with_name("warpfold").exists(), reason="there is no command")
@pytest.mark.usefixtures("client")
def test_the_five_commands_of_the_tables_page(server, tmp_path, monkeypatch):
    ms = np.arange(1, 201)
    for day, status in (("monday", 200), ("tuesday", 503)):
        rows = {
            "endpoint": ["/search"] * 200 + ["/cart"] * 200,
            "ms": np.concatenate([2 * ms, ms]),
            "status": [status] * 200 + [200] * 200,
        }
        pq.write_table(pa.table(rows), tmp_path / f"{day}.parquet")
    monkeypatch.setenv("PATH", str(Path(PROGRAM).parent), prepend=os.pathsep)
    [commands] = blocks("docs/tables.md", "console", server)
    start, rest = commands.split("\n", 1)
    assert start == "$ warpfold-server &"  # The tests' own server stands in for it.
    run_console([rest], tmp_path)


def test_the_readmes(server):
    pytest.importorskip("warpfold._native", reason="the extension is not built")
    for page in ("client/python/README.md", "README.md"):
        [program] = blocks(page, "python", server)
        exec(program, {})


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not installed")
def test_grpcurl(server, tmp_path):
    run_console([b for b in blocks("docs/api.md", "console", server) if "grpcurl" in b], tmp_path)


@pytest.mark.skipif(
    not importlib.util.find_spec("grpc_tools"), reason="grpcio-tools is not installed"
)
@pytest.mark.usefixtures("client")
def test_generated_stubs(server, tmp_path):
    os.symlink(REPOSITORY / "proto", tmp_path / "proto")
    run_console([b for b in blocks("docs/api.md", "console", server) if "protoc" in b], tmp_path)
    for page in ("docs/api.md", "docs/tables.md"):
        [program] = blocks(page, "python", server)
        subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    # The package's own messages do not clash with them.
    subprocess.run(
        [sys.executable, "-c", "import reduction_pb2, warpfold"], cwd=tmp_path, check=True
    )
