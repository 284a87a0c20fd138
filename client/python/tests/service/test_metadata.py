"""The metadata that a caller adds, as a server receives it."""

import contextvars
import inspect
import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import warpfold
from servers import fake, serving
from warpfold import _pb as pb
from warpfold._reductions.operations import Operations
from warpfold._service import striping

QUICK = warpfold.Retry(initial_backoff=0.001)
LARGE = np.ones(500_000)


def test_every_rpc_of_every_method_carries_it(client, relay, monkeypatch):
    monkeypatch.setattr(striping, "STRIPE_BYTES", 1000)
    handle, state = client.put("pair", [1, 2]), client.partial([1], "sum")
    calls = {
        "reduce": ([LARGE, "sum"], {}),
        "sum": ([handle], {"keepdims": True}),  # This asks for the array's shape first.
        "batch": ([[warpfold.Request([1], "sum"), warpfold.Request(LARGE, "max")]], {}),
        "store": ([[1], {"sum": "s"}], {}),
        "partial": ([[1], "sum"], {}),
        "merge": ([[state]], {}),
        "merge_partial": ([[state]], {}),
        "merge_store": ([[state], ["m"]], {}),
        "put": (["x", LARGE], {}),
        "put_table": (["t", {"n": [1]}], {}),
        "query": (["t", "sum(n)"], {}),
        **{name: (["x"], {}) for name in ("get", "resident")},
        **{name: (["t"], {}) for name in ("get_table", "table_info", "delete")},
        **{name: ([], {}) for name in ("residents", "tables", "used_bytes", "info")},
    }
    methods = {name for name, _ in inspect.getmembers(warpfold.Client) if name[0] != "_"}
    assert methods - {*vars(Operations)} - {*calls} == {"close"}

    shared = {"team": "a b", "x-request-id": "shared"}
    options = {"metadata": shared, "token": "s3cret", "connections": 3, "retry": QUICK}
    with warpfold.Client(relay.address, **options) as sender:
        shared["team"] = "changed too late"
        for name, (arguments, keywords) in calls.items():
            relay.calls.clear()
            relay.refusals = [] if name == "delete" else ["UNAVAILABLE"]
            own = [("x-request-id", name), ("raw-bin", b"\0\xff\n")]
            getattr(sender, name)(*arguments, **keywords, metadata=own)
            sent = sorted([*own, ("team", "a b"), ("authorization", "Bearer s3cret")])
            assert len(relay.calls) >= (1 if name == "delete" else 2)
            assert all(metadata == sent for _, metadata in relay.calls), name


def test_a_handle_takes_it_and_keeps_none(relay):
    with warpfold.Client(relay.address) as client:
        handle = client.put("x", [1], metadata={"id": "put"})
        handle.get()
        handle.get(metadata={"id": "get"})
        handle.delete(metadata={"id": "delete"})
    ids = [dict(metadata).get("id") for _, metadata in relay.calls]
    assert ids == ["put", None, "get", "delete"]


def test_a_function_is_asked_once_for_each_call(relay, monkeypatch):
    monkeypatch.setattr(striping, "STRIPE_BYTES", 1000)
    ids = itertools.count()
    options = {"metadata": lambda: {"id": str(next(ids))}, "connections": 3, "retry": QUICK}
    with warpfold.Client(relay.address, **options) as client:
        relay.refusals = [None, None, None, "NOT_FOUND"]
        client.put("x", LARGE)  # Three stripes, a commit, three aborts, and the whole array.
        client.sum([1])
    assert [dict(metadata)["id"] for _, metadata in relay.calls] == ["0"] * 8 + ["1"]


def test_threads_that_share_a_client_each_send_their_own(folder):
    trace = contextvars.ContextVar("trace")

    def add_up(requests, context):
        list(requests)
        sent = dict(context.invocation_metadata())
        total = float(sent["traceparent"]) + float(sent["x-request-id"])
        result = pb.Result(operation="OPERATION_SUM", dtype="DATA_TYPE_F64", float_values=[total])
        yield pb.ReduceResponse(results=[result])

    def call(number):
        trace.set(str(1000 * number))
        return client.sum([1], metadata={"x-request-id": str(number)})

    with (
        fake(folder, add_up, metadata=lambda: {"traceparent": trace.get()}) as client,
        ThreadPoolExecutor(8) as pool,
    ):
        assert list(pool.map(call, range(80))) == [1001 * number for number in range(80)]


@pytest.mark.parametrize(
    ("metadata", "words"),
    [
        ("id=s3cret", "a mapping, or pairs"),
        (("id", "s3cret"), "a mapping, or pairs"),
        (7, "a mapping, or pairs"),
        ({"": "s3cret"}, "key '' must be lower-case"),
        ({"X-Request-Id": "s3cret"}, "'X-Request-Id' must be lower-case"),
        ({":path": "s3cret"}, "':path' must be"),
        ({"id\n": "s3cret"}, r"'id\\n' must be"),
        ({7: "s3cret"}, "key 7 must be"),
        ({"authorization": "s3cret"}, "set the client's token"),
        ({"grpc-timeout": "s3cret"}, "'grpc-timeout' is reserved"),
        ({"content-type": "s3cret"}, "'content-type' is reserved"),
        ({"id": 7}, "'id' must be str, not int"),
        ({"id": b"s3cret"}, "'id' must be str, not bytes"),
        ({"id-bin": "s3cret"}, "'id-bin' must be bytes, not str"),
        ({"id": "s3cret\n"}, "'id' must be printable ASCII"),
        ({"id": "s3creté"}, "'id' must be printable ASCII"),
        ({"id": " s3cret"}, "no space at either end"),
        ({"id": "x" * 3039}, "takes 3073 bytes"),
        ({"id-bin": bytes(2400)}, "takes 3238 bytes"),
    ],
)
def test_what_grpc_would_refuse_is_named_and_nothing_is_sent(client, rpcs, metadata, words):
    with warpfold.Client(client.address, metadata=lambda: metadata) as asking:
        for use in (
            lambda: warpfold.Client(client.address, metadata=metadata),
            lambda: client.sum([1], metadata=metadata),
            asking.info,
        ):
            with pytest.raises(warpfold.InvalidArgumentError, match=words) as failure:
                use()
            assert "s3cret" not in str(failure.value)
    assert rpcs == []


def test_a_server_takes_the_most_that_a_call_may_carry_beside_the_longest_token(server):
    with warpfold.Client(server.address, token="t" * 4096, metadata={"id": "x" * 3038}) as client:
        assert client.sum([1, 2], timeout=3600) == 3
        with pytest.raises(warpfold.InvalidArgumentError, match="may carry 3072"):
            client.sum([1, 2], metadata={"b": ""})


def test_the_access_log_shows_it_beside_what_a_token_was_denied(tmp_path, capfd):
    (tmp_path / "tokens").write_text("writer prefix=a/\nreader access=read\n")
    with serving("--token-file", tmp_path / "tokens", "--access-log", "changes") as server:
        for token, name in (("writer", "b/x"), ("reader", "a/x")):
            with (
                warpfold.Client(server.address, token=token) as client,
                pytest.raises(warpfold.AccessError) as failure,
            ):
                client.put(name, LARGE, metadata={"x-request-id": name, "traceparent": "00-7"})
            assert failure.value.code == "PERMISSION_DENIED"
    lines = [line for line in capfd.readouterr().err.splitlines() if "PutArray" in line]
    for name, line in zip(("b/x", "a/x"), lines, strict=True):
        assert f'request_id="{name}"' in line
        assert 'traceparent="00-7"' in line


def test_the_functions_take_it_as_a_client_does(either):
    metadata = {"id": "7"}
    state = either.merge_partial([either.partial([1], "sum", metadata=metadata)], metadata=metadata)
    assert either.merge([state], metadata=metadata)["sum"] == either.sum([1], metadata=metadata)
