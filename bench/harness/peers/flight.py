"""Arrow Flight's DoPut on loopback, to a server in another process that only counts the bytes."""

import multiprocessing
import random
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any

import pyarrow as pa
from pyarrow import flight

from harness.peers.timing import Figure, median_ms
from harness.results import GIB, SERVICE_BYTES

BATCH_BYTES = 1 << 20
# The connections of each row, and the bytes sent. One connection is slow enough that it sends a
# part, whose time is scaled.
ROWS = {"stream.1": (1, GIB), "stream.8": (8, SERVICE_BYTES)}


class Sink(flight.FlightServerBase):  # type: ignore[misc]  # PyArrow has no type stubs.
    def do_put(self, _context: Any, _descriptor: Any, reader: Any, writer: Any) -> None:
        received = sum(chunk.data.get_total_buffer_size() for chunk in reader)
        writer.write(pa.py_buffer(str(received).encode()))


def serve(parent: Connection) -> None:
    """Sends its port, and serves until the parent's end of the pipe closes."""
    with Sink("grpc://127.0.0.1:0") as sink, suppress(EOFError):
        parent.send(sink.port)
        parent.recv()


@contextmanager
def running_sink() -> Iterator[str]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    server = context.Process(target=serve, args=(theirs,))
    server.start()
    theirs.close()
    try:
        yield f"grpc://127.0.0.1:{ours.recv()}"
    finally:
        ours.close()
        server.join()


def make_batches(size: int) -> list[pa.RecordBatch]:
    data = pa.py_buffer(random.randbytes(BATCH_BYTES) * (size // BATCH_BYTES))
    pieces = (data.slice(start, BATCH_BYTES) for start in range(0, size, BATCH_BYTES))
    arrays = (pa.Array.from_buffers(pa.float32(), BATCH_BYTES // 4, [None, x]) for x in pieces)
    return [pa.record_batch({"x": array}) for array in arrays]


def put(client: flight.FlightClient, batches: Sequence[pa.RecordBatch]) -> int:
    """Returns the server's count of the bytes."""
    writer, replies = client.do_put(flight.FlightDescriptor.for_path("x"), batches[0].schema)
    with writer:
        for batch in batches:
            writer.write_batch(batch)
        writer.done_writing()
        return int(replies.read().to_pybytes())


def time_puts(address: str, connections: int, size: int) -> float:
    batches = make_batches(size)
    stripes = [batches[i::connections] for i in range(connections)]
    # Without this option, gRPC gives all the clients one connection.
    options = [("grpc.use_local_subchannel_pool", 1)]
    clients = [flight.connect(address, generic_options=options) for _ in stripes]
    with ThreadPoolExecutor(connections) as threads:
        return median_ms(
            "DoPut",
            lambda: sum(threads.map(put, clients, stripes)),
            lambda received: received == size,
        )


def measure(ids: Sequence[str]) -> Iterator[Figure]:
    with running_sink() as address:
        for row_id, (connections, size) in ROWS.items():
            if row_id in ids:
                ms = time_puts(address, connections, size) * SERVICE_BYTES / size
                yield Figure(row_id, "Arrow Flight", ms)
