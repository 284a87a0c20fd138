"""Each way of installing the package gives one that works away from the checkout."""

import importlib.util
import os
import shutil
import subprocess
import sys

import pytest

from servers import REPOSITORY

JOB = """
import importlib.metadata, pathlib, sys, warpfold
print(warpfold.Client().sum([1e100, 1.0, -1e100]), "dask" in sys.modules)
package = pathlib.Path(warpfold.__file__).parent
print(package.parent.name, (package / "py.typed").exists(), (package / "_pb.pyi").exists())
print(importlib.metadata.version("warpfold") == warpfold.Client().info().version)
"""


def run(*command, cwd, **variables):
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository of the working tree's files, less what a build has left there."""
    if not all(map(importlib.util.find_spec, ["build", "grpc_tools", "hatchling"])):
        pytest.skip("build, grpcio-tools and hatchling are not all installed")
    top = tmp_path_factory.mktemp("checkout")
    built = shutil.ignore_patterns("_pb.binpb", "_pb.pyi", "__pycache__", "dist")
    for name in ("client/python", "proto"):
        shutil.copytree(REPOSITORY / name, top / name, ignore=built)
    for name in ("CMakeLists.txt", "LICENSE"):
        shutil.copy(REPOSITORY / name, top)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@invalid", "-c", "commit.gpgsign=0"]
    for words in (["init"], ["add", "."], ["commit", "-m", "Test"]):
        run(*git, *words, cwd=top)
    return top


@pytest.mark.parametrize("route", ["sdist", "wheel", "git"])
def test_install(checkout, tmp_path, route):
    if route == "git":
        source = f"git+file://{checkout}#subdirectory=client/python"
    else:
        build = [sys.executable, "-m", "build", "--no-isolation", f"--{route}", "-o", "dist"]
        run(*build, checkout / "client/python", cwd=tmp_path)
        [source] = (tmp_path / "dist").iterdir()
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
    run(sys.executable, "-m", "pip", "install", *offline, "--target", "site", source, cwd=tmp_path)
    path = os.pathsep.join([str(tmp_path / "site"), os.environ.get("PYTHONPATH", "")])
    printed = run(sys.executable, "-c", JOB, cwd=tmp_path, PYTHONPATH=path)
    assert printed == "1.0 False\nsite True True\nTrue\n"
