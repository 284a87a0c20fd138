"""TLS, tokens, deadlines, retries, and servers that fail."""

import os
import shutil
import subprocess
import threading

import grpc
import numpy as np
import pytest

import warpfold
from servers import fake, serving
from warpfold import _pb as pb
from warpfold._service import connection

ONCE = warpfold.Retry(max_attempts=1)
QUICK = warpfold.Retry(max_attempts=3, initial_backoff=0.001)
LARGE = np.ones(500_000)
SEVEN = pb.Result(operation="OPERATION_SUM", dtype="DATA_TYPE_F64", float_values=[7])


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """Self-signed certificates, each of which is its own authority."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    path = tmp_path_factory.mktemp("pem")
    for name in ("server", "client", "stranger"):
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 "
            f"-subj /CN={name} -addext subjectAltName=DNS:{name},IP:127.0.0.1 "
            f"-keyout {name}.key -out {name}.crt"
        )
        subprocess.run(command.split(), cwd=path, check=True, capture_output=True)
    return path


def test_mutual_tls_with_a_token(pem):
    (pem / "token").write_text("s3cret\r\n")
    flags = ["--tls-cert", pem / "server.crt", "--tls-key", pem / "server.key"]
    flags += ["--tls-client-ca", pem / "client.crt", "--token-file", pem / "token"]
    good = {"ca": pem / "server.crt", "cert": str(pem / "client.crt")}
    good["key"] = (pem / "client.key").read_bytes()

    def total(x, tls, **options):
        with warpfold.Client(server.address, tls=tls and warpfold.Tls(**tls), **options) as client:
            return client.sum(x)

    with serving(*flags, tcp=True) as server:
        assert total([1, 2], good, token="s3cret") == 3
        assert (
            total(LARGE, good | {"server_name": "server"}, token_file=pem / "token") == LARGE.size
        )
        for token in (None, "wrong"):
            with pytest.raises(warpfold.AccessError) as failure:
                total(LARGE, good, token=token)
            assert failure.value.code == "UNAUTHENTICATED"
        stranger = {"cert": pem / "stranger.crt", "key": pem / "stranger.key"}
        changes = [{"ca": pem / "stranger.crt"}, {"server_name": "other"}, stranger]
        for tls in [None, {"ca": good["ca"]}, *(good | change for change in changes)]:
            with pytest.raises(warpfold.UnavailableError):
                total([1], tls, token="s3cret", retry=ONCE)
    assert "PRIVATE" not in repr(warpfold.Tls(**good))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"token": "two words"}, "printable ASCII"),
        ({"token": ""}, "printable ASCII"),
        ({"token": "a", "token_file": "b"}, "together"),
        ({"tls": warpfold.Tls(ca=b"junk")}, "no PEM certificate"),
        ({"tls": warpfold.Tls(cert=b"junk")}, "both a certificate and its key"),
        ({"connections": 0}, "at least 1"),
    ],
)
def test_bad_settings(server, options, words):
    with pytest.raises(warpfold.InvalidArgumentError, match=words):
        warpfold.Client(server.address, **options)


def test_which_addresses_are_local():
    local = ["unix:/x", "localhost:1", "127.0.0.2:1", "[::1]:1", "dns:///LOCALHOST:1", "0.0.0.0:1"]
    others = ["a.example:1", "127.0.0.1.example:1", "ipv4:127.0.0.1:1,192.0.2.1:1"]
    others += ["dns://192.0.2.1/localhost:1", "localhost:1@a.example", "[2001:db8::1]:1"]
    assert [each for each in local + others if connection.is_local(each)] == local


def test_a_token_leaves_the_machine_in_clear_text_only_on_request(server, monkeypatch):
    monkeypatch.setattr(connection, "is_local", lambda address: False)
    with pytest.raises(warpfold.InvalidArgumentError, match="clear text"):
        warpfold.Client(server.address, token="t")
    warpfold.Client(server.address, token="t", allow_cleartext_token=True).close()


@pytest.mark.parametrize("x", [[1], LARGE], ids=["unary", "stream"])
def test_a_token_file_is_read_for_each_call(folder, monkeypatch, x):
    seen = []

    def note(requests, context):
        list(requests)
        seen.append(dict(context.invocation_metadata())["authorization"])
        context.abort(grpc.StatusCode.UNKNOWN, seen[-1])

    file = folder / "token"
    file.write_text("# As in a server's file.\nold name=a # prefix=b\n")
    monkeypatch.chdir(folder)
    with fake(folder, note, token_file="token") as client:
        monkeypatch.chdir(folder.parent)
        for text in ("old", "new", "", None, "newer"):
            file.unlink() if text is None else file.write_text(text)
            with pytest.raises(warpfold.Error, match=r"^Bearer \[token\]$"):
                client.sum(x)
    assert seen == [f"Bearer {token}" for token in ("old", "new", "new", "new", "newer")]


def test_a_token_may_come_through_a_pipe(folder):
    (folder / "tokens").write_text("s3cret")
    os.mkfifo(folder / "pipe")
    writer = threading.Thread(target=(folder / "pipe").write_text, args=["s3cret"])
    with serving("--token-file", folder / "tokens") as server:
        writer.start()
        with warpfold.Client(server.address, token_file=folder / "pipe") as client:
            assert client.sum([1]) == client.sum([1]) == 1
    writer.join()


def test_no_error_shows_the_token(folder):
    def quote(requests, context):
        context.abort(grpc.StatusCode.UNKNOWN, dict(context.invocation_metadata())["authorization"])

    with (
        fake(folder, quote, token="s3cret") as client,
        pytest.raises(warpfold.Error, match=r"^Bearer \[token\]$"),
    ):
        client.info()


@pytest.mark.parametrize("x", [[1], LARGE], ids=["unary", "stream"])
@pytest.mark.parametrize("failures", [2, 3])
def test_a_retry_sends_everything_again(folder, x, failures):
    received = []

    def flaky(requests, context):
        received.append(b"".join(requests))
        if len(received) <= failures:
            context.abort(grpc.StatusCode.UNAVAILABLE, "full for now")
        yield pb.ReduceResponse(results=[SEVEN])

    with fake(folder, flaky, retry=QUICK) as client:
        if failures < QUICK.max_attempts:
            assert client.sum(x) == 7
        else:
            with pytest.raises(warpfold.UnavailableError, match="full for now"):
                client.sum(x)
    assert received == [received[0]] * QUICK.max_attempts


@pytest.mark.parametrize("x", [[1], LARGE], ids=["unary", "stream"])
def test_a_cancellation_by_the_server_is_unavailable(folder, x):
    codes = [grpc.StatusCode.CANCELLED] * (QUICK.max_attempts + 1)

    def stopping(requests, context):
        list(requests)
        if codes:
            context.abort(codes.pop(), "")
        yield pb.ReduceResponse(results=[SEVEN])

    with fake(folder, stopping, retry=QUICK) as client:
        with pytest.raises(warpfold.UnavailableError, match="the server dropped the call"):
            client.sum(x)
        assert client.sum(x) == 7


@pytest.mark.parametrize("x", [[1], LARGE], ids=["unary", "stream"])
def test_closing_the_client_cancels_its_calls(folder, x):
    def close(requests, context):
        list(requests)
        client.close()
        return iter(())

    with fake(folder, close, retry=QUICK) as client, pytest.raises(warpfold.Error) as caught:
        client.sum(x)
    assert caught.value.code == "CANCELLED"


def test_what_is_not_safe_or_worth_it_is_not_retried(client, folder):
    codes = [grpc.StatusCode.UNAVAILABLE] * 2 + [grpc.StatusCode.RESOURCE_EXHAUSTED]

    def refuse(requests, context):
        context.abort(codes.pop(0), "no")

    with fake(folder, refuse, retry=QUICK) as refused:
        with pytest.raises(warpfold.UnavailableError):
            refused.store(client.put("x", [1]), {"sumsq": "x"})
        with pytest.raises(warpfold.UnavailableError):
            refused.delete("x")
        with pytest.raises(warpfold.ResourceExhaustedError):
            refused.sum([1])


@pytest.mark.parametrize("x", [[1], LARGE], ids=["unary", "stream"])
def test_deadlines(folder, x):
    def stall(requests, context):
        ended = threading.Event()
        if context.add_callback(ended.set):
            ended.wait()
        return iter(())

    with fake(folder, stall, timeout=0.05) as client, pytest.raises(warpfold.DeadlineError):
        client.sum(x)
    with fake(folder, stall) as client, pytest.raises(TimeoutError):
        client.sum(x, timeout=0.05)


def test_a_server_that_is_not_there(folder):
    address = f"unix:{folder}/nobody"
    with pytest.raises(ConnectionError, match=f"{address} is unavailable"):
        warpfold.Client(address, retry=QUICK).sum(LARGE)
    with pytest.raises(warpfold.DeadlineError):
        warpfold.Client(
            address, retry=warpfold.Retry(max_attempts=10**6, initial_backoff=100, max_backoff=100)
        ).sum([1], timeout=0.1)


def test_a_result_that_is_cut_short_is_an_error(folder):
    def short(requests, context):
        response = pb.ReduceResponse(results=[SEVEN])
        response.results[0].shape.append(2)
        yield response

    with fake(folder, short) as client, pytest.raises(warpfold.Error, match="only a part of sum"):
        client.sum([[1], [2]], axis=1)


def test_a_far_deadline_is_no_deadline(client):
    assert client.sum([1], timeout=1e30) == 1


def test_a_server_that_passes_over_dtype_is_found_out(folder):
    def handle(requests, context):
        next(requests)
        yield pb.ReduceResponse(results=[SEVEN])

    with fake(folder, handle) as client, pytest.raises(warpfold.Error, match="gave float64 where"):
        client.sum([7], dtype=np.float32)
