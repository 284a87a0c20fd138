"""Turns each of PyTorch's ways to index a destination into one: a key for each row of a matrix."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from warpfold._errors import InvalidArgumentError
from warpfold.torch._operators import axis, check, primitive
from warpfold.torch._runs import BadIndexError, require


class Scatter(NamedTuple):
    """Row i goes to the place in the target's first `rank` axes that is `keys[i]` in C order."""

    target: Tensor
    """A view of the destination, with its axes in the `order`."""
    order: list[int]
    rank: int
    keys: Tensor
    rows: Tensor

    def matrix(self) -> Tensor:
        """The destination, with a row for each key."""
        return self.target.reshape(math.prod(self.target.shape[: self.rank]), self.rows.shape[1])

    def restore(self, matrix: Tensor) -> Tensor:
        """The inverse of `matrix`."""
        back = sorted(range(len(self.order)), key=self.order.__getitem__)
        return matrix.reshape(self.target.shape).permute(back).contiguous()


def slices(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Scatter:
    """As `index_add` has it."""
    _check(input, source, [index])
    dim = axis(input, dim)
    input, source = torch.atleast_1d(input), torch.atleast_1d(source)
    shape = [*input.shape[:dim], index.numel(), *input.shape[dim + 1 :]]
    if index.ndim > 1 or list(source.shape) != shape:
        raise InvalidArgumentError(
            f"the index must be a vector, and the source must have the shape {shape}, but they "
            f"have {list(index.shape)} and {list(source.shape)}"
        )
    order = [dim, *[i for i in range(input.ndim) if i != dim]]
    return _scatter(input, order, 1, index, source.permute(order))


def elements(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Scatter:
    """As `scatter_add` has it. Where the index was expanded, whole rows move together."""
    _check(input, src, [index])
    dim = axis(input, dim)
    input, index, src = torch.atleast_1d(input, index, src)
    if index.numel() == 0:
        return Scatter(
            input, list(range(input.ndim)), input.ndim, index.flatten(), src.flatten()[:0, None]
        )
    fits = index.ndim == input.ndim == src.ndim and all(
        size <= src.shape[i] and (i == dim or size <= input.shape[i])
        for i, size in enumerate(index.shape)
    )
    if not fits:
        raise InvalidArgumentError(
            f"the index of shape {list(index.shape)} must fit in src, {list(src.shape)}, and apart "
            f"from dimension {dim}, in the input, {list(input.shape)}"
        )
    src = src[tuple([slice(size) for size in index.shape])]
    repeated = [
        i
        for i, size in enumerate(index.shape)
        if i != dim and size == input.shape[i] and (size == 1 or index.stride(i) == 0)
    ]
    keyed = [i for i in range(input.ndim) if i not in repeated]
    order = keyed + repeated
    index = index.permute(order)[(..., *[0] * len(repeated))]
    places = [
        index
        if i == dim
        else torch.arange(src.shape[i], device=index.device).view(-1, *[1] * (len(keyed) - 1 - n))
        for n, i in enumerate(keyed)
    ]
    if len(keyed) > 1:
        places[keyed.index(dim)] = bounded(index, input.shape[dim], False)
    keys = _flat(places, [input.shape[i] for i in keyed])
    return _scatter(input, order, len(keyed), keys, src.permute(order))


def subscripts(input: Tensor, indices: Sequence[Tensor | None], values: Tensor) -> Scatter:
    """As `input[indices]` has it, where None stands for a whole axis."""
    listed: list[Tensor | None] = []
    for index in indices:
        if index is None or index.dtype not in (torch.bool, torch.uint8):
            listed.append(index)
        elif index.shape == input.shape[len(listed) : len(listed) + index.ndim]:
            listed += index.nonzero(as_tuple=True)
        else:
            raise BadIndexError(
                f"a mask of shape {list(index.shape)} does not fit {list(input.shape)}"
            )
    if len(listed) > input.ndim:
        raise BadIndexError(f"too many indices for a tensor with {input.ndim} dimensions")
    keyed = [i for i, index in enumerate(listed) if index is not None]
    places = [index.to(input.device) for index in listed if index is not None]
    values = values.to(input.device) if values.ndim == 0 else values
    _check(input, values, places)
    extents = [input.shape[i] for i in keyed]
    keys = _flat([bounded(*each, True) for each in zip(places, extents, strict=True)], extents)
    others = [i for i in range(input.ndim) if i not in keyed]
    # Adjacent subscripts leave their axes in place, and others put them first.
    before = keyed[0] if keyed[-1] - keyed[0] < len(keyed) else 0
    shape = [input.shape[i] for i in others]
    values = values.expand(shape[:before] + list(keys.shape) + shape[before:])
    values = values.movedim(list(range(before, before + keys.ndim)), list(range(keys.ndim)))
    return _scatter(input, keyed + others, len(keyed), keys, values)


def bounded(index: Tensor, size: int, wraps: bool) -> Tensor:
    """The same index, or an error. Within a key, a bad one could pass for another place."""
    result: Tensor = _bounded(index, size, wraps)
    return result


def _bounded_kernel(index: Tensor, size: int, wraps: bool) -> Tensor:
    wrapped = torch.where(index < 0, index.long() + size, index) if wraps else index.long()
    result = wrapped.clamp(0, max(size - 1, 0)).contiguous()
    good = (result == wrapped) & (size > 0)
    if not index.is_cuda and not good.all():
        raise BadIndexError(f"index {index[~good][0]} is out of bounds for a size of {size}")
    require(good.all(), "an index is out of bounds")
    return result


_bounded = primitive("_bounded", _bounded_kernel)
_bounded.register_fake(lambda index, size, wraps: index.new_empty(index.shape, dtype=torch.int64))


def _flat(places: Sequence[Tensor], extents: Sequence[int]) -> Tensor:
    keys = places[0]
    for place, extent in zip(places[1:], extents[1:], strict=True):
        keys = keys * extent + place
    return keys


def _scatter(input: Tensor, order: list[int], rank: int, keys: Tensor, values: Tensor) -> Scatter:
    target = input.permute(order)
    rows = values.reshape(keys.numel(), math.prod(target.shape[rank:]))
    return Scatter(target, order, rank, keys.flatten(), rows)


def _check(input: Tensor, source: Tensor, indices: Sequence[Tensor]) -> None:
    check("input", input)
    check("the source", source)
    if source.dtype != input.dtype:
        raise InvalidArgumentError(
            f"the input is of {input.dtype}, but the source of {source.dtype}"
        )
    for index in indices:
        check("the index", index)
        if index.dtype not in (torch.int32, torch.int64):
            raise InvalidArgumentError(f"the index must be of int32 or int64, not {index.dtype}")
    for other in (source, *indices):
        if other.device != input.device:
            raise InvalidArgumentError(f"the tensors are on {input.device} and on {other.device}")
