"""`dtype` rounds each float result once, straight from the exact value."""

import contextlib
import ctypes
import math
import platform
import sys
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oracle
import strategies
import warpfold

ABOVE_A_TIE = [1, 2.0**-24, 2.0**-80]
each_type = pytest.mark.parametrize("dtype", strategies.RESULT_TYPES, ids=str)


@st.composite
def near_ties(draw, dtype):
    """Doubles whose sum is halfway between two values of the type, or the least bit off that.

    The two are subnormal, ordinary, or the greatest finite value and what would follow it.
    """
    info = ml_dtypes.finfo(dtype)
    full, least = 2 ** (info.nmant + 1), int(info.minexp - info.nmant)
    greatest = int(info.maxexp - info.nmant - 1)
    exponent = draw(st.sampled_from([least, greatest]) | st.integers(least, greatest))
    first = 0 if exponent == least else full // 2
    steps = draw(st.sampled_from([first, first + 1, full - 1]) | st.integers(first, full - 1))
    nudge = draw(st.sampled_from([0, 1, -1])) * math.ldexp(1, max(exponent - 70, -1074))
    terms = [math.ldexp(steps, exponent), math.ldexp(0.5, exponent), nudge]
    return np.array(terms) * draw(st.sampled_from([1, -1]))


@given(st.fractions(), st.integers(-1100, 1023))
def test_the_oracle_rounds_as_python_does(fraction, exponent):
    exact = fraction / (abs(fraction) + 1) * Fraction(2) ** exponent
    assert repr(oracle.rounded(exact)) == repr(float(exact))


@given(st.floats(allow_nan=False, allow_infinity=False).filter(bool), st.sampled_from(["f4", "f2"]))
def test_the_oracle_rounds_as_numpy_does(x, dtype):
    with np.errstate(over="ignore"):
        assert repr(oracle.rounded(x, dtype)) == repr(float(np.float64(x).astype(dtype)))


def test_a_sum_is_rounded_once(client):
    total = client.sum(ABOVE_A_TIE, dtype=np.float32)
    assert (type(total), str(total)) == (np.float32, "1.0000001")
    assert np.float32(client.sum(ABOVE_A_TIE)) == 1


@each_type
@given(data=st.data())
def test_ties_subnormals_and_overflow(client, dtype, data):
    """Each `b` is chosen so that several operations land on the near tie itself."""
    a = np.array(data.draw(st.lists(near_ties(dtype), min_size=1, max_size=4)))
    ops = ["sum", "l1", "mean", "l2", "min", "absmax", "dot", "weighted_mean", "mae"]
    padded = np.pad(a, [(0, 0), (0, 1)])
    for request in (
        {"a": a[0], "ops": ops, "b": np.ones(3)},
        {"a": padded, "ops": ops, "b": np.array([1, 1, 1, -1]), "axis": 1},
        {"a": a[:, :1] + a[:, 1:2] * (dtype != np.float64), "b": -a[:, 2:], "axis": 1}
        | {"ops": ["max_abs_diff", "rmse", "max", "median"]},
    ):
        request["dtype"] = dtype
        oracle.check(client.reduce(**request), request)


@each_type
@given(data=st.data())
def test_merged_and_stored_results_are_rounded_once(client, dtype, data):
    a = data.draw(near_ties(dtype))
    expected = {"sum": np.array(oracle.rounded(sum(map(Fraction, a)), dtype)).astype(dtype)}
    states = [
        client.partial(a[i : i + 1], "sum", dtype=dtype, global_shape=[3], origin=[i])
        for i in range(3)
    ]
    merged = client.merge([states[2], client.merge_partial(states[:2])])
    oracle.assert_same_bits(merged, expected)
    for stored in (
        *client.merge_store(states, "m"),
        client.store(a, {"sum": "s"}, dtype=dtype)["sum"],
    ):
        assert stored.dtype == dtype.name
        oracle.assert_same_bits({"sum": stored.get()}, expected)


def test_stripes_are_rounded_once(striped, rpcs):
    x = np.zeros(9000)
    x[[0, 4000, 8000]] = ABOVE_A_TIE
    assert str(striped.sum(x, dtype="float32")) == "1.0000001"
    assert rpcs[-1][0] == "Merge"
    assert str(striped.store(x, {"sum": "s"}, dtype="float32")["sum"].get()) == "1.0000001"


@each_type
def test_every_float_result_has_the_type(client, dtype):
    request = {"a": [0.5, 3], "b": [1, 2], "ops": client.info().operations, "q": 0.5, "k": 1}
    wide, results = client.reduce(**request), client.reduce(**request, dtype=dtype)
    for op, value in wide.items():
        assert (op, results[op].dtype) == (op, dtype if value.dtype.kind == "f" else value.dtype)
        assert results[op].tolist() == value.astype(results[op].dtype).tolist(), op
    assert type(client.quantile([1, 2], 0.5, dtype=dtype)) is dtype.type


@each_type
def test_nulls_and_special_values(client, dtype):
    request = {"a": [np.nan, -np.inf, -0.0], "keys": [0, 1, 2], "groups": 4, "dtype": dtype}
    results = client.reduce(ops=["mean", "max"], **request)
    expected = np.array([np.nan, -np.inf, -0.0, np.nan]).astype(dtype)
    assert type(results["max"]) is np.ndarray
    assert results["max"].tobytes() == expected.tobytes()
    assert results.valid("mean").tolist() == [True, True, True, False]
    stored = client.store(names={"max": "m"}, **request)["max"]
    assert (stored.nulls, stored.get().tobytes()) == (1, expected.tobytes())


def test_a_large_result_arrives_in_pieces(client):
    x = strategies.wild(1, (400_000,), ml_dtypes.bfloat16)
    oracle.assert_same_bits(client.reduce(x, "max", block=1, dtype=x.dtype), {"max": x})


@pytest.mark.parametrize(
    ("given", "name"),
    [
        (float, "float64"),
        (None, "float64"),
        (np.float32, "float32"),
        (np.dtype("float32"), "float32"),
        ("f4", "float32"),
        ("half", "float16"),
        ("bfloat16", "bfloat16"),
        (ml_dtypes.bfloat16, "bfloat16"),
    ],
)
def test_ways_to_name_a_type(client, given, name):
    assert client.mean([1, 2], dtype=given).dtype.name == name


@pytest.mark.parametrize(
    "dtype", [int, bool, complex, ">f4", "f16", "bf16", "nonsense", 4, ml_dtypes.float8_e5m2]
)
def test_what_is_no_result_type(client, dtype):
    with pytest.raises(warpfold.InvalidArgumentError, match="bad dtype"):
        client.sum([1, 2], dtype=dtype)


def test_a_sum_of_integers_becomes_the_float(client, server):
    x = np.array([2**62, 2**62, 2**39, 1])
    x.tofile(server.root / "x.i64")
    for a in (x, client.put("x", x), warpfold.File("x.i64", "int64")):
        assert repr(client.sum(a, dtype=np.float32)) == repr(np.float32(2**63 + 2**40))
        assert repr(client.sum(a, dtype=np.float64)) == repr(np.float64(2**63 + 2**39))
        merged = client.merge([client.partial(a, ["sum", "max"], dtype=np.float16)])
        assert repr(merged) == repr({"sum": np.float16("inf"), "max": np.int64(2**62)})


def test_a_type_that_no_result_would_have_is_refused(client, server):
    (server.root / "x.u8").write_bytes(b"ab")
    with pytest.raises(
        warpfold.InvalidArgumentError, match=r"only to float results.*argmax gives int64"
    ):
        client.argmax([1.5], dtype=np.float32)
    for a in (
        np.ones(2, np.uint8),
        client.put("x", np.ones(2, np.uint8)),
        warpfold.File("x.u8", "uint8"),
    ):
        with pytest.raises(warpfold.InvalidArgumentError, match="uint8 elements, max gives uint64"):
            client.store(a, {"max": "m"}, dtype=np.float32)
    assert [each.name for each in client.residents()] == ["x"]


def test_the_type_of_a_resident_array_is_its_present_one(client):
    was_integer, was_float = client.put("x", [1]), client.put("y", [1.5])
    client.put("x", [2.5])
    client.put("y", [2])
    assert repr(client.max(was_integer, dtype=np.float32)) == repr(np.float32(2.5))
    assert repr(client.sum(was_float, dtype=np.float32)) == repr(np.float32(2))
    with pytest.raises(warpfold.InvalidArgumentError, match="max gives int64"):
        client.max(was_float.reshape(1, 1), dtype=np.float32)
    for handle, values in ((was_integer, [2.5]), (was_float, [2])):
        assert client.partial(handle, "sum", dtype="f4") == client.partial(
            values, "sum", dtype="f4"
        )


def test_states_must_agree_in_their_type(client):
    states = [
        client.partial([1.0], "sum", global_shape=[2], origin=[i], dtype=dtype)
        for i, dtype in enumerate([np.float32, np.float16])
    ]
    with pytest.raises(warpfold.InvalidArgumentError, match="state 2"):
        client.merge(states)
    assert client.partial([1.0], "sum", dtype=np.float64) == client.partial([1.0], "sum")


def test_bfloat16_needs_ml_dtypes_only_to_be_held_here(client, monkeypatch, rpcs):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(ImportError, match="needs the package ml_dtypes"):
        client.sum([1], dtype="bfloat16")
    assert not rpcs
    assert client.store([1], {"sum": "s"}, dtype="bfloat16")["sum"].dtype == "bfloat16"


@contextlib.contextmanager
def flushing_subnormals():
    """As `torch.set_flush_denormal` does. The last word of glibc's fenv_t is MXCSR."""
    libm, saved = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
    libm.fegetenv(saved)
    libm.fesetenv((ctypes.c_uint32 * 8)(*saved[:7], saved[7] | 0x8040))
    try:
        yield
    finally:
        libm.fesetenv(saved)


@pytest.mark.skipif(
    (platform.machine(), platform.libc_ver()[0]) != ("x86_64", "glibc"),
    reason="it sets the floating-point mode of x86-64 through glibc",
)
@each_type
def test_a_thread_that_flushes_subnormals_still_gets_them(client, dtype):
    x = (float(ml_dtypes.finfo(dtype).smallest_subnormal) * np.array([1, -3, 127])).astype(dtype)
    resident = client.put("x", x)
    with flushing_subnormals():
        assert np.float32(np.float64(2.0**-140)).tobytes() == bytes(4)
        results = client.reduce(resident, "sum", block=1, dtype=dtype)
    oracle.assert_same_bits(results, {"sum": x})
