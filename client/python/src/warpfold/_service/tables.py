"""Tables on a server: what describes one, and how rows travel to it and back as Arrow."""

import importlib
import io
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from warpfold import _pb as pb
from warpfold._arrays.libraries import is_instance
from warpfold._errors import Error, InvalidArgumentError
from warpfold._service import calls, framing
from warpfold._service.connection import Call, Connection
from warpfold._service.wire_request import CHUNK_BYTES

_BATCH_BYTES = 8 << 20


@dataclass(frozen=True)
class ParquetFile:
    """A Parquet file under one of the server's data roots, which the server reads itself."""

    path: str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class TableInfo:
    """How a table on a server stood when it was described."""

    name: str
    rows: int
    columns: Mapping[str, str]
    """The type of each column, such as "i64" or "string". In a listing it is empty."""
    nulls: Mapping[str, int]
    """How many each column has."""
    nbytes: int
    """What the quota counts for it, room for appends included."""
    ttl: float | None
    """The seconds that it has left."""
    instance: str
    """Names the server process that holds it."""


def as_table_info(info: pb.TableInfo, instance: str) -> TableInfo:
    return TableInfo(
        name=info.name,
        rows=info.rows,
        columns={column.name: column.type for column in info.columns},
        nulls={column.name: column.nulls for column in info.columns},
        nbytes=info.bytes,
        ttl=info.ttl_seconds or None,
        instance=instance,
    )


def import_arrow(module: str = "pyarrow") -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError("tables need PyArrow: pip install pyarrow") from error


def put_table(
    connection: Connection, header: "pb.PutTableRequest.Header", table: Any, call: Call
) -> TableInfo:
    if isinstance(table, Mapping):  # A column may be an iterator, which a retry would find spent.
        table = import_arrow().table(dict(table))
    response = connection.stream(
        "PutTable",
        lambda: _put_messages(header, table),
        pb.PutTableResponse,
        calls.only,
        call,
        retry=_can_be_read_again(table),
    )
    return as_table_info(response.table, response.instance)


def _can_be_read_again(table: object) -> bool:
    """Anything else may be a stream, which a second attempt would find partly spent."""
    return (
        isinstance(table, str | os.PathLike | ParquetFile)
        or is_instance(table, "pyarrow", "Table", "RecordBatch")
        or is_instance(table, "pandas", "DataFrame")
        or is_instance(table, "polars", "DataFrame")
    )


def _put_messages(header: "pb.PutTableRequest.Header", table: Any) -> Iterable[bytes]:
    """What is wrong with the kind of `table` shows at once. Its rows are read as they are sent."""
    first = pb.PutTableRequest(header=header)
    if isinstance(table, ParquetFile):
        first.header.parquet_path = os.fsdecode(table.path)
        return [first.SerializeToString()]
    reader = _reader(table)

    def messages() -> Iterator[bytes]:
        yield first.SerializeToString()
        for data in _ipc_stream(reader):
            for start in range(0, len(data), CHUNK_BYTES):
                yield framing.table_data(data[start : start + CHUNK_BYTES])

    return messages()


def join_table(pieces: Iterable[bytes | memoryview]) -> Any:
    pa = import_arrow()
    stream = pa.BufferOutputStream()
    for piece in pieces:
        stream.write(piece)
    try:
        return pa.ipc.open_stream(stream.getvalue()).read_all()
    except (pa.ArrowException, OSError) as error:
        raise Error(f"the server sent a table that cannot be read: {error}") from None


def _reader(table: Any) -> Any:
    pa = import_arrow()
    if isinstance(table, str | os.PathLike):
        try:
            file = import_arrow("pyarrow.parquet").ParquetFile(os.fspath(table), pre_buffer=False)
        except pa.ArrowInvalid as error:
            raise InvalidArgumentError(
                f"{table} is no Parquet file; for CSV, pass pyarrow.csv.open_csv(path): {error}"
            ) from None
        return pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches())
    if is_instance(table, "pandas", "DataFrame"):
        # Left to PyArrow, whether an index becomes a column would depend on its values.
        named = [name for name in table.index.names if name is not None and name not in table]
        table = pa.Table.from_pandas(
            table.reset_index(named) if named else table, preserve_index=False
        )
    if isinstance(table, pa.Table):
        return table.to_reader()
    if not hasattr(table, "__arrow_c_stream__"):
        raise InvalidArgumentError(
            f"a {type(table).__name__} is no table; pass one of PyArrow, pandas or Polars, a "
            "mapping of columns, or the path of a Parquet file"
        )
    return (
        table
        if isinstance(table, pa.RecordBatchReader)
        else pa.RecordBatchReader.from_stream(table)
    )


def _ipc_stream(reader: Any) -> Iterator[memoryview]:
    pa = import_arrow()
    # Every slice of a column of string views would carry all its strings.
    schema = pa.schema(
        field.with_type(pa.large_string()) if str(field.type) == "string_view" else field
        for field in reader.schema
    )
    casts = not schema.equals(reader.schema)
    sink = io.BytesIO()

    def drain() -> memoryview:
        data = sink.getvalue()
        sink.seek(0)
        sink.truncate()
        return memoryview(data)

    with pa.ipc.new_stream(sink, schema) as writer:
        for batch in reader:
            step = max(1, batch.num_rows * _BATCH_BYTES // max(batch.nbytes, 1))
            for start in range(0, batch.num_rows, step):
                part = batch.slice(start, step)
                writer.write_batch(part.cast(schema) if casts else part)
                if sink.tell() >= CHUNK_BYTES:
                    yield drain()
    yield drain()
