"""The operators of PyTorch that `exact()` replaces, and what takes the place of each.

A replacement gets the operator's arguments once autograd and autocast have dealt with them. It
returns NotImplemented to leave a call to PyTorch.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from warpfold.torch import _reductions as reductions
from warpfold.torch._groups import by_keys, sizes
from warpfold.torch._indexing import Scatter, bounded, elements, slices, subscripts
from warpfold.torch._operators import Dim
from warpfold.torch._runs import RESULT_TYPES, TYPES
from warpfold.torch._scatters import bincount, scatter_in_place, scattered
from warpfold.torch._segments import segment_reduce

aten = torch.ops.aten
Replacement = Callable[..., Any]

REPLACEMENTS: dict[Any, Replacement] = {}


def _replaces(*operators: Any) -> Callable[[Replacement], Replacement]:
    def enter(replacement: Replacement) -> Replacement:
        for each in operators:
            REPLACEMENTS[each] = functools.partial(_call, replacement)
        return replacement

    return enter


def _call(replacement: Replacement, *args: Any, **kwargs: Any) -> Any:
    for x in (*args, *kwargs.values()):
        if isinstance(x, Tensor) and not _readable(x):
            return NotImplemented
    out = kwargs.pop("out", None)
    if out is None:
        return replacement(*args, **kwargs)
    if not out.is_floating_point():
        return NotImplemented
    if replacement in (_sum, _nansum, _mean) and kwargs.get("dtype") is None:
        kwargs["dtype"] = out.dtype
    result = replacement(*args, **kwargs)
    return result if result is NotImplemented else out.resize_(result.shape).copy_(result)


def _readable(x: Tensor) -> bool:
    dense = x.layout == torch.strided and not x.is_nested
    return dense and x.dtype in TYPES and (x.is_cuda or x.is_cpu)


def _floats(x: Tensor, dtype: torch.dtype | None = None) -> bool:
    return (dtype or x.dtype) in RESULT_TYPES


@_replaces(aten.sum.default, aten.sum.dim_IntList, aten.sum.IntList_out)
def _sum(x: Tensor, dim: Dim = None, keepdim: bool = False, dtype: Any = None) -> Any:
    return reductions.sum(x, dim, keepdim, dtype=dtype) if _floats(x, dtype) else NotImplemented


@_replaces(aten.nansum.default, aten.nansum.out)
def _nansum(x: Tensor, dim: Dim = None, keepdim: bool = False, dtype: Any = None) -> Any:
    return _sum(x.masked_fill(x.isnan(), 0), dim, keepdim, dtype)


@_replaces(aten.mean.default, aten.mean.dim, aten.mean.out, aten.mean.dtype_out)
def _mean(x: Tensor, dim: Dim = None, keepdim: bool = False, dtype: Any = None) -> Any:
    return reductions.mean(x, dim, keepdim, dtype=dtype) if _floats(x, dtype) else NotImplemented


def _spread(
    function: Replacement,
    with_mean: bool,
    x: Tensor,
    dim: Dim = None,
    correction: float | None = None,
    keepdim: bool = False,
) -> Any:
    if not _floats(x) or not reductions.is_whole(correction):
        return NotImplemented
    spread = function(x, dim, keepdim=keepdim, correction=correction)
    return (spread, reductions.mean(x, dim, keepdim)) if with_mean else spread


for _function, _alone, _paired in (
    (reductions.var, aten.var, aten.var_mean),
    (reductions.std, aten.std, aten.std_mean),
):
    _replaces(_alone.correction, _alone.correction_out)(
        functools.partial(_spread, _function, False)
    )
    _replaces(_paired.correction)(functools.partial(_spread, _function, True))


@_replaces(aten.linalg_vector_norm.default, aten.linalg_vector_norm.out)
@_replaces(aten.norm.Scalar, aten.norm.ScalarOpt_dim)
@_replaces(aten.norm.ScalarOpt_dtype, aten.norm.ScalarOpt_dim_dtype)
def _norm(
    x: Tensor, ord: float | None = 2, dim: Dim = None, keepdim: bool = False, dtype: Any = None
) -> Any:
    ord = 2 if ord is None else ord
    if not (_floats(x) and _floats(x, dtype)) or math.isinf(ord) or x.numel() == 0:
        return NotImplemented
    return reductions.vector_norm(x, ord, dim, keepdim, dtype=dtype)


@_replaces(aten._foreach_norm.Scalar)
def _each_norm(tensors: Sequence[Tensor], ord: float = 2, dtype: Any = None) -> Any:
    return [
        torch.linalg.vector_norm(x, ord, dtype=dtype)
        if (norm := _call(_norm, x, ord, dtype=dtype)) is NotImplemented
        else norm
        for x in tensors
    ]


@_replaces(aten.logsumexp.default, aten.logsumexp.out)
def _logsumexp(x: Tensor, dim: Dim, keepdim: bool = False) -> Any:
    return reductions.logsumexp(x, dim, keepdim) if _floats(x) else NotImplemented


@_replaces(aten.bincount.default)
def _bincount(x: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Any:
    if weights is None or x.numel() == 0:
        return NotImplemented
    return bincount(x, weights, minlength)


@_replaces(aten.segment_reduce.default)
def _segment_reduce(data: Tensor, reduce: str, **options: Any) -> Any:
    return segment_reduce(data, reduce, **options) if _floats(data) else NotImplemented


@_replaces(aten.embedding_dense_backward.default)
def _embedding_gradient(
    grad: Tensor, indices: Tensor, count: int, padding_idx: int, by_frequency: bool
) -> Any:
    if not _floats(grad):
        return NotImplemented
    keys = indices.flatten()
    rows = grad.reshape(len(keys), grad.shape[-1])
    result = by_keys("mean" if by_frequency else "sum", rows, keys, count)
    if by_frequency:
        result.masked_fill_(sizes(keys, count) == 0, 0)
    if padding_idx >= 0:
        result[padding_idx].zero_()
    return result


# Each of the functions below describes a scatter, with the options of `scattered`.
Described = tuple[Scatter, dict[str, Any]] | None


def _scatters(
    copying: Sequence[Any], in_place: Sequence[Any], keeps_strides: bool = False
) -> Callable[[Any], Any]:
    def enter(describe: Callable[..., Described]) -> Any:
        def copy(x: Tensor, *args: Any, **kwargs: Any) -> Any:
            if keeps_strides and not x.is_contiguous():
                return change(x.clone(), *args, **kwargs)
            found = describe(x, *args, **kwargs) if _floats(x) else None
            return scattered(found[0], **found[1]).view(x.shape) if found else NotImplemented

        def change(x: Tensor, *args: Any, **kwargs: Any) -> Any:
            overlaps = any(size > 1 and x.stride(i) == 0 for i, size in enumerate(x.shape))
            found = describe(x, *args, **kwargs) if _floats(x) and not overlaps else None
            if found:
                scatter_in_place(found[0], **found[1])
            return x if found else NotImplemented

        _replaces(*copying)(copy)
        _replaces(*in_place)(change)
        return describe

    return enter


@_scatters([aten.index_add.default, aten.index_add.out], [aten.index_add_.default])
def _index_add(x: Tensor, dim: int, index: Tensor, source: Tensor, alpha: float = 1) -> Described:
    return slices(x, dim, index, source), {"alpha": alpha}


@_scatters([aten.index_reduce.default, aten.index_reduce.out], [aten.index_reduce_.default])
def _index_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, include_self: bool = True
) -> Described:
    return slices(x, dim, index, source), {"reduce": reduce, "include_self": include_self}


@_scatters([aten.scatter_add.default, aten.scatter_add.out], [aten.scatter_add_.default])
@_scatters([aten.scatter_reduce.two, aten.scatter_reduce.two_out], [aten.scatter_reduce_.two])
@_scatters([aten.scatter.reduce, aten.scatter.reduce_out], [aten.scatter_.reduce])
def _scatter_reduce(
    x: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str = "sum", include_self: bool = True
) -> Described:
    if index.numel() == 0:
        return None
    reduce = {"add": "sum", "multiply": "prod", "max": "amax", "min": "amin"}.get(reduce, reduce)
    return elements(x, dim, index, src), {"reduce": reduce, "include_self": include_self}


@_scatters(
    [aten.index_put.default, aten._unsafe_index_put.default],
    [aten.index_put_.default, aten._index_put_impl_.default],
    keeps_strides=True,
)
def _index_put(
    x: Tensor,
    indices: Sequence[Tensor | None],
    values: Tensor,
    accumulate: bool = False,
    unsafe: bool = False,
) -> Described:
    given = [index for index in indices if index is not None]
    # Masks alone name no place twice, and one addition rounds once.
    if not accumulate or all(index.dtype in (torch.bool, torch.uint8) for index in given):
        return None
    return subscripts(x, indices, values), {}


@_scatters([aten.put.default], [aten.put_.default], keeps_strides=True)
def _put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Described:
    if not accumulate or index.numel() != source.numel() or source.dtype != x.dtype:
        return None
    if not x.device == index.device == source.device or index.dtype != torch.int64:
        return None
    target = torch.atleast_1d(x)
    keys = bounded(index.flatten(), x.numel(), True)
    return Scatter(target, [*range(target.ndim)], target.ndim, keys, source.reshape(-1, 1)), {}
