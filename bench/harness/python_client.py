"""Times a sum through the Python package's `Client`, against what grpcio costs by itself.

The baseline sends the same bytes, in messages that are serialized beforehand, to the sink of
service_bench. The two take turns. One connection is slow enough that each sends a part of the
row's 1 GiB, whose time is scaled.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.peers.timing import REPEATS, WrongResultError
from harness.results import Row, rounded

ROW = "python.stream"


@contextmanager
def serving(*command: str | Path) -> Iterator[str]:
    """The server writes its address to descriptor 3, and ends with its standard input."""
    shell = ["sh", "-c", 'exec "$@" 3>&1 >&2', "sh", *map(str, command)]
    with subprocess.Popen(shell, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        if not (address := process.stdout.readline().decode().strip()):
            raise OSError(f"{command[0]} did not start")
        yield address


def take_turns(*sides: Callable[[], bool]) -> list[float]:
    """The median milliseconds of each side, which says whether its result is right."""
    times: list[list[float]] = [[] for _ in sides]
    for turn in range(1 + REPEATS):
        for side, own in zip(sides, times, strict=True):
            start = time.perf_counter()
            if not side():
                raise WrongResultError(f"the result of {side.__name__} is wrong")
            own.append(1000 * (time.perf_counter() - start))
        latest = (
            f"{side.__name__} {own[-1]:.0f} ms" for side, own in zip(sides, times, strict=True)
        )
        print(f"{ROW}, turn {turn} of {REPEATS}: {', '.join(latest)}", file=sys.stderr, flush=True)
    return [statistics.median(own[1:]) for own in times]


def measure(server: str, sink: str, mebibytes: int) -> Row:
    import grpc
    import numpy as np
    import warpfold
    from warpfold import _pb as pb

    x = np.random.default_rng(1).random(mebibytes << 18, np.float32)
    # The elements are multiples of 2^-24 below 1, so float64 adds them with no error.
    expected = x.sum(dtype=np.float64)
    messages = [
        pb.ReduceStreamRequest(chunk=pb.Chunk(a=piece.tobytes())).SerializeToString()
        for piece in np.split(x, mebibytes)
    ]
    options = [("grpc.enable_retries", 0), ("grpc.enable_http_proxy", 0)]
    with warpfold.Client(server) as client, grpc.insecure_channel(sink, options) as channel:
        send: Any = channel.stream_stream(
            "/warpfold.v1.ReductionService/ReduceStream",
            response_deserializer=pb.ReduceStreamResponse.FromString,
        )

        def ours() -> bool:
            return bool(client.sum(x) == expected)

        def baseline() -> bool:
            [reply] = send(iter(messages))
            return bool(reply.results[0].uint_values[0] == x.nbytes)

        ms, baseline_ms = (rounded(ms * 1024 / mebibytes) for ms in take_turns(ours, baseline))
    return Row(ROW, ms, baseline_ms)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of warpfold-server and service_bench")
    parser.add_argument("--mebibytes", type=int, default=256, help="to send (default: 256)")
    arguments = parser.parse_args()
    flags = ["--listen=127.0.0.1:0", "--log-level=warn", "--ready-fd=3", "--parent-fd=0"]
    with (
        serving(arguments.folder / "warpfold-server", *flags) as server,
        serving(arguments.folder / "service_bench", "--serve-baseline") as sink,
    ):
        print(f"{ROW}: the servers have started", file=sys.stderr, flush=True)
        print(measure(server, sink, arguments.mebibytes).line(), end="")


if __name__ == "__main__":
    main()
