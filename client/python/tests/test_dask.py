"""warpfold.dask gives the bits of a single request, also on a cluster that loses a worker."""

import asyncio
import contextlib
import functools
import os
import signal
import subprocess
import sys
import time
import traceback
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oracle
import strategies
import warpfold
from servers import serving

dask = pytest.importorskip("dask", reason="Dask is not installed")
distributed = pytest.importorskip("distributed", reason="distributed is not installed")

import dask.array as da  # noqa: E402

from warpfold._service import server_choice  # noqa: E402
from warpfold.dask import Reducer  # noqa: E402

OPS = ["sum", "mean", "std", "argmax", "min", "dot", "corr", "argmax_abs_diff"]
RNG = np.random.default_rng(8)
A, B = RNG.normal(size=(2, 6000, 4, 3)) * 10.0 ** RNG.integers(-30, 30, (2, 6000, 4, 3))
KEYS = RNG.integers(0, 40, (6000, 4))
GROUPINGS = {"whole": {}, "axis": {"axis": (0, 2)}, "keys": {"keys": KEYS, "groups": 40}}


@pytest.fixture(scope="module")
def addresses(server, other_server):
    return [server.address, other_server.address]


@pytest.fixture(scope="module")
def cluster():
    """Three worker processes. One that dies is replaced."""
    private = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    started = distributed.LocalCluster(
        n_workers=3, threads_per_worker=1, scheduler_kwargs={"dashboard": False}, **private
    )
    with distributed.Client(started, set_as_default=False) as connected:
        yield connected
    # On a busy machine it kills the workers that are slow to leave, and then raises this.
    with contextlib.suppress(asyncio.TimeoutError):
        started.close()


def chunked(data, role, x):
    if x.dtype.name == "bfloat16":
        x = x.astype(x.dtype.type)
    return da.from_array(x, data.draw(strategies.chunkings(x.shape), label=role), name=False)


def computed(lazy, scheduler="synchronous"):
    [values] = dask.compute(lazy, scheduler=scheduler)
    for op, array in lazy.items():
        assert (op, array.dtype, array.shape) == (op, values[op].dtype, values[op].shape)
    return values


@pytest.mark.parametrize("result_type", [None, np.float16, "bfloat16"])
@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint8, np.float32, ml_dtypes.bfloat16])
def test_every_operation_declares_its_type_and_shape(client, addresses, dtype, result_type):
    x = da.ones((2, 3), dtype=dtype)
    ops = client.info().operations
    computed(Reducer(addresses).reduce(x, ops, b=x, axis=1, q=[0.5], k=2, dtype=result_type))


@given(st.data(), strategies.requests(("whole", "axis", "keys")), st.integers(2, 4))
def test_any_chunking(client, addresses, data, request_, split_every):
    lazy = Reducer(addresses, split_every=split_every).reduce(
        **strategies.map_inputs(request_, functools.partial(chunked, data))
    )
    oracle.assert_same_bits(computed(lazy), client.reduce(**request_))


@given(st.data(), strategies.requests(("whole", "axis", "keys")))
def test_any_chunking_with_no_server(client, rpcs, data, request_):
    pytest.importorskip("warpfold._native", reason="the extension is not built")
    if "keys" not in request_:
        request_["keepdims"] = data.draw(st.booleans())
    rpcs.clear()
    lazy = Reducer(in_process=True, split_every=3).reduce(
        **strategies.map_inputs(request_, functools.partial(chunked, data))
    )
    values = computed(lazy)
    assert not rpcs
    oracle.assert_same_bits(values, client.reduce(**request_))


def test_a_cluster_with_no_server(client, cluster):
    pytest.importorskip("warpfold._native", reason="the extension is not built")
    a, options = da.from_array(A, (1300, 3, 2)), {"b": B, **GROUPINGS["keys"]}
    lazy = Reducer(in_process=True).reduce(a, OPS, **options)
    oracle.assert_same_bits(computed(lazy, cluster), client.reduce(A, OPS, **options))
    with pytest.raises(warpfold.InvalidArgumentError, match="in_process takes no servers"):
        Reducer(client.address, in_process=True)


def test_keepdims_leaves_added_axes_last():
    x = da.arange(6).reshape(2, 3).rechunk((1, 3))
    counts, edges = dask.compute(*Reducer().histogram(x, 2, (0, 6), axis=1, keepdims=True))
    assert (counts.tolist(), edges.tolist()) == ([[[3, 0]], [[0, 3]]], [0, 3, 6])


@given(st.data(), strategies.masked(strategies.requests(("whole", "axis", "keys"))))
def test_masked_chunks(addresses, data, request_):
    def deliver(role, x):
        return x if role != "a" and data.draw(st.booleans()) else chunked(data, role, x)

    lazy = Reducer(addresses).reduce(**strategies.map_inputs(request_, deliver))
    expected = oracle.reduce(**request_)
    for op, values in computed(lazy).items():
        defined = np.not_equal(expected[op], None)
        assert (op, oracle.widened(values)[defined].tolist()) == (
            op,
            expected[op][defined].tolist(),
        )


@given(st.data(), strategies.requests(("whole", "axis", "keys"), broadcast=True))
def test_a_broadcast_b_in_any_chunking(client, addresses, data, request_):
    lazy = Reducer(addresses).reduce(
        **strategies.map_inputs(request_, functools.partial(chunked, data))
    )
    oracle.assert_same_bits(computed(lazy), client.reduce(**request_))


def test_a_matrix_times_a_vector_in_bfloat16_on_a_cluster(client, cluster):
    matrix, vector = RNG.normal(size=(40, 30)), RNG.normal(size=30)
    request = {"ops": ["dot", "weighted_mean"], "axis": 1, "dtype": ml_dtypes.bfloat16}
    lazy = Reducer(client.address).reduce(da.from_array(matrix, (25, 8)), b=vector, **request)
    oracle.assert_same_bits(computed(lazy, cluster), client.reduce(matrix, b=vector, **request))


def test_an_undefined_integer_is_masked(client, cluster):
    x, reducer = da.from_array(np.array([[2**60 + 1, 5], [3, 7]]), 1), Reducer(client.address)
    rows = reducer.max(x, axis=1, where=[True, False])
    nothing = reducer.min(x, where=[False, False])
    for scheduler in ("synchronous", cluster):
        assert rows.compute(scheduler=scheduler).tolist() == [2**60 + 1, None]
        joined = da.stack([nothing, reducer.max(x)]).compute(scheduler=scheduler)
        assert joined.tolist() == [None, 2**60 + 1]
    assert reducer.topk(x[1].rechunk(-1), 3).values.compute().tolist() == [7, 3, None]


def test_the_key_of_a_removed_row_is_not_checked():
    total = Reducer().sum(da.arange(1, 5, chunks=2), keys=[-1, -1, 1, 0], where=[0, 0, 1, 1])
    assert total.compute().tolist() == [4, 3]


def test_big_endian_bfloat16_is_never_pickled(client, cluster):
    x = np.array([1.5, 2]).astype(np.dtype(ml_dtypes.bfloat16).newbyteorder(">"))
    assert Reducer(client.address).sum(x).compute(scheduler=cluster) == 3.5
    with pytest.raises(warpfold.InvalidArgumentError, match="a is big-endian bfloat16"):
        Reducer().sum(da.from_array(x, name=False))
    assert np.dtype(ml_dtypes.bfloat16).isnative


def test_a_masked_dask_array_keeps_its_mask(client, cluster):
    x = da.ma.masked_equal(da.from_array(np.array([2**60 + 1, -9, -9, 2**60 + 103]), 1), -9)
    assert client.std(x) == 51
    assert Reducer(client.address).std(x).compute(scheduler=cluster) == 51


@pytest.mark.parametrize("chunks", [(1300, 3, 2), (2999, 4, 3)], ids=str)
@pytest.mark.parametrize("grouping", GROUPINGS)
def test_on_a_cluster(client, cluster, addresses, grouping, chunks):
    a, b = da.from_array(A, chunks), da.from_array(B, (2500, 4, 3))
    lazy = Reducer(addresses, split_every=3).reduce(a, OPS, b=b, **GROUPINGS[grouping])
    single = client.reduce(A, OPS, b=B, **GROUPINGS[grouping])
    oracle.assert_same_bits(computed(lazy, cluster), single)


def test_a_worker_is_killed_midway(client, cluster, addresses, tmp_path):
    def load(chunk, block_id=None):
        """Notes who loads each chunk. The later ones wait until the test lets them go on."""
        Path(tmp_path, f"{block_id[0]}-{os.getpid()}").touch()
        while len(list(tmp_path.iterdir())) > 15 and not (tmp_path / "go").exists():
            time.sleep(0.01)
        return chunk

    def states(dask_worker):
        return os.getpid(), sum(isinstance(value, bytes) for value in dask_worker.data.values())

    a = da.from_array(A, (200, 4, 3)).map_blocks(load, meta=A[:0])
    reducer = Reducer(addresses, split_every=30)
    lazy = {name: reducer.reduce(a, OPS, b=B, **options) for name, options in GROUPINGS.items()}
    future = cluster.compute(dask.delayed(lazy))
    while True:
        victim, held = max(cluster.run(states).values(), key=lambda worker: worker[1])
        if held and len(list(tmp_path.iterdir())) > 15:
            break
        time.sleep(0.02)
    assert not future.done()
    os.kill(victim, signal.SIGKILL)
    (tmp_path / "go").touch()

    for name, values in future.result().items():
        oracle.assert_same_bits(values, client.reduce(A, OPS, b=B, **GROUPINGS[name]))
    assert len(list(tmp_path.glob("*-*"))) > a.npartitions, "no chunk had to be loaded again"


def test_chunks_are_spread_over_the_servers_and_merge_in_a_tree(addresses, rpcs):
    total = Reducer(addresses, split_every=3).sum(da.arange(18, chunks=2))
    assert not rpcs
    assert total.compute(scheduler="synchronous") == 153
    assert sorted(method for method, _ in rpcs) == ["Merge"] * 4 + ["Reduce"] * 9
    assert len({connection for method, connection in rpcs if method == "Reduce"}) == 2


PLANNED = """
import dask, dask.array as da, numpy as np
from warpfold.dask import Reducer
assert da.array_expr_enabled()
reducer, x = Reducer(split_every=2), da.from_array(np.arange(12).reshape(6, 2), (2, 1)) + 1
lazy = reducer.reduce(x, ["sum", "min", "max"], b=x.rechunk(3), rows=slice(1, None))
print(*dask.compute(*lazy.values()), (lazy["max"] - lazy["min"]).compute())
print(reducer.max(x, keys=da.arange(6, chunks=4) % 2 * 2).compute().tolist())
print(reducer.sum(x, axis=1, where=[1, None, 0, 1, 1, 1])[:4].persist().compute().tolist())
print(*dask.compute(reducer.sum(x), reducer.sum(x * 2)))
print(reducer.histogram(x, 2, (0, 12)).counts.compute(), reducer.quantile([1, 2], 0.5).compute())
"""


def test_query_planning():
    environment = os.environ | {"DASK_ARRAY__QUERY_PLANNING": "True"}
    printed = subprocess.check_output([sys.executable, "-c", PLANNED], env=environment, text=True)
    assert printed.splitlines() == [
        "75 3 12 9",
        "[[9, 10], [None, None], [11, 12]]",
        "[3, 0, 0, 15]",
        "78 156",
        "[5 7] 1.5",
    ]


def test_a_dead_server_is_passed_over(server):
    with serving() as doomed:
        reducer = Reducer([doomed.address, server.address], retry=warpfold.Retry(max_attempts=1))
        total = reducer.sum(da.arange(100, chunks=10))
        assert total.compute() == 4950
        doomed.process.kill()
        doomed.process.wait()
        assert total.compute() == 4950


def test_a_token_shows_nowhere(tmp_path):
    (tmp_path / "tokens").write_text("s3cret")
    with serving("--token-file", tmp_path / "tokens") as server:
        reducer = Reducer(server.address, token="s3cret", split_every=2)
        total = reducer.sum(da.arange(8, chunks=2))
        assert total.compute() == 28
        with pytest.raises(warpfold.AccessError) as failure:
            Reducer(server.address, token="s3cret2").sum([1]).compute()
    [optimized] = dask.optimize(total)
    shown = [vars(reducer), total, total.dask, dict(total.dask), dict(optimized.dask)]
    text = repr(shown) + "".join(traceback.format_exception(failure.value))
    assert server.address in text
    assert "s3cret" not in text.replace('token="s3cret2"', "")  # The traceback quotes this file.


def test_every_task_carries_the_metadata_and_shows_none(relay):
    reducer = Reducer(relay.address, split_every=2, metadata=lambda: {"x-key": "s3cret"})
    total = reducer.sum(da.arange(8, chunks=2), metadata={"x-request-id": "7"})
    assert total.compute() == 28
    sent = [("x-key", "s3cret"), ("x-request-id", "7")]
    assert sorted(relay.calls) == [("Merge", sent)] * 3 + [("Reduce", sent)] * 4
    assert "s3cret" not in repr(dict(total.dask))


def test_workers_follow_a_rotated_token_file(tmp_path):
    (tmp_path / "tokens").write_text("new")
    (tmp_path / "token").write_text("old")
    with serving("--token-file", tmp_path / "tokens") as server:
        total = Reducer(server.address, token_file=tmp_path / "token").sum(da.arange(4, chunks=2))
        with pytest.raises(warpfold.AccessError):
            total.compute()
        (tmp_path / "token").write_text("new")
        assert total.compute() == 6


def test_servers_on_the_workers_machine_come_first(monkeypatch):
    monkeypatch.setattr(server_choice, "_is_near", lambda address: address.startswith("near"))
    servers = server_choice.Servers(("far", "near1", "near2"), {})
    assert servers.ranked(0) == ["near1", "near2", "far"]
    assert servers.ranked(1) == ["near2", "near1", "far"]


def test_a_machine_knows_its_own_address(server, monkeypatch):
    monkeypatch.setattr(server_choice, "is_local", lambda address: False)
    assert server_choice._is_near.__wrapped__(server.address)


def test_order_statistics_where_they_can_be_had(client):
    x, reducer = A[:50, 0], Reducer()
    rows = da.from_array(x, (7, 3))
    ops, options = ["median", "quantile", "topk", "argtopk"], {"axis": 1, "q": [0.1, 0.9], "k": 2}
    oracle.assert_same_bits(
        computed(reducer.reduce(rows, ops, **options)), client.reduce(x, ops, **options)
    )
    assert reducer.quantile(rows, 0.5, axis=1).shape == (50,)
    for axis in (None, 0, 1):
        lazy = reducer.histogram(rows, 4, (-1, 1), axis=axis)._asdict()
        oracle.assert_same_bits(
            computed(lazy), client.histogram(x, 4, (-1, 1), axis=axis)._asdict()
        )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"ops": "median"}, r"median has no partial state.*rechunk\(\{0: -1\}\)"),
        ({"ops": "histogram"}, "needs a range"),
        ({"block": 2}, "by axis or by keys"),
        ({"axis": (0, -1)}, "not distinct axes"),
        ({"b": [1, 2]}, "differ in shape"),
        ({"ops": "max", "dtype": np.float32}, "max gives int64"),
        ({"dtype": int}, "bad dtype"),
        ({"keys": np.zeros(6)}, "must be integers"),
        ({"a": warpfold.File("x", "float32")}, "cannot read"),
        ({"a": da.arange(6)[da.arange(6) > 2]}, "compute_chunk_sizes"),
    ],
)
def test_what_is_refused_before_any_work(arguments, words):
    with pytest.raises(warpfold.InvalidArgumentError, match=words):
        Reducer().reduce(**{"a": da.arange(6, chunks=2), "ops": "sum", **arguments})


def test_a_workers_error_reaches_the_caller(cluster, addresses):
    keys = np.zeros(100, int)
    keys[71] = 55
    total = Reducer(addresses).sum(da.ones(100, chunks=10), keys=keys, groups=2)
    with pytest.raises(warpfold.InvalidArgumentError, match=r"55.*71|71.*55"):
        total.compute(scheduler=cluster)
