"""The functions as operators of PyTorch: gradients, tracing, autocast, graphs and errors."""

import subprocess
import sys

import pytest
import torch
from tensors import assert_same, needs_gpu, spread_out

import warpfold
import warpfold.torch as wt

ops = torch.ops.warpfold


def samples(device):
    """For each name, the operator, and its arguments and keywords."""
    generator = torch.Generator().manual_seed(1)

    def real(*shape):
        return (
            torch.randn(shape, generator=generator, dtype=torch.float64).to(device).requires_grad_()
        )

    def whole(values):
        return torch.tensor(values, device=device)

    def scatter():
        return real(3, 2), 0, whole([[0, 2], [0, 1], [2, 2], [0, 1]]), real(4, 2)

    rows = whole([2, 0, 2, 2])
    q = torch.tensor([0.1, 0.6], dtype=torch.float64, device=device, requires_grad=True)
    return {
        "sum": (ops.sum, (real(2, 3), [1], True), {}),
        "mean": (ops.mean, (real(2, 3),), {}),
        "var": (ops.var, (real(2, 3, 2), [0, 1]), {}),
        "std": (ops.std, (real(2, 3), [1]), {"correction": 0}),
        **{f"norm {p}": (ops.vector_norm, (real(2, 3), p, [1]), {}) for p in (1, 2, 3)},
        "logsumexp": (ops.logsumexp, (real(2, 3), [0]), {}),
        "quantile": (ops.quantile, (real(2, 5), q, 1), {}),
        "midpoint": (ops.quantile, (real(5), q), {"interpolation": "midpoint"}),
        "index_add": (ops.index_add, (real(3, 2), 0, rows, real(4, 2)), {}),
        "alpha": (ops.index_add, (real(2, 3), 1, rows, real(2, 4)), {"alpha": -0.5}),
        "scatter_add": (ops.scatter_add, scatter(), {}),
        "expanded": (ops.scatter_add, (real(3, 2), 0, rows[:, None].expand(4, 2), real(4, 2)), {}),
        **{
            f"scatter {how} {own}": (ops.scatter_reduce, (*scatter(), how), {"include_self": own})
            for how in ("mean", "prod", "amax")
            for own in (True, False)
        },
        **{
            f"segments {how}": (
                ops.segment_reduce,
                (real(6, 2), how),
                {"offsets": whole([1, 3, 5])},
            )
            for how in ("sum", "mean", "prod", "min")
        },
        "initial": (
            ops.segment_reduce,
            (real(4), "mean"),
            {"lengths": whole([3, 0, 1]), "initial": 2},
        ),
        "bincount": (ops.bincount, (rows, real(4), 5), {}),
    }


NAMES = list(samples("cpu"))


@pytest.mark.parametrize("name", NAMES)
def test_opcheck(device, name):
    torch.library.opcheck(*samples(device)[name])


@pytest.mark.parametrize("name", NAMES)
def test_first_and_second_gradients(device, name):
    op, args, kwargs = samples(device)[name]
    assert torch.autograd.gradcheck(lambda *given: op(*given, **kwargs), args)
    assert torch.autograd.gradgradcheck(lambda *given: op(*given, **kwargs), args, nondet_tol=1e-12)


def test_opcheck_of_the_primitives(device):
    x = torch.randn(4, 3, device=device, requires_grad=True)
    keys = torch.tensor([1, 0, 1, 1], device=device)
    q = torch.tensor([0.5], device=device, dtype=torch.float64)
    words = ops._norm_words([x.detach()], "l2")
    for op, args in [
        (ops._reduce, (x, "var", [0], True, torch.float32, 1.0)),
        (ops._by_keys, (x, keys, x[:2].detach().requires_grad_(), "sum", 2, 1.0, torch.float32)),
        (ops._by_offsets, (x, torch.tensor([0, 1, 4], device=device), "max")),
        (ops._quantile, (x, q, "linear", torch.float32)),
        (ops._bincount, (keys, x[:, 0].detach().requires_grad_(), 0)),
        (ops._bounded, (keys, 2, True)),
        (ops._joined, (torch.tensor([0, 1, 4], device=device), 4, True)),
        (ops._norm_words, ([x.detach(), q], "l1")),
        (ops._norm_of_words, (words, "l2", torch.float32)),
    ]:
        torch.library.opcheck(op, args)


def test_gradients_at_corners_are_pytorchs(device):
    index = torch.tensor([0, 0, 1, 1, 2, 2], device=device)
    zeros = torch.tensor([0.0, 3, 0, 0, 2, 2], device=device)
    for name, x, call in [
        ("std", torch.ones(3), lambda f, x: f(x)),
        ("vector_norm", torch.zeros(3), lambda f, x: f(x)),
        ("quantile", torch.tensor([1, torch.nan, 2, 3]), lambda f, x: f(x, 0.5)),
        ("scatter_reduce", zeros / zeros, lambda f, x: f(x.new_zeros(3), 0, index, x, "amax")),
        ("vector_norm", zeros, lambda f, x: f(x, 0.5)),
        ("scatter_reduce", zeros, lambda f, x: f(x.new_ones(3), 0, index, x, "prod")),
        ("scatter_reduce", zeros, lambda f, x: f(x.new_zeros(3), 0, index, x, "amax")),
    ]:
        x = x.to(device).clone().requires_grad_()
        theirs = getattr(torch.linalg if name == "vector_norm" else torch, name)
        got, want = (torch.autograd.grad(call(f, x).sum(), x) for f in (getattr(wt, name), theirs))
        torch.testing.assert_close(got, want, equal_nan=True)
    x = zeros.clone().requires_grad_()
    assert not torch.autograd.grad(wt.var(x, correction=7), x)[0].isfinite().any()


def test_a_mean_of_many_halves_has_its_gradient(device):
    x = torch.ones(2**17, dtype=torch.float16, device=device, requires_grad=True)
    keys = torch.zeros(len(x), dtype=torch.int64, device=device)
    for mean in (
        wt.mean(x),
        wt.scatter_reduce(x[:1].detach(), 0, keys, x, "mean", include_self=False),
    ):
        assert_same(torch.autograd.grad(mean.sum(), x)[0], torch.full_like(x, 2**-17))


def layer(x, index, lengths):
    """It calls every function that has results of a known shape."""
    totals = wt.index_add(x[:4], 0, index, x)
    means = wt.scatter_reduce(totals, 0, index[:, None].expand_as(x), x, "mean", include_self=False)
    across = wt.scatter_add(x, 1, (x > 0).long(), x)
    parts = wt.segment_reduce(x, "max", lengths=lengths)
    spreads = [
        wt.var(means, 1),
        wt.std(across, 1),
        wt.vector_norm(parts, dim=0),
        wt.logsumexp(x, 1),
    ]
    return torch.cat(
        [
            *spreads,
            wt.quantile(x, 0.3, 0),
            wt.mean(x, 0),
            wt.sum(x)[None],
            wt.get_total_norm([x, parts])[None],
        ]
    )


def inputs(device, rows=50, seed=0):
    index = torch.arange(rows, device=device) % 4
    lengths = torch.tensor([rows - 9, 9], device=device)
    return spread_out(rows, 8, device=device, seed=seed).requires_grad_(), index, lengths


@pytest.mark.parametrize(("backend", "dynamic"), [("aot_eager", True), ("inductor", False)])
def test_compiles_to_one_graph(device, backend, dynamic):
    torch.compiler.reset()
    compiled = torch.compile(layer, backend=backend, fullgraph=True, dynamic=dynamic)
    for rows in (50, 77) if dynamic else (50,):
        given = inputs(device, rows)
        got, want = compiled(*given), layer(*given)
        assert_same(got, want)
        torch.testing.assert_close(
            *(torch.autograd.grad(y.sum(), given[0]) for y in (got, want)), rtol=1e-4, atol=1e-2
        )


def test_tracers_record_the_operator_and_not_its_result():
    from torch.fx.experimental.proxy_tensor import make_fx

    assert make_fx(lambda x: wt.sum(x))(torch.ones(3))(torch.full((3,), 2.0)) == 6
    assert_same(torch.vmap(wt.sum)(torch.ones(2, 3)), torch.full((2,), 3.0))
    assert wt.mean(torch.empty(2, 3, device="meta"), 1).shape == (2,)
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(wt.sum, (torch.ones(3),), (torch.ones(3),))


@needs_gpu
def test_a_cuda_graph_replays_with_new_data():
    def step(x, index, lengths):
        y = layer(x, index, lengths)
        with wt.exact():
            table = torch.zeros(999, 8, device="cuda").index_add_(0, index, x.detach())
            return y.detach(), table, torch.autograd.grad(y.sum() + x[index].sum(), x)[0]

    given = inputs("cuda")
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step(*given)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = step(*given)
    for seed in (1, 2):
        fresh = inputs("cuda", seed=seed)
        with torch.no_grad():
            given[0].copy_(fresh[0])
        graph.replay()
        assert_same(results, step(*fresh))


@needs_gpu
def test_work_follows_the_current_stream_and_does_not_wait():
    x, index = torch.zeros(2**20, 4, device="cuda"), torch.zeros(2**20, dtype=int, device="cuda")

    def work():
        return wt.sum(x), wt.index_add(x[:1], 0, index, x), wt.get_total_norm([x])

    with torch.cuda.stream(side := torch.cuda.Stream()):
        torch.cuda.synchronize()
        work()
        x.fill_(0)
        torch.cuda._sleep(2 * 10**9)
        x.fill_(1)
        results = work()
        assert not side.query()
        assert [each.max().item() for each in results] == [2**22, 2**20 + 1, 2**11]


@needs_gpu
def test_scratch_is_pytorchs():
    rows, index = torch.ones(2**20, 16, device="cuda"), torch.arange(2**20, device="cuda") % 7
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    wt.index_add(rows[:7], 0, index, rows)
    assert index.nbytes < torch.cuda.max_memory_allocated() - before < rows.nbytes
    assert torch.cuda.memory_allocated() == before


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_autocast_gives_pytorchs_types(device, dtype):
    x, index = (
        torch.ones(4, 2, device=device, dtype=dtype),
        torch.zeros(4, 2, dtype=int, device=device),
    )
    calls = dict.fromkeys(["sum", "mean", "var", "std", "vector_norm"], (x,))
    calls |= {
        "logsumexp": (x, 0),
        "scatter_add": (x, 0, index, x),
        "index_add": (x, 0, index[:, 0], x),
    }
    calls |= (
        {"quantile": (x, 0.5)} if device == "cpu" else {"scatter_add": (x, 0, index, x.float())}
    )
    with torch.autocast(device, torch.bfloat16):
        for name, args in calls.items():
            want = getattr(torch.linalg if name == "vector_norm" else torch, name)(*args)
            assert getattr(wt, name)(*args).dtype == want.dtype
            with wt.exact():
                assert (
                    getattr(torch.linalg if name == "vector_norm" else torch, name)(*args).dtype
                    == want.dtype
                )


BAD_INDICES = [
    "wt.index_add(x, 0, t([0, 1, 3]), x)",
    "wt.index_add(x, 1, t([-1, 0]), x, alpha=2)",
    "wt.index_add(x[:0], 0, t([0, 0, 0]), x)",
    "wt.scatter_add(x, 1, t([[2, 0]]), x)",
    "wt.scatter_add(x, 0, t([[2**63 - 1, 0]]), x)",
    "wt.scatter_reduce(x, 0, t([[3]]).expand(1, 2), x, 'amax', include_self=False)",
    "wt.segment_reduce(x, 'sum', lengths=t([1, 1]))",
    "wt.segment_reduce(x, 'sum', offsets=t([[0, 3], [1, 2], [0, 1]]), axis=1)",
    "wt.bincount(t([0, -1]), x[0])",
    "wt.exact()(x.index_put_)((t([0]), t([-3])), x[0, 0], True)",
    "wt.exact()(x.repeat(9, 1).index_add_)(0, t([-1]), x[:1])",
    "wt.exact()(x.put_)(t([6]), x[0, :1], True)",
]


@pytest.mark.parametrize("call", BAD_INDICES)
def test_a_bad_index_raises(call):
    with pytest.raises(wt.BadIndexError):
        eval(call, {"wt": wt, "x": torch.ones(3, 2), "t": torch.tensor})


@needs_gpu
def test_a_bad_index_on_a_gpu_fails_an_assertion():
    start = "import torch, warpfold.torch as wt; x = torch.ones(3, 2).cuda(); "
    start += "t = lambda values: torch.tensor(values).cuda(); "
    runs = [
        subprocess.Popen(
            [sys.executable, "-c", f"{start}print({call}.cpu())"],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for call in (BAD_INDICES[i] for i in (0, 3, 6, 10))
    ]
    for run in runs:
        output = run.communicate()[0]
        assert run.returncode != 0
        assert "device-side assert" in output, output


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("wt.index_add(x, 0, t([0, 7, 1]), x)", "index 7 is out of bounds for a size of 3"),
        ("wt.index_add(x, 0, t([0]), x)", r"must have the shape \[1, 2\]"),
        ("wt.index_add(x, 0, t([0.0]), x[:1])", "int32 or int64"),
        ("wt.index_add(x, 0, t([0]), x[:1].double())", "source of torch.float64"),
        ("wt.scatter_reduce(x, 0, t([[0]]), x, 'add')", "one of sum, mean"),
        ("wt.scatter_add(x, 0, t([[0, 0, 0]]), x)", "must fit"),
        ("wt.sum(x, (0, -2))", "twice"),
        ("wt.sum(x.to_sparse())", "dense"),
        ("wt.sum(x.cfloat())", "complex64"),
        ("wt.mean(x.long())", "give a dtype"),
        ("wt.var(x, correction=0.5)", "correction"),
        ("wt.quantile(x, t([0.5, 2]))", "from 0 to 1"),
        ("wt.get_total_norm([x], norm_type=3)", "1, 2 or inf"),
        ("wt.get_total_norm([x, x.long()])", "int64"),
    ],
)
def test_bad_arguments_are_named(call, words):
    with pytest.raises(warpfold.InvalidArgumentError, match=words):
        eval(call, {"wt": wt, "x": torch.ones(3, 2), "t": torch.tensor})
