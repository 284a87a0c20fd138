"""The client of Warpfold, a gRPC service for exact array reductions on the GPU.

Start with `Client`. For data that outgrows one machine, see `warpfold.dask`.
"""

import importlib
from typing import TYPE_CHECKING

from warpfold._errors import (
    AccessError,
    DeadlineError,
    Error,
    InvalidArgumentError,
    NotFoundError,
    OutOfRangeError,
    ResourceExhaustedError,
    UnavailableError,
)
from warpfold._reductions.inputs import File, Input, Resident
from warpfold._reductions.keywords import Between, CallOptions, Operation, ReduceOptions, Request
from warpfold._reductions.operations import Histogram, TopK
from warpfold._reductions.results import Execution, Results, Value

# These load gRPC, which a program that calls no server does without.
_LAZY = {
    "Client": "client",
    "ServerInfo": "client",
    "ConnectionOptions": "connection",
    "Retry": "connection",
    "Tls": "connection",
}

if TYPE_CHECKING:
    from warpfold._service.client import Client, ServerInfo
    from warpfold._service.connection import ConnectionOptions, Retry, Tls
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'warpfold' has no attribute {name!r}")
        return getattr(importlib.import_module(f"warpfold._service.{_LAZY[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *_LAZY]


__all__ = [
    "AccessError",
    "Between",
    "CallOptions",
    "Client",
    "ConnectionOptions",
    "DeadlineError",
    "Error",
    "Execution",
    "File",
    "Histogram",
    "Input",
    "InvalidArgumentError",
    "NotFoundError",
    "Operation",
    "OutOfRangeError",
    "ReduceOptions",
    "Request",
    "Resident",
    "ResourceExhaustedError",
    "Results",
    "Retry",
    "ServerInfo",
    "Tls",
    "TopK",
    "UnavailableError",
    "Value",
]
