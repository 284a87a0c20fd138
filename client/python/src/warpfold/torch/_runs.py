"""Runs the compute library on tensors, on PyTorch's stream and with memory from its allocator."""

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from warpfold._errors import InvalidArgumentError
from warpfold._process.extension import check_cuda, native

# Importing this fails, and says why, if the package has no extension.
Plan: TypeAlias = native.Plan

RESULT_TYPES = {
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
}
FLOAT_TYPES = RESULT_TYPES | {torch.float8_e4m3fn: "f8e4m3", torch.float8_e5m2: "f8e5m2"}
TYPES = FLOAT_TYPES | {
    torch.bool: "bool",
    **{getattr(torch, f"int{bits}"): f"i{bits}" for bits in (8, 16, 32, 64)},
    **{getattr(torch, f"uint{bits}"): f"u{bits}" for bits in (8, 16, 32, 64)},
}


class BadIndexError(InvalidArgumentError, IndexError, RuntimeError):
    """An index or an offset that is out of bounds. PyTorch raises either of the last two."""


def run(op: str, dtype: torch.dtype, operands: dict[str, Tensor], **options: Any) -> Tensor:
    """One operation on tensors of one device, by role. The options are those of `Plan`."""
    a = operands["a"]
    layouts = tuple([(role, x.dtype, x.shape, x.stride()) for role, x in operands.items()])
    place = Place.of(a.device)
    plan, shape = _plan(op, dtype, layouts, place, tuple(options.items()))
    result = a.new_empty(shape, dtype=dtype)
    stream, scratch = place.lend(plan.scratch_bytes)
    # With somewhere to report a fault, a run on a GPU need not wait for it.
    fault = a.new_zeros(3, dtype=torch.int64) if plan.can_fault else None
    plan.run(
        [x.data_ptr() for x in operands.values()],
        [result.data_ptr()],
        stream,
        scratch.data_ptr(),
        0 if fault is None else fault.data_ptr(),
    )
    if fault is not None:
        require(fault[0] == 0, "an index or an offset is out of bounds")
    return result


def require(holds: Tensor, complaint: str) -> None:
    """As in PyTorch's own kernels, a GPU does not wait to raise this, but fails an assertion."""
    if holds.is_cuda:
        torch._assert_async(holds, f"warpfold: {complaint}")
    elif not holds:
        raise BadIndexError(complaint)


class Place:
    """A GPU, or the CPU with some number of threads."""

    @staticmethod
    def of(device: torch.device) -> "Place":
        return _place(device, torch.get_num_threads())

    def __init__(self, device: torch.device, threads: int) -> None:
        self.device = device
        self.gpu = device.index if device.type == "cuda" else None
        self.threads = threads
        if self.gpu is not None:
            check_cuda()

    def plan(self, op: str, dtype: torch.dtype, operands: Sequence[Any], **options: Any) -> Plan:
        return Plan(
            [op],
            operands,
            cuda=self.gpu,
            threads=self.threads,
            result_dtype=RESULT_TYPES[dtype],
            as_float=True,
            **options,
        )

    def lend(self, scratch_bytes: int) -> tuple[int, Tensor]:
        """The current stream, and scratch that the allocator gives to no other stream's work."""
        scratch = torch.empty(scratch_bytes, dtype=torch.uint8, device=self.device)
        # This is `current_stream().cuda_stream`, which takes as long as a small sum does.
        return 0 if self.gpu is None else torch._C._cuda_getCurrentRawStream(self.gpu), scratch


_place = functools.cache(Place)


@functools.lru_cache(maxsize=1024)
def _plan(
    op: str,
    dtype: torch.dtype,
    layouts: tuple[tuple[str, torch.dtype, Sequence[int], Sequence[int]], ...],
    place: Place,
    options: tuple[tuple[str, Any], ...],
) -> tuple[Plan, Sequence[int]]:
    operands = [(role, TYPES[own], shape, strides) for role, own, shape, strides in layouts]
    plan = place.plan(op, dtype, operands, **dict(options))
    return plan, plan.results[0][1]
