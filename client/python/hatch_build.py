"""Compiles the project's proto file when the package is built, so that no copy of it is kept.

The outputs are a descriptor set and type stubs. Unlike generated Python code, a descriptor set
loads with any version of protobuf.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PROTO = "warpfold/v1/reduction.proto"


class ProtoHook(BuildHookInterface):  # type: ignore[type-arg, unused-ignore]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        # An sdist carries the two files that it needs from the top of the repository.
        top = root if (root / "proto").is_dir() else root.parent.parent
        if self.target_name == "sdist":
            for name in (f"proto/{PROTO}", "LICENSE"):
                build_data["force_include"][str(top / name)] = name
            return

        package = root / "src" / "warpfold"
        with tempfile.TemporaryDirectory() as folder:
            protoc = [sys.executable, "-m", "grpc_tools.protoc", f"--proto_path={top / 'proto'}"]
            outputs = [f"--descriptor_set_out={package / '_pb.binpb'}", f"--pyi_out={folder}"]
            subprocess.run([*protoc, *outputs, PROTO], check=True)
            stubs = next(Path(folder).rglob("*.pyi")).read_text("utf-8")
        # protoc leaves the arguments of Mapping out.
        (package / "_pb.pyi").write_text(f"# mypy: allow-any-generics\n{stubs}", "utf-8")
        build_data["artifacts"] += ["_pb.binpb", "_pb.pyi"]
        build_data["extra_metadata"][str(top / "LICENSE")] = "LICENSE"
