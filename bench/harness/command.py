"""Times `warpfold describe` of a checkpoint, against a script with safetensors and PyTorch.

Warpfold's time is that of the whole command. Each run of the script is a new process too, as a
user's would be, but its clock starts after the imports. The checkpoint is written to the folder
for temporary files, and read from the page cache.
"""

import argparse
import json
import math
import multiprocessing
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.peers.timing import REPEATS, WrongResultError, median_ms
from harness.results import Row, rounded

ROW = "cli.describe"
HIDDEN, INNER, VOCABULARY, LAYERS = 2048, 8192, 128_256, 26

Statistics = dict[str, dict[str, float]]


def shapes() -> Iterator[tuple[str, tuple[int, ...]]]:
    """The tensors of a language model with two billion parameters."""
    yield "embed_tokens.weight", (VOCABULARY, HIDDEN)
    for layer in range(LAYERS):
        for name in "qkvo":
            yield f"layers.{layer}.{name}_proj.weight", (HIDDEN, HIDDEN)
        for name in ("gate", "up", "down"):
            yield f"layers.{layer}.{name}_proj.weight", (INNER, HIDDEN)
        for name in ("input", "post_attention"):
            yield f"layers.{layer}.{name}_norm.weight", (HIDDEN,)


def write_checkpoint(path: Path, device: str) -> None:
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(1)
    tensors = {
        name: (0.02 * torch.randn(shape, device=device)).bfloat16().cpu()
        for name, shape in shapes()
    }
    save_file(tensors, path)


def script(path: Path, device: str) -> tuple[float, Statistics]:
    """What `describe` gives, as its users would compute it, and the milliseconds that it took."""
    import torch
    from safetensors import safe_open

    start = time.perf_counter()
    found = {}
    with safe_open(path, "pt", device=device) as file:
        for name in file.keys():  # noqa: SIM118 - it is no dictionary
            x = file.get_tensor(name).float()
            found[name] = {
                "nan_count": x.isnan().sum().item(),
                "inf_count": x.isinf().sum().item(),
                "count_nonzero": torch.count_nonzero(x).item(),
                "min": x.min().item(),
                "max": x.max().item(),
                "mean": x.mean().item(),
                "std": x.std(correction=0).item(),
                "l2": x.norm().item(),
            }
    return 1000 * (time.perf_counter() - start), found


def agrees(output: str, expected: Statistics) -> bool:
    arrays: list[dict[str, Any]] = json.loads(output)["arrays"]
    return {array["name"] for array in arrays} == set(expected) and all(
        math.isclose(array["results"][key], value, rel_tol=1e-4, abs_tol=1e-7)
        for array in arrays
        for key, value in expected[array["name"]].items()
    )


def measure(program: Path, path: Path, device: str) -> Row:
    # The children of this server have PyTorch imported, and have yet to touch the GPU.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "safetensors.torch"])

    def in_new_process(function: Any) -> Any:
        with context.Pool(1) as pool:
            return pool.apply(function, (path, device))

    in_new_process(write_checkpoint)
    runs = [in_new_process(script) for _ in range(REPEATS)]
    # The command runs as it does for a user who has set nothing.
    environment = {key: value for key, value in os.environ.items() if "WARPFOLD_" not in key}
    command = [str(program), "describe", str(path), "--json"]
    ms = median_ms(
        ROW,
        lambda: subprocess.check_output(command, env=environment, text=True),
        lambda output: agrees(output, runs[0][1]),
    )
    return Row(ROW, rounded(ms), rounded(statistics.median(ms for ms, _ in runs)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the warpfold command")
    parser.add_argument("--device", default="cuda", help="of the script (default: cuda)")
    parser.add_argument("--keep", type=Path, metavar="FILE", help="write the checkpoint here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = arguments.keep or Path(folder, "model.safetensors")
        try:
            print(measure(arguments.program, path, arguments.device).line(), end="")
        except WrongResultError as error:
            parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()
