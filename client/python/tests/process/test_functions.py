"""The package's functions on NumPy's arrays, against `fractions` and against `Client`."""

import builtins
import itertools
import pickle
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oracle
import strategies
import warpfold
from warpfold._reductions.operations import TRAITS, Operations

pytest.importorskip("warpfold._native", reason="the extension is not built")


@pytest.mark.parametrize("order", [False, True], ids=["moments", "order"])
@given(data=st.data(), nulls=st.booleans())
def test_any_request(client, order, data, nulls):
    requests = strategies.requests(order=order)
    request = data.draw(strategies.masked(requests) if nulls else requests)
    results = warpfold.reduce(**request)
    oracle.check(results, request)
    oracle.assert_same_bits(results, client.reduce(**request))


@given(strategies.requests(), st.sampled_from(["propagate", "skip", "error"]))
def test_nans_and_inexact_operations_as_in_client(client, request_, nan):
    request_ |= {"ops": ["prod", "logsumexp", "nan_count", "sum", "argmin"], "nan": nan}
    assert outcome(warpfold, request_) == outcome(client, request_)


def outcome(where, request):
    try:
        return {op: (x.dtype, x.shape, x.tobytes()) for op, x in where.reduce(**request).items()}
    except warpfold.Error as error:
        return type(error), error.code, str(error)


@pytest.mark.parametrize(
    "arguments",
    [
        {"ops": []},
        {"ops": "dot"},
        {"ops": "quantile", "q": 2},
        {"ops": "topk"},
        {"ops": "histogram", "range": (1, 1)},
        {"ops": "max", "dtype": "float32"},
        {"axis": 1},
        {"axis": (0, 0)},
        {"block": 0},
        {"keys": [0, 5, 1], "groups": 2},
        {"keys": [0, 1, -1], "rows": slice(1, None)},
        {"keys": [0, 0, 0], "groups": -1},
        {"keys": [0.5, 1, 2]},
        {"offsets": []},
        {"offsets": [[0, 1]]},
        {"offsets": [0, None]},
        {"a": 1, "rows": slice(1)},
        {"a": [2**62, 2**62]},
        {"a": [1, np.nan], "nan": "error"},
        {"where": warpfold.Between([1, 2, 3], np.nan)},
        {"b": [1, 2]},
        {"keepdims": True, "block": 2},
    ],
    ids=str,
)
def test_errors_are_those_of_client(client, arguments):
    request = {"a": [1, 2, 3], "ops": "sum", **arguments}
    assert issubclass(outcome(client, request)[0], warpfold.Error)
    assert outcome(warpfold, request) == outcome(client, request)


@pytest.mark.parametrize("offsets", [[0, 2, 1], [0, 0, 4], [0, 0, -1]])
def test_a_bad_offset_is_named(either, offsets):
    with pytest.raises(warpfold.InvalidArgumentError, match=f"position 2 is .*{offsets[2]}"):
        either.sum([1, 2, 3], offsets=offsets)


@settings(max_examples=50)
@given(st.data(), strategies.masked(strategies.requests(rows=False)))
def test_states_merge_with_those_of_a_server(client, data, request_):
    shape = request_["a"].shape
    if "keys" in request_:
        request_["groups"] = 5
    [chunks] = data.draw(strategies.chunkings(shape[:1]))
    states = []
    for start, stop in itertools.pairwise(np.cumsum([0, *chunks])):
        part = strategies.part_of(request_, (slice(start, stop),))
        origin = [start] + [0] * (len(shape) - 1)
        maker = data.draw(st.sampled_from([warpfold, client]))
        states.append(maker.partial(**part, global_shape=shape, origin=origin))
    merged = warpfold.merge([*states[2:], warpfold.merge_partial(states[:2])])
    oracle.check(merged, request_)
    oracle.assert_same_bits(merged, client.merge(states))


def test_bad_states_are_named(either):
    half = either.partial([1.5], "sum", global_shape=[2], origin=[0])
    assert either.merge(memoryview(either.partial([1.5], "sum"))) == {"sum": 1.5}
    for states, words in [
        ([half], "a part is missing"),
        ([half, b""], "state 2 is empty"),
        ([half, 7], "state 2 is a int"),
        ([half[:-1]], "state"),
        ([], "state"),
    ]:
        with pytest.raises(warpfold.InvalidArgumentError, match=words):
            either.merge(states)
    with pytest.raises(warpfold.InvalidArgumentError, match="bad origin"):
        either.partial([1], "sum", origin=[0.5])
    with pytest.raises(warpfold.InvalidArgumentError, match="needs groups"):
        either.partial([1], "sum", keys=[0])
    with pytest.raises(warpfold.InvalidArgumentError, match="partial state"):
        either.partial([1], "median")


def test_a_merge_keeps_to_its_memory():
    state = warpfold.partial([1.0], "sum", keys=[0], groups=100_000)
    assert warpfold.merge([state])["sum"].sum() == 1
    with pytest.raises(warpfold.ResourceExhaustedError, match="max_bytes"):
        warpfold.merge([state], max_bytes=1 << 16)


def test_a_result_beyond_memory_is_refused():
    with pytest.raises(warpfold.ResourceExhaustedError):
        warpfold.sum([1.0], keys=[10**15])


def test_every_method_is_a_function_and_hides_no_builtin():
    methods = [name for name in vars(Operations) if not name.startswith("_")]
    assert all(getattr(warpfold, name).__name__ == name for name in methods)
    assert not set(warpfold.__all__) & {*methods, *vars(builtins)}
    assert pickle.loads(pickle.dumps(warpfold.sum))([1, 2]) == 3


def test_the_package_knows_which_operations_can_be_null(client):
    results = client.reduce([], list(TRAITS), b=[], q=[0.5], k=1)
    nulls = {op for op in TRAITS if not results.valid(op).all()}
    assert nulls == {op for op, traits in TRAITS.items() if traits.nullable}


def test_no_layout_is_copied():
    x = np.arange(2_000_000.0).reshape(1000, 2000)
    holes = np.ma.array(x, mask=x % 2 == 1)
    views = [x, x.T, x[::-1, ::2], np.broadcast_to(x[0], x.shape), holes, holes.T]
    expected = [view.sum() for view in views]
    tracemalloc.start()
    try:
        sums = [warpfold.sum(view) for view in views]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert sums == expected
    assert peak < x.size / 4


@pytest.mark.parametrize("order", [*itertools.permutations(range(3))], ids=str)
def test_the_order_in_memory_changes_no_result(order):
    rng = np.random.default_rng(2)
    a, b = rng.integers(0, 3, (2, 3, 4)).astype(float), rng.integers(0, 3, (3, 1))
    a[1, 0, 2] = a[0, 2, 3] = np.nan
    moved = np.ascontiguousarray(a.transpose(order)).transpose(np.argsort(order))
    axes = [None, (), 0, 1, -1, (0, 1), (2, 0), (1, 2), (0, 0), 3]
    others = [{"block": 5}, {"keys": [1, 0]}, {"offsets": [0, 1, 2]}, {"nan": "error"}]
    for ops in (["dot", "quantile", "topk"], ["argmax"], ["argtopk"], ["argmax_abs_diff"]):
        for options in [{"axis": axis} for axis in axes] + others:
            request = {"ops": ops, "b": b, "where": [[1, 0, 1], [1, 1, None]], "nan": "skip"}
            request |= {"q": [0.3], "k": 2, **options}
            got, want = (outcome(warpfold, {"a": x, **request}) for x in (moved, a))
            assert got == want, request


def test_swapped_bytes_that_repeat_are_not_written_out():
    x = np.broadcast_to(np.array([1.5, 2], ">f8"), (10**12, 2))
    assert warpfold.sum(x, rows=slice(3)) == 10.5
    assert warpfold.sum(x[:0]) == 0


def test_other_threads_run_meanwhile():
    """With so long a switch interval, the watcher runs only if the call lets go of the GIL."""
    x, go, seen = np.broadcast_to(np.ones(1000), (20_000, 1000)), threading.Lock(), []
    go.acquire()
    watcher = threading.Thread(target=lambda: (go.acquire(), seen.append(True)))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        watcher.start()
        go.release()
        for _ in range(200):
            if warpfold.sum(x) and seen:
                break
        assert seen
    finally:
        sys.setswitchinterval(interval)
        watcher.join()


def test_threads_reduce_at_once():
    sizes = [1, 300_000] * 16
    with ThreadPoolExecutor(8) as pool:
        sums = list(pool.map(lambda size: warpfold.sum(np.arange(size)), sizes))
    assert sums == [size * (size - 1) // 2 for size in sizes]


FORKED = """
import os, signal, sys, time, numpy as np, warpfold
for size in (1 << 18, 1 << 19, 1 << 20):  # These wake only some of the threads.
    warpfold.sum(np.ones(size, "f4"))
    time.sleep(0.02)
    if os.fork() == 0:
        signal.alarm(60)
        os._exit(any(warpfold.sum(np.ones(1 << 22, "f4")) != 1 << 22 for _ in range(3)))
    print(os.wait()[1])
print(sorted({"grpc", "google.protobuf"} & sys.modules.keys()))
"""


def test_a_forked_process_works_and_no_grpc_is_loaded(monkeypatch):
    monkeypatch.setenv("WARPFOLD_CPU_THREADS", "16")
    printed = subprocess.check_output([sys.executable, "-c", FORKED], text=True)
    assert printed.split() == ["0", "0", "0", "[]"]


def test_a_bad_number_of_threads(monkeypatch):
    monkeypatch.setenv("WARPFOLD_CPU_THREADS", "many")
    with pytest.raises(warpfold.InvalidArgumentError, match="WARPFOLD_CPU_THREADS is 'many'"):
        warpfold.sum([1])


def test_what_only_a_server_has_is_refused(client):
    for array in (client.put("x", [1]), warpfold.File("x", "float32")):
        with pytest.raises(warpfold.InvalidArgumentError, match=r"b is a .* use a Client"):
            warpfold.dot([1], array)


def test_xarray_reduces_and_groups_with_them(either):
    xr = pytest.importorskip("xarray", reason="xarray is not installed")
    rows = [[1e100, 1.0, -1e100, 2.0], [0.1, 0.2, 0.3, np.nan]]
    x = xr.DataArray(rows, dims=("y", "t"), coords={"g": ("t", [*"aaab"])})
    assert x.reduce(either.sum, nan="skip") == 3.6
    assert x.reduce(either.sum, "t", nan="skip").values.tolist() == [3, 0.6]
    assert x.reduce(either.count, "t", keepdims=True).sizes == {"y": 2, "t": 1}
    assert x.to_dataset(name="x").reduce(either.nan_count, "y")["x"].values.tolist() == [0, 0, 0, 1]
    groups = x.groupby("g").reduce(either.sum, nan="skip")
    assert groups.transpose("g", "y").values.tolist() == [[1, 0.6], [2, 0]]
