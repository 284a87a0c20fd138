"""Arrays of PyTorch, CuPy and JAX, on the CPU and on a GPU, wherever those are present."""

import contextlib
import functools
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oracle
import strategies
import warpfold
from warpfold._arrays.reading import as_local
from warpfold._process import extension, libraries

native = pytest.importorskip("warpfold._native", reason="the extension is not built")

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The others need the GPU too.


def need_gpu(present):
    if not (present and native.has_cuda):
        assert os.environ.get("WARPFOLD_REQUIRE_GPU") != "1", "there is no usable GPU"
        pytest.skip("there is no usable GPU")


class PyTorch:
    def __init__(self, gpu):
        pytest.importorskip("torch.nn", reason="PyTorch is not installed")
        import torch

        if gpu:
            need_gpu(torch.cuda.is_available())
        self.torch, self.gpu, self.device = torch, gpu, torch.device("cuda:0" if gpu else "cpu")

    def array(self, x):
        """With the axes reversed in memory, and a gap after each element."""
        x = plain(x)
        room = np.stack([x.T, x.T], axis=-1).copy()
        bits = self.torch.from_numpy(room.view(f"i{x.itemsize}")).to(self.device)
        tensor = bits.view(getattr(self.torch, x.dtype.name))[..., 1]
        return tensor.permute([*reversed(range(x.ndim))])

    def owns(self, x):
        return isinstance(x, self.torch.Tensor) and x.device == self.device

    def side_stream(self):
        self.torch.cuda.synchronize()
        return self.torch.cuda.stream(self.torch.cuda.Stream())

    def stall(self):
        self.torch.cuda._sleep(200_000_000)

    def is_idle(self):
        return self.torch.cuda.current_stream().query()


class CuPy:
    gpu = True

    def __init__(self):
        self.cupy = pytest.importorskip("cupy", reason="CuPy is not installed")
        need_gpu(self.cupy.is_available())

    def array(self, x):
        """Transposed, and running backward along each axis."""
        x = plain(x)
        if "float8" in x.dtype.name:  # CuPy has none.
            x = x.astype(np.float32)
        back = (*(slice(None, None, -1) for _ in x.shape), ...)
        return self.cupy.asarray(x.T[back].copy())[back].T

    def owns(self, x):
        return isinstance(x, self.cupy.ndarray)

    def side_stream(self):
        self.cupy.cuda.Device().synchronize()
        return self.cupy.cuda.Stream(non_blocking=True)

    def stall(self):
        spin = "for (long long t = clock64(); clock64() - t < 200000000;);"
        self.cupy.RawKernel(f'extern "C" __global__ void f() {{ {spin} }}', "f")((1,), (1,), ())

    def is_idle(self):
        return self.cupy.cuda.get_current_stream().done


class Jax:
    def __init__(self, gpu):
        self.jax = pytest.importorskip("jax", reason="JAX is not installed")
        if gpu:
            need_gpu(self.jax.default_backend() == "gpu")
        self.gpu, self.device = gpu, self.jax.devices("gpu" if gpu else "cpu")[0]

    def array(self, x):
        return self.jax.device_put(plain(x), self.device)

    def owns(self, x):
        return isinstance(x, self.jax.Array) and x.devices() == {self.device}

    @contextlib.contextmanager
    def x64(self, on):
        before = self.jax.config.jax_enable_x64
        self.jax.config.update("jax_enable_x64", on)
        try:
            yield
        finally:
            self.jax.config.update("jax_enable_x64", before)


MAKERS = {
    "torch-cpu": functools.partial(PyTorch, False),
    "torch-gpu": functools.partial(PyTorch, True),
    "cupy-gpu": CuPy,
    "jax-cpu": functools.partial(Jax, False),
    "jax-gpu": functools.partial(Jax, True),
}


def only(*words):
    names = [name for name in MAKERS if any(word in name for word in words)]
    return pytest.mark.parametrize("library", names, indirect=True)


@pytest.fixture(params=MAKERS)
def library(request):
    made = MAKERS[request.param]()
    with made.x64(True) if isinstance(made, Jax) else contextlib.nullcontext():
        yield made


def plain(x):
    x = np.asarray(x)
    return x.astype(x.dtype.type, order="C")


def host(x):
    return as_local("result", x).to_numpy()


def check_request(library, client, request):
    """Equal to `Client` in every bit and in validity, and so, with `oracle.check`, to fractions."""
    want = client.reduce(**request)
    oracle.check(want, request)
    given = strategies.map_inputs(request, lambda _, x: library.array(x))
    if masked := [op for op in want if np.ma.isMaskedArray(want[op])]:
        with pytest.raises(warpfold.InvalidArgumentError, match=f"ask for arg{masked[0]}"):
            warpfold.reduce(**given)
        given["ops"] = [op for op in want if op not in masked]
        given["ops"] += [] if "mean" in want else ["mean"]  # dtype needs a float result.
    got = warpfold.reduce(**given)
    assert got.execution.backend == ("cuda" if library.gpu else "cpu")
    ops = [op for op in want if op not in masked]
    assert all(library.owns(got[op]) and library.owns(got.valid(op)) for op in ops)
    oracle.assert_same_bits({op: host(got[op]) for op in ops}, {op: want[op] for op in ops})
    assert all(np.array_equal(host(got.valid(op)), want.valid(op)) for op in ops)


REQUESTS = st.booleans().flatmap(lambda order: strategies.requests(order=order))


@only("torch", "cupy")
@given(REQUESTS)
def test_any_request(library, client, request_):
    check_request(library, client, request_)


@only("jax")
@settings(max_examples=15)  # JAX compiles for each new shape.
@given(REQUESTS)
def test_some_requests(library, client, request_):
    check_request(library, client, request_)


@pytest.mark.parametrize("dtype", strategies.TYPES, ids=str)
def test_each_type(library, client, dtype):
    x = strategies.wild(3, (6, 5), dtype)
    request = {"ops": ["sum", "std", "argmax"], "axis": 1, "as_float": True}
    got = warpfold.reduce(library.array(x), **request)
    oracle.assert_same_bits({op: host(got[op]) for op in got}, client.reduce(x, **request))
    oracle.assert_same_bits(client.reduce(library.array(x), **request), client.reduce(x, **request))


def test_large_input(library):
    rng = np.random.default_rng(1)
    x, keys = rng.normal(size=(30_000, 33)).astype(np.float32), rng.integers(0, 999, 30_000)
    on, by = library.array(x), library.array(keys)
    for got, want in [
        (warpfold.sum(on), warpfold.sum(x)),
        (warpfold.median(on, axis=0), warpfold.median(x, axis=0)),
        (warpfold.sum(on, keys=by, dtype="f4"), warpfold.sum(x, keys=keys, dtype="f4")),
    ]:
        assert host(got).tobytes() == want.tobytes()


def test_methods_keepdims_and_states(library):
    x = library.array([[5, 1, 8], [2, 4, 4]])
    results = {
        "max": warpfold.max(x),
        "skip": warpfold.min(x, nan="skip", axis=0, keepdims=True),
        "quantile": warpfold.quantile(x, 0.25, axis=1, keepdims=True),
        "topk": warpfold.topk(x, 2).indices,
        "empty": warpfold.sum(library.array([]), keys=library.array([])),
    }
    assert all(map(library.owns, results.values()))
    assert [host(x).tolist() for x in results.values()] == [8, [[2, 1, 4]], [[3], [3]], [2, 0], []]
    assert warpfold.merge(warpfold.partial(x, "sum", axis=0))["sum"].tolist() == [7, 5, 12]


def test_a_result_is_not_written_again(library):
    sums = [warpfold.sum(library.array([float(i)])) for i in range(4)]
    assert [float(each) for each in sums] == [0, 1, 2, 3]


def test_faults_of_the_data_are_raised(library):
    x = library.array([1.0, np.nan])
    with pytest.raises(warpfold.InvalidArgumentError, match="position 1"):
        warpfold.sum(x, nan="error")
    with pytest.raises(warpfold.InvalidArgumentError, match="7"):
        warpfold.sum(x, keys=library.array([0, 7]), groups=2)
    with pytest.raises(warpfold.InvalidArgumentError, match="integer"):
        warpfold.sum(x, keys=x)
    with pytest.raises(warpfold.OutOfRangeError):
        warpfold.sum(library.array([2**62, 2**62]))


@only("cpu")
def test_on_the_host_kinds_mix_and_a_decides(library):
    x = library.array([1.0, 2.0, 4.0])
    total = warpfold.dot(x, [1, None, 10], keys=np.array([0, 1, 1]))
    assert library.owns(total)
    assert total.tolist() == [1, 40]
    assert repr(warpfold.dot([1, 1, 1], x)) == repr(np.float64(7))


@only("gpu")
def test_devices_do_not_mix(library):
    x = library.array([1, 2])
    with pytest.raises(warpfold.InvalidArgumentError, match="keys is on the host, but a is on GPU"):
        warpfold.sum(x, keys=[0, 1])
    with pytest.raises(warpfold.InvalidArgumentError, match="b is on GPU 0, but a is on the host"):
        warpfold.dot([1, 2], x)


def test_libraries_do_not_mix_on_a_gpu():
    with pytest.raises(warpfold.InvalidArgumentError, match="of PyTorch and CuPy"):
        warpfold.dot(PyTorch(True).array([1]), CuPy().array([1]))


@only("torch-gpu", "cupy")
def test_work_is_queued_on_the_current_stream(library):
    x = library.array(np.zeros((1000, 100)))
    x += 0
    _ = warpfold.sum(x, axis=0) * 2, warpfold.max(x)  # Loading kernels may wait.
    with library.side_stream():
        library.stall()
        _ = warpfold.sum(x, axis=0) * 2  # So may a pool that has to grow.
        del _
        library.stall()
        x += 1
        doubled = warpfold.sum(x, axis=0) * 2
        assert not library.is_idle()
        assert host(doubled).tolist() == [2000] * 100


@only("torch-gpu")
def test_a_tensor_of_another_stream_outlives_its_use(library):
    torch = library.torch
    x = torch.ones(1 << 20, device="cuda")
    _ = warpfold.sum(x), torch.zeros(1, device="cuda")
    with library.side_stream():
        library.stall()
        total = warpfold.sum(x)
    del x
    others = [torch.zeros(1 << 20, device="cuda") for _ in range(8)]
    torch.cuda.synchronize()
    assert (total.item(), len(others)) == (1 << 20, 8)


@only("torch-gpu")
def test_a_call_is_captured_in_a_graph(library):
    torch = library.torch
    x, graph = torch.ones(300, 7, device="cuda"), torch.cuda.CUDAGraph()
    warpfold.mean(x, axis=0)
    with torch.cuda.graph(graph):
        means = warpfold.mean(x, axis=0)
    x.fill_(3)
    graph.replay()
    assert means.tolist() == [3] * 7


@only("torch")
def test_odd_tensors(library):
    torch = library.torch
    with library.device:
        assert warpfold.sum(torch.tensor([1 + 2j]).conj().imag) == -2
        assert warpfold.sum(torch.ones(1).expand(1000, 1000)) == 1_000_000
        assert not warpfold.l2(torch.nn.Parameter(torch.ones(4))).requires_grad
        assert warpfold.mean(torch.ones(2), dtype=torch.bfloat16).dtype == torch.bfloat16
        refused = {"complex64": torch.tensor([1j]), "dense": torch.eye(2).to_sparse()}
    for words, tensor in (refused | {"on meta": torch.ones(1, device="meta")}).items():
        with pytest.raises(warpfold.InvalidArgumentError, match=f"bad a: .*{words}"):
            warpfold.sum(tensor)


@only("jax")
def test_jax_without_x64_rounds_once_and_never_wraps(library):
    with library.x64(False):
        terms = library.array(np.array([1, 2**-24, 2**-80], np.float32))
        assert repr(host(warpfold.sum(terms))[()]) == repr(np.float32(1 + 2**-23))
        with pytest.raises(warpfold.InvalidArgumentError, match="jax_enable_x64"):
            warpfold.sum(terms, dtype=np.float64)

        x = library.array(np.array([-(2**31), 2**31 - 1, 1], np.int32))
        results = warpfold.reduce(x, ["sum", "min", "mean"], keys=library.array([0, 1, 0]))
        assert [str(each.dtype) for each in results.values()] == ["int32", "int32", "float32"]
        assert results["sum"].tolist() == [1 - 2**31, 2**31 - 1]
        assert warpfold.sum(library.array(np.array([2**32 - 1], np.uint32))).item() == 2**32 - 1
        for beyond in (np.int32([2**31 - 1, 1]), np.int32([-(2**31), -1]), np.uint32([2**31] * 2)):
            with pytest.raises(warpfold.OutOfRangeError, match="jax_enable_x64"):
                warpfold.sum(library.array(beyond))


@only("jax")
def test_jax_is_waited_for_and_a_tracer_is_refused(library):
    square = library.array(np.ones((500, 500), np.float32))
    assert warpfold.sum(square @ square) == 500**3
    with pytest.raises(warpfold.InvalidArgumentError, match="outside jit"):
        library.jax.jit(warpfold.sum)(square)


def test_a_build_without_cuda_says_so(monkeypatch):
    """The array only claims to be on a GPU, and the call ends before anything reads it."""
    claim = libraries.Borrowed(
        dtype="float32", shape=(1,), strides=(1,), address=0, itemsize=4, library="", gpu=0, owner=0
    )
    monkeypatch.setattr(libraries, "as_source", lambda *_: claim)
    monkeypatch.setattr(extension.native, "has_cuda", False)
    with pytest.raises(warpfold.Error, match=r"only the CPU back end.*nvcc") as failure:
        warpfold.sum("on a GPU")
    assert failure.value.code == "FAILED_PRECONDITION"
