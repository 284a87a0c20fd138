"""The client of Warpfold, a gRPC service for exact array reductions on the GPU.

Start with `Client`. For data that outgrows one machine, see `warpfold.dask`.
"""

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
from warpfold._service.client import Client, ServerInfo
from warpfold._service.connection import ConnectionOptions, Retry, Tls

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
