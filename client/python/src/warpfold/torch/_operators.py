"""What the operators share: their registration, and the checks on their arguments.

Each public function is an operator in `torch.ops.warpfold` too. It is composed of PyTorch's own
operators and of a few primitives, which have the kernels and the gradients.
"""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, TypeAlias, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad

from warpfold._arrays.libraries import is_instance
from warpfold._errors import InvalidArgumentError
from warpfold.torch._runs import RESULT_TYPES, TYPES

F = TypeVar("F", bound=Callable[..., Any])
Dim: TypeAlias = int | Sequence[int] | None

_LIBRARY = torch.library.Library("warpfold", "FRAGMENT")


def operator(schema: str) -> Callable[[F], F]:
    """Registers a function under its own name."""

    def register(function: F) -> F:
        _LIBRARY.define(f"{function.__name__}{schema} -> Tensor")
        _LIBRARY.impl(function.__name__, function, "CompositeImplicitAutograd")
        return function

    return register


def primitive(name: str, kernel: Callable[..., Tensor]) -> Any:
    """An operator that returns new memory. Its caller adds the fake kernel and the gradient."""
    return torch.library.custom_op(
        f"warpfold::{name}", kernel, mutates_args=(), device_types=("cpu", "cuda")
    )


def unobserved() -> bool:
    """Whether no tracer, mode or transform needs to see an operator.

    A kernel may then be called directly, since PyTorch's dispatch costs more than a small sum.
    """
    return not (
        torch.compiler.is_compiling()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch._C._is_tracing()
    )


def plain(x: Tensor) -> bool:
    """Whether a tensor is only its memory, so that a kernel may take it directly."""
    return (
        type(x) in (Tensor, torch.nn.Parameter)
        and not (x.requires_grad and torch.is_grad_enabled())
        and not x.is_meta
        and not x.is_neg()
    )


def all_plain(tensors: Sequence[Tensor]) -> bool:
    """As `plain` for each, where no gradient is recorded. It is quicker for hundreds."""
    return (
        set(map(type, tensors)) <= {Tensor, torch.nn.Parameter}
        and not any(map(Tensor.is_neg, tensors))
        and not any(map(attrgetter("is_meta"), tensors))
    )


def is_spread(x: Tensor) -> bool:
    return type(x) is not Tensor and is_instance(x, "torch.distributed.tensor", "DTensor")


def check(name: str, x: Tensor) -> None:
    """Refuses what the kernels cannot read."""
    if not isinstance(x, Tensor):
        raise TypeError(f"{name} must be a tensor, not {type(x).__name__}")
    if x.dtype not in TYPES:
        raise InvalidArgumentError(f"{name} is of {x.dtype}, which Warpfold does not reduce")
    if x.layout != torch.strided or x.is_nested or not (x.is_cuda or x.is_cpu or x.is_meta):
        raise InvalidArgumentError(f"{name} must be a dense tensor on the CPU or a CUDA device")
    if is_spread(x):
        raise InvalidArgumentError(f"{name} is a DTensor; pass its to_local() or its full_tensor()")
    # A custom operator would drop the tangent in silence.
    if forward_ad._current_level >= 0 and _has_tangent(x):
        raise NotImplementedError(
            "warpfold.torch has no forward-mode gradients; use PyTorch's function under exact()"
        )


def _has_tangent(x: Tensor) -> bool:
    """Within `exact()`, autograd has already dealt with any, and cannot be asked."""
    if torch._C._dispatch_tls_is_dispatch_key_excluded(torch.DispatchKey.AutogradFunctionality):
        return False
    return forward_ad.unpack_dual(x).tangent is not None


def result_type(x: Tensor, dtype: torch.dtype | None = None) -> torch.dtype:
    """That of a float result: `dtype`, or else the tensor's own."""
    chosen = x.dtype if dtype is None else dtype
    if chosen not in RESULT_TYPES:
        raise InvalidArgumentError(
            f"the result would be of {chosen}, but it must be of float16, bfloat16, float32 or "
            "float64; convert the input, or give a dtype where the function takes one"
        )
    return chosen


def autocasts(x: Tensor, device: str = "cuda") -> bool:
    """Whether autocast would have a reduction of this tensor give float32."""
    return (
        x.dtype in (torch.float16, torch.bfloat16)
        and x.device.type == device
        and torch.is_autocast_enabled(device)
    )


def axis(x: Tensor, dim: int) -> int:
    """Counted from the front. As in PyTorch, a scalar takes 0 and -1."""
    rank = max(x.ndim, 1)
    if not -rank <= dim < rank:
        raise IndexError(f"dimension {dim} is out of range for a tensor with {x.ndim} dimensions")
    return dim % rank


def axes(x: Tensor, dim: Dim) -> list[int]:
    """In ascending order. None, and an empty sequence, stand for all."""
    if dim is None:
        return list(range(x.ndim))
    chosen = sorted([axis(x, each) for each in (dim if isinstance(dim, Sequence) else [dim])])
    if len(set(chosen)) < len(chosen):
        raise InvalidArgumentError(f"the dimensions {dim} name one twice")
    return chosen if chosen and x.ndim else list(range(x.ndim))
