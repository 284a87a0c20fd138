"""Reductions whose bits do not depend on how the data is spread over processes."""

import functools
import math
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from warpfold._errors import InvalidArgumentError
from warpfold.torch import _reductions as reductions
from warpfold.torch._norm_words import norm_of, words_of
from warpfold.torch._operators import check, is_spread, result_type, unobserved
from warpfold.torch._runs import FLOAT_TYPES

_NORMS = {1.0: "l1", 2.0: "l2", math.inf: "absmax"}
# PyTorch 2.14 warns of the older name.
_all_gather = getattr(dist, "all_gather_single", None) or dist.all_gather_into_tensor


@torch.no_grad()
def all_reduce(tensor: Tensor, group: Any = None, *, op: Any = dist.ReduceOp.SUM) -> None:
    """Replaces the tensor with its exact sum over the ranks, or their mean with `ReduceOp.AVG`.

    Each rank gets one part of every tensor, reduces it, and sends the result to all.
    """
    check("tensor", tensor)
    _check_group(group, "op")
    if op not in (dist.ReduceOp.SUM, dist.ReduceOp.AVG):
        raise InvalidArgumentError("op must be ReduceOp.SUM or ReduceOp.AVG")
    ranks = dist.get_world_size(group)
    if ranks < 0:  # This process is not in the group.
        return
    part = -(-tensor.numel() // ranks)
    sent = tensor.reshape(-1).contiguous()
    if len(sent) < part * ranks:
        sent = torch.nn.functional.pad(sent, (0, part * ranks - len(sent)))
    parts = torch.empty_like(sent)
    dist.all_to_all_single(parts, sent, group=group)
    reduce = reductions.sum if op == dist.ReduceOp.SUM else reductions.mean
    own = reduce(parts.view(ranks, part), 0, dtype=tensor.dtype)
    _all_gather(parts, own, group=group)
    tensor.copy_(parts[: tensor.numel()].view(tensor.shape))


@torch.no_grad()
def get_total_norm(
    tensors: Tensor | Iterable[Tensor],
    group: Any = None,
    *,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """The norm of all the tensors' elements as one vector, exact and rounded once.

    Each element of a DTensor counts once. With a process `group`, its ranks hold different parts
    of the whole, and all get the norm of the whole. The order is 1, 2 or infinity. The result has
    the widest of the tensors' types, unless `dtype` names one. `foreach` changes nothing.
    """
    _check_group(group, "norm_type")
    op = _NORMS.get(float(norm_type))
    if op is None:
        raise InvalidArgumentError(f"norm_type must be 1, 2 or inf, not {norm_type}")
    tensors = [tensors] if isinstance(tensors, Tensor) else list(tensors)
    types = {x.dtype for x in tensors}
    for each in types:
        if each not in FLOAT_TYPES:
            raise InvalidArgumentError(f"the tensors must be of floats, not {each}")
    device = tensors[0].device if tensors else torch.device("cpu")

    states = []
    for (mesh, place), parts in (_sorted(tensors) or {(None, device): []}).items():
        state = _state(op, parts, place)
        for among in _groups_within(mesh, group):
            _merge(op, state, among)
        states.append(state.to(device))
    state = functools.reduce(torch.maximum if op == "absmax" else torch.add, states)
    if group is not None:
        state = state.to(_device_for(group, device))
        _merge(op, state, group)
        if dtype is None:
            types = _types_of_all(types, state.device, group)
        state = state.to(device) if tensors else state
    dtype = result_type(state, dtype or _widest(types))
    if op == "absmax":  # A cast would round twice on its way to 16 bits.
        norm = reductions.sum(state.view(torch.float64), dtype=dtype)
    else:
        norm = norm_of(op, state, dtype)
    if error_if_nonfinite and not norm.isfinite():
        raise RuntimeError(f"the total norm of order {norm_type} is {norm.item()}")
    return norm


@torch.no_grad()
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    group: Any = None,
    *,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """As `torch.nn.utils.clip_grad_norm_`, by the norm that `get_total_norm` gives."""
    parameters = [parameters] if isinstance(parameters, Tensor) else list(parameters)
    gradients = [each.grad for each in parameters if each.grad is not None]
    norm = get_total_norm(
        gradients, group, norm_type=norm_type, error_if_nonfinite=error_if_nonfinite, dtype=dtype
    )
    local = [_local(each) for each in gradients]
    factor = (max_norm / (norm + 1e-6)).clamp(max=1)
    for device, dtype in {(x.device, x.dtype) for x in local}:
        alike = [x for x in local if x.device == device and x.dtype == dtype]
        torch._foreach_mul_(alike, factor.to(device))
    return norm


def _local(x: Any) -> Tensor:
    local: Tensor = x.to_local() if is_spread(x) else x
    return local


def _sorted(tensors: Sequence[Any]) -> dict[tuple[Any, torch.device], list[Tensor]]:
    """What this rank counts, by mesh and device. Of the ranks with one replica, the first does."""
    if unobserved() and set(map(type, tensors)) == {Tensor}:
        # The usual list needs no sorting, which would take as long as its kernel.
        first = tensors[0]
        if len(set(map(attrgetter("device", "layout"), tensors))) == 1:
            check("each tensor", first)
            return {(None, first.device): list(tensors)}
    found: dict[tuple[Any, torch.device], list[Tensor]] = {}
    for x in tensors:
        if not is_spread(x):
            if x.layout != torch.strided or not (x.is_cuda or x.is_cpu):
                check("each tensor", x)
            found.setdefault((None, x.device), []).append(x)
        elif (coordinates := x.device_mesh.get_coordinate()) is not None:
            local, counts = x.to_local(), True
            for dim, placement in enumerate(x.placements):
                if placement.is_partial():
                    local = _completed(local, placement.reduce_op, x.device_mesh.get_group(dim))
                if placement.is_partial() or placement.is_replicate():
                    counts &= coordinates[dim] == 0
            found.setdefault((x.device_mesh, x.device), []).extend([local] if counts else [])
    return found


def _completed(partial: Tensor, reduce_op: str, group: Any) -> Tensor:
    if reduce_op not in ("sum", "avg"):
        raise InvalidArgumentError(
            f"a DTensor that awaits a {reduce_op} must be redistributed first"
        )
    total = partial.clone()
    all_reduce(total, group, op=dist.ReduceOp.SUM if reduce_op == "sum" else dist.ReduceOp.AVG)
    return total


def _groups_within(mesh: Any, group: Any) -> list[Any]:
    """Those that join a mesh's parts, unless the caller's group will."""
    if mesh is None:
        return []
    ranks = set(mesh.mesh.flatten().tolist())
    shared = ranks & set(dist.get_process_group_ranks(group) if group is not None else [])
    if shared == ranks:
        return []
    if len(shared) > 1:
        raise InvalidArgumentError(
            "the group must have all the ranks of a DTensor's mesh, or only this one"
        )
    return [mesh.get_group(dim) for dim in range(mesh.ndim)]


def _state(op: str, tensors: Sequence[Tensor], device: torch.device) -> Tensor:
    """Words, or the bits of the largest magnitude, which as integers put NaN above the rest."""
    if op != "absmax":
        return words_of(op, tensors, device)
    largest = [torch.zeros((), dtype=torch.float64, device=device)]
    for dtype in {x.dtype for x in tensors}:
        if alike := [x for x in tensors if x.dtype == dtype and x.numel()]:
            alike = alike if dtype.itemsize > 1 else [x.float() for x in alike]
            largest.append(torch.stack(torch._foreach_norm(alike, math.inf)).max().double())
    greatest = torch.stack(largest).max()
    return greatest.masked_fill(greatest.isnan(), math.nan).view(torch.int64)


def _merge(op: str, state: Tensor, group: Any) -> None:
    dist.all_reduce(state, dist.ReduceOp.MAX if op == "absmax" else dist.ReduceOp.SUM, group)


def _check_group(group: Any, keyword: str) -> None:
    mistaken = isinstance(group, int | float | str | dist.ReduceOp | dist.ReduceOp.RedOpType)
    if mistaken and group is not dist.GroupMember.NON_GROUP_MEMBER:
        raise TypeError(f"the process group comes here, not {group!r}; name it as {keyword}=")


def _device_for(group: Any, own: torch.device) -> torch.device:
    """All ranks must choose one back end, whatever tensors each has."""
    if (
        own.type != "cuda"
        and "nccl" in dist.get_backend_config(group)
        and torch.cuda.is_available()
    ):
        return torch.device("cuda", torch.cuda.current_device())
    return own


def _types_of_all(types: set[torch.dtype], device: torch.device, group: Any) -> set[torch.dtype]:
    counts = torch.tensor([int(each in types) for each in FLOAT_TYPES], device=device)
    dist.all_reduce(counts, group=group)
    return {each for each, count in zip(FLOAT_TYPES, counts.tolist(), strict=True) if count}


def _widest(types: set[torch.dtype]) -> torch.dtype:
    wide = [each if each.itemsize > 1 else torch.float32 for each in types]
    return functools.reduce(torch.promote_types, wide) if wide else torch.float32
