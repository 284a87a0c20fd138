"""Each way of installing the package gives one that works away from the checkout."""

import importlib.util
import os
import re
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
try:
    print(warpfold.sum([1e100, 2.0, -1e100]))
except ImportError as error:
    print("pip install ." in str(error))
"""
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
PIP = [sys.executable, "-m", "pip"]


def run(*command, cwd, **variables):
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository of the working tree's files, with any extension that lies among them."""
    if not all(map(importlib.util.find_spec, ["build", "grpc_tools", "hatchling"])):
        pytest.skip("build, grpcio-tools and hatchling are not all installed")
    top = tmp_path_factory.mktemp("checkout")
    built = shutil.ignore_patterns("_pb.binpb", "_pb.pyi", "__pycache__", "dist")
    for name in ("client/python", "cmake", "kernels", "proto"):
        shutil.copytree(REPOSITORY / name, top / name, ignore=built)
    for name in (".gitignore", "CMakeLists.txt", "LICENSE", "pyproject.toml"):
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
    assert install_and_run(source, JOB, tmp_path) == "1.0 False\nsite True True\nTrue\nTrue\n"


def install_and_run(source, job, folder):
    run(*PIP, "install", *OFFLINE, "--target", "site", source, cwd=folder)
    path = os.pathsep.join([str(folder / "site"), os.environ.get("PYTHONPATH", "")])
    return run(sys.executable, "-c", job, cwd=folder, PYTHONPATH=path)


@pytest.fixture
def wheel_command(checkout):
    """Builds the CPU back end with the compiler and flags of the tests' own build, for ccache."""
    cache = REPOSITORY / os.environ.get("WARPFOLD_BUILD_DIR", "build") / "CMakeCache.txt"
    if not (
        cache.exists() and all(map(importlib.util.find_spec, ["scikit_build_core", "nanobind"]))
    ):
        pytest.skip("there is no build folder, scikit-build-core or nanobind")
    defines = re.findall(r"^(CMAKE_CXX_COMPILER|WARPFOLD_WERROR):\w+(=.*)", cache.read_text(), re.M)
    settings = [f"cmake.define.{name}{value}" for name, value in defines]
    settings += ["cmake.define.WARPFOLD_CUDA=OFF", "build-dir=build"]
    return [*PIP, "wheel", *OFFLINE, f"git+file://{checkout}", *(f"-C{each}" for each in settings)]


LOADED = """
maps = pathlib.Path("/proc/self/maps").read_text().split()
loaded = {pathlib.Path(word) for word in maps if "absl" in word or "hwy" in word}
print(all(each.parent == package / "_libs" and "warpfold" in each.name for each in loaded))
"""


@pytest.mark.timeout(1800)  # With no ccache, it compiles the library.
def test_a_wheel_with_the_extension_from_a_git_url(wheel_command, tmp_path):
    run(*wheel_command, cwd=tmp_path)
    [wheel] = tmp_path.glob("*.whl")
    printed = install_and_run(wheel, JOB + LOADED, tmp_path)
    assert printed == "1.0 False\nsite True True\nTrue\n2.0\nTrue\n"
    [extension] = (tmp_path / "site/warpfold").glob("*.so")
    exported = run("nm", "--dynamic", "--defined-only", extension, cwd=tmp_path)
    assert exported.split()[2::3] == ["PyInit__native"]


def test_missing_libraries_are_named_in_one_message(wheel_command, tmp_path):
    hidden = [f"-Ccmake.define.CMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("absl", "hwy")]
    done = subprocess.run([*wheel_command, *hidden], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode != 0
    assert done.stderr.count("CMake Error") == 1
    assert "apt-get install libabsl-dev libhwy-dev\n" in done.stderr


def test_both_builds_make_one_distribution():
    tomllib = pytest.importorskip("tomllib", reason="Python 3.10 cannot read TOML")
    full, pure = (
        tomllib.loads((REPOSITORY / folder / "pyproject.toml").read_text())["project"]
        for folder in (".", "client/python")
    )
    shared = pure.keys() - {"description", "readme"}
    assert {key: full[key] for key in shared} == {key: pure[key] for key in shared}
