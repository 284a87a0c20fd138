"""Resident arrays keep their nulls, through put, store, get and every use."""

import numpy as np
import pytest

import oracle
import warpfold


def masked(draws, shape, low=-9, high=9, dtype=np.int32):
    return np.ma.array(
        draws.integers(low, high, shape).astype(dtype), mask=draws.random(shape) < 0.3
    )


@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.uint64])
def test_nulls_come_back(client, striped, set_chunk_bytes, dtype):
    set_chunk_bytes(64)
    array = masked(np.random.default_rng(1), (50, 41), 0, dtype=dtype).T
    put = striped.put("a", array)
    copy = client.put("copy", put)
    assert put.nulls == copy.nulls == client.resident("a").nulls == array.mask.sum()
    assert copy.get().tolist() == array.tolist()
    assert client.used_bytes() == 2 * (array.nbytes + array.size)


@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_a_stored_null_takes_no_part(client, dtype):
    values, keys = np.array([5, 7], dtype), [0, 2]
    least = client.store(values, {"min": "least"}, keys=keys)["min"]
    assert (least.nulls, least.get().tolist()) == (1, [5, None, 7])
    assert dict(client.reduce(least, ["min", "count"], nan="error")) == {"min": 5, "count": 2}


@pytest.mark.parametrize("seed", range(60))
def test_any_resident_operand_may_have_nulls(client, set_chunk_bytes, seed):
    set_chunk_bytes(40)
    draws = np.random.default_rng(seed)

    def pick(*choices):
        return choices[draws.integers(len(choices))]

    shape = (7, 5, 3)
    arrays = {"a": masked(draws, shape, dtype=pick(np.int16, np.float64))}
    options = pick({}, {"axis": 1}, {"block": 4}, {"groups": 4}, {"offsets": np.array([0, 1, 4])})
    if "groups" in options:
        arrays["keys"] = masked(draws, shape[: pick(1, 2)], 0, 4)
    ops = ["count", "sum", "argmin", "median"]
    if pick(False, True):
        arrays["b"] = masked(draws, pick(shape, (1, 5, 1), (1, 1, 3)))
        ops.append("dot")
    if pick(False, True):
        arrays["where"] = masked(draws, shape[: pick(1, 2, 3)], 0, 4)
    if pick(False, True):
        options["rows"] = slice(2, 6)
    given = {}
    for role, array in arrays.items():
        if pick(True, True, False):
            given[role] = client.put(role, array)
        else:
            given[role] = arrays[role] = array.data
    expected = oracle.reduce(ops=ops, **arrays, **options)
    oracle.assert_matches(client.reduce(ops=ops, **given, **options), expected)


def test_offsets_cannot_be_null(client):
    offsets = client.put("offsets", np.ma.array([0, 1], mask=[0, 1]))
    with pytest.raises(warpfold.InvalidArgumentError, match="the offsets have nulls"):
        client.sum([1.0], offsets=offsets)
