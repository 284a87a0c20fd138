"""Starts servers for the tests, each on a private socket or a free loopback port."""

import contextlib
import functools
import itertools
import os
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import grpc

import warpfold

REPOSITORY = Path(__file__).resolve().parents[3]
PROGRAM = os.environ.get("WARPFOLD_SERVER_PROGRAM") or REPOSITORY / "build/bin/warpfold-server"
BACKEND = os.environ.get("WARPFOLD_BACKEND") or (
    "cuda" if os.environ.get("WARPFOLD_REQUIRE_GPU") == "1" else "auto"
)


@dataclass
class Server:
    address: str
    process: subprocess.Popen
    root: Path


@contextlib.contextmanager
def serving(*flags, tcp=False, socket=None, memory_mib=2048, store_mib=256):
    """Its data root is `root`. It stops when its standard input closes, also if the tests crash."""
    with tempfile.TemporaryDirectory(prefix="warpfold-") as folder:
        root = Path(folder, "data")
        root.mkdir()
        socket = socket or Path(folder, "socket")
        command = [PROGRAM, "--listen", "127.0.0.1:0" if tcp else f"unix:{socket}"]
        command += ["--backend", BACKEND, "--memory-mib", memory_mib, "--store-mib", store_mib]
        command += ["--data-root", root]
        command += ["--log-level", "warn", "--parent-fd", 0, "--ready-fd", 1, *flags]
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("WARPFOLD_")}
        with subprocess.Popen(
            map(str, command), stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=inherited
        ) as process:
            address = process.stdout.readline().decode().strip()
            assert address, f"the server did not start: exit status {process.wait()}"
            yield Server(address, process, root)


@contextlib.contextmanager
def _handling(folder, handle):
    """The address of a server whose RPCs are the generator `handle(method, requests, context)`."""

    def serialize(message):
        return message if isinstance(message, bytes) else message.SerializeToString()

    class Anything(grpc.GenericRpcHandler):
        def service(self, details):
            return grpc.stream_stream_rpc_method_handler(
                functools.partial(handle, details.method), response_serializer=serialize
            )

    address = f"unix:{folder}/s"
    with ThreadPoolExecutor(8) as pool:
        server = grpc.server(pool, [Anything()])
        server.add_insecure_port(address)
        server.start()
        try:
            yield address
        finally:
            server.stop(0).wait()


@contextlib.contextmanager
def fake(folder, handle, **options):
    """A client of a server whose every RPC is the generator `handle(requests, context)`."""
    with (
        _handling(folder, lambda _, *arguments: handle(*arguments)) as address,
        warpfold.Client(address, **options) as client,
    ):
        yield client


@dataclass
class Relay:
    address: str = ""
    calls: list = field(default_factory=list)
    """The method and the metadata of each RPC."""
    refusals: list = field(default_factory=list)
    """For each of the next RPCs, None, or the status that ends it after its second message."""


@contextlib.contextmanager
def relaying(folder, server):
    """Stands before a real server, and records or refuses what is sent to it."""
    relay, lock = Relay(), threading.Lock()

    def forward(method, requests, context):
        metadata = [pair for pair in context.invocation_metadata() if pair.key != "user-agent"]
        with lock:
            relay.calls.append((method.rpartition("/")[2], sorted(map(tuple, metadata))))
            refusal = relay.refusals.pop(0) if relay.refusals else None
        if refusal:
            list(itertools.islice(requests, 2))
            context.abort(grpc.StatusCode[refusal], "refused by the relay")
        try:
            yield from channel.stream_stream(method)(iter(list(requests)))
        except grpc.RpcError as error:
            context.abort(error.code(), error.details())

    with grpc.insecure_channel(server.address) as channel, _handling(folder, forward) as address:
        relay.address = address
        yield relay
