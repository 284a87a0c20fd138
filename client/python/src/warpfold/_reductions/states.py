"""Checks the arguments that concern partial states."""

from collections.abc import Iterable, Sequence
from typing import Any

from warpfold._errors import InvalidArgumentError
from warpfold._reductions.inputs import as_int64


def check_place(
    global_shape: Sequence[int] | None, origin: Sequence[int]
) -> tuple[list[int] | None, list[int]]:
    whole = None if global_shape is None else _integers("global_shape", global_shape)
    return whole, _integers("origin", origin)


def _integers(name: str, numbers: Sequence[int]) -> list[int]:
    try:
        return [as_int64(number) for number in numbers]
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError(f"bad {name}: {error}") from None


def listed(states: Iterable[bytes]) -> list[bytes]:
    """One state may stand for a list of it."""
    given: list[Any] = (
        [states] if isinstance(states, bytes | bytearray | memoryview) else list(states)
    )
    found = []
    for number, state in enumerate(given, start=1):
        try:
            found.append(state if isinstance(state, bytes) else memoryview(state).tobytes())
        except TypeError:
            raise InvalidArgumentError(
                f"state {number} is a {type(state).__name__}, but must be bytes"
            ) from None
        if not found[-1]:  # Laid end to end, it would vanish.
            raise InvalidArgumentError(f"state {number} is empty")
    return found
