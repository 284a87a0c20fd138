"""A short way for the commonest calls on a GPU, where Python takes longer than a small kernel."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor
from torch.autograd import forward_ad

from warpfold.torch._operators import Dim, axes, unobserved
from warpfold.torch._runs import RESULT_TYPES, Place


def shortcut(op: str, x: Tensor, dim: Dim) -> Tensor | None:
    """The result in the tensor's own type, or None if the call must go the long way."""
    if (
        not (unobserved() and type(x) is Tensor and x.is_cuda)
        or x.requires_grad
        or type(dim) is list
    ):
        return None
    if x.layout is not torch.strided or x.is_nested or x.is_neg() or forward_ad._current_level >= 0:
        return None
    gpu = x.get_device()
    if gpu != torch._C._cuda_getDevice() or torch._C._is_any_autocast_enabled():
        return None
    call = _prepared(op, x.dtype, x.shape, x.stride(), gpu, dim)
    return call(x) if call else None


@functools.lru_cache(maxsize=1024)
def _prepared(
    op: str, dtype: torch.dtype, shape: torch.Size, strides: tuple[int, ...], gpu: int, dim: Dim
) -> Callable[[Tensor], Tensor] | None:
    if dtype not in RESULT_TYPES:
        return None
    dims = axes(torch.empty(shape, device="meta"), dim)
    operand = ("a", RESULT_TYPES[dtype], shape, strides)
    plan = Place.of(torch.device("cuda", gpu)).plan(op, dtype, [operand], axes=dims)
    run, scratch_bytes, result_shape = plan.run, plan.scratch_bytes, plan.results[0][1]

    def call(x: Tensor) -> Tensor:
        result = x.new_empty(result_shape)
        stream = torch._C._cuda_getCurrentRawStream(gpu)
        scratch = torch._C._cuda_cudaCachingAllocator_raw_alloc(scratch_bytes, stream)
        try:
            run((x.data_ptr(),), (result.data_ptr(),), stream, scratch)
        finally:
            torch._C._cuda_cudaCachingAllocator_raw_delete(scratch)
        return result

    return call
