"""Tensors for the tests, and their exact results."""

from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import strategies as st

import oracle
from strategies import wild

NUMPY = {
    torch.float16: np.float16,
    torch.bfloat16: ml_dtypes.bfloat16,
    torch.float32: np.float32,
    torch.float64: np.float64,
}
floats = st.sampled_from(list(NUMPY))
seeds = st.integers(0, 2**32)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def wild_tensor(seed, shape, dtype, device="cpu"):
    """Its axes lie in memory in any order."""
    values = torch.from_numpy(wild(seed, shape, NUMPY[dtype]).astype(np.float64))
    order = np.random.default_rng(seed).permutation(len(shape))
    stored = values.to(device, dtype).permute(tuple(order)).contiguous()
    return stored.permute(tuple(np.argsort(order)))


def as_numpy(x):
    return x.detach().cpu().double().numpy().astype(NUMPY[x.dtype])


def random_index(seed, shape, size, device="cpu", least=0):
    drawn = np.random.default_rng(seed).integers(least, size, shape)
    return torch.as_tensor(drawn, device=device)


def spread_out(*shape, device="cpu", seed=0):
    """Floats whose sum depends on the order in which it is rounded."""
    generator = torch.Generator().manual_seed(seed)
    scales = 2.0 ** torch.randint(-12, 12, shape, generator=generator)
    return (torch.randn(shape, generator=generator) * scales).to(device)


def assert_same(got, want):
    """The same type, shape and values, with NaN equal to NaN."""
    torch.testing.assert_close(got, want, rtol=0, atol=0, equal_nan=True, check_device=False)


def exact_scatter(old, places, terms, reduce="sum", include_self=True, alpha=1):
    """`places` says which element of `old`, in C order, each of the terms goes to."""
    values = old.flatten().tolist()
    groups = {}
    for place, term in zip(places.flatten().tolist(), terms.flatten().tolist(), strict=True):
        groups.setdefault(place, [Fraction(values[place])] if include_self else [])
        groups[place].append(Fraction(term) * Fraction(alpha))
    combine = {"sum": sum, "mean": lambda x: sum(x) / len(x), "amax": max, "amin": min}[reduce]
    for place, group in groups.items():
        values[place] = oracle.rounded(combine(group), NUMPY[old.dtype])
    return torch.tensor(values, dtype=torch.float64).to(old.dtype).view(old.shape)


def numbered(x):
    """Each element's place in C order."""
    return torch.arange(x.numel(), device=x.device).view(x.shape)
