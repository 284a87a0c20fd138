"""Starts servers for the tests, each on a private socket or a free loopback port."""

import contextlib
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[3]
PROGRAM = os.environ.get("WARPFOLD_SERVER_PROGRAM") or REPOSITORY / "build/bin/warpfold-server"
BACKEND = os.environ.get("WARPFOLD_BACKEND") or (
    "cuda" if os.environ.get("WARPFOLD_REQUIRE_GPU") == "1" else "auto"
)


@dataclass
class Server:
    address: str
    process: subprocess.Popen
    root: Path


@contextlib.contextmanager
def serving(*flags, tcp=False, memory_mib=2048, store_mib=256):
    """Its data root is `root`. It stops when its standard input closes, also if the tests crash."""
    with tempfile.TemporaryDirectory(prefix="warpfold-") as folder:
        root = Path(folder, "data")
        root.mkdir()
        command = [PROGRAM, "--listen", "127.0.0.1:0" if tcp else f"unix:{folder}/socket"]
        command += ["--backend", BACKEND, "--memory-mib", memory_mib, "--store-mib", store_mib]
        command += ["--data-root", root]
        command += ["--log-level", "warn", "--parent-fd", 0, "--ready-fd", 1, *flags]
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("WARPFOLD_")}
        with subprocess.Popen(
            map(str, command), stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=inherited
        ) as process:
            address = process.stdout.readline().decode().strip()
            assert address, f"the server did not start: exit status {process.wait()}"
            yield Server(address, process, root)
