"""Checks the metadata that a caller adds to its calls. No error shows a value: it may be secret."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

from warpfold._errors import InvalidArgumentError
from warpfold._reductions.inputs import Metadata

Headers: TypeAlias = tuple[tuple[str, str | bytes], ...]
SharedMetadata: TypeAlias = Metadata | Callable[[], Metadata | None]

# A server takes 8 KiB of headers. This leaves room for the longest token and for gRPC's own.
_MOST_BYTES = 3072
# What HTTP/2 counts for a header beside its text.
_ENTRY_BYTES = 32
# gRPC writes or interprets these itself, or HTTP/2 forbids them.
_RESERVED_KEYS = re.compile(
    "grpc-.*|connection|content-length|content-type|grpclb_client_stats|host|keep-alive"
    "|lb-cost-bin|proxy-connection|te|transfer-encoding|upgrade|user-agent"
)


def headers_of(shared: SharedMetadata | None, own: Metadata | None = None) -> Headers:
    """What one call carries. Where both have a key, the call's own value replaces the client's."""
    if shared is None and own is None:
        return ()
    first, last = _pairs(shared() if callable(shared) else shared), _pairs(own)
    replaced = {key for key, _ in last}
    headers = (*(pair for pair in first if pair[0] not in replaced), *last)
    size = sum(_ENTRY_BYTES + len(key) + _wire_bytes(value) for key, value in headers)
    if size > _MOST_BYTES:
        raise InvalidArgumentError(
            f"the metadata takes {size} bytes, but a call may carry {_MOST_BYTES}"
        )
    return headers


def settled(shared: SharedMetadata | None) -> SharedMetadata | None:
    """A checked copy, unless it is a function, whose results are checked at each call."""
    return shared if shared is None or callable(shared) else headers_of(shared)


def _pairs(metadata: object) -> Headers:
    if metadata is None:
        return ()
    items = metadata.items() if isinstance(metadata, Mapping) else metadata
    pairs: list[Any] = list(items) if isinstance(items, Iterable) else [items]
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise InvalidArgumentError("metadata must be a mapping, or pairs of a key and a value")
    return tuple((_key(key), _value(key, value)) for key, value in pairs)


def _key(key: object) -> str:
    if not isinstance(key, str) or not re.fullmatch("[a-z0-9_.-]+", key):
        raise InvalidArgumentError(
            f"the metadata key {key!r} must be lower-case letters, digits, '-', '_' and '.'"
        )
    if key == "authorization":
        raise InvalidArgumentError(
            "the metadata key 'authorization' is reserved; set the client's token instead"
        )
    if _RESERVED_KEYS.fullmatch(key):
        raise InvalidArgumentError(f"the metadata key {key!r} is reserved by gRPC or HTTP/2")
    return key


def _value(key: str, value: object) -> str | bytes:
    binary = key.endswith("-bin")
    if not isinstance(value, str | bytes) or isinstance(value, bytes) != binary:
        raise InvalidArgumentError(
            f"the metadata value of {key!r} must be {'bytes' if binary else 'str'}, not "
            f"{type(value).__name__}"
        )
    if isinstance(value, str) and not re.fullmatch("(?! )[ -~]*(?<! )", value):
        raise InvalidArgumentError(
            f"the metadata value of {key!r} must be printable ASCII with no space at either end; "
            "other bytes need a key that ends in '-bin'"
        )
    return value


def _wire_bytes(value: str | bytes) -> int:
    """Binary values travel in base 64."""
    return len(value) if isinstance(value, str) else (len(value) + 2) // 3 * 4
