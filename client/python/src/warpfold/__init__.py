"""Exact array reductions, on the GPU or the CPU.

`sum`, `reduce` and the other functions work in this process, where an array lies. `Client` has
them all as methods that call a server. For data that outgrows one machine, see `warpfold.dask`.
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
from warpfold._process.functions import HERE as _HERE
from warpfold._reductions.inputs import File, Input, Metadata, Resident
from warpfold._reductions.keywords import Between, CallOptions, Operation, ReduceOptions, Request
from warpfold._reductions.operations import Histogram, TopK
from warpfold._reductions.results import Execution, Results, Value

reduce = _HERE.reduce
partial = _HERE.partial
merge = _HERE.merge
merge_partial = _HERE.merge_partial

count = _HERE.count
nan_count = _HERE.nan_count
inf_count = _HERE.inf_count
count_nonzero = _HERE.count_nonzero
any = _HERE.any
all = _HERE.all
any_zero = _HERE.any_zero
sum = _HERE.sum
prod = _HERE.prod
mean = _HERE.mean
var = _HERE.var
std = _HERE.std
sumsq = _HERE.sumsq
l1 = _HERE.l1
l2 = _HERE.l2
absmax = _HERE.absmax
min = _HERE.min
max = _HERE.max
argmin = _HERE.argmin
argmax = _HERE.argmax
logsumexp = _HERE.logsumexp
median = _HERE.median
quantile = _HERE.quantile
histogram = _HERE.histogram
topk = _HERE.topk
dot = _HERE.dot
weighted_mean = _HERE.weighted_mean
sse = _HERE.sse
mse = _HERE.mse
rmse = _HERE.rmse
mae = _HERE.mae
max_abs_diff = _HERE.max_abs_diff
argmax_abs_diff = _HERE.argmax_abs_diff
cosine = _HERE.cosine
cov = _HERE.cov
corr = _HERE.corr
mismatches = _HERE.mismatches

# These load gRPC, which a program that calls no server does without.
_LAZY = {
    "Client": "client",
    "ServerInfo": "client",
    "ConnectionOptions": "connection",
    "Retry": "connection",
    "Tls": "connection",
    "ParquetFile": "tables",
    "TableInfo": "tables",
}

if TYPE_CHECKING:
    from warpfold._service.client import Client, ServerInfo
    from warpfold._service.connection import ConnectionOptions, Retry, Tls
    from warpfold._service.tables import ParquetFile, TableInfo
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'warpfold' has no attribute {name!r}")
        return getattr(importlib.import_module(f"warpfold._service.{_LAZY[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *_LAZY]


# It leaves out the functions, so that `import *` hides no builtin.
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
    "Metadata",
    "NotFoundError",
    "Operation",
    "OutOfRangeError",
    "ParquetFile",
    "ReduceOptions",
    "Request",
    "Resident",
    "ResourceExhaustedError",
    "Results",
    "Retry",
    "ServerInfo",
    "TableInfo",
    "Tls",
    "TopK",
    "UnavailableError",
    "Value",
]
