"""Scatters. The destination's old value is one of the terms, so there is still one rounding."""

from typing import Any

import torch
from torch import Tensor

from warpfold._errors import InvalidArgumentError
from warpfold.torch._groups import OPS, are_few, by_keys, sizes, update
from warpfold.torch._indexing import Scatter, elements, slices
from warpfold.torch._operators import check, operator, primitive, result_type
from warpfold.torch._runs import BadIndexError, run


@operator("(Tensor input, int dim, Tensor index, Tensor source, *, Scalar alpha=1)")
def index_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1
) -> Tensor:
    """As `torch.index_add`. The products with `alpha` are exact too."""
    check("input", input)
    if not input.is_floating_point():  # Integers have no rounding.
        return torch.index_add(input, dim, index, source, alpha=alpha)
    return scattered(slices(input, dim, index, source), alpha=alpha).view(input.shape)


@operator("(Tensor input, int dim, Tensor index, Tensor src)")
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """As `torch.scatter_add`."""
    check("input", input)
    if input.is_cuda and torch.is_autocast_enabled("cuda") and input.is_floating_point():
        widest = torch.promote_types(input.dtype, src.dtype)
        input, src = input.to(widest), src.to(widest)
    return scatter_reduce(input, dim, index, src, "sum")


@operator(
    "(Tensor input, int dim, Tensor index, Tensor src, str reduce, *, bool include_self=True)"
)
def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """As `torch.scatter_reduce`. A product is within one ulp, and the same on every device."""
    check("input", input)
    if not input.is_floating_point():
        return torch.scatter_reduce(input, dim, index, src, reduce, include_self=include_self)
    return scattered(elements(input, dim, index, src), reduce, include_self).view(input.shape)


@operator("(Tensor input, Tensor? weights=None, SymInt minlength=0)")
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """As `torch.bincount`, with a gradient for the weights. It waits for the largest index."""
    if weights is None:
        return torch.bincount(input, minlength=minlength)
    check("input", input)
    check("weights", weights)
    if input.ndim != 1 or input.is_floating_point() or input.dtype == torch.bool:
        raise InvalidArgumentError("the input must be a vector of integers")
    if weights.shape != input.shape or weights.device != input.device:
        raise InvalidArgumentError("the weights must have the input's shape and device")
    if minlength < 0:
        raise InvalidArgumentError(f"minlength must not be negative, but it is {minlength}")
    result: Tensor = _bincount(input, weights, minlength)
    return result


def scattered(
    scatter: Scatter, reduce: str = "sum", include_self: bool = True, alpha: float = 1
) -> Tensor:
    """A copy of the destination that has taken the rows."""
    return scatter.restore(
        _combine(scatter.matrix(), scatter.keys, scatter.rows, reduce, include_self, alpha)
    )


def scatter_in_place(
    scatter: Scatter, reduce: str = "sum", include_self: bool = True, alpha: float = 1
) -> None:
    """Has no gradient. Where rows are few, it touches only their places."""
    target, _, rank, keys, rows = scatter

    def combine(old: Tensor, own: Tensor) -> Tensor:
        return _combine(old, own, rows, reduce, include_self, alpha)

    if are_few(keys, target.shape[:rank].numel()):
        update(target, rank, keys, combine)
    else:
        target.copy_(combine(scatter.matrix(), keys).view(target.shape))


def _combine(
    old: Tensor, keys: Tensor, rows: Tensor, reduce: str, include_self: bool, alpha: float
) -> Tensor:
    if reduce not in OPS:
        raise InvalidArgumentError(f"reduce must be one of {', '.join(OPS)}, not {reduce!r}")
    groups, dtype = old.shape[0], result_type(old)
    if include_self:
        return by_keys(OPS[reduce], rows, keys, groups, old, alpha=float(alpha), dtype=dtype)
    new = by_keys(OPS[reduce], rows, keys, groups)
    return torch.where(sizes(keys, groups) > 0, new, old)


def _bin_type(weights: Tensor) -> torch.dtype:
    return torch.float32 if weights.dtype == torch.float32 else torch.float64


def _bincount_kernel(input: Tensor, weights: Tensor, minlength: int) -> Tensor:
    least, greatest = torch.stack(input.aminmax()).tolist() if len(input) else (0, -1)
    if least < 0:
        raise BadIndexError(f"bincount takes no negative index, but the input has {least}")
    groups = max(greatest + 1, minlength)
    return run("sum", _bin_type(weights), {"a": weights, "keys": input}, groups=groups)


def _bincount_fake(input: Tensor, weights: Tensor, minlength: int) -> Tensor:
    return weights.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=_bin_type(weights))


def _bincount_save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(inputs[0])
    ctx.dtype = inputs[1].dtype


def _bincount_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return None, grad.index_select(0, ctx.saved_tensors[0].long()).to(ctx.dtype), None


_bincount = primitive("_bincount", _bincount_kernel)
_bincount.register_fake(_bincount_fake)
_bincount.register_autograd(_bincount_backward, setup_context=_bincount_save)
