"""Runs clang-tidy on C++ and CUDA files, several at once, unless its verdict is already known."""

import argparse
import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tidy_cache import Cache, Verdict

CUDA_SUFFIXES = (".cu", ".cuh")
# The commands are GCC's, and its warnings are the build's business.
QUIET = ["-Wno-unknown-warning-option", "-Wno-error"]
# Exploring paths to the default depth would double the time of the whole run.
SHALLOW = ["-Xclang", "-analyzer-config", "-Xclang", "max-nodes=10000"]
# With -H, clang prints each header that it reads, after a dot for each level of nesting.
HEADER_LINE = re.compile(r"^\.+ (.*)\n", re.MULTILINE)


def tool_version(tool: str) -> str:
    text = subprocess.run([tool, "--version"], capture_output=True, text=True, check=True).stdout
    return "".join(line for line in text.splitlines() if "Host CPU" not in line)


class Tidy:
    def __init__(self, tool: str, build: Path, scratch: Path) -> None:
        # clang cannot read nvcc's commands, so it gets a database without them.
        entries = json.loads((build / "compile_commands.json").read_text(encoding="utf-8"))
        host = [entry for entry in entries if not entry["file"].endswith(".cu")]
        (scratch / "compile_commands.json").write_text(json.dumps(host), encoding="utf-8")
        # clang includes this header, which CUDA 13 no longer has.
        (scratch / "texture_fetch_functions.h").touch()
        self.scratch = scratch
        self.flags: dict[Path, list[str]] = {}
        for entry in host:
            words = [word for word in shlex.split(entry["command"]) if word != "-Werror"]
            self.flags.setdefault(Path(entry["file"]).resolve(), []).extend(words)
        nvcc = shutil.which("nvcc") if len(host) < len(entries) else None
        self.toolkit = Path(nvcc).resolve().parents[1] if nvcc else None
        self.tool = tool
        self.version = tool_version(tool)
        self.cache = Cache({"root": Path.cwd(), "build": build.resolve(), "scratch": scratch})

    def can_read(self, file: Path) -> bool:
        """With no CUDA in the build, the files that it leaves out may need the toolkit."""
        if self.toolkit or file.resolve() in self.flags:
            return True
        return file.suffix == ".h" and "cuda" not in file.parts

    def command(self, file: Path) -> list[str]:
        command = [self.tool, "--quiet", str(file), "--extra-arg=-H"]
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
            f"-I{Path.cwd()}/kernels/include",
            f"-isystem{self.scratch}",
            f"-isystem{self.toolkit}/include/cccl",
        ]

    def key(self, file: Path) -> str:
        flags = self.flags.get(file.resolve(), [])
        if file.suffix == ".h":  # clang borrows the flags of a source that it chooses.
            flags = [word for words in self.flags.values() for word in words]
        settings = [folder / ".clang-tidy" for folder in file.parents]
        texts = [path.read_text(encoding="utf-8") for path in (file, *settings) if path.is_file()]
        return self.cache.key([self.version, *self.command(file), *flags, *texts])

    def verdict(self, file: Path) -> Verdict:
        started = time.time()
        key = self.key(file)
        if known := self.cache.find(key):
            return known
        print(f"checking {file}", flush=True)
        run = subprocess.run(self.command(file), capture_output=True, text=True, check=False)
        verdict = Verdict(run.returncode == 0, run.stdout + HEADER_LINE.sub("", run.stderr))
        # A crash or a missing header may have a cause outside the files that were read.
        if verdict.passed or (run.returncode == 1 and "clang-diagnostic-error" not in run.stdout):
            headers = {Path(name).resolve() for name in HEADER_LINE.findall(run.stderr)}
            self.cache.store(key, verdict, {file.resolve(), *headers}, started)
        return verdict

    def check(self, file: Path) -> bool:
        if not self.can_read(file):
            print(f"{file}: skipped, since this build has no CUDA", flush=True)
            return True
        verdict = self.verdict(file)
        if not verdict.passed:
            print(f"{file}:\n{verdict.output}", flush=True)
        return verdict.passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tool", required=True)
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--jobs", type=int, required=True)
    parser.add_argument("files", type=Path, nargs="+")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(arguments.jobs) as pool:
        tidy = Tidy(arguments.tool, arguments.build, Path(scratch))
        passed = list(pool.map(tidy.check, arguments.files))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
