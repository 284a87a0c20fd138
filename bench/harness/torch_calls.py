"""Times `warpfold.torch` against PyTorch's own calls, and prints the rows as JSON Lines."""

import argparse
import contextlib
import copy
import itertools
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import warpfold.torch as wt
from torch import Tensor

from harness.peers.timing import WrongResultError
from harness.results import Row, rounded

Work = Callable[[], Tensor]
# Each function below takes what its sizes are divided by. It gives our call and PyTorch's.
Pair = tuple[Work, Work]


def large_sum(shrink: int) -> Pair:
    x = torch.rand(2**28 // shrink)
    return lambda: wt.sum(x), lambda: torch.sum(x)


def small_sum(shrink: int) -> Pair:
    x = torch.rand(1024)
    return lambda: wt.sum(x), lambda: torch.sum(x)


def total_norm(shrink: int) -> Pair:
    """The tensors of a transformer with 12 layers of width 1,024, and a vocabulary of 22,000."""
    width = 1024
    layer = [width] * 6 + [3 * width, 4 * width] + [n * width * width for n in (3, 1, 4, 4)]
    sizes = [22_000 * width, 1024 * width, *layer * 12, width, width]
    tensors = [torch.randn(max(size // shrink, 1)) * 0.02 for size in sizes]
    return lambda: wt.get_total_norm(tensors), lambda: torch.nn.utils.get_total_norm(tensors)


def index_add(shrink: int) -> Pair:
    old, rows = torch.randn(2**17 // shrink, 128), torch.randn(2**21 // shrink, 128)
    index = torch.randint(len(old), (len(rows),))
    return lambda: wt.index_add(old, 0, index, rows), lambda: torch.index_add(old, 0, index, rows)


def training_step(shrink: int) -> Pair:
    nodes, width, classes = 2**17 // shrink, 128, 16
    features, labels = torch.randn(nodes, width), torch.randint(classes, (nodes,))
    sources, targets = torch.randint(nodes, (2, 2**21 // shrink))
    degrees = torch.bincount(targets, minlength=nodes).clamp(min=1)[:, None]
    widths = itertools.pairwise([width, width, width, classes])
    model = torch.nn.ModuleList(torch.nn.Linear(*pair) for pair in widths)

    def trainer(context: Callable[[], contextlib.AbstractContextManager[Any]]) -> Work:
        layers = copy.deepcopy(model)
        optimizer = torch.optim.Adam(layers.parameters())

        def step() -> Tensor:
            with context():
                x = features
                for number, layer in enumerate(layers):
                    x = x.relu() if number else x
                    gathered = torch.zeros_like(x).index_add_(
                        0, targets, x.index_select(0, sources)
                    )
                    x = layer(x + gathered / degrees)
                loss: Tensor = torch.nn.functional.cross_entropy(x, labels)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
            return loss.detach()

        return step

    return trainer(wt.exact), trainer(contextlib.nullcontext)


# For each row: its calls, and how often they are timed.
ROWS: dict[str, tuple[Callable[[int], Pair], int]] = {
    "torch.sum": (large_sum, 51),
    "torch.sum.small": (small_sum, 1001),
    "torch.norm": (total_norm, 51),
    "torch.index_add": (index_add, 21),
    "torch.step": (training_step, 15),
}


def measure(row_id: str, device: str, shrink: int) -> Row:
    """The calls take turns. Each is timed from an idle device until a value is on the host."""
    prepare, repeats = ROWS[row_id]
    torch.manual_seed(1)
    with torch.device(device):
        calls = prepare(shrink)
    times: list[list[float]] = [[], []]
    for _ in range(2 + repeats):
        results = []
        for call, own in zip(calls, times, strict=True):
            torch.get_device_module(device).synchronize()
            start = time.perf_counter()
            result = call()
            (result[0, 0] if result.ndim else result).item()
            own.append(time.perf_counter() - start)
            results.append(result)
        if not torch.allclose(*results, rtol=1e-3, atol=1e-3):
            raise WrongResultError(f"the results of {row_id} differ")
    ours, theirs = (rounded(1000 * statistics.median(own[2:])) for own in times)
    return Row(row_id, ours, theirs)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m harness.torch_calls", description=__doc__)
    parser.add_argument("prefixes", nargs="*", metavar="PREFIX", help="run the rows that begin so")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--shrink", type=int, default=1, help="divide the sizes, to try the code")
    options = parser.parse_intermixed_args()
    for row_id in ROWS:
        if row_id.startswith(tuple(options.prefixes or [""])):
            print(measure(row_id, options.device, options.shrink).line(), end="", flush=True)


if __name__ == "__main__":
    main()
