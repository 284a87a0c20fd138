"""The functions give the exact value rounded once: that of `fractions`, and that of a server."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tensors import (
    NUMPY,
    as_numpy,
    assert_same,
    exact_scatter,
    floats,
    numbered,
    random_index,
    seeds,
    wild_tensor,
)

import oracle
import warpfold.torch as wt

shapes = st.lists(st.integers(1, 5), min_size=1, max_size=4).map(tuple)
REDUCTIONS = {
    "sum": wt.sum,
    "mean": wt.mean,
    "var": lambda x, dim, keepdim: wt.var(x, dim, keepdim=keepdim, correction=0),
    "std": lambda x, dim, keepdim: wt.std(x, dim, False, keepdim),
    "l1": lambda x, dim, keepdim: wt.vector_norm(x, 1, dim, keepdim),
    "l2": lambda x, dim, keepdim: wt.vector_norm(x, 2, dim, keepdim),
    "absmax": lambda x, dim, keepdim: wt.vector_norm(x, math.inf, dim, keepdim),
    "logsumexp": wt.logsumexp,
    "quantile": lambda x, dim, keepdim: wt.quantile(x, 0.3, dim[0], keepdim),
}


@pytest.mark.parametrize("op", REDUCTIONS)
@given(seed=seeds, shape=shapes, dtype=floats, keepdim=st.booleans(), data=st.data())
def test_reductions(client, device, op, seed, shape, dtype, keepdim, data):
    most = 1 if op == "quantile" else None
    dims = data.draw(st.lists(st.integers(-len(shape), -1), min_size=1, max_size=most, unique=True))
    x = wild_tensor(seed, shape, dtype, device)
    result = REDUCTIONS[op](x, dims, keepdim)
    assert (result.shape, result.dtype) == (x.sum(dims, keepdim).shape, dtype)
    assert result.device == x.device

    assert_same(REDUCTIONS[op](x, tuple(dims), keepdim), result)  # Some have a shortcut for this.

    options = {"axis": dims, "dtype": NUMPY[dtype], **({"q": [0.3]} if op == "quantile" else {})}
    served = client.reduce(as_numpy(x), op, **options)
    assert as_numpy(result).tobytes() == np.asarray(served[op]).tobytes()
    if op != "logsumexp":
        oracle.check(served, {"a": as_numpy(x), "ops": [op], **options})


@given(seeds, shapes, floats, st.integers(0, 9), st.sampled_from([1, 1, -1, 0.1]), st.data())
def test_index_add(device, seed, shape, dtype, count, alpha, data):
    dim = data.draw(st.integers(0, len(shape) - 1))
    old = wild_tensor(seed, shape, dtype, device)
    source = wild_tensor(seed + 1, (*shape[:dim], count, *shape[dim + 1 :]), dtype, device)
    index = random_index(seed, count, shape[dim], device).to(
        torch.int32 if seed % 2 else torch.int64
    )
    want = exact_scatter(old, numbered(old).index_select(dim, index), source, alpha=alpha)
    assert_same(wt.index_add(old, dim, index, source, alpha=alpha), want)
    with wt.exact():
        assert_same(old.index_add(dim, index, source, alpha=alpha), want)
        assert_same(old.index_add_(dim, index, source, alpha=alpha), want)


@given(seeds, floats, st.integers(1, 40), st.integers(1, 20))
def test_index_add_is_the_servers_sum_by_keys(client, device, seed, dtype, count, width):
    rows = wild_tensor(seed, (count, width), dtype, device)
    keys = random_index(seed, count, 6, device)
    served = client.sum(as_numpy(rows), keys=keys.cpu().numpy(), groups=6, dtype=NUMPY[dtype])
    assert (
        as_numpy(wt.index_add(rows.new_zeros(6, width), 0, keys, rows)).tobytes()
        == served.tobytes()
    )


@given(
    seeds,
    shapes,
    floats,
    st.sampled_from(["sum", "mean", "amax", "amin"]),
    st.booleans(),
    st.data(),
)
def test_scatters(device, seed, shape, dtype, reduce, include_self, data):
    dim = data.draw(st.integers(0, len(shape) - 1))
    extents = [
        data.draw(st.integers(0, 7) if i == dim else st.just(size) | st.integers(1, size))
        for i, size in enumerate(shape)
    ]
    stored = [data.draw(st.sampled_from([size, min(size, 1)])) for size in extents]
    index = random_index(seed, stored, shape[dim], device).expand(extents)
    old = wild_tensor(seed, shape, dtype, device)
    src = wild_tensor(seed + 1, [size + seed % 2 for size in extents], dtype, device)
    used = src[tuple(map(slice, extents))]
    want = exact_scatter(old, numbered(old).gather(dim, index), used, reduce, include_self)
    assert_same(wt.scatter_reduce(old, dim, index, src, reduce, include_self=include_self), want)
    if reduce == "sum" and include_self:
        assert_same(wt.scatter_add(old, dim - len(shape), index, src), want)
    with wt.exact():
        assert_same(old.scatter_reduce_(dim, index, src, reduce, include_self=include_self), want)


@given(seeds, shapes, floats, st.data())
def test_accumulating_index_put(device, seed, shape, dtype, data):
    kinds = [data.draw(st.sampled_from(["all", "row", "column", "mask"])) for _ in shape]
    kinds[data.draw(st.integers(0, len(shape) - 1))] = "row"
    indices = [
        None
        if kind == "all"
        else torch.arange(size, device=device) == seed % size
        if kind == "mask"
        else random_index(seed + i, (3,) if kind == "row" else (2, 1), size, device, -size)
        for i, (kind, size) in enumerate(zip(kinds, shape, strict=True))
    ]
    old = wild_tensor(seed, shape, dtype, device)
    places = torch.ops.aten.index(numbered(old), indices)
    values = wild_tensor(seed + 1, places.shape[seed % (places.ndim + 1) :], dtype, device)
    want = exact_scatter(old, places, values.expand(places.shape))
    with wt.exact():
        assert_same(torch.ops.aten.index_put(old, indices, values, True), want)
        assert_same(torch.ops.aten.index_put_(old, indices, values, True), want)


@given(seeds, floats, st.integers(0, 30), st.integers(0, 9))
def test_bincount(device, seed, dtype, count, minlength):
    index = random_index(seed, count, 6, device)
    weights = wild_tensor(seed, (count,), dtype, device)
    like = torch.bincount(index.cpu(), weights.cpu(), minlength)
    old = torch.zeros(like.shape, dtype=dtype if dtype == torch.float32 else torch.float64)
    assert count == 0 or like.dtype == old.dtype
    assert_same(wt.bincount(index, weights, minlength), exact_scatter(old, index, weights))


@given(
    seeds, floats, st.lists(st.integers(0, 6), min_size=1, max_size=5), st.sampled_from([None, 3.0])
)
def test_sums_of_segments(device, seed, dtype, lengths, initial):
    lengths = torch.tensor(lengths, device=device)
    data = wild_tensor(seed, (int(lengths.sum()), 3), dtype, device)
    old = data.new_full((len(lengths), 3), initial or 0)
    want = exact_scatter(old, numbered(old).repeat_interleave(lengths, 0), data)
    assert_same(wt.segment_reduce(data, "sum", lengths=lengths, initial=initial), want)


@pytest.mark.parametrize("reduce", ["sum", "mean", "prod", "max", "min"])
@pytest.mark.parametrize("initial", [None, 0, 1.5])
def test_segments_follow_pytorch(device, reduce, initial):
    data = torch.randn(2, 7, 3, dtype=torch.float64)
    for name, bounds in [("lengths", [[3, 0, 4], [1, 5, 1]]), ("offsets", [[1, 1, 4], [2, 6, 7]])]:
        want = torch.segment_reduce(
            data, reduce, axis=1, initial=initial, **{name: torch.tensor(bounds)}
        )
        given = {name: torch.tensor(bounds, device=device)}
        got = wt.segment_reduce(data.to(device), reduce, axis=1, initial=initial, **given)
        torch.testing.assert_close(got.cpu(), want, equal_nan=True)


SCALAR, EMPTY, CUBE = (), (0, 3), (2, 3, 4)
QS = torch.tensor([0, 0.26, 0.5, 1], dtype=torch.float64)


@pytest.mark.parametrize(
    ("name", "shape", "args", "kwargs"),
    [
        *[
            (name, shape, (), {})
            for name in ("sum", "mean", "var")
            for shape in (SCALAR, EMPTY, CUBE)
        ],
        ("sum", SCALAR, (-1, True), {}),
        ("sum", EMPTY, (0,), {}),
        ("sum", EMPTY, (1,), {}),
        ("sum", CUBE, ((), True), {}),
        ("sum", CUBE, (), {"dim": (2, 0), "dtype": torch.float32}),
        ("sum", CUBE, (), {"dtype": torch.int64}),
        ("var", CUBE, (False,), {}),
        ("var", CUBE, (1,), {"unbiased": False, "keepdim": True}),
        ("std", CUBE, (), {"dim": -1, "correction": 2}),
        ("logsumexp", EMPTY, (0,), {}),
        ("logsumexp", CUBE, ((0, 1), True), {}),
        *[("vector_norm", CUBE, (p, 1), {}) for p in (0, 1, 3, 0.5, -2, -math.inf)],
        ("vector_norm", EMPTY, (), {}),
        ("quantile", SCALAR, (0.5,), {}),
        ("quantile", CUBE, (QS,), {"keepdim": True}),
        *[
            ("quantile", CUBE, (QS, 2, True), {"interpolation": how})
            for how in ("linear", "lower", "higher", "nearest", "midpoint")
        ],
    ],
)
@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
def test_arguments_mean_what_they_do_in_pytorch(device, name, shape, args, kwargs):
    x = torch.randn(shape, dtype=torch.float64) * 9
    want = getattr(torch.linalg if name == "vector_norm" else torch, name)(x, *args, **kwargs)
    got = getattr(wt, name)(x.to(device), *args, **kwargs)
    torch.testing.assert_close(got.cpu(), want, equal_nan=True)


def test_a_result_is_rounded_once(device):
    x = torch.tensor([1, 2**-24, 2**-80], device=device)
    assert wt.sum(x).item() == 1 + 2**-23
    assert wt.sum(x.double(), dtype=torch.float32).item() == 1 + 2**-23
    assert (
        wt.index_add(x[:1], 0, torch.zeros(2, dtype=int, device=device), x[1:]).item() == 1 + 2**-23
    )
    assert wt.mean(torch.tensor([2**62, 2**62, 1], device=device), dtype=torch.float64) == 2**63 / 3


def test_a_lazy_negation_counts(device):
    assert wt.sum(torch.tensor([1 + 2j], device=device).conj().imag) == -2


def test_quantiles_between_infinities(device):
    x = torch.tensor(
        [[-math.inf, 1], [1, math.inf], [math.inf] * 2, [-math.inf, math.inf], [1, math.nan]],
        device=device,
    )
    assert_same(wt.quantile(x, 0.5, 1, interpolation="midpoint"), wt.quantile(x, 0.5, 1))
    assert_same(wt.quantile(x, 0.5, 1, interpolation="lower"), wt.quantile(x, 0, 1))
