"""Resident arrays, files, stored results, states and striping."""

import time

import numpy as np
import pytest

import oracle
import strategies
import warpfold
from servers import serving
from warpfold._arrays.local import Local


def break_reads_from(monkeypatch, position):
    real = Local.read

    def read(self, start, stop):
        if stop > position:
            raise OSError("the disk is gone")
        return real(self, start, stop)

    monkeypatch.setattr(Local, "read", read)


@pytest.mark.parametrize("dtype", strategies.TYPES, ids=str)
@pytest.mark.parametrize("shape", [(), (0, 2), (7, 3)], ids=str)
def test_an_array_comes_back_as_it_went(client, dtype, shape):
    x = strategies.wild(1, shape, dtype, nans=True)
    handle = client.put("x", x)
    assert (handle.dtype, handle.shape, handle.nbytes) == (dtype.name, shape, x.nbytes)
    oracle.assert_same_bits({"x": handle.get()}, {"x": x})


def test_the_life_of_a_handle(client):
    x = np.arange(1_200_000).reshape(-1, 3)
    with client.put("sales/x", x) as handle:
        assert handle == client.resident("sales/x")
        assert (handle.ttl, handle.instance) == (None, client.info().instance)
        assert client.used_bytes() >= x.nbytes
        np.testing.assert_array_equal(handle.get(), x)
        np.testing.assert_array_equal(client.sum(handle, axis=0), x.sum(axis=0))
        assert client.max(handle.reshape(2, -1), axis=1).tolist() == [599_999, 1_199_999]
        assert client.put("copy", handle.reshape(-1)).shape == (x.size,)
        client.put("sales/x", [4, 5])
        assert client.sum(handle) == 9
    for use in (handle.get, handle.delete, lambda: client.sum(handle)):
        with pytest.raises(warpfold.NotFoundError, match="sales/x"):
            use()


def test_a_handle_is_reshaped_as_numpy_does_it(client):
    handle = client.put("six", np.arange(6))
    for shape in ((2, 3), [2, -1], np.array([2, 3])):
        assert client.sum(handle.reshape(shape), axis=1).tolist() == [3, 12]
    for extents in ([(4, 2)], [2.0, 3], [(2,), 3]):
        with pytest.raises(warpfold.InvalidArgumentError):
            handle.reshape(*extents)


@pytest.mark.parametrize("names", ["sum", ["sum"], None])
def test_store_asks_for_a_mapping(client, names):
    with pytest.raises(warpfold.InvalidArgumentError, match="must be a mapping"):
        client.store([1], names)


def test_a_block_may_end_after_its_array(client):
    with client.put("x", [1]) as handle:
        handle.delete()
    assert client.residents() == []


def test_a_listing_goes_on_past_a_page():
    step = len(oracle.ONE_ARRAY)
    names = [f"many/{i:04}" for i in range((1000 // step + 1) * step)]
    with serving() as server, warpfold.Client(server.address) as client:
        client.put("other", 1)
        for first in range(0, len(names), step):
            client.store([1], dict(zip(oracle.ONE_ARRAY, names[first:], strict=False)))
        assert [each.name for each in client.residents("many/")] == names


def test_an_array_expires(client):
    assert 0 < client.put("long", [1], ttl=1000).ttl <= 1000
    client.put("short", [1], ttl=0.01)
    while client.residents("short"):
        time.sleep(0.01)
    assert [each.name for each in client.residents()] == ["long"]
    with pytest.raises(warpfold.InvalidArgumentError, match="ttl is 0"):
        client.put("x", [1], ttl=0)


@pytest.mark.parametrize("way", ["client", "striped"])
def test_a_put_that_breaks_leaves_the_old_array(client, request, monkeypatch, way):
    client.put("x", [1, 2])
    used = client.used_bytes()
    break_reads_from(monkeypatch, 900_000)
    with pytest.raises(OSError, match="the disk is gone"):
        request.getfixturevalue(way).put("x", np.ones(1_000_000))
    assert client.get("x").tolist() == [1, 2]
    while client.used_bytes() != used:  # The server may not have seen the cancellation yet.
        time.sleep(0.01)


def test_results_are_stored_and_used_again(client):
    stored = client.store([1.0, 2, 6], {"sum": "s", "mean": "m"}, keys=[2, 0, 2], ttl=500)
    assert [(op, each.name, each.nulls) for op, each in stored.items()] == [
        ("sum", "s", 0),
        ("mean", "m", 1),
    ]
    assert 0 < stored["sum"].ttl <= 500
    assert stored["sum"].get().tolist() == [2, 0, 7]
    assert client.dot(stored["sum"], stored["mean"], nan="skip") == 28.5


def test_an_undefined_integer_stays_undefined(client):
    request = {"keys": [2], "groups": 3}
    stored = client.store([5], {"sum": "s", "max": "m"}, **request)
    assert [each.get().tolist() for each in stored.values()] == [[0, 0, 5], [None, None, 5]]
    [merged] = client.merge_store([client.partial([5], "max", **request)], ["m"])
    assert merged.get().tolist() == [None, None, 5]


def test_files(client, server, tmp_path):
    np.arange(12, dtype="<f4").tofile(server.root / "x.f32")
    assert client.sum(warpfold.File("x.f32", np.float32)) == 66
    assert client.sum(warpfold.File(server.root / "x.f32", "float32", offset=4, length=8)) == 3
    assert client.max(warpfold.File("x.f32", "<f4", (-1, 4)), axis=1).tolist() == [3, 7, 11]
    assert client.put("x", warpfold.File("x.f32", "float32", (2, 2))).get().tolist() == [
        [0, 1],
        [2, 3],
    ]
    with pytest.raises(warpfold.NotFoundError):
        client.sum(warpfold.File("missing", "float32"))
    (tmp_path / "outside").write_bytes(bytes(4))
    with pytest.raises(warpfold.AccessError):
        client.sum(warpfold.File(tmp_path / "outside", "float32"))
    with pytest.raises(warpfold.InvalidArgumentError, match="little-endian"):
        client.sum(warpfold.File("x.f32", ">f4"))


def test_a_header_is_not_read_as_elements(client, server):
    np.save(server.root / "v.npy", [1.0, 2.0])
    offset = np.load(server.root / "v.npy", mmap_mode="r").offset
    assert client.sum(warpfold.File("v.npy", "float64", offset=offset)) == 3
    for name in ("v.npy", "V.NPZ", "m.safetensors", "t.parquet", "t.csv", "x.f64.gz", "x.h5"):
        file = warpfold.File(server.root / name, "float64", (2,))
        with pytest.raises(warpfold.InvalidArgumentError, match=r"File as b: .* give the offset"):
            client.dot([1, 1], file)
        with pytest.raises(warpfold.InvalidArgumentError, match="File as array"):
            client.put("x", file)


def test_large_keys_that_do_not_match_a_resident_array(client):
    x = client.put("x", np.ones(300_000))
    with pytest.raises(warpfold.InvalidArgumentError, match="shape"):
        client.sum(x, keys=np.zeros(300_001, int), where=np.ones((2, 200_000)).T)


@pytest.mark.parametrize("resident", [False, True])
def test_large_keys_of_empty_rows_are_still_checked(client, resident):
    keys, x = np.ones(300_000, int), np.zeros((300_000, 0))
    x = client.put("x", x) if resident else x
    assert client.sum(x, keys=keys, where=keys).shape == (2, 0)
    keys[-1] = 7
    with pytest.raises(warpfold.InvalidArgumentError, match="position 299999 is 7"):
        client.sum(x, keys=keys, groups=2)


def test_merges(client):
    parts = {0: [1e100, 1.0], 2: [-1e100]}
    states = [client.partial(x, "sum", global_shape=[3], origin=[i]) for i, x in parts.items()]
    assert client.merge(iter(states))["sum"] == 1
    assert client.merge([client.partial([2, 3], "sum")])["sum"] == 5
    [stored] = client.merge_store(states, ["total"])
    assert stored.get() == 1
    for bad in (states[:1], [*states, states[0]], [states[0][:-1]], []):
        with pytest.raises(warpfold.InvalidArgumentError):
            client.merge(bad)
    with pytest.raises(warpfold.InvalidArgumentError, match="state 2 is empty"):
        client.merge([client.partial([1], "sum", global_shape=[-1]), b""])
    with pytest.raises(warpfold.InvalidArgumentError, match="median"):
        client.partial([1], "median")
    with pytest.raises(warpfold.InvalidArgumentError, match="needs groups"):
        client.partial([1], "sum", keys=[0])


def test_a_state_larger_than_a_message(client):
    x = strategies.wild(4, (2, 100_000), np.float64) + np.random.default_rng(0).random((2, 100_000))
    ops = ["sum", "var", "argmax"]
    states = [
        client.partial(x[i : i + 1], ops, axis=0, global_shape=x.shape, origin=[i, 0])
        for i in (0, 1)
    ]
    assert len(b"".join(states)) > 4 << 20
    oracle.assert_same_bits(client.merge(states), client.reduce(x, ops, axis=0))


def test_a_striped_put(striped, rpcs):
    x = strategies.wild(2, (1001, 7), np.float32).T
    striped.put("x", x)
    assert len({connection for _, connection in rpcs}) == 3
    oracle.assert_same_bits({"x": striped.get("x")}, {"x": x})


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"axis": 0},
        {"block": 70_001},
        {"offsets": [5, 20_000, 20_000, 49_999]},
        {"keys": np.arange(50_000) // 20_000, "where": np.arange(50_000) % 3},
    ],
    ids=lambda options: next(iter(options), "whole"),
)
def test_a_striped_reduction_has_the_same_bits(client, striped, rpcs, options):
    a, b = np.random.default_rng(5).normal(size=(2, 50_000, 3))
    ops = ["sum", "std", "argmin", "corr", "argmax_abs_diff"]
    results = striped.reduce(a, ops, b=b, **options)
    assert len({connection for _, connection in rpcs}) == 3
    assert rpcs[-1][0] == "Merge"
    oracle.assert_same_bits(results, client.reduce(a, ops, b=b, **options))


def test_stripes_store_and_name_the_first_bad_element(striped):
    x = np.arange(90_000.0)
    assert striped.store(x, {"max": "top"})["max"].get() == 89_999
    x[[40_000, 80_000]] = np.nan
    with pytest.raises(warpfold.InvalidArgumentError, match="40000"):
        striped.sum(x, nan="error")


def test_what_cannot_be_striped_takes_one_connection(striped, rpcs):
    x = np.arange(90_001.0)
    assert striped.median(x) == 45_000
    assert striped.max(x, rows=slice(5)) == 4
    assert striped.max(x, block=1).tolist() == x.tolist()
    assert len(rpcs) == 3
