"""Runs clang-tidy on C++ and CUDA files, several at once."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CUDA_SUFFIXES = (".cu", ".cuh")
# The commands are GCC's, and its warnings are the build's business.
QUIET = ["-Wno-unknown-warning-option", "-Wno-error"]
# Exploring paths to the default depth would double the time of the whole run.
SHALLOW = ["-Xclang", "-analyzer-config", "-Xclang", "max-nodes=10000"]


class Tidy:
    def __init__(self, build: Path, scratch: Path) -> None:
        # clang cannot read nvcc's commands, so it gets a database without them.
        entries = json.loads((build / "compile_commands.json").read_text(encoding="utf-8"))
        host = [entry for entry in entries if not entry["file"].endswith(".cu")]
        (scratch / "compile_commands.json").write_text(json.dumps(host), encoding="utf-8")
        # clang includes this header, which CUDA 13 no longer has.
        (scratch / "texture_fetch_functions.h").touch()
        self.scratch = scratch
        self.built = {Path(entry["file"]).resolve() for entry in host}
        nvcc = shutil.which("nvcc") if len(host) < len(entries) else None
        self.toolkit = Path(nvcc).resolve().parents[1] if nvcc else None

    def can_read(self, file: Path) -> bool:
        """With no CUDA in the build, the files that it leaves out may need the toolkit."""
        if self.toolkit or file.resolve() in self.built:
            return True
        return file.suffix == ".h" and "cuda" not in file.parts

    def command(self, file: Path) -> list[str]:
        command = ["clang-tidy-19", "--quiet", str(file)]
        command += [f"--extra-arg={flag}" for flag in QUIET + SHALLOW]
        if file.parts[0] in ("tests", "bench"):
            command.append("--checks=-clang-analyzer-*")
        if file.suffix not in CUDA_SUFFIXES:
            return [*command, f"-p={self.scratch}"]
        return [
            *command,
            *("--", "-x", "cuda", "--cuda-host-only", "-std=c++20", "-Wno-unknown-cuda-version"),
            f"--cuda-path={self.toolkit}",
            f"-I{Path.cwd()}",
            f"-isystem{self.scratch}",
            f"-isystem{self.toolkit}/include/cccl",
        ]

    def check(self, file: Path) -> bool:
        if not self.can_read(file):
            print(f"{file}: skipped, since this build has no CUDA", flush=True)
            return True
        run = subprocess.run(self.command(file), capture_output=True, text=True, check=False)
        if run.returncode != 0:
            print(f"{file}:\n{run.stdout}{run.stderr}", flush=True)
        return run.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--jobs", type=int, required=True)
    parser.add_argument("files", type=Path, nargs="+")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(arguments.jobs) as pool:
        tidy = Tidy(arguments.build, Path(scratch))
        passed = list(pool.map(tidy.check, arguments.files))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
