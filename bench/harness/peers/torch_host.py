"""PyTorch's sum on all of the host's cores."""

import os
from collections.abc import Iterator, Sequence

import torch

from harness.peers.host_sums import measure_sums
from harness.peers.timing import Figure


def measure(ids: Sequence[str]) -> Iterator[Figure]:
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    return measure_sums(
        "PyTorch on all cores",
        ids,
        lambda values, dtype, copies: torch.tensor(values).to(getattr(torch, dtype)).repeat(copies),
        cores=True,
    )
