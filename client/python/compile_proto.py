"""Usage: compile_proto.py PROTO_FOLDER PACKAGE_FOLDER

Compiles the project's proto file when the package is built, so that no copy of it is kept. The
outputs are a descriptor set and type stubs. Unlike generated Python code, a descriptor set loads
with any version of protobuf.
"""

import subprocess
import sys
import tempfile
from pathlib import Path


def main(protos: Path, package: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"--proto_path={protos}"]
        outputs = [f"--descriptor_set_out={package / '_pb.binpb'}", f"--pyi_out={folder}"]
        subprocess.run([*protoc, *outputs, "warpfold/v1/reduction.proto"], check=True)
        stubs = next(Path(folder).rglob("*.pyi")).read_text("utf-8")
    # protoc leaves the arguments of Mapping out.
    (package / "_pb.pyi").write_text(f"# mypy: allow-any-generics\n{stubs}", "utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
