"""A `b` that is smaller than `a` is repeated as in NumPy, and is sent only once."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oracle
import strategies
import warpfold
from warpfold import _pb as pb
from warpfold._service import striping, wire_request
from warpfold._service.connection import Connection

CHUNK_SIZES = st.sampled_from([8, 100, 1 << 20])
MATRIX = np.array([[1, 2, 3], [40, 50, 60]])


@pytest.fixture
def sent(monkeypatch):
    """The messages of each attempt at a ReduceStream."""
    attempts, real = [], wire_request.WireRequest.stream

    def stream(self):
        messages = [*real(self)]
        attempts.append([*map(pb.ReduceStreamRequest.FromString, messages)])
        return iter(messages)

    monkeypatch.setattr(wire_request.WireRequest, "stream", stream)
    return attempts


def bytes_of(role, messages):
    return sum(len(getattr(message.chunk, role)) for message in messages)


@given(strategies.masked(strategies.requests(broadcast=True)), CHUNK_SIZES)
def test_local_arrays_with_nulls(client, set_chunk_bytes, request_, chunk_bytes):
    set_chunk_bytes(chunk_bytes)
    oracle.check(client.reduce(**request_), request_)


@given(st.data(), strategies.masked(strategies.requests(broadcast=True)), CHUNK_SIZES)
def test_either_array_resident_or_in_a_file(
    client, server, set_chunk_bytes, data, request_, chunk_bytes
):
    def deliver(role, array):
        if role not in ("a", "b") or np.ma.isMaskedArray(array):
            return array
        way = data.draw(st.sampled_from(["resident", "file", "local"]), label=role)
        if way == "file":
            (server.root / role).write_bytes(array.astype(array.dtype.newbyteorder("<")).tobytes())
            return warpfold.File(role, array.dtype.name, array.shape)
        return client.put(role, array) if way == "resident" else array

    set_chunk_bytes(chunk_bytes)
    oracle.check(client.reduce(**strategies.map_inputs(request_, deliver)), request_)


@given(strategies.masked(strategies.requests(rows=False, broadcast=True)), CHUNK_SIZES)
def test_stripes(striped, monkeypatch, set_chunk_bytes, request_, chunk_bytes):
    monkeypatch.setattr(striping, "_stripe_count", lambda request, connections: connections)
    set_chunk_bytes(chunk_bytes)
    oracle.check(striped.reduce(**request_), request_)


def test_a_matrix_times_a_vector(client):
    assert client.dot([[1e100, 1, -1e100], [1, 2, 3]], [2, 3, 2], axis=1).tolist() == [3, 14]
    assert client.dot(MATRIX, [[1], [10]], axis=0).tolist() == [401, 502, 603]
    assert client.dot([[1, 2], [3, 4]], [1, 10], axis=0).tolist() == [4, 60]
    assert client.sse(MATRIX[0], 2) == 2


@pytest.mark.parametrize("by", [{"axis": 0}, {"axis": -2}, {"keys": [0, 0]}, {"offsets": [0, 2]}])
def test_weights_along_a_kept_axis_alone_are_refused(either, by):
    square, weights = np.array([[1.0, 2], [5, 10]]), np.array([3, 1])
    with pytest.raises(warpfold.InvalidArgumentError, match=r"weights\[:, None\]"):
        either.weighted_mean(square, weights, **by)
    assert either.weighted_mean(square, weights[:, None], **by).ravel().tolist() == [2, 4]


def test_a_weighted_mean(either):
    assert either.weighted_mean([1e100, 6, -1e100], [1, 2, 1]) == 3
    assert either.weighted_mean(MATRIX, [2, 1, 1], axis=1).tolist() == [1.75, 47.5]
    results = either.reduce(MATRIX, "weighted_mean", b=[[1, -1, 0], [1, None, 1]], axis=1)
    assert oracle.spelled(results, "weighted_mean") == [None, 50]


def test_a_large_b_is_sent_once_ahead_of_a(client, sent):
    a, b = np.ones((4, 300_000), np.int8), np.arange(300_000)
    assert client.dot(a, b, axis=1).tolist() == [b.sum()] * 4
    [[header, *chunks]] = sent
    assert header.header.b.streamed.ahead
    assert (bytes_of("a", chunks), bytes_of("b", chunks)) == (a.nbytes, b.nbytes)
    assert max(message.ByteSize() for message in chunks) < 2 << 20


def test_a_b_of_the_same_shape_is_not_held_by_the_server(client, sent):
    a = np.ones((1, 300_000))
    assert client.dot(a, a[0]) == a.size
    assert not sent[0][0].header.b.streamed.ahead


def test_nulls_in_a_column_of_weights_cost_a_byte_a_row(client, sent):
    a, b = np.ones((3, 100_000)), np.ma.array([[1], [2], [4]], mask=[[0], [1], [0]])
    assert client.dot(a, b) == 500_000
    assert sent[0][0].header.where.values.shape == pb.Shape(dims=[3])


def test_a_retry_sends_b_again(client, monkeypatch, sent):
    real = Connection._stream

    def drop_the_first(self, *arguments):
        if len(sent) == 1:
            raise warpfold.UnavailableError("the server is full")
        return real(self, *arguments)

    monkeypatch.setattr(Connection, "_stream", drop_the_first)
    assert client.dot(np.ones((2, 200_000)), np.arange(200_000)) == 199_999 * 200_000
    assert [bytes_of("b", attempt) for attempt in sent] == [1_600_000] * 2


@pytest.mark.parametrize("shape", [(), (30,), (900, 1)], ids=str)
def test_stripes_share_a_row_and_cut_a_column(client, striped, rpcs, shape):
    rng = np.random.default_rng(3)
    request = {"a": rng.normal(size=(900, 30)), "b": rng.normal(size=shape), "dtype": np.float32}
    request["ops"] = ["dot", "weighted_mean", "argmax_abs_diff"]
    results = striped.reduce(**request)
    assert len({connection for _, connection in rpcs}) == 3
    oracle.assert_same_bits(results, client.reduce(**request))


def test_stripes_do_not_repeat_a_b_that_outweighs_them(striped, rpcs):
    assert striped.dot(np.ones((3, 9000), np.int8), np.ones(9000)) == 27_000
    assert len(rpcs) == 1


def test_the_shape_of_a_resident_array_is_its_present_one(client):
    a, b = client.put("a", MATRIX), client.put("b", [1, 10, 100])
    assert client.dot(a, b, axis=1).tolist() == [321, 6540]
    client.put("b", [[1], [10]])
    assert client.dot(a, b, axis=1).tolist() == [6, 1500]
    client.put("a", [1, 2, 3])
    assert client.dot(a, [1, 10, 100]) == 321
    assert client.dot(a, [1, None, 100]) == 301


def test_a_batch_looks_each_resident_array_up_once(client, rpcs):
    a = client.put("a", MATRIX)
    outcomes = client.batch(warpfold.Request(a, "dot", b=[i, 0, 0]) for i in range(3))
    assert [results["dot"] for results in outcomes] == [0, 41, 82]
    assert [method for method, _ in rpcs].count("GetArray") == 1


@pytest.mark.parametrize("chunk_bytes", [8, 1 << 20])
def test_files_of_open_length(client, server, set_chunk_bytes, chunk_bytes):
    set_chunk_bytes(chunk_bytes)
    MATRIX.tofile(server.root / "m")
    a = warpfold.File("m", "int64", (-1, 3))
    assert client.dot(a, [1, 10, 100], axis=1).tolist() == [321, 6540]
    assert client.dot(a, [[None], [2]]) == 300
    assert client.dot(warpfold.File("m", "int64"), 2) == 312
    with pytest.raises(warpfold.InvalidArgumentError, match="File a needs its whole shape"):
        client.dot(a, [1, None, 100])
    with pytest.raises(warpfold.InvalidArgumentError, match=r"b is a File .* its whole shape"):
        client.dot(np.ones((2, 6)), warpfold.File("m", "int64"))


@pytest.mark.parametrize(
    ("a", "b", "words"),
    [
        (MATRIX, [1, 2], r"\(2, 3\) and \(2,\); .* reshape it to \(2, 1\)"),
        (MATRIX, [1, 2, 3, None], "only b is repeated"),
        (MATRIX[:1], MATRIX, "only b is repeated"),
        (MATRIX[0], MATRIX[:1], "only b is repeated"),
    ],
)
def test_shapes_that_do_not_broadcast(client, a, b, words):
    with pytest.raises(warpfold.InvalidArgumentError, match=words):
        client.dot(a, b)
    with pytest.raises(warpfold.InvalidArgumentError, match="shape"):
        client.dot(client.put("a", a), b)


def test_labels_are_those_of_the_axes_that_are_paired(client):
    pd = pytest.importorskip("pandas", reason="pandas is not installed")
    frame = pd.DataFrame({"x": [1, 3], "y": [2, 4]})
    assert client.dot(frame, pd.Series({"x": 1, "y": 10}), axis=1).tolist() == [21, 43]
    assert client.sse(frame, frame.iloc[[1]]) == 8
    for b in (pd.Series({"y": 10, "x": 1}), frame["x"]):
        with pytest.raises(warpfold.InvalidArgumentError, match="different labels along axis 1"):
            client.dot(frame, b)


def test_names_are_those_of_the_axes_that_are_paired(client):
    xr = pytest.importorskip("xarray", reason="xarray is not installed")
    field = xr.DataArray([[1, 2], [3, 4]], dims=["lat", "lon"])
    assert client.dot(field, xr.DataArray([1, 10], dims="lon")) == 64
    with pytest.raises(warpfold.InvalidArgumentError, match=r"b has the axes \('lat',\)"):
        client.dot(field, xr.DataArray([1, 10], dims="lat"))
