"""Trains a small graph network twice, with its edges shuffled differently, and compares the bits.

The model is plain PyTorch. Under `warpfold.torch.exact()` the two runs agree, and without it they
do not. It uses a GPU if there is one:

    python examples/python/graph_network.py
"""

import contextlib
from collections.abc import Callable
from typing import Any

import torch
import warpfold.torch
from torch import Tensor

NODES, EDGES, FEATURES, CLASSES, STEPS = 500, 10_000, 32, 4, 5

Context = Callable[[], contextlib.AbstractContextManager[Any]]


def aggregate(features: Tensor, edges: Tensor) -> Tensor:
    """Each node gets the sum of its neighbours' features."""
    sources, targets = edges
    return torch.zeros_like(features).index_add_(0, targets, features[sources])


def train(device: str, shuffle: int) -> tuple[Tensor, Tensor]:
    """Returns the last aggregation, and the trained weights."""
    torch.manual_seed(0)
    features = torch.randn(NODES, FEATURES).to(device)
    labels = torch.randint(CLASSES, (NODES,)).to(device)
    edges = torch.randint(NODES, (2, EDGES))
    first = torch.nn.Linear(FEATURES, FEATURES).to(device)
    second = torch.nn.Linear(FEATURES, CLASSES).to(device)
    parameters = [*first.parameters(), *second.parameters()]
    optimizer = torch.optim.Adam(parameters, lr=0.01)

    torch.manual_seed(shuffle)
    edges = edges[:, torch.randperm(EDGES)].to(device)
    for _ in range(STEPS):
        gathered = aggregate(first(aggregate(features, edges)).relu(), edges)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(second(gathered), labels).backward()
        optimizer.step()
    return gathered, torch.nn.utils.parameters_to_vector(parameters)


def differences(device: str, context: Context) -> tuple[int, int]:
    """How many values of the aggregation, and how many weights, differ between two runs."""
    with context():
        one, other = train(device, shuffle=1), train(device, shuffle=2)
    return int((one[0] != other[0]).sum()), int((one[1] != other[1]).sum())


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    contexts: dict[str, Context] = {
        "PyTorch": contextlib.nullcontext,
        "exact()": warpfold.torch.exact,
    }
    for name, context in contexts.items():
        values, weights = differences(device, context)
        print(f"{name} on {device}: {values} aggregated values and {weights} weights differ")


if __name__ == "__main__":
    main()
