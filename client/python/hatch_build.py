"""Runs compile_proto.py when the package is built without its extension."""

import subprocess
import sys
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

        folders = [top / "proto", root / "src" / "warpfold"]
        subprocess.run([sys.executable, root / "compile_proto.py", *folders], check=True)
        build_data["artifacts"] += ["_pb.binpb", "_pb.pyi"]
        build_data["extra_metadata"][str(top / "LICENSE")] = "LICENSE"
