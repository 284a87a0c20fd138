"""Quantiles."""

import math
from typing import Any

import torch
from torch import Tensor

from warpfold._errors import InvalidArgumentError
from warpfold.torch._operators import autocasts, axis, check, operator, primitive, result_type
from warpfold.torch._reductions import sum
from warpfold.torch._runs import require, run
from warpfold.torch._scatters import scatter_add

_INTERPOLATIONS = ("linear", "lower", "higher", "nearest", "midpoint")


def quantile(
    input: Tensor,
    q: float | Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    """As `torch.quantile`, for any float type and any size."""
    check("input", input)
    if not isinstance(q, Tensor):
        if not 0 <= q <= 1:
            raise InvalidArgumentError(f"q must be from 0 to 1, not {q}")
        q = input.new_full((), q, dtype=torch.float64)
    if q.ndim > 1 or not q.is_floating_point():
        raise InvalidArgumentError("q must be a float, or a scalar or a vector of floats")
    if interpolation not in _INTERPOLATIONS:
        raise InvalidArgumentError(f"interpolation must be one of {', '.join(_INTERPOLATIONS)}")
    if input.numel() == 0:
        raise InvalidArgumentError("an empty tensor has no quantile")
    dtype = result_type(input, torch.float32 if autocasts(input, "cpu") else None)
    whole = dim is None or input.ndim == 0
    last = 0 if dim is None else axis(input, dim)
    rows = input.flatten() if whole else input.movedim(last, -1)
    fractions = q.to(input.device, torch.float64).flatten()
    result: Tensor = _quantile(rows, fractions, interpolation, dtype).movedim(-1, 0)
    if keepdim:
        result = (
            result.reshape(q.numel(), *[1] * input.ndim) if whole else result.unsqueeze(last + 1)
        )
    return (result if q.ndim else result[0]).contiguous()


operator(
    '(Tensor input, Tensor q, int? dim=None, bool keepdim=False, *, str interpolation="linear")'
)(quantile)


def _ranks(q: Tensor, count: int, interpolation: str) -> tuple[Tensor, Tensor, Tensor]:
    """The places of two neighbours in sorted order, and how far the result is from the first."""
    point = q * (count - 1)
    if interpolation in ("lower", "higher", "nearest"):
        rounding = {"lower": torch.floor, "higher": torch.ceil, "nearest": torch.round}
        point = rounding[interpolation](point.detach())
    elif interpolation == "midpoint":
        point = (point.detach().floor() + point.detach().ceil()) / 2
    low, high = point.detach().floor(), point.detach().ceil()
    return low.long(), high.long(), point - low


def _kernel(rows: Tensor, q: Tensor, interpolation: str, dtype: torch.dtype) -> Tensor:
    """Along the last axis."""
    capturing = rows.is_cuda and torch.cuda.is_current_stream_capturing()
    if not capturing:
        fractions = tuple(q.tolist())
        if not all(0 <= each <= 1 for each in fractions):
            raise InvalidArgumentError(f"each q must be from 0 to 1, but they are {fractions}")
        if interpolation == "linear" and fractions:
            return run("quantile", dtype, {"a": rows}, axes=(rows.ndim - 1,), q=fractions)
    # The library selects faster than this sorts, but it waits, and it only interpolates.
    require(((q >= 0) & (q <= 1)).all(), "each q must be from 0 to 1")
    in_order = rows.sort().values
    low, high, fraction = _ranks(q, rows.shape[-1], interpolation)
    below, above = in_order[..., low], in_order[..., high]
    # An infinity must count once, and with a weight above zero.
    terms = [below, above.masked_fill(fraction == 0, 0), below.nan_to_num(0, 0, 0)]
    weights = torch.stack([torch.ones_like(fraction), fraction, -fraction], -1)
    operands = {"a": torch.stack(terms, -1), "b": weights[(None,) * (rows.ndim - 1)]}
    result = run("dot", dtype, operands, axes=(rows.ndim,))
    return result.masked_fill_(rows.isnan().any(-1, keepdim=True), math.nan)


def _fake(rows: Tensor, q: Tensor, interpolation: str, dtype: torch.dtype) -> Tensor:
    return rows.new_empty((*rows.shape[:-1], q.shape[0]), dtype=dtype)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.interpolation = inputs[2]


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    rows, q = ctx.saved_tensors
    count = rows.shape[-1]
    low, high, fraction = _ranks(q, count, ctx.interpolation)
    order = rows.argsort(stable=True)
    # A NaN is last in the order, and is every quantile of its row.
    places = torch.where(
        rows.isnan().any(-1, True), order[..., -1:], order[..., torch.cat([low, high])]
    )
    shares = torch.cat([grad * (1 - fraction), grad * fraction], -1).to(rows.dtype)
    of_rows = scatter_add(rows.new_zeros(rows.shape), -1, places, shares)
    if not ctx.needs_input_grad[1]:
        return of_rows, None, None, None
    below, above = rows.gather(-1, places).double().unflatten(-1, (2, q.shape[0])).unbind(-2)
    slopes = (above - below) * (count - 1 if ctx.interpolation == "linear" else 0)
    return of_rows, sum((grad * slopes)[None], list(range(rows.ndim))), None, None


_quantile = primitive("_quantile", _kernel)
_quantile.register_fake(_fake)
_quantile.register_autograd(_backward, setup_context=_save)
