"""Chooses a server for a task, on whichever machine the task runs."""

import functools
import socket
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from warpfold._errors import UnavailableError
from warpfold._service.client import Client
from warpfold._service.connection import ConnectionOptions, default_address, host_of, is_local

T = TypeVar("T")


@dataclass(frozen=True)
class Servers:
    """Addresses and how to connect to them. Unlike a client, it can be sent to another process."""

    addresses: tuple[str, ...]
    options: ConnectionOptions = field(repr=False)  # Dask shows the repr of each task.

    def ranked(self, turn: int) -> list[str]:
        """Those on this machine first. Among equals, each turn starts with the next."""
        near = [address for address in self.addresses if _is_near(address)]
        far = [address for address in self.addresses if address not in near]
        return [each[(turn + i) % len(each)] for each in (near, far) for i in range(len(each))]

    def run(self, turn: int, work: Callable[[Client], T]) -> T:
        """Runs `work` on the first server that is available."""
        *first, last = self.ranked(turn) or [default_address()]
        options = tuple(self.options.items())
        for address in first:
            try:
                return work(_client(address, options))
            except UnavailableError:
                continue
        return work(_client(last, options))


@functools.lru_cache(maxsize=256)
def _client(address: str, options: tuple[tuple[str, Any], ...]) -> Client:
    return Client(address, **dict(options))


@functools.lru_cache(maxsize=1024)
def _is_near(address: str) -> bool:
    if is_local(address):
        return True
    try:
        family, *_, place = socket.getaddrinfo(host_of(address), 0, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.bind(place)  # Only an address of this machine can be bound.
    except OSError:
        return False
    return True
