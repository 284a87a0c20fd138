"""`exact()` reaches an unchanged model, forward and backward, and leaves the rest alone."""

import contextlib
import gc
import re
import runpy
import threading

import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from tensors import assert_same, spread_out
from torch.nn.attention.flex_attention import flex_attention
from torch.utils.checkpoint import checkpoint

import warpfold.torch as wt
from servers import REPOSITORY

ROWS = 2000

# What each gives must not depend on the order of the rows of x and of the index i.
FORWARD = [
    "x.sum()",
    "x.sum(0, dtype=torch.float64)",
    "torch.sum(x, 0, out=torch.empty(0, dtype=torch.float64, device=x.device))",
    "x.nansum(0)",
    "x.mean(0, True)",
    "x.nanmean(0)",
    "x.var(0)",
    "x.std(0, unbiased=False)",
    "torch.stack(torch.var_mean(x, 0) + torch.std_mean(x, 0))",
    "x.norm(dim=0)",
    "torch.linalg.norm(x, 1, 0)",
    "torch.stack(torch._foreach_norm(list(x.T)))",
    "(x / 999).logsumexp(0)",
    "z.index_add(0, i, x)",
    "z.T.clone().index_add_(1, i, x.T, alpha=0.3)",
    "z.index_reduce(0, i, x, 'mean')",
    "z.scatter_add(0, i[:, None].expand_as(x), x)",
    "z.scatter_add_(0, i[:, None].repeat(1, 16), x)",
    "z.scatter_reduce(0, i[:, None].expand_as(x), x, 'mean', include_self=False)",
    "z.index_put((i - 5,), x, accumulate=True)",
    "z.repeat(ROWS, 1).index_put_((i,), x, accumulate=True)",
    "z.put_(i[:, None] * 16 + torch.arange(16, device=x.device), x, accumulate=True)",
    "torch.bincount(i, x[:, 0])",
    "torch.segment_reduce(x, 'sum', lengths=i.new_tensor([ROWS]))",
]
# Likewise for the gradient of z, where x is that of the result.
BACKWARD = [
    "z[i]",
    "z.T[:, i].T",
    "z.index_select(0, i)",
    "z.gather(0, i[:, None].repeat(1, 16))",
    "z.take(i[:, None] * 16 + torch.arange(16, device=z.device))",
    "F.embedding(i, z)",
    "F.embedding(i, z, padding_idx=2, scale_grad_by_freq=True)",
    "z[0] + x.new_zeros(x.shape)",
    "F.linear(x, x.new_zeros(16, 16), z[0])",
    "checkpoint(lambda z: z[i], z, use_reentrant=False)",
    "checkpoint(lambda z: z[i], z * 1, use_reentrant=True)",
]


def names(device, shuffled):
    x, i = spread_out(ROWS, 16), torch.arange(ROWS) % 5
    order = (
        torch.randperm(ROWS, generator=torch.Generator().manual_seed(3))
        if shuffled
        else slice(None)
    )
    return globals() | {
        "F": F,
        "checkpoint": checkpoint,
        "x": x[order].to(device),
        "i": i[order].to(device),
        "z": torch.ones(5, 16, device=device),
    }


def assert_near(got, want):
    assert (got.dtype, got.shape, got.stride()) == (want.dtype, want.shape, want.stride())
    assert (got - want).abs().max() <= 1e-4 * want.abs().max()


@pytest.mark.parametrize("call", FORWARD)
@pytest.mark.parametrize("inference", [False, True])
@pytest.mark.filterwarnings("ignore:index_reduce")
def test_forward(device, call, inference):
    with torch.inference_mode(inference):
        with wt.exact():
            results = [
                eval(call, names(*each))
                for each in [(device, False), (device, True), ("cpu", True)]
            ]
        racy = eval(call, names(device, False))
    assert_same(results[1], results[0])
    assert_same(results[2], results[0])
    assert_near(results[0], racy)


def gradient(call, given, forward, backward):
    z = given["z"].requires_grad_()
    with forward():
        y = eval(call, given)
    with backward():
        y.backward(given["x"])
    return z.grad


@pytest.mark.parametrize("call", BACKWARD)
def test_backward_within_the_block_or_after_it(device, call):
    plainly = torch.enable_grad
    within = gradient(call, names(device, False), wt.exact, wt.exact)
    assert_same(gradient(call, names(device, True), wt.exact, plainly), within)
    assert_same(gradient(call, names("cpu", True), plainly, wt.exact), within)
    racy = gradient(call, names(device, True), plainly, plainly)
    assert_near(within, racy)
    assert not torch.equal(within, racy)


def is_exact():
    return torch.tensor([2.0**60, 1, -(2.0**60)]).sum() == 1


def test_it_ends_with_its_block_and_keeps_to_its_thread():
    seen = []
    with wt.exact():
        with wt.exact():
            assert is_exact()
        assert is_exact()
        thread = threading.Thread(target=lambda: seen.append(is_exact()))
        thread.start()
        thread.join()
        y = torch.ones(3, requires_grad=True).exp()
        loss = y.sum()
    assert seen == [False]
    y.detach().add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()
    assert not is_exact()


def test_what_it_does_not_cover_runs_as_before(device):
    x = spread_out(30, 30, device=device)

    def others():
        ints, copy = x.long(), x.clone()
        copy[copy > 0] = 1
        return [
            x @ x,
            x.softmax(1),
            x.cfloat().sum(),
            x.var(correction=0.5),
            x.to_sparse().sum(),
            x.norm(torch.inf),
            ints.sum(0),
            ints.index_add(0, ints[0] % 30, ints),
            F.interpolate(x[None, None], scale_factor=1.7, mode="bilinear"),
            torch.empty(3, device="meta").sum().shape,
            copy,
        ]

    for inference in (False, True):
        with torch.inference_mode(inference):
            before = others()
            with wt.exact():
                during = others()
        assert_same(during, before)


def test_a_compiled_function_is_exact_within_it_and_compiled_after_it(device):
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return lambda *args: [torch.tensor(-1.0)]

    torch.compiler.reset()
    compiled = torch.compile(lambda x: x.sum(), backend=backend, fullgraph=True)
    x = torch.tensor([2.0**60, 1, -(2.0**60)], device=device)
    assert compiled(x) == -1
    with wt.exact():
        assert compiled(x) == 1
    assert compiled(x) == -1


@pytest.mark.filterwarnings("ignore")
def test_it_works_with_pytorchs_transforms():
    x, q = torch.tensor([2.0**60, 1, -(2.0**60)]), spread_out(1, 1, 16, 16)
    attended = flex_attention(q, q, q)
    assert torch.compile(wt.exact()(lambda x: x.sum()), backend="aot_eager")(x) == 1
    with wt.exact():
        assert torch.vmap(torch.sum)(x[None]) == 1
        assert torch.func.grad(lambda z: z[torch.zeros(3, dtype=int)] @ x)(torch.ones(1)) == 1
        assert torch.func.jvp(torch.sum, (x,), (x,)) == (1, 1)
        torch.testing.assert_close(flex_attention(q, q, q), attended)


def test_uncovered_operators_keep_their_signs_types_and_versions():
    z, x = torch.randn(3, 3, dtype=torch.cfloat), torch.ones(2, 2)

    def others():
        with torch.autocast("cpu"):
            cast = [torch.einsum("ij,jk", x, x), torch.linalg.multi_dot([x] * 3), torch.cdist(x, x)]
        before = x._version
        x.reshape(4).mul_(1)
        return [torch.fft.hfft(z), torch.linalg.pinv(z), *cast, x._version - before]

    for inference in (False, True):
        with torch.inference_mode(inference):
            want = others()
            with wt.exact():
                got = others()
        assert_same(got, want)


CANCELLING = torch.tensor([2.0**60, 1, -(2.0**60)])


def test_a_later_backward_pass_is_exact_for_just_what_the_block_computed():
    w = torch.ones(1, requires_grad=True)
    before = checkpoint(lambda w: w * CANCELLING.sum(), w, use_reentrant=False)
    buffer = torch.zeros(2, 3)
    with wt.exact():
        within = before * 1
        buffer[0] = torch.zeros(3) + w
        squares = (torch.zeros(3) + w) ** 2 / 2
    assert torch.autograd.grad(within, w)[0] == before == 0
    assert torch.autograd.grad(buffer[0], w, CANCELLING)[0] == 1
    [slope] = torch.autograd.grad(squares, w, CANCELLING, create_graph=True)
    assert slope == torch.autograd.grad(slope, w)[0] == 1


def test_a_failed_or_compiled_backward_pass_leaves_the_compiler_working():
    torch.compiler.reset()
    compiled = torch.compile(
        lambda x: x * torch.compiler.is_compiling(), backend="eager", fullgraph=True
    )
    w = torch.ones(1, requires_grad=True)
    with wt.exact():
        y, spoilt = checkpoint(compiled, w, use_reentrant=True), w.exp()
    y.backward()
    spoilt.detach().add_(1)
    with contextlib.suppress(RuntimeError):
        spoilt.backward()
    gc.collect()
    assert (w.grad, compiled(w)) == (0, 1)


def test_ordinary_training_code_works(monkeypatch):
    monkeypatch.setattr(torch.__future__, "_swap_module_params_on_conversion", True)
    with wt.exact():
        model = torch.nn.LazyLinear(3)
        model(torch.ones(2)).sum().backward()
        model.double()
        q, k, v = model.weight.chunk(3)
        (q * k + v).sum().backward()
        torch.optim.SGD(model.parameters()).step()
        empty = torch.zeros(0, 5, 4, requires_grad=True)
        empty[:, torch.tensor([1, 1])].sum().backward()
        images = torch.zeros(2, 3, 4, 4).to(memory_format=torch.channels_last)
        added = images.index_put((torch.tensor([1, 1]),), torch.ones(()), accumulate=True)
    assert empty.grad.shape == empty.shape
    assert (added.stride(), added.sum()) == (images.stride(), 96)


def test_pytorchs_refusals_remain():
    index, x = torch.tensor([0]), torch.ones(1)
    with wt.exact():
        with pytest.raises(RuntimeError, match="dtype"):
            torch.index_add(x, 0, index, x, out=index.clone())
        with pytest.raises(RuntimeError, match="single memory location"):
            x.expand(30).index_add_(0, index, torch.ones(1))


def test_the_example_trains_to_the_same_bits(device):
    example = runpy.run_path(str(REPOSITORY / "examples/python/graph_network.py"))
    assert example["differences"](device, wt.exact) == (0, 0)
    assert min(example["differences"](device, torch.enable_grad)) > 0


def test_the_manual():
    page = (REPOSITORY / "docs/pytorch.md").read_text()
    found = {}
    exec("".join(re.findall(r"^```python\n(.*?)^```$", page, re.DOTALL | re.MULTILINE)), found)
    assert found["norm"] > 1
    assert wt.get_total_norm(each.grad for each in found["model"].parameters()) == pytest.approx(1)
