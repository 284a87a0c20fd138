"""A null input takes no part, and the values beside it keep their type."""

import numpy as np
import pytest

import strategies
import warpfold
from warpfold._service import striping

BIG = 1_700_000_000_000_000_001
HOLED = np.ma.array([BIG, 7, BIG + 102], mask=[0, 1, 0])


def test_masks_in_stripes(client, monkeypatch, rpcs):
    monkeypatch.setattr(striping, "STRIPE_BYTES", 1000)
    x = np.ma.array(np.arange(9000), mask=np.arange(9000) % 3 == 2)
    with warpfold.Client(client.address, connections=3) as striped:
        results = striped.reduce(x, ["sum", "argmax"])
    assert rpcs[-1][0] == "Merge"
    assert results == {"sum": sum(x.compressed().tolist()), "argmax": 8998}


@pytest.mark.parametrize("nan", ["propagate", "skip", "error"])
def test_a_null_is_no_nan_under_any_policy(either, nan):
    x = np.ma.masked_invalid([np.nan, 1.0, np.inf, 3.0])
    results = either.reduce(x, ["count", "nan_count", "inf_count", "mean", "argmax"], nan=nan)
    assert [*results.values()] == [2, 0, 0, 2, 3]


def test_a_nan_beside_a_null_is_still_a_nan(either):
    assert np.isnan(either.sum([None, 1.0, np.nan]))
    with pytest.raises(warpfold.InvalidArgumentError, match="position 2"):
        either.sum([None, 1.0, np.nan], nan="error")


@pytest.mark.parametrize(
    "x",
    [HOLED, [BIG, None, BIG + 102], list(HOLED), [HOLED], ([HOLED[:1]], [[None]], [HOLED[2:]])],
    ids=["masked", "none", "constants", "list", "nested"],
)
def test_integers_beside_a_null_stay_integers(either, x):
    results = either.reduce(x, ["std", "max", "argmax"])
    assert repr(results) == repr({"std": np.float64(51), "max": HOLED[2], "argmax": np.int64(2)})


@pytest.mark.parametrize(
    "null", [np.ma.masked, np.ma.array(5, mask=True)], ids=["constant", "array"]
)
def test_a_lone_null(either, null):
    assert either.count(null) == either.count([null, null]) == 0
    assert either.sum([1, 2], where=null) == 0


@pytest.mark.parametrize("dtype", strategies.TYPES, ids=str)
@pytest.mark.parametrize("bounds", [(0, None), (None, 1), (0, 1), (-np.inf, np.inf), (-128, 255)])
def test_a_null_is_within_no_bounds(either, dtype, bounds):
    where = np.ma.array(np.array([1, 1, 0]).astype(dtype), mask=[0, 1, 0])
    assert either.sum([1, 10, 100], where=warpfold.Between(where, *bounds)) == 101


def test_a_null_key_makes_no_group(either):
    keys = np.ma.array([1, 99, 0], mask=[0, 1, 0], dtype=np.uint8)
    assert either.sum([1, 10, 100], keys=keys).tolist() == [100, 1]
    assert either.sum([1, 10], keys=[None, None], groups=1).tolist() == [0]


@pytest.mark.parametrize("chunk_bytes", [8, 1 << 20])
def test_the_key_of_a_removed_row_is_not_checked(client, set_chunk_bytes, chunk_bytes):
    set_chunk_bytes(chunk_bytes)
    assert client.sum([1, 10, 100], keys=[1, -1, 0], where=[1, 0, 1]).tolist() == [100, 1]
    assert client.sum([1, None, 100], keys=[1, -1, 0]).tolist() == [100, 1]
    assert client.sum([1, 10], keys=[-1, -1], where=[0, 0]).tolist() == []
    assert client.sum([1, 10], keys=[None, None]).tolist() == []


def test_nulls_beside_a_resident_array(client):
    x = client.put("x", [[1, 2], [10, 20], [100, 200]])
    assert client.sum(x, keys=[0, None, 0]).tolist() == [[101, 202]]
    assert client.dot(x, [[1, None], [None, 1], [0, 0]], where=[True, True, None]) == 21
    assert client.store(HOLED, {"sum": "s"})["sum"].get() == 2 * BIG + 102
    with pytest.raises(warpfold.InvalidArgumentError, match=r"where has the shape \(2,\)"):
        client.sum(x, keys=[0, None, 0], where=[1, 1])


def test_where_a_null_cannot_go(client):
    ones = client.put("x", np.ma.array([1, 1, 1], mask=False))
    with pytest.raises(warpfold.InvalidArgumentError, match=r"a has nulls.*where as a local"):
        client.sum(HOLED, where=ones)
    with pytest.raises(warpfold.InvalidArgumentError, match="offsets has a null"):
        client.sum([1, 2], offsets=[0, None, 2])
    with pytest.raises(warpfold.InvalidArgumentError, match="bad q: it is masked"):
        client.quantile([1, 2], np.ma.array([0.5, 1], mask=[0, 1]))
    with pytest.raises(warpfold.InvalidArgumentError, match="bad where: the min is masked"):
        client.sum([1, 2], where=warpfold.Between([1, 2], np.ma.masked))
