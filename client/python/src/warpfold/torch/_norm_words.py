"""The state of a norm over many tensors, as integers that merge by plain addition."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from warpfold._errors import InvalidArgumentError
from warpfold.torch._operators import all_plain, plain, primitive, unobserved
from warpfold.torch._runs import FLOAT_TYPES, Place, Plan


def words_of(op: str, tensors: Sequence[Tensor], device: torch.device) -> Tensor:
    """For "l1" or "l2", and float tensors that are all on the device."""
    direct = unobserved() and all_plain(tensors)
    # An operator finds its device from a tensor, so there must be one.
    words: Tensor = (_words_kernel if direct else _words)(
        tensors or [torch.empty(0, device=device)], op
    )
    return words


def norm_of(op: str, words: Tensor, dtype: torch.dtype) -> Tensor:
    norm: Tensor = (_norm_kernel if unobserved() and plain(words) else _norm)(words, op, dtype)
    return norm


@functools.cache
def _plan(op: str, dtype: torch.dtype, place: Place) -> Plan:
    return place.plan(op, dtype, [("a", "f64", (0,), (1,))])


def _packed(x: Tensor) -> Tensor:
    """The order of the elements does not matter."""
    return x.permute(sorted(range(x.ndim), key=x.stride, reverse=True)).contiguous()


def _words_kernel(tensors: Sequence[Tensor], op: str) -> Tensor:
    place = Place.of(tensors[0].device)
    plan = _plan(op, torch.float64, place)
    packed = [x if x.is_contiguous() else _packed(x) for x in tensors]
    words = torch.empty(plan.word_count, dtype=torch.int64, device=place.device)
    stream, scratch = place.lend(plan.words_scratch_bytes)
    pieces = [(x.data_ptr(), FLOAT_TYPES[x.dtype], x.numel()) for x in packed]
    plan.pieces_to_words(pieces, words.data_ptr(), stream, scratch.data_ptr())
    return words


def _words_fake(tensors: Sequence[Tensor], op: str) -> Tensor:
    count = _plan(op, torch.float64, Place.of(torch.device("cpu"))).word_count
    return tensors[0].new_empty(count, dtype=torch.int64)


def _norm_kernel(words: Tensor, op: str, dtype: torch.dtype) -> Tensor:
    place = Place.of(words.device)
    plan = _plan(op, dtype, place)
    words = words.contiguous()
    if words.shape != (plan.word_count,) or words.dtype != torch.int64:
        raise InvalidArgumentError(f"these are not the words of {op}")
    norm = words.new_empty((), dtype=dtype)
    stream, scratch = place.lend(plan.words_scratch_bytes)
    plan.finish_words(words.data_ptr(), [norm.data_ptr()], stream, scratch.data_ptr(), 0)
    return norm


_words = primitive("_norm_words", _words_kernel)
_words.register_fake(_words_fake)
_norm = primitive("_norm_of_words", _norm_kernel)
_norm.register_fake(lambda words, op, dtype: words.new_empty((), dtype=dtype))
