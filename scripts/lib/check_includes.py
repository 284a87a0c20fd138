"""Checks that the includes of the given C++ files follow the architecture's arrows.

docs/architecture.md has the picture.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

RPC = ("grpc/", "grpcpp/", "google/protobuf/", "warpfold/v1/")
CUDA = ("cuda", "cub/", "thrust/", "cooperative_groups", "nvtx3/")
TESTING = ("gtest/", "gmock/")
PUBLIC = ("warpfold/",)
# Only these headers are restricted; anyone may use the standard library, Abseil and the like.
PROJECT = ("bench/", "client/", "examples/", "kernels/", "server/", "tests/")
RESTRICTED = RPC + CUDA + TESTING + PUBLIC + PROJECT

# Each of these layers may include those before it. None names a back end.
LAYERS = ("types", "exact", "reducers", "backend", "plan", "order", "partial", "table")
TYPES = ("kernels/types/", "warpfold/types.h", "warpfold/operations.h", "warpfold/fault.h")


def up_to(layer: str) -> tuple[str, ...]:
    return (*TYPES, *(f"kernels/{name}/" for name in LAYERS[: LAYERS.index(layer) + 1]))


KERNELS = up_to("table")
SERVER_COMMON = ("server/heap.h", "server/log.h", "server/version.h")
# What the files under each path may include. The first match counts.
ALLOWED = {
    "kernels/include/": TYPES[1:],
    "kernels/plan/reduction.cc": up_to("order"),  # It chooses among the kinds of reduction.
    **{f"kernels/{layer}/": up_to(layer) for layer in LAYERS},
    "kernels/cpu/": (*up_to("backend"), "kernels/cpu/"),
    "kernels/cuda/": (*up_to("backend"), "kernels/cuda/", *CUDA),
    "kernels/compute/": ("kernels/", *TYPES, "warpfold/compute.h"),
    "server/engine/": (*KERNELS, "server/engine/", *SERVER_COMMON),
    "server/rpc/": (*KERNELS, "server/engine/", "server/rpc/", *SERVER_COMMON, *RPC),
    "server/main.cc": ("kernels/", "server/", *RPC),
    "server/preload.cc": (*KERNELS, "server/", "client/formats/"),
    "server/": (*KERNELS, "server/", *RPC),
    "client/include/": PUBLIC,
    "client/src/": ("client/src/", *TYPES, *PUBLIC, *RPC),
    "client/formats/": ("client/formats/", "client/src/", *TYPES, *PUBLIC),
    "client/python/native/arrays.cc": ("client/python/", "kernels/"),  # It waits for a stream.
    "client/python/": ("client/python/", *TYPES, "warpfold/compute.h"),
    "client/cli/": ("client/", *TYPES, *PUBLIC),
    "examples/": ("examples/", *PUBLIC, *RPC, *CUDA),
}


def is_allowed(path: str, header: str) -> bool:
    if ".." in header.split("/"):
        return False
    # nvcc is slow on these, and cannot read every version of them.
    if path.endswith((".cu", ".cuh")) and header.startswith(RPC + TESTING):
        return False
    allowed = next((value for key, value in ALLOWED.items() if path.startswith(key)), RESTRICTED)
    if header.startswith(RPC):  # The wire API's headers share a folder name with the client's.
        return set(RPC) <= set(allowed)
    return header.startswith(allowed) or not header.startswith(RESTRICTED)


def faults(path: str) -> Iterator[str]:
    for number, line in enumerate(Path(path).read_text(encoding="utf-8").splitlines(), start=1):
        match = re.match(r'\s*#\s*include\s*[<"]([^>"]+)', line)
        if match and not is_allowed(path, match[1]):
            yield f"{path}:{number}: this layer may not include {match[1]}"


def main() -> int:
    found = [fault for path in sys.argv[1:] for fault in faults(path)]
    for fault in found:
        print(fault, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
