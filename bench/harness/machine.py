"""The record of the hardware and the versions that a run had."""

import json
import os
import platform
import re
import subprocess
from importlib import metadata
from pathlib import Path

from harness.results import GIB


def _gpu() -> dict[str, str]:
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        listing = subprocess.run(query, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return {}
    name, _, driver = listing.partition("\n")[0].rpartition(", ")
    return {"GPU": name, "driver": driver}


def _host() -> dict[str, str]:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return {
        "CPU": model[1] if model else platform.machine(),
        "cores": str(len(os.sched_getaffinity(0))),
        "memory": f"{memory / GIB:.0f} GiB",
        "Linux": platform.release().partition("-")[0],
    }


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return ""


def describe(programs: Path) -> dict[str, str]:
    """Leaves out what the host lacks. The build puts its own versions beside the programs."""
    built: dict[str, str] = json.loads((programs / "versions.json").read_text())
    peers = {
        "Python": platform.python_version(),
        "PyTorch": _version("torch"),
        "NumPy": _version("numpy"),
        "PyArrow": _version("pyarrow"),
    }
    return {name: value for name, value in (_gpu() | _host() | built | peers).items() if value}
