"""The primitive behind every scatter: it reduces the rows of a matrix by keys or by offsets."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from warpfold.torch._indexing import bounded
from warpfold.torch._operators import plain, primitive, unobserved
from warpfold.torch._runs import BadIndexError, run

OPS = {"sum": "sum", "mean": "mean", "prod": "prod", "amax": "max", "amin": "min"}
"""The operations, by their names in `scatter_reduce`."""


# The library's limits for a run with initial values.
_MOST_ROWS, _MOST_RESULTS = 2**30, 2**31


def by_keys(
    op: str,
    rows: Tensor,
    keys: Tensor,
    groups: int,
    initial: Tensor | None = None,
    *,
    alpha: float = 1.0,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """`initial` is one more row for each group, and `alpha` scales the other rows of a sum."""
    direct = unobserved() and plain(rows) and (initial is None or plain(initial)) and plain(keys)
    reduce = _by_keys_kernel if direct else _by_keys
    result: Tensor = reduce(rows, keys, initial, op, groups, alpha, dtype or rows.dtype)
    return result


def by_offsets(op: str, rows: Tensor, offsets: Tensor) -> Tensor:
    reduce = _by_offsets_kernel if unobserved() and plain(rows) and plain(offsets) else _by_offsets
    result: Tensor = reduce(rows, offsets, op)
    return result


def sizes(keys: Tensor, groups: int) -> Tensor:
    """How many rows each group has, as a column."""
    ones = keys.new_ones((), dtype=torch.int64).expand(keys.shape)
    return ones.new_zeros(groups).index_add(0, keys, ones)[:, None]


def keys_of(offsets: Tensor, rows: int) -> Tensor:
    """Each row's segment plus one. So the rows before and after all segments have groups too."""
    return torch.searchsorted(offsets, torch.arange(rows, device=offsets.device), right=True)


def are_few(keys: Tensor, groups: int) -> bool:
    """Whether so many groups have no row that `update` is the better way."""
    return 4 * len(keys) < groups


def update(
    target: Tensor, rank: int, keys: Tensor, reduce: Callable[[Tensor, Tensor], Tensor]
) -> None:
    """Changes only those places in the target's first `rank` axes that the keys name.

    `reduce` gets a matrix with the old values, and the row of that matrix for each key.
    """
    extents = target.shape[:rank]
    keys = bounded(keys, extents.numel(), False)
    # The first of equal keys stands for them all. Unlike `unique`, this does not wait for a GPU.
    in_order = keys.sort().values
    firsts = torch.searchsorted(in_order, keys)
    old = target[_places(in_order, extents)]
    new = reduce(old.reshape(len(keys), target.shape[rank:].numel()), firsts)
    target[_places(keys, extents)] = new[firsts].view(old.shape)


def _places(keys: Tensor, extents: torch.Size) -> tuple[Tensor, ...]:
    """As `torch.unravel_index`, but with no copy to the GPU, which a graph could not record."""
    if len(extents) == 1:
        return (keys,)
    return (*_places(keys // extents[-1], extents[:-1]), keys % extents[-1])


def _by_keys_kernel(
    rows: Tensor,
    keys: Tensor,
    initial: Tensor | None,
    op: str,
    groups: int,
    alpha: float,
    dtype: torch.dtype,
) -> Tensor:
    if initial is not None and dtype == initial.dtype and are_few(keys, groups):
        result = initial.clone(memory_format=torch.contiguous_format)
        update(
            result,
            1,
            keys,
            lambda old, own: _by_keys_kernel(rows, own, old, op, len(old), alpha, dtype),
        )
        return result
    operands = {"a": rows, "keys": keys}
    fits = len(rows) <= _MOST_ROWS and groups * rows.shape[1] <= _MOST_RESULTS
    if initial is not None and op in ("sum", "mean") and alpha == 1 and fits:
        operands["initial"] = initial.contiguous()
    elif initial is not None:
        operands["a"] = torch.cat([rows, initial])
        operands["keys"] = torch.cat([keys, torch.arange(groups, device=keys.device)])
    if alpha != 1:
        op, operands["b"] = "dot", rows.new_ones((len(operands["a"]), 1), dtype=torch.float64)
        operands["b"][: len(rows)] = alpha
    try:
        return run(op, dtype, operands, groups=groups)
    except BadIndexError:
        bad = keys[(keys < 0) | (keys >= groups)][0]
        raise BadIndexError(f"index {bad} is out of bounds for a size of {groups}") from None


def _by_keys_fake(
    rows: Tensor,
    keys: Tensor,
    initial: Tensor | None,
    op: str,
    groups: int,
    alpha: float,
    dtype: torch.dtype,
) -> Tensor:
    return rows.new_empty((groups, rows.shape[1]), dtype=dtype)


def _by_keys_save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    rows, keys, initial, ctx.op, _, ctx.alpha, _ = inputs
    ctx.dtype, ctx.seeded = rows.dtype, initial is not None
    ctx.save_for_backward(keys, *([] if ctx.op in ("sum", "mean") else [rows, output, initial]))


def _by_keys_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    keys, *values = ctx.saved_tensors
    count, groups = keys.shape[0], grad.shape[0]
    if ctx.op in ("sum", "mean"):
        if ctx.op == "mean":
            grad = _share(grad, sizes(keys, groups) + int(ctx.seeded))
        of_rows = (grad if ctx.alpha == 1 else grad * ctx.alpha).to(ctx.dtype).index_select(0, keys)
    else:
        rows, result, initial = values
        if ctx.seeded:
            rows = torch.cat([rows, initial])
            keys = torch.cat([keys, torch.arange(groups, device=keys.device)])
        of_all = _gradient(ctx.op, grad, rows, keys, result)
        of_rows, grad = of_all[:count], of_all[count:]
    return of_rows, None, grad if ctx.seeded else None, None, None, None, None


def _by_offsets_kernel(rows: Tensor, offsets: Tensor, op: str) -> Tensor:
    return run(op, rows.dtype, {"a": rows, "offsets": offsets})


def _by_offsets_fake(rows: Tensor, offsets: Tensor, op: str) -> Tensor:
    return rows.new_empty((offsets.shape[0] - 1, rows.shape[1]))


def _by_offsets_save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    rows, offsets, ctx.op = inputs
    ctx.count = rows.shape[0]
    ctx.save_for_backward(offsets, *([] if ctx.op in ("sum", "mean") else [rows, output]))


def _by_offsets_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    offsets, *values = ctx.saved_tensors
    keys = keys_of(offsets, ctx.count)
    if ctx.op == "mean":
        grad = _share(grad, offsets.diff()[:, None])
    grad = torch.nn.functional.pad(grad, (0, 0, 1, 1))
    if not values:
        return grad.index_select(0, keys), None, None
    rows, result = values
    outside = ((keys == 0) | (keys == offsets.shape[0]))[:, None]
    result = torch.nn.functional.pad(result, (0, 0, 1, 1), value=math.nan)
    return _gradient(ctx.op, grad, rows, keys, result).masked_fill(outside, 0), None, None


def _share(grad: Tensor, counts: Tensor) -> Tensor:
    """A count may be too large for a narrow float."""
    wide = torch.promote_types(grad.dtype, torch.float32)
    return (grad.to(wide) / counts.clamp(min=1)).to(grad.dtype)


def _gradient(op: str, grad: Tensor, rows: Tensor, keys: Tensor, result: Tensor) -> Tensor:
    """Of a product, or of an extreme, which equal elements share."""
    groups = grad.shape[0]
    if op != "prod":
        extremes = result.index_select(0, keys)
        best = rows == extremes
        ties = by_keys("sum", best, keys, groups, dtype=torch.float64)
        shares = torch.where(best, _share(grad, ties).index_select(0, keys), 0)
        return shares.masked_fill(extremes.isnan(), math.nan)
    zero = rows == 0
    factors = rows.masked_fill(zero, 1)
    other_zeros = by_keys("sum", zero, keys, groups, dtype=torch.float64).index_select(0, keys)
    others = by_keys("prod", factors, keys, groups, dtype=torch.float64).index_select(0, keys)
    slopes = torch.where(other_zeros > zero.double(), 0, others / factors)
    return (grad.index_select(0, keys) * slopes).to(rows.dtype)


_by_keys = primitive("_by_keys", _by_keys_kernel)
_by_keys.register_fake(_by_keys_fake)
_by_keys.register_autograd(_by_keys_backward, setup_context=_by_keys_save)

_by_offsets = primitive("_by_offsets", _by_offsets_kernel)
_by_offsets.register_fake(_by_offsets_fake)
_by_offsets.register_autograd(_by_offsets_backward, setup_context=_by_offsets_save)
