"""PyTorch's reductions and scatters, with each result the exact value rounded once.

The functions have PyTorch's signatures and result types. `exact()` gives them to a model that does
not name them. docs/pytorch.md is the guide.
"""

from warpfold.torch._exact import exact
from warpfold.torch._quantile import quantile
from warpfold.torch._ranks import all_reduce, clip_grad_norm_, get_total_norm
from warpfold.torch._reductions import logsumexp, mean, std, sum, var, vector_norm
from warpfold.torch._runs import BadIndexError
from warpfold.torch._scatters import bincount, index_add, scatter_add, scatter_reduce
from warpfold.torch._segments import segment_reduce

__all__ = [
    "BadIndexError",
    "all_reduce",
    "bincount",
    "clip_grad_norm_",
    "exact",
    "get_total_norm",
    "index_add",
    "logsumexp",
    "mean",
    "quantile",
    "scatter_add",
    "scatter_reduce",
    "segment_reduce",
    "std",
    "sum",
    "var",
    "vector_norm",
]
