"""Other libraries at the same work as Warpfold's rows.

A peer is a module whose `measure(ids)` yields figures for those of the rows that it can do. It
runs in a process of its own, so that its threads and its GPU memory end with it.
"""

import importlib
import multiprocessing
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from importlib.util import find_spec

from harness import catalog
from harness.peers.host_sums import work_of
from harness.peers.timing import Figure, UnavailableError
from harness.results import size_of

__all__ = ["PEERS", "Peer", "UnavailableError", "require"]


def require(package: str) -> None:
    if find_spec(package) is None:
        raise UnavailableError(f"{sys.executable} has no package '{package}'")


def _measure(module: str, ids: Sequence[str]) -> list[Figure]:
    return list(importlib.import_module(f"{__name__}.{module}").measure(ids))


@dataclass(frozen=True)
class Peer:
    title: str
    module: str
    package: str
    serves: Callable[[str], bool]  # Whether a row is worth starting it for.

    def measure(self, ids: Sequence[str]) -> list[Figure]:
        require(self.package)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(_measure, self.module, ids).result()


def _on_gpu(row_id: str) -> bool:
    return catalog.entry(row_id).section in ("whole", "axes", "keys") and size_of(row_id) is None


PEERS = (
    Peer("NumPy", "numpy_host", "numpy", lambda row_id: work_of(row_id, cores=False) is not None),
    Peer(
        "PyTorch on all cores",
        "torch_host",
        "torch",
        lambda row_id: work_of(row_id, cores=True) is not None,
    ),
    Peer("PyTorch on the GPU", "torch_gpu", "torch", _on_gpu),
    Peer("Arrow Flight", "flight", "pyarrow", lambda row_id: row_id.startswith("stream.")),
)
