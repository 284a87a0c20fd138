"""Reductions of consecutive rows."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from warpfold._errors import InvalidArgumentError
from warpfold.torch import _operators
from warpfold.torch._groups import by_keys, by_offsets, keys_of
from warpfold.torch._operators import check, operator, primitive, result_type
from warpfold.torch._runs import require

_OPS = {"sum": "sum", "mean": "mean", "prod": "prod", "max": "max", "min": "min"}
_OPS |= {"amax": "max", "amin": "min"}


@operator(
    "(Tensor data, str reduce, *, Tensor? lengths=None, Tensor? indices=None, "
    "Tensor? offsets=None, int axis=0, bool unsafe=False, Scalar? initial=None)"
)
def segment_reduce(
    data: Tensor,
    reduce: str,
    *,
    lengths: Tensor | None = None,
    indices: Tensor | None = None,
    offsets: Tensor | None = None,
    axis: int = 0,
    unsafe: bool = False,
    initial: float | None = None,
) -> Tensor:
    """As `torch.segment_reduce`. `unsafe` only lets the lengths stop short of the data's end."""
    check("data", data)
    result_type(data)
    if reduce not in _OPS:
        raise InvalidArgumentError(f"reduce must be one of {', '.join(_OPS)}, not {reduce!r}")
    op, axis = _OPS[reduce], _operators.axis(data, axis)
    bounds = lengths if offsets is None else offsets
    if bounds is None or indices is not None:
        raise InvalidArgumentError("segment_reduce needs lengths or offsets, and takes no indices")
    fits = bounds.ndim == axis + 1 <= data.ndim and bounds.shape[:-1] == data.shape[:axis]
    if not fits or bounds.dtype not in (torch.int32, torch.int64) or bounds.device != data.device:
        raise InvalidArgumentError(
            f"the lengths or offsets must be of int32 or int64, on {data.device}, with the data's "
            f"first {axis} dimensions and one more"
        )
    starts = pad(bounds.cumsum(-1), (1, 0)) if offsets is None else offsets
    outer, count = math.prod(data.shape[:axis]), starts.shape[-1]
    if count == 0:
        raise InvalidArgumentError("the offsets must have at least one entry")
    flat = _joined(starts, data.shape[axis], offsets is None and not unsafe)
    rows = data.reshape(outer * data.shape[axis], math.prod(data.shape[axis + 1 :]))
    sizes = flat.diff()[:, None]
    if initial is not None:
        result = _with_initial(op, rows, flat, sizes, initial)
    elif op in ("max", "min"):
        empty = -math.inf if op == "max" else math.inf
        result = by_offsets(op, rows, flat).masked_fill(sizes == 0, empty)
    else:
        result = by_offsets(op, rows, flat)
    result = result.view(*data.shape[:axis], count, *data.shape[axis + 1 :])
    return result.narrow(axis, 0, count - 1).contiguous()


def _with_initial(op: str, rows: Tensor, offsets: Tensor, sizes: Tensor, initial: float) -> Tensor:
    groups = offsets.shape[0] + 1
    seeds = rows.new_full((groups, rows.shape[1]), initial)
    keys = keys_of(offsets, rows.shape[0])
    if op != "mean":
        return by_keys(op, rows, keys, groups, seeds)[1:-1]
    # PyTorch adds the initial value, but does not count it.
    sums = by_keys("sum", rows, keys, groups, seeds, dtype=torch.float64)[1:-1]
    means = (sums / sizes.clamp(min=1)).to(rows.dtype)
    return torch.where(
        sizes == 0, seeds[1:-1], by_offsets("mean", rows, offsets) if initial == 0 else means
    )


def _joined_kernel(starts: Tensor, length: int, covers: bool) -> Tensor:
    """Checks the offsets of several lists of rows, and gives those of all the rows in one list.

    Each list gains a last segment, which reaches the first segment of the next.
    """
    starts = starts.reshape(math.prod(starts.shape[:-1]), starts.shape[-1]).long()
    rising = (pad(pad(starts, (1, 0)), (0, 1), value=length).diff() >= 0).all()
    require(rising, f"the segments must follow each other within the data's {length} rows")
    if covers:
        require((starts[:, -1] == length).all(), f"the lengths must add up to {length}")
    bases = torch.arange(len(starts), device=starts.device)[:, None] * length
    flat = (starts + bases).flatten()
    return torch.cat([flat, flat[-1:]]) if len(flat) else flat.new_zeros(1)


_joined = primitive("_joined", _joined_kernel)
_joined.register_fake(
    lambda starts, length, covers: starts.new_empty(starts.numel() + 1, dtype=torch.int64)
)
