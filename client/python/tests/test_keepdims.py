"""`keepdims` gives NumPy's shapes, and changes no value."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oracle
import strategies
import warpfold
from warpfold._reductions.operations import TRAITS

X = np.arange(6).reshape(2, 3)


@settings(max_examples=40)
@given(st.booleans().flatmap(lambda order: strategies.requests(("whole", "axis"), order)))
def test_any_axes(either, request_):
    kept, plain = either.reduce(**request_, keepdims=True), either.reduce(**request_)
    rows = np.zeros(request_["a"].shape)[request_.get("rows", ...)]
    shape = rows.sum(request_.get("axis"), keepdims=True).shape
    for op in plain:
        last = plain[op].shape[-1:] if TRAITS[op].last_axis else ()
        assert kept[op].shape == kept.valid(op).shape == shape + last
        flat = [np.ravel(np.array(oracle.spelled(each, op), object)) for each in (kept, plain)]
        assert repr(flat[0].tolist()) == repr(flat[1].tolist())


def test_added_axes_stay_last(either):
    assert either.quantile(X, 0.5, axis=0, keepdims=True).tolist() == [[1.5, 2.5, 3.5]]
    assert either.quantile(X, [0, 1], keepdims=True).tolist() == [[[0, 5]]]
    counts, edges = either.histogram(X, 2, axis=-1, keepdims=True)
    assert (counts.tolist(), edges.tolist()) == ([[[3, 0]], [[0, 3]]], [0, 2.5, 5])
    assert repr(either.sum(7, keepdims=True)) == repr(np.int64(7))
    assert either.max(X, where=[0, 0], keepdims=True).tolist() == [[None]]


def test_in_a_batch_and_of_a_resident_array_that_has_changed(client):
    [results] = client.batch([warpfold.Request(X, "sum", axis=1, keepdims=True)])
    assert results["sum"].tolist() == [[3], [12]]
    handle = client.put("x", [1, 2])
    client.put("x", X)
    assert client.sum(handle, keepdims=True).tolist() == [[15]]


def test_what_has_no_axes_to_keep(either):
    for name, value in {"keys": [0, 1], "offsets": [0, 2], "block": 2}.items():
        with pytest.raises(warpfold.InvalidArgumentError, match=f"keepdims and {name}"):
            either.sum(X, keepdims=True, **{name: value})
    with pytest.raises(warpfold.InvalidArgumentError, match="a state does not take keepdims"):
        either.partial(X, "sum", keepdims=True)


def test_a_store_keeps_no_axes(client):
    with pytest.raises(warpfold.InvalidArgumentError, match="a store does not take keepdims"):
        client.store(X, {"sum": "s"}, keepdims=True)
