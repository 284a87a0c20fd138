"""Putting, appending to and reading back tables, and their life in the store."""

import io
import random
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import grpc
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from table_oracle import draw_table, rows_of

import warpfold
from servers import serving
from warpfold import _pb as pb
from warpfold._service.connection import Connection


def assert_same_rows(got, want):
    assert got.column_names == want.column_names
    assert repr(rows_of(got)) == repr(rows_of(want))


def ipc(table, **options):
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table)
    return sink.getvalue()


def put_bytes(server, data, step=1 << 20, **header):
    requests = [pb.PutTableRequest(header={"name": "t", **header})]
    requests += [pb.PutTableRequest(arrow=data[i : i + step]) for i in range(0, len(data), step)]
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        put = channel.stream_unary("/warpfold.v1.ReductionService/PutTable")
        return pb.PutTableResponse.FromString(put(each.SerializeToString() for each in requests))


@pytest.mark.parametrize("rows", [0, 1, 300])
def test_every_way_in_gives_the_same_table(client, server, rows):
    table = draw_table(random.Random(rows), rows + 3)[3:]
    path = server.root / "t.parquet"
    pq.write_table(table, path, row_group_size=70)
    for source in (table, table.to_reader(40), path, warpfold.ParquetFile("t.parquet")):
        info = client.put_table("t", source)
        assert (info.rows, info.nulls["word"]) == (rows, table["word"].null_count)
        assert_same_rows(client.get_table("t"), table)
    put_bytes(server, ipc(table, compression="zstd"), step=997)
    assert_same_rows(client.get_table("t"), table)


def test_frames_of_pandas_and_polars(client):
    pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")
    words, numbers = ["a long word, with no room inside a view", None, "b"], [1, None, 3]
    frames = [
        pd.DataFrame({"s": words, "c": pd.Categorical(words), "n": pd.array(numbers, "Int64")}),
        pl.DataFrame({"s": words, "c": pl.Series(words, dtype=pl.Categorical), "n": numbers}),
    ]
    for frame in frames:
        client.put_table("t", frame, append=True)
    assert client.table_info("t").columns == {"s": "string", "c": "string", "n": "i64"}
    assert client.get_table("t").to_pydict() == {"s": words * 2, "c": words * 2, "n": numbers * 2}


def test_only_a_named_index_is_a_column(client):
    frame = pytest.importorskip("pandas").DataFrame({"id": [1, 2, 3, 4], "x": [4, 5, 6, 7]})
    client.put_table("t", frame.set_index("id"))
    client.put_table("t", frame.query("x != 5"), append=True)
    assert client.get_table("t")["id"].to_pylist() == [1, 2, 3, 4, 1, 3, 4]


def test_an_appended_column_of_nulls_takes_the_type_of_the_table(client):
    client.put_table("t", {"s": ["a"], "x": [1.5]})
    client.put_table("t", {"s": [None], "x": [None]}, append=True)
    assert client.get_table("t").to_pydict() == {"s": ["a", None], "x": [1.5, None]}


def test_a_small_store_is_used_well():
    with (
        serving(memory_mib=16, store_mib=4) as small,
        warpfold.Client(small.address) as client,
    ):
        # It needs its size only once, and its retry needs nothing.
        rows = pa.table({"x": pa.chunked_array([np.zeros(1 << 15)] * 13)})
        for _ in range(2):
            assert client.put_table("t", rows, append=True, append_id="one").rows == len(rows)
        # These strings fit while they arrive, but not a second time, in the table's dictionaries.
        used = client.put_table("t", {"a": ["a"], "b": ["b"]}).nbytes
        words = [str(i) * 100_000 for i in range(10)] + ["x" * 200_000]
        with pytest.raises(warpfold.ResourceExhaustedError, match="new strings of column 'b'"):
            client.put_table("t", {"a": words, "b": words}, append=True)
        assert client.used_bytes() == used
        coded = pa.DictionaryArray.from_arrays([0], np.zeros(1 << 22, bool))
        with pytest.raises(warpfold.Error, match="--memory-mib"):
            client.put_table("t", {f"c{i}": coded for i in range(8)})


def test_large_tables_and_long_strings_stream_both_ways(client):
    numbers = np.arange(400_000)
    words = pa.array(numbers % 70_001).cast(pa.string())
    table = pa.table({"s": words, "x": pa.array(numbers, mask=numbers == 399_998)})
    client.put_table("t", table)
    assert client.get_table("t").equals(table)
    coded = pa.table({"s": pa.array([f"{i:0100}" for i in range(50_000)]).dictionary_encode()})
    client.put_table("t", coded)
    assert client.get_table("t")["s"].equals(coded["s"].cast(pa.string()))
    wide = pa.table({name: [name * 2**20, "short"] for name in "abcde"})
    client.put_table("t", wide)
    assert client.get_table("t").equals(wide)


def test_a_refused_append_changes_nothing(client):
    client.put_table("t", {"x": [1], "s": ["a"]})
    used = client.used_bytes()
    for rows, message in [
        ({"x": [1.5], "s": ["b"]}, "column 'x' is i64 in the table, but f64"),
        ({"x": [1]}, "lack the table's column 's'"),
        ({"x": [1], "s": ["b"], "y": [2]}, "the column 'y', which the table lacks"),
    ]:
        with pytest.raises(warpfold.InvalidArgumentError, match=message):
            client.put_table("t", rows, append=True)

    def breaking():
        yield pa.record_batch({"x": np.arange(300_000), "s": ["b"] * 300_000})
        while client.used_bytes() == used:  # Until the server has some of the rows.
            time.sleep(0.01)
        raise OSError("the disk failed")

    reader = pa.RecordBatchReader.from_batches(client.get_table("t").schema, breaking())
    with pytest.raises(OSError, match="the disk failed"):
        client.put_table("t", reader, append=True)
    while client.used_bytes() != used:
        time.sleep(0.01)
    client.put_table("t", {"s": ["b"], "x": [2]}, append=True)
    assert client.get_table("t").to_pydict() == {"x": [1, 2], "s": ["a", "b"]}


def test_a_retried_append_adds_its_rows_once(client, monkeypatch):
    real, losses = Connection._stream, [True, False, True, True, False]

    def lose_replies(*arguments):
        response = real(*arguments)
        if losses.pop(0):
            raise warpfold.UnavailableError("the reply was lost")
        return response

    monkeypatch.setattr(Connection, "_stream", lose_replies)
    assert [client.put_table("t", {"x": [i]}, append=True).rows for i in (1, 2)] == [1, 2]
    assert not losses


def test_small_appends_seldom_move_the_table(client):
    sizes = {client.put_table("t", {"x": np.arange(100_000)}).nbytes}
    sizes |= {client.put_table("t", {"x": [i]}, append=True).nbytes for i in range(50)}
    assert sizes == {800_000, 1_000_000}


def test_readers_see_only_whole_versions(client):
    def append(writer):
        for i in range(15):
            rows = {
                "tag": [f"{writer}.{i}"] * 10,
                "up": range(10),
                "down": [None, *range(-1, -10, -1)],
            }
            client.put_table("t", rows, append=True)

    append("first")
    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(append, writer) for writer in range(3)]
        while True:
            ended = all(writer.done() for writer in writers)
            got = client.query("t", ["count()", "sum(up)", "sum(down)", "count(down)"], by="tag")
            assert {row[1:] for row in rows_of(got)} == {(10, 45, -45, 9)}
            if ended:
                break
    assert len(got) == 60


def test_tables_live_in_the_store_as_arrays_do(client):
    client.put("a", [1])
    info = client.put_table("t", {"x": [1, None, 3], "s": ["a", "b", "c"]}, ttl=1000)
    assert client.used_bytes() == 8 + info.nbytes
    assert [(each.name, each.rows) for each in client.tables()] == [("t", 3)]
    assert [each.name for each in client.residents()] == ["a"]
    assert 900 < client.put_table("t", {"x": [5], "s": ["d"]}, append=True).ttl < 1000

    column = client.resident("t/x")
    assert (client.mean(column), column.get().tolist()) == (3, [1, None, 3, 5])
    for call, message in [
        (lambda: client.get("t"), "is a table, not an array"),
        (lambda: client.get("t/s"), "only numbers and booleans"),
        (lambda: client.query("a", "count()"), "is an array, not a table"),
        (lambda: client.put_table("a", {"x": [1]}, append=True), "is an array, not a table"),
    ]:
        with pytest.raises(warpfold.InvalidArgumentError, match=message):
            call()

    client.put_table("t", {"x": [5], "s": ["d"]}, append=True, ttl=1e-6)
    with pytest.raises(warpfold.NotFoundError, match="no table 't'"):
        client.table_info("t")
    assert client.used_bytes() == 8


def test_a_table_beyond_the_quota_is_refused(client, server):
    client.put_table("t", {"x": [1]})
    zeros = pa.chunked_array([np.zeros(2**20, np.int64)] * 33)
    with pytest.raises(grpc.RpcError, match="--store-mib"):
        put_bytes(server, ipc(pa.table({"x": zeros}), compression="zstd"), append=True)
    assert (client.table_info("t").rows, client.used_bytes()) == (1, 8)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pa.table({"x": [[1]]}), "column 'x' is list<item: int64>, but"),
        (pa.table({"x": [Decimal(10**18)]}), "column 'x': a decimal has more than 18 digits"),
        (pa.table([[1], [2]], ["x", "x"]), "two columns have the name 'x'"),
        (pa.table({}), "no columns"),
        (pa.table({"x" * 256: [1]}), "up to 255 bytes"),
        (pa.table({f"c{i}": [1] for i in range(1025)}), "the limit is 1024"),
        (pa.table({"x": ["a" * (2**20 + 1)]}), "column 'x': a string has 1048577 bytes"),
        (pa.table({"x": pa.array([b"\xff"]).view(pa.string())}), "column 'x': Invalid UTF8"),
        (
            pa.table({"x": pa.DictionaryArray.from_arrays([0, -1], ["a"], safe=False)}),
            "column 'x': an index lies outside its dictionary",
        ),
        ([1, 2], "a list is no table"),
    ],
)
def test_what_a_table_cannot_hold_is_named(client, table, message):
    with pytest.raises(warpfold.Error, match=message):
        client.put_table("t", table)
    assert not client.tables()


def test_a_broken_stream_is_refused(client, server):
    data = ipc(pa.table({"x": np.arange(1000)}))
    packed = ipc(pa.table({"x": np.zeros(1000)}), compression="zstd")
    inflated = (8000).to_bytes(8, "little")
    assert packed.count(inflated) == 1
    for stream, message in [
        (b"", "before its schema"),
        (data[:-8], "end-of-stream marker"),
        (data[:-100], "end-of-stream marker"),
        (data + data, "bytes follow the end"),
        (b"x,y\n1,2\n", "no Arrow IPC stream"),
        (packed.replace(inflated, (2**40).to_bytes(8, "little")), "inflates to more than"),
    ]:
        with pytest.raises(grpc.RpcError, match=message):
            put_bytes(server, stream)
    assert client.used_bytes() == 0


def test_only_parquet_under_a_data_root_is_read(client, server, tmp_path):
    (server.root / "text.parquet").write_text("x\n1\n")
    pq.write_table(pa.table({"x": [1]}), tmp_path / "t.parquet")
    with pytest.raises(warpfold.InvalidArgumentError, match="the Parquet file cannot be read"):
        client.put_table("t", warpfold.ParquetFile("text.parquet"))
    with pytest.raises(warpfold.AccessError):
        client.put_table("t", warpfold.ParquetFile(tmp_path / "t.parquet"))
