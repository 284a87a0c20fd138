"""Reductions along dimensions."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from warpfold._errors import InvalidArgumentError
from warpfold.torch._operators import (
    Dim,
    autocasts,
    axes,
    check,
    operator,
    plain,
    primitive,
    result_type,
    unobserved,
)
from warpfold.torch._runs import run
from warpfold.torch._shortcut import shortcut

_ALONG = "int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None"
_SPREAD = (
    "(Tensor input, int[1]? dim=None, bool? unbiased=None, bool keepdim=False, *, "
    "Scalar? correction=None)"
)


@operator(f"(Tensor input, {_ALONG})")
def sum(
    input: Tensor, dim: Dim = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    """As `torch.sum`. The terms are not converted to a float `dtype` first, only the result."""
    if dtype is None and not keepdim and (result := shortcut("sum", input, dim)) is not None:
        return result
    check("input", input)
    if not (input.dtype if dtype is None else dtype).is_floating_point:
        return torch.sum(input, dim, keepdim, dtype=dtype)  # Integers have no rounding.
    if dtype is None and autocasts(input):
        dtype = torch.float32
    return _along("sum", input, dim, keepdim, result_type(input, dtype))


@operator(f"(Tensor input, {_ALONG})")
def mean(
    input: Tensor, dim: Dim = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    """As `torch.mean`."""
    if dtype is None and not keepdim and (result := shortcut("mean", input, dim)) is not None:
        return result
    check("input", input)
    return _along("mean", input, dim, keepdim, result_type(input, dtype))


@operator(_SPREAD)
def var(
    input: Tensor,
    dim: Dim = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """As `torch.var`, with a whole correction. It is NaN if that leaves no degree of freedom."""
    return _spread("var", input, dim, unbiased, keepdim, correction)


@operator(_SPREAD)
def std(
    input: Tensor,
    dim: Dim = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """As `torch.std`. It is the root of the exact variance, rounded once."""
    return _spread("std", input, dim, unbiased, keepdim, correction)


@operator(f"(Tensor x, Scalar ord=2, {_ALONG})")
def vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: Dim = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """As `torch.linalg.vector_norm`.

    Orders other than 0, 1, 2 and the infinities round each power to float64 before the exact sum.
    """
    check("x", x)
    dtype = result_type(x, torch.float32 if dtype is None and autocasts(x) else dtype)
    if ord in (1, 2):
        return _along("l1" if ord == 1 else "l2", x, dim, keepdim, dtype)
    if ord == 0:
        return _along("sum", x != 0, dim, keepdim, dtype)
    if ord in (math.inf, -math.inf):
        extreme = torch.linalg.vector_norm(x, ord, dim, keepdim)
        # A cast would round twice on its way to 16 bits.
        return extreme if extreme.dtype == dtype else _along("sum", extreme[None], 0, False, dtype)
    return _along("power_norm", x, dim, keepdim, dtype, ord)


@operator("(Tensor input, int[1] dim, bool keepdim=False)")
def logsumexp(input: Tensor, dim: Dim, keepdim: bool = False) -> Tensor:
    """As `torch.logsumexp`. It is within 1e-13 of the exact value before its last rounding."""
    check("input", input)
    dtype = input.dtype if input.is_floating_point() else torch.get_default_dtype()
    dtype = result_type(input, torch.float32 if autocasts(input) else dtype)
    return _along("logsumexp", input, dim, keepdim, dtype)


def is_whole(correction: float | None) -> bool:
    return correction is None or (correction >= 0 and correction % 1 == 0)


def _spread(
    op: str, x: Tensor, dim: Dim, unbiased: bool | None, keepdim: bool, correction: float | None
) -> Tensor:
    check("input", x)
    if isinstance(dim, bool):  # As in torch.var(x, False).
        dim, unbiased = None, dim
    if unbiased is not None and correction is not None:
        raise TypeError("give either unbiased or correction")
    if not is_whole(correction):
        raise InvalidArgumentError(f"the correction must be 0, 1, 2 and so on, not {correction}")
    ddof = correction if correction is not None else 0 if unbiased is False else 1
    return _along(op, x, dim, keepdim, result_type(x), ddof)


def _along(
    op: str, x: Tensor, dim: Dim, keepdim: bool, dtype: torch.dtype, parameter: float = 0.0
) -> Tensor:
    reduce = _kernel if unobserved() and plain(x) else _reduce
    result: Tensor = reduce(x, op, axes(x, dim), keepdim, dtype, float(parameter))
    return result


def _shape(x: Tensor, dims: Sequence[int], keepdim: bool) -> list[int]:
    return [1 if i in dims else size for i, size in enumerate(x.shape) if keepdim or i not in dims]


def _kernel(
    x: Tensor, op: str, dims: Sequence[int], keepdim: bool, dtype: torch.dtype, parameter: float
) -> Tensor:
    """The parameter is the correction of a variance, or the order of a norm."""
    if op == "power_norm":
        powers = x.double().abs().pow(parameter)
        return _kernel(powers, "sum", dims, keepdim, torch.float64, 0).pow(1 / parameter).to(dtype)
    result = run(op, dtype, {"a": x}, axes=tuple(dims), ddof=int(parameter))
    return result.resize_(_shape(x, dims, True)) if keepdim else result


def _fake(
    x: Tensor, op: str, dims: Sequence[int], keepdim: bool, dtype: torch.dtype, parameter: float
) -> Tensor:
    return x.new_empty(_shape(x, dims, keepdim), dtype=dtype)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, ctx.op, ctx.dims, _, _, ctx.parameter = inputs
    ctx.shape, ctx.dtype, ctx.kept = x.shape, x.dtype, _shape(x, ctx.dims, True)
    if ctx.op not in ("sum", "mean"):
        ctx.save_for_backward(x, output)


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    # Narrow floats would overflow, or lose the differences, on the way.
    wide = torch.promote_types(grad.dtype, torch.float32)
    grad = grad.reshape(ctx.kept).to(wide)
    count = math.prod([ctx.shape[dim] for dim in ctx.dims])
    if ctx.op in ("sum", "mean"):
        grad = (grad / count if ctx.op == "mean" else grad).to(ctx.dtype).expand(ctx.shape)
    else:
        x, result = ctx.saved_tensors
        result = result.reshape(ctx.kept).to(wide)
        grad = (grad * _slopes(ctx, x.to(torch.promote_types(x.dtype, wide)), result, count)).to(
            ctx.dtype
        )
    return grad, None, None, None, None, None


def _slopes(ctx: Any, x: Tensor, result: Tensor, count: int) -> Tensor:
    """The derivative of each result by each of its elements. At a corner it is 0, as in PyTorch."""
    if ctx.op == "l1":
        return x.sign()
    if ctx.op == "logsumexp":
        return (x - result).exp()
    if ctx.op in ("var", "std"):
        centred = x - _along("mean", x, ctx.dims, True, x.dtype)
        x = centred / torch.sym_max(count - int(ctx.parameter), 0)
        if ctx.op == "var":
            return 2 * x
    ratios = torch.where(result == 0, 0, x / result.masked_fill(result == 0, 1))
    if ctx.op != "power_norm":
        return ratios
    return ratios.sign() * ratios.abs().masked_fill(ratios == 0, 1).pow(ctx.parameter - 1)


_reduce = primitive("_reduce", _kernel)
_reduce.register_fake(_fake)
_reduce.register_autograd(_backward, setup_context=_save)
