"""What a caller may pass and gets back, and the words for what it may not."""

import array
import collections
import importlib.metadata
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import warpfold
from servers import BACKEND


def test_server_info(client):
    info = client.info()
    assert info.version == importlib.metadata.version("warpfold")
    assert info.backend in (("cpu", "cuda") if BACKEND == "auto" else (BACKEND,))
    assert info.reads_files
    assert info.limits["memory_bytes"] == 2048 << 20
    execution = client.reduce([1], "sum").execution
    assert (execution.backend, execution.instance) == (info.backend, info.instance)


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        ([1, 2.5], np.float64(3.5)),
        ([[1, 2], [3, 4]], np.int64(10)),
        ((2**62, 1), np.int64(2**62 + 1)),
        ([2**60, 0.0], np.float64(2**60)),
        ([True, False, True], np.int64(2)),
        ([2**63 + 1, 1], np.uint64(2**63 + 2)),
        ([np.uint64(2**60 + 1), np.int64(-2)], np.int64(2**60 - 1)),
        ([ml_dtypes.float8_e5m2(1), np.int8(11)], np.float64(12)),
        ([np.ones(1, ml_dtypes.bfloat16), [True]], np.float64(2)),
        (
            np.array([1.5, 2]).astype(np.dtype(ml_dtypes.bfloat16).newbyteorder(">")),
            np.float64(3.5),
        ),
        (array.array("B", [1, 2]), np.uint64(3)),
        (range(5), np.int64(10)),
        ([], np.float64(0)),
        (7.5, np.float64(7.5)),
        (np.uint8(200), np.uint64(200)),
        (np.broadcast_to(np.float32(0.25), (1000, 1000)), np.float64(250000)),
        (np.array([(1, 2.5), (2, 4.0)], "u1,>f8")["f1"], np.float64(6.5)),
        (np.array([0, 2, 255], np.uint8).view(bool), np.int64(2)),
    ],
)
def test_kinds_of_array(either, x, expected):
    assert repr(either.sum(x)) == repr(expected)


class OnlyDlpack:
    def __init__(self, x):
        self.x = x

    def __dlpack__(self, **keywords):
        return self.x.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.x.__dlpack_device__()


def test_an_array_that_has_only_dlpack(either):
    assert either.sum(OnlyDlpack(np.arange(6).reshape(2, 3).T), axis=1).tolist() == [3, 5, 7]
    with pytest.raises(warpfold.InvalidArgumentError, match=r"bad a: .* through from_dlpack"):
        either.sum(OnlyDlpack(np.ones(2, ">f4")))


@pytest.mark.parametrize("fortran", [False, True])
def test_a_memory_map_is_read_a_piece_at_a_time(client, tmp_path, fortran):
    x = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", ">i8", (2000, 2001), fortran)
    x[:] = np.arange(2000)[:, None] * 3 + np.arange(2001)
    expected = x.sum(axis=1)
    tracemalloc.start()
    try:
        sums = client.sum(x, axis=1)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(sums, expected)
    assert peak < x.nbytes / 3


def test_a_large_result_arrives_in_pieces_with_its_nulls(client):
    results = client.reduce([1.5, 2.5, 4], ["mean", "count"], keys=[0, 999_999, 0])
    assert np.flatnonzero(results.valid("mean")).tolist() == [0, 999_999]
    assert results["mean"][[0, -1]].tolist() == [2.75, 2.5]
    assert np.isnan(results["mean"][1:-1]).all()
    assert results["count"].sum() == 3


def test_large_keys_filter_and_second_array_travel_side_by_side(either):
    rng = np.random.default_rng(1)
    a, b = rng.integers(-99, 99, (2, 100_000, 4, 3), np.int16)
    keys, where = rng.integers(0, 50, (100_000, 4)), rng.random(100_000) < 0.5
    expected = np.zeros((50, 3))
    np.add.at(expected, keys[where], a[where] * b[where])
    np.testing.assert_array_equal(either.dot(a, b.astype("f4"), keys=keys, where=where), expected)


def test_nulls(either):
    results = either.reduce(np.zeros(0, np.int8), ["mean", "argmax", "max", "sum"])
    assert np.isnan(results["mean"])
    assert results["argmax"] == -1
    assert results["max"] is either.min(np.zeros(0, np.int8)) is np.ma.masked
    assert [results.valid(op) for op in results] == [False, False, False, True]
    assert "'max': masked" in repr(results)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64])
def test_an_undefined_integer_is_masked(client, dtype):
    request = {"a": np.array([1, 0], dtype), "ops": ["min", "max"], "keys": [2, 0], "groups": 3}
    direct = client.reduce(**request)
    [batched] = client.batch([warpfold.Request(**request)])
    for results in (direct, batched, client.merge([client.partial(**request)])):
        assert results["min"].tolist() == results["max"].tolist() == [0, None, 1]
        assert results["max"].dtype == (np.uint64 if dtype == np.uint64 else np.int64)
    values, positions = client.topk(request["a"], 3)
    assert (values.tolist(), positions.tolist()) == ([1, 0, None], [0, 1, -1])
    assert type(client.max(request["a"], keys=[1, 0])) is np.ndarray


def test_bfloat16_is_not_misread_after_a_big_endian_one_is_unpickled():
    """It runs apart, because ml_dtypes may then mislabel every such array of the process."""
    program = """
import pickle, ml_dtypes, numpy as np, warpfold
x = np.array([1.5, 2], ml_dtypes.bfloat16)
pickle.loads(pickle.dumps(x.dtype.newbyteorder(">")))
try:
    print(warpfold.Client().sum(x))
except warpfold.InvalidArgumentError as error:
    print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed == "3.5\n" or printed.startswith("bad a: this process has unpickled")


def test_a_list_that_holds_itself_is_refused(either):
    x = [1]
    x.append(x)
    with pytest.raises(warpfold.InvalidArgumentError, match="nested more than"):
        either.sum(x)


def test_a_bound_in_an_array_is_not_rounded(either):
    x = [2**53, 2**53 + 1]
    assert either.count(x, where=warpfold.Between(x, np.array(x[1]))) == 1


def test_empty_keys_are_integers(either):
    assert either.sum([], keys=[], groups=2).tolist() == [0, 0]


def test_threads_share_a_client(client):
    sizes = [1, 300_000] * 16
    with ThreadPoolExecutor(8) as pool:
        sums = list(pool.map(lambda size: client.sum(np.arange(size)), sizes))
    assert sums == [size * (size - 1) // 2 for size in sizes]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"a": [1j]}, "complex128 is not one of"),
        ({"a": ["1"]}, "element type str"),
        ({"a": [2**64]}, "bad a: neither int64 nor uint64"),
        ({"a": [[2**63 + 1], [-1]]}, "from -1 to 9223372036854775809"),
        ({"b": [2**53 + 1, 0.5, 1]}, "bad b: .* cannot hold its 9007199254740993"),
        ({"a": [2**63 - 1, None, np.float32(1)]}, "cannot hold its 9223372036854775807"),
        ({"a": collections.deque([2**53 + 1, 0.5])}, "cannot hold its 9007199254740993"),
        ({"a": [np.array([2**53 + 1]), np.ones(1)]}, "cannot hold its 9007199254740993"),
        ({"a": [[1], [2, 3]]}, "items differ in shape"),
        ({"a": None}, "a is None"),
        ({"a": {0: 1}}, "element type object"),
        ({"a": np.zeros(1, "M8[s]")}, "datetime64"),
        ({"ops": "summ"}, "unknown operation 'summ'; did you mean 'sum'"),
        ({"ops": []}, "operation"),
        ({"ops": "dot"}, "dot"),
        ({"b": [[1, 2, 3]]}, r"differ in shape: \(3,\) and \(1, 3\)"),
        ({"keys": [0, 1]}, r"keys has the shape \(2,\)"),
        ({"keys": [0, -1, 0]}, "-1"),
        ({"keys": [0.0, 1.0, 0.0]}, "integer"),
        ({"where": [True]}, r"where has the shape \(1,\)"),
        ({"where": warpfold.Between([1, 2, 3])}, "needs a min or a max"),
        ({"where": warpfold.Between([1, 2, 3], 2**63 + 1)}, "holds the min"),
        ({"axis": 0, "block": 2}, "axis and block cannot be used together"),
        ({"axis": 1}, "axis"),
        ({"axis": 0.5}, "bad axis"),
        ({"groups": 2}, "groups needs keys"),
        ({"rows": slice(0, 3, 2)}, "step of 1"),
        ({"nan": "omit"}, "not one of propagate, skip, error"),
        ({"ddof": 2**70}, "bad ddof"),
        ({"a": [1, np.nan], "nan": "error"}, "NaN"),
    ],
)
def test_bad_input_is_named(either, arguments, words):
    with pytest.raises(warpfold.InvalidArgumentError, match=words):
        either.reduce(**{"a": [1, 2, 3], "ops": "sum", **arguments})
    assert either.sum([1, 2]) == 3


def test_a_mistyped_keyword_is_not_ignored(client):
    with pytest.raises(TypeError, match="'axes'; did you mean 'axis'"):
        client.sum([1], axes=0)
    with pytest.raises(TypeError, match="did you mean 'timeout'"):
        warpfold.Client(time_out=1)


def test_errors_are_pythons_own_too_and_survive_pickling(either):
    with pytest.raises(OverflowError, match="sum") as failure:
        either.sum([2**62, 2**62])
    copy = pickle.loads(pickle.dumps(failure.value))
    assert (type(copy), copy.code) == (warpfold.OutOfRangeError, "OUT_OF_RANGE")
    assert str(copy) == str(failure.value)
    assert either.sum([2**62, 2**62], as_float=True) == 2.0**63


def test_a_batch_of_any_size_shares_few_messages(client, rpcs):
    count = int(client.info().limits["max_batch_requests"]) + 5
    requests = [warpfold.Request([i, 1], "sum") for i in range(count)]
    requests[7] = warpfold.Request(np.ones(500_000), "sum")
    sums = [results["sum"] for results in client.batch(requests)]
    assert sums == [500_000 if i == 7 else i + 1 for i in range(count)]
    assert [m for m, _ in rpcs if m != "GetServerInfo"] == ["ReduceBatch"] * 2 + ["ReduceStream"]


def test_a_bad_request_of_a_batch_fails_alone(client):
    asked = [([1], "sum"), ([2**62] * 2, "sum"), ([1], "summ"), (np.full(500_000, 2**62), "sum")]
    requests = [warpfold.Request(*each) for each in asked]
    good, *bad = client.batch(requests, return_exceptions=True)
    assert good["sum"] == 1
    assert [each.code for each in bad] == ["OUT_OF_RANGE", "INVALID_ARGUMENT", "OUT_OF_RANGE"]
    with pytest.raises(warpfold.OutOfRangeError, match=r"^request 1: "):
        client.batch(requests[:2])


@pytest.mark.parametrize(
    "fields",
    [
        ("x", ">f4"),
        ("x", "nonsense"),
        ("caf\udce9", "uint8"),
        ("x", "uint8", 8),
        ("x", bool, [], 0.5),
    ],
)
def test_a_bad_file_of_a_batch_fails_alone(client, fields):
    requests = [warpfold.Request([1], "sum"), warpfold.Request(warpfold.File(*fields), "sum")]
    good, bad = client.batch(requests, return_exceptions=True)
    assert (good["sum"], bad.code) == (1, "INVALID_ARGUMENT")
