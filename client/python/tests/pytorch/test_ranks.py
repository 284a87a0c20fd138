"""Norms and sums have the same bits however they are spread over processes."""

import math
from fractions import Fraction

import numpy as np
import pytest
import torch
import torch.distributed as dist
from hypothesis import given
from hypothesis import strategies as st
from tensors import NUMPY, assert_same, floats, needs_gpu, seeds, spread_out, wild_tensor
from torch.distributed.tensor import (
    DTensor,
    Partial,
    Replicate,
    Shard,
    distribute_tensor,
    init_device_mesh,
)

import oracle
import warpfold.torch as wt


@given(
    seeds, st.lists(st.tuples(floats, st.lists(st.integers(0, 4), max_size=3)), max_size=6), floats
)
def test_the_total_norm_is_exact(device, seed, kinds, dtype):
    tensors = [wild_tensor(seed + i, shape, own, device) for i, (own, shape) in enumerate(kinds)]
    tensors = [x[::2] if x.ndim and seed % 2 else x for x in tensors]
    values = [abs(Fraction(value)) for x in tensors for value in x.flatten().tolist()]
    wanted = {
        1: oracle.rounded(sum(values), NUMPY[dtype]),
        2: oracle.root(sum((x * x for x in values), Fraction()), dtype=NUMPY[dtype]),
        "inf": oracle.rounded(max(values, default=0), NUMPY[dtype]),
    }
    for order, want in wanted.items():
        norm = wt.get_total_norm(tensors, norm_type=order, dtype=dtype)
        assert (norm.item(), norm.dtype) == (want, dtype)


@pytest.mark.parametrize("order", [1, 2, math.inf])
def test_clipping_follows_pytorch(device, order):
    def clipped(clip, bad=None, **options):
        parameters = [
            torch.zeros(9, 2, device=device, dtype=dtype)
            for dtype in (torch.bfloat16, torch.float32, torch.float32)
        ]
        for i, each in enumerate(parameters[:2]):
            each.grad = spread_out(9, 2, device=device, seed=i).to(each.dtype)
        if bad is not None:
            parameters[0].grad[3, 1] = bad
        return clip(iter(parameters), 0.5, norm_type=order, **options), [
            each.grad for each in parameters[:2]
        ]

    theirs = torch.nn.utils.clip_grad_norm_
    for bad in (None, math.inf, -math.nan):
        torch.testing.assert_close(
            clipped(wt.clip_grad_norm_, bad),
            clipped(theirs, bad),
            rtol=0.02,
            atol=0,
            equal_nan=True,
        )
    with pytest.raises(RuntimeError, match="is nan"):
        clipped(wt.clip_grad_norm_, math.nan, error_if_nonfinite=True)


@needs_gpu
def test_the_launches_do_not_grow_with_the_tensors():
    def launches(count):
        tensors = [
            torch.ones(99, device="cuda", dtype=dtype) for dtype in NUMPY for _ in range(count)
        ]
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            assert wt.get_total_norm(tensors, norm_type=1) == 99 * len(tensors)
        return sum(
            event.device_type == torch.autograd.DeviceType.CUDA for event in profile.events()
        )

    assert 0 < launches(1) == launches(30) < 20


def check_lists(rank, ranks, device):
    whole = [
        spread_out(700, device=device, seed=i).to(dtype)
        for i, dtype in enumerate([torch.bfloat16, torch.float32])
    ]
    cuts = [0, *sorted(np.random.default_rng(ranks).integers(0, 700, ranks - 1)), 700]
    for order in (1, 2, "inf"):
        want = wt.get_total_norm(whole, norm_type=order)
        pieces = [x[cuts[rank] : cuts[rank + 1]] for x in whole]
        assert_same(wt.get_total_norm(pieces, dist.group.WORLD, norm_type=order), want)
        # The ranks have different types, and the third has nothing.
        assert_same(wt.get_total_norm(whole[rank::ranks], dist.group.WORLD, norm_type=order), want)


def check_dtensors(rank, ranks, device):
    line = init_device_mesh(device, (ranks,))
    plane = init_device_mesh(device, (1, ranks))
    x, y = spread_out(2, 50, device=device), spread_out(7, device=device).bfloat16()
    spread = [
        distribute_tensor(x, line, [Shard(0)], src_data_rank=None),
        distribute_tensor(y, line, [Replicate()], src_data_rank=None),
        distribute_tensor(x, plane, [Replicate(), Shard(1)], src_data_rank=None),
        DTensor.from_local(x * (rank == ranks - 1), line, [Partial()]),
    ]
    want = wt.get_total_norm([x, y, x, x])
    assert_same(wt.get_total_norm(spread), want)
    assert_same(wt.get_total_norm(spread, dist.group.WORLD), want)
    assert_same(wt.get_total_norm([*spread, y]), wt.get_total_norm([x, y, x, x, y]))

    parameter = torch.nn.Parameter(torch.zeros_like(spread[0]))
    parameter.grad = spread[0].clone()
    norm = wt.clip_grad_norm_(parameter, 1.0)
    assert_same(parameter.grad.to_local(), spread[0].to_local() * (1 / (norm + 1e-6)))
    with wt.exact():
        assert_same(spread[2].sum(0).to_local(), wt.sum(spread[2].to_local(), 0))


def check_all_reduce(rank, ranks, device):
    for dtype in NUMPY:
        for shape in [(), (0,), (5, 7)]:
            parts = torch.stack([wild_tensor(i, shape, dtype, device) for i in range(ranks)])
            for turn, (op, reduce) in enumerate(
                [(dist.ReduceOp.SUM, wt.sum)] * 2 + [(dist.ReduceOp.AVG, wt.mean)]
            ):
                own = wild_tensor((rank + turn) % ranks, shape, dtype, device)
                wt.all_reduce(own, op=op)
                assert_same(own, reduce(parts, 0))
    counts = torch.tensor([2**60 + 1], device=device)
    wt.all_reduce(counts)
    assert counts == ranks * (2**60 + 1)


def one_rank(rank, ranks, store, backend, device):
    dist.init_process_group(backend, f"file://{store}", rank=rank, world_size=ranks)
    for check in (check_lists, check_dtensors, check_all_reduce):
        check(rank, ranks, device)
    dist.barrier()
    dist.destroy_process_group()


@pytest.mark.parametrize(
    ("backend", "place", "ranks"),
    [
        *[("gloo", "cpu", ranks) for ranks in (1, 2, 3)],
        pytest.param("nccl", "cuda", 1, marks=needs_gpu),
    ],
)
def test_across_processes(tmp_path, monkeypatch, backend, place, ranks):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(one_rank, (ranks, tmp_path / "store", backend, place), ranks)
