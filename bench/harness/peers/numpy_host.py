"""NumPy's sum, which takes one core."""

from collections.abc import Iterator, Sequence

import numpy as np

from harness.peers.host_sums import measure_sums
from harness.peers.timing import Figure


def measure(ids: Sequence[str]) -> Iterator[Figure]:
    return measure_sums(
        "NumPy",
        ids,
        lambda values, dtype, copies: np.tile(np.array(values, dtype), copies),
        cores=False,
    )
