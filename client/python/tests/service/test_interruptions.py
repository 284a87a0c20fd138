"""Calls that meet a restart, that a server turns away in the middle, or that their caller ends."""

import contextlib
import signal
import threading

import numpy as np
import pyarrow as pa
import pytest

import warpfold
from servers import fake, serving
from warpfold._arrays.local import Local
from warpfold._service import calls

QUICK = warpfold.Retry(initial_backoff=0.001)
PATIENT = warpfold.Retry(max_attempts=1000, max_backoff=0.1)
X = np.random.default_rng(3).normal(size=3 << 19)  # Three stripes of 4 MiB.
SENDS = {
    "put": lambda client: client.put("x", X).nbytes,
    "sum": lambda client: client.sum(X),
    "table": lambda client: client.put_table("t", pa.table({"x": X})).rows,
    "iterator": lambda client: client.put_table("t", {"x": iter(range(500_000))}).rows,
}


@pytest.fixture
def restart(folder):
    """Kills a server and starts another on its socket. Its store has no room for two of X."""
    with contextlib.ExitStack() as stack:
        servers = []

        def start():
            if servers:
                servers[-1].process.kill()
                servers[-1].process.wait()
            servers.append(stack.enter_context(serving(socket=folder / "s", store_mib=18)))
            return servers[-1]

        yield start


@pytest.mark.parametrize("moment", ["within stripes", "between stripes", "before the commit"])
def test_a_striped_put_outlasts_a_restart(restart, monkeypatch, moment):
    put, read, ended, once = calls.put, Local.read, threading.Semaphore(0), threading.Lock()

    def spy_on_put(connection, request, *rest):
        step = request.header.stripe
        if moment == "between stripes" and step.offset == 8 << 20:
            ended.acquire()
            ended.acquire()
            restart()
        if moment == "before the commit" and step.HasField("commit"):
            restart()
        response = put(connection, request, *rest)
        ended.release()
        return response

    def spy_on_read(self, start, stop):
        if moment == "within stripes" and stop == X.size and once.acquire(blocking=False):
            restart()
        return read(self, start, stop)

    with warpfold.Client(restart().address, connections=3, retry=PATIENT) as client:
        old = client.put("x", [1.0])
        monkeypatch.setattr(calls, "put", spy_on_put)
        monkeypatch.setattr(Local, "read", spy_on_read)
        new = client.put("x", X)
        assert old.instance != new.instance == client.info().instance
        np.testing.assert_array_equal(client.get("x"), X)


def test_stripes_that_reach_two_servers_leave_one_array(folder):
    link = folder / "s"
    with (
        serving() as first,
        serving() as second,
        warpfold.Client(f"unix:{link}", connections=3) as client,
        warpfold.Client(second.address) as other,
    ):
        link.symlink_to(first.address.removeprefix("unix:"))
        instance = client.info().instance
        link.unlink()
        link.symlink_to(second.address.removeprefix("unix:"))
        assert client.put("x", X).instance == instance
        np.testing.assert_array_equal(client.get("x"), X)
        assert other.used_bytes() == 0


@pytest.mark.parametrize("connections", [1, 3])
@pytest.mark.parametrize("send", SENDS.values(), ids=SENDS)
def test_what_is_turned_away_midway_is_sent_again(client, relay, send, connections):
    with warpfold.Client(relay.address, retry=QUICK, connections=connections) as sender:
        relay.refusals = ["UNAVAILABLE"] * 2
        assert send(sender) == send(client)
    assert not relay.refusals


def test_a_stream_of_rows_is_not_sent_again(client, relay):
    relay.refusals = ["UNAVAILABLE"]
    with warpfold.Client(relay.address) as sender, pytest.raises(warpfold.UnavailableError):
        sender.put_table("t", pa.table({"x": X}).to_reader(1000))
    assert (len(relay.calls), client.tables()) == (1, [])


@pytest.mark.parametrize("connections", [1, 3])
@pytest.mark.parametrize("send", SENDS.values(), ids=SENDS)
def test_a_denial_is_reported_and_not_retried(relay, send, connections):
    relay.refusals = ["PERMISSION_DENIED"] * connections
    with (
        warpfold.Client(relay.address, connections=connections) as client,
        pytest.raises(warpfold.AccessError, match=r"^refused by the relay$") as failure,
    ):
        send(client)
    assert failure.value.code == "PERMISSION_DENIED"
    assert len(relay.calls) <= connections


def test_a_failed_stripe_spoils_no_other_request_of_its_batch(client):
    requests = [warpfold.Request(x, "max", nan="error") for x in (np.append(X, np.nan), X)]
    with warpfold.Client(client.address, connections=3) as striped:
        failure, results = striped.batch(requests, return_exceptions=True)
    assert isinstance(failure, warpfold.InvalidArgumentError)
    assert results == {"max": X.max()}


@pytest.mark.parametrize("end", ["signal", "timeout", "close"])
def test_a_query_that_hangs_can_be_ended(folder, request, end):
    # As Ctrl-C does, which a process in the background ignores.
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGUSR1, before))
    ended = threading.Event()

    def hang(_requests, context):
        context.add_callback(ended.set)
        if end == "signal":
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        if end == "close":
            client.close()
        ended.wait()
        yield b""

    failure = {"signal": KeyboardInterrupt, "timeout": warpfold.DeadlineError}
    with fake(folder, hang) as client:
        with pytest.raises(failure.get(end, warpfold.Error)):
            client.query("t", "count()", timeout=1 if end == "timeout" else None)
        assert ended.wait(60)
