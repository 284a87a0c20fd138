"""The library warpfold::compute, whose header compute.h has the rules. `native/` builds this.

Addresses and streams are integers, and 0 is none. Nothing checks that an address holds what the
plan says. Element types have their short names, such as "f32". A failure raises one of the classes
of `warpfold._errors`, and every call that computes releases the GIL.
"""

from collections.abc import Sequence
from typing import TypeAlias

_Operand: TypeAlias = tuple[str, str, Sequence[int], Sequence[int]]
_Shape: TypeAlias = tuple[int, ...]

has_cuda: bool
"""Whether the build has the CUDA back end."""

class Plan:
    """A checked request. It never changes, so any threads may run it at once."""

    def __init__(
        self,
        ops: Sequence[str],
        operands: Sequence[_Operand],
        *,
        cuda: int | None = None,
        threads: int = 0,
        axes: Sequence[int] | None = None,
        block: int | None = None,
        groups: int | None = None,
        bounds: Sequence[tuple[float | None, float | None]] = (),
        result_dtype: str = "f64",
        nan: str = "propagate",
        ddof: int = 0,
        as_float: bool = False,
        rtol: float = 0.0,
        atol: float = 0.0,
        equal_nan: bool = False,
        q: Sequence[float] = (),
        k: int = 0,
        bins: int = 10,
        range: tuple[float, float] | None = None,
    ) -> None:
        """An operand is a role, an element type, a shape, and strides in elements or none.

        The roles are "a", "b", "keys", "offsets", "filter", "validity" and "initial". `cuda` is a
        GPU's index, or None for the CPU. Keys need `groups`. `bounds` has a least and a greatest
        value for each of the first filters.
        """

    @property
    def results(self) -> list[tuple[str, _Shape]]:
        """The element type and the shape of each operation's output."""

    @property
    def scratch_bytes(self) -> int: ...
    @property
    def can_fault(self) -> bool: ...
    def run(
        self,
        inputs: Sequence[int],
        outputs: Sequence[int],
        stream: int = 0,
        scratch: int = 0,
        fault: int = 0,
        validity: Sequence[int] = (),
    ) -> None:
        """`scratch` holds `scratch_bytes`, and `fault` three int64 that start as zeros.

        With no `fault`, a plan that `can_fault` waits, and raises any. `validity` is empty, or has
        an address or 0 for each output.
        """

    @property
    def word_count(self) -> int: ...
    @property
    def words_scratch_bytes(self) -> int: ...
    def pieces_to_words(
        self, pieces: Sequence[tuple[int, str, int]], words: int, stream: int = 0, scratch: int = 0
    ) -> None:
        """A piece is an address, an element type and a count."""

    def finish_words(
        self,
        words: int,
        outputs: Sequence[int],
        stream: int = 0,
        scratch: int = 0,
        fault: int = 0,
        validity: Sequence[int] = (),
    ) -> None: ...
    def save_state(
        self,
        inputs: Sequence[int],
        global_shape: Sequence[int] | None = None,
        origin: Sequence[int] = (),
        stream: int = 0,
    ) -> bytes:
        """It waits for the stream."""

def merge_states(states: Sequence[bytes], max_bytes: int) -> bytes: ...
def finish_states(
    states: Sequence[bytes], max_bytes: int
) -> list[tuple[str, str, _Shape, bytearray, bytearray]]:
    """For each operation: its name, element type, shape, values and validity."""

class Lease:
    """An array that DLPack has handed over. Its memory lasts as long as this does."""

    def __init__(self, array: object) -> None: ...
    @property
    def address(self) -> int: ...
    @property
    def strides(self) -> tuple[int, ...]:
        """In elements."""

def wait(gpu: int, stream: int = 0) -> None:
    """Returns when the stream has done its work."""
