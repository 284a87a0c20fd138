"""Results against `fractions`, bit for bit, by every way that data can reach the server."""

import itertools
import json
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oracle
import strategies
import warpfold
from servers import REPOSITORY
from warpfold._arrays.element_types import LONG_NAMES, numpy_type
from warpfold._reductions.operations import TRAITS

CHUNK_SIZES = st.sampled_from([8, 24, 100, 1 << 20])
WITH_AND_WITHOUT_NULLS = pytest.mark.parametrize(
    "mask", [lambda requests: requests, strategies.masked], ids=["plain", "nulls"]
)
CASES = json.loads((REPOSITORY / "tests/client/cases.json").read_text())


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False)))
def test_sum_of_any_floats(client, values):
    assert repr(float(client.sum(values))) == repr(oracle.rounded(sum(map(Fraction, values))))


@WITH_AND_WITHOUT_NULLS
@pytest.mark.parametrize("order", [False, True], ids=["moments", "order"])
@given(data=st.data(), chunk_bytes=CHUNK_SIZES)
def test_local_arrays(client, set_chunk_bytes, mask, order, data, chunk_bytes):
    request = data.draw(mask(strategies.requests(order=order)))
    set_chunk_bytes(chunk_bytes)
    oracle.check(client.reduce(**request), request)


@pytest.mark.parametrize(
    "kinds", [("keys",), ("whole", "axis", "offsets", "block")], ids=["keys", "rest"]
)
@given(data=st.data(), chunk_bytes=CHUNK_SIZES)
def test_any_mix_of_local_resident_and_file(
    client, server, set_chunk_bytes, kinds, data, chunk_bytes
):
    def deliver(role, array):
        way = data.draw(st.sampled_from(["local", "resident", "file"]), label=role)
        if way == "file":
            little = array.astype(array.dtype.newbyteorder("<"))
            (server.root / role).write_bytes(b"abc" + little.tobytes())
            return warpfold.File(role, array.dtype.name, array.shape, offset=3)
        return client.put(role, array) if way == "resident" else array

    request = data.draw(strategies.requests(kinds))
    set_chunk_bytes(chunk_bytes)
    results = client.reduce(**strategies.map_inputs(request, deliver))
    oracle.check(results, request)


@WITH_AND_WITHOUT_NULLS
@given(data=st.data(), chunk_bytes=st.sampled_from([2000, 1 << 20]))
def test_batches(client, set_chunk_bytes, mask, data, chunk_bytes):
    requests = data.draw(st.lists(mask(strategies.requests()), max_size=3))
    set_chunk_bytes(chunk_bytes)
    outcomes = client.batch(warpfold.Request(**request) for request in requests)
    for results, request in zip(outcomes, requests, strict=True):
        oracle.check(results, request)


@WITH_AND_WITHOUT_NULLS
@given(data=st.data(), chunk_bytes=CHUNK_SIZES)
def test_states_of_any_boxes_merged_in_any_order(
    client, other_server, set_chunk_bytes, mask, data, chunk_bytes
):
    request_ = data.draw(mask(strategies.requests(rows=False)))
    shape = request_["a"].shape
    chunks = data.draw(strategies.chunkings(shape[:1] if "block" in request_ else shape))
    if "keys" in request_:
        request_["groups"] = 5
    set_chunk_bytes(chunk_bytes)
    states = []
    for ends in itertools.product(*(itertools.pairwise(np.cumsum([0, *c])) for c in chunks)):
        box = tuple(slice(*each) for each in ends)
        part = strategies.part_of(request_, box)
        origin = [each.start for each in box] + [0] * (len(shape) - len(box))
        states.append(client.partial(**part, global_shape=shape, origin=origin))
    states = data.draw(st.permutations(states))
    half = len(states) // 2 + 1
    with warpfold.Client(other_server.address) as other:
        merged = other.merge([*states[half:], client.merge_partial(states[:half])])
    oracle.check(merged, request_)


def test_each_method_is_its_operation(either):
    a, b = np.array([[0.5, -3, 2], [4, 0, 1]]), np.array([[1, 2, 2], [3, -1, 9]], np.int8)
    extras = {"var": {"ddof": 1}, "std": {"ddof": 2}, "cov": {"ddof": 1}, "mismatches": {"atol": 1}}
    for op in (*oracle.ONE_ARRAY, "median", *oracle.TWO_ARRAYS):
        inputs = (a, b) if op in oracle.TWO_ARRAYS else (a,)
        options = {"axis": 1, **extras.get(op, {})}
        expected = oracle.reduce(a, [op], b, **options)[op]
        assert getattr(either, op)(*inputs, **options).tolist() == expected.tolist(), op
    assert either.nan_count([1, np.nan, np.inf, np.nan]) == 2
    assert either.prod([1e300, 1e300, 2.0**-1000, 0.0]) == 0
    assert either.prod([3, 0.5, -7]) == -10.5
    assert either.logsumexp([1000, 1000]) == pytest.approx(1000 + math.log(2), rel=1e-13)
    assert either.mismatches([1, np.nan, 105], [1, np.nan, 100], rtol=0.1, equal_nan=True) == 0


def test_every_operation_of_the_server_has_a_method(client):
    parts = {"argtopk", "histogram_edges", "histogram_below", "histogram_above"}
    assert {op for op in client.info().operations if not hasattr(client, op)} == parts


def test_the_package_knows_what_each_operation_gives(client):
    assert set(TRAITS) == set(client.info().operations)
    for op, traits in TRAITS.items():
        for ranged in (None, (0, 1)):
            request = {"a": [1], "ops": op, "b": [1], "q": 0.5, "k": 1, "range": ranged}
            if traits.state == "always" or (traits.state == "with a range" and ranged):
                assert client.merge([client.partial(**request)]).keys() == {op}
            else:
                with pytest.raises(warpfold.InvalidArgumentError, match="partial state"):
                    client.partial(**request)


def test_order_statistics_read_like_numpy(either):
    x = np.array([[5, 1, 8], [2, 4, 4]], np.int32)
    assert repr(either.quantile(x, 0.5)) == repr(np.float64(4))
    assert either.quantile(x, 0.25, axis=1).tolist() == [3, 3]
    assert either.quantile(x, [0.25, 1], axis=1).tolist() == [[3, 8], [3, 4]]
    counts, edges = either.histogram(x, 2)
    assert (counts.tolist(), edges.tolist()) == ([4, 2], [1, 4.5, 8])
    values, positions = either.topk(x, 3)
    assert (values.tolist(), positions.tolist()) == ([8, 5, 4], [2, 0, 4])


def case_array(spec):
    values = [float(each) if isinstance(each, str) else each for each in spec["values"]]
    return np.array(values, numpy_type(LONG_NAMES[spec["dtype"]])).reshape(spec.get("shape", -1))


def case_value(value):
    if isinstance(value, list):
        return [case_value(each) for each in value]
    return float(value) if isinstance(value, str) else value


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_known_values(either, case):
    request = {k: case_array(case[k]) for k in ("a", "b", "keys", "offsets", "where") if k in case}
    request |= {name.replace("-", "_"): value for name, value in case.get("options", {}).items()}
    if "result_dtype" in request:
        request["dtype"] = LONG_NAMES[request.pop("result_dtype")]
    bounds = request.pop("where_min", None), request.pop("where_max", None)
    if bounds != (None, None):
        request["where"] = warpfold.Between(request["where"], *bounds)
    if "error" in case:
        with pytest.raises((warpfold.InvalidArgumentError, warpfold.OutOfRangeError)) as failure:
            either.reduce(ops=case["ops"], **request)
        assert all(word in str(failure.value).lower() for word in case["error"])
        return

    expected = {}
    for op, value in case["expect"].items():
        names = {"counts": op, "values": op, "indices": "argtopk"}
        parts = value if isinstance(value, dict) else {"values": value}
        expected |= {names.get(part, f"{op}_{part}"): case_value(v) for part, v in parts.items()}
    results = either.reduce(ops=list(expected), **request)
    for op, value in expected.items():
        if tolerance := case.get("within", {}).get(op):
            assert oracle.spelled(results, op) == pytest.approx(value, rel=tolerance, abs=0)
        else:
            assert (op, repr(oracle.spelled(results, op))) == (op, repr(value))
